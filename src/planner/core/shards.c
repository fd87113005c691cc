/*
 * shards.c
 *	  Recognizes shards and their tables among the relations of a query.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "catalog/workers.h"
#include "deparse/translate.h"
#include "commit/own_writes.h"
#include "planner/core/attempt.h"
#include "planner/core/scope.h"
#include "planner/core/shards.h"
#include "remote/control.h"
#include "remote/link.h"
#include "write/key_timing.h"

bool
shards_is_remote(RelOptInfo *rel)
{
	return OidIsValid(rel->serverid) && control_is_postgres_fdw(rel->serverid);
}

bool
shards_is_on_worker(RelOptInfo *rel)
{
	return shards_is_remote(rel) && catalog_is_worker(rel->serverid);
}

bool
shards_use_remote_estimate(Oid table, Oid server)
{
	char *option = link_option(
		list_concat(GetForeignTable(table)->options, GetForeignServer(server)->options),
		"use_remote_estimate");
	bool value = false;

	return option != NULL && parse_bool(option, &value) && value;
}

/*
 * A partition gets no candidate of its own, as it is planned with its table.  A table
 * that is a branch of a UNION ALL has a parent too, but is planned by itself.
 */
bool
shards_is_whole_table(PlannerInfo *root, RelOptInfo *rel)
{
	return rel->reloptkind == RELOPT_BASEREL ||
		   planner_rt_fetch(root->append_rel_array[rel->relid]->parent_relid, root)
				   ->rtekind != RTE_RELATION;
}

List *
shards_live_children(PlannerInfo *root, RelOptInfo *rel)
{
	List *children = NIL;
	ListCell *cell;

	foreach (cell, root->append_rel_list)
	{
		AppendRelInfo *link = lfirst(cell);
		RelOptInfo *child = root->simple_rel_array[link->child_relid];

		if (link->parent_relid == rel->relid && child != NULL && !IS_DUMMY_REL(child))
			children = lappend(children, child);
	}
	return children;
}

/* PostgreSQL checks the table that the query names, and not its partitions. */
bool
shards_may_read(PlannerInfo *root, RelOptInfo *rel)
{
	Oid user = OidIsValid(rel->userid) ? rel->userid : GetUserId();
	RangeTblEntry *rte;

	while (!shards_is_whole_table(root, rel))
		rel = find_base_rel(root, (int) root->append_rel_array[rel->relid]->parent_relid);
	rte = planner_rt_fetch(rel->relid, root);
	return pg_class_aclcheck(rte->relid, user, ACL_SELECT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck_all(rte->relid, user, ACL_SELECT, ACLMASK_ANY) ==
			   ACLCHECK_OK;
}

static bool
reads_parameter(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXTERN;
	return expression_tree_walker(node, reads_parameter, NULL);
}

static bool
has_late_condition_on_key(RelOptInfo *parent)
{
	Bitmapset *keys = NULL;
	ListCell *cell;

	for (int i = 0; parent->part_scheme != NULL && i < parent->part_scheme->partnatts;
		 i++)
		pull_varattnos((Node *) parent->partexprs[i], parent->relid, &keys);
	foreach (cell, keys != NULL ? parent->baserestrictinfo : NIL)
	{
		Node *filter = (Node *) lfirst_node(RestrictInfo, cell)->clause;
		Bitmapset *columns = NULL;

		pull_varattnos(filter, parent->relid, &columns);
		if (bms_overlap(columns, keys) &&
			(reads_parameter(filter, NULL) || contain_mutable_functions(filter)))
			return true;
	}
	return false;
}

static bool
is_pruned_within(RelOptInfo *rel)
{
	if (rel == NULL || rel->part_scheme == NULL)
		return false;
	for (int i = 0; i < rel->nparts; i++)
		if (is_pruned_within(rel->part_rels[i]))
			return true;
	return has_late_condition_on_key(rel);
}

bool
shards_may_be_pruned(PlannerInfo *root, RelOptInfo *rel)
{
	if (!enable_partition_pruning)
		return false;
	if (shards_is_whole_table(root, rel))
		return is_pruned_within(rel);
	do
	{
		rel = find_base_rel(root, (int) root->append_rel_array[rel->relid]->parent_relid);
		if (has_late_condition_on_key(rel))
			return true;
	} while (!shards_is_whole_table(root, rel));
	return false;
}

/* What a worker that may be pruned cannot be asked about, stock_checks.c keeps here. */
bool
shards_has_kept_filter(PlannerInfo *root, RelOptInfo *table)
{
	ListCell *cell;

	foreach (cell, table->baserestrictinfo)
	{
		RestrictInfo *filter = lfirst(cell);
		Translator translator = {.resolve = translate_own_column, .as_stock = true};

		if (filter->pseudoconstant)
			continue;
		if (!stock_ships_filter((Node *) filter->clause) ||
			!restriction_is_securely_promotable(filter, table))
			return true;
		translate_operand(&translator, (Node *) filter->clause);
		if (translator.problem != NULL || translator.needs.extensions != NIL ||
			(!needs_is_empty(&translator.needs) && shards_may_be_pruned(root, table)))
			return true;
	}
	return false;
}

const Reason *
shards_check_context(PlannerInfo *root, RelOptInfo *rel)
{
	RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);

	if (scope_rechecks_rows(root))
		return reason_make(REASON_STATEMENT,
						   "the statement updates, deletes or locks rows");
	if (attempt_holds_reads(root, rel->relids))
		return reason_make(REASON_STATEMENT,
						   "the statement also writes to it the stock way");
	if (own_writes_are_hidden(rte->relid, rel->userid))
	{
		root->glob->transientPlan = true;
		return reason_make(REASON_STATEMENT,
						   "the transaction has written to it as another role");
	}
	if (key_timing_is_off(rte->relid))
	{
		root->glob->transientPlan = true;
		return reason_make(
			REASON_STATEMENT,
			"a running statement has set off a foreign key's action on it");
	}
	if (rel->lateral_relids != NULL)
		return reason_make(REASON_STATEMENT, "it has a lateral reference");
	if (rte->tablesample != NULL)
		return reason_make(REASON_STATEMENT, "it is sampled");

	/*
	 * The executor will raise the error.  Until then we must not connect to any server
	 * on behalf of this user.
	 */
	if (!shards_may_read(root, rel))
		return reason_make(REASON_STATEMENT, "the user may not read it");
	return NULL;
}
