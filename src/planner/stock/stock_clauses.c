/*
 * stock_clauses.c
 *	  Adds TABLESAMPLE and the exact locking clause to the SQL that postgres_fdw writes.
 *
 * By itself it reads a sampled shard whole, waits where it was told to skip or to fail,
 * and takes a stronger lock than it was asked for.
 */
#include "postgres.h"

#include "access/tsmapi.h"
#include "common/pg_prng.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/extension.h"
#include "base/row_locks.h"
#include "catalog/tables.h"
#include "planner/core/attempt.h"
#include "planner/stock/stock_clauses.h"
#include "write/onlookers.h"

PG_FUNCTION_INFO_V1(join_opt_sample_seed);

static PlanRowMark *
lock_of(PlannerInfo *root, Index table)
{
	PlanRowMark *mark = get_plan_rowmark(root->rowMarks, table);

	return mark != NULL && mark->strength != LCS_NONE ? mark : NULL;
}

/*
 * postgres_fdw locks a write's rows as it fetches them, which silently leaves out those
 * that a trigger or function has changed by then.  The write must come to them, and fail.
 * It needs no lock, since a worker refuses to change a row that is newer than its
 * snapshot.
 */
static bool
must_not_lock(PlannerInfo *root, Index table)
{
	CmdType command = root->parse->commandType;

	return (command == CMD_UPDATE || command == CMD_DELETE) &&
		   bms_is_member((int) table, root->all_result_relids) &&
		   (attempt_has_onlooker() ||
			trigger_may_look(planner_rt_fetch(table, root)->relid));
}

bool
stock_clauses_need_own_scan(PlannerInfo *root, Relids tables)
{
	foreach_member (table, tables)
		if (planner_rt_fetch(table, root)->tablesample != NULL ||
			must_not_lock(root, table) ||
			(lock_of(root, table) != NULL &&
			 lock_of(root, table)->waitPolicy != LockWaitBlock))
			return true;
	return false;
}

/*
 * A scan locks all that it fetches, also the rows that a LIMIT then drops.  The first
 * reader of a queue would thus hide it from all others.  So for SKIP LOCKED and NOWAIT
 * the rows are locked as they are returned, by their ctid, which a managed shard is sure
 * to have.  If another table were locked too, PostgreSQL might want to see them again.
 */
void
stock_clauses_choose_lock(PlannerInfo *root, const RelOptInfo *shard, Oid table)
{
	PlanRowMark *mark = lock_of(root, shard->relid);

	if (mark == NULL || mark->waitPolicy == LockWaitBlock || mark->prti == mark->rti ||
		list_length(root->parse->rowMarks) > 1 || !catalog_is_managed_shard(table))
		return;
	mark->markType = get_plan_rowmark(root->rowMarks, mark->prti)->markType;
	mark->allMarkTypes = 1 << mark->markType;
	Assert(RowMarkRequiresRowShareLock(mark->markType));
}

void
stock_clauses_size_sample(PlannerInfo *root, RelOptInfo *shard)
{
	const TableSampleClause *sample = planner_rt_fetch(shard->relid, root)->tablesample;

	if (sample == NULL)
		return;

	/* Other methods take so many rows, or so much time, which each shard would repeat. */
	if (sample->tsmhandler != F_SYSTEM && sample->tsmhandler != F_BERNOULLI)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot sample a sharded table by method \"%s\"",
					   get_func_name(sample->tsmhandler)),
				errhint("Use SYSTEM or BERNOULLI."));
	if (shard->tuples > 0)
		GetTsmRoutine(sample->tsmhandler)
			->SampleScanGetSampleSize(root, shard, sample->args, &shard->pages,
									  &shard->tuples);
}

/* _sample_seed() returns double precision */
Datum
join_opt_sample_seed(PG_FUNCTION_ARGS)
{
	double *seed = fcinfo->flinfo->fn_extra;

	if (seed == NULL)
	{
		seed = fcinfo->flinfo->fn_extra =
			MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(double));
		*seed = pg_prng_uint32(&pg_global_prng_state);
	}
	PG_RETURN_FLOAT8(*seed);
}

/* Finds a word that is not within a quoted name, or else the end. */
static const char *
find_unquoted(const char *sql, const char *word)
{
	bool is_quoted = false;

	for (; *sql != '\0' && (is_quoted || strncmp(sql, word, strlen(word)) != 0); sql++)
		is_quoted ^= *sql == '"';
	return sql;
}

/*
 * The arguments become parameters.  The worker always gets a seed, or a rescan would take
 * another sample, and each shard its own, or all would choose the same positions.
 */
static char *
with_sample(const char *sql, const RangeTblEntry *shard, ForeignScan *scan)
{
	const TableSampleClause *sample = shard->tablesample;
	const char *from = find_unquoted(sql, " FROM ");
	const char *rest;
	Expr *seed =
		sample->repeatable != NULL
			? copyObject(sample->repeatable)
			: (Expr *) makeFuncExpr(extension_function("_sample_seed"), FLOAT8OID, NIL,
									InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);

	if (*from == '\0')
		elog(ERROR, "postgres_fdw's query is not written as join_opt expects");
	rest = find_unquoted(from + strlen(" FROM "), " ");
	scan->fdw_exprs = list_concat(
		scan->fdw_exprs, list_make2(copyObjectImpl(linitial(sample->args)), seed));
	return psprintf(
		"%.*s TABLESAMPLE %s ($%d::real) REPEATABLE ($%d::double precision + %u * pi())%s",
		(int) (rest - sql), sql, sample->tsmhandler == F_SYSTEM ? "SYSTEM" : "BERNOULLI",
		list_length(scan->fdw_exprs) - 1, list_length(scan->fdw_exprs), shard->relid,
		rest);
}

static char *
with_lock(const char *sql, const char *usual, const char *wanted)
{
	int length = (int) strlen(sql) - (int) strlen(usual);

	if (length < 0 || strcmp(sql + length, usual) != 0)
		elog(ERROR, "postgres_fdw's query is not written as join_opt expects");
	return psprintf("%.*s%s", length, sql, wanted);
}

void
stock_clauses_add(PlannerInfo *root, const RelOptInfo *shard, ForeignScan *scan)
{
	const RangeTblEntry *entry = planner_rt_fetch(shard->relid, root);
	const PlanRowMark *mark = lock_of(root, shard->relid);
	String *query = linitial_node(String, scan->fdw_private);

	if (entry->tablesample != NULL)
		query->sval = with_sample(query->sval, entry, scan);
	if (mark != NULL)
		query->sval = with_lock(
			query->sval, mark->strength <= LCS_FORSHARE ? " FOR SHARE" : " FOR UPDATE",
			mark->markType == ROW_MARK_COPY
				? row_lock_sql(mark->strength, mark->waitPolicy)
				: "");
	else if (must_not_lock(root, shard->relid))
		query->sval = with_lock(query->sval, " FOR UPDATE", "");
}
