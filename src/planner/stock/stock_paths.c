/*
 * stock_paths.c
 *	  Stands between the planner and postgres_fdw, for the tables of workers.
 *
 * Each such table gets callbacks of ours, which its joins and groupings inherit.  They
 * pass on only what stock_checks.c allows, and know nothing of postgres_fdw's private
 * state.
 */
#include "postgres.h"

#include "optimizer/clauses.h"
#include "foreign/fdwapi.h"
#include "optimizer/appendinfo.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "utils/guc.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "base/join_rules.h"
#include "base/text_modes.h"
#include "catalog/keys.h"
#include "catalog/tables.h"
#include "planner/core/attempt.h"
#include "planner/core/candidates.h"
#include "planner/core/shards.h"
#include "planner/stock/stock_checks.h"
#include "planner/stock/stock_clauses.h"
#include "planner/stock/stock_probes.h"
#include "stage/stage_planner.h"
#include "planner/stock/stock_paths.h"
#include "write/onlookers.h"

typedef struct GuardedRoutine
{
	FdwRoutine routine; /* first, as the planner has a pointer to it */
	FdwRoutine stock;
	RelOptInfo *shard;
} GuardedRoutine;

#define guard_of(rel) ((GuardedRoutine *) (rel)->fdwroutine)

static get_relation_info_hook_type next_info_hook;

/*
 * Keeps postgres_fdw from sending these filters, by wrapping each in IS TRUE.  That does
 * not change what a filter means, and postgres_fdw never sends it.
 */
static void
disguise(List *filters)
{
	ListCell *cell;

	foreach (cell, filters)
	{
		RestrictInfo *filter = lfirst(cell);
		BooleanTest *test = makeNode(BooleanTest);

		test->arg = filter->clause;
		test->booltesttype = IS_TRUE;
		test->location = -1;
		filter->clause = (Expr *) test;
	}
}

static void
undisguise(List *filters)
{
	ListCell *cell;

	foreach (cell, filters)
	{
		RestrictInfo *filter = lfirst(cell);

		filter->clause = castNode(BooleanTest, filter->clause)->arg;
	}
}

/*
 * Here postgres_fdw decides which of the table's filters it will send, and remembers it.
 */
static void
on_size(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	List *kept = stock_filters_to_keep(root, rel, rel->baserestrictinfo);

	if (kept != NIL)
		candidates_of(rel)->kept_filters = kept;
	stock_clauses_size_sample(root, rel);
	disguise(kept);
	guard_of(rel)->stock.GetForeignRelSize(root, rel, table);
	undisguise(kept);
}

/* A path that claims no order is planned without ORDER BY. */
static void
forget_unsafe_orders(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	foreach (cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (IsA(path, ForeignPath) && path->pathkeys != NIL &&
			!stock_may_sort(root, guard_of(rel)->shard, rel, path->pathkeys))
			path->pathkeys = NIL;
	}
}

static void
on_paths(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	ProbeSources sources = stock_probes_hide(root, rel, rel);
	ListCell *cell;

	guard_of(rel)->stock.GetForeignPaths(root, rel, table);
	stock_probes_restore(root, rel, &sources);
	forget_unsafe_orders(root, rel);

	/*
	 * A parameterized path is priced as if the worker applied the join's conditions.  If
	 * we keep one of them here, it would fetch the whole table for each outer row.
	 */
	foreach (cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (!bms_equal(PATH_REQ_OUTER(path), rel->lateral_relids) &&
			stock_filters_to_keep(root, rel, path->param_info->ppi_clauses) != NIL)
			rel->pathlist = foreach_delete_current(rel->pathlist, cell);
	}
}

/*
 * postgres_fdw prints the constants of a grouping's select list in the session's styles,
 * so that a worker would take the 9th of March for the 3rd of September.
 */
static int
set_styles(const RelOptInfo *rel)
{
	return text_modes_set(IS_UPPER_REL(rel) ? MODE_STYLES : 0);
}

/* postgres_fdw decides only now which conditions of a parameterized path it will send. */
static ForeignScan *
on_plan(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path, List *tlist,
		List *clauses, Plan *outer)
{
	ParamPathInfo *lookup = IS_SIMPLE_REL(rel) ? path->path.param_info : NULL;
	List *kept = lookup ? stock_filters_to_keep(root, rel, lookup->ppi_clauses) : NIL;
	int styles = set_styles(rel);
	ForeignScan *scan;

	disguise(kept);
	scan = guard_of(rel)->stock.GetForeignPlan(root, rel, table, path, tlist, clauses,
											   outer);
	undisguise(kept);
	AtEOXact_GUC(true, styles);

	/* A sort and a LIMIT may be sent along with the scan of a query's only table. */
	if (IS_SIMPLE_REL(rel) ||
		(IS_UPPER_REL(rel) && bms_membership(root->all_baserels) == BMS_SINGLETON))
		stock_clauses_add(root, guard_of(rel)->shard, scan);
	return scan;
}

/* postgres_fdw would check the NULLs that an outer join pads with against the domain. */
static bool
has_constrained_column(RelOptInfo *padded)
{
	ListCell *cell;

	foreach (cell, padded->reltarget->exprs)
		if (DomainHasConstraints(exprType(lfirst(cell))))
			return true;
	return false;
}

static bool
pads_constrained_column(JoinType type, RelOptInfo *outer, RelOptInfo *inner)
{
	return join_is_known(type) &&
		   ((join_pads(type, 0) && has_constrained_column(outer)) ||
			(join_pads(type, 1) && has_constrained_column(inner)));
}

static void
on_join_paths(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer, RelOptInfo *inner,
			  JoinType type, JoinPathExtraData *extra)
{
	ProbeSources sources;
	ListCell *cell;

	/* postgres_fdw considers a join once, whichever pair of inputs comes first. */
	if (rel->fdw_private != NULL || attempt_holds_reads(root, rel->relids) ||
		stock_clauses_need_own_scan(root, rel->relids))
		return;
	if (type == JOIN_RIGHT ? pads_constrained_column(JOIN_LEFT, inner, outer)
						   : pads_constrained_column(type, outer, inner))
		return;
	foreach (cell, extra->restrictlist)
	{
		RestrictInfo *condition = lfirst(cell);

		/*
		 * Before version 17, postgres_fdw would lose a gate.  PostgreSQL would not have
		 * shown it such a join, but on_join_search() in hooks.c uncovers them.
		 */
		if (condition->pseudoconstant && !COMPAT_HOOK_SEES_GATED_JOINS)
			return;
		if (!stock_may_join(root, guard_of(rel)->shard, (Node *) condition->clause))
			return;
	}
	sources = stock_probes_hide(root, guard_of(rel)->shard, rel);
	guard_of(rel)->stock.GetForeignJoinPaths(root, rel, outer, inner, type, extra);
	stock_probes_restore(root, rel, &sources);
	forget_unsafe_orders(root, rel);
}

static bool
may_push_down(PlannerInfo *root, UpperRelationKind kind, RelOptInfo *input,
			  RelOptInfo *output, void *extra)
{
	RelOptInfo *shard = guard_of(output)->shard;

	if (attempt_holds_reads(root, shard->relids) ||
		stock_clauses_need_own_scan(root, shard->relids))
		return false;
	switch (kind)
	{
		case UPPERREL_GROUP_AGG:
			return stock_may_group(root, shard, output,
								   ((GroupPathExtraData *) extra)->havingQual);
		case UPPERREL_ORDERED:
			return stock_may_sort(root, shard, input, root->sort_pathkeys);
		case UPPERREL_FINAL:
			return stock_may_limit(root, shard);
		default:
			return false;
	}
}

static void
on_upper_paths(PlannerInfo *root, UpperRelationKind kind, RelOptInfo *input,
			   RelOptInfo *output, void *extra)
{
	int styles;

	/* postgres_fdw builds only on what it has planned itself. */
	if (input->fdw_private == NULL || !may_push_down(root, kind, input, output, extra))
		return;
	styles = set_styles(output);
	guard_of(output)->stock.GetForeignUpperPaths(root, kind, input, output, extra);
	AtEOXact_GUC(true, styles);
}

/*
 * Lets postgres_fdw send an UPDATE whole only if the worker computes the same new
 * values.  If not, they are computed here, and written a row at a time.
 */
static bool
on_direct_modify(PlannerInfo *root, ModifyTable *plan, Index relation, int subplan)
{
	RelOptInfo *rel = find_base_rel(root, (int) relation);
	List *assignments = NIL;
	ListCell *cell;

	if (attempt_holds_reads(root, rel->relids))
		return false;

	/* A function in RETURNING must not find the later rows changed already. */
	if (function_may_look((Node *) root->parse->returningList) ||
		(attempt_has_onlooker() && contain_subplans((Node *) root->parse->returningList)))
		return false;

	/* A new key must be checked against the shard's bounds; see stock_new_rows.c. */
	if (plan->operation == CMD_UPDATE && attempt_is_beyond_stock())
		return false;
	if (plan->operation == CMD_UPDATE)
		get_translated_update_targetlist(root, relation, &assignments, NULL);
	foreach (cell, assignments)
	{
		TargetEntry *value = lfirst(cell);

		if (!value->resjunk && !stock_may_compute(root, rel, (Node *) value->expr))
			return false;
	}
	return guard_of(rel)->stock.PlanDirectModify(root, plan, relation, subplan);
}

/*
 * If the library was loaded while the statement was being planned, it is too late to have
 * its reads end before its writes begin.
 */
static void
require_reads_apart(PlannerInfo *root, const RelOptInfo *rel, Oid shard)
{
	bool is_target = root->parent_root == NULL &&
					 bms_is_member((int) rel->relid, root->all_result_relids);
	const Query *statement;

	while (root->parent_root != NULL)
		root = root->parent_root;
	statement = root->parse;
	if (statement->hasModifyingCTE ||
		(statement->commandType != CMD_INSERT && statement->returningList != NIL &&
		 (!is_target || function_may_look((Node *) statement->returningList)) &&
		 keys_concern(shard)) ||
		(statement->resultRelation != 0 && !is_target &&
		 catalog_tree_of(rt_fetch(statement->resultRelation, statement->rtable)->relid) ==
			 catalog_tree_of(shard)))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("join_opt was loaded too late for this statement"),
				errdetail("The statement might read rows that it has written itself."),
				errhint("It will succeed if retried in this session."));
}

static void
on_relation_info(PlannerInfo *root, Oid table, bool is_parent, RelOptInfo *rel)
{
	GuardedRoutine *guard;

	if (next_info_hook)
		next_info_hook(root, table, is_parent, rel);

	/*
	 * A stage is planned with join_opt off, yet its stock scans need these guards.  So do
	 * policies, since any role can turn join_opt off.
	 */
	if (!(join_opt_settings.enabled || stage_planner_stands_in() ||
		  root->qual_security_level > 0) ||
		is_parent || !shards_is_on_worker(rel))
		return;
	if (join_opt_settings.enabled && !attempt_is_under_way())
		require_reads_apart(root, rel, table);

	stock_clauses_choose_lock(root, rel, table);
	guard = palloc(sizeof(GuardedRoutine));
	*guard = (GuardedRoutine){*rel->fdwroutine, *rel->fdwroutine, rel};
	guard->routine.GetForeignRelSize = on_size;
	guard->routine.GetForeignPaths = on_paths;
	guard->routine.GetForeignPlan = on_plan;
	guard->routine.GetForeignJoinPaths = on_join_paths;
	guard->routine.GetForeignUpperPaths = on_upper_paths;
	guard->routine.PlanDirectModify = on_direct_modify;
	rel->fdwroutine = &guard->routine;
}

bool
stock_is_unsupervised(RelOptInfo *rel)
{
	return rel->fdwroutine != NULL && rel->fdwroutine->GetForeignJoinPaths != NULL &&
		   rel->fdwroutine->GetForeignJoinPaths != on_join_paths;
}

void
stock_restrict_rewritten(RelOptInfo *rel)
{
	ListCell *cell;

	if (!attempt_is_rewritten() || !shards_is_remote(rel))
		return;

	/*
	 * Subqueries turned into joins group and sort by columns that the statement only
	 * compared.  postgres_fdw would do that by the remote type and collation, and the
	 * join would then match the result by the declared ones.
	 */
	rel->fdwroutine->GetForeignUpperPaths = NULL;
	foreach (cell, rel->pathlist)
		if (IsA(lfirst(cell), ForeignPath))
			((Path *) lfirst(cell))->pathkeys = NIL;
}

void
stock_init(void)
{
	next_info_hook = get_relation_info_hook;
	get_relation_info_hook = on_relation_info;
}
