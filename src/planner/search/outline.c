/*
 * outline.c
 *	  Describes a statement's plan as JSON, for join_opt.advise() to reason about.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "base/join_rules.h"
#include "planner/core/attempt.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/placement.h"
#include "planner/search/outline.h"
#include "protocol/stage_plan.h"

typedef struct Outline
{
	StringInfoData json;
	List *joins;
	List *pinned_joins;
	List *fallbacks;
} Outline;

static void
collect(Outline *outline, const Candidate *candidate)
{
	ListCell *cell;

	if (candidate->kind == CANDIDATE_JOIN)
		outline->joins = lappend(outline->joins, unconstify(Candidate *, candidate));

	/* A local input that reads shards brings rows here only to send them out again. */
	if (candidate->kind == CANDIDATE_LOCAL && !IS_UPPER_REL(candidate->path->parent))
	{
		RelCandidates *entry = candidates_peek(candidate->path->parent);

		if (entry != NULL && entry->is_remote && entry->reason != NULL)
		{
			Fallback *fallback = palloc(sizeof(Fallback));

			*fallback = (Fallback){candidate_name(candidate), entry->reason};
			outline->fallbacks = lappend(outline->fallbacks, fallback);
		}
	}
	foreach (cell, candidate->inputs)
		collect(outline, lfirst(cell));
}

/* Writes the side's key, if the join has just one and that is a column of a table. */
static void
write_key(StringInfo json, const Candidate *join, int side)
{
	Node *key;
	RangeTblEntry *rte;

	if (list_length(join->join_keys) != 1)
		return;
	key = strip_implicit_coercions(
		(Node *) ((JoinKey *) linitial(join->join_keys))->sides[side]);
	if (!IsA(key, Var) || ((Var *) key)->varattno <= 0)
		return;
	rte = planner_rt_fetch(((Var *) key)->varno, join->root);
	if (rte->rtekind == RTE_RELATION)
		appendStringInfo(json, ",\"relation\":%u,\"attnum\":%d", rte->relid,
						 ((Var *) key)->varattno);
}

static void
write_side(Outline *outline, const Candidate *join, int side)
{
	StringInfo json = &outline->json;
	const Candidate *moved = list_nth(join->inputs, side);
	const Candidate *source = moved;
	bool may_split;

	while (candidate_is_exchange(source) ||
		   (source->kind == CANDIDATE_SELECT && source->subroot == NULL))
		source = linitial(source->inputs);

	/* These are the conditions under which executor/balance.c splits a hot bucket. */
	may_split = join_may_copy(join->join_type, 1 - side) &&
				bms_num_members(source->placement.workers) > 1 &&
				!list_member_ptr(outline->pinned_joins, join);

	appendStringInfoString(json, "{\"name\":");
	escape_json(json, candidate_name(source));
	appendStringInfo(json,
					 ",\"bytes\":%.0f,\"is_broadcast\":%d,\"is_shuffled\":%d,"
					 "\"is_table\":%d,\"may_split\":%d",
					 candidate_bytes(source), moved->kind == CANDIDATE_BROADCAST,
					 moved->kind == CANDIDATE_SHUFFLE, source->kind == CANDIDATE_SHARDS,
					 may_split);
	write_key(json, join, side);
	appendStringInfoChar(json, '}');
}

static void
write_joins(Outline *outline)
{
	ListCell *cell;

	foreach (cell, outline->joins)
	{
		Candidate *join = lfirst(cell);

		appendStringInfo(&outline->json, "%s{\"workers\":%d,\"is_forced\":%d,\"sides\":[",
						 foreach_current_index(cell) > 0 ? "," : "",
						 bms_num_members(join->placement.workers), join->is_forced);
		write_side(outline, join, 0);
		appendStringInfoChar(&outline->json, ',');
		write_side(outline, join, 1);
		appendStringInfoString(&outline->json, "]}");
	}
}

static void
write_text(StringInfo json, const char *key, const char *text)
{
	appendStringInfo(json, ",\"%s\":", key);
	escape_json(json, text);
}

static void
write_fallbacks(Outline *outline)
{
	ListCell *cell;

	foreach (cell, outline->fallbacks)
	{
		const Fallback *fallback = lfirst(cell);
		StringInfo json = &outline->json;

		appendStringInfo(json, "%s{\"kind\":\"%s\"",
						 foreach_current_index(cell) > 0 ? "," : "",
						 reason_kind_name(fallback->reason->kind));
		write_text(json, "subject", fallback_subject(fallback));
		write_text(json, "name", fallback->relations);
		write_text(json, "detail", fallback->reason->detail);
		if (fallback->reason->object != NULL)
			write_text(json, "object", fallback->reason->object);
		appendStringInfoChar(json, '}');
	}
}

char *
outline_of_plan(const PlannedStmt *plan, const PlanningReport *report)
{
	Outline outline = {.pinned_joins = report->pinned_joins,
					   .fallbacks = list_copy(report->fallbacks)};
	ListCell *cell;

	foreach (cell, report->candidates)
		collect(&outline, lfirst(cell));

	initStringInfo(&outline.json);
	appendStringInfo(&outline.json, "{\"cost\":%.2f,\"joins\":[",
					 plan->planTree->total_cost);
	write_joins(&outline);
	appendStringInfoString(&outline.json, "],\"fallbacks\":[");
	write_fallbacks(&outline);
	appendStringInfoString(&outline.json, "],\"relations\":[");
	foreach (cell, plan->relationOids)
		appendStringInfo(&outline.json, "%s%u",
						 foreach_current_index(cell) > 0 ? "," : "", lfirst_oid(cell));
	appendStringInfoString(&outline.json, "]}");
	return outline.json.data;
}
