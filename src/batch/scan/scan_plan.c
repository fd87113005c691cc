/*
 * scan_plan.c
 *	  Turns a SeqScan into a batch scan.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/tableam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "access/table.h"
#include "catalog/pg_type.h"

#include "batch/plan.h"

/* Returns the table's columns, and then its ctid. */
static List *
columns_and_ctid(TupleDesc table)
{
	List *columns = NIL;

	for (int i = 0; i < table->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(table, i);

		columns = batch_plan_append_target(
			columns, (Expr *) (column->attisdropped
								   ? makeNullConst(INT4OID, -1, InvalidOid)
								   : makeNullConst(column->atttypid, column->atttypmod,
												   column->attcollation)));
	}
	return batch_plan_append_target(columns,
									(Expr *) makeNullConst(TIDOID, -1, InvalidOid));
}

static Node *
read_columns_and_ctid(Node *node, void *ctid_column)
{
	const Var *column = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, read_columns_and_ctid, ctid_column);
	if (column->varattno == SelfItemPointerAttributeNumber)
		return (Node *) batch_plan_column(*(int *) ctid_column, node);
	return column->varattno > 0 ? (Node *) batch_plan_column(column->varattno - 1, node)
								: node;
}

Plan *
batch_plan_scan(BatchRewrite *rewrite, Plan *plan)
{
	Index scanrelid = ((Scan *) plan)->scanrelid;
	Relation relation =
		table_open(rt_fetch(scanrelid, rewrite->stmt->rtable)->relid, NoLock);
	bool is_heap = relation->rd_tableam == GetHeapamTableAmRoutine();
	int ncolumns = RelationGetNumberOfAttributes(relation);
	List *outputs = plan->targetlist;
	List *columns = NIL;
	CustomScan *node;

	/* An UPDATE or a DELETE finds its rows again by their ctids. */
	if (!batch_plan_supports((Node *) outputs))
	{
		columns = columns_and_ctid(RelationGetDescr(relation));
		outputs = (List *) read_columns_and_ctid((Node *) outputs, &ncolumns);
	}
	table_close(relation, NoLock);
	if (!is_heap || !batch_plan_supports((Node *) list_make2(outputs, plan->qual)))
		return plan;

	node = batch_plan_create(plan, &batch_scan_methods);
	node->scan.plan.targetlist = outputs;
	node->custom_scan_tlist = columns;
	node->custom_private = list_make1(makeInteger(rewrite->uses_cache));
	node->scan.scanrelid = scanrelid;
	node->custom_relids = bms_make_singleton((int) scanrelid);
	return &node->scan.plan;
}
