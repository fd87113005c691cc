/*
 * join_sieve.c
 *	  Lets a join's keys filter the scans that feed its probe side.
 *
 * A row that will find no match is then dropped before its other columns are read, and
 * before any join in between has worked on it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "batch/group/group.h"
#include "batch/group/groups.h"
#include "batch/join/join.h"
#include "batch/plan.h"
#include "batch/rewrite.h"
#include "batch/sieve.h"
#include "batch/value.h"

/* A bit for every key in the span is exact, and worth this much room. */
#define EXACT_BITS_PER_KEY 512
#define EXACT_BITS_ALWAYS (UINT64CONST(1) << 20)
#define MAX_BITS (UINT64CONST(1) << 26)

#define HASHED_BITS_PER_KEY 16

typedef struct JoinSieve
{
	BatchSieve sieve;
	int key;
	int length;
} JoinSieve;

/* Follows a column down to the scans that it comes from.  False if there are none. */
static bool
offer(PlanState *node, int column, const BatchSieve *sieve)
{
	Expr *expr;
	int source;

	check_stack_depth();
	if (IsA(node, AppendState))
	{
		bool is_taken = false;

		for (int i = 0; i < ((AppendState *) node)->as_nplans; i++)
			is_taken |= offer(((AppendState *) node)->appendplans[i], column, sieve);
		return is_taken;
	}
	if (!IsA(node, CustomScanState))
		return false;
	expr = batch_expr_unlabel(
		list_nth_node(TargetEntry, node->plan->targetlist, column)->expr);
	if (!IsA(expr, Var))
		return false;

	source = ((Var *) expr)->varattno - 1;
	if (((CustomScan *) node->plan)->methods == &batch_project_methods)
		return offer(outerPlanState(node), source, sieve);

	/* A group's key is the same column of its input, and rows with other keys are no part
	 * of it. */
	if (((CustomScan *) node->plan)->methods == &batch_group_methods)
	{
		List *keys =
			list_nth(((CustomScan *) node->plan)->custom_private, GROUPS_OPERATORS);

		if (source >= list_length(keys) || !offer(outerPlanState(node), source, sieve))
			return false;
		batch_group_note_sieve(node);
		return true;
	}
	if (batch_is_join(node))
	{
		const BatchJoin *join = (BatchJoin *) node;

		/* There, a probe row that is missing would change what the build rows give. */
		return !(join->rules & (EMIT_LONE_BUILD | MATCH_BUILD_ONCE)) &&
			   source < join->inputs[BATCH_PROBE].layout.ncolumns &&
			   offer(outerPlanState(node), source, sieve);
	}
	return batch_scan_add_sieve(node, source, sieve);
}

void
batch_join_offer_sieves(BatchJoin *join, List *operators, List *collations)
{
	/* A table that changes with a parameter would leave its old keys in the sieve. */
	if ((join->rules & EMIT_LONE_PROBE) ||
		!bms_is_empty(innerPlan(join->node.css.ss.ps.plan)->extParam))
		return;

	for (int i = 0; i < list_length(operators); i++)
	{
		BatchKeys *key = batch_keys_create(
			list_make1_oid(list_nth_oid(operators, i)),
			list_make1_oid(list_nth_oid(collations, i)),
			(BatchLayout){1, &join->inputs[BATCH_PROBE].layout.types[i]},
			(BatchLayout){1, &join->inputs[BATCH_BUILD].layout.types[i]});
		JoinSieve *sieve = palloc0(sizeof(JoinSieve));

		sieve->key = i;
		sieve->length = batch_keys_word_length(key, BATCH_BUILD);
		if (sieve->length > 0 && offer(outerPlanState(join), i, &sieve->sieve))
			join->sieves = lappend(join->sieves, sieve);
	}
}

/* Reads the next keys of the table as signed words, and returns how many. */
static int
read_keys(BatchJoin *join, const JoinSieve *sieve, BatchRowId *cursor, int64 *keys)
{
	BatchColumn *column =
		&join->buffers->columns[join->inputs[BATCH_PROBE].layout.ncolumns + sieve->key];

	if (!batch_table_scan(join->table, cursor, &join->pairs))
		return 0;
	batch_table_fetch(join->table, &join->pairs, sieve->key, column);
	for (int i = 0; i < join->pairs.count; i++)
		keys[i] = batch_value_word(column->values[i], sieve->length);
	return join->pairs.count;
}

static void
fill_sieve(BatchJoin *join, JoinSieve *own)
{
	BatchSieve *sieve = &own->sieve;
	uint64 nkeys = join->table->nrows;
	int64 keys[BATCH_ROWS];
	int64 greatest = PG_INT64_MIN;
	BatchRowId cursor = 0;
	uint64 nbits;

	/* It takes at most an eighth as much memory as the table may. */
	uint64 most_bits = pg_prevpower2_64(Min(join->table->limit, MAX_BITS));

	sieve->least = PG_INT64_MAX;
	for (int count; (count = read_keys(join, own, &cursor, keys)) > 0;)
	{
		for (int i = 0; i < count; i++)
		{
			sieve->least = Min(sieve->least, keys[i]);
			greatest = Max(greatest, keys[i]);
		}
	}
	sieve->span = (uint64) greatest - sieve->least;

	nbits = sieve->span + 2;
	sieve->shift = 0;
	if (sieve->span >= Min(Max(nkeys * EXACT_BITS_PER_KEY, EXACT_BITS_ALWAYS), most_bits))
	{
		nbits = Min(pg_nextpower2_64(Max(nkeys, 1024) * HASHED_BITS_PER_KEY), most_bits);
		sieve->shift = 64 - pg_leftmost_one_pos64(nbits);
	}
	sieve->bits = palloc0((nbits / 64 + 1) * sizeof(uint64));

	cursor = 0;
	for (int count; (count = read_keys(join, own, &cursor, keys)) > 0;)
	{
		for (int i = 0; i < count; i++)
		{
			uint64 place = batch_sieve_place(sieve, (uint64) keys[i] - sieve->least,
											 sieve->shift != 0);

			sieve->bits[place / 64] |= UINT64CONST(1) << (place % 64);
		}
	}
}

void
batch_join_fill_sieves(BatchJoin *join)
{
	ListCell *cell;

	Assert(join->resident);
	foreach (cell, join->sieves)
	{
		if (join->table->nrows > 0)
			fill_sieve(join, lfirst(cell));
	}
}

void
batch_join_clear_sieves(BatchJoin *join)
{
	ListCell *cell;

	foreach (cell, join->sieves)
	{
		BatchSieve *sieve = &((JoinSieve *) lfirst(cell))->sieve;

		if (sieve->bits != NULL)
			pfree(sieve->bits);
		sieve->bits = NULL;
	}
}
