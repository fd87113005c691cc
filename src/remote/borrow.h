/*
 * borrow.h
 *	  Lends out postgres_fdw's own libpq connection to a worker.
 */
#ifndef JOIN_OPT_BORROW_H
#define JOIN_OPT_BORROW_H

#include "funcapi.h"
#include "libpq-fe.h"
#include "nodes/execnodes.h"

#include "protocol/worker.h"

/*
 * The connection is idle, in a transaction with a savepoint for each of ours.  To get it
 * there, postgres_fdw may have to connect, to send commands, or to collect the rows of a
 * fetch that an asynchronous scan has pending.  So borrow it afresh for each round.
 */
extern PGconn *borrow_connection(const Worker *worker);

/* True only if it is certain that the remote transaction has read and written nothing. */
extern bool borrow_is_unused(const PGconn *connection);

/*
 * SQL that replaces the remote transaction with a new one, which postgres_fdw cannot tell
 * from its own.  The old one must have been unused before the borrower's own statements.
 */
extern char *borrow_restart_sql(void);

/* How a postgres_fdw scan that has begun parses rows; *columns lists those it fetches. */
extern AttInMetadata *borrow_row_parser(const ForeignScanState *scan, List **columns);

#endif
