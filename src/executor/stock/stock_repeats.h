/*
 * stock_repeats.h
 *	  Keeps a row that a write's join repeats from firing its BEFORE triggers again.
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

#endif
