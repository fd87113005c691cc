/*
 * returned.h
 *	  Yields the rows that a write returns, and counts them for the command tag.
 */
#ifndef JOIN_OPT_EXECUTOR_SCAN_RETURNED_H
#define JOIN_OPT_EXECUTOR_SCAN_RETURNED_H

#include "executor/scan_state.h"

typedef TupleTableSlot *(*GatheredRows)(JoinOptState *state, TupleTableSlot *slot);

/* The first call of the function that gathers is what carries out the write. */
extern TupleTableSlot *returned_next(JoinOptState *state, GatheredRows gather);
extern void returned_end(JoinOptState *state);

#endif
