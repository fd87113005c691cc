/*
 * handshake.h
 *	  Finds out what a worker can do, without disturbing the user's transaction there.
 */
#ifndef JOIN_OPT_HANDSHAKE_H
#define JOIN_OPT_HANDSHAKE_H

#include "protocol/protocol.h"
#include "remote/worker.h"

#define EXTENSION_NAME "join_opt"

typedef struct WorkerFacts
{
	const char *problem; /* why it is a plain worker, or NULL */
	int major_version;	 /* of its PostgreSQL, such as 15 */
	bool same_encoding;
	bool is_too_old; /* for the SQL that a plain worker is sent */
	bool same_collation;
	Secret sealing_key;
	uint64 instance; /* equal for workers that are databases of one server */
	uint64 greeting; /* changes whenever the worker is greeted anew */
} WorkerFacts;

/* Greets, all at once, those of the workers that this session does not know. */
extern void handshake_meet(List *workers);

/*
 * Likewise, and makes sure once in each transaction that the others have not changed.  If
 * this is the transaction's first use of them, it takes no round trip but the one that
 * opens their transactions.
 */
extern void handshake_confirm(List *workers);

/*
 * Takes a worker that the session has never met to be like the coordinator, without
 * asking it.  If it turns out otherwise, the revision goes up.
 */
extern void handshake_presume(const Worker *worker);

/* Has the worker been met, so that meeting it again would ask it nothing? */
extern bool handshake_is_known(const Worker *worker);

/* The worker must have been met or presumed. */
extern const WorkerFacts *handshake_facts(const Worker *worker);

/* Goes up whenever a worker's facts change in a way that matters to a plan. */
extern int handshake_revision(void);

/* Makes the session greet each worker again before it is used. */
extern void handshake_forget(void);

/* The worker's side of the greeting. */
extern void handshake_describe_self(Hello *hello);

#endif
