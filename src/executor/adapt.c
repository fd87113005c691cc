/*
 * adapt.c
 *	  Produces a join's inputs, the smaller first, and decides its strategy again from
 *	  their true sizes.
 *
 * The planner gave both sides of a paired join an exchange by the join key, and made
 * optional the one that its strategy does not need.  A bypassed exchange is just its
 * input's SQL, and a broadcast is written in the same buckets as a shuffle.  So to change
 * the strategy we only change the route of the side that has been produced, and bypass
 * the other side's exchange or cease to.
 */
#include "postgres.h"

#include "executor/adapt.h"
#include "executor/balance.h"
#include "executor/early.h"
#include "executor/schedule.h"
#include "stage/output.h"

/*
 * A side that is in place needs no stage of its own.  It gets one, for the sake of its
 * keys or its size, if it has at most so many rows and the other has so many times more.
 */
#define MEASURE_MAX_ROWS 300000
#define MEASURE_RATIO 4

static bool
is_in_place(const Step *side)
{
	return step_is_exchange(side) && step_exchange(side)->role == EXCHANGE_ROLE_IN_PLACE;
}

static bool
is_produced(const Run *run, const Step *exchange)
{
	return run_exchange(run, exchange)->state == EXCHANGE_PRODUCED;
}

/* Do the settings allow a broadcast of this size? */
static bool
fits_broadcast(const Run *run, const Step *exchange, BucketSize size)
{
	int threshold = join_opt_settings.adaptive_broadcast_threshold >= 0
						? join_opt_settings.adaptive_broadcast_threshold
						: join_opt_settings.broadcast_threshold;

	return size.raw_bytes <= threshold * INT64CONST(1024) &&
		   run_other_broadcast_bytes(run, exchange) + size.raw_bytes <=
			   join_opt_settings.max_broadcast_size * INT64CONST(1024);
}

static void
change_strategy(Run *run, const Step *join, Strategy strategy, int side, BucketSize size)
{
	JoinRun *decided = run_join(run, join);

	Assert(step_join(join)->may_switch && decided->surprise == NULL);
	decided->strategy = strategy;
	decided->surprise = step_input(join, side);
	decided->surprise_bytes = size.raw_bytes;
	run_exchange(run, decided->surprise)->route.kind =
		strategy == STRATEGY_BROADCAST ? STEP_BROADCAST : STEP_SHUFFLE;
}

static bool
should_broadcast(const Run *run, const Step *join, int side, BucketSize size)
{
	const JoinPart *planned = step_join(join);
	const Step *other = step_input(join, 1 - side);
	double copies = list_length(join->workers) - 1;
	double other_bytes;

	if (!planned->may_switch || planned->keeps_placement ||
		run_join(run, join)->surprise != NULL || !join_may_copy(planned->type, side))
		return false;

	/* The other side would be joined where it is made, so the join must run there. */
	if (is_in_place(other) || step_input(other, 0)->kind == STEP_LOCAL ||
		list_difference_int(step_input(other, 0)->workers, join->workers) != NIL)
		return false;

	other_bytes = is_produced(run, other)
					  ? (double) outputs_size(run_exchange(run, other)->outputs).raw_bytes
					  : other->bytes;
	return fits_broadcast(run, step_input(join, side), size) &&
		   (double) size.raw_bytes * copies < other_bytes;
}

static BucketSize
produce_shuffled_side(Run *run, const Step *join, int side)
{
	const Step *other = step_input(join, 1 - side);
	BucketSize size = schedule_produce(run, step_input(join, side));

	if (!should_broadcast(run, join, side, size))
		return size;
	change_strategy(run, join, STRATEGY_BROADCAST, side, size);
	if (is_produced(run, other))
		balance_leave_in_place(run, other);
	else
		run_set_state(run, other, EXCHANGE_BYPASSED);
	return size;
}

static BucketSize
produce_broadcast_side(Run *run, const Step *join, int side)
{
	const Step *exchange = step_input(join, side);
	BucketSize size;

	if (!step_join(join)->may_switch)
		return schedule_produce_broadcast(run, exchange);

	size = schedule_produce(run, exchange);
	if (fits_broadcast(run, exchange, size))
		return size;
	change_strategy(run, join, STRATEGY_SHUFFLE, side, size);
	run_set_state(run, step_input(join, 1 - side), EXCHANGE_WAITING);
	return size;
}

/* Returns false if the join can have no rows. */
static bool
prepare_side(Run *run, const Step *join, int side)
{
	const Step *input = step_input(join, side);
	BucketSize size;

	if (!run_cuts_at(run, input) || input->kind == STEP_SHARED)
	{
		schedule_prepare(run, input);
		return true;
	}
	size = input->kind == STEP_BROADCAST ? produce_broadcast_side(run, join, side)
										 : produce_shuffled_side(run, join, side);
	return size.rows > 0 || !join_opt_settings.adaptive ||
		   join_preserves(step_join(join)->type, 1 - side);
}

static bool
is_worth_measuring(const Run *run, const Step *join, const Step *small, const Step *large)
{
	const KeySpec *keys = &step_exchange(small)->output.keys;

	if (early_has_run(run, large))
		return false;
	return (keys->filter_bytes > 0 || keys->probes != NIL ||
			step_join(join)->may_switch) &&
		   small->rows <= MEASURE_MAX_ROWS && small->rows * MEASURE_RATIO <= large->rows;
}

void
adapt_join(Run *run, const Step *join)
{
	const JoinPart *planned = step_join(join);
	JoinRun *decided = run_join(run, join);
	int first = planned->first_side;
	const Step *small = step_input(join, first);

	if (is_in_place(small) &&
		is_worth_measuring(run, join, small, step_input(join, 1 - first)))
		run_set_state(run, small, EXCHANGE_WAITING);
	else if (is_in_place(small))
		first = 1 - first;

	if (!prepare_side(run, join, first) || !prepare_side(run, join, 1 - first))
	{
		decided->ended_early = true;
		run_set_empty(run, join);
		return;
	}

	/* If a broadcast became a shuffle, an exchange above restores the placement. */
	if (planned->is_paired && decided->strategy == STRATEGY_SHUFFLE &&
		(!planned->keeps_placement || decided->surprise != NULL))
		balance_buckets(run, join);
}
