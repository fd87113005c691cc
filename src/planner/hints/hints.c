/*
 * hints.c
 *	  Reads a statement's hints, and warns of those that its plan does not follow.
 */
#include "postgres.h"

#include "commands/extension.h"

#include "base/compat.h"
#include "planner/core/candidate.h"
#include "planner/hints/hint.h"
#include "planner/hints/hint_names.h"
#include "planner/hints/hint_parse.h"
#include "planner/hints/hint_scan.h"
#include "planner/hints/hints.h"
#include "remote/handshake.h"

/*
 * A hint weighs 2^12 times as much as one of the next lower priority.  No statement has
 * enough joins for the lower ones to add up to that.
 */
#define PRIORITY_BITS 12

StatementHints *
hints_read(Query *query, const char *text)
{
	StatementHints *statement;
	List *hints;

	/*
	 * A query that a rule has added (canSetTag is off) comes with the original
	 * statement's text, whose hints are not meant for it.
	 */
	if (text == NULL || strstr(text, "/*+") == NULL || !query->canSetTag ||
		!OidIsValid(get_extension_oid(EXTENSION_NAME, true)))
		return NULL;
	hints = hint_parse(hint_scan(text, hint_statement_offset(query)));
	if (hints == NIL)
		return NULL;
	statement = palloc(sizeof(StatementHints));
	*statement = (StatementHints){hints, hint_resolve(query, hints)};
	return statement;
}

HintOutcome *
hints_start(const StatementHints *statement)
{
	HintOutcome *outcome = palloc0(sizeof(HintOutcome));

	outcome->statement = statement;
	outcome->problems = palloc0(list_length(statement->targets) * sizeof(char *));
	outcome->rivals = palloc0(list_length(statement->targets) * sizeof(Bitmapset *));
	return outcome;
}

void
hints_note_followed(HintOutcome *outcome, List *candidates)
{
	ListCell *cell;

	foreach (cell, candidates)
		outcome->followed =
			bms_add_members(outcome->followed, ((Candidate *) lfirst(cell))->hints);
}

int64
hints_weight(const HintOutcome *outcome, const Bitmapset *targets)
{
	int64 weight = 0;

	foreach_member (id, targets)
		weight += INT64CONST(1) << (PRIORITY_BITS * (hint_target(outcome, id)->kind + 1));
	return weight;
}

/* Returns why the hint is ignored for this name, or NULL if it is followed. */
static const char *
why_ignored(const HintOutcome *outcome, const Hint *hint, const HintName *name)
{
	const char *why = "it is not a side of any join that the workers can run";

	if (name->targets == NULL)
		return "its query has no table, alias or subquery of that name";
	if (bms_overlap(name->targets, outcome->followed))
		return NULL;
	foreach_member (id, name->targets)
	{
		Bitmapset *winners = bms_intersect(outcome->rivals[id], outcome->followed);

		if (outcome->problems[id] != NULL)
			why = outcome->problems[id];
		foreach_member (winner, winners)
		{
			/* The same hint on both sides leaves the choice to us. */
			if (hint_target(outcome, winner)->kind == hint->kind)
				return NULL;
			why = psprintf("%s overrides it", hint_target(outcome, winner)->label);
		}
	}
	return why;
}

/* The names that are ignored for one reason share a warning. */
static void
warn_of_names(const HintOutcome *outcome, const Hint *hint)
{
	List *reasons = NIL;
	List *names = NIL;
	ListCell *cell;
	ListCell *reason;

	foreach (cell, hint->names)
	{
		const HintName *name = lfirst(cell);
		const char *why = why_ignored(outcome, hint, name);
		int n = 0;

		if (why == NULL)
			continue;
		while (n < list_length(reasons) && strcmp(list_nth(reasons, n), why) != 0)
			n++;
		if (n == list_length(reasons))
		{
			reasons = lappend(reasons, pstrdup(why));
			names = lappend(names, makeStringInfo());
		}
		else
			appendStringInfoString(list_nth(names, n), ", ");
		appendStringInfoString(list_nth(names, n), name->written);
	}
	forboth (cell, names, reason, reasons)
		ereport(WARNING,
				errmsg("hint %s(%s) is ignored: %s", hint->keyword,
					   ((StringInfo) lfirst(cell))->data, (char *) lfirst(reason)));
}

void
hints_warn(const HintOutcome *outcome)
{
	ListCell *cell;

	foreach (cell, outcome->statement->hints)
	{
		const Hint *hint = lfirst(cell);

		if (hint->problem != NULL)
			ereport(WARNING,
					errmsg("hint %s is ignored: %s", hint->written, hint->problem));
		else
			warn_of_names(outcome, hint);
	}
}
