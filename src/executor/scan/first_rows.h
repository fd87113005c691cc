/*
 * first_rows.h
 *	  Yields a scan's rows from as few and as short runs as will do.
 */
#ifndef JOIN_OPT_EXECUTOR_SCAN_FIRST_ROWS_H
#define JOIN_OPT_EXECUTOR_SCAN_FIRST_ROWS_H

#include "executor/scan_state.h"

/* The first call runs the stages.  The slot is left empty after the last row. */
extern TupleTableSlot *first_rows_next(JoinOptState *state, TupleTableSlot *slot);

/* Each does nothing before that first call. */
extern void first_rows_rewind(JoinOptState *state);
extern void first_rows_discard(JoinOptState *state);

#endif
