/*
 * workers.h
 *	  Numbers the workers for the planner, and checks them against a candidate's needs.
 */
#ifndef JOIN_OPT_PLANNER_WORKERS_H
#define JOIN_OPT_PLANNER_WORKERS_H

#include "planner/core/candidate.h"
#include "remote/control.h"

/* The number of the worker that holds a postgres_fdw table; the same all session. */
extern int workers_number(PlannerInfo *root, RelOptInfo *shard);

/* Its foreign table is the one last seen, and may be gone by the next query. */
extern Worker workers_get(int number);

/*
 * The number of one that is used without the extension, or -1.  They must have been met.
 */
extern int workers_find_plain(Bitmapset *workers);

/* Each returns why the workers cannot be used, or NULL. */
extern const char *workers_meet(Bitmapset *workers);
extern const char *workers_check(const Candidate *candidate);

/* Meets the workers first, unless the needs are empty. */
extern const char *workers_check_needs(Bitmapset *workers, const Needs *needs);

/* Asks them again, which is worth a round only once a plan is about to use them. */
extern const char *workers_confirm(const Candidate *candidate);

#endif
