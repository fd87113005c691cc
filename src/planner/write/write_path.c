/*
 * write_path.c
 *	  Gives the level of a query that stands for a write its one path, and its plan.
 *
 * The changes come from a candidate if there is one.  Otherwise the coordinator computes
 * them, and they still reach the shards in blocks.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "nodes/extensible.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "planner/core/attempt.h"
#include "planner/core/candidates.h"
#include "planner/core/columns.h"
#include "planner/core/cost.h"
#include "planner/core/workers.h"
#include "planner/search/local.h"
#include "planner/steps/levels.h"
#include "planner/steps/steps.h"
#include "planner/write/compat.h"
#include "planner/write/conflict.h"
#include "planner/write/write_path.h"

/* Returns the columns of the changes, and last their shard. */
static List *
change_exprs(PlannerInfo *root, const Write *write)
{
	return list_copy_tail(root->upper_targets[UPPERREL_FINAL]->exprs,
						  list_length(write->plan.returned) + 1);
}

/* Does it read the rows that are to change, and leave them on their workers? */
static bool
has_old_rows_in_place(const Candidate *candidate)
{
	ListCell *cell;

	if (candidate->kind == CANDIDATE_SHARDS)
		return planner_rt_fetch(candidate->relation, candidate->root)->rellockmode ==
			   RowExclusiveLock;
	foreach (cell, candidate_is_exchange(candidate) ? NIL : candidate->inputs)
		if (has_old_rows_in_place(lfirst(cell)))
			return true;
	return false;
}

/* Tables with the same key are usually colocated.  A wrong guess costs only time. */
static bool
is_placed_by_key(const Candidate *candidate, const Write *write, List *changes)
{
	foreach_member (attribute, write->target->key_attributes)
		if (candidate->placement.keys != NIL &&
			placement_has_key(
				linitial(candidate->placement.keys),
				list_nth(changes, write_value_column(&write->plan, attribute) - 1)))
			return true;
	return false;
}

/* Returns NULL, and sets the problem, if the workers cannot compute the changes so. */
static Candidate *
compute_changes(Candidate *source, const Write *write, List *changes,
				const Reason **problem)
{
	Candidate *candidate = candidate_select(source, changes, changes);

	*problem = candidate_check(changes, source->columns, &(Needs){0});
	if (candidate == NULL)
		return NULL;
	needs_add(&candidate->needs, &write->plan.needs);
	*problem = workers_confirm(candidate);
	if (*problem != NULL)
		return NULL;
	if (write->plan.command == CMD_INSERT ? !is_placed_by_key(source, write, changes)
										  : !has_old_rows_in_place(source))
		candidate->cost += cost_shuffle(candidate, candidate->all_workers);
	return candidate;
}

static Candidate *
compute_on_coordinator(PlannerInfo *root, const Write *write, RelOptInfo *final,
					   const Reason *problem)
{
	const Reason *checked_already;
	Candidate *local;

	set_cheapest(final);
	local = local_candidate(root, final->cheapest_total_path, &checked_already);
	local->cost += cost_gather_rows(local);
	if (candidates_any_remote(root, root->all_baserels))
		attempt_note_fallback(
			FALLBACK_WRITE, get_rel_name(write->plan.table),
			reason_with_prefix(
				"its rows pass through the coordinator, as ",
				problem ? problem
						: reason_make(REASON_STATEMENT, "its source is finished there")));
	return local;
}

static Candidate *
choose_source(PlannerInfo *root, const Write *write, RelOptInfo *source,
			  RelOptInfo *final)
{
	const RelCandidates *entry = IS_DUMMY_REL(source) ? NULL : candidates_peek(source);
	const Reason *problem = entry ? entry->reason : NULL;
	Candidate *best = NULL;
	ListCell *cell;

	foreach (cell, entry ? entry->candidates : NIL)
	{
		Candidate *candidate =
			compute_changes(lfirst(cell), write, change_exprs(root, write), &problem);

		if (candidate != NULL && (best == NULL || candidate_is_better(candidate, best)))
			best = candidate;
	}
	return best ? best : compute_on_coordinator(root, write, final, problem);
}

static WriteShard *
add_shard(StagePlan *stages, Oid table, Oid user)
{
	WriteShard *shard = palloc(sizeof(WriteShard));
	Worker *wanted = palloc(sizeof(Worker));

	*wanted = (Worker){GetForeignTable(table)->serverid, user, table};
	*shard = (WriteShard){table};
	while (shard->worker < list_length(stages->workers) &&
		   !worker_is_same(list_nth(stages->workers, shard->worker), wanted))
		shard->worker++;
	if (shard->worker == list_length(stages->workers))
		stages->workers = lappend(stages->workers, wanted);
	return shard;
}

/* The root was built to gather the shard as its last column.  It routes by it instead. */
static void
route_to_shards(StagePlan *stages, WritePlan *plan, const Target *target)
{
	ExchangePart *root = &stages->root.as.exchange;
	int shard_column = root->output.ncolumns--;
	ListCell *cell;

	foreach (cell, target->shards)
		plan->shards =
			lappend(plan->shards, add_shard(stages, lfirst_oid(cell), target->user));
	plan->column_types = list_truncate(list_copy(root->column_types), shard_column - 1);
	root->output.routing = write_plan_routing(plan, shard_column);
	stages->root.description.label = "Route";
}

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
		  List *clauses, List *local_plans)
{
	Candidate *source = linitial(path->custom_private);
	const Write *write = lsecond(path->custom_private);
	WritePlan plan = write->plan;
	CustomScan *scan = makeNode(CustomScan);
	Builder builder;

	scan->methods = &join_opt_scan_methods;
	scan->scan.plan.targetlist = tlist;
	scan->custom_plans = local_plans;
	builder =
		steps_build(scan, &(Gathering){.candidate = source}, change_exprs(root, write));
	if (write->upsert != NULL && write->upsert->stored == NULL)
		conflict_translate(root, &builder, write->upsert, &plan);
	route_to_shards(builder.plan, &plan, write->target);
	stage_plan_check(builder.plan);
	scan->custom_private =
		list_concat(scan->custom_private, list_make3(stage_plan_pack(builder.plan), NULL,
													 write_plan_pack(&plan)));

	/* A new trigger or partition, at any level, must make the plan out of date. */
	root->glob->relationOids =
		list_concat(list_concat(root->glob->relationOids, write->target->parents),
					write->target->shards);
	root->glob->dependsOnRole = true;
	attempt_note_scan(scan, source);
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {JOIN_OPT_SCAN_NAME, make_plan};

void
write_path_set(PlannerInfo *root, const Write *write, RelOptInfo *source,
			   RelOptInfo *final)
{
	Candidate *changes = choose_source(root, write, source, final);
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;
	ListCell *cell;

	/* The level's columns are not this path's, so it has a NULL in the place of each. */
	path->pathtarget = create_empty_pathtarget();
	foreach (cell, root->upper_targets[UPPERREL_FINAL]->exprs)
		add_column_to_pathtarget(path->pathtarget,
								 (Expr *) makeNullConst(exprType(lfirst(cell)),
														exprTypmod(lfirst(cell)),
														exprCollation(lfirst(cell))),
								 0);
	path->pathtype = T_CustomScan;
	path->parent = final;
	path->rows = write->plan.returns_rows ? changes->rows : 0;
	path->startup_cost = path->total_cost =
		changes->cost + cpu_tuple_cost * changes->rows;
	compat_set_disabled_nodes(path, changes->disabled_nodes);
	custom->methods = &path_methods;
	custom->custom_paths = steps_local_paths(changes);
	custom->custom_private = list_make2(changes, unconstify(Write *, write));

	final->pathlist = list_make1(path);
	final->partial_pathlist = NIL;
}

void
write_path_finish(CustomScan *scan)
{
	List *outputs = NIL;
	ListCell *cell;

	if (list_nth(scan->custom_private, SCAN_PRIVATE_WRITE) == NULL)
		return;
	foreach (cell, scan->scan.plan.targetlist)
	{
		TargetEntry *placeholder = lfirst(cell);

		if (placeholder->resjunk)
			break;
		scan->custom_scan_tlist = lappend(scan->custom_scan_tlist, placeholder);
		outputs = lappend(
			outputs,
			makeTargetEntry((Expr *) makeVarFromTargetEntry(INDEX_VAR, placeholder),
							placeholder->resno, placeholder->resname, false));
	}
	scan->scan.plan.targetlist = outputs;
}
