/*
 * settings.c
 *	  Defines the join_opt.* settings.
 */
#include "postgres.h"

#include <limits.h>

#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/plancache.h"

#include "base/settings.h"

Settings join_opt_settings = {
	.enabled = true,
	.broadcast_threshold = 10 * 1024,
	.max_broadcast_size = 1024 * 1024,
	.broadcast_timeout = 300 * 1000,
	.direct_threshold = 1024,
	.max_data_connections = -1,
	.adaptive = true,
	.adaptive_broadcast_threshold = -1,
	.advisory_partition_size = 64 * 1024,
	.skew_join = true,
	.skew_factor = 5,
	.skew_threshold = 16 * 1024,
	.runtime_filters = true,
	.dynamic_pruning = true,
	.batch_execution = true,
	.column_cache = true,
	.column_cache_size = 2 * 1024 * 1024,
	.atomic_commit = true,
};

static const struct config_enum_entry strategies[] = {
	{"auto", STRATEGY_AUTO, false},
	{"broadcast", STRATEGY_BROADCAST, false},
	{"shuffle", STRATEGY_SHUFFLE, false},
	{NULL, 0, false},
};

static const struct config_enum_entry join_methods[] = {
	{"auto", METHOD_AUTO, false},
	{"hash", METHOD_HASH, false},
	{"merge", METHOD_MERGE, false},
	{"nested_loop", METHOD_NESTED_LOOP, false},
	{"nested loop", METHOD_NESTED_LOOP, true},
	{"nestloop", METHOD_NESTED_LOOP, true},
	{NULL, 0, false},
};

static const struct config_enum_entry compressions[] = {
	{"auto", COMPRESSION_AUTO, false}, {"lz4", COMPRESSION_LZ4, false},
	{"off", COMPRESSION_OFF, false},   {"false", COMPRESSION_OFF, true},
	{"none", COMPRESSION_OFF, true},   {NULL, 0, false},
};

/* PostgreSQL keeps cached plans when a setting changes; these hooks drop them. */
#define REPLAN_HOOK(type, field)                                                         \
	static void assign_##field(type value, void *extra)                                  \
	{                                                                                    \
		if (value != join_opt_settings.field)                                            \
			ResetPlanCache();                                                            \
	}

REPLAN_HOOK(bool, enabled)
REPLAN_HOOK(int, strategy)
REPLAN_HOOK(int, broadcast_threshold)
REPLAN_HOOK(int, shuffle_partitions)
REPLAN_HOOK(bool, log_decisions)
REPLAN_HOOK(bool, adaptive)
REPLAN_HOOK(bool, skew_join)
REPLAN_HOOK(bool, runtime_filters)
REPLAN_HOOK(bool, dynamic_pruning)

static void
define_run_time_settings(Settings *s)
{
	DefineCustomBoolVariable("join_opt.adaptive", "Decides again from actual sizes.",
							 NULL, &s->adaptive, s->adaptive, PGC_USERSET, GUC_EXPLAIN,
							 NULL, assign_adaptive, NULL);
	DefineCustomIntVariable("join_opt.adaptive_broadcast_threshold",
							"Largest actual side of a join that is broadcast unasked.",
							"-1 follows join_opt.broadcast_threshold.",
							&s->adaptive_broadcast_threshold,
							s->adaptive_broadcast_threshold, -1, INT_MAX, PGC_USERSET,
							GUC_UNIT_KB | GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"join_opt.advisory_partition_size", "Size up to which small buckets are merged.",
		NULL, &s->advisory_partition_size, s->advisory_partition_size, 0, INT_MAX,
		PGC_USERSET, GUC_UNIT_KB | GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomBoolVariable("join_opt.skew_join", "Splits hot buckets over the workers.",
							 NULL, &s->skew_join, s->skew_join, PGC_USERSET, GUC_EXPLAIN,
							 NULL, assign_skew_join, NULL);
	DefineCustomRealVariable("join_opt.skew_factor",
							 "How many times the median a bucket must be to be hot.",
							 NULL, &s->skew_factor, s->skew_factor, 1, 1e9, PGC_USERSET,
							 GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomIntVariable("join_opt.skew_threshold",
							"Size that a bucket must exceed to be hot.", NULL,
							&s->skew_threshold, s->skew_threshold, 0, INT_MAX,
							PGC_USERSET, GUC_UNIT_KB | GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomBoolVariable("join_opt.runtime_filters",
							 "Filters one side of a join by the keys of the other.", NULL,
							 &s->runtime_filters, s->runtime_filters, PGC_USERSET,
							 GUC_EXPLAIN, NULL, assign_runtime_filters, NULL);
	DefineCustomBoolVariable(
		"join_opt.dynamic_pruning",
		"Skips the shards that cannot hold the keys of a join's other side.", NULL,
		&s->dynamic_pruning, s->dynamic_pruning, PGC_USERSET, GUC_EXPLAIN, NULL,
		assign_dynamic_pruning, NULL);
}

static void
define_connection_settings(Settings *s)
{
	DefineCustomIntVariable(
		"join_opt.direct_threshold",
		"Size of the rows for which a data connection is worth opening.",
		"Smaller exchanges pass through the coordinator.", &s->direct_threshold,
		s->direct_threshold, 0, INT_MAX, PGC_USERSET, GUC_UNIT_KB | GUC_EXPLAIN, NULL,
		NULL, NULL);
	DefineCustomIntVariable(
		"join_opt.max_data_connections",
		"Limit on the data connections to this server, of all sessions.",
		"-1 means a tenth of max_connections.", &s->max_data_connections,
		s->max_data_connections, -1, INT_MAX, PGC_SIGHUP, 0, NULL, NULL, NULL);
}

static void
define_cache_settings(Settings *s)
{
	DefineCustomBoolVariable(
		"join_opt.column_cache", "Uses and fills the workers' cache of columns.", NULL,
		&s->column_cache, s->column_cache, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomIntVariable("join_opt.column_cache_size",
							"Limit on the column cache of this server, of all sessions.",
							"0 turns it off.", &s->column_cache_size,
							s->column_cache_size, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_KB,
							NULL, NULL, NULL);
	DefineCustomBoolVariable("join_opt.eager_cache",
							 "Caches even the smallest table, at its first scan.",
							 "This is for testing.", &s->eager_cache, false, PGC_SUSET,
							 GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
}

void
settings_init(void)
{
	Settings *s = &join_opt_settings;

	DefineCustomBoolVariable("join_opt.enabled", "Runs joins on the workers.",
							 "Off is the stock system.", &s->enabled, s->enabled,
							 PGC_USERSET, GUC_EXPLAIN, NULL, assign_enabled, NULL);
	DefineCustomEnumVariable(
		"join_opt.strategy", "Distributes every join that can be, this way where legal.",
		"With auto, cost decides.", &s->strategy, s->strategy, strategies, PGC_USERSET,
		GUC_EXPLAIN, NULL, assign_strategy, NULL);
	DefineCustomEnumVariable("join_opt.join_method", "How the workers join, where legal.",
							 NULL, &s->join_method, s->join_method, join_methods,
							 PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"join_opt.broadcast_threshold",
		"Largest estimated side of a join that is broadcast unasked.", "-1 means never.",
		&s->broadcast_threshold, s->broadcast_threshold, -1, INT_MAX, PGC_USERSET,
		GUC_UNIT_KB | GUC_EXPLAIN, NULL, assign_broadcast_threshold, NULL);
	DefineCustomIntVariable("join_opt.max_broadcast_size",
							"Limit on the actual bytes of all of a stage's broadcasts.",
							NULL, &s->max_broadcast_size, s->max_broadcast_size, 0,
							INT_MAX, PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("join_opt.broadcast_timeout", "Longest wait for a broadcast.",
							"0 means no limit.", &s->broadcast_timeout,
							s->broadcast_timeout, 0, INT_MAX, PGC_USERSET, GUC_UNIT_MS,
							NULL, NULL, NULL);
	DefineCustomIntVariable("join_opt.shuffle_partitions",
							"Number of buckets of a two-sided shuffle.",
							"0 chooses from the sizes.", &s->shuffle_partitions,
							s->shuffle_partitions, 0, ROUTING_MAX_BUCKETS, PGC_USERSET,
							GUC_EXPLAIN, NULL, assign_shuffle_partitions, NULL);
	DefineCustomEnumVariable("join_opt.compression", "How moved rows are compressed.",
							 "With auto, LZ4 is used where it pays.", &s->compression,
							 s->compression, compressions, PGC_USERSET, GUC_EXPLAIN, NULL,
							 NULL, NULL);
	DefineCustomBoolVariable("join_opt.batch_execution",
							 "Uses the batch join and aggregate on the workers.", NULL,
							 &s->batch_execution, s->batch_execution, PGC_USERSET,
							 GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomBoolVariable("join_opt.log_decisions",
							 "Says why each join that is not distributed is not.", NULL,
							 &s->log_decisions, s->log_decisions, PGC_USERSET, 0, NULL,
							 assign_log_decisions, NULL);
	DefineCustomBoolVariable(
		"join_opt.atomic_commit",
		"Commits a transaction that wrote to several servers on all of them or on none.",
		NULL, &s->atomic_commit, s->atomic_commit, PGC_USERSET, 0, NULL, NULL, NULL);
	define_run_time_settings(s);
	define_connection_settings(s);
	define_cache_settings(s);
	MarkGUCPrefixReserved("join_opt");
}

char *
settings_format_size(double bytes)
{
	int64 size = (int64) Min(bytes, (double) (PG_INT64_MAX / 2));

	return TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum(size)));
}
