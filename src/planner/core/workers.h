/*
 * workers.h
 *	  Numbers the workers for the planner, and checks them against a candidate's needs.
 *
 * Placements are sets of these numbers.  There is one for each pair of a worker and a
 * local role, since each role may reach the worker over another connection.  To "meet"
 * workers is to make sure that the handshake with them has been done.
 */
#ifndef JOIN_OPT_PLANNER_WORKERS_H
#define JOIN_OPT_PLANNER_WORKERS_H

#include "planner/core/candidate.h"
#include "remote/control.h"

/* Returns the number of the worker that holds a shard.  It lasts for the session. */
extern int workers_number(PlannerInfo *root, RelOptInfo *shard);

/*
 * The result names the shard that was last seen on that worker.  That shard may be
 * dropped later, so the result must not be kept beyond the plan that it is for.
 */
extern Worker workers_get(int number);

/* Returns the number of a plain worker among these, or -1.  They must have been met. */
extern int workers_find_plain(Bitmapset *workers);

/* Each returns why the workers cannot be used, or NULL. */
extern const Reason *workers_meet(Bitmapset *workers);
extern const Reason *workers_check(const Candidate *candidate);

/*
 * Like workers_meet(), for workers that pruning may spare, and which are therefore asked
 * nothing.  The plan is made again if one that is used turns out to differ.
 */
extern const Reason *workers_presume(Bitmapset *workers);

/* Can postgres_fdw send the shard's worker SQL with these needs? */
extern bool workers_meet_stock_needs(PlannerInfo *root, RelOptInfo *shard,
									 const Needs *needs);

/* Returns the traits that the candidate's workers must share with the session. */
extern List *workers_traits(const Candidate *candidate);

/* Checks a worker that is to apply changes.  It must have been met. */
extern const Reason *workers_check_writer(const Worker *worker, const Needs *needs);

/*
 * Like workers_check(), but first asks the workers whether anything has changed.  That
 * may take a round trip, so it is done only for a candidate that is about to become a
 * path.
 */
extern const Reason *workers_confirm(const Candidate *candidate);

#endif
