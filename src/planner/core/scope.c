/*
 * scope.c
 *	  Says which queries the workers may take part in.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/nodeFuncs.h"

#include "planner/core/attempt.h"
#include "planner/core/scope.h"
#include "planner/core/shards.h"

static bool
may_read_shards(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, may_read_shards, NULL,
								 QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->relkind == RELKIND_FOREIGN_TABLE ||
			   ((RangeTblEntry *) node)->relkind == RELKIND_PARTITIONED_TABLE;
	return expression_tree_walker(node, may_read_shards, NULL);
}

bool
scope_may_read_shards(Node *tree)
{
	return may_read_shards(tree, NULL);
}

static bool
filters_on_coordinator(PlannerInfo *root)
{
	int table;

	return bms_get_singleton_member(root->all_baserels, &table) &&
		   shards_has_kept_filter(root, root->simple_rel_array[table]);
}

/* A scan of one table keeps its stock plan, if that sends the filters to the shards. */
bool
scope_may_distribute(PlannerInfo *root)
{
	Query *query = root->parse;

	return bms_membership(root->all_baserels) == BMS_MULTIPLE ||
		   root->parent_root != NULL || query->hasAggs || query->groupClause != NIL ||
		   query->hasWindowFuncs || query->distinctClause != NIL ||
		   (query->sortClause != NIL && query->limitCount != NULL) ||
		   attempt_write(root) != NULL || filters_on_coordinator(root);
}

/*
 * When such a statement meets a row that was updated concurrently, PostgreSQL runs the
 * plan again for that one row (EvalPlanQual).  Our scan cannot do that.
 */
bool
scope_rechecks_rows(PlannerInfo *root)
{
	for (PlannerInfo *level = root; level != NULL; level = level->parent_root)
		if (level->parse->rowMarks != NIL || (level->parse->commandType != CMD_SELECT &&
											  level->parse->commandType != CMD_INSERT))
			return true;
	return false;
}
