/*
 * run.h
 *	  How the parts of the coordinator's executor call each other.
 */
#ifndef JOIN_OPT_RUN_H
#define JOIN_OPT_RUN_H

#include "nodes/execnodes.h"

#include "batch/node.h"
#include "base/compat.h"
#include "base/counters.h"
#include "exchange/reader.h"
#include "protocol/stage_plan.h"

#define COORDINATOR (-1)

/* How an exchange's rows travelled, from the least to the most notable. */
typedef enum Transport
{
	TRANSPORT_INLINE,
	TRANSPORT_DIRECT,
	TRANSPORT_TEXT, /* to or from a worker without the extension */
	TRANSPORT_RELAY,
	TRANSPORT_REUSED /* from a twin */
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
	bool was_filtered;
	int64 removed; /* rows by a runtime filter, or shards by pruning */
	int skewed_buckets;
	int merged_buckets;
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
	StagePlan *planned;
	StagePlan *plan; /* as the last run adapted it */
	ExprState **parameters;
	LocalInput *locals; /* by step id */
	PlanState *combine;
	TupleDesc gathered_columns;
	List *domain_checks;

	/* As the executor started; a cursor can be read under others. */
	Oid user;
	SubTransactionId subtransaction;

	MemoryContext run_context; /* holds the result until a rescan changes it */
	BlockReader *reader;	   /* NULL until the stages have run */
	List *kept_outputs;		   /* of a shared plan, once it has run */
	Batch *batch;
	int next_row;

	StepStats *stats; /* by step id */
	int64 coordinator_bytes;
	int64 peer_bytes;
	/* By worker: the most memory of a stage, and all that it spilled. */
	BatchUsage *usage;
	Counts tallied;
} JoinOptState;

/* How far a step has come in this run. */
typedef struct StepRun
{
	bool is_prepared;	 /* all that it reads has been produced */
	List *outputs;		 /* of an exchange */
	Bytes filter;		 /* of its keys */
	List *filter_parts;	 /* in its stead if it is large: an Output from each writer */
	List *filter_slices; /* the Outputs that have them merged, once that is needed */
	/* For twins, at the first of them: what any of them has done. */
	List *twin_outputs;
	StageInput *delivered; /* by worker */
	double broadcast_ms;
} StepRun;

/* One pass over all stages. */
typedef struct Run
{
	JoinOptState *state;
	List *parameters;	   /* of StageParameter */
	List *own_modes;	   /* the user's settings, for those that are pending */
	StepRun *steps;		   /* by id */
	List *kept;			   /* Outputs to release only at the end */
	int64 broadcast_bytes; /* so far, of the stage that is being prepared */
	List **to_release; /* by worker: the spools that it may drop after its next request */
} Run;

/* What one producer wrote into an exchange. */
typedef struct Output
{
	int worker;		   /* or COORDINATOR */
	List *buckets;	   /* of BucketSize */
	SpoolHandle spool; /* on the worker, unless it came inline */
	List **segments;   /* by bucket: the copy on the coordinator, if there is one */
	KeySummary keys;
	SpoolHandle large_filter;
	int64 large_filter_size;
} Output;

#define run_worker(run, index) ((Worker *) list_nth((run)->state->plan->workers, index))
#define run_nworkers(run) list_length((run)->state->plan->workers)
#define run_step(run, step) (&(run)->steps[(step)->id])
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

/* Evaluates those that it can without an error or a side effect; the rest are pending. */
extern void parameters_start(Run *run);
extern bool parameters_any_pending(const Run *run);

/* Evaluates a parameter, numbered from 1, if it is pending. */
extern StageParameter *parameters_require(Run *run, int number);

/* What to send with this statement. */
extern List *parameters_of_stage(const Run *run, const char *sql);

/* Tests a step's one-time conditions, up to the first that does not hold. */
extern bool parameters_open_gates(Run *run, const Step *step);

/* Passes on the keys of a lookup's small side, if it turned out small. */
extern void parameters_set_keys(Run *run, const Step *exchange, List *outputs);

extern void parameters_set_range(Run *run, const Step *exchange, const KeyRange *range);

/* schedule.c */

/* A copy of the scan's plan, whose workers are those of the user who started it. */
extern StagePlan *schedule_unpack_plan(const JoinOptState *state);

/* Runs the stages, and returns the reader of their result. */
extern BlockReader *schedule_run(JoinOptState *state);

/* Lets the workers drop the rows that a shared plan left with them. */
extern void schedule_release(JoinOptState *state);

/* Produces the exchanges that a stage reads, at this step and below it. */
extern void schedule_prepare(Run *run, Step *step);

/* Produces an exchange; producers stop past limit bytes, if that is not 0. */
extern BucketSize schedule_fill(Run *run, Step *exchange, int64 limit);
extern BucketSize schedule_fill_broadcast(Run *run, Step *exchange);
extern void run_add_time(Run *run, const Step *step, instr_time start);

/* run_stage.c: each returns an Output for each producer */
extern List *stage_run_local(Run *run, const Step *exchange, int64 limit);
extern List *stage_run_on_workers(Run *run, const Step *exchange, int64 limit);

/* deliver.c */

/* One of a stage's exchanges, on its way to the stage's workers. */
typedef struct Delivery
{
	Run *run;
	Step *exchange;
	List *workers;
	StageInput *inputs; /* by worker */
} Delivery;

/* Returns a Delivery for each exchange among the members. */
extern List *deliver_inputs(Run *run, List *members, List *workers);
extern bool deliver_leaves_pulls(List *deliveries);

/* Gets these workers, before their stage starts, what they failed to pull during it. */
extern void deliver_again(List *deliveries, List *workers);

/* Lets the workers drop the inputs, and the filters, after their next request. */
extern void deliver_release(Run *run, List *deliveries, List *filters, List *workers);
extern void deliver_release_input(Run *run, const StageInput *input, int worker,
								  bool is_needed_again);

/* plain.c: a stage on a worker without the extension */
typedef struct PlainStage
{
	Run *run;
	const Step *exchange;
	int worker;
	StageRequest request;
	Spool *spool;
	struct TextRows *rows; /* NULL if the coordinator runs it */
	StageReport report;

	/* The worker's own settings, and those of them that are changed for this stage. */
	List *own_settings;
	Bitmapset *changed_settings;
} PlainStage;

/* Runs the stages that the workers can, in one round with these calls to other workers.
 */
extern void plain_run(Run *run, List *stages, List *calls);

/* Returns the stage's output, after running it here if its worker could not. */
extern Output *plain_finish(PlainStage *stage);

/* plain_settings.c */

/* An expression for the worker's own settings, which plain_settings_note() reads. */
extern char *plain_settings_question(void);
extern void plain_settings_note(PlainStage *stage, char *answer);

/* Changes the settings that would disturb the statement, or changes them back. */
extern void plain_settings_choose(PlainStage *stage, const Statement *statement);
extern void plain_settings_switch(List *stages, bool back);

/* output.c */
extern Output *output_create(int worker, List *buckets);

/* The rows that a writer has left in a spool on the coordinator. */
extern Output *output_of_spool(int worker, const Spool *spool, const StageReport *report);
extern BucketSize outputs_size(List *outputs);
extern BucketSize outputs_bucket_size(List *outputs, int bucket);
extern void outputs_release(Run *run, List *outputs);

/* adapt.c */
extern void adapt_join(Run *run, Step *join);

/* balance.c */
extern void balance_buckets(Run *run, Step *join);
extern void balance_leave_in_place(Step *exchange);

/* filters.c */
extern void filters_learn(Run *run, const Step *exchange);

/* Brings the workers an exchange's large filters: an array by worker for each. */
extern List *filters_deliver(Run *run, const Step *exchange, List *workers);

/* seed.c: *failure is as channel_transfer() returns it */
extern Output *seed_broadcast(Run *run, const Output *output, int worker, char **failure);

/* move.c */

/* Brings the workers their rows, or with overlaps says where to pull them; by worker. */
extern StageInput *move_to_workers(Run *run, const Step *exchange, List **produced,
								   List *workers, bool overlaps);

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

/* *spent is the time that this broadcast has taken so far, in ms. */
extern void limits_run_broadcast(BroadcastFunction function, void *argument,
								 double *spent);
extern void limits_check_broadcast_size(int64 bytes);

/* tally.c */
extern void tally_run(Run *run);

/* explain.c */
extern void explain_scan(CustomScanState *node, List *ancestors, ExplainState *es);

#endif
