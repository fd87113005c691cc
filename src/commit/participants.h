/*
 * participants.h
 *	  The remote transactions that may have written or locked rows in this transaction.
 */
#ifndef JOIN_OPT_PARTICIPANTS_H
#define JOIN_OPT_PARTICIPANTS_H

#include "libpq-fe.h"
#include "nodes/pg_list.h"

#include "protocol/worker.h"

typedef enum Ability
{
	ABILITY_UNKNOWN,
	ABILITY_PRESENT,
	ABILITY_ABSENT
} Ability;

/* A setting of the session's, as the remote transaction has it.  Both start at 0. */
typedef struct SharedSetting
{
	bool was_sent;
	int value; /* or -1 if a rollback may have undone it */
} SharedSetting;

/* One for each user mapping, as postgres_fdw has one connection for each. */
typedef struct Participant
{
	Oid mapping;
	Oid server;
	NameData name;	 /* the server's, for when the catalogs cannot be read */
	PGconn *conn;	 /* postgres_fdw's, or NULL once it has closed it */
	Ability prepare; /* whether that server has prepared transactions */

	/* These last for one transaction. */
	Oid user;			/* one whom the mapping is for */
	List *tables;		/* the foreign tables through which it joined */
	bool hides_details; /* it has joined through a table that the user may read only in
						   part */
	int write_level;	/* the outermost subtransaction in which it wrote, or 0 */
	uint64 writes;		/* goes up whenever it writes */
	SharedSetting lock_timeout;
	SharedSetting skips_keys; /* session_replication_role is replica */
} Participant;

/* postgres_fdw must have opened its transaction on the worker. */
extern Participant *participants_join(const Worker *worker);

/* For a write that is certain.  Others are noticed by the results that they return. */
extern void participant_will_write(Participant *participant);

/* Those that have written, less what was rolled back to a savepoint. */
extern List *participants_that_wrote(void);

/* Has this transaction changed a row or a definition here?  Sequences do not count. */
extern bool coordinator_wrote(void);

#endif
