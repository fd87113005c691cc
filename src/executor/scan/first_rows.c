/*
 * first_rows.c
 *	  Runs a plan in part, and again in a larger part for as long as rows are wanted.
 *
 * A stage runs to its end before a row is returned, and an estimate can be wrong by any
 * factor.  So where only some rows may be read, each exchange stops at a size.  That is
 * done only where the rows that are left out can add to the result, but never change it.
 *
 * Under a LIMIT we know how many rows are needed, and try again until a run has that
 * many.  The prefix of a sorted table (see planner/search/prefix.c) grows the same way.
 *
 * A cursor or an EXISTS does not say.  It is given the rows of the first run, and should
 * it want more, those of a larger one, less the ones that it has had.  The later runs
 * take the first one's parameters and settings, and write/as_of.c hides from them
 * what the transaction has written in between.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/plancache.h"

#include "executor/parameters.h"
#include "executor/release.h"
#include "executor/scan/first_rows.h"
#include "executor/scan/inputs.h"
#include "executor/scan/result.h"
#include "executor/scan/seen_rows.h"
#include "executor/schedule.h"
#include "remote/handshake.h"
#include "stage/output.h"

#define FIRST_LIMIT (INT64CONST(128) * 1024)
#define GROWTH 16

/* The returned rows are kept in memory, so past this size a run is not cut short. */
#define MAX_REMEMBERED_LIMIT (INT64CONST(2) * 1024 * 1024)

typedef struct Progress
{
	RunResult *result;
	int64 limit;	  /* of each exchange that may stop short; 0 for none */
	int64 prefix;	  /* its rows; 0 for as planned */
	bool is_complete; /* no later run would have more */

	/* These are set once a run has been returned that is not complete. */
	SeenRows *seen;
	const Run *first;
} Progress;

static bool
prefix_was_cut(const Run *run, int64 *rows)
{
	const FirstRows *first = &run->state->plan->first_rows;

	if (first->prefix_parameter == 0)
		return false;
	*rows = parameters_get_count(run, first->prefix_parameter);
	return outputs_size(run_exchange_by_id(run, first->prefix_exchange)->outputs).rows >=
		   *rows;
}

static Run *
start_run(JoinOptState *state, const Progress *progress)
{
	Run *run = run_create(state);

	if (state->last_run != NULL)
		inputs_rescan(&state->css);
	if (!run_has_plain_worker(run))
		run->exchange_limit = progress->limit;
	if (progress->first != NULL)
		parameters_inherit(run, progress->first);
	else
		parameters_start(run);
	if (progress->prefix > 0)
		parameters_set_count(run, state->plan->first_rows.prefix_parameter,
							 progress->prefix);
	return run;
}

/* Returns false if the run is of no use, and a larger one must follow at once. */
static bool
judge_run(Run *run, List *outputs, Progress *progress)
{
	int64 needed = run->state->plan->first_rows.needed;
	bool is_prefix_cut = prefix_was_cut(run, &progress->prefix);

	progress->is_complete = !(run->was_cut_short || is_prefix_cut) ||
							(needed > 0 && outputs_size(outputs).rows >= needed);
	progress->prefix *= GROWTH;
	progress->limit *= GROWTH;
	if (progress->is_complete || needed > 0)
		return progress->is_complete;

	if (progress->limit > MAX_REMEMBERED_LIMIT || run->may_not_repeat)
		progress->limit = 0;
	if (progress->first != NULL)
		return true;
	if (run->may_not_repeat)
		return false;
	progress->first = run;
	progress->seen = seen_rows_create();
	return true;
}

static void
run_until_useful(JoinOptState *state, Progress *progress)
{
	for (;;)
	{
		Run *run = start_run(state, progress);
		List *outputs = schedule_produce_result(run);

		if (judge_run(run, outputs, progress))
		{
			progress->result = result_open(run, outputs);
			return;
		}
		release_outputs(run, outputs, RELEASE_SOON);
		release_finish(run);
	}
}

static void
run_next(JoinOptState *state, Progress *progress)
{
	MemoryContext caller = MemoryContextSwitchTo(state->run_context);

	PG_TRY();
	{
		run_until_useful(state, progress);
	}
	PG_CATCH();
	{
		int category = ERRCODE_TO_CATEGORY(geterrcode());

		/* The worker may have changed under a cached plan, so plan afresh next time. */
		if (category != ERRCODE_DATA_EXCEPTION &&
			category != ERRCODE_CARDINALITY_VIOLATION &&
			category != ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION &&
			category != ERRCODE_TRANSACTION_ROLLBACK &&
			category != ERRCODE_OPERATOR_INTERVENTION)
		{
			handshake_forget();
			ResetPlanCache();
		}
		PG_RE_THROW();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
}

/* A cursor that is first read in a savepoint sees writes that may be rolled back. */
static int64
first_limit(const JoinOptState *state)
{
	const FirstRows *first = &state->plan->first_rows;
	bool may_want_more = first->is_repeatable && state->may_be_read_in_part &&
						 GetCurrentSubTransactionId() == state->subtransaction;

	return first->needed > 0 || may_want_more ? FIRST_LIMIT : 0;
}

static void
require_all_seen_again(const Progress *progress)
{
	if (progress->seen != NULL && seen_rows_left(progress->seen) > 0)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the rows of a query changed on a worker while they were read"),
				errhint("A policy on a shard may call a volatile function."));
}

TupleTableSlot *
first_rows_next(JoinOptState *state, TupleTableSlot *slot)
{
	Progress *progress = state->progress;

	if (progress == NULL)
	{
		progress = MemoryContextAllocZero(state->run_context, sizeof(Progress));
		progress->limit = first_limit(state);
		run_next(state, progress);
		state->progress = progress;
	}
	for (;;)
	{
		while (result_next(progress->result, slot))
			if (progress->seen == NULL ||
				!seen_rows_pass(progress->seen, slot, progress->is_complete))
				return slot;
		if (progress->is_complete)
			break;
		result_close(progress->result);
		seen_rows_restart(progress->seen);
		run_next(state, progress);
	}
	require_all_seen_again(progress);
	return slot;
}

/* The last run's rows are as good a beginning as any. */
void
first_rows_rewind(JoinOptState *state)
{
	Progress *progress = state->progress;
	MemoryContext caller;

	if (progress == NULL)
		return;
	result_rewind(progress->result);
	caller = MemoryContextSwitchTo(state->run_context);
	progress->seen = progress->is_complete ? NULL : seen_rows_create();
	MemoryContextSwitchTo(caller);
}

void
first_rows_discard(JoinOptState *state)
{
	if (state->progress == NULL)
		return;
	result_close(state->progress->result);
	state->progress = NULL;
	state->last_run = NULL;
	MemoryContextReset(state->run_context);
}
