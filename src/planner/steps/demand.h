/*
 * demand.h
 *	  What the steps above ask of the one that is being built.
 */
#ifndef JOIN_OPT_PLANNER_STEPS_DEMAND_H
#define JOIN_OPT_PLANNER_STEPS_DEMAND_H

#include "planner/core/candidate.h"
#include "planner/steps/builder.h"

extern Demand demand_through(const Demand *above, const Candidate *candidate);
extern void demand_cross_exchange(Demand *demand);
extern List *demand_through_join(List *filters, const Candidate *join, int side);

/* An estimate of the share of its rows that the filters let through. */
extern double demand_share_kept(List *filters, const Candidate *candidate);

/* Filters the given side of a join by the keys of the source, which is its other side. */
extern List *demand_add_filter(List *filters, Step *source, List *join_keys, int side);

/* Adds the filters' keys to what the exchange's input is to produce. */
extern void demand_filter_exchange(const Demand *demand, Step *exchange, List **produced);
/* A shard's column, and the parameter that will hold the range of keys it must have. */
typedef struct NarrowedColumn
{
	Var *column;
	int parameter;
} NarrowedColumn;

extern List *demand_key_ranges(Builder *builder);
extern void demand_prune_shards(const Demand *demand, Step *step, const Candidate *scan);

#endif
