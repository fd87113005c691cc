/*
 * report.c
 *	  Tells EXPLAIN ANALYZE how a stage's joins ran.
 *
 * The worker's plan knows nothing of the coordinator's joins.  So each join is reported
 * with the steps that feed its sides, which the aliases of its relations give away.
 */
#include "postgres.h"

#include "nodes/extensible.h"

#include "base/compat.h"
#include "base/names.h"
#include "batch/node.h"
#include "batch/rewrite.h"
#include "stage/report.h"
#include "stage/stage_planner.h"

typedef struct ReportWalk
{
	StageReport *report;
	List *steps; /* found so far */
} ReportWalk;

static bool
label_views(Node *node, void *shard_alias)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, label_views, shard_alias,
								 QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;

		if (shard_alias != NULL)
			rte->eref->aliasname = shard_alias;
		else if (rte->rtekind == RTE_SUBQUERY &&
				 stage_alias_step(rte->eref->aliasname, ALIAS_SHARD) >= 0)
			label_views((Node *) rte->subquery, rte->eref->aliasname);
		return false;
	}
	return expression_tree_walker(node, label_views, shard_alias);
}

/* Where a shard is a view, gives its alias to the relations in it. */
void
report_label_views(Query *query)
{
	label_views((Node *) query, NULL);
}

static Bitmapset *
scanned_relations(Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_CustomScan:
			if (((Scan *) plan)->scanrelid == 0)
				return outerPlan(plan) ? NULL : ((CustomScan *) plan)->custom_relids;
			return bms_make_singleton((int) ((Scan *) plan)->scanrelid);
		case T_ForeignScan:
			return ((ForeignScan *) plan)->fs_relids;
		case T_SeqScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
		case T_FunctionScan:
		case T_ValuesScan:
		case T_CteScan:
			return bms_make_singleton((int) ((Scan *) plan)->scanrelid);
		default:
			return NULL;
	}
}

static JoinMethod
join_method(PlanState *state)
{
	if (IsA(state, HashJoinState) || batch_is_join(state) ||
		batch_is_range_join(state, true))
		return METHOD_HASH;
	if (IsA(state, MergeJoinState))
		return METHOD_MERGE;
	return IsA(state, NestLoopState) || batch_is_range_join(state, false)
			   ? METHOD_NESTED_LOOP
			   : METHOD_AUTO;
}

static bool
walk_plan(PlanState *state, void *context)
{
	ReportWalk *walk = context;
	JoinMethod method = join_method(state);

	if (IsA(state, CustomScanState) &&
		((CustomScanState *) state)->methods->ExecCustomScan == batch_node_exec)
	{
		walk->report->spilled_bytes += ((BatchNode *) state)->usage.spilled_bytes;
		walk->report->cached_rows += ((BatchNode *) state)->usage.cached_rows;
		walk->report->peak_bytes += ((BatchNode *) state)->usage.peak_bytes;
	}

	if (method != METHOD_AUTO)
	{
		ReportWalk outer = {walk->report, NIL};
		ReportWalk inner = {walk->report, NIL};
		JoinReport *join = palloc(sizeof(JoinReport));

		walk_plan(outerPlanState(state), &outer);
		walk_plan(innerPlanState(state), &inner);
		*join = (JoinReport){method, outer.steps, inner.steps};
		walk->report->joins = lappend(walk->report->joins, join);
		walk->steps = list_concat(list_concat(walk->steps, outer.steps), inner.steps);
		return false;
	}

	foreach_member (relation, scanned_relations(state->plan))
	{
		char *alias = exec_rt_fetch(relation, state->state)->eref->aliasname;
		int step = Max(stage_alias_step(alias, ALIAS_SHARD),
					   stage_alias_step(alias, ALIAS_EXCHANGE));

		if (step >= 0)
			walk->steps = list_append_unique_int(walk->steps, step);
	}
	return planstate_tree_walker(state, walk_plan, walk);
}

void
report_plan(PlanState *root, StageReport *report)
{
	ReportWalk walk = {report, NIL};

	walk_plan(root, &walk);
}
