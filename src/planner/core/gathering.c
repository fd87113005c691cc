/*
 * gathering.c
 *	  Describes and prices the fetching of a candidate's rows by the coordinator.
 */
#include "postgres.h"

#include "optimizer/cost.h"

#include "planner/core/candidate.h"
#include "planner/core/columns.h"
#include "planner/core/cost.h"
#include "planner/core/gathering.h"

Gathering
gathering_for_target(Candidate *candidate, PathTarget *target)
{
	List *needed = list_concat_copy(target->exprs, candidate->residual);

	return (Gathering){.candidate = candidate,
					   .columns =
						   columns_add_used(NIL, (Node *) needed, candidate->columns),
					   .filters = candidate->residual,
					   .rows = candidate->rows};
}

Cost
gathering_cost(const Gathering *gathering)
{
	const Candidate *candidate = gathering->candidate;
	QualCost filters;

	cost_qual_eval(&filters, gathering->filters, candidate->root);
	return candidate->cost + cost_gather_rows(candidate) + gathering->extra_cost +
		   filters.startup + filters.per_tuple * candidate->rows;
}
