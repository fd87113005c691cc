/*
 * repeat.c
 *	  Finds the plans that can do without the rows that nobody reads.
 *
 * executor/scan/first_rows.c has the two ways in which such a plan is run again.
 */
#include "postgres.h"

#include "base/join_rules.h"
#include "planner/core/attempt.h"
#include "planner/core/path_tree.h"
#include "planner/steps/repeat.h"

bool
repeat_takes_part(const Candidate *candidate, int input)
{
	switch (candidate->kind)
	{
		case CANDIDATE_JOIN:
			/* A row that is missing must not make another count as unmatched. */
			return !join_preserves(candidate->join_type, 1 - input);
		case CANDIDATE_AGGREGATE:
		case CANDIDATE_WINDOW:
			return false;
		case CANDIDATE_SORT:
			return candidate->keys == NIL && candidate->order == NIL &&
				   candidate->limit == NULL && !candidate->skips_rows;
		default:
			return !candidate_compares_rows(candidate);
	}
}

/* A foreign scan would see the transaction's later writes. */
static bool
path_repeats_its_rows(Path *path)
{
	ListCell *cell;

	foreach (cell, path_inputs(path))
		if (!path_repeats_its_rows(lfirst(cell)))
			return false;
	switch (path->pathtype)
	{
		case T_Append:
		case T_BitmapHeapScan:
		case T_FunctionScan:
		case T_Gather:
		case T_HashJoin:
		case T_IndexOnlyScan:
		case T_IndexScan:
		case T_Material:
		case T_Memoize:
		case T_MergeJoin:
		case T_NestLoop:
		case T_Result:
		case T_SeqScan:
		case T_Sort:
		case T_ValuesScan:
			return true;
		default:
			return false;
	}
}

/* A sum of floats, or the first of equal rows, may differ from one run to the next. */
static bool
repeats_its_rows(const Candidate *candidate)
{
	ListCell *cell;

	if (candidate->kind == CANDIDATE_LOCAL)
		return path_repeats_its_rows(candidate->path);
	if (candidate->kind != CANDIDATE_JOIN && !repeat_takes_part(candidate, 0))
		return false;
	foreach (cell, candidate->inputs)
		if (!repeats_its_rows(lfirst(cell)))
			return false;
	return true;
}

void
repeat_describe(StagePlan *plan, const Gathering *gathering)
{
	FirstRows *first = &plan->first_rows;

	first->needed = attempt_may_run_twice() ? gathering->needed_rows : 0;
	first->is_repeatable = attempt_may_run_twice() && !gathering->is_shared &&
						   !gathering->combines && repeats_its_rows(gathering->candidate);
	Assert(first->prefix_parameter == 0 || first->needed > 0);
}
