/*
 * changes.c
 *	  Writes the stages that apply a bucket of changes to its shard.
 *
 * The SQL is written as it is needed, since few of a table's shards may get rows.  It
 * calls the shard "t", and the changes "x1".
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/heap.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "base/compat.h"
#include "deparse/sql_text.h"
#include "exchange/column.h"
#include "stage/declared.h"
#include "stage/session_modes.h"
#include "write/changes.h"

typedef struct ShardWriter
{
	const WritePlan *plan;
	TupleDesc attributes;
	Oid shard;
	char *name; /* on its worker */
	List *changes;
	List *carried; /* the columns that the INSERT in hand reads with carried() */
} ShardWriter;

static void
append_item(StringInfo list, const char *item)
{
	appendStringInfo(list, "%s%s", list->len > 0 ? ", " : "", item);
}

static Form_pg_attribute
attribute_of(const ShardWriter *writer, int number)
{
	return TupleDescAttr(writer->attributes, number - 1);
}

static char *
remote_name(const ShardWriter *writer, int attribute)
{
	return sql_shard_column(writer->shard,
							NameStr(attribute_of(writer, attribute)->attname));
}

/* Reads an attribute of "t", "excluded", "old" or "new", as the table declares it. */
static char *
declared(const ShardWriter *writer, const char *row, int attribute)
{
	if (attribute == TableOidAttributeNumber)
		return strcmp(row, "t") == 0
				   ? psprintf("%u::oid", writer->shard)
				   : psprintf("CASE WHEN %s.ctid IS NOT NULL THEN %u::oid END", row,
							  writer->shard);
	if (attribute < 0)
		return psprintf(
			"%s.%s", row,
			NameStr(SystemAttributeDefinition((AttrNumber) attribute)->attname));
	return sql_declared_column(
		psprintf("%s.%s", row, quote_identifier(remote_name(writer, attribute))),
		attribute_of(writer, attribute)->atttypid,
		attribute_of(writer, attribute)->atttypmod);
}

/*
 * Converts a value to the type that the attribute has on the worker, which only the
 * worker knows.  COALESCE strips a domain and a length, which the assignment then checks.
 */
static char *
stored(const ShardWriter *writer, const char *value, int attribute)
{
	return psprintf("join_opt.as_stored(%s, COALESCE((NULL::%s).%s, NULL))", value,
					writer->name, quote_identifier(remote_name(writer, attribute)));
}

static char *
column_sql(int column)
{
	return psprintf("x%d.c%d", CHANGES_STEP, column);
}

static char *
type_sql(const WritePlan *plan, int column)
{
	return format_type_with_typemod(list_nth_int(plan->column_types, column - 1), -1);
}

/* Reads a column of the changes where an INSERT could not name it; see stage/carry.c. */
static char *
carried_sql(ShardWriter *writer, int column)
{
	writer->carried = list_append_unique_int(writer->carried, column);
	return psprintf("join_opt.carried(%d, NULL::%s)", column,
					type_sql(writer->plan, column));
}

char *
changes_relation(const WritePlan *plan)
{
	StringInfoData columns;

	initStringInfo(&columns);
	for (int column = 1; column <= list_length(plan->column_types); column++)
		append_item(&columns, psprintf("c%d %s", column, type_sql(plan, column)));
	return psprintf("join_opt.exchange() x%d(%s)", CHANGES_STEP, columns.data);
}

/* Returns a FROM list and a WHERE clause for the changes of an action, or for all. */
static char *
changes_sql(const ShardWriter *writer, const WriteAction *action)
{
	int action_column = writer->plan->action_column;

	return psprintf("%s WHERE %s", changes_relation(writer->plan),
					action != NULL && action_column != 0
						? psprintf("%s = %d", column_sql(action_column), action->number)
						: "true");
}

/*
 * Joins the shard to the changes that stay in it, or that leave it.  In the order of
 * their ctids each page is read once, and two such statements cannot deadlock.
 */
static char *
join_sql(const ShardWriter *writer, const WriteAction *action, bool leave)
{
	const WritePlan *plan = writer->plan;
	char *ctid = column_sql(plan->ctid_column);

	return psprintf("(SELECT * FROM %s%s ORDER BY %s) x%d WHERE t.ctid = %s",
					changes_sql(writer, action),
					action->moves_rows ? psprintf(" AND %s %s %u::oid",
												  column_sql(plan->destination_column),
												  leave ? "<>" : "=", writer->shard)
									   : "",
					ctid, CHANGES_STEP, ctid);
}

static char *
returned_sql(ShardWriter *writer, const Returned *returned, CmdType command)
{
	switch (returned->kind)
	{
		case RETURNED_ATTRIBUTE:
			return declared(writer, "t", returned->number);
		case RETURNED_OLD:
			return declared(writer, "old", returned->number);
		case RETURNED_NEW:
			return declared(writer, "new", returned->number);
		case RETURNED_COLUMN:
			return command == CMD_INSERT ? carried_sql(writer, returned->number)
										 : column_sql(returned->number);
		case RETURNED_COMMAND:
			return psprintf("upper('%s' COLLATE \"C\")", write_command_name(command));
	}
	pg_unreachable();
}

static ShardChange *
add_change(ShardWriter *writer, ChangeResult result, char *sql, int ncolumns)
{
	ShardChange *change = palloc0(sizeof(ShardChange));

	change->result = result;
	change->stage =
		(StageRequest){.sql = sql,
					   .is_change = result != CHANGE_REPEATED,
					   .change.pins_reads = writer->plan->pins_reads,
					   .input_modes = session_modes_describe(),
					   .output = {Max(ncolumns, 1),
								  {.nbuckets = 1, .slot_buckets = list_make1_int(0)},
								  .compression = join_opt_settings.compression},
					   .join_method = METHOD_NESTED_LOOP};
	writer->changes = lappend(writer->changes, change);
	return change;
}

static char *
returning_sql(ShardWriter *writer, CmdType command)
{
	StringInfoData list;
	ListCell *cell;

	if (!writer->plan->returns_rows)
		return "";
	initStringInfo(&list);
	foreach (cell, writer->plan->returned)
		append_item(&list, returned_sql(writer, lfirst(cell), command));

	/* A row must have a column. */
	return psprintf(" RETURNING %s", list.len > 0 ? list.data : "true");
}

static void
add_statement(ShardWriter *writer, char *sql)
{
	(void) add_change(writer, CHANGE_RETURNED, sql, list_length(writer->plan->returned));
}

/* These expressions only name an index, so they must be just as the index has them. */
static char *
arbiter_sql(const ShardWriter *writer)
{
	List *arbiter = stringToNode(writer->plan->conflict.arbiter);
	List *names = NIL;
	List *context;
	StringInfoData keys;
	ListCell *cell;

	if (linitial(arbiter) == NIL)
		return "";
	for (int attribute = 1; attribute <= writer->attributes->natts; attribute++)
		names = lappend(names, makeString(attribute_of(writer, attribute)->attisdropped
											  ? ""
											  : remote_name(writer, attribute)));
	context = sql_context(list_make1(makeAlias("t", names)));

	initStringInfo(&keys);
	foreach (cell, linitial(arbiter))
	{
		InferenceElem *key = lfirst(cell);

		append_item(&keys, psprintf("(%s)", sql_expression(key->expr, context)));
		if (OidIsValid(key->infercollid))
			appendStringInfo(&keys, " COLLATE %s",
							 generate_collation_name(key->infercollid));
		if (OidIsValid(key->inferopclass))
			appendStringInfo(&keys, " %s", generate_opclass_name(key->inferopclass));
	}
	return psprintf(" (%s)%s%s", keys.data, lsecond(arbiter) ? " WHERE " : "",
					lsecond(arbiter) ? sql_expression(lsecond(arbiter), context) : "");
}

/* Returns the condition of DO UPDATE, or NULL, and then each of its values. */
static List *
update_computed_here(const ShardWriter *writer)
{
	const Conflict *conflict = &writer->plan->conflict;
	List *inputs = NIL;
	List *exprs;
	char *from;
	ListCell *cell;

	foreach (cell, conflict->inputs)
		inputs = lappend(inputs, declared(writer, lfirst_int(cell) > 0 ? "t" : "excluded",
										  abs(lfirst_int(cell))));
	from = psprintf("FROM (SELECT %s) r0", sql_select_list(inputs));
	exprs = list_make1(conflict->condition
						   ? psprintf("(SELECT %s %s)", conflict->condition, from)
						   : NULL);
	foreach (cell, conflict->values)
		exprs = lappend(
			exprs, psprintf("(SELECT %s %s)", ((String *) lfirst(cell))->sval, from));
	return exprs;
}

/* Likewise.  The results hold only for the row that they were computed from. */
static List *
update_computed_ahead(ShardWriter *writer)
{
	List *carried = writer->plan->conflict.carried;
	char *ctid = carried_sql(writer, linitial_int(carried));
	char *condition = carried_sql(writer, lsecond_int(carried));
	List *exprs = list_make1(
		psprintf("CASE WHEN t.ctid = %s THEN %s ELSE join_opt._unforeseen_conflict() END",
				 ctid, condition));
	ListCell *cell;

	for_each_from (cell, carried, 2)
		exprs = lappend(exprs, carried_sql(writer, lfirst_int(cell)));
	return exprs;
}

static char *
conflict_sql(ShardWriter *writer)
{
	const Conflict *conflict = &writer->plan->conflict;
	StringInfoData assignments;
	List *exprs;
	ListCell *cell;

	if (conflict->action == ONCONFLICT_NONE)
		return "";
	if (conflict->action == ONCONFLICT_NOTHING)
		return psprintf(" ON CONFLICT%s DO NOTHING", arbiter_sql(writer));

	exprs =
		conflict->carried ? update_computed_ahead(writer) : update_computed_here(writer);
	initStringInfo(&assignments);
	foreach (cell, conflict->attributes)
		append_item(
			&assignments,
			psprintf("%s = %s", quote_identifier(remote_name(writer, lfirst_int(cell))),
					 stored(writer, list_nth(exprs, foreach_current_index(cell) + 1),
							lfirst_int(cell))));
	return psprintf(" ON CONFLICT%s DO UPDATE SET %s%s%s", arbiter_sql(writer),
					assignments.data, linitial(exprs) ? " WHERE " : "",
					linitial(exprs) ? (char *) linitial(exprs) : "");
}

/*
 * Outside the fence, the calls are made for one row at a time.  The order matters to an
 * upsert that gives a row another key, and the join to the stored rows has lost it.
 */
static char *
source_sql(ShardWriter *writer, const WriteAction *action)
{
	StringInfoData sql;
	ListCell *cell;

	if (writer->carried == NIL)
		return changes_sql(writer, action);
	initStringInfo(&sql);
	appendStringInfo(&sql, "(SELECT * FROM %s", changes_sql(writer, action));
	if (writer->plan->conflict.carried != NIL && writer->plan->position_column != 0)
		appendStringInfo(&sql, " ORDER BY %s", column_sql(writer->plan->position_column));
	appendStringInfo(&sql, " OFFSET 0) x%d WHERE true", CHANGES_STEP);
	foreach (cell, writer->carried)
		appendStringInfo(&sql, " AND join_opt.carry(%d, %s)", lfirst_int(cell),
						 column_sql(lfirst_int(cell)));
	writer->carried = NIL;
	return sql.data;
}

static char *
new_value(const ShardWriter *writer, int attribute)
{
	return stored(writer, column_sql(write_value_column(writer->plan, attribute)),
				  attribute);
}

static void
add_insert(ShardWriter *writer, const WriteAction *action)
{
	char *conflict = conflict_sql(writer);
	char *returning = returning_sql(writer, CMD_INSERT);
	StringInfoData names;
	StringInfoData values;
	ListCell *cell;

	initStringInfo(&names);
	initStringInfo(&values);
	foreach (cell, action->attributes)
	{
		append_item(&names, quote_identifier(remote_name(writer, lfirst_int(cell))));
		append_item(&values, new_value(writer, lfirst_int(cell)));
	}
	add_statement(writer,
				  psprintf("INSERT INTO %s AS t %s SELECT %s FROM %s%s%s", writer->name,
						   names.len > 0 ? psprintf("(%s)", names.data) : "", values.data,
						   source_sql(writer, action), conflict, returning));
}

static void
add_update(ShardWriter *writer, const WriteAction *action)
{
	StringInfoData assignments;
	ListCell *cell;

	initStringInfo(&assignments);
	foreach (cell, action->attributes)
		append_item(&assignments,
					psprintf("%s = %s",
							 quote_identifier(remote_name(writer, lfirst_int(cell))),
							 new_value(writer, lfirst_int(cell))));
	add_statement(writer, psprintf("UPDATE %s t SET %s FROM %s%s", writer->name,
								   assignments.data, join_sql(writer, action, false),
								   returning_sql(writer, CMD_UPDATE)));
}

static bool
is_stored(const FormData_pg_attribute *attribute)
{
	return !attribute->attisdropped && !attribute->attgenerated;
}

/* Can only the shard that a moved row leaves tell this value? */
static bool
travels_with_row(const Returned *returned)
{
	return returned->kind != RETURNED_ATTRIBUTE && returned->kind != RETURNED_NEW;
}

/* Deletes the rows that leave, and yields the columns of changes_of_whole_rows(). */
static void
add_departure(ShardWriter *writer, const WriteAction *action)
{
	const WritePlan *plan = writer->plan;
	List *outputs = NIL;
	ShardChange *change;
	int nattributes;
	int ncolumns;
	ListCell *cell;

	for (int attribute = 1; attribute <= writer->attributes->natts; attribute++)
		if (is_stored(attribute_of(writer, attribute)))
			outputs =
				lappend(outputs, list_member_int(action->attributes, attribute)
									 ? column_sql(write_value_column(plan, attribute))
									 : declared(writer, "t", attribute));
	nattributes = list_length(outputs);
	foreach (cell, plan->returned)
		if (travels_with_row(lfirst(cell)))
			outputs = lappend(outputs, returned_sql(writer, lfirst(cell), CMD_UPDATE));
	ncolumns = list_length(outputs);
	outputs = lappend(outputs, column_sql(plan->destination_column));

	change =
		add_change(writer, CHANGE_MOVED,
				   psprintf("DELETE FROM %s t USING %s RETURNING %s", writer->name,
							join_sql(writer, action, true), sql_select_list(outputs)),
				   ncolumns);
	change->stage.output.routing = write_plan_routing(plan, ncolumns + 1);
	change->stage.change.moved_columns = nattributes;
}

static void
add_repetition_check(ShardWriter *writer)
{
	char *ctid = column_sql(writer->plan->ctid_column);

	(void) add_change(
		writer, CHANGE_REPEATED,
		psprintf(
			"SELECT true FROM %s AND %s IS NOT NULL GROUP BY %s HAVING count(*) > 1 LIMIT 1",
			changes_sql(writer, NULL), ctid, ctid),
		1);
}

static void
add_actions(ShardWriter *writer, CmdType command)
{
	ListCell *cell;

	foreach (cell, writer->plan->actions)
	{
		const WriteAction *action = lfirst(cell);

		if (action->command != command)
			continue;
		if (command != CMD_INSERT && writer->plan->command == CMD_MERGE &&
			writer->changes == NIL)
			add_repetition_check(writer);
		if (action->moves_rows)
			add_departure(writer, action);

		if (command == CMD_INSERT)
			add_insert(writer, action);
		else if (command == CMD_UPDATE)
			add_update(writer, action);
		else
			add_statement(writer, psprintf("DELETE FROM %s t USING %s%s", writer->name,
										   join_sql(writer, action, false),
										   returning_sql(writer, CMD_DELETE)));
	}
}

List *
changes_for_shard(const WritePlan *plan, Oid shard)
{
	Relation table = table_open(plan->table, NoLock);
	int modes = column_set_text_modes();
	ShardWriter writer = {plan, RelationGetDescr(table), shard, sql_shard_name(shard)};

	/* In this order, a unique key that one row gives up is free for another. */
	add_actions(&writer, CMD_DELETE);
	add_actions(&writer, CMD_UPDATE);
	add_actions(&writer, CMD_INSERT);
	AtEOXact_GUC(true, modes);
	table_close(table, NoLock);
	return writer.changes;
}

static Oid
returned_type(const WritePlan *plan, TupleDesc attributes, const Returned *returned)
{
	if (returned->kind == RETURNED_COMMAND)
		return TEXTOID;
	if (returned->kind == RETURNED_COLUMN)
		return list_nth_int(plan->column_types, returned->number - 1);
	if (returned->number < 0)
		return SystemAttributeDefinition((AttrNumber) returned->number)->atttypid;
	return TupleDescAttr(attributes, returned->number - 1)->atttypid;
}

static int
add_column(WritePlan *plan, Oid type)
{
	plan->column_types = lappend_int(plan->column_types, (int) type_on_worker(type));
	return list_length(plan->column_types);
}

WritePlan *
changes_of_whole_rows(const WritePlan *plan)
{
	Relation table = table_open(plan->table, NoLock);
	TupleDesc attributes = RelationGetDescr(table);
	WritePlan *arrival = palloc(sizeof(WritePlan));
	WriteAction *insert = palloc(sizeof(WriteAction));
	ListCell *cell;

	*insert = (WriteAction){CMD_INSERT};
	*arrival = (WritePlan){.command = CMD_INSERT,
						   .table = plan->table,
						   .pins_reads = plan->pins_reads,
						   .needs = plan->needs,
						   .shards = plan->shards,
						   .actions = list_make1(insert),
						   .returns_rows = plan->returns_rows};
	for (int i = 0; i < attributes->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(attributes, i);
		int column = is_stored(attribute) ? add_column(arrival, attribute->atttypid) : 0;

		arrival->value_columns = lappend_int(arrival->value_columns, column);
		if (column != 0)
			insert->attributes = lappend_int(insert->attributes, i + 1);
	}
	foreach (cell, plan->returned)
	{
		Returned *returned = palloc(sizeof(Returned));

		*returned = *(const Returned *) lfirst(cell);
		if (travels_with_row(returned))
			*returned = (Returned){
				RETURNED_COLUMN,
				add_column(arrival, returned_type(plan, attributes, returned))};
		arrival->returned = lappend(arrival->returned, returned);
	}
	table_close(table, NoLock);
	return arrival;
}
