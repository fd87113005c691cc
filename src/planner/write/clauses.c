/*
 * clauses.c
 *	  What a write does to its rows, in one form for all four commands.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "planner/write/clauses.h"
#include "planner/write/compat.h"
#include "planner/write/nest.h"

/* The parser puts the number of a subquery, and of its column, into one paramid. */
#define MULTIEXPR_SHIFT 16
#define MULTIEXPR_MASK 0xFFFF

typedef struct Splitting
{
	List *assignments;
	const Reason *problem;
} Splitting;

List *
clauses_of(const Query *write)
{
	List *clauses = NIL;
	MergeAction *only;
	ListCell *cell;

	foreach (cell, write->mergeActionList)
		if (lfirst_node(MergeAction, cell)->commandType != CMD_NOTHING)
			clauses = lappend(clauses, lfirst(cell));
	if (write->commandType == CMD_MERGE)
		return clauses;
	only = makeNode(MergeAction);
	only->commandType = write->commandType;
	only->targetList = write->targetList;
	return list_make1(only);
}

static bool
is_attribute(const Query *write, Node *expr, int attribute)
{
	Var *column = (Var *) strip_implicit_coercions(expr);

	return IsA(column, Var) && column->varno == write->resultRelation &&
		   column->varattno == attribute;
}

/* Are equal values of this expression the same in every way? */
static bool
has_exact_equality(Node *expr)
{
	Oid type = exprType(expr);

	return type == INT2OID || type == INT4OID || type == INT8OID || type == UUIDOID ||
		   type == TEXTOID || type == VARCHAROID;
}

/* Is it "attribute = value", where the same value is assigned to that attribute? */
static bool
requires_assigned_value(const Query *write, Node *condition,
						const TargetEntry *assignment)
{
	OpExpr *test = (OpExpr *) condition;
	Node *value = strip_implicit_coercions((Node *) assignment->expr);
	ListCell *cell;

	if (is_andclause(condition))
		foreach (cell, ((BoolExpr *) condition)->args)
			if (requires_assigned_value(write, lfirst(cell), assignment))
				return true;
	return is_opclause(test) && is_built_in(test->opno) && list_length(test->args) == 2 &&
		   is_attribute(write, linitial(test->args), assignment->resno) &&
		   equal(strip_implicit_coercions(lsecond(test->args)), value) &&
		   op_mergejoinable(test->opno, exprType(linitial(test->args))) &&
		   has_exact_equality((Node *) assignment->expr) && has_exact_equality(value) &&
		   (IsA(value, Const) || IsA(value, Param)) &&
		   (!OidIsValid(test->inputcollid) ||
			get_collation_isdeterministic(test->inputcollid));
}

/* Programs often assign every column of a row, and find the row by its key. */
static bool
keeps_value(const Query *write, const TargetEntry *assignment)
{
	return (IsA(assignment->expr, Var) &&
			is_attribute(write, (Node *) assignment->expr, assignment->resno)) ||
		   (write->commandType == CMD_UPDATE &&
			requires_assigned_value(write, write->jointree->quals, assignment));
}

bool
clause_moves_rows(const Query *write, const MergeAction *clause, const Target *target)
{
	ListCell *cell;

	foreach (cell, clause->commandType == CMD_UPDATE ? clause->targetList : NIL)
	{
		TargetEntry *assignment = lfirst(cell);

		if (!assignment->resjunk &&
			bms_is_member(assignment->resno, target->key_attributes) &&
			!keeps_value(write, assignment))
			return true;
	}
	return false;
}

/* Makes a scalar subquery of one of the columns of SET (a, b) = (SELECT ...). */
static Node *
one_column_of(const SubLink *row, int column)
{
	SubLink *scalar = copyObjectImpl(row);
	Query *query = (Query *) scalar->subselect;
	List *outputs = query->targetList;
	TargetEntry *wanted = get_tle_by_resno(outputs, (AttrNumber) column);
	ListCell *cell;

	scalar->subLinkType = EXPR_SUBLINK;
	scalar->subLinkId = 0;
	query->targetList = NIL;
	foreach (cell, lcons(wanted, list_delete_ptr(outputs, wanted)))
	{
		TargetEntry *output = lfirst(cell);

		if (output == wanted || output->ressortgroupref != 0)
			append_output(query, (Node *) output->expr, output->resname, output != wanted)
				->ressortgroupref = output->ressortgroupref;
	}
	return (Node *) scalar;
}

/* Would it find the same row each time, whichever column is asked for? */
static bool
is_repeatable(Node *node)
{
	Query *query = (Query *) node;

	return query->setOperations == NULL && query->distinctClause == NIL &&
		   query->limitCount == NULL && query->limitOffset == NULL &&
		   !query->hasTargetSRFs && !contain_volatile_functions(node);
}

static Node *
split_row_subqueries(Node *node, void *context)
{
	Splitting *splitting = context;
	Param *reference = (Param *) node;
	ListCell *cell;

	if (node == NULL || IsA(node, Query))
		return node;
	if (!IsA(node, Param) || reference->paramkind != PARAM_MULTIEXPR)
		return expression_tree_mutator(node, split_row_subqueries, context);
	foreach (cell, splitting->assignments)
	{
		SubLink *row = (SubLink *) lfirst_node(TargetEntry, cell)->expr;

		if (IsA(row, SubLink) &&
			row->subLinkId == reference->paramid >> MULTIEXPR_SHIFT &&
			is_repeatable(row->subselect))
			return one_column_of(row, reference->paramid & MULTIEXPR_MASK);
	}
	splitting->problem = reason_make(
		REASON_STATEMENT, "it sets several columns to a row that a subquery picks");
	return node;
}

/* A domain may forbid NULL. */
static TargetEntry *
null_value(Form_pg_attribute attribute)
{
	int32 typmod = attribute->atttypmod;
	Oid base = getBaseTypeAndTypmod(attribute->atttypid, &typmod);
	Node *null = (Node *) makeNullConst(base, typmod, attribute->attcollation);

	return makeTargetEntry(
		(Expr *) coerce_to_domain(null, base, typmod, attribute->atttypid,
								  COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1, false),
		attribute->attnum, NULL, false);
}

const Reason *
clause_values(const MergeAction *clause, TupleDesc attributes, List **values)
{
	Splitting splitting = {clause->targetList};

	*values = NIL;
	for (int i = 0; i < attributes->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(attributes, i);
		TargetEntry *value = get_tle_by_resno(clause->targetList, attribute->attnum);

		if (attribute->attisdropped || attribute->attgenerated)
			continue;
		if (value != NULL && !value->resjunk)
			*values = lappend(*values, split_row_subqueries((Node *) value, &splitting));
		else if (clause->commandType == CMD_INSERT)
			*values = lappend(*values, null_value(attribute));
	}
	if (clause->commandType == CMD_UPDATE && *values == NIL)
		return reason_make(REASON_STATEMENT, "it sets only generated columns");
	return splitting.problem;
}
