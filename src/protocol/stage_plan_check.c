/*
 * stage_plan_check.c
 *	  Asserts the invariants that stage_plan.h states, under the same numbers.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "protocol/stage_plan.h"

/* The check is cheap, and a plan that failed it could give a wrong answer. */
#define require(step, condition)                                                         \
	do                                                                                   \
	{                                                                                    \
		if (!(condition))                                                                \
			elog(ERROR, "step %d of a join_opt plan violates \"%s\"", (step)->id,        \
				 #condition);                                                            \
	} while (0)

typedef struct Check
{
	const StagePlan *plan;
	const Step **steps; /* by id */
} Check;

/* 1 */
static void
index_steps(Check *check, const Step *step)
{
	ListCell *cell;

	check_stack_depth();
	require(step, step->id >= 1 && step->id <= check->plan->nsteps);
	require(step, check->steps[step->id] == NULL);
	require(step, (step->kind == STEP_GATHER) == (step == &check->plan->root));
	check->steps[step->id] = step;
	foreach (cell, step->inputs)
		index_steps(check, lfirst(cell));
}

static bool
is_parameter(const Check *check, int number)
{
	return number >= 1 && number <= check->plan->nparameters;
}

static bool
is_worker(const Check *check, int index)
{
	return index >= 0 && index < list_length(check->plan->workers);
}

static bool
has_keys(const Check *check, int id)
{
	return id >= 1 && id <= check->plan->nsteps && step_is_exchange(check->steps[id]) &&
		   step_exchange(check->steps[id])->output.keys.columns != NIL;
}

static bool
is_optional(const Step *step)
{
	return step_is_exchange(step) && step_exchange(step)->role != EXCHANGE_ROLE_REQUIRED;
}

static bool
is_join_by(const Step *step, Strategy strategy)
{
	return step != NULL && step->kind == STEP_JOIN &&
		   step_join(step)->strategy == strategy;
}

/* 2 and 3 */
static void
check_shape(const Step *step)
{
	int ninputs = list_length(step->inputs);
	int ntexts = list_length(step->sql);

	switch (step->kind)
	{
		case STEP_LOCAL:
			require(step, ninputs == 0 && ntexts == 0);
			break;
		case STEP_SHARDS:
		case STEP_SHARED:
			require(step, ninputs == 0 && ntexts == 1);
			break;
		case STEP_SELECT:
			require(step, ninputs >= 1 && ntexts == ninputs + 1);
			break;
		case STEP_JOIN:
			require(step, ninputs == 2 && ntexts == 3);
			break;
		case STEP_BROADCAST:
		case STEP_SHUFFLE:
		case STEP_GATHER:
			require(step, ninputs == 1 && ntexts == 1);
			break;
	}
}

/* 4 and 9 */
static void
check_shards(const Check *check, const Step *step)
{
	const ShardsPart *shards = step_shards(step);
	ListCell *cell;

	foreach (cell, shards->selects)
		require(step,
				list_member_int(step->workers, ((ShardSelect *) lfirst(cell))->worker));
	require(step, shards->pruned_by == 0 || has_keys(check, shards->pruned_by));
}

/* 7 */
static void
check_role(const Step *step, const Step *parent)
{
	require(step, !is_optional(step) || step->kind == STEP_SHUFFLE);
	switch (step_exchange(step)->role)
	{
		case EXCHANGE_ROLE_REQUIRED:
			break;
		case EXCHANGE_ROLE_SPARE:
			require(step, is_join_by(parent, STRATEGY_BROADCAST) &&
							  step_join(parent)->is_paired);
			break;
		case EXCHANGE_ROLE_IN_PLACE:
			require(step,
					is_join_by(parent, STRATEGY_SHUFFLE) && step_join(parent)->is_paired);
			break;
		case EXCHANGE_ROLE_RESTORING:
			require(step, is_join_by(step_input(step, 0), STRATEGY_BROADCAST) &&
							  parent->kind == STEP_SELECT);
			break;
	}
}

/* 6 and 9 */
static void
check_exchange(const Check *check, const Step *step)
{
	const ExchangePart *exchange = step_exchange(step);
	int reused = exchange->reuse_id;
	ListCell *cell;

	require(step, step->kind != STEP_SHUFFLE || list_length(exchange->bucket_workers) ==
													exchange->output.routing.nbuckets);
	foreach (cell, exchange->bucket_workers)
		require(step, lfirst_int(cell) == BUCKET_IN_PLACE ||
						  is_worker(check, lfirst_int(cell)));
	require(step, exchange->output.ncolumns <= list_length(exchange->column_types));
	require(step, (step->kind == STEP_SHARED) == (exchange->cte_plan != 0));
	require(step, reused == 0 || (step->kind == STEP_BROADCAST && reused <= step->id &&
								  check->steps[reused]->kind == STEP_BROADCAST));
	require(step, exchange->range_parameter == 0 ||
					  is_parameter(check, exchange->range_parameter));
	require(step,
			exchange->key_parameter == 0 || is_parameter(check, exchange->key_parameter));
	foreach (cell, exchange->output.keys.filters)
		require(step, has_keys(check, ((KeyFilter *) lfirst(cell))->source));
}

/* 8 */
static void
check_join(const Step *step)
{
	const JoinPart *join = step_join(step);
	const Step *outer = step_input(step, 0);
	const Step *inner = step_input(step, 1);

	require(step, join->strategy != STRATEGY_AUTO);
	require(step, join->first_side == 0 || join->first_side == 1);
	require(step, join->is_paired || !join->may_switch);
	if (!join->is_paired)
		return;
	require(step, step_is_exchange(outer) && step_is_exchange(inner));
	require(step, !is_optional(outer) || !is_optional(inner));
	require(step, equal(step_exchange(outer)->output.routing.slot_buckets,
						step_exchange(inner)->output.routing.slot_buckets));
}

static void
check_step(const Check *check, const Step *step, const Step *parent)
{
	ListCell *cell;

	check_shape(step);

	/* 4 */
	require(step, (step->workers == NIL) == (parent == NULL) || step->kind == STEP_LOCAL);
	foreach (cell, step->workers)
		require(step, is_worker(check, lfirst_int(cell)));

	/* 5 */
	require(step, step->kind != STEP_LOCAL ||
					  (step_is_exchange(parent) && !is_optional(parent)));

	/* 9 */
	require(step,
			step->gates == NIL || step->kind == STEP_SELECT || step->kind == STEP_JOIN);
	foreach (cell, step->gates)
		require(step, is_parameter(check, lfirst_int(cell)));

	if (step->kind == STEP_SHARDS)
		check_shards(check, step);
	else if (step->kind == STEP_JOIN)
		check_join(step);
	else if (step_is_exchange(step))
	{
		check_role(step, parent);
		check_exchange(check, step);
	}
	foreach (cell, step->inputs)
		check_step(check, lfirst(cell), step);
}

void
stage_plan_check(const StagePlan *plan)
{
	Check check = {plan, palloc0((plan->nsteps + 1) * sizeof(Step *))};

	index_steps(&check, &plan->root);
	for (int id = 1; id <= plan->nsteps; id++)
		require(&plan->root, check.steps[id] != NULL);
	check_step(&check, &plan->root, NULL);
	pfree(check.steps);
}
