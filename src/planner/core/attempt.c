/*
 * attempt.c
 *	  Keeps track of the planning that is in progress.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"

#include "base/compat.h"
#include "base/counters.h"
#include "catalog/tables.h"
#include "planner/core/attempt.h"
#include "planner/core/candidate.h"

/* No hidden column of the parser's has such a name. */
#define WRITE_MARKER "join_opt write"

/* No report of eight tables, however they are joined in practice, has more pairs. */
#define LONG_SEARCH 400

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

bool
attempt_is_beyond_stock(void)
{
	return current != NULL && current->is_beyond_stock;
}

bool
attempt_may_run_twice(void)
{
	return current != NULL && current->may_run_twice;
}

void
attempt_note_needed_workers(Bitmapset *workers)
{
	MemoryContext caller;

	if (current == NULL || bms_is_subset(workers, current->needed_workers))
		return;

	/* GEQO resets the current context. */
	caller = MemoryContextSwitchTo(current->memory);
	current->needed_workers = bms_union(current->needed_workers, workers);
	MemoryContextSwitchTo(caller);
}

Bitmapset *
attempt_needed_among(Bitmapset *workers)
{
	return current != NULL ? bms_intersect(workers, current->needed_workers) : workers;
}

void
attempt_note_analyzed_join(void)
{
	if (current != NULL)
		current->analyzed_joins++;
}

bool
attempt_has_onlooker(void)
{
	return current != NULL && current->has_onlooker;
}

bool
attempt_is_long(void)
{
	return current != NULL && current->analyzed_joins > LONG_SEARCH;
}

bool
attempt_holds_reads(PlannerInfo *root, Relids relations)
{
	if (current == NULL || current->held_trees == NIL)
		return false;
	foreach_member (relation, relations)
	{
		const RangeTblEntry *entry = planner_rt_fetch(relation, root);

		if (entry->rtekind == RTE_RELATION &&
			list_member_oid(current->held_trees, catalog_tree_of(entry->relid)))
			return true;
	}
	return false;
}

TargetEntry *
attempt_write_marker(int position, int resno)
{
	return makeTargetEntry((Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
											  Int32GetDatum(position), false, true),
						   (AttrNumber) resno, WRITE_MARKER, true);
}

const struct Write *
attempt_write(const PlannerInfo *root)
{
	ListCell *cell;

	foreach (cell,
			 current != NULL && current->writes != NIL ? root->parse->targetList : NIL)
	{
		const TargetEntry *column = lfirst(cell);

		if (column->resjunk && column->resname != NULL &&
			strcmp(column->resname, WRITE_MARKER) == 0)
			return list_nth(current->writes,
							DatumGetInt32(castNode(Const, column->expr)->constvalue));
	}
	return NULL;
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
attempt_note_fallback(FallbackKind kind, const char *relations, const Reason *reason)
{
	Fallback *fallback;
	ListCell *cell;

	if (current == NULL)
		return;

	/* PostgreSQL may plan one subquery in two ways, and its joins count only once. */
	foreach (cell, current->report.fallbacks)
	{
		fallback = lfirst(cell);
		if (fallback->kind == kind && strcmp(fallback->relations, relations) == 0 &&
			strcmp(fallback->reason->detail, reason->detail) == 0)
			return;
	}
	fallback = palloc(sizeof(Fallback));
	*fallback = (Fallback){relations, reason, kind};
	current->report.fallbacks = lappend(current->report.fallbacks, fallback);
}

const char *
fallback_subject(const Fallback *fallback)
{
	static const char *const subjects[] = {
		[FALLBACK_JOIN] = "join of",	 [FALLBACK_WRITE] = "write to",
		[FALLBACK_FILTER] = "filter on", [FALLBACK_GROUPING] = "grouping of",
		[FALLBACK_SORT] = "sort of",
	};

	return subjects[fallback->kind];
}

void
fallback_announce(const Fallback *fallback)
{
	if (fallback->kind == FALLBACK_JOIN || fallback->kind == FALLBACK_WRITE)
		counters_add_fallback(fallback->reason);
	if (join_opt_settings.log_decisions)
		ereport(NOTICE, errmsg("%s %s is not distributed: %s", fallback_subject(fallback),
							   fallback->relations, fallback->reason->detail));
}
