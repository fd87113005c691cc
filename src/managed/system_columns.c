/*
 * system_columns.c
 *	  Replaces a sharded table's system columns by calls that give their right values.
 *
 * Rows of different shards have the same ctid, so the usual DELETE ... WHERE ctid IN
 * (...) would take rows that it was not meant to.  And postgres_fdw says 0 for xmin and
 * the rest of a row's header, so a check for concurrent changes would always pass.
 * The latter concerns shards that were made by hand too.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "foreign/foreign.h"
#include "parser/parsetree.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "base/extension.h"
#include "catalog/tables.h"
#include "catalog/workers.h"
#include "deparse/shippable.h"
#include "managed/system_columns.h"

/* The shard's remainder goes into the bits of a ctid that its page and its line leave. */
#define LINE_BITS 9
#define PAGE_BITS 29
#define BESIDE_LINE (16 - LINE_BITS)
#define BESIDE_PAGE (32 - PAGE_BITS)

PG_FUNCTION_INFO_V1(join_opt_row_id);

typedef struct Level
{
	const Query *query;
	bool is_returning; /* the walk is within this level's RETURNING */
	struct Level *outer;
} Level;

typedef struct Remainder
{
	Oid shard;
	uint32 value;
} Remainder;

static uint32
remainder_of(Oid shard, FmgrInfo *function)
{
	Remainder *known;
	HeapTuple class;
	bool is_null = true;
	Datum bound = 0;
	const PartitionBoundSpec *range;

	if (function->fn_extra == NULL)
		function->fn_extra = hash_create("join_opt remainders", 16,
										 &(HASHCTL){.keysize = sizeof(Oid),
													.entrysize = sizeof(Remainder),
													.hcxt = function->fn_mcxt},
										 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	known = hash_search(function->fn_extra, &shard, HASH_FIND, NULL);
	if (known != NULL)
		return known->value;

	class = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(shard));
	if (class != NULL)
		bound = SysCacheGetAttr(RELOID, class, Anum_pg_class_relpartbound, &is_null);
	if (is_null)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("relation %u is not a shard", shard));
	range = stringToNode(TextDatumGetCString(bound));
	known = hash_search(function->fn_extra, &shard, HASH_ENTER, NULL);
	known->value = (uint32) range->remainder;
	return known->value;
}

/* _row_id(shard oid, ctid tid) returns tid */
Datum
join_opt_row_id(PG_FUNCTION_ARGS)
{
	uint32 remainder = remainder_of(PG_GETARG_OID(0), fcinfo->flinfo);
	const ItemPointerData *own = (ItemPointerData *) PG_GETARG_POINTER(1);
	BlockNumber page = ItemPointerGetBlockNumberNoCheck(own);
	OffsetNumber line = ItemPointerGetOffsetNumberNoCheck(own);
	ItemPointer id = palloc(sizeof(ItemPointerData));

	if (page >> PAGE_BITS != 0 || line >> LINE_BITS != 0 ||
		remainder >> (BESIDE_LINE + BESIDE_PAGE) != 0)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("cannot give this row a ctid that is unique among all shards"),
				errhint("Name the row by its key."));
	ItemPointerSet(id, page | (remainder >> BESIDE_LINE) << PAGE_BITS,
				   (OffsetNumber) (line | remainder << LINE_BITS));
	PG_RETURN_POINTER(id);
}

static bool
is_system_column(const Node *node)
{
	return IsA(node, Var) && ((const Var *) node)->varattno < 0 &&
		   ((const Var *) node)->varattno != TableOidAttributeNumber;
}

static bool
has_system_column(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_system_column, NULL, 0);
	return is_system_column(node) ||
		   expression_tree_walker(node, has_system_column, NULL);
}

static Var *
sibling(const Var *column, AttrNumber attribute, Oid type)
{
	Var *result = copyObjectImpl(column);

	result->varattno = result->varattnosyn = attribute;
	result->vartype = type;
	return result;
}

/* The parser writes no call of an extension's function in this form, so it marks ours. */
static Node *
call(const char *name, Oid type, List *arguments, const Var *column)
{
	Var *shard = sibling(column, TableOidAttributeNumber, OIDOID);
	Var *ctid = sibling(column, SelfItemPointerAttributeNumber, TIDOID);

	return (Node *) makeFuncExpr(extension_function(name), type,
								 list_concat(arguments, list_make2(shard, ctid)),
								 InvalidOid, InvalidOid, COERCE_SQL_SYNTAX);
}

/* Returns how many of the tables that hold its rows are on workers, and the others. */
static int
count_shards(const RangeTblEntry *table, ArrayBuildState *others)
{
	int count = 0;
	ListCell *cell;

	foreach (cell, table->inh || table->relkind == RELKIND_PARTITIONED_TABLE
					   ? find_all_inheritors(table->relid, NoLock, NULL)
					   : list_make1_oid(table->relid))
	{
		Oid member = lfirst_oid(cell);
		char kind = get_rel_relkind(member);

		if (kind == RELKIND_FOREIGN_TABLE &&
			catalog_is_worker(GetForeignTable(member)->serverid))
			count++;
		else if (kind != RELKIND_PARTITIONED_TABLE)
			accumArrayResult(others, ObjectIdGetDatum(member), false, OIDOID,
							 CurrentMemoryContext);
	}
	return count;
}

/* CASE WHEN tableoid = ANY (tables) THEN column ELSE header END */
static Node *
unless_in(ArrayBuildState *tables, Var *column, Node *header)
{
	ScalarArrayOpExpr *test = makeNode(ScalarArrayOpExpr);
	CaseWhen *branch = makeNode(CaseWhen);
	CaseExpr *choice = makeNode(CaseExpr);

	test->opno = lookup_type_cache(OIDOID, TYPECACHE_EQ_OPR)->eq_opr;
	test->opfuncid = F_OIDEQ;
	test->useOr = true;
	test->args = list_make2(sibling(column, TableOidAttributeNumber, OIDOID),
							makeConst(OIDARRAYOID, -1, InvalidOid, -1,
									  makeArrayResult(tables, CurrentMemoryContext),
									  false, false));
	branch->expr = (Expr *) test;
	branch->result = (Expr *) column;
	choice->casetype = column->vartype;
	choice->args = list_make1(branch);
	choice->defresult = (Expr *) header;
	return (Node *) choice;
}

static bool
is_managed(const RangeTblEntry *table)
{
	return table->relkind == RELKIND_PARTITIONED_TABLE &&
		   (catalog_is_sharded(table->relid) ||
			list_member_oid(catalog_sharded_parents(), table->relid));
}

static Node *
replace_column(Var *column, const Level *level)
{
	RangeTblEntry *table;
	ArrayBuildState *others;
	Node *header;

	for (Index up = 0; up < column->varlevelsup; up++)
		level = level->outer;
	table = rt_fetch(column->varno, level->query->rtable);
	if (table->rtekind != RTE_RELATION)
		return (Node *) column;
	if (column->varattno == SelfItemPointerAttributeNumber)
		return is_managed(table) ? call("_row_id", TIDOID, NIL, column) : (Node *) column;
	others = initArrayResult(OIDOID, CurrentMemoryContext, true);
	if (count_shards(table, others) == 0)
		return (Node *) column;

	/*
	 * A write that runs on the workers returns the header itself, and any other raises an
	 * error.  But programs that lock optimistically want a new row's xmin from those too.
	 */
	if (level->is_returning && column->varno == level->query->resultRelation &&
		(column->varattno != MinTransactionIdAttributeNumber ||
		 (level->query->commandType != CMD_INSERT &&
		  level->query->commandType != CMD_UPDATE)))
		return (Node *) column;
	header = call(
		"_row_header", XIDOID,
		list_make2(makeConst(OIDOID, -1, InvalidOid, sizeof(Oid),
							 ObjectIdGetDatum(compat_entry_user(level->query, table)),
							 false, true),
				   makeConst(INT2OID, -1, InvalidOid, sizeof(int16),
							 Int16GetDatum(column->varattno), false, true)),
		column);
	if (column->vartype != XIDOID)
		header = (Node *) makeRelabelType((Expr *) header, column->vartype, -1,
										  InvalidOid, COERCE_IMPLICIT_CAST);
	return others->nelems > 0 ? unless_in(others, column, header) : header;
}

/* A plan that is out of date is made again from a query that has been here before. */
static bool
is_replacement(const Node *node)
{
	const FuncExpr *call = (const FuncExpr *) node;

	return IsA(node, FuncExpr) && call->funcformat == COERCE_SQL_SYNTAX &&
		   !is_built_in(call->funcid);
}

static Node *
replace(Node *node, void *level)
{
	if (node == NULL || is_replacement(node))
		return node;
	if (IsA(node, Query))
	{
		Query rest = *(Query *) node;
		Level own = {(Query *) node, false, level};
		Query *result;

		rest.returningList = NIL;
		result = query_tree_mutator(&rest, replace, &own, 0);
		own.is_returning = true;
		result->returningList = (List *) replace((Node *) own.query->returningList, &own);
		return (Node *) result;
	}
	if (is_system_column(node))
		return replace_column((Var *) node, level);
	return expression_tree_mutator(node, replace, level);
}

bool
system_columns_occur(Node *tree)
{
	return has_system_column(tree, NULL);
}

Query *
system_columns_replace(Query *query)
{
	return system_columns_occur((Node *) query) ? (Query *) replace((Node *) query, NULL)
												: query;
}
