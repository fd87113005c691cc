/*
 * stock_repeats.h
 *	  Deals with a row that has changed before a row-by-row write comes to it.
 */
#ifndef JOIN_OPT_STOCK_REPEATS_H
#define JOIN_OPT_STOCK_REPEATS_H

#include "nodes/execnodes.h"

typedef struct Repeats Repeats;

/*
 * Returns NULL if the write has no join, or no shard with such a trigger, unless it
 * sets off a foreign key that acts on its own table.
 */
extern Repeats *stock_repeats_begin(ModifyTableState *write, bool acts_on_itself);

/*
 * Has the write changed this row of its source already?  Raises an error if such a key
 * has.
 */
extern bool stock_repeats_is_done(Repeats *repeats, TupleTableSlot *row);

/* Has a shard of the write a BEFORE trigger, which might change other rows? */
extern bool stock_repeats_has_trigger(const ModifyTableState *write);

/* The worker has found no row to change.  Raises an error where PostgreSQL would. */
extern void stock_repeats_check_miss(EState *estate, ResultRelInfo *target,
									 TupleTableSlot *source);

#endif
