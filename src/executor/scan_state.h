/*
 * scan_state.h
 *	  The state of a JoinOpt scan, which lasts over all of its runs.
 */
#ifndef JOIN_OPT_EXECUTOR_SCAN_STATE_H
#define JOIN_OPT_EXECUTOR_SCAN_STATE_H

#include "nodes/execnodes.h"

#include "base/compat.h"
#include "base/counters.h"
#include "batch/node.h"
#include "exchange/reader.h"
#include "protocol/stage_plan.h"
#include "write/write_plan.h"

/* How an exchange's rows travelled, from the least to the most notable. */
typedef enum Transport
{
	TRANSPORT_INLINE,
	TRANSPORT_DIRECT,
	TRANSPORT_TEXT, /* to or from a plain worker */
	TRANSPORT_RELAY,
	TRANSPORT_REUSED /* a broadcast of the same rows had brought them */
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

/* The coordinator's plan behind a STEP_LOCAL, or the one that prunes a STEP_SHARDS. */
typedef struct LocalInput
{
	PlanState *plan;
	BatchSource *source; /* made on first use */
} LocalInput;

typedef struct JoinOptState
{
	/* These two are as in StagePlanState. */
	CustomScanState css;
	const StagePlan *plan;

	const WritePlan *write; /* NULL unless the rows are changes to a table */
	ExprState **parameters;
	LocalInput *locals; /* by step id */
	PlanState *combine;
	TupleDesc gathered_columns;
	List *domain_checks;

	/* These are as they were when the executor started.  A cursor is read later. */
	Oid user;
	SubTransactionId subtransaction;
	bool may_be_read_in_part;

	/* The last run and its result, which last until a rescan changes a parameter. */
	MemoryContext run_context;
	struct Run *last_run;	   /* NULL until the stages have run */
	struct Progress *progress; /* likewise; private to scan/first_rows.c */
	List *kept_outputs;		   /* the result of a shared plan, which is on the workers */

	/* These are for a write, which has only one run. */
	int64 rows_written;
	List *writers;				 /* the workers that got rows */
	struct ReturnedOrder *order; /* private to returned.c */

	StepStats *stats; /* by step id; those at 0 are of no step, and are never shown */
	int64 coordinator_bytes;
	int64 peer_bytes;
	BatchUsage
		*usage; /* by worker: the most memory of a stage, and all that it spilled */
	Counts tallied;
} JoinOptState;

#endif
