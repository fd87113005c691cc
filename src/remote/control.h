/*
 * control.h
 *	  The control channel: statements on postgres_fdw's own connections.
 *
 * Because it is the connection that stock plans use, a stage sees exactly what they
 * would see, as the same remote user, and no transaction code of ours exists.
 */
#ifndef JOIN_OPT_CONTROL_H
#define JOIN_OPT_CONTROL_H

#include "nodes/execnodes.h"

#include "protocol/protocol.h"
#include "protocol/worker.h"

/* Takes a row's columns as text datums, which last until it returns. */
typedef void (*RowReceiver)(void *owner, const Datum *values, const bool *isnull);

typedef struct Statement
{
	const Worker *worker;
	const char *sql; /* returns one text value, unless there is a receiver */
	text *argument;	 /* $1, or NULL */
	text *result;	 /* NULL if there is no row, or the value is NULL */
	bool was_denied; /* question_ask() sets this in place of raising 42501 */

	/* For any number of rows, fetch_size at a time. */
	List *arguments; /* of text or NULL, in place of the one above */
	RowReceiver receive;
	void *owner;
	int ncolumns;
	int fetch_size;
} Statement;

typedef struct Call
{
	const Worker *worker;
	Request request;
	Reply reply;
	void *owner; /* for the caller */
} Call;

/* Both run a round: all at once, one for each worker, and wait for all of them. */
extern void control_execute(List *statements);

/* Returns the bytes sent and received. */
extern int64 control_call(List *calls);

/* The same, with statements for other workers in the same round. */
extern int64 control_call_beside(List *calls, List *others);

/* The two halves of a call, for sending it another way. */
extern Statement *control_statement_of_call(Call *call);
extern void control_read_reply(Call *call, const Statement *statement);

/* Begins a foreign scan of the statement, which connects and sends nothing of it. */
extern ForeignScanState *control_begin_scan(Statement *statement, EState *estate);

extern Call *control_new_call(const Worker *worker, RequestKind kind, void *owner);
extern bool control_is_postgres_fdw(Oid server);
extern Worker control_worker_of_scan(const ForeignScanState *scan);
extern char *worker_name(const Worker *worker);
extern Oid worker_user(const Worker *worker);

#endif
