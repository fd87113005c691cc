/*
 * round.h
 *	  Runs SQL on several workers at once, over postgres_fdw's own connections.
 *
 * These are the connections that stock plans use.  So a statement runs as the same remote
 * user, in the same transaction and under the same savepoints as a stock scan, and it is
 * postgres_fdw that commits it or rolls it back.
 */
#ifndef JOIN_OPT_ROUND_H
#define JOIN_OPT_ROUND_H

#include "base/wire.h"
#include "remote/error.h"
#include "remote/worker.h"

typedef enum StatementForm
{
	FORM_TEXT,	 /* one command, whose parameters and results are text */
	FORM_BINARY, /* one command, whose parameters and results are bytea */
	FORM_SCRIPT	 /* any number of commands, without parameters */
} StatementForm;

/* The values last until it returns.  A NULL has no data, and the others end in a zero. */
typedef void (*RowReceiver)(void *owner, const Bytes *values);

typedef struct Statement
{
	const Worker *worker;
	const char *sql;
	StatementForm form;
	text *argument;	 /* $1, if it is the only parameter */
	List *arguments; /* or else all parameters, each a varlena or NULL */

	/* A receiver gets the first ncolumns of each row as it arrives. */
	RowReceiver receive;
	void *owner;
	int ncolumns;

	/* Without a receiver, this is the first value of the last row, or NULL. */
	text *result;

	/*
	 * An error that forgives() accepts is not raised, but stored.  It has aborted the
	 * remote transaction, so the round sends undo_sql, a script that repairs that.
	 */
	bool (*forgives)(const RemoteError *error);
	const char *undo_sql;
	RemoteError *error;

	ErrorNaming naming; /* of any other error */
	bool was_denied;	/* see question_ask() */
} Statement;

/*
 * Sends all the statements, and waits for all of their results, which takes one round
 * trip, after another if a worker's transaction or savepoint has yet to be opened.
 * Only those that share a connection go one after the other, in the list's order.
 *
 * The first error is raised at once.  The caller must let it abort the transaction or a
 * subtransaction, since that is when postgres_fdw cancels the other statements.
 */
extern void round_run(List *statements);

/* The Worker of each statement. */
extern List *round_workers(List *statements);

#endif
