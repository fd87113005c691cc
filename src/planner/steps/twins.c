/*
 * twins.c
 *	  Finds the broadcasts that hold the same rows, so that they are sent once.
 *
 * Two are twins if they read a table with the same SQL, and write and send its rows
 * alike. Aliases are numbered through the plan, so each one's SQL is also written on its
 * own.
 */
#include "postgres.h"

#include "planner/core/candidate.h"
#include "planner/steps/builder.h"
#include "planner/steps/twins.h"

typedef struct Broadcast
{
	Step *step;
	const Candidate *input;
	List *produced;
	Bytes signature; /* made when it is first needed */
} Broadcast;

/* The candidate's shards, if it does no more than read them. */
static const Candidate *
plain_scan(const Candidate *candidate)
{
	while (candidate->kind == CANDIDATE_SELECT && candidate->subroot == NULL)
		candidate = linitial(candidate->inputs);
	return candidate->kind == CANDIDATE_SHARDS ? candidate : NULL;
}

void
twins_note(Builder *builder, Step *step, const Candidate *input, List *produced)
{
	Broadcast *broadcast;

	if (plain_scan(input) == NULL)
		return;
	broadcast = palloc(sizeof(Broadcast));
	*broadcast = (Broadcast){step, input, produced};
	builder->broadcasts = lappend(builder->broadcasts, broadcast);
}

static void
signature_wire(Wire *wire, void *object)
{
	Step *step = object;
	Step *top = linitial(step->inputs);
	ListCell *cell;

	output_spec_wire(wire, &step->output);
	wire_int_list(wire, &step->workers, 0, PG_INT32_MAX);
	wire_int_list(wire, &top->workers, 0, PG_INT32_MAX);
	foreach (cell, top->workers)
	{
		char *sql = step_sql(top, lfirst_int(cell));

		wire_string(wire, &sql);
	}
}

/* All of its parameters and workers are in the plan already, so this adds none. */
static Bytes
signature_of(const Builder *builder, Broadcast *broadcast)
{
	StagePlan scratch = *builder->plan;
	Builder alone = {.plan = &scratch,
					 .worker_numbers = builder->worker_numbers,
					 .parameters = builder->parameters};
	Step step = *broadcast->step;

	if (broadcast->signature.data == NULL)
	{
		scratch.nsteps = 0;
		step.inputs =
			list_make1(builder_build(&alone, broadcast->input, broadcast->produced));
		broadcast->signature = wire_pack(signature_wire, &step);
	}
	return broadcast->signature;
}

static bool
are_twins(const Builder *builder, Broadcast *a, Broadcast *b)
{
	Bytes one;
	Bytes other;

	if (((Shard *) linitial(plain_scan(a->input)->shards))->table !=
		((Shard *) linitial(plain_scan(b->input)->shards))->table)
		return false;
	one = signature_of(builder, a);
	other = signature_of(builder, b);
	return one.size == other.size && memcmp(one.data, other.data, one.size) == 0;
}

void
twins_match(Builder *builder)
{
	for (int later = 1; later < list_length(builder->broadcasts); later++)
		for (int first = 0; first < later; first++)
		{
			Broadcast *a = list_nth(builder->broadcasts, first);
			Broadcast *b = list_nth(builder->broadcasts, later);

			if (b->step->twin == 0 && are_twins(builder, a, b))
				a->step->twin = b->step->twin = a->step->id;
		}
}
