/*
 * onlookers.c
 *	  Finds the functions that could notice that rows are written late, and in bulk.
 *
 * Only a volatile function sees what its caller's statement has written, as one that
 * returns max(id) + 1 expects to.  Those in C, such as UUID makers, run no queries.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "deparse/shippable.h"
#include "write/onlookers.h"

static bool
may_look(Oid function, void *volatility)
{
	HeapTuple row;
	Form_pg_proc facts;
	bool result;

	if (is_built_in(function))
		return false;
	row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for function %u", function);
	facts = (Form_pg_proc) GETSTRUCT(row);
	result = facts->provolatile == *(char *) volatility &&
			 facts->prolang != ClanguageId && facts->prolang != INTERNALlanguageId;
	ReleaseSysCache(row);
	return result;
}

static bool
calls_onlooker(Node *node, void *volatility)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, calls_onlooker, volatility, 0);
	return check_functions_in_node(node, may_look, volatility) ||
		   expression_tree_walker(node, calls_onlooker, volatility);
}

bool
function_may_look(Node *tree)
{
	return calls_onlooker(tree, &(char){PROVOLATILE_VOLATILE});
}

bool
calls_stable_function(Node *tree)
{
	return calls_onlooker(tree, &(char){PROVOLATILE_STABLE});
}

/* A plan has no field for an extension, so the notes are that it depends on catalogs. */
void
note_functions(PlannedStmt *plan, bool has_stable, bool has_volatile)
{
	if (has_stable)
		plan->relationOids = lcons_oid(ProcedureRelationId, plan->relationOids);
	if (has_volatile)
		plan->relationOids = lappend_oid(plan->relationOids, LanguageRelationId);
}

bool
stable_function_may_look(const PlannedStmt *plan)
{
	return plan != NULL && plan->relationOids != NIL &&
		   linitial_oid(plan->relationOids) == ProcedureRelationId;
}

bool
volatile_function_may_look(const PlannedStmt *plan)
{
	return plan != NULL && plan->relationOids != NIL &&
		   llast_oid(plan->relationOids) == LanguageRelationId;
}

static bool
has_trigger(Relation table, char volatility)
{
	const TriggerDesc *triggers = table->trigdesc;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		if (may_look(triggers->triggers[i].tgfoid, &volatility))
			return true;
	return false;
}

bool
trigger_may_look(Oid table)
{
	Relation relation = table_open(table, NoLock);
	bool result = has_trigger(relation, PROVOLATILE_VOLATILE);

	table_close(relation, NoLock);
	return result;
}

bool
table_calls_stable_function(Oid table, bool with_defaults)
{
	Relation relation = table_open(table, NoLock);
	const TriggerDesc *triggers = relation->trigdesc;
	const TupleConstr *rules = RelationGetDescr(relation)->constr;
	bool result = has_trigger(relation, PROVOLATILE_STABLE);

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		if (triggers->triggers[i].tgqual != NULL)
			result |= calls_stable_function(stringToNode(triggers->triggers[i].tgqual));
	for (int i = 0; rules != NULL && with_defaults && i < rules->num_defval; i++)
		result |= calls_stable_function(stringToNode(rules->defval[i].adbin));
	table_close(relation, NoLock);
	return result;
}
