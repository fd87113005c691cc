/*
 * reuse.c
 *	  Finds the broadcasts that hold the same rows, so that they are sent once.
 *
 * Two broadcasts are equal if they read a table with the same SQL, and write and send its
 * rows alike.  Aliases are numbered through the whole plan, so for the comparison each
 * one's input is built once more, as a plan of its own.
 */
#include "postgres.h"

#include "planner/core/candidate.h"
#include "planner/steps/builder.h"
#include "planner/steps/reuse.h"

typedef struct Broadcast
{
	Step *step;
	const Candidate *input;
	List *produced;

	/* These are made when they are first needed. */
	Step *input_alone;
	Bytes signature;
} Broadcast;

/* Returns the candidate's shards, if it does no more than read them. */
static const Candidate *
simple_scan(const Candidate *candidate)
{
	while (candidate->kind == CANDIDATE_SELECT && candidate->subroot == NULL)
		candidate = linitial(candidate->inputs);
	return candidate->kind == CANDIDATE_SHARDS ? candidate : NULL;
}

void
reuse_note(Builder *builder, Step *step, const Candidate *input, List *produced)
{
	Broadcast *broadcast;

	if (simple_scan(input) == NULL)
		return;
	broadcast = palloc(sizeof(Broadcast));
	*broadcast = (Broadcast){step, input, produced};
	builder->broadcasts = lappend(builder->broadcasts, broadcast);
}

static void
text_wire(Wire *wire, Step *step)
{
	ListCell *cell;

	wire_int_list(wire, &step->workers, 0, PG_INT32_MAX);
	foreach (cell, step->sql)
		wire_string(wire, &((String *) lfirst(cell))->sval);
	if (step->kind == STEP_SHARDS)
		foreach (cell, step_shards(step)->selects)
		{
			wire_id(wire, &((ShardSelect *) lfirst(cell))->worker);
			wire_string(wire, &((ShardSelect *) lfirst(cell))->sql);
		}
	foreach (cell, step->inputs)
		text_wire(wire, lfirst(cell));
}

static void
signature_wire(Wire *wire, void *object)
{
	Broadcast *broadcast = object;

	output_spec_wire(wire, &broadcast->step->as.exchange.output);
	wire_int_list(wire, &broadcast->step->workers, 0, PG_INT32_MAX);
	text_wire(wire, broadcast->input_alone);
}

/* All of its parameters and workers are in the plan already, so this adds none. */
static Bytes
signature_of(const Builder *builder, Broadcast *broadcast)
{
	StagePlan scratch = *builder->plan;
	Builder alone = {.plan = &scratch,
					 .worker_numbers = builder->worker_numbers,
					 .parameters = builder->parameters};

	if (broadcast->signature.data == NULL)
	{
		scratch.nsteps = 0;
		broadcast->input_alone =
			builder_build(&alone, broadcast->input, broadcast->produced);
		broadcast->signature = wire_pack(signature_wire, broadcast);
	}
	return broadcast->signature;
}

static bool
are_equal(const Builder *builder, Broadcast *a, Broadcast *b)
{
	Bytes one;
	Bytes other;

	if (((Shard *) linitial(simple_scan(a->input)->shards))->table !=
		((Shard *) linitial(simple_scan(b->input)->shards))->table)
		return false;
	one = signature_of(builder, a);
	other = signature_of(builder, b);
	return one.size == other.size && memcmp(one.data, other.data, one.size) == 0;
}

void
reuse_match(Builder *builder)
{
	for (int later = 1; later < list_length(builder->broadcasts); later++)
		for (int first = 0; first < later; first++)
		{
			Broadcast *a = list_nth(builder->broadcasts, first);
			Broadcast *b = list_nth(builder->broadcasts, later);

			if (b->step->as.exchange.reuse_id == 0 && are_equal(builder, a, b))
				a->step->as.exchange.reuse_id = b->step->as.exchange.reuse_id =
					a->step->id;
		}
}
