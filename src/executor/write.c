/*
 * write.c
 *	  Has the workers apply a write's changes to their shards.
 *
 * All changes are complete before the first is applied, so a statement never reads what
 * it writes.  Only the workers whose shards get rows are asked, or even connected to.
 *
 * A Move brings each worker one input.  So a worker's shards take turns, and there is a
 * Move for each turn.  Several turns share a round.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/keys.h"
#include "commit/commit.h"
#include "commit/own_writes.h"
#include "executor/channel.h"
#include "executor/draws.h"
#include "executor/move.h"
#include "executor/parameters.h"
#include "executor/release.h"
#include "executor/write.h"
#include "planner/core/workers.h"
#include "remote/handshake.h"
#include "stage/output.h"
#include "write/as_of.h"
#include "write/changes.h"
#include "write/deferrable.h"
#include "write/key_timing.h"

/* Small inputs travel within the requests, and this bounds how many a round holds. */
#define TURNS_PER_ROUND 16

typedef struct Turn
{
	Route route;
	Move move;
	List *shards; /* of WriteShard, each on another worker */
} Turn;

/* One application of changes.  An UPDATE that moves rows takes two. */
typedef struct Pass
{
	Run *run;
	const WritePlan *plan;
	List *changes; /* of Output, as are the next two */
	List *returned;
	List *moved;
	List *workers; /* that get rows */
	List *turns;
} Pass;

static void
report_changed_table(Oid table)
{
	ereport(
		ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
		errmsg("the shards of \"%s\" were changed during the write", get_rel_name(table)),
		errhint("Run the statement again."));
}

/* Returns the Workers with these numbers. */
static List *
check_workers(const Pass *pass, List *numbers)
{
	List *workers = NIL;
	ListCell *cell;

	foreach (cell, numbers)
		workers = lappend(workers, run_worker(pass->run, lfirst_int(cell)));
	handshake_confirm(workers);
	foreach (cell, workers)
	{
		const Reason *problem = workers_check_writer(lfirst(cell), &pass->plan->needs);

		if (problem != NULL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot write to \"%s\" on its workers",
						   get_rel_name(pass->plan->table)),
					errdetail("The %s.", problem->detail),
					errhint("See join_opt.check_cluster()."));
	}
	return workers;
}

static Turn *
make_turn(Pass *pass)
{
	Turn *turn = palloc0(sizeof(Turn));

	turn->route = (Route){pass->run->state->plan->root.id, STEP_SHUFFLE};
	for (int bucket = 0; bucket <= write_idle_bucket(pass->plan); bucket++)
		turn->route.bucket_workers =
			lappend_int(turn->route.bucket_workers, BUCKET_NOWHERE);
	turn->move = (Move){&turn->route, &pass->changes};
	return turn;
}

/*
 * A cached plan has locked only the tables that it reads.  If another session has changed
 * a shard since, taking its lock is what tells us.
 */
static void
lock_shard(const Pass *pass, Oid shard)
{
	Oid table = pass->plan->table;
	Relation relation = try_table_open(shard, RowExclusiveLock);

	if (relation == NULL ||
		(shard != table && !list_member_oid(get_partition_ancestors(shard), table)))
		report_changed_table(table);
	table_close(relation, NoLock);
}

static void
assign_turns(Pass *pass)
{
	int *taken = palloc0(run_nworkers(pass->run) * sizeof(int));
	ListCell *cell;

	if (outputs_bucket_size(pass->changes, write_unknown_bucket(pass->plan)).rows > 0)
		report_changed_table(pass->plan->table);
	foreach (cell, pass->plan->shards)
	{
		WriteShard *shard = lfirst(cell);
		int bucket = foreach_current_index(cell);
		Turn *turn;

		if (outputs_bucket_size(pass->changes, bucket).rows == 0)
			continue;
		lock_shard(pass, shard->table);
		if (pass->plan->command != CMD_INSERT)
			keys_note_change(shard->table, pass->plan->command);
		else if (pass->plan->conflict.action == ONCONFLICT_UPDATE)
			keys_note_change(shard->table, CMD_UPDATE);
		if (taken[shard->worker] == 0)
		{
			run_worker(pass->run, shard->worker)->table = shard->table;
			pass->workers = lappend_int(pass->workers, shard->worker);
		}
		if (taken[shard->worker] == list_length(pass->turns))
			pass->turns = lappend(pass->turns, make_turn(pass));
		turn = list_nth(pass->turns, taken[shard->worker]++);
		turn->shards = lappend(turn->shards, shard);
		turn->route.workers = lappend_int(turn->route.workers, shard->worker);
		lfirst_int(list_nth_cell(turn->route.bucket_workers, bucket)) = shard->worker;
	}
}

/* A commit that could not be atomic is refused here, before any row is sent. */
static void
enlist_workers(const Pass *pass)
{
	JoinOptState *state = pass->run->state;
	ListCell *cell;

	if (outputs_size(pass->changes).rows > 1)
		as_of_require_unwatched(state->css.ss.ps.state, pass->plan->table);
	foreach (cell, check_workers(pass, pass->workers))
	{
		if (pass->plan->command != CMD_INSERT ||
			pass->plan->conflict.action != ONCONFLICT_NONE)
		{
			own_writes_require_seen(lfirst(cell));
			key_timing_require_right(pass->plan->table);
			as_of_require_alone(state->css.ss.ps.state, pass->plan->table);
		}
		participant_will_write(as_of_join(lfirst(cell), state->css.ss.ps.state));
	}
	commit_check_writers();
	state->writers = list_concat_unique_int(state->writers, pass->workers);
}

/* A worker's shards may belong to several sharded tables, beneath one parent. */
static void
defer_keys(const Pass *pass, const Turn *turn)
{
	ListCell *cell;

	foreach (cell, turn->shards)
	{
		const WriteShard *shard = lfirst(cell);
		Worker worker = *run_worker(pass->run, shard->worker);

		worker.table = shard->table;
		deferrable_put_off(pass->run->state->css.ss.ps.state, &worker,
						   pass->plan->command);
	}
}

/* A call's owner is its ShardChange. */
static List *
add_calls(const Pass *pass, const WriteShard *shard, StageInput *input, List *calls)
{
	ListCell *cell;

	input->step = CHANGES_STEP;
	foreach (cell, changes_for_shard(pass->plan, shard->table))
	{
		ShardChange *change = lfirst(cell);
		Call *call = channel_new_call(pass->run, shard->worker, REQUEST_RUN, change);

		change->stage.inputs = list_make1(input);
		call->request.stage = change->stage;
		calls = lappend(calls, call);
	}
	return calls;
}

static int
index_of_worker(const Run *run, const Worker *worker)
{
	int index = 0;

	while (run_worker(run, index) != worker)
		index++;
	return index;
}

static void
take_reply(Pass *pass, const Call *call)
{
	const ShardChange *change = call->owner;
	Output *output = NULL;

	if (change->result != CHANGE_RETURNED || pass->plan->returns_rows)
		output = output_of_reply(index_of_worker(pass->run, call->worker), &call->reply,
								 change->stage.output.routing.nbuckets);
	switch (change->result)
	{
		case CHANGE_RETURNED:
			pass->run->state->rows_written += call->reply.stage.rows_written;
			if (output != NULL)
				pass->returned = lappend(pass->returned, output);
			break;
		case CHANGE_MOVED:
			pass->moved = lappend(pass->moved, output);
			break;
		case CHANGE_REPEATED:
			if (outputs_size(list_make1(output)).rows > 0)
				ereport(
					ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
					errmsg("MERGE command cannot affect row a second time"),
					errhint(
						"Ensure that not more than one source row matches any one target row."));
			break;
	}
}

/*
 * Only ON CONFLICT DO UPDATE has parameters.  A worker that reaches a pending one has
 * undone its statement, and gets it again.  Returns the calls for that.
 */
static List *
run_round(Pass *pass, List *calls)
{
	List *again = NIL;
	ListCell *cell;

	foreach (cell, pass->plan->conflict.action == ONCONFLICT_UPDATE ? calls : NIL)
	{
		StageRequest *stage = &((Call *) lfirst(cell))->request.stage;

		stage->parameters = parameters_of_stage(pass->run, stage->sql);
	}
	channel_call(pass->run, calls);
	foreach (cell, calls)
	{
		Call *call = lfirst(cell);

		if (call->reply.stage.reached_parameter == 0)
			take_reply(pass, call);
		else
		{
			parameters_supply(pass->run, &call->request.stage, &call->reply.stage);
			again = lappend(again, call);
		}
	}
	return again;
}

static void
apply_turns(Pass *pass, List *turns)
{
	List *moves = NIL;
	List *calls = NIL;
	ListCell *cell;
	ListCell *shard;

	foreach (cell, turns)
		moves = lappend(moves, &((Turn *) lfirst(cell))->move);
	move_together(pass->run, moves, pass->workers, PULL_BEFORE_STAGE);
	foreach (cell, turns)
	{
		Turn *turn = lfirst(cell);

		foreach (shard, turn->shards)
		{
			int worker = ((WriteShard *) lfirst(shard))->worker;

			calls = add_calls(pass, lfirst(shard), &turn->move.inputs[worker], calls);
			release_input(pass->run, &turn->move.inputs[worker], worker, RELEASE_AT_END);
		}
	}
	while (calls != NIL)
		calls = run_round(pass, calls);
}

static void
apply(Pass *pass)
{
	ListCell *cell;

	assign_turns(pass);
	enlist_workers(pass);
	foreach (cell, pass->turns)
		defer_keys(pass, lfirst(cell));
	for (int first = 0; first < list_length(pass->turns); first += TURNS_PER_ROUND)
		apply_turns(pass,
					list_truncate(list_copy_tail(pass->turns, first), TURNS_PER_ROUND));
	release_outputs(pass->run, pass->changes, RELEASE_AT_END);
}

List *
write_apply(Run *run, List *changes)
{
	Pass first = {run, run->state->write, changes};
	Pass arrival = {run};
	List *drawing = first.plan->draws != NIL ? draws_workers(run, changes) : NIL;

	if (drawing != NIL)
	{
		(void) check_workers(&first, drawing);
		first.changes = draws_complete(run, changes, drawing);
	}
	apply(&first);
	if (first.moved == NIL)
		return first.returned;
	arrival.plan = changes_of_whole_rows(first.plan);
	arrival.changes = first.moved;
	apply(&arrival);
	return list_concat(first.returned, arrival.returned);
}

void
write_unpin(JoinOptState *state)
{
	List *calls = NIL;
	ListCell *cell;

	foreach (cell, state->write->pins_reads ? state->writers : NIL)
		calls =
			lappend(calls, control_new_call(run_worker(state->last_run, lfirst_int(cell)),
											REQUEST_UNPIN, NULL));
	(void) control_call(calls);
}
