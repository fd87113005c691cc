/*
 * new_values.c
 *	  Writes the expression of a USING clause, or of a new column's default, for
 *	  the workers.
 *
 * They compute it as they rewrite their shards, which sees every row whatever their
 * snapshot.  What is the same for all rows, such as now(), is computed here.  The rest
 * may read the session's settings, which are sent along, but nothing else of its
 * server.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parse_type.h"
#include "rewrite/rewriteHandler.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/text_modes.h"
#include "base/traits.h"
#include "deparse/builtin.h"
#include "deparse/session.h"
#include "managed/new_values.h"

/* Any server's result of these is as good as ours. */
static const char *const by_chance =
	" random random_normal gen_random_uuid uuidv4 uuidv7 clock_timestamp timeofday ";

static const char *const styles[] = {"timezone",	  "datestyle",
									 "intervalstyle", "extra_float_digits",
									 "bytea_output",  "timezone_abbreviations"};
static const char *const locales[] = {"lc_monetary", "lc_numeric", "lc_time"};

struct NewValues
{
	Oid table;
	bool is_replicated;
	List *added;			/* the names of the columns that the command will add */
	StringInfoData columns; /* the members of a JSON object */
	List *functions;		/* that are not built in */
	bool reads_session;
	Needs needs;
	bool has_money; /* a constant, which is printed without a locale */
	Oid unfit;		/* a function that a worker cannot run for us */
};

static bool
varies_by_row(Node *node, void *unused)
{
	if (node != NULL && (IsA(node, Var) || IsA(node, CaseTestExpr)))
		return true;
	return expression_tree_walker(node, varies_by_row, NULL);
}

static Node *
evaluate(Node *expr)
{
	return (Node *) evaluate_expr(expression_planner((Expr *) expr), exprType(expr),
								  exprTypmod(expr), exprCollation(expr));
}

/*
 * Unlike the planner's folding, this keeps each COLLATE, and leaves what may not be
 * reached.
 */
static Node *
fold_stable_calls(Node *node, void *unused)
{
	if (node != NULL &&
		(IsA(node, FuncExpr) || IsA(node, SQLValueFunction) || IsA(node, CoerceViaIO)) &&
		contain_mutable_functions(node) && !contain_volatile_functions(node) &&
		!varies_by_row(node, NULL))
		return evaluate(node);
	return expression_tree_mutator(node, fold_stable_calls, NULL);
}

static bool
is_written_in_c(Oid function)
{
	HeapTuple row = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));

	return ((Form_pg_proc) GETSTRUCT(row))->prolang == ClanguageId;
}

static bool
is_unfit(Oid function, void *context)
{
	NewValues *values = context;
	const Builtin *builtin = builtin_facts(function);
	bool is_immutable = func_volatile(function) == PROVOLATILE_IMMUTABLE;
	bool is_fit;

	if (is_built_in(function))
		is_fit = (is_immutable && !builtin->reads_setting) || builtin->reads_session ||
				 builtin_is_listed(get_func_name(function), by_chance);
	else
	{
		/* An extension's volatile functions make UUIDs and random bytes. */
		is_fit = is_immutable || (func_volatile(function) == PROVOLATILE_VOLATILE &&
								  is_written_in_c(function));
		values->functions = list_append_unique_oid(values->functions, function);
	}
	values->reads_session |= builtin->reads_session;
	if (!is_fit)
		values->unfit = function;
	return !is_fit;
}

/* The text of a regclass and its kin names an object of one server. */
static bool
names_object(Oid type)
{
	type = getBaseType(type_of_elements(type));
	return type != OIDOID && type != INT4OID && IsBinaryCoercible(type, OIDOID);
}

static bool
has_unfit_call(Node *node, void *context)
{
	NewValues *values = context;

	if (node == NULL)
		return false;
	if (IsA(node, CoerceViaIO))
	{
		Oid source = exprType((Node *) ((CoerceViaIO *) node)->arg);

		if (names_object(source) || names_object(exprType(node)))
			return true;
		values->reads_session = true;
		session_note_conversion(source, exprType(node), &values->needs);
	}
	else if (IsA(node, NextValueExpr) || check_functions_in_node(node, is_unfit, values))
		return true;
	else if (IsA(node, FuncExpr) &&
			 builtin_facts(((FuncExpr *) node)->funcid)->reads_session)
		session_note_call(((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args,
						  &values->needs);
	values->has_money |= IsA(node, Const) && text_modes_type_has_money(exprType(node));
	return expression_tree_walker(node, has_unfit_call, values);
}

static bool
reads_locales(const NewValues *values)
{
	return list_member(values->needs.traits, makeString(TRAIT_NUMBER_FORMATS)) ||
		   list_member(values->needs.traits, makeString(TRAIT_DATE_NAMES));
}

static void
require_fit(NewValues *values, const char *column, Node *expr)
{
	if (has_unfit_call(expr, values) || (values->has_money && reads_locales(values)) ||
		(values->is_replicated && contain_volatile_functions(expr)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot compute the new values of column \"%s\" on the workers",
					   column),
				OidIsValid(values->unfit)
					? errdetail("Function %s may give another result there.",
								get_func_name(values->unfit))
					: errdetail("The expression may give another result there."),
				errhint("Add a plain column, and fill it with UPDATE."));
}

static void
add_entry(NewValues *values, const char *column, const char *key, const char *value)
{
	StringInfo json = &values->columns;

	appendStringInfoString(json, json->len > 0 ? "," : "");
	escape_json(json, column);
	appendStringInfo(json, ":{\"%s\":", key);
	escape_json(json, value);
	appendStringInfoChar(json, '}');
}

static void
add_expression(NewValues *values, const char *column, const char *key, Node *expr)
{
	int modes = text_modes_set(MODES_ALL);
	char *sql = deparse_expression(
		expr, deparse_context_for(get_rel_name(values->table), values->table), false,
		true);

	AtEOXact_GUC(true, modes);
	add_entry(values, column, key, sql);
}

/* What is wrong with the command is left for PostgreSQL to report. */
static void
note_conversion(NewValues *values, Relation table, const char *column,
				const ColumnDef *definition)
{
	ParseState *state = make_parsestate(NULL);
	AttrNumber number = get_attnum(values->table, column);
	Form_pg_attribute old;
	Node *source;
	Node *converted;
	Oid type;
	int32 typmod;

	if (number <= 0)
		return;
	old = TupleDescAttr(RelationGetDescr(table), number - 1);
	addNSItemToQuery(
		state,
		addRangeTableEntryForRelation(state, table, AccessShareLock, NULL, false, true),
		false, true, true);
	source = definition->raw_default != NULL
				 ? transformExpr(state, copyObject(definition->raw_default),
								 EXPR_KIND_ALTER_COL_TRANSFORM)
				 : (Node *) makeVar(1, number, old->atttypid, old->atttypmod,
									old->attcollation, 0);
	typenameTypeIdAndMod(NULL, definition->typeName, &type, &typmod);
	if (exprType(source) == UNKNOWNOID)
		source = coerce_to_specific_type(state, source, type, "USING");
	assign_expr_collations(state, source);
	source = fold_stable_calls(source, NULL);

	converted = coerce_to_target_type(state, source, exprType(source), type, typmod,
									  COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	require_fit(values, column, converted);
	if (definition->raw_default != NULL)
		add_expression(values, column, "using", source);
}

NewValues *
new_values_begin(const AlterTableStmt *statement, Oid table)
{
	NewValues *values = palloc0(sizeof(NewValues));
	Relation relation = table_open(table, NoLock);
	ListCell *cell;

	values->table = table;
	values->is_replicated = relation->rd_rel->relkind == RELKIND_RELATION;
	initStringInfo(&values->columns);
	foreach (cell, statement->cmds)
	{
		AlterTableCmd *command = lfirst(cell);
		ColumnDef *definition = (ColumnDef *) command->def;

		if (command->subtype == AT_AlterColumnType)
			note_conversion(values, relation, command->name, definition);
		else if (command->subtype == AT_AddColumn &&
				 !(command->missing_ok && get_attnum(table, definition->colname) > 0))
			values->added = lappend(values->added, pstrdup(definition->colname));
	}
	table_close(relation, NoLock);
	return values;
}

/* Returns the sequence if the expression is nothing but its next value, or InvalidOid. */
static Oid
drawn_sequence(Node *expr)
{
	FuncExpr *call = (FuncExpr *) strip_implicit_coercions(expr);
	Const *argument;

	if (IsA(call, NextValueExpr))
		return ((NextValueExpr *) call)->seqid;
	if (!IsA(call, FuncExpr) || call->funcid != F_NEXTVAL ||
		!IsA(linitial(call->args), Const))
		return InvalidOid;
	argument = linitial(call->args);
	if (argument->constisnull ||
		pg_class_aclcheck(DatumGetObjectId(argument->constvalue), GetUserId(),
						  ACL_USAGE | ACL_UPDATE) != ACLCHECK_OK)
		return InvalidOid;
	return DatumGetObjectId(argument->constvalue);
}

static void
note_default(NewValues *values, Relation table, const char *column)
{
	AttrNumber number = get_attnum(values->table, column);
	Node *expr = TupleDescAttr(RelationGetDescr(table), number - 1)->attgenerated
					 ? NULL
					 : build_column_default(table, number);

	if (expr == NULL)
		return;
	if (!contain_volatile_functions((Node *) expression_planner((Expr *) expr)))
		add_expression(values, column, "default", evaluate(expr));
	else if (values->is_replicated)
		add_entry(values, column, "is_filled_here", "true");
	else if (OidIsValid(drawn_sequence(expr)))
		add_entry(values, column, "sequence", psprintf("%u", drawn_sequence(expr)));
	else
	{
		expr = fold_stable_calls(expr, NULL);
		require_fit(values, column, expr);
		add_expression(values, column, "default", expr);
	}
}

static void
append_settings(StringInfo json, const char *const *names, int count)
{
	for (int i = 0; i < count; i++)
	{
		appendStringInfo(json, "%s\"%s\":", json->data[json->len - 1] == '{' ? "" : ",",
						 names[i]);
		escape_json(json, GetConfigOption(names[i], false, false));
	}
}

char *
new_values_finish(NewValues *values)
{
	Relation table = table_open(values->table, NoLock);
	StringInfo json = makeStringInfo();
	ListCell *cell;

	foreach (cell, values->added)
		note_default(values, table, lfirst(cell));
	table_close(table, NoLock);

	appendStringInfo(json, "{\"columns\":{%s},\"functions\":[", values->columns.data);
	foreach (cell, values->functions)
		appendStringInfo(json, "%s%u", foreach_current_index(cell) > 0 ? "," : "",
						 lfirst_oid(cell));
	appendStringInfoString(json, "],\"settings\":{");
	append_settings(json, styles, values->reads_session ? lengthof(styles) : 0);
	append_settings(json, locales, reads_locales(values) ? lengthof(locales) : 0);
	appendStringInfoString(json, "}}");
	return json->data;
}
