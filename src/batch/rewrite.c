/*
 * rewrite.c
 *	  Puts batch nodes into a finished plan.  No node of PostgreSQL's is covered yet.
 */
#include "postgres.h"

#include "batch/rewrite.h"

void
batch_init(void)
{
}

void
batch_rewrite_plan(PlannedStmt *stmt)
{
}

bool
batch_is_join(PlanState *state)
{
	return false;
}
