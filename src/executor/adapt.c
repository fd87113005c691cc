/*
 * adapt.c
 *	  Produces a join's inputs, the smaller first, and decides again from their true
 *	  sizes.
 *
 * The planner gave both sides an exchange by the join key, and left dormant the one that
 * its strategy does not need.  A dormant exchange is just its input's SQL.  So changing
 * the strategy is waking one, or putting one to sleep, and no row is produced twice.
 */
#include "postgres.h"

#include "executor/run.h"

/*
 * A side that stays in place is worth a stage of its own for its keys if it is this much
 * smaller.
 */
#define WAKE_RATIO 4
#define WAKE_MAX_ROWS 300000

static Step *
side_of(const Step *join, int side)
{
	return list_nth(join->inputs, side);
}

static double
threshold(void)
{
	int kilobytes = join_opt_settings.adaptive_broadcast_threshold;

	return 1024.0 * (kilobytes >= 0 ? kilobytes : join_opt_settings.broadcast_threshold);
}

static void
change_strategy(Step *join, Strategy strategy, const Step *side, BucketSize size)
{
	join->planned_strategy = join->strategy;
	join->strategy = strategy;
	join->reason = psprintf("%s; but %s turned out to be %s", join->reason, side->name,
							settings_format_size((double) size.raw_bytes));
}

static bool
fits_broadcast(Run *run, BucketSize size)
{
	return (double) (run->broadcast_bytes + size.raw_bytes) <=
		   join_opt_settings.max_broadcast_size * 1024.0;
}

/* The other side then joins where it is made, which must be where the join runs. */
static bool
should_broadcast(Run *run, const Step *join, int side, BucketSize size)
{
	const Step *other = side_of(join, 1 - side);
	const Step *source = linitial(other->inputs);
	double copies = list_length(join->workers) - 1;
	double other_bytes =
		run_step(run, other)->is_prepared
			? (double) outputs_size(run_step(run, other)->outputs).raw_bytes
			: other->bytes;

	return join->may_switch && !join->keeps_placement &&
		   join_may_copy(join->join_type, side) && !other->stays &&
		   source->kind != STEP_LOCAL &&
		   list_difference_int(source->workers, join->workers) == NIL &&
		   (double) size.raw_bytes <= threshold() && fits_broadcast(run, size) &&
		   (double) size.raw_bytes * copies < other_bytes;
}

static void
switch_to_broadcast(Run *run, Step *join, int side, BucketSize size)
{
	Step *other = side_of(join, 1 - side);

	change_strategy(join, STRATEGY_BROADCAST, side_of(join, side), size);
	side_of(join, side)->kind = STEP_BROADCAST;
	run->broadcast_bytes += size.raw_bytes;
	if (run_step(run, other)->is_prepared)
		balance_leave_in_place(other);
	else
		other->is_dormant = true;
}

static BucketSize
fill_broadcast_side(Run *run, Step *join, int side)
{
	Step *exchange = side_of(join, side);
	BucketSize size;

	if (!join->may_switch)
		return schedule_fill_broadcast(run, exchange);

	size = schedule_fill(run, exchange, 0);
	if (fits_broadcast(run, size) && (double) size.raw_bytes <= threshold())
	{
		run->broadcast_bytes += size.raw_bytes;
		return size;
	}
	change_strategy(join, STRATEGY_SHUFFLE, exchange, size);
	exchange->kind = STEP_SHUFFLE;
	side_of(join, 1 - side)->is_dormant = false;
	join->keeps_placement = false;
	return size;
}

/* Returns false if the join can have no rows. */
static bool
prepare_side(Run *run, Step *join, int side)
{
	Step *exchange = side_of(join, side);
	BucketSize size;

	if (!step_is_read(exchange) || exchange->kind == STEP_SHARED || exchange->restores)
	{
		schedule_prepare(run, exchange);
		return true;
	}

	if (exchange->kind == STEP_BROADCAST)
		size = fill_broadcast_side(run, join, side);
	else
	{
		size = schedule_fill(run, exchange, 0);
		if (join->is_paired && join->planned_strategy == STRATEGY_AUTO &&
			should_broadcast(run, join, side, size))
			switch_to_broadcast(run, join, side, size);
	}
	return size.rows > 0 || !join_opt_settings.adaptive ||
		   join_preserves(join->join_type, 1 - side);
}

static bool
is_worth_waking(const Step *join, const Step *small, const Step *large)
{
	bool wants_keys =
		small->output.keys.filter_bytes > 0 || small->output.keys.probes != NIL;

	return small->stays && (wants_keys || join->may_switch) &&
		   small->rows <= WAKE_MAX_ROWS && small->rows * WAKE_RATIO <= large->rows;
}

void
adapt_join(Run *run, Step *join)
{
	int first = join->first_side;
	Step *small = side_of(join, first);

	if (is_worth_waking(join, small, side_of(join, 1 - first)))
		small->is_dormant = false;
	else if (small->stays)
		first = 1 - first;

	/* Whatever else is below an empty join never runs, and reads as empty. */
	join->is_empty =
		!prepare_side(run, join, first) || !prepare_side(run, join, 1 - first);
	if (join->is_empty)
		join->reason = psprintf("%s; ended early, as a side had no rows", join->reason);
	else if (join->is_paired && join->strategy == STRATEGY_SHUFFLE &&
			 !join->keeps_placement)
		balance_buckets(run, join);
}
