/*
 * conflict.h
 *	  Plans ON CONFLICT, which each shard carries out for its own rows.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_CONFLICT_H
#define JOIN_OPT_PLANNER_WRITE_CONFLICT_H

#include "planner/steps/builder.h"
#include "planner/write/write.h"

/* Is it more than ON CONFLICT DO NOTHING, which is all that postgres_fdw can do? */
extern bool conflict_needs_workers(const OnConflictExpr *clause);

/*
 * Takes the clause out of an INSERT, into the write.  Raises an error if the shards could
 * not enforce it.  Returns why DO UPDATE is beyond us, or NULL.
 */
extern const Reason *conflict_detach(Query *insert, Write *write);

/* Writes the SQL of a DO UPDATE that the shards compute themselves. */
extern void conflict_translate(PlannerInfo *root, Builder *builder, const Upsert *upsert,
							   WritePlan *plan);

#endif
