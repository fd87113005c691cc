/*
 * hints.h
 *	  A statement's hints, and what came of them.
 */
#ifndef JOIN_OPT_PLANNER_HINTS_HINTS_H
#define JOIN_OPT_PLANNER_HINTS_HINTS_H

#include "nodes/parsenodes.h"

#include "planner/hints/hint.h"

/* Returns NULL if the statement has no hints. */
extern StatementHints *hints_read(Query *query, const char *text);
extern HintOutcome *hints_start(const StatementHints *statement);

/* Notes the hints that the candidates of a finished plan follow. */
extern void hints_note_followed(HintOutcome *outcome, List *candidates);
extern void hints_warn(const HintOutcome *outcome);

/* Any hint outweighs all of a lower priority, and any deviation from the setting. */
extern int64 hints_weight(const HintOutcome *outcome, const Bitmapset *targets);

#endif
