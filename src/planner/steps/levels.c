/*
 * levels.c
 *	  Puts the coordinator's inputs and parameters into the plan, each at its query level.
 *
 * A subquery that runs on the workers still needs a node in the coordinator's plan.
 * Through it PostgreSQL finds the subquery's tables, to check and lock them, and its
 * init plans; and its own plans and expressions must be finished in its own context.
 */
#include "postgres.h"

#include "nodes/extensible.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/tlist.h"

#include "base/compat.h"
#include "deparse/failure.h"
#include "planner/core/candidate.h"
#include "planner/core/columns.h"
#include "planner/steps/builder.h"
#include "planner/steps/levels.h"

#define private_list(scan, member)                                                       \
	(*(List **) &lfirst(list_nth_cell((scan)->custom_private, member)))

List *
steps_local_paths(const Candidate *candidate)
{
	List *paths = candidate->path ? list_make1(candidate->path) : NIL;
	ListCell *cell;

	if (candidate->subroot == NULL)
		foreach (cell, candidate->inputs)
			paths = list_concat(paths, steps_local_paths(lfirst(cell)));
	return paths;
}

Level
builder_start_level(CustomScan *scan, const Candidate *candidate)
{
	List *steps = NIL;

	while (list_length(steps) < list_length(scan->custom_plans))
		steps = lappend_int(steps, 0);
	scan->custom_private = list_make2(steps, NIL);
	return (Level){scan, steps_local_paths(candidate)};
}

static int
position_of_path(const Builder *builder, const Path *path)
{
	int index = 0;

	while (list_nth(builder->level.local_paths, index) != path)
		index++;
	return index;
}

/* reuse.c builds a scan a second time, at no level. */
void
builder_note_pruning(Builder *builder, const Candidate *candidate, const Step *step)
{
	if (builder->level.scan == NULL)
		return;
	lfirst_int(list_nth_cell(private_list(builder->level.scan, SCAN_PRIVATE_STEPS),
							 position_of_path(builder, candidate->path))) = -step->id;
	builder->plan->is_pruned_later = true;
}

Step *
builder_local(Builder *builder, const Candidate *candidate, List *exprs)
{
	Step *step = builder_new_step(builder, STEP_LOCAL, candidate);
	CustomScan *scan = builder->level.scan;
	List *outputs = candidate->path->pathtarget->exprs;
	int index = position_of_path(builder, candidate->path);
	ListCell *plan = list_nth_cell(scan->custom_plans, index);

	lfirst(plan) = change_plan_targetlist(lfirst(plan),
										  columns_to_target_list((List *) columns_replace(
											  (Node *) exprs, outputs, outputs)),
										  false);
	lfirst_int(list_nth_cell(private_list(scan, SCAN_PRIVATE_STEPS), index)) = step->id;
	step->description.label = "Coordinator Input";
	step->description.detail = candidate_name(candidate);
	return step;
}

int
builder_add_parameter(Builder *builder, Node *expr)
{
	CustomScan *scan = builder->level.scan;
	int number = ++builder->plan->nparameters;

	builder->parameters = lappend(builder->parameters, expr);
	scan->custom_exprs = lappend(scan->custom_exprs, expr);
	private_list(scan, SCAN_PRIVATE_PARAMETERS) =
		lappend_int(private_list(scan, SCAN_PRIVATE_PARAMETERS), number);
	return number;
}

static void
finish_translation(Builder *builder, const Translator *translator, Node *original)
{
	ListCell *cell;

	if (translator->problem != NULL)
		elog(ERROR, "join_opt planned what it cannot ship: %s",
			 translator->problem->detail);
	builder->fallible_lists += expr_may_fail(original);
	for_each_from (cell, translator->parameters, builder->plan->nparameters)
		builder_add_parameter(builder, lfirst(cell));
}

List *
builder_translate(Builder *builder, Translator *translator, List *exprs)
{
	List *result = NIL;
	ListCell *cell;

	translator->parameters = list_copy(builder->parameters);
	foreach (cell, exprs)
		result = lappend(result,
						 lfirst(cell) ? translate_value(translator, lfirst(cell)) : NULL);
	finish_translation(builder, translator, (Node *) exprs);
	return result;
}

Node *
builder_translate_call(Builder *builder, Translator *translator, FuncExpr *call)
{
	Node *result;

	translator->parameters = list_copy(builder->parameters);
	result = translate_table_function(translator, call);
	finish_translation(builder, translator, (Node *) call);
	return result;
}

static Plan *
plan_subquery_node(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
				   List *clauses, List *local_plans)
{
	CustomScan *node = makeNode(CustomScan);

	node->methods = &join_opt_subquery_methods;
	node->custom_plans = local_plans;
	return &node->scan.plan;
}

static const CustomPathMethods subquery_node_methods = {JOIN_OPT_SUBQUERY_NAME,
														plan_subquery_node};

static CustomScan *
make_subquery_node(PlannerInfo *subroot, const Candidate *inner)
{
	CustomPath *path = makeNode(CustomPath);
	List *targets = subroot->processed_tlist;
	Plan *node;

	path->path.pathtype = T_CustomScan;
	path->path.parent = fetch_upper_rel(subroot, UPPERREL_FINAL, NULL);
	path->path.pathtarget = create_empty_pathtarget();
	path->methods = &subquery_node_methods;
	path->custom_paths = steps_local_paths(inner);

	/* create_plan() expects the query's columns, and this node has none. */
	subroot->processed_tlist = NIL;
	node = create_plan(subroot, &path->path);
	subroot->processed_tlist = targets;
	return castNode(CustomScan, node);
}

Step *
builder_subquery(Builder *builder, const Candidate *candidate, List *columns)
{
	Candidate *inner = linitial(candidate->inputs);
	SubqueryScan *boundary = makeNode(SubqueryScan);
	CustomScan *node = make_subquery_node(candidate->subroot, inner);
	Level outer = builder->level;
	List *join_columns = builder->join_columns;
	List *definitions = candidate_definitions(candidate, columns);
	Step *step;

	/* With no columns on either side, set_plan_references() drops this node again. */
	boundary->scan.scanrelid = candidate->relation;
	boundary->subplan = &node->scan.plan;
	outer.scan->custom_plans = lappend(outer.scan->custom_plans, boundary);
	private_list(outer.scan, SCAN_PRIVATE_STEPS) =
		lappend_int(private_list(outer.scan, SCAN_PRIVATE_STEPS), 0);

	builder->level = builder_start_level(node, inner);
	builder->join_columns = candidate_definitions(
		candidate, columns_add_used(NIL, (Node *) join_columns, candidate->columns));
	step = builder_input(builder, candidate, inner, definitions);
	builder->level = outer;
	builder->join_columns = join_columns;
	return step;
}
