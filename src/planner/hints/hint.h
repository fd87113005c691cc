/*
 * hint.h
 *	  Join hints, from a statement's text to the joins that follow them.
 */
#ifndef JOIN_OPT_HINT_H
#define JOIN_OPT_HINT_H

#include "planner/planner.h"

/* In rising priority. */
typedef enum HintKind
{
	HINT_REPLICATE_NL,
	HINT_SHUFFLE_HASH,
	HINT_SHUFFLE_MERGE,
	HINT_BROADCAST
} HintKind;

typedef struct HintComment
{
	char *body;

	/* The text of the SELECT that it follows; empty if it follows none. */
	int select_start;
	int select_end;
	int depth; /* in parentheses */
} HintComment;

typedef struct HintName
{
	char *written;
	char *schema; /* or NULL */
	char *name;
	Bitmapset *targets; /* positions in the statement's list */
} HintName;

typedef struct Hint
{
	const HintComment *comment;
	const char *keyword;
	HintKind kind;
	List *names;

	/* If it cannot be read, these are all that is set. */
	char *written;
	const char *problem;
} Hint;

/* One entry of a FROM list that a hint names. */
typedef struct HintTarget
{
	HintKind kind;
	char *label;		/* such as "BROADCAST(b)" */
	Bitmapset *entries; /* the numbers of that entry and all within it */
} HintTarget;

typedef struct StatementHints
{
	List *hints;
	List *targets;
} StatementHints;

/* What came of a statement's hints in one planning.  Sets are of targets. */
typedef struct HintOutcome
{
	const StatementHints *statement;
	Bitmapset *followed;
	const char **problems; /* by target: why a join could not follow it */
	Bitmapset **rivals;	   /* by target: the others on a join that could */
} HintOutcome;

#define hint_target(outcome, id)                                                         \
	((const HintTarget *) list_nth((outcome)->statement->targets, id))

/* hint_scan.c: the comments of the statement at this offset, or at -1 of the only one */
extern List *hint_scan(const char *text, int offset);

/* hint_parse.c: the comments' hints, less those of pg_hint_plan */
extern List *hint_parse(List *comments);

/* hint_functions.c */
extern void hint_functions_init(void);

/* hint_names.c */
extern int hint_statement_offset(Query *query);

/* Returns the targets, and numbers the query's range table entries. */
extern List *hint_resolve(Query *query, List *hints);
extern bool hint_target_is(const HintTarget *target, PlannerInfo *root, Relids relids);

/* hints.c */

/* NULL if it has none. */
extern StatementHints *hints_read(Query *query, const char *text);
extern HintOutcome *hints_start(const StatementHints *statement);
extern void hints_warn(const HintOutcome *outcome);

/* Any hint outweighs all of a lower priority, and any deviation from the setting. */
extern int64 hints_weight(const HintOutcome *outcome, const Bitmapset *targets);

/* hint_join.c */

/* The targets that are a side of one join. */
typedef struct JoinHints
{
	Bitmapset *sides[2];
	Bitmapset *all;
} JoinHints;

extern JoinHints hint_join_find(const JoinRequest *request);

/* Drops those that this join cannot follow.  Each problem is by HintKind and side. */
extern void hint_join_restrict(JoinHints *hints, const char *problems[][2]);
extern void hint_join_refuse(const Bitmapset *targets, const char *problem);
extern bool hint_join_copies(const JoinHints *hints, int side);

/* Credits a join with the best hints that it follows; false if there are none. */
extern bool hint_join_follow(const JoinHints *hints, Candidate *join);

/* hint_paths.c */
extern Bitmapset *hint_paths_followed(Path *path);
extern int64 hint_paths_weight(Path *path);

/* Drops the paths that follow less than this. */
extern void hint_paths_require(RelOptInfo *rel, int64 weight);

/* Keeps, of the stock paths so far, those from the join orders that follow the most. */
extern void hint_paths_sift(const JoinRequest *request);

/* planning.c: of the planning in progress; NULL without hints */
extern HintOutcome *planning_hints(void);
extern bool planning_is_under_way(void);

#endif
