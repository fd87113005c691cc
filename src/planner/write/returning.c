/*
 * returning.c
 *	  Splits RETURNING into values that the workers return, and what is computed of them.
 *
 * The workers return bare columns, and the coordinator computes the rest.  So RETURNING
 * may call any function and hold any subquery.
 */
#include "postgres.h"

#include "access/sysattr.h"

#include "planner/core/columns.h"
#include "planner/write/compat.h"
#include "planner/write/nest.h"
#include "planner/write/returning.h"

typedef struct Split
{
	const Query *write;
	TupleDesc attributes;
	Returning *result;
} Split;

/* Returns the column that has the value, of which the model gives the type. */
static Node *
add_value(Returning *returning, Returned value, Node *model)
{
	int position = 0;

	while (position < list_length(returning->returned) &&
		   memcmp(list_nth(returning->returned, position), &value, sizeof(value)) != 0)
		position++;
	if (position == list_length(returning->returned))
	{
		returning->returned = lappend(
			returning->returned, memcpy(palloc(sizeof(Returned)), &value, sizeof(value)));
		returning->placeholders = lappend(
			returning->placeholders,
			makeNullConst(exprType(model), exprTypmod(model), exprCollation(model)));
	}
	return (Node *) makeVar(1, (AttrNumber) (position + 1), exprType(model),
							exprTypmod(model), exprCollation(model), 0);
}

void
returning_add_column(Returning *returning, int column, Node *expr)
{
	(void) add_value(returning, (Returned){RETURNED_COLUMN, column}, expr);
}

/* An inserted row has no OLD, and a deleted one no NEW.  Those are not rows of NULLs. */
static Node *
null_unless_row_exists(Split *split, ReturnedKind kind, RowExpr *row)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);
	NullTest *exists = makeNode(NullTest);

	exists->arg = (Expr *) add_value(split->result,
									 (Returned){kind, SelfItemPointerAttributeNumber},
									 (Node *) makeNullConst(TIDOID, -1, InvalidOid));
	exists->nulltesttype = IS_NOT_NULL;
	when->expr = (Expr *) exists;
	when->result = (Expr *) row;
	choice->args = list_make1(when);
	choice->casetype = row->row_typeid;
	choice->defresult = (Expr *) makeNullConst(row->row_typeid, -1, InvalidOid);
	exists->location = when->location = choice->location = -1;
	return (Node *) choice;
}

static Node *
whole_row(Split *split, ReturnedKind kind, Oid type)
{
	RowExpr *row = makeNode(RowExpr);

	for (int i = 0; i < split->attributes->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(split->attributes, i);

		row->args = lappend(
			row->args, attribute->attisdropped
						   ? (Node *) makeNullConst(INT4OID, -1, InvalidOid)
						   : add_value(split->result, (Returned){kind, attribute->attnum},
									   (Node *) makeNullConst(attribute->atttypid,
															  attribute->atttypmod,
															  attribute->attcollation)));
	}
	row->row_typeid = type;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->location = -1;
	return kind == RETURNED_ATTRIBUTE ? (Node *) row
									  : null_unless_row_exists(split, kind, row);
}

static Node *
split_value(Node *value, void *context)
{
	Split *split = context;
	Var *column = (Var *) value;
	Returning *result = split->result;

	if (!IsA(value, Var))
		return add_value(result, (Returned){RETURNED_COMMAND}, value);
	if (column->varno != split->write->resultRelation)
		return add_value(
			result, (Returned){RETURNED_COLUMN, columns_add(&result->carried, value) + 1},
			value);
	if (column->varattno == InvalidAttrNumber)
		return whole_row(split, compat_returned_kind(column), column->vartype);
	return add_value(result, (Returned){compat_returned_kind(column), column->varattno},
					 value);
}

static bool
has_old_or_new_expression(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, has_old_or_new_expression, NULL, 0);
	return (node != NULL && compat_is_old_or_new_expression(node)) ||
		   expression_tree_walker(node, has_old_or_new_expression, NULL);
}

const Reason *
returning_split(const Query *write, TupleDesc attributes, Returning *result)
{
	if (has_old_or_new_expression((Node *) write->returningList, NULL))
		return reason_make(REASON_STATEMENT,
						   "it returns OLD or NEW of a column that a view computes");
	result->outputs = (List *) replace_own_values(
		(Node *) write->returningList, split_value, &(Split){write, attributes, result});
	return NULL;
}
