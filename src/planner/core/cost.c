/*
 * cost.c
 *	  The cost model.
 *
 * One unit is about 4 microseconds: what PostgreSQL's default costs make of scanning a
 * cached table.  Workers run at once, so work on them is divided by their number.
 */
#include "postgres.h"

#include <math.h>

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "base/compat.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/cost.h"
#include "planner/core/widths.h"
#include "planner/core/workers.h"
#include "protocol/protocol.h"

/* postgres_fdw fetches a row in about half a microsecond, but charges far less. */
#define STOCK_ROW_COST 0.1
#define STOCK_BYTE_COST 0.002

/*
 * A round is one round trip, however many workers take part.  It is priced as
 * postgres_fdw prices the start of one scan, which takes round trips of its own.
 */
#define ROUND_COST 100.0

/* The coordinator writes each worker's request and reads its reply, in turn. */
#define MESSAGE_COST 25.0

/* What parsing and planning add to a round that runs a stage. */
#define STAGE_COST 50.0

#define WRITE_ROW_COST 0.004
#define READ_ROW_COST 0.001
#define BLOCK_BYTE_COST 0.0002
#define NETWORK_BYTE_COST 0.0005

#define BUILD_ROW_COST 0.01
#define PROBE_ROW_COST 0.003
#define OUTPUT_ROW_COST 0.002

/* This share is above the 1% within which add_path() calls two costs equal. */
#define DOUBT_SHARE 0.03

#define BUCKET_BYTES (8.0 * 1024 * 1024)
#define MAX_BUCKETS_PER_WORKER 32

static double
processes(Bitmapset *workers)
{
	return Max(bms_num_members(workers), 1);
}

static Cost
cost_round(double nworkers)
{
	return ROUND_COST + nworkers * MESSAGE_COST;
}

/* Prices moving the input so that each of the receivers gets the given share of it. */
static Cost
cost_exchange(const Candidate *input, double receivers, double share)
{
	double senders = processes(input->placement.workers);
	double bytes = candidate_bytes(input);
	Cost cost = candidate_is_local(input) ? 0 : cost_round(senders) + STAGE_COST;

	/*
	 * Rows that do not fit in the replies take a round to fetch.  A large exchange takes
	 * more, but those are small beside the cost of its bytes.
	 */
	if (bytes / senders > INLINE_BYTES)
		cost += cost_round(receivers);
	cost += (input->rows * WRITE_ROW_COST + bytes * BLOCK_BYTE_COST) / senders;
	cost += (input->rows * READ_ROW_COST + bytes * BLOCK_BYTE_COST) * share;
	return cost + bytes * share * Max(1, receivers / senders) * NETWORK_BYTE_COST;
}

/*
 * Returns what an exchange costs more if any of these workers has no extension, and so
 * sends or receives the rows as text.
 */
static Cost
cost_text(const Candidate *input, Bitmapset *workers, double copies)
{
	if (workers_find_plain(workers) < 0)
		return 0;
	return ROUND_COST + copies * (input->rows * STOCK_ROW_COST +
								  candidate_bytes(input) * STOCK_BYTE_COST);
}

Cost
cost_broadcast(const Candidate *input, Bitmapset *workers)
{
	return cost_exchange(input, processes(workers), 1) +
		   cost_text(input, input->placement.workers, 1) +
		   cost_text(input, workers, processes(workers));
}

Cost
cost_shuffle(const Candidate *input, Bitmapset *workers)
{
	return cost_exchange(input, processes(workers), 1 / processes(workers)) +
		   cost_text(input, input->placement.workers, 1) + cost_text(input, workers, 1);
}

Cost
cost_gather_rows(const Candidate *input)
{
	return cost_exchange(input, 1, 1) + cost_text(input, input->placement.workers, 1) +
		   input->rows * cpu_tuple_cost;
}

static double
rows_per_worker(const Candidate *candidate)
{
	if (candidate->kind == CANDIDATE_BROADCAST || candidate->is_replica)
		return candidate->rows;
	return candidate->rows / processes(candidate->placement.workers);
}

Cost
cost_join(const Candidate *join, Cost per_pair)
{
	double outer = rows_per_worker(linitial(join->inputs));
	double inner = rows_per_worker(lsecond(join->inputs));
	double rows = rows_per_worker(join);

	if (join->join_keys == NIL)
		return outer * inner * (cpu_operator_cost + per_pair) + rows * cpu_tuple_cost;
	return Min(outer, inner) * BUILD_ROW_COST + Max(outer, inner) * PROBE_ROW_COST +
		   rows * (OUTPUT_ROW_COST + per_pair);
}

/* A hash join that moves nothing. */
Cost
cost_least_join(Candidate *const *sides, double rows, Bitmapset *workers)
{
	return (Min(sides[0]->rows, sides[1]->rows) * BUILD_ROW_COST +
			Max(sides[0]->rows, sides[1]->rows) * PROBE_ROW_COST +
			rows * OUTPUT_ROW_COST) /
		   processes(workers);
}

Cost
cost_aggregate(double rows, double groups, int nexprs, int nworkers)
{
	return (rows * nexprs * cpu_operator_cost + groups * cpu_tuple_cost) / nworkers;
}

Cost
cost_sort_rows(const Candidate *input, double kept)
{
	double rows = rows_per_worker(input);

	return 2 * cpu_operator_cost * rows * log2(Max(Min(2 * kept, rows), 2));
}

Cost
cost_of_doubt(const Candidate *gathered, bool joins_follow)
{
	if (gathered->kind != CANDIDATE_JOIN)
		return 0;
	return gathered->cost * DOUBT_SHARE * (joins_follow ? 2 : 1);
}

Cost
cost_shard_scan(RelOptInfo *shard)
{
	Path *stock = linitial(shard->pathlist);
	Cost whole =
		seq_page_cost * shard->pages +
		(cpu_tuple_cost + shard->baserestrictcost.per_tuple) * Max(shard->tuples, 0);

	/* With use_remote_estimate the stock path knows of the shard's indexes. */
	return shard->pages > 0 ? Min(whole, stock->total_cost)
							: stock->total_cost - stock->startup_cost;
}

static int
compare_paths(const ListCell *a, const ListCell *b)
{
	return compare_path_costs(lfirst(a), lfirst(b), TOTAL_COST);
}

/*
 * Returns the share of the rows that a shard's stock scan fetches which pass its
 * filters.
 */
static double
share_kept_here(PlannerInfo *root, RelOptInfo *rel)
{
	List *local = NIL;
	ListCell *cell;

	foreach (cell, IS_SIMPLE_REL(rel) ? rel->baserestrictinfo : NIL)
		if (list_member_ptr(candidates_of(rel)->kept_filters, lfirst(cell)) ||
			!stock_ships_filter((Node *) lfirst_node(RestrictInfo, cell)->clause))
			local = lappend(local, lfirst(cell));
	return clauselist_selectivity(root, local, 0, JOIN_INNER, NULL);
}

void
cost_reprice_foreign_paths(PlannerInfo *root, RelOptInfo *rel)
{
	double share = share_kept_here(root, rel);
	Cost per_row = STOCK_ROW_COST + widths_of_relation(root, rel) * STOCK_BYTE_COST;
	ListCell *cell;

	foreach (cell, rel->pathlist)
	{
		Path *path = lfirst(cell);
		double fetched =
			Max(Min(path->rows / Max(share, 1e-10), rel->tuples), path->rows);

		if (IsA(path, ForeignPath))
			path->total_cost += fetched * Max(per_row - COMPAT_FDW_TUPLE_COST, 0);
	}

	/* add_path() relies on this order. */
	list_sort(rel->pathlist, compare_paths);
}

int
cost_choose_buckets(double bytes, int nworkers)
{
	double per_worker = ceil(bytes / nworkers / BUCKET_BYTES);

	if (join_opt_settings.shuffle_partitions > 0)
		return join_opt_settings.shuffle_partitions;

	/* With a multiple of the workers, any two shuffles place equal keys alike. */
	per_worker =
		Min(per_worker, Min(MAX_BUCKETS_PER_WORKER, ROUTING_MAX_BUCKETS / nworkers));
	return Min(nworkers * (int) Max(per_worker, 1), ROUTING_MAX_BUCKETS);
}
