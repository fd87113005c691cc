/*
 * cost.h
 *	  One model for our plans and the stock ones: elapsed time, in the planner's units.
 */
#ifndef JOIN_OPT_COST_H
#define JOIN_OPT_COST_H

#include "planner/core/candidate.h"

/* Each is what the step adds to the cost of its inputs. */
extern Cost cost_broadcast(const Candidate *input, Bitmapset *workers);
extern Cost cost_shuffle(const Candidate *input, Bitmapset *workers);
extern Cost cost_gather_rows(const Candidate *input);
extern Cost cost_join(const Candidate *join, Cost per_pair);
extern Cost cost_least_join(Candidate *const *sides, double rows, Bitmapset *workers);
extern Cost cost_aggregate(double rows, double groups, int nexprs, int nworkers);

/* Sorting a candidate's rows, of which each worker keeps so many. */
extern Cost cost_sort_rows(const Candidate *input, double kept);

/*
 * A join's size is easily underestimated a thousandfold, which is dear once its rows are
 * gathered.  This tips close calls towards doing the next step on the workers too.
 */
extern Cost cost_of_doubt(const Candidate *gathered, bool joins_follow);

/* A shard's scan alone, with no rows fetched. */
extern Cost cost_shard_scan(RelOptInfo *shard);

/* Adds to a relation's postgres_fdw paths what fetching their rows really takes. */
extern void cost_reprice_foreign_paths(PlannerInfo *root, RelOptInfo *rel);

/* The buckets for shuffling so many bytes. */
extern int cost_choose_buckets(double bytes, int nworkers);

#endif
