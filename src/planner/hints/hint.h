/*
 * hint.h
 *	  The values that describe a statement's join hints.
 */
#ifndef JOIN_OPT_HINT_H
#define JOIN_OPT_HINT_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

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

	/* A hint that cannot be read has only these two fields set. */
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

/* What came of a statement's hints in one attempt.  The sets hold numbers of targets. */
typedef struct HintOutcome
{
	const StatementHints *statement;
	Bitmapset *followed;
	const char **problems; /* by target: why a join could not follow it */
	Bitmapset **rivals;	   /* by target: all hints on the joins that could follow it */
} HintOutcome;

#define hint_target(outcome, id)                                                         \
	((const HintTarget *) list_nth((outcome)->statement->targets, id))

#endif
