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

/*
 * The next four let opening.c open a transaction or savepoint in postgres_fdw's stead.
 * An entry is postgres_fdw's record of one connection.
 */
typedef struct CacheEntry CacheEntry;

typedef struct OpeningTask
{
	PGconn *connection;
	char *sql;
	bool starts_transaction; /* or else it only adds savepoints */
} OpeningTask;

/* Returns NULL if there is nothing to open, or if only postgres_fdw can do it. */
extern CacheEntry *borrow_find_lagging(const Worker *worker);

/* Makes sure that postgres_fdw will end what we open.  Any one lagging entry will do. */
extern void borrow_announce(const Worker *worker, CacheEntry *entry);

/*
 * Returns false if the entry no longer lags.  Otherwise the caller must run the task and
 * end the opening, and read no catalog in between, as that may close the connection.
 * After an error in between, postgres_fdw gives the connection up, as it does when it is
 * interrupted itself.
 */
extern bool borrow_start_opening(CacheEntry *entry, OpeningTask *task);

/* A connection that did not open must be broken, or outside a transaction. */
extern void borrow_end_opening(CacheEntry *entry, bool is_open);

/* Those with a transaction, of the ones that were borrowed or whose scans were noted. */
extern List *borrow_open_connections(Oid server);

/* These are for a postgres_fdw scan that has begun.  Its connection may be busy. */
extern void borrow_note_scan(const ForeignScanState *scan);
extern const PGconn *borrow_connection_of(const ForeignScanState *scan);
extern void borrow_prefix_query(ForeignScanState *scan, const char *prefix);

/* These let us declare a scan's cursor in its stead.  The parameters are ExprStates. */
extern bool borrow_has_cursor(const ForeignScanState *scan);
extern void borrow_set_cursor(ForeignScanState *scan, bool exists);
extern char *borrow_cursor_sql(const ForeignScanState *scan);
extern List *borrow_parameters(const ForeignScanState *scan);

/* How a postgres_fdw scan that has begun parses rows; *columns lists those it fetches. */
extern AttInMetadata *borrow_row_parser(const ForeignScanState *scan, List **columns);

#endif
