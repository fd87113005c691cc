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

typedef enum FallbackKind
{
	FALLBACK_JOIN,
	FALLBACK_WRITE,
	FALLBACK_FILTER,
	FALLBACK_GROUPING, /* or a window */
	FALLBACK_SORT
} FallbackKind;

/* Something that is done to remote rows, and is left to the coordinator. */
typedef struct Fallback
{
	const char *relations; /* their names */
	const Reason *reason;
	FallbackKind kind;
} Fallback;

/* Returns the words that go before the relations' names, such as "join of". */
extern const char *fallback_subject(const Fallback *fallback);

/* Counts a join or a write, and tells the user if join_opt.log_decisions is on. */
extern void fallback_announce(const Fallback *fallback);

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
	List *writes;			   /* those that its SELECTs stand for; see planner/write */
	List *held_trees;		   /* see attempt_holds_reads() */
	bool is_beyond_stock;	   /* another write asks more than postgres_fdw can do */
	bool may_run_twice; /* the statement has no effects, and calls nothing volatile */
	bool has_onlooker;	/* it writes, and a function or a trigger may run queries */

	/* These are kept while it plans. */
	MemoryContext memory;
	Bitmapset *needed_workers; /* that the stock plan would use too, whatever it prunes */
	int analyzed_joins;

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
extern bool attempt_is_beyond_stock(void);
extern bool attempt_may_run_twice(void);
extern bool attempt_has_onlooker(void);

extern void attempt_note_needed_workers(Bitmapset *workers);
extern Bitmapset *attempt_needed_among(Bitmapset *workers);

/* Counts a pair of sides that has been analyzed; and says whether there were many. */
extern void attempt_note_analyzed_join(void);
extern bool attempt_is_long(void);

/*
 * Does one part of the statement write to this relation's table through postgres_fdw,
 * while another reads it?  Its scans must then be plain ones that can begin before the
 * write.
 */
extern bool attempt_holds_reads(PlannerInfo *root, Relids relations);

extern struct HintOutcome *attempt_hints(void);

/*
 * Makes the hidden column by which a query level stands for the write at this position.
 */
extern TargetEntry *attempt_write_marker(int position, int resno);

/* Returns the write that the level stands for, or NULL. */
extern const struct Write *attempt_write(const PlannerInfo *root);

extern void attempt_note_remote(void);
extern void attempt_note_join_search(PlannerInfo *root);
extern void attempt_note_scan(CustomScan *scan, const Candidate *candidate);
extern void attempt_note_placement_needed(const Candidate *join);

/* The fallback is counted and logged only if this attempt's plan is the one kept. */
extern void attempt_note_fallback(FallbackKind kind, const char *relations,
								  const Reason *reason);

#endif
