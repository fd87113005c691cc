/*
 * draws.c
 *	  Gives an INSERT's rows their serial numbers and random UUIDs, on the workers.
 *
 * The coordinator takes a number from the sequence for each row, just as if the rows were
 * here.  It sends each worker its share as ranges, of which there is only one unless
 * another session uses the sequence meanwhile.
 */
#include "postgres.h"

#include "catalog/pg_sequence.h"
#include "commands/sequence.h"
#include "common/int.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "deparse/sql_text.h"
#include "executor/channel.h"
#include "executor/draws.h"
#include "executor/move.h"
#include "executor/release.h"
#include "stage/session_modes.h"
#include "stage/output.h"
#include "write/changes.h"

static int64
increment_of(Oid sequence)
{
	HeapTuple row = SearchSysCache1(SEQRELID, ObjectIdGetDatum(sequence));
	int64 increment;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for sequence %u", sequence);
	increment = ((Form_pg_sequence) GETSTRUCT(row))->seqincrement;
	ReleaseSysCache(row);
	return increment;
}

/* Returns a call that yields the next so many numbers of the sequence, one by one. */
static char *
take_numbers(const Draw *draw, int64 count)
{
	int64 last = nextval_internal(draw->sequence, draw->checks_privileges);
	int64 increment = increment_of(draw->sequence);
	StringInfoData ranges;

	initStringInfo(&ranges);
	appendStringInfo(&ranges, INT64_FORMAT, last);
	for (int64 taken = 1; taken < count; taken++)
	{
		int64 number = nextval_internal(draw->sequence, false);
		int64 expected;

		CHECK_FOR_INTERRUPTS();
		if (pg_add_s64_overflow(last, increment, &expected) || number != expected)
			appendStringInfo(&ranges, "," INT64_FORMAT "," INT64_FORMAT, last, number);
		last = number;
	}
	return psprintf("join_opt.next_number('{%s," INT64_FORMAT "}', '" INT64_FORMAT "')",
					ranges.data, last, increment);
}

static char *
stage_sql(const WritePlan *plan, int64 rows)
{
	List *drawn = NIL;
	List *outputs = NIL;
	ListCell *cell;

	for (int column = 1; column <= list_length(plan->column_types); column++)
		drawn = lappend(drawn, psprintf("x%d.c%d", CHANGES_STEP, column));
	foreach (cell, plan->draws)
	{
		const Draw *draw = lfirst(cell);

		drawn = lappend(drawn, OidIsValid(draw->sequence) ? take_numbers(draw, rows)
														  : "gen_random_uuid()");
	}
	foreach (cell, plan->drawn_values)
		outputs = lappend(outputs, ((String *) lfirst(cell))->sval);
	return psprintf("SELECT %s FROM (SELECT %s FROM %s) r0", sql_select_list(outputs),
					sql_select_list(drawn), changes_relation(plan));
}

List *
draws_workers(const Run *run, List *changes)
{
	const WriteShard *any = linitial(run->state->write->shards);
	List *workers = NIL;
	ListCell *cell;

	foreach (cell, changes)
	{
		const Output *output = lfirst(cell);

		if (outputs_size(list_make1(lfirst(cell))).rows > 0)
			workers = lappend_int(
				workers, output->worker == COORDINATOR ? any->worker : output->worker);
	}
	return workers;
}

List *
draws_complete(Run *run, List *changes, List *workers)
{
	const WritePlan *plan = run->state->write;
	int ncolumns = list_length(plan->column_types);
	Route in_place = {0, STEP_SHARED, workers};
	StageInput *inputs =
		move_to_workers(run, &in_place, &changes, workers, PULL_BEFORE_STAGE);
	OutputSpec spec = {ncolumns, write_plan_routing(plan, ncolumns + 1),
					   .compression = join_opt_settings.compression};
	List *calls = NIL;
	List *complete = NIL;
	ListCell *cell;
	ListCell *worker;

	foreach (worker, workers)
	{
		StageInput *input = &inputs[lfirst_int(worker)];
		Call *call = channel_new_call(run, lfirst_int(worker), REQUEST_RUN, NULL);

		input->step = CHANGES_STEP;
		call->request.stage = (StageRequest){.sql = stage_sql(plan, input->rows),
											 .inputs = list_make1(input),
											 .input_modes = session_modes_describe(),
											 .output = spec};
		release_input(run, input, lfirst_int(worker), RELEASE_SOON);
		calls = lappend(calls, call);
	}
	release_outputs(run, changes, RELEASE_SOON);
	channel_call(run, calls);
	forboth (cell, calls, worker, workers)
		complete = lappend(complete, output_of_reply(lfirst_int(worker),
													 &((Call *) lfirst(cell))->reply,
													 spec.routing.nbuckets));
	return complete;
}
