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
} WorkerFacts;

/* Greets, all at once, those of the workers that this session does not know. */
extern void handshake_meet(List *workers);

/*
 * Likewise, but also asks those that this transaction has not confirmed if they changed.
 */
extern void handshake_confirm(List *workers);

/* Asks all of the workers, because there are signs that they have changed. */
extern void handshake_repeat(List *workers);

/* The worker must have been met. */
extern const WorkerFacts *handshake_facts(const Worker *worker);

/* Goes up whenever the worker's facts change in a way that matters to a plan. */
extern uint64 handshake_revision(const Worker *worker);

/*
 * Returns an SQL condition that holds on the worker for as long as its facts do.  It may
 * raise an error on a worker that has lost the extension.
 */
extern char *handshake_condition(const Worker *worker);

/* Records that the condition held in this transaction. */
extern void handshake_note_confirmed(const Worker *worker);

/* Makes the session greet each worker again before it is used. */
extern void handshake_forget(void);

/* The worker's side of the greeting. */
extern void handshake_describe_self(Hello *hello);

#endif
