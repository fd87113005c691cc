/*
 * join_opt.c
 *	  The library's entry point.
 *
 * Every server loads the same library: a database is a coordinator where a query is
 * planned over shards, and a worker where a stage arrives.
 */
#include "postgres.h"

#include "fmgr.h"

#include "admin/drop.h"
#include "base/counters.h"
#include "base/settings.h"
#include "batch/cache/cache.h"
#include "batch/rewrite.h"
#include "catalog/replicas.h"
#include "commit/hooks.h"
#include "executor/scan/scan.h"
#include "executor/stock/stock_callbacks.h"
#include "managed/row_triggers.h"
#include "managed/shard_access.h"
#include "managed/snapshot.h"
#include "managed/unpartitioned.h"
#include "managed/utility.h"
#include "planner/estimates/supply.h"
#include "planner/hooks.h"
#include "planner/replan.h"
#include "stage/exchange_scan.h"
#include "stage/pin.h"
#include "stage/stage_planner.h"
#include "worker/mover.h"
#include "write/deferrable.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	settings_init();
	counters_init();
	deferrable_init();
	commit_hooks_init();
	stock_callbacks_init();
	planner_init();
	statistics_init();
	executor_init();

	/* Later hooks run first, and the executor's must see the plan that is made anew. */
	replan_init();
	batch_init();
	cache_init();
	exchange_scan_init();
	stage_planner_init();
	pin_init();
	mover_guard_init();
	admin_drop_init();
	row_triggers_init();
	shard_access_init();
	snapshot_init();
	utility_init();
	unpartitioned_init();
	replicas_init();
}
