/*
 * clauses.h
 *	  What a write does to its rows, in one form for all four commands.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_CLAUSES_H
#define JOIN_OPT_PLANNER_WRITE_CLAUSES_H

#include "planner/write/write.h"

/*
 * Returns a MergeAction for each clause that does something: just one, but for a MERGE.
 */
extern List *clauses_of(const Query *write);

/* Is it an UPDATE that may send a row to another shard? */
extern bool clause_moves_rows(const Query *write, const MergeAction *clause,
							  const Target *target);

/*
 * Sets a TargetEntry for each attribute to which the clause gives a value, with the
 * attribute as its resno.  Returns why it cannot, or NULL.
 */
extern const Reason *clause_values(const MergeAction *clause, TupleDesc attributes,
								   List **values);

#endif
