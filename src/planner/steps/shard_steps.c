/*
 * shard_steps.c
 *	  Writes the SELECT that reads each shard of a table.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "nodes/makefuncs.h"
#include "optimizer/pathnode.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "base/names.h"
#include "deparse/sql_text.h"
#include "planner/core/candidate.h"
#include "planner/core/columns.h"
#include "planner/core/shards.h"
#include "planner/core/workers.h"
#include "planner/steps/builder.h"
#include "planner/steps/demand.h"
#include "planner/steps/levels.h"
#include "planner/steps/shard_steps.h"

/* A table of unknown size must not pass for a small one. */
#define UNKNOWN_TABLE_ROWS 1e9

/* What is the same for all shards. */
typedef struct ShardQuery
{
	char *alias;
	Oid shard; /* but for this, the one whose SELECT is being written */
	TupleDesc table;
	List *columns;
	List *filters;	/* translated; their Vars number the list below */
	List *filtered; /* the columns that they read */
	List *labels; /* pairs of an enum column, and a parameter with the labels that pass */
	List *ranges; /* of NarrowedColumn */
	Bitmapset *used; /* attribute numbers */
	bool is_plain;	 /* the SQL is for a plain worker */
} ShardQuery;

static Var *
resolve_filter_column(Node *expr, void *query)
{
	if (!IsA(expr, Var))
		return NULL;
	return makeVar(
		1, (AttrNumber) (columns_add(&((ShardQuery *) query)->filtered, expr) + 1),
		InvalidOid, -1, InvalidOid, 0);
}

/*
 * Returns the names that a shard's columns have on its worker, by the table's attribute
 * numbers.  A partition may order its columns differently, so they are found by name.
 */
static char **
remote_names(const ShardQuery *query, Oid shard)
{
	char **names = palloc0((query->table->natts + 1) * sizeof(char *));

	foreach_member (number, query->used)
		names[number] = sql_shard_column(
			shard, NameStr(TupleDescAttr(query->table, number - 1)->attname));
	return names;
}

static bool
same_names(const ShardQuery *query, char **a, char **b)
{
	foreach_member (number, query->used)
		if (strcmp(a[number], b[number]) != 0)
			return false;
	return true;
}

static char *
column_sql(const ShardQuery *query, int number, char **names)
{
	StringInfoData row;

	if (number == SelfItemPointerAttributeNumber)
		return psprintf("%s.ctid", query->alias);
	if (number == TableOidAttributeNumber)
		return psprintf("%u::oid", query->shard);
	if (number != InvalidAttrNumber)
	{
		Form_pg_attribute attribute = TupleDescAttr(query->table, number - 1);
		char *column = psprintf("%s.%s", query->alias, quote_identifier(names[number]));

		return query->is_plain ? sql_plain_column(column, attribute->atttypid)
							   : sql_declared_column(column, attribute->atttypid,
													 attribute->atttypmod);
	}

	initStringInfo(&row);
	foreach_member (member, query->used)
		appendStringInfo(&row, "%s%s", row.len > 0 ? ", " : "",
						 column_sql(query, member, names));
	return psprintf("ROW(%s)::text", row.data);
}

static char *
select_list(const ShardQuery *query, char **names)
{
	List *outputs = NIL;
	ListCell *cell;

	foreach (cell, query->columns)
		outputs =
			lappend(outputs, column_sql(query, lfirst_node(Var, cell)->varattno, names));
	return sql_select_list(outputs);
}

static bool
is_filtered(const ShardQuery *query)
{
	return query->filters != NIL || query->labels != NIL || query->ranges != NIL;
}

static char *
label_filter(const ShardQuery *query, List *pair, char **names)
{
	const Var *column = linitial(pair);
	char *remote =
		psprintf("%s.%s", query->alias, quote_identifier(names[column->varattno]));
	int parameter = lsecond_node(Param, pair)->paramid;

	if (query->is_plain)
		return psprintf("%s = ANY ($%d)", sql_plain_column(remote, column->vartype),
						parameter);
	return psprintf("join_opt.has_label(%s, $%d)", remote, parameter);
}

static char *
filter_column(const ShardQuery *query, char **names)
{
	List *columns = NIL;
	StringInfoData keep;
	ListCell *cell;

	if (!is_filtered(query))
		return "";
	foreach (cell, query->filtered)
		columns = lappend(columns, makeString(names[lfirst_node(Var, cell)->varattno]));
	initStringInfo(&keep);
	foreach (cell, query->labels)
		appendStringInfo(&keep, "%s%s", keep.len > 0 ? " AND " : "",
						 label_filter(query, lfirst(cell), names));
	if (query->filters != NIL)
		appendStringInfo(
			&keep, "%s%s", keep.len > 0 ? " AND " : "",
			sql_expressions(query->filters, " AND ",
							sql_context(list_make1(makeAlias(query->alias, columns)))));
	foreach (cell, query->is_plain ? NIL : query->ranges)
	{
		NarrowedColumn *range = lfirst(cell);

		appendStringInfo(&keep, "%sjoin_opt.narrow(%s.%s, NULL::%s, $%d)",
						 keep.len > 0 ? " AND " : "", query->alias,
						 quote_identifier(names[range->column->varattno]),
						 format_type_be(range->column->vartype), range->parameter);
	}
	return psprintf("%s%s AS keep", query->columns ? ", " : "",
					keep.len > 0 ? keep.data : "true");
}

static Bitmapset *
used_attributes(const ShardQuery *query)
{
	List *vars = list_concat_copy(query->columns, query->filtered);
	Bitmapset *used = NULL;
	ListCell *cell;

	foreach (cell, vars)
	{
		int wanted = lfirst_node(Var, cell)->varattno;

		for (int number = 1; number <= query->table->natts; number++)
			if (number == wanted ||
				(wanted == InvalidAttrNumber &&
				 !TupleDescAttr(query->table, number - 1)->attisdropped))
				used = bms_add_member(used, number);
	}
	return used;
}

static char *
no_rows_sql(List *columns, bool filtered)
{
	List *outputs = NIL;
	ListCell *cell;

	foreach (cell, columns)
		outputs =
			lappend(outputs, psprintf("NULL::%s",
									  format_type_with_typemod(
										  type_on_worker(exprType(lfirst(cell))), -1)));
	return psprintf("SELECT %s%s WHERE false", sql_select_list(outputs),
					!filtered ? ""
					: columns ? ", false AS keep"
							  : "false AS keep");
}

static void
add_stand_in(ShardSelect *select, ShardQuery query, Oid shard, char **remote)
{
	char **names = palloc0((query.table->natts + 1) * sizeof(char *));

	select->type_checks = "";
	foreach_member (number, query.used)
	{
		Form_pg_attribute attribute = TupleDescAttr(query.table, number - 1);

		names[number] = NameStr(attribute->attname);
		select->type_checks =
			psprintf("%s%s", select->type_checks,
					 sql_type_check(shard, remote[number], attribute->atttypid,
									attribute->atttypmod));
	}
	query.is_plain = false;
	select->stand_in_sql =
		psprintf("SELECT %s%s FROM %s %s", select_list(&query, names),
				 filter_column(&query, names),
				 quote_qualified_identifier(get_namespace_name(get_rel_namespace(shard)),
											get_rel_name(shard)),
				 query.alias);
}

static bool
names_its_shard(const ShardQuery *query)
{
	ListCell *cell;

	foreach (cell, query->columns)
		if (lfirst_node(Var, cell)->varattno == TableOidAttributeNumber)
			return true;
	return false;
}

static void
add_shards(Builder *builder, Step *step, ShardQuery *query, List *shards)
{
	char **previous = NULL;
	char *outputs = NULL;
	char *filter = NULL;
	ListCell *cell;

	foreach (cell, shards)
	{
		Shard *shard = lfirst(cell);
		ShardSelect *select = palloc0(sizeof(ShardSelect));
		char **names = remote_names(query, shard->table);
		bool is_plain = workers_get(shard->worker).is_plain;

		if (previous == NULL || !same_names(query, names, previous) ||
			is_plain != query->is_plain || names_its_shard(query))
		{
			query->shard = shard->table;
			query->is_plain = is_plain;
			outputs = select_list(query, names);
			filter = filter_column(query, names);
			previous = names;
		}
		select->worker = builder_worker(builder, shard->worker);
		select->sql = psprintf("SELECT %s%s FROM %s %s", outputs, filter,
							   sql_shard_name(shard->table), query->alias);
		if (is_plain)
			add_stand_in(select, *query, shard->table, names);
		step->as.shards.selects = lappend(step->as.shards.selects, select);

		/* The worker is reached through a table that this plan locks and depends on. */
		if (!OidIsValid(step->as.shards.master))
			((Worker *) list_nth(builder->plan->workers, select->worker))->table =
				shard->table;
	}
}

/* Counts the rows that the shards of a relation hold, whatever its filters keep. */
static double
count_stored_rows(PlannerInfo *root, RelOptInfo *rel)
{
	List *children = shards_live_children(root, rel);
	double rows = children == NIL ? Max(rel->tuples, rel->rows) : 0;
	ListCell *cell;

	foreach (cell, children)
		rows += count_stored_rows(root, lfirst(cell));
	return rows;
}

Step *
builder_shards(Builder *builder, const Candidate *candidate, List *columns)
{
	RangeTblEntry *rte = planner_rt_fetch(candidate->relation, candidate->root);
	Relation table = table_open(rte->relid, NoLock);
	Step *step = builder_new_step(builder, STEP_SHARDS, candidate);
	ShardQuery query = {psprintf("%c%d", ALIAS_SHARD, step->id), InvalidOid,
						RelationGetDescr(table), columns};
	Translator translator = {
		.resolve = resolve_filter_column, .inputs = &query, .as_stock = true};
	ListCell *cell;

	query.filters = builder_translate(builder, &translator, candidate->filters);
	query.ranges = demand_key_ranges(builder);
	foreach (cell, query.ranges)
		columns_add(&query.filtered, (Node *) ((NarrowedColumn *) lfirst(cell))->column);
	foreach (cell, candidate->label_filters)
	{
		List *pair = lfirst(cell);

		columns_add(&query.filtered, linitial(pair));
		query.labels =
			lappend(query.labels,
					lcons(linitial(pair), builder_translate(builder, &translator,
															list_make1(lsecond(pair)))));
	}
	query.used = used_attributes(&query);
	step->as.shards.master = candidate->is_replica ? rte->relid : InvalidOid;
	if (candidate->is_replica)
		builder->plan->masters =
			list_append_unique_int(builder->plan->masters, (int) rte->relid);
	add_shards(builder, step, &query, candidate->shards);
	if (candidate->is_pruned_later)
		builder_note_pruning(builder, candidate, step);
	demand_prune_shards(&builder->demand, step, candidate);
	step->sql = list_make1(makeString(no_rows_sql(columns, is_filtered(&query))));
	builder_estimate(builder, step, candidate, columns);
	builder->scanned_rows +=
		candidate->source == ESTIMATE_MISSING
			? UNKNOWN_TABLE_ROWS
			: count_stored_rows(
				  candidate->root,
				  find_base_rel(candidate->root, (int) candidate->relation));

	step->description.label = candidate->is_replica ? "Replica Scan" : "Shard Scan";
	step->description.detail = pstrdup(quote_identifier(RelationGetRelationName(table)));
	if (strcmp(RelationGetRelationName(table), rte->eref->aliasname) != 0)
		step->description.detail = psprintf("%s %s", step->description.detail,
											quote_identifier(rte->eref->aliasname));
	table_close(table, NoLock);
	if (!is_filtered(&query))
		return step;

	/*
	 * The filter is a column of each shard's SELECT, and is applied above their UNION
	 * ALL. The worker's planner moves it back down, but with a WHERE of their own it
	 * would not flatten the branches, and could not probe their indexes for a join.
	 */
	return builder_leading_columns(builder, candidate, step, list_length(columns),
								   " WHERE keep");
}
