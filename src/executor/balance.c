/*
 * balance.c
 *	  Decides where a shuffle's buckets go, once their sizes are known.
 *
 * A hot bucket is split by leaving its rows on the workers that made them, and copying
 * the other side's rows of that bucket to all.  As with a broadcast, that is right unless
 * the copied side is preserved.
 */
#include "postgres.h"

#include "utils/float.h"

#include "executor/balance.h"
#include "executor/schedule.h"
#include "stage/output.h"

/* How far past an even share a worker may go to keep rows that it already has. */
#define LOCALITY_ALLOWANCE 1.05

/* Merging leaves at least so many groups for each worker, so that they deal evenly. */
#define MIN_GROUPS_PER_WORKER 4

typedef struct BucketGroup
{
	List *buckets;
	double rows;
	double bytes;
	double *local_bytes; /* by worker */
} BucketGroup;

typedef struct Balance
{
	Run *run;
	const Step *join;
	const Step *sides[2];
	int nbuckets; /* without the one for NULL keys */
	double *load; /* rows, by worker */
} Balance;

static List *
outputs_of(const Balance *balance, int side)
{
	return run_exchange(balance->run, balance->sides[side])->outputs;
}

/* Returns where each of a side's buckets is to go. */
static List *
places_of(const Balance *balance, int side)
{
	return run_exchange(balance->run, balance->sides[side])->route.bucket_workers;
}

static void
send_bucket(Balance *balance, int side, int bucket, int where)
{
	lfirst_int(list_nth_cell(places_of(balance, side), bucket)) = where;
}

static bool
is_in_place(const Balance *balance, int side)
{
	return step_exchange(balance->sides[side])->role == EXCHANGE_ROLE_IN_PLACE;
}

void
balance_leave_in_place(Run *run, const Step *exchange)
{
	ListCell *cell;

	foreach (cell, run_exchange(run, exchange)->route.bucket_workers)
		lfirst_int(cell) = BUCKET_IN_PLACE;
}

static int
compare_sizes(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) -
		   (*(const int64 *) a < *(const int64 *) b);
}

/* Returns the size above which a bucket of this side is hot, and can be split. */
static double
hot_limit(const Balance *balance, int side)
{
	List *outputs = outputs_of(balance, side);
	int64 *sizes = palloc(balance->nbuckets * sizeof(int64));
	int median = (balance->nbuckets - 1) / 2;

	if (!join_opt_settings.skew_join ||
		!join_may_copy(step_join(balance->join)->type, 1 - side) ||
		is_in_place(balance, side) || list_length(outputs) < 2)
		return get_float8_infinity();
	for (int bucket = 0; bucket < balance->nbuckets; bucket++)
		sizes[bucket] = outputs_bucket_size(outputs, bucket).raw_bytes;
	qsort(sizes, balance->nbuckets, sizeof(int64), compare_sizes);
	return Max(join_opt_settings.skew_factor * (double) sizes[median],
			   join_opt_settings.skew_threshold * 1024.0);
}

static void
split_hot_buckets(Balance *balance)
{
	double limits[2] = {hot_limit(balance, 0), hot_limit(balance, 1)};

	for (int bucket = 0; bucket < balance->nbuckets; bucket++)
	{
		double sizes[2];
		int hot;

		for (int side = 0; side < 2; side++)
			sizes[side] =
				(double) outputs_bucket_size(outputs_of(balance, side), bucket).raw_bytes;
		hot = sizes[1] > limits[1] && (sizes[0] <= limits[0] || sizes[1] > sizes[0]);
		if (sizes[hot] <= limits[hot])
			continue;

		/*
		 * To copy a bucket of a side that was to stay in place, we must first write that
		 * side out.
		 */
		if (!run_cuts_at(balance->run, balance->sides[1 - hot]))
		{
			run_set_state(balance->run, balance->sides[1 - hot], EXCHANGE_WAITING);
			(void) schedule_produce(balance->run, balance->sides[1 - hot]);
		}
		send_bucket(balance, hot, bucket, BUCKET_IN_PLACE);
		send_bucket(balance, 1 - hot, bucket, BUCKET_EVERYWHERE);
		run_stats(balance->run, balance->join)->skewed_buckets++;
	}
}

/* Adds the bucket to the group, or to the workers' load if its place is settled. */
static void
weigh_bucket(Balance *balance, int bucket, BucketGroup *group)
{
	for (int side = 0; side < 2; side++)
	{
		List *places = places_of(balance, side);
		List *outputs = bucket < list_length(places) ? outputs_of(balance, side) : NIL;
		ListCell *cell;

		foreach (cell, outputs)
		{
			Output *output = lfirst(cell);
			BucketSize *size = output_bucket(output, bucket);
			bool on_worker = output->worker != COORDINATOR;

			if (list_nth_int(places, bucket) == BUCKET_IN_PLACE && on_worker)
				balance->load[output->worker] += (double) size->rows;
			if (list_nth_int(places, bucket) < 0)
				continue;
			group->rows += (double) size->rows;
			group->bytes += (double) size->raw_bytes;
			if (on_worker)
				group->local_bytes[output->worker] += (double) size->stored_bytes;
		}
	}
}

static List *
merge_small_buckets(Balance *balance)
{
	int nworkers = list_length(balance->join->workers);
	double total = (double) (outputs_size(outputs_of(balance, 0)).raw_bytes +
							 outputs_size(outputs_of(balance, 1)).raw_bytes);
	double target = Min(join_opt_settings.advisory_partition_size * 1024.0,
						total / nworkers / MIN_GROUPS_PER_WORKER);
	List *groups = NIL;
	BucketGroup *group = NULL;

	/* The loop goes one further, for the NULL keys that a side may have set apart. */
	for (int bucket = 0; bucket <= balance->nbuckets; bucket++)
	{
		bool movable = bucket < balance->nbuckets &&
					   list_nth_int(places_of(balance, 0), bucket) >= 0;
		double bytes = !movable
						   ? 0
						   : (double) (outputs_bucket_size(outputs_of(balance, 0), bucket)
										   .raw_bytes +
									   outputs_bucket_size(outputs_of(balance, 1), bucket)
										   .raw_bytes);

		if (group == NULL ||
			(movable && group->buckets != NIL && group->bytes + bytes > target))
		{
			group = palloc0(sizeof(BucketGroup));
			group->local_bytes = palloc0(run_nworkers(balance->run) * sizeof(double));
			groups = lappend(groups, group);
		}
		weigh_bucket(balance, bucket, group);
		if (movable)
			group->buckets = lappend_int(group->buckets, bucket);
	}
	return groups;
}

static int
compare_groups(const ListCell *a, const ListCell *b)
{
	const BucketGroup *one = lfirst(a);
	const BucketGroup *other = lfirst(b);

	return (one->rows < other->rows) - (one->rows > other->rows);
}

/* Chooses the worker with room that has most of the group, else the least loaded. */
static int
choose_worker(const Balance *balance, const BucketGroup *group, double capacity)
{
	int least_loaded = linitial_int(balance->join->workers);
	int best = -1;
	ListCell *cell;

	foreach (cell, balance->join->workers)
	{
		int worker = lfirst_int(cell);

		if (balance->load[worker] < balance->load[least_loaded])
			least_loaded = worker;
		if (balance->load[worker] + group->rows <= capacity &&
			(best < 0 || group->local_bytes[worker] > group->local_bytes[best]))
			best = worker;
	}
	return best >= 0 ? best : least_loaded;
}

static void
assign_buckets(Balance *balance)
{
	List *groups = merge_small_buckets(balance);
	double rows = (double) (outputs_size(outputs_of(balance, 0)).rows +
							outputs_size(outputs_of(balance, 1)).rows);
	double capacity = LOCALITY_ALLOWANCE * rows / list_length(balance->join->workers);
	ListCell *cell;

	list_sort(groups, compare_groups);
	foreach (cell, groups)
	{
		BucketGroup *group = lfirst(cell);
		int worker = choose_worker(balance, group, capacity);
		ListCell *bucket;

		balance->load[worker] += group->rows;
		foreach (bucket, group->buckets)
			for (int side = 0; side < 2; side++)
				send_bucket(balance, side, lfirst_int(bucket), worker);
	}
	run_stats(balance->run, balance->join)->merged_buckets = list_length(groups);
}

void
balance_buckets(Run *run, const Step *join)
{
	Balance balance = {run, join, {linitial(join->inputs), lsecond(join->inputs)}};
	const OutputSpec *spec = &step_exchange(balance.sides[0])->output;

	balance.nbuckets = spec->routing.nbuckets - (spec->keys.nulls == NULL_KEYS_APART);
	balance.load = palloc0(run_nworkers(run) * sizeof(double));
	split_hot_buckets(&balance);
	if (join_opt_settings.adaptive && !is_in_place(&balance, 0) &&
		!is_in_place(&balance, 1))
		assign_buckets(&balance);
}
