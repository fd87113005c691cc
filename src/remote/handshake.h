/*
 * handshake.h
 *	  Finds out what a worker can do, without disturbing the user's transaction there.
 */
#ifndef JOIN_OPT_HANDSHAKE_H
#define JOIN_OPT_HANDSHAKE_H

#include "remote/control.h"

#define EXTENSION_NAME "join_opt"

typedef struct WorkerFacts
{
	const char *problem; /* why it is plain, that is, used without the extension */
	int major_version;	 /* of its PostgreSQL, such as 15 */
	bool same_encoding;
	bool is_too_old; /* for the SQL that a plain worker is sent */
	bool same_collation;
	Secret sealing_key;
} WorkerFacts;

/* Greets, in one round, those of the workers that this session does not know yet. */
extern void handshake_meet(List *workers);

/* Likewise, but also asks the known ones, once a transaction, if anything changed. */
extern void handshake_confirm(List *workers);

/* The worker must have been met. */
extern const WorkerFacts *handshake_facts(const Worker *worker);

extern void handshake_forget(void);
extern void handshake_describe_self(Hello *hello);

#endif
