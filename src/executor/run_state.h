/*
 * run_state.h
 *	  One pass over a plan's stages, and all that the executor decides during it.
 *
 * The plan is constant.  A run starts from what the plan says and departs from it as the
 * true sizes come in, so ask the run, not the step, for a join's strategy, an exchange's
 * route, or the shards that are to be read.
 *
 * An exchange passes through these states, and run_set_state() allows no other way:
 *
 *	  WAITING -> PRODUCING -> PRODUCED -> CONSUMED      the usual way
 *	  WAITING -> EARLY -> PRODUCING                     see early.c
 *	  BYPASSED -> WAITING                               an optional exchange is needed
 *	  WAITING or EARLY -> BYPASSED                      the other side is broadcast
 *	  WAITING or EARLY -> SKIPPED                       its rows are of no use
 *
 * A stage is sent only when every exchange that it reads is PRODUCED or SKIPPED.  It may
 * still have to pull rows from other workers, but those lie complete in spools, and
 * handing them over takes no help from a stage.  So no stage ever waits for another, and
 * stages cannot deadlock, however many share a round.
 */
#ifndef JOIN_OPT_EXECUTOR_RUN_STATE_H
#define JOIN_OPT_EXECUTOR_RUN_STATE_H

#include "executor/scan_state.h"

/* This stands in place of a worker's index. */
#define COORDINATOR (-1)

typedef enum ExchangeState
{
	EXCHANGE_BYPASSED,	/* it is no cut: its input is part of the stage above */
	EXCHANGE_WAITING,	/* its turn has not come */
	EXCHANGE_EARLY,		/* likewise, but its stage has run, in the round of another */
	EXCHANGE_PRODUCING, /* its stage, or one below that, is running */
	EXCHANGE_PRODUCED,	/* its rows lie complete with their producers */
	EXCHANGE_CONSUMED,	/* it has been handed to the stage that reads it */
	EXCHANGE_SKIPPED	/* a step above it can have no rows, so it reads as empty */
} ExchangeState;

/* Where the buckets of some outputs are to go. */
typedef struct Route
{
	int step;	   /* the exchange; 0 for what is no step's rows, such as a filter */
	StepKind kind; /* one of the exchanges */
	List *workers; /* that receive rows */
	List *bucket_workers; /* for a shuffle: as in ExchangePart */
} Route;

typedef struct ExchangeRun
{
	ExchangeState state;
	Route route;
	List *outputs;		 /* an Output for each producer, once it is PRODUCED */
	double broadcast_ms; /* spent so far, against join_opt.broadcast_timeout */

	/* See early.c. */
	List *early_outputs; /* what outputs will be, while it is EARLY */
	bool ran_in_vain;	 /* it has run early, and its rows were not kept */

	/* The runtime filter of its keys; see filters.c. */
	Bytes filter;
	List *filter_parts;	 /* in its stead if it is large: an Output from each producer */
	List *filter_slices; /* the Outputs that have them merged, once that is needed */

	/* Broadcasts of the same rows note here, at their reuse_id, what any has done. */
	List *reusable_outputs;
	StageInput *reusable_inputs; /* by worker */
} ExchangeRun;

typedef struct JoinRun
{
	Strategy strategy;
	const Step *surprise; /* the input whose size changed the strategy, or NULL */
	int64 surprise_bytes;
	bool ended_early; /* a side had no rows */
} JoinRun;

typedef struct StepRun
{
	const Step *step;
	const Step *parent; /* NULL for the root */
	bool is_prepared;	/* schedule_prepare() has been here */
	bool is_empty;		/* a gate is false, or a join ended early */
	union
	{
		List *shards; /* the ShardSelects that have not been pruned */
		JoinRun join;
		ExchangeRun exchange;
	} as;
} StepRun;

typedef struct Run
{
	JoinOptState *state;
	List *workers;	  /* the plan's, each with the user who started the scan filled in */
	StepRun *steps;	  /* by id */
	List *parameters; /* of StageParameter */
	char *modes;	  /* the user's settings, for the stages; see parameters_start() */
	List *traits;	  /* of StageTrait, likewise */
	List *own_modes;  /* the user's settings, for evaluating those that are pending */

	/* These are for a run that may yield a part of the result; see scan/first_rows.c. */
	int64 exchange_limit; /* at which an exchange that may stop does; 0 for none */
	bool was_cut_short;
	bool may_not_repeat; /* another run may have other rows */

	List *seated_pairs;		   /* private to pulls.c */
	struct Releases *releases; /* private to release.c */
} Run;

#define run_worker(run, index) ((Worker *) list_nth((run)->workers, index))
#define run_nworkers(run) list_length((run)->workers)
#define run_step(run, step) (&(run)->steps[(step)->id])
#define run_stats(run, step) (&(run)->state->stats[(step)->id])

static inline ExchangeRun *
run_exchange_by_id(const Run *run, int id)
{
	Assert(step_is_exchange(run->steps[id].step));
	return &run->steps[id].as.exchange;
}

#define run_exchange(run, step) run_exchange_by_id(run, (step)->id)

static inline JoinRun *
run_join(const Run *run, const Step *step)
{
	Assert(step->kind == STEP_JOIN);
	return &run_step(run, step)->as.join;
}

/* The ShardSelects that a step is to read; NIL for other steps than STEP_SHARDS. */
static inline List *
run_shards(const Run *run, const Step *step)
{
	return step->kind == STEP_SHARDS ? run_step(run, step)->as.shards : NIL;
}

/* The step's kind in this run, in which a shuffle and a broadcast may have swapped. */
static inline StepKind
run_kind(const Run *run, const Step *step)
{
	return step_is_exchange(step) ? run_exchange(run, step)->route.kind : step->kind;
}

/* Is it an exchange that cuts the tree, so that the stage above reads it from blocks? */
static inline bool
run_cuts_at(const Run *run, const Step *step)
{
	return step_is_exchange(step) && run_exchange(run, step)->state != EXCHANGE_BYPASSED;
}

/* Makes a run that is as the plan says. */
extern Run *run_create(JoinOptState *state);

extern void run_set_state(Run *run, const Step *exchange, ExchangeState state);

/* Notes that a step can have no rows, and skips the exchanges below it that wait. */
extern void run_set_empty(Run *run, const Step *step);

/* The steps of the stage that has this top, down to and with the exchanges it reads. */
extern List *run_stage_members(const Run *run, const Step *top);

/* The bytes, so far, of the other broadcasts that go to the same stage as this one. */
extern int64 run_other_broadcast_bytes(const Run *run, const Step *exchange);

extern bool run_may_have_rows(const Run *run, const Step *step, int worker);
extern bool run_has_plain_worker(const Run *run);

/* Adds the time since start to what EXPLAIN shows for the step. */
extern void run_add_time(Run *run, const Step *step, instr_time start);

#endif
