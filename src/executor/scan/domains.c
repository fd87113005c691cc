/*
 * domains.c
 *	  Holds the gathered values to their domains, as postgres_fdw holds those it fetches.
 *
 * A shard need not have the constraints that its foreign table declares, and PostgreSQL
 * never checks a value again once it has a domain's type.  A column of a domain travels
 * as its base type, so it is checked here.  A domain within an array or a composite
 * travels as text, and the input function checks it.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "executor/scan/domains.h"

typedef struct DomainCheck
{
	int column;
	Oid domain;
	bool checks_nulls;
	void *cache; /* domain_check()'s */
} DomainCheck;

static bool
has_empty_groups(const Step *step)
{
	bool found = step_always_has_row(step) || step->kind == STEP_SHARED;
	ListCell *cell;

	foreach (cell, step->inputs)
		found |= has_empty_groups(lfirst(cell));
	return found;
}

/*
 * An outer join and a grouping set put NULL into a column whatever its domain says, and
 * such a NULL cannot be told from one that a shard holds.
 */
static bool
may_pad_with_nulls(const EState *estate, const StagePlan *plan)
{
	ListCell *cell;

	foreach (cell, estate->es_range_table)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_JOIN &&
			IS_OUTER_JOIN(lfirst_node(RangeTblEntry, cell)->jointype))
			return true;
	return has_empty_groups(&plan->root);
}

/* The kind of the relation whose column this is; 0 for any other expression. */
static char
kind_of_source(EState *estate, const Expr *expr)
{
	const RangeTblEntry *rte;

	if (!IsA(expr, Var) || IS_SPECIAL_VARNO(((const Var *) expr)->varno))
		return 0;
	rte = exec_rt_fetch(((const Var *) expr)->varno, estate);
	if (rte->rtekind != RTE_RELATION)
		return 0;

	/* A parent in an inheritance tree may have foreign children. */
	return rte->relkind == RELKIND_RELATION && has_subclass(rte->relid)
			   ? RELKIND_PARTITIONED_TABLE
			   : rte->relkind;
}

List *
domains_prepare(CustomScanState *node, const StagePlan *plan)
{
	EState *estate = node->ss.ps.state;
	List *checks = NIL;
	ListCell *cell;

	foreach (cell, ((CustomScan *) node->ss.ps.plan)->custom_scan_tlist)
	{
		Expr *column = lfirst_node(TargetEntry, cell)->expr;
		Oid type = exprType((Node *) column);
		DomainCheck *check;
		char source;

		if (get_typtype(type) != TYPTYPE_DOMAIN || !DomainHasConstraints(type))
			continue;

		/* The coordinator's own rows may be older than a constraint that is NOT VALID. */
		source = kind_of_source(estate, column);
		if (source == RELKIND_RELATION || source == RELKIND_MATVIEW)
			continue;
		check = palloc(sizeof(DomainCheck));
		*check = (DomainCheck){foreach_current_index(cell), type,
							   source != 0 && !may_pad_with_nulls(estate, plan)};
		checks = lappend(checks, check);
	}
	return checks;
}

void
domains_check(List *checks, const TupleTableSlot *row)
{
	ListCell *cell;

	foreach (cell, checks)
	{
		DomainCheck *check = lfirst(cell);
		bool isnull = row->tts_isnull[check->column];

		if (!isnull || check->checks_nulls)
			domain_check(row->tts_values[check->column], isnull, check->domain,
						 &check->cache, GetMemoryChunkContext(check));
	}
}
