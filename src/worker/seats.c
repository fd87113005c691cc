/*
 * seats.c
 *	  Bounds the data connections that a server accepts, from all sessions together.
 *
 * A server has join_opt.max_data_connections seats, and each data connection to it takes
 * one.  Before a peer connects, the coordinator asks this server to grant it a seat.  A
 * server that is short of connection slots grants none.  So a peer never logs in only to
 * be turned away, which would itself take a slot for a moment.
 *
 * The seats are kept in the lock table.  That is the only shared memory which every
 * version offers without a preload, and PostgreSQL frees a backend's locks however the
 * backend ends.  The tags have no database, so all of the server's databases share the
 * seats, and no advisory lock of a user's can collide with them.  A seat has three locks:
 *
 *	  GRANTED	held by the backend that granted the seat, until it is returned
 *	  OCCUPIED	held by the backend of the data connection, until it exits
 *	  OCCUPANT	held likewise, and named by the key that says whose connection it is
 *
 * A connection may stay open after its seat was returned, for the session's next query.
 * Until it closes, the seat is granted only to a request with the same key.
 *
 * Nobody ever waits for one of these locks, so they take part in no deadlock.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/resowner.h"
#include "utils/syscache.h"

#include "base/settings.h"
#include "worker/seats.h"

/* pg_locks shows these as objsubid, where a user's advisory lock has 1 or 2. */
typedef enum SeatLock
{
	SEAT_GRANTED = 19001,
	SEAT_OCCUPIED,
	SEAT_OCCUPANT
} SeatLock;

#define tenth_of(limit) Max((limit) / 10, 1)

static LOCKTAG
tag_of(SeatLock lock, int number, int key)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, InvalidOid, number, lock == SEAT_OCCUPANT ? key : 0, lock);
	return tag;
}

/* Despite its name, LockWaiterCount() also counts the holders, this backend included. */
static bool
is_held(SeatLock lock, int number, int key)
{
	LOCKTAG tag = tag_of(lock, number, key);

	return LockWaiterCount(&tag) > 0;
}

/* A grant outlives its statement, so its lock belongs to the transaction or savepoint. */
static bool
try_to_grant(int number)
{
	LOCKTAG tag = tag_of(SEAT_GRANTED, number, 0);
	ResourceOwner owner = CurrentResourceOwner;
	LockAcquireResult result;

	/* LockAcquire() would let this backend have a lock that it holds already. */
	if (is_held(SEAT_GRANTED, number, 0))
		return false;
	CurrentResourceOwner = CurTransactionResourceOwner;
	result = LockAcquire(&tag, ExclusiveLock, false, true);
	CurrentResourceOwner = owner;
	return result != LOCKACQUIRE_NOT_AVAIL;
}

static void
end_grant(int number)
{
	LOCKTAG tag = tag_of(SEAT_GRANTED, number, 0);
	ResourceOwner owner = CurrentResourceOwner;
	bool was_held;

	CurrentResourceOwner = CurTransactionResourceOwner;
	was_held = LockRelease(&tag, ExclusiveLock, false);
	CurrentResourceOwner = owner;
	wire_require(was_held);
}

/* Returns 0 if this version of PostgreSQL has no such setting. */
static int
slots_set_by(const char *name)
{
	const char *value = GetConfigOption(name, true, false);

	return value != NULL ? pg_strtoint32(value) : 0;
}

static int
database_connection_limit(void)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	int limit;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for database %u", MyDatabaseId);
	limit = ((Form_pg_database) GETSTRUCT(tuple))->datconnlimit;
	ReleaseSysCache(tuple);
	return limit;
}

/* How many more connections would still leave a tenth of the slots to ordinary logins? */
static int
count_spare_slots(void)
{
	int limit = database_connection_limit();
	int spare = MaxConnections - slots_set_by("superuser_reserved_connections") -
				slots_set_by("reserved_connections") - tenth_of(MaxConnections) -
				CountDBConnections(InvalidOid);

	if (limit >= 0)
		spare = Min(spare, limit - tenth_of(limit) - CountDBConnections(MyDatabaseId));
	return spare;
}

/* More seats would be of no use, since the mover role's connection limit is a quarter. */
static int
count_seats(void)
{
	int setting = join_opt_settings.max_data_connections;

	return setting < 0 ? tenth_of(MaxConnections)
					   : Min(setting, Max(MaxConnections / 4, 1));
}

/*
 * Other backends may be granting seats right now, whose connections we cannot count yet.
 * So a seat is usable only if there are slots to spare for it and for all before it.
 */
static int
count_usable_seats(int seats)
{
	int spare = count_spare_slots();

	for (int number = 1; number <= seats; number++)
	{
		if (!is_held(SEAT_OCCUPIED, number, 0))
			spare--;
		if (spare < 0)
			return number - 1;
	}
	return seats;
}

static bool
may_take(int number, int key)
{
	return !is_held(SEAT_OCCUPIED, number, 0) || is_held(SEAT_OCCUPANT, number, key);
}

static bool
take(int number, int key)
{
	if (!may_take(number, key) || !try_to_grant(number))
		return false;

	/* Another grant may have come and gone since we looked, and left its connection. */
	if (may_take(number, key))
		return true;
	end_grant(number);
	return false;
}

/* Prefers the seat on which this key's connection is still open.  0 if there is none. */
static int
choose_seat(int key, int usable)
{
	for (int number = 1; number <= usable; number++)
		if (is_held(SEAT_OCCUPANT, number, key) && take(number, key))
			return number;
	for (int number = 1; number <= usable; number++)
		if (take(number, key))
			return number;
	return 0;
}

void
seats_serve(const Request *request, Reply *reply)
{
	int seats = count_seats();
	int usable;
	ListCell *cell;

	foreach (cell, request->returned_seats)
		end_grant(lfirst_int(cell));
	if (request->seat_keys == NIL)
		return;

	usable = count_usable_seats(seats);
	reply->shortage = usable > 0  ? SHORTAGE_OF_FREE_SEATS
					  : seats > 0 ? SHORTAGE_OF_SLOTS
								  : SHORTAGE_BY_SETTING;
	foreach (cell, request->seat_keys)
	{
		Seat *seat = palloc(sizeof(Seat));

		CHECK_FOR_INTERRUPTS();
		seat->key = lfirst_int(cell);
		seat->number = choose_seat(seat->key, usable);
		seat->is_occupied = is_held(SEAT_OCCUPIED, seat->number, 0);

		/*
		 * The last fifth of the seats is held only while bytes are being copied.  So
		 * there is always a seat worth waiting for, however long other sessions keep the
		 * rest.
		 */
		seat->is_lasting = seat->number > 0 && seat->number <= usable * 4 / 5;
		reply->seats = lappend(reply->seats, seat);
	}
}

void
seats_occupy(const Seat *seat)
{
	static Seat own = {0};

	if (own.number == seat->number && own.key == seat->key)
		return;
	for (SeatLock lock = SEAT_OCCUPIED; lock <= SEAT_OCCUPANT; lock++)
	{
		LOCKTAG old = tag_of(lock, own.number, own.key);
		LOCKTAG tag = tag_of(lock, seat->number, seat->key);

		/* These locks are only ever taken in share mode, so this does not wait. */
		(void) LockAcquire(&tag, ShareLock, true, false);

		/* A connection pooler may have handed this backend on to another peer. */
		if (own.number != 0)
			(void) LockRelease(&old, ShareLock, true);
	}
	own = *seat;
}
