/*
 * scope.c
 *	  Says which queries the workers may take part in.
 */
#include "postgres.h"

#include "planner/core/scope.h"

/* A plain scan of one table gains nothing, and is left exactly as it is. */
bool
scope_may_distribute(PlannerInfo *root)
{
	Query *query = root->parse;

	return bms_membership(root->all_baserels) == BMS_MULTIPLE ||
		   root->parent_root != NULL || query->hasAggs || query->groupClause != NIL ||
		   query->hasWindowFuncs || query->distinctClause != NIL ||
		   (query->sortClause != NIL && query->limitCount != NULL);
}

/* After a concurrent update these recheck single rows, which needs the stock plan. */
bool
scope_rechecks_rows(PlannerInfo *root)
{
	for (PlannerInfo *level = root; level != NULL; level = level->parent_root)
		if (level->parse->rowMarks != NIL || (level->parse->commandType != CMD_SELECT &&
											  level->parse->commandType != CMD_INSERT))
			return true;
	return false;
}
