/*
 * seen_rows.h
 *	  Counts the rows that a scan has returned, so that a later run can leave them out.
 */
#ifndef JOIN_OPT_EXECUTOR_SCAN_SEEN_ROWS_H
#define JOIN_OPT_EXECUTOR_SCAN_SEEN_ROWS_H

#include "executor/tuptable.h"

typedef struct SeenRows SeenRows;

extern SeenRows *seen_rows_create(void);

/* From now on, each row that has been returned is to be passed over once. */
extern void seen_rows_restart(SeenRows *seen);

/*
 * Returns true for a row that is to be passed over.  Any other counts as returned, unless
 * this run is the last.
 */
extern bool seen_rows_pass(SeenRows *seen, TupleTableSlot *row, bool is_last_run);

/* The number of rows that have yet to be passed over. */
extern int64 seen_rows_left(const SeenRows *seen);

#endif
