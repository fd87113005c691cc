/*
 * mover.c
 *	  The far end of the data channel: the function that returns spooled bytes, and the
 *	  guard that keeps the mover role from running anything else.
 *
 * Privileges could not confine the role, because every role has those of PUBLIC.  The
 * guard is always loaded, since the role has this library in its
 * session_preload_libraries, which only a superuser can change.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "libpq/libpq-be.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/names.h"
#include "remote/transfer.h"
#include "worker/mover.h"
#include "worker/seats.h"

PG_FUNCTION_INFO_V1(join_opt_fetch_blocks);

static post_parse_analyze_hook_type next_analyze_hook;
static object_access_hook_type next_access_hook;

static bool
is_mover_session(void)
{
	return MyProcPort != NULL && MyProcPort->user_name != NULL &&
		   strncmp(MyProcPort->user_name, MOVER_ROLE_PREFIX, strlen(MOVER_ROLE_PREFIX)) ==
			   0;
}

static char *
find_prefix(const bytea *argument)
{
	Ticket ticket;

	wire_require(VARSIZE_ANY_EXHDR(argument) == sizeof(Ticket));
	memcpy(&ticket, VARDATA_ANY(argument), sizeof(Ticket));
	return spool_prefix(&ticket);
}

/* fetch_blocks(ticket bytea, extents bytea) returns bytea; the second is a Fetch */
Datum
join_opt_fetch_blocks(PG_FUNCTION_ARGS)
{
	char *prefix = find_prefix(PG_GETARG_BYTEA_PP(0));
	bytea *packed = PG_GETARG_BYTEA_PP(1);
	Fetch fetch = {0};
	int64 size = VARHDRSZ;
	bytea *result;
	ListCell *cell;

	wire_unpack((Bytes){VARDATA_ANY(packed), (int) VARSIZE_ANY_EXHDR(packed)}, fetch_wire,
				&fetch);
	wire_require(extents_size(fetch.extents) <= TRANSFER_CHUNK_BYTES);
	if (is_mover_session())
	{
		wire_require(fetch.seat.number != 0);
		seats_occupy(&fetch.seat);
	}
	result = palloc(VARHDRSZ + extents_size(fetch.extents));
	foreach (cell, fetch.extents)
	{
		Extent *extent = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		segment_read(spool_find(prefix, extent->part), extent->offset,
					 (char *) result + size, extent->size);
		size += extent->size;
	}
	SET_VARSIZE(result, size);
	PG_RETURN_BYTEA_P(result);
}

static void
refuse(void)
{
	ereport(
		ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		errmsg("role \"%s\" may only move blocks for join_opt", MyProcPort->user_name));
}

static void
guard_statement(ParseState *pstate, Query *query, JumbleState *jumble)
{
	if (is_mover_session() && strcmp(pstate->p_sourcetext, FETCH_SQL) != 0)
		refuse();
	if (next_analyze_hook)
		next_analyze_hook(pstate, query, jumble);
}

/* A client can also call a function without any statement, by the fast path. */
static void
guard_function(ObjectAccessType access, Oid catalog, Oid object, int part, void *arg)
{
	if (access == OAT_FUNCTION_EXECUTE && is_mover_session())
	{
		FmgrInfo function;

		fmgr_info(object, &function);
		if (function.fn_addr != join_opt_fetch_blocks)
			refuse();
	}
	if (next_access_hook)
		next_access_hook(access, catalog, object, part, arg);
}

void
mover_guard_init(void)
{
	next_analyze_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = guard_statement;
	next_access_hook = object_access_hook;
	object_access_hook = guard_function;
}
