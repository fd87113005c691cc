/*
 * opening.h
 *	  Opens the transactions and savepoints of several workers in one round trip.
 */
#ifndef JOIN_OPT_OPENING_H
#define JOIN_OPT_OPENING_H

#include "nodes/pg_list.h"

/*
 * This only saves time: borrow_connection() opens whatever is left, one worker after the
 * other.  It sends nothing to the Workers that are open already.
 */
extern void opening_run(List *workers);

/*
 * The same, and where it starts a transaction it first asks a question, in the same
 * message.  That is a query of one value, which must not wait for any lock.  Returns the
 * answers by the workers' positions, with NULL for those that gave none.
 */
extern text **opening_run_asking(List *workers, const char *question);

#endif
