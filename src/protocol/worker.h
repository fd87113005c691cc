/*
 * worker.h
 *	  How a plan names a worker.
 */
#ifndef JOIN_OPT_PROTOCOL_WORKER_H
#define JOIN_OPT_PROTOCOL_WORKER_H

/* A server and a user mapping: together they lead to one connection of postgres_fdw. */
typedef struct Worker
{
	Oid server;
	Oid user;		/* whose mapping; InvalidOid for the current user */
	Oid table;		/* any foreign table of the server: postgres_fdw finds it by that */
	bool is_spared; /* in a scan's copy of its plan: all of its shards were pruned */
	bool is_plain;	/* in a plan: it is used without the extension */
} Worker;

#endif
