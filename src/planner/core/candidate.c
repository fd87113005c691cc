/*
 * candidate.c
 *	  Makes and compares the candidates that move no rows.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"

#include "base/compat.h"
#include "deparse/translate.h"
#include "planner/core/candidate.h"
#include "planner/core/columns.h"
#include "planner/core/invariants.h"
#include "planner/core/placement.h"

bool
candidate_is_better(const Candidate *a, const Candidate *b)
{
	if (a->deviations != b->deviations)
		return a->deviations < b->deviations;
	if (a->disabled_nodes != b->disabled_nodes)
		return a->disabled_nodes < b->disabled_nodes;
	return a->cost < b->cost;
}

Candidate *
candidate_make(CandidateKind kind, List *inputs)
{
	Candidate *candidate = palloc0(sizeof(Candidate));
	ListCell *cell;

	candidate->kind = kind;
	candidate->inputs = inputs;
	foreach (cell, inputs)
	{
		Candidate *input = lfirst(cell);

		Assert(candidate_is_valid(input));
		if (foreach_current_index(cell) == 0)
		{
			candidate->root = input->root;
			candidate->columns = input->columns;
			candidate->placement = input->placement;
			candidate->rows = input->rows;
			candidate->width = input->width;
		}
		candidate->source = Max(candidate->source, input->source);
		candidate->cost += input->cost;
		candidate->disabled_nodes += input->disabled_nodes;
		needs_add(&candidate->needs, &input->needs);
		candidate->all_workers = bms_union(candidate->all_workers, input->all_workers);
		candidate->njoins += input->njoins;
		candidate->hints = bms_union(candidate->hints, input->hints);
		candidate->deviations += input->deviations;
		if (input->prefixed_table != NULL)
			candidate->prefixed_table = input->prefixed_table;
	}
	return candidate;
}

Candidate *
candidate_select(Candidate *input, List *columns, List *definitions)
{
	Candidate *select = candidate_make(CANDIDATE_SELECT, list_make1(input));

	select->columns = columns;
	select->definitions = definitions;
	select->placement = placement_rename(&input->placement, definitions, columns);
	return candidate_check(definitions, input->columns, &select->needs) ? NULL : select;
}

Candidate *
candidate_filter(Candidate *input, List *filters, double rows)
{
	Candidate *select;

	if (filters == NIL)
		return input;
	select = candidate_make(CANDIDATE_SELECT, list_make1(input));
	select->filters = filters;
	select->rows = clamp_row_est(rows);
	return candidate_check(filters, input->columns, &select->needs) ? NULL : select;
}

Candidate *
candidate_fence(Candidate *input)
{
	Candidate *fence = candidate_make(CANDIDATE_SORT, list_make1(input));

	fence->offset = (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
									   Int64GetDatum(0), false, FLOAT8PASSBYVAL);
	return fence;
}

/* stage/stage_planner.c knows a barrier by its OFFSET NULL. */
Candidate *
candidate_barrier(Candidate *input)
{
	Candidate *barrier = candidate_make(CANDIDATE_SORT, list_make1(input));

	barrier->offset = (Node *) makeNullConst(INT8OID, -1, InvalidOid);
	barrier->is_barrier = true;
	barrier->needs.library = true;
	return barrier;
}

Candidate *
candidate_append(List *inputs)
{
	Candidate *append = candidate_make(CANDIDATE_APPEND, inputs);
	ListCell *cell;

	append->set_operator = "UNION ALL";
	for_each_from (cell, inputs, 1)
	{
		Candidate *input = lfirst(cell);

		append->rows += input->rows;
		append->placement = placement_union(&append->placement, &input->placement);
	}
	return append;
}

List *
candidate_definitions(const Candidate *candidate, List *columns)
{
	List *definitions = NIL;
	ListCell *cell;

	if (candidate->definitions == NIL)
		return columns;
	foreach (cell, columns)
		definitions = lappend(definitions,
							  list_nth(candidate->definitions,
									   columns_find(candidate->columns, lfirst(cell))));
	return definitions;
}

static Var *
resolve_column(Node *expr, void *columns)
{
	if (columns_find(columns, expr) < 0)
		return NULL;
	return makeVar(1, 1, InvalidOid, -1, InvalidOid, 0);
}

const Reason *
candidate_check(List *exprs, List *columns, Needs *needs)
{
	Translator translator = {.resolve = resolve_column, .inputs = columns};
	ListCell *cell;

	foreach (cell, exprs)
		translate_value(&translator, lfirst(cell));
	if (translator.problem == NULL)
		needs_add(needs, &translator.needs);
	return translator.problem;
}

const Reason *
candidate_check_call(FuncExpr *call, List *columns, Needs *needs)
{
	Translator translator = {.resolve = resolve_column, .inputs = columns};

	translate_table_function(&translator, call);
	needs_add(needs, &translator.needs);
	return translator.problem;
}

char *
relations_name(PlannerInfo *root, Relids relids)
{
	StringInfoData name;

	initStringInfo(&name);
	foreach_member (relation, relids)
		if (root->simple_rel_array[relation] != NULL)
			appendStringInfo(&name, "%s%s", name.len > 0 ? ", " : "",
							 root->simple_rte_array[relation]->eref->aliasname);
	return name.data;
}

char *
candidate_name(const Candidate *candidate)
{
	if (candidate->relation != 0)
		return relations_name(candidate->root,
							  bms_make_singleton((int) candidate->relation));
	if (candidate->kind == CANDIDATE_LOCAL)
		return relations_name(candidate->root, candidate->path->parent->relids);
	if (candidate->kind == CANDIDATE_JOIN)
		return psprintf("%s, %s", candidate_name(linitial(candidate->inputs)),
						candidate_name(lsecond(candidate->inputs)));
	return candidate_name(linitial(candidate->inputs));
}
