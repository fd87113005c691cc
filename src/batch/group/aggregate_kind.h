/*
 * aggregate_kind.h
 *	  What each kind of batch aggregate provides, for the files that implement them.
 */
#ifndef JOIN_OPT_BATCH_AGGREGATE_KIND_H
#define JOIN_OPT_BATCH_AGGREGATE_KIND_H

#include "fmgr.h"
#include "nodes/execnodes.h"

#include "batch/group/aggregate.h"

#define AGGREGATE_MAX_ARGUMENTS 2

/* The updates run in the aggregate's scratch context. */
typedef struct AggregateKind
{
	Size state_size;
	void (*update)(BatchAggregate *aggregate, const BatchRows *rows, char *const *groups);
	NullableDatum (*result)(BatchAggregate *aggregate, void *state);

	/* These two are optional shortcuts.  They return false where they do not apply. */
	bool (*update_state)(BatchAggregate *aggregate, const BatchRows *rows, void *state);
	bool (*results)(BatchAggregate *aggregate, char *const *groups, int count,
					BatchColumn *column);
} AggregateKind;

struct BatchAggregate
{
	const AggregateKind *kind;
	int narguments;
	int columns[AGGREGATE_MAX_ARGUMENTS];
	BatchType type; /* of the first argument */
	Size offset;	/* of the state within a group */
	MemoryContext states;
	MemoryContext scratch;

	/* PostgreSQL's own aggregate */
	Oid collation;
	FmgrInfo transition;
	FmgrInfo finish; /* the final or serialization function; fn_oid is 0 for neither */
	NullableDatum initial;
	BatchType state_type;
	bool is_partial;
	WindowAggState *caller; /* the least that AggCheckCallContext accepts */
};

/* The state of the kinds that keep one value */
typedef struct ValueState
{
	Datum value;
	bool present;

	/* A numeric can be kept as a scaled integer. */
	bool is_scaled;
	int scale;
} ValueState;

extern const AggregateKind aggregate_count;
extern const AggregateKind aggregate_small_sum; /* of smallint or integer, as a bigint */
extern const AggregateKind aggregate_decimal_sum; /* of bigint or numeric */
extern const AggregateKind aggregate_fold; /* the first value, then f(state, value) */
extern const AggregateKind aggregate_native;

/* Calls one of PostgreSQL's functions, which makes any new state in that context. */
extern NullableDatum aggregate_call(BatchAggregate *aggregate, FmgrInfo *function,
									const NullableDatum *arguments,
									MemoryContext context);

static inline const BatchColumn *
aggregate_input(const BatchAggregate *aggregate, const BatchRows *rows)
{
	return &rows->batch->columns[aggregate->columns[0]];
}

#endif
