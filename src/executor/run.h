/*
 * run.h
 *	  How the parts of the coordinator's executor call each other.
 */
#ifndef JOIN_OPT_RUN_H
#define JOIN_OPT_RUN_H

#include "nodes/execnodes.h"

#include "batch/node.h"
#include "compat.h"
#include "exchange/reader.h"
#include "stage_plan.h"

#define COORDINATOR (-1)

/* How an exchange's rows travelled, from the least to the most notable. */
typedef enum Transport
{
	TRANSPORT_INLINE,
	TRANSPORT_DIRECT,
	TRANSPORT_RELAY
} Transport;

/* What EXPLAIN ANALYZE shows of a step, summed over all runs. */
typedef struct StepStats
{
	bool ran;
	int64 rows;
	int64 bytes;
	int64 *worker_rows; /* that each received, or in a gather sent */
	double milliseconds;
	Transport transport;
	char *relay_reason;
	int64 lookup_keys;
	int methods; /* of a join: a bit for each JoinMethod */
} StepStats;

typedef struct LocalInput
{
	PlanState *plan;
	BatchSource *source; /* made on first use */
} LocalInput;

typedef struct JoinOptState
{
	CustomScanState css;
	StagePlan *plan;
	ExprState **parameters;
	LocalInput *locals; /* by step id */
	PlanState *combine;
	TupleDesc gathered_columns;

	MemoryContext run_context; /* holds the result until a rescan changes it */
	BlockReader *reader;	   /* NULL until the stages have run */
	List *kept_outputs;		   /* of a shared plan, once it has run */
	Batch *batch;
	int next_row;

	StepStats *stats; /* by step id */
	int64 coordinator_bytes;
	int64 peer_bytes;
	int64 spilled_bytes;
} JoinOptState;

/* One pass over all stages. */
typedef struct Run
{
	JoinOptState *state;
	List *parameters;  /* of StageParameter */
	List **to_release; /* by worker: the spools that it may drop after its next request */
} Run;

/* What one producer wrote into an exchange. */
typedef struct Output
{
	int worker;			/* or COORDINATOR */
	List *buckets;		/* of BucketSize */
	SpoolHandle spool;	/* on the worker, unless it came inline */
	Segment **segments; /* by bucket: the copy on the coordinator, if there is one */
} Output;

#define run_worker(run, index) ((Worker *) list_nth((run)->state->plan->workers, index))
#define run_nworkers(run) list_length((run)->state->plan->workers)
#define run_stats(run, step) (&(run)->state->stats[(step)->id])
#define output_bucket(output, index) ((BucketSize *) list_nth((output)->buckets, index))

/* scan.c */
extern void executor_init(void);

/* inputs.c */
extern void inputs_begin(CustomScanState *node, EState *estate, int eflags);
extern void inputs_end(CustomScanState *node);
extern void inputs_rescan(CustomScanState *node);

/* Finds the input plans and the parameters, also those of subqueries. */
extern void inputs_collect(JoinOptState *state, CustomScanState *node);

/* parameters.c */
extern List *parameters_evaluate(JoinOptState *state);

/* Passes on the keys of a lookup's small side, if it turned out small. */
extern void parameters_set_keys(Run *run, const Step *exchange, List *outputs);

/* schedule.c */

/* Runs the stages, and returns the reader of their result. */
extern BlockReader *schedule_run(JoinOptState *state);

/* Lets the workers drop the rows that a shared plan left with them. */
extern void schedule_release(JoinOptState *state);

/* move.c */

/* Brings each of the workers its rows; the result is indexed by worker. */
extern StageInput *move_to_workers(Run *run, const Step *exchange, List *outputs,
								   List *workers);

/* Returns the segments. */
extern List *move_to_coordinator(Run *run, const Step *exchange, List *outputs);

/* channel.c: rounds and transfers, with their bytes counted */
extern Call *channel_new_call(Run *run, int worker, RequestKind kind, void *owner);
extern void channel_call(Run *run, List *calls);

/* Returns why the control channel had to stand in for the data channel, or NULL. */
extern char *channel_transfer(Run *run, List *transfers, List *workers);

extern void channel_release_later(Run *run, int worker, int spool);
extern void channel_release_all(Run *run);

/* limits.c */
typedef void (*BroadcastFunction)(void *argument);

extern void limits_run_broadcast(BroadcastFunction function, void *argument);
extern void limits_check_broadcast_size(int64 bytes);

/* explain.c */
extern void explain_scan(CustomScanState *node, List *ancestors, ExplainState *es);

#endif
