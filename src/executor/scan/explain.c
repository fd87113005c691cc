/*
 * explain.c
 *	  Shows the tree of steps in EXPLAIN, in every format.
 *
 * The tree is shown as the last run left it, or as planned if there was none.  The
 * figures are sums over all runs.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "executor/scan/explain.h"
#include "executor/stage_text.h"
#include "remote/control.h"

static const char *const strategy_names[] = {
	[STRATEGY_BROADCAST] = "Broadcast",
	[STRATEGY_SHUFFLE] = "Shuffle",
	[STRATEGY_COLOCATED] = "Colocated",
};

static const char *const method_names[] = {
	[METHOD_HASH] = "Hash",
	[METHOD_MERGE] = "Merge",
	[METHOD_NESTED_LOOP] = "Nested Loop",
};

static const char *const transport_names[] = {
	[TRANSPORT_INLINE] = "Inline", [TRANSPORT_DIRECT] = "Direct",
	[TRANSPORT_TEXT] = "Text",	   [TRANSPORT_RELAY] = "Relay",
	[TRANSPORT_REUSED] = "Reused",
};

static void explain_step(const Run *run, const Step *step, ExplainState *es,
						 const char *key);

/* Returns NULL for a step that is not shown. */
static const char *
label_of(const Run *run, const Step *step)
{
	if (step_is_exchange(step) && !run_cuts_at(run, step))
		return NULL;
	if (run_kind(run, step) == STEP_SHUFFLE)
		return step_exchange(step)->role == EXCHANGE_ROLE_IN_PLACE ? "Spool" : "Shuffle";
	if (run_kind(run, step) == STEP_BROADCAST)
		return "Broadcast";
	return step->description.label;
}

static List *
server_names(const Run *run, List *workers)
{
	List *names = NIL;
	ListCell *cell;

	foreach (cell, workers)
		names = lappend(names, worker_name(run_worker(run, lfirst_int(cell))));
	return names;
}

static const char *
reason_of(const Step *join, const JoinRun *decided)
{
	const char *reason = join->description.reason;

	if (decided->surprise != NULL)
		reason = psprintf("%s; but %s turned out to be %s", reason,
						  decided->surprise->description.tables,
						  settings_format_size((double) decided->surprise_bytes));
	if (decided->ended_early)
		reason = psprintf("%s; ended early, as a side had no rows", reason);
	return reason;
}

static void
explain_join(const Run *run, const Step *step, ExplainState *es)
{
	const JoinRun *decided = run_join(run, step);
	const StepStats *stats = run_stats(run, step);
	StringInfoData methods;

	ExplainPropertyText("Join Strategy", strategy_names[decided->strategy], es);
	if (decided->strategy != step_join(step)->strategy)
		ExplainPropertyText("Planned Strategy", strategy_names[step_join(step)->strategy],
							es);
	ExplainPropertyText("Reason", reason_of(step, decided), es);

	/* Each worker plans for itself, so they may have chosen different methods. */
	initStringInfo(&methods);
	for (int method = METHOD_HASH; method <= METHOD_NESTED_LOOP; method++)
		if (stats->methods & (1 << method))
			appendStringInfo(&methods, "%s%s", methods.len > 0 ? ", " : "",
							 method_names[method]);
	if (methods.len > 0)
		ExplainPropertyText("Join Method", methods.data, es);
	if (es->analyze && decided->strategy == STRATEGY_SHUFFLE)
		ExplainPropertyInteger("Skewed Partitions", NULL, stats->skewed_buckets, es);
	if (stats->merged_buckets > 0)
		ExplainPropertyInteger("Merged Partitions", NULL, stats->merged_buckets, es);
}

static void
explain_moved_rows(const Run *run, const Step *step, ExplainState *es)
{
	const StepStats *stats = run_stats(run, step);
	List *workers = step->kind != STEP_GATHER ? step->workers
					: run->state->write		  ? run->state->writers
											  : step_input(step, 0)->workers;
	int64 least = workers != NIL ? PG_INT64_MAX : 0;
	int64 most = 0;
	ListCell *cell;

	foreach (cell, workers)
	{
		least = Min(least, stats->worker_rows[lfirst_int(cell)]);
		most = Max(most, stats->worker_rows[lfirst_int(cell)]);
	}
	ExplainPropertyInteger("Exchange Rows", NULL, stats->rows, es);
	ExplainPropertyInteger("Exchange Bytes", NULL, stats->bytes, es);
	if (es->timing)
		ExplainPropertyFloat("Exchange Time", "ms", stats->milliseconds, 3, es);
	ExplainPropertyInteger("Least Worker Rows", NULL, least, es);
	ExplainPropertyInteger("Most Worker Rows", NULL, most, es);
	ExplainPropertyText("Transport", transport_names[stats->transport], es);
	if (stats->was_filtered)
		ExplainPropertyInteger("Rows Removed by Runtime Filter", NULL, stats->removed,
							   es);
	if (step_exchange(step)->key_parameter != 0)
		ExplainPropertyInteger("Lookup Keys", NULL, stats->lookup_keys, es);
	if (stats->relay_reason != NULL)
		ExplainPropertyText("Relay Reason", stats->relay_reason, es);
}

static void
explain_exchange(const Run *run, const Step *step, ExplainState *es)
{
	const Step *top = linitial(step->inputs);

	if (run_kind(run, step) == STEP_SHUFFLE)
		ExplainPropertyInteger(
			"Buckets", NULL,
			step_exchange(step)->output.routing.nbuckets -
				(step_exchange(step)->output.keys.nulls == NULL_KEYS_APART),
			es);
	if (es->analyze && run_stats(run, step)->ran)
		explain_moved_rows(run, step, es);

	/* The others' statements differ only in the shards that they name. */
	if (es->verbose && top->kind != STEP_LOCAL)
		ExplainPropertyText("Remote SQL",
							stage_text(run, top, linitial_int(top->workers)), es);
}

static void
explain_heading(const Run *run, const Step *step, ExplainState *es)
{
	if (es->format != EXPLAIN_FORMAT_TEXT)
	{
		ExplainPropertyText("Step", label_of(run, step), es);
		if (step->description.detail != NULL)
			ExplainPropertyText("Source", step->description.detail, es);
		if (es->costs)
			ExplainPropertyFloat("Estimated Rows", NULL, step->rows, 0, es);
		return;
	}

	appendStringInfoSpaces(es->str, es->indent * 2);
	appendStringInfo(es->str, "->  %s", label_of(run, step));
	if (step->description.detail != NULL)
		appendStringInfo(es->str, " on %s", step->description.detail);
	if (es->costs)
		appendStringInfo(es->str, "  (rows=%.0f)", step->rows);
	appendStringInfoChar(es->str, '\n');
	es->indent += 3;
}

static void
explain_inputs(const Run *run, const Step *step, ExplainState *es)
{
	ListCell *cell;

	foreach (cell, step->inputs)
	{
		const Step *input = lfirst(cell);

		if (label_of(run, input) == NULL)
			explain_inputs(run, input, es);
		else
			explain_step(run, input, es, NULL);
	}
}

static void
explain_step(const Run *run, const Step *step, ExplainState *es, const char *key)
{
	int indent = es->indent;

	ExplainOpenGroup(key ? "Distributed-Plan" : "Input", key, true, es);
	explain_heading(run, step, es);
	if (step->kind == STEP_JOIN)
		explain_join(run, step, es);
	else if (step_is_exchange(step) && step->kind != STEP_SHARED)
		explain_exchange(run, step, es);
	else if (step->kind == STEP_SHARDS)
	{
		ExplainPropertyInteger("Shards", NULL, list_length(run_shards(run, step)), es);
		if (run_stats(run, step)->was_filtered)
			ExplainPropertyInteger("Shards Pruned", NULL, run_stats(run, step)->removed,
								   es);
		ExplainPropertyList("Servers", server_names(run, step->workers), es);
	}

	if (step->inputs != NIL)
	{
		ExplainOpenGroup("Inputs", "Inputs", false, es);
		explain_inputs(run, step, es);
		ExplainCloseGroup("Inputs", "Inputs", false, es);
	}
	ExplainCloseGroup(key ? "Distributed-Plan" : "Input", key, true, es);
	es->indent = indent;
}

/* A write is no step of the stage plan, but is shown as the one above its root. */
static void
explain_write(const Run *run, const WritePlan *write, ExplainState *es, const char *key)
{
	const Step *root = &run->state->plan->root;
	Step heading = {
		.kind = STEP_SELECT,
		.rows = root->rows,
		.description = {pstrdup(write_command_name(write->command)),
						pstrdup(quote_identifier(get_rel_name(write->table)))}};
	int indent = es->indent;

	ExplainOpenGroup("Distributed-Plan", key, true, es);
	explain_heading(run, &heading, es);
	ExplainPropertyInteger("Shards", NULL, list_length(write->shards), es);
	if (write->conflict.action != ONCONFLICT_NONE)
		ExplainPropertyText(
			"Conflict Resolution",
			write->conflict.action == ONCONFLICT_UPDATE ? "UPDATE" : "NOTHING", es);
	if (es->analyze)
		ExplainPropertyInteger("Rows Written", NULL, run->state->rows_written, es);
	ExplainOpenGroup("Inputs", "Inputs", false, es);
	explain_step(run, root, es, NULL);
	ExplainCloseGroup("Inputs", "Inputs", false, es);
	ExplainCloseGroup("Distributed-Plan", key, true, es);
	es->indent = indent;
}

static void
explain_usage(JoinOptState *state, ExplainState *es)
{
	ListCell *cell;

	ExplainOpenGroup("Servers-Used", "Server Usage", false, es);
	foreach (cell, state->plan->workers)
	{
		BatchUsage usage = state->usage[foreach_current_index(cell)];

		if (es->format == EXPLAIN_FORMAT_TEXT)
		{
			ExplainPropertyText(
				psprintf("Server %s", worker_name(lfirst(cell))),
				psprintf("Peak Memory Bytes: " INT64_FORMAT
						 "  Spilled Bytes: " INT64_FORMAT "  Cached Rows: " INT64_FORMAT,
						 usage.peak_bytes, usage.spilled_bytes, usage.cached_rows),
				es);
			continue;
		}
		ExplainOpenGroup("Server-Used", NULL, true, es);
		ExplainPropertyText("Server", worker_name(lfirst(cell)), es);
		ExplainPropertyInteger("Peak Memory Bytes", NULL, usage.peak_bytes, es);
		ExplainPropertyInteger("Spilled Bytes", NULL, usage.spilled_bytes, es);
		ExplainPropertyInteger("Cached Rows", NULL, usage.cached_rows, es);
		ExplainCloseGroup("Server-Used", NULL, true, es);
	}
	ExplainCloseGroup("Servers-Used", "Server Usage", false, es);
}

void
explain_scan(CustomScanState *node, List *ancestors, ExplainState *es)
{
	JoinOptState *state = (JoinOptState *) node;
	const Run *run = state->last_run ? state->last_run : run_create(state);

	if (es->analyze)
	{
		ExplainPropertyInteger("Network Bytes", NULL,
							   state->coordinator_bytes + state->peer_bytes, es);
		ExplainPropertyInteger("Coordinator Bytes", NULL, state->coordinator_bytes, es);
		explain_usage(state, es);
	}
	if (state->write != NULL)
		explain_write(run, state->write, es, "Distributed Plan");
	else
		explain_step(run, &state->plan->root, es, "Distributed Plan");
}
