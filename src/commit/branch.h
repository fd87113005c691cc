/*
 * branch.h
 *	  Sends the statements of a commit to its participants.
 *
 * A round would not do.  It finds its connections through foreign tables and user
 * mappings, which the transaction may have dropped, and it raises errors, which nothing
 * may do once the coordinator has committed.
 */
#ifndef JOIN_OPT_BRANCH_H
#define JOIN_OPT_BRANCH_H

#include "commit/participants.h"
#include "remote/error.h"

/* A participant's share of one commit. */
typedef struct Branch
{
	Connection connection; /* comes first, so that the wait loop takes a list of these */
	Participant *participant;
	char *name;	   /* of its prepared transaction */
	char *address; /* how to connect again, as postgres_fdw did */

	char *sql;
	char *value; /* the first of the statement's result, if any */
	RemoteError *error;
} Branch;

extern Branch *branch_make(Participant *participant);

/* Runs each branch's SQL, all at once, and raises the first error. */
extern void branches_run(List *branches);

/*
 * Prepares each one's transaction under its name.  After an error some may be prepared.
 */
extern void branches_prepare(List *branches);

/*
 * Commits or rolls back what is prepared, once postgres_fdw has ended its transactions.
 * It warns of any that it must leave to the watcher.
 */
extern void branches_finish(List *branches, bool is_commit);

#endif
