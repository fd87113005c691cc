/*
 * attempt.c
 *	  Keeps track of the planning that is in progress.
 */
#include "postgres.h"

#include "planner/core/attempt.h"
#include "planner/core/candidate.h"

/* Planning nests when the planner evaluates a function that runs a query. */
static Attempt *current = NULL;

Attempt *
attempt_switch_to(Attempt *attempt)
{
	Attempt *previous = current;

	current = attempt;
	return previous;
}

bool
attempt_is_under_way(void)
{
	return current != NULL;
}

bool
attempt_is_rewritten(void)
{
	return current != NULL && current->is_rewritten;
}

struct HintOutcome *
attempt_hints(void)
{
	return current ? current->hints : NULL;
}

void
attempt_note_remote(void)
{
	if (current != NULL)
		current->reads_remote = true;
}

/*
 * PostgreSQL searches a long FROM list in pieces.  It has done so if the piece that is
 * being searched has fewer members than the query has tables.
 */
void
attempt_note_join_search(PlannerInfo *root)
{
	if (current != NULL &&
		bms_num_members(root->all_baserels) >
			Max(list_length(root->initial_rels), DEFAULT_COLLAPSE_LIMIT))
		current->order_was_limited = true;
}

void
attempt_note_scan(CustomScan *scan, const Candidate *candidate)
{
	if (current == NULL)
		return;
	current->scans = lappend(current->scans, scan);
	current->report.candidates =
		lappend(current->report.candidates, unconstify(Candidate *, candidate));
}

void
attempt_note_placement_needed(const Candidate *join)
{
	if (current != NULL)
		current->report.pinned_joins =
			lappend(current->report.pinned_joins, unconstify(Candidate *, join));
}

void
attempt_note_fallback(const char *relations, const Reason *reason)
{
	Fallback *fallback;
	ListCell *cell;

	if (current == NULL)
		return;

	/* PostgreSQL may plan one subquery in two ways, and its joins count only once. */
	foreach (cell, current->report.fallbacks)
	{
		fallback = lfirst(cell);
		if (strcmp(fallback->relations, relations) == 0 &&
			strcmp(fallback->reason->detail, reason->detail) == 0)
			return;
	}
	fallback = palloc(sizeof(Fallback));
	*fallback = (Fallback){relations, reason};
	current->report.fallbacks = lappend(current->report.fallbacks, fallback);
}
