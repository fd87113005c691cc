/*
 * hooks.c
 *	  Refuses a write to a second server when its statement ends, and not only at COMMIT.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "tcop/utility.h"

#include "base/compat.h"
#include "commit/commit.h"
#include "commit/hooks.h"
#include "commit/victim.h"
#include "commit/watcher.h"

static ExecutorRun_hook_type next_run_hook;
static ExecutorFinish_hook_type next_finish_hook;
static ProcessUtility_hook_type next_utility_hook;

static void
on_executor_run(COMPAT_RUN_PARAMETERS)
{
	ErrorContextCallback frame;

	watcher_resume();
	victim_enter(&frame);
	(next_run_hook ? next_run_hook : standard_ExecutorRun)(COMPAT_RUN_ARGUMENTS);
	victim_leave(&frame);
}

static void
on_executor_finish(QueryDesc *query)
{
	ErrorContextCallback frame;

	victim_enter(&frame);
	(next_finish_hook ? next_finish_hook : standard_ExecutorFinish)(query);
	victim_leave(&frame);
	if (query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE)
		commit_check_writers();
}

static void
on_utility(PlannedStmt *statement, const char *text, bool is_read_only,
		   ProcessUtilityContext context, ParamListInfo parameters,
		   QueryEnvironment *environment, DestReceiver *receiver,
		   QueryCompletion *completion)
{
	/* A transaction command may end the transaction, and free the statement. */
	bool may_write = !IsA(statement->utilityStmt, TransactionStmt);
	ErrorContextCallback frame;

	victim_enter(&frame);
	(next_utility_hook ? next_utility_hook : standard_ProcessUtility)(
		statement, text, is_read_only, context, parameters, environment, receiver,
		completion);
	victim_leave(&frame);
	if (may_write)
		commit_check_writers();
}

void
commit_hooks_init(void)
{
	next_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = on_executor_run;
	next_finish_hook = ExecutorFinish_hook;
	ExecutorFinish_hook = on_executor_finish;
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
}
