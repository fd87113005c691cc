/*
 * attempt.h
 *	  What is known about the planning that is in progress.
 *
 * planning.c may plan a statement up to three times, in different forms, and keeps the
 * best plan.  Each of those is an attempt.  PostgreSQL's hooks have no argument that
 * could carry it, so the code under them reaches the current one through these
 * functions.  All of them may be called with no attempt in progress, as when another
 * extension calls standard_planner() itself.
 */
#ifndef JOIN_OPT_PLANNER_CORE_ATTEMPT_H
#define JOIN_OPT_PLANNER_CORE_ATTEMPT_H

#include "nodes/plannodes.h"

#include "planner/core/candidate.h"

/* The default of both join_collapse_limit and from_collapse_limit. */
#define DEFAULT_COLLAPSE_LIMIT 8

/* A join of remote tables that is left to the stock plan. */
typedef struct Fallback
{
	const char *relations; /* their names */
	const Reason *reason;
} Fallback;

/* What was decided about a statement's joins. */
typedef struct PlanningReport
{
	List *candidates;	/* one for each of our scans */
	List *pinned_joins; /* the Candidates whose rows a later step needs where they are */
	List *fallbacks;	/* of Fallback */
} PlanningReport;

typedef struct Attempt
{
	/* The caller sets these before it plans. */
	bool is_rewritten;		   /* subqueries have been turned into joins */
	struct HintOutcome *hints; /* NULL if the statement has no hints */

	/* These are the results. */
	PlannedStmt *plan;
	bool reads_remote;		/* it reads a table of a worker */
	bool order_was_limited; /* the collapse limits ruled out some join orders */
	List *scans;			/* our CustomScans in the plan */
	PlanningReport report;
} Attempt;

/* Makes this attempt (or NULL) the current one, and returns the one that was. */
extern Attempt *attempt_switch_to(Attempt *attempt);

extern bool attempt_is_under_way(void);
extern bool attempt_is_rewritten(void);
extern struct HintOutcome *attempt_hints(void);

extern void attempt_note_remote(void);
extern void attempt_note_join_search(PlannerInfo *root);
extern void attempt_note_scan(CustomScan *scan, const Candidate *candidate);
extern void attempt_note_placement_needed(const Candidate *join);

/* The fallback is counted and logged only if this attempt's plan is the one kept. */
extern void attempt_note_fallback(const char *relations, const Reason *reason);

#endif
