/*
 * control.h
 *	  The control channel: the protocol's requests and replies, sent in rounds.
 */
#ifndef JOIN_OPT_CONTROL_H
#define JOIN_OPT_CONTROL_H

#include "nodes/execnodes.h"

#include "protocol/protocol.h"
#include "remote/round.h"

typedef struct Call
{
	const Worker *worker;
	Request request;
	Reply reply;
	void *owner; /* for the caller */
} Call;

extern Call *control_new_call(const Worker *worker, RequestKind kind, void *owner);

/*
 * Makes all the calls in one round trip, and returns the bytes sent and received.  A
 * worker that gets several carries them out in the list's order.
 */
extern int64 control_call(List *calls);

/* The same, with Statements for other workers in the same round. */
extern int64 control_call_beside(List *calls, List *others);

extern bool control_is_postgres_fdw(Oid server);
extern bool control_is_postgres_fdw_handler(Oid handler);

/* The worker that a scan of postgres_fdw reads from. */
extern Worker control_worker_of_scan(const ForeignScanState *scan);

#endif
