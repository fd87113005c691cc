/*
 * explain.c
 *	  Shows the tree of steps in EXPLAIN, in every format.
 */
#include "postgres.h"

#include "base/compat.h"
#include "executor/run.h"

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

static void explain_step(JoinOptState *state, Step *step, ExplainState *es,
						 const char *key);

/* NULL for a step that is not shown. */
static const char *
label_of(const Step *step)
{
	if (step->is_dormant)
		return NULL;
	if (step->kind == STEP_SHUFFLE)
		return step->stays ? "Spool" : "Shuffle";
	if (step->kind == STEP_BROADCAST)
		return "Broadcast";
	return step->label;
}

static List *
server_names(JoinOptState *state, List *workers)
{
	List *names = NIL;
	ListCell *cell;

	foreach (cell, workers)
		names =
			lappend(names, worker_name(list_nth(state->plan->workers, lfirst_int(cell))));
	return names;
}

/* Workers plan for themselves, so they may have chosen differently. */
static void
explain_join(const Step *step, const StepStats *stats, ExplainState *es)
{
	StringInfoData methods;

	ExplainPropertyText("Join Strategy", strategy_names[step->strategy], es);
	if (step->planned_strategy != STRATEGY_AUTO)
		ExplainPropertyText("Planned Strategy", strategy_names[step->planned_strategy],
							es);
	ExplainPropertyText("Reason", step->reason, es);

	initStringInfo(&methods);
	for (int method = METHOD_HASH; method <= METHOD_NESTED_LOOP; method++)
		if (stats->methods & (1 << method))
			appendStringInfo(&methods, "%s%s", methods.len > 0 ? ", " : "",
							 method_names[method]);
	if (methods.len > 0)
		ExplainPropertyText("Join Method", methods.data, es);
	if (es->analyze && step->strategy == STRATEGY_SHUFFLE)
		ExplainPropertyInteger("Skewed Partitions", NULL, stats->skewed_buckets, es);
	if (stats->merged_buckets > 0)
		ExplainPropertyInteger("Merged Partitions", NULL, stats->merged_buckets, es);
}

static void
explain_moved_rows(const Step *step, const StepStats *stats, ExplainState *es)
{
	List *workers = step->kind == STEP_GATHER ? ((Step *) linitial(step->inputs))->workers
											  : step->workers;
	int64 least = PG_INT64_MAX;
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
	if (step->key_parameter != 0)
		ExplainPropertyInteger("Lookup Keys", NULL, stats->lookup_keys, es);
	if (stats->relay_reason != NULL)
		ExplainPropertyText("Relay Reason", stats->relay_reason, es);
}

static void
explain_exchange(JoinOptState *state, const Step *step, ExplainState *es)
{
	const Step *top = linitial(step->inputs);

	if (step->kind == STEP_SHUFFLE)
		ExplainPropertyInteger("Buckets", NULL,
							   step->output.routing.nbuckets -
								   (step->output.keys.nulls == NULL_KEYS_APART),
							   es);
	if (es->analyze && state->stats[step->id].ran)
		explain_moved_rows(step, &state->stats[step->id], es);

	/* The others' statements differ only in the shards that they name. */
	if (es->verbose && top->kind != STEP_LOCAL)
		ExplainPropertyText("Remote SQL", step_sql(top, linitial_int(top->workers)), es);
}

static void
explain_heading(const Step *step, ExplainState *es)
{
	if (es->format != EXPLAIN_FORMAT_TEXT)
	{
		ExplainPropertyText("Step", label_of(step), es);
		if (step->detail != NULL)
			ExplainPropertyText("Source", step->detail, es);
		if (es->costs)
			ExplainPropertyFloat("Estimated Rows", NULL, step->rows, 0, es);
		return;
	}

	appendStringInfoSpaces(es->str, es->indent * 2);
	appendStringInfo(es->str, "->  %s", label_of(step));
	if (step->detail != NULL)
		appendStringInfo(es->str, " on %s", step->detail);
	if (es->costs)
		appendStringInfo(es->str, "  (rows=%.0f)", step->rows);
	appendStringInfoChar(es->str, '\n');
	es->indent += 3;
}

static void
explain_inputs(JoinOptState *state, const Step *step, ExplainState *es)
{
	ListCell *cell;

	foreach (cell, step->inputs)
	{
		Step *input = lfirst(cell);

		if (label_of(input) == NULL)
			explain_inputs(state, input, es);
		else
			explain_step(state, input, es, NULL);
	}
}

static void
explain_step(JoinOptState *state, Step *step, ExplainState *es, const char *key)
{
	int indent = es->indent;

	ExplainOpenGroup(key ? "Distributed-Plan" : "Input", key, true, es);
	explain_heading(step, es);
	if (step->kind == STEP_JOIN)
		explain_join(step, &state->stats[step->id], es);
	else if (step_is_exchange(step) && step->kind != STEP_SHARED)
		explain_exchange(state, step, es);
	else if (step->kind == STEP_SHARDS)
	{
		ExplainPropertyInteger("Shards", NULL, list_length(step->shards), es);
		if (state->stats[step->id].was_filtered)
			ExplainPropertyInteger("Shards Pruned", NULL, state->stats[step->id].removed,
								   es);
		ExplainPropertyList("Servers", server_names(state, step->workers), es);
	}

	if (step->inputs != NIL)
	{
		ExplainOpenGroup("Inputs", "Inputs", false, es);
		explain_inputs(state, step, es);
		ExplainCloseGroup("Inputs", "Inputs", false, es);
	}
	ExplainCloseGroup(key ? "Distributed-Plan" : "Input", key, true, es);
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
			ExplainPropertyText(psprintf("Server %s", worker_name(lfirst(cell))),
								psprintf("Peak Memory Bytes: " INT64_FORMAT
										 "  Spilled Bytes: " INT64_FORMAT,
										 usage.peak_bytes, usage.spilled_bytes),
								es);
			continue;
		}
		ExplainOpenGroup("Server-Used", NULL, true, es);
		ExplainPropertyText("Server", worker_name(lfirst(cell)), es);
		ExplainPropertyInteger("Peak Memory Bytes", NULL, usage.peak_bytes, es);
		ExplainPropertyInteger("Spilled Bytes", NULL, usage.spilled_bytes, es);
		ExplainCloseGroup("Server-Used", NULL, true, es);
	}
	ExplainCloseGroup("Servers-Used", "Server Usage", false, es);
}

void
explain_scan(CustomScanState *node, List *ancestors, ExplainState *es)
{
	JoinOptState *state = (JoinOptState *) node;

	if (es->analyze)
	{
		ExplainPropertyInteger("Network Bytes", NULL,
							   state->coordinator_bytes + state->peer_bytes, es);
		ExplainPropertyInteger("Coordinator Bytes", NULL, state->coordinator_bytes, es);
		explain_usage(state, es);
	}
	explain_step(state, &state->plan->root, es, "Distributed Plan");
}
