/*
 * stock_repeats.h
 *	  Deals with a row that has changed before a row-by-row write comes to it.
 */
#ifndef JOIN_OPT_STOCK_REPEATS_H
#define JOIN_OPT_STOCK_REPEATS_H

#include "nodes/execnodes.h"

typedef struct Repeats Repeats;

/*
 * Call this for each write of a statement.  It returns NULL unless the source's rows must
 * pass stock_repeats_is_done(), for the sake of a BEFORE trigger or of a foreign key that
 * acts on the write's own table.
 */
extern Repeats *stock_repeats_begin(ModifyTableState *write, bool acts_on_itself);

/*
 * Has the statement changed this row of the source already?  Raises an error if such a
 * key has.
 */
extern bool stock_repeats_is_done(Repeats *repeats, TupleTableSlot *row);

/* The worker was sent a row to change.  Raises an error where PostgreSQL would. */
extern void stock_repeats_note_outcome(ResultRelInfo *target, TupleTableSlot *source,
									   bool was_found);

#endif
