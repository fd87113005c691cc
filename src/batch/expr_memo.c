/*
 * expr_memo.c
 *	  Computes an expression of one column once for each of that column's values.
 *
 * A value is known by its datum: the pointer in a dictionary column, or the bits of a
 * by-value type such as date.  Only values that occur in the rows asked for are computed,
 * so the memo raises no error that PostgreSQL would not.  A memo that seldom knows the
 * answer is set aside for a while.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "batch/expr_node.h"

/* A full memo starts again, GROWTH times as large.  Its entries' numbers have 16 bits. */
#define MIN_ENTRIES (2 * BATCH_ROWS)
#define MAX_ENTRIES (32 * BATCH_ROWS)
#define GROWTH 4
#define MAX_BYTES (8 * BATCH_BYTES)

/* After so many rows were computed, each must have served MIN_USES on average. */
#define TRIAL_ROWS (16 * BATCH_ROWS)
#define MIN_USES 3

/* The number of batches for which a memo is set aside doubles with each failed trial. */
#define MIN_PAUSE 64
#define MAX_PAUSE 8192

typedef struct BatchMemo
{
	MemoryContext context;
	bool keys_are_values; /* the column's type is passed by value */

	/* What the keys stand for */
	uint64 dictionary;
	int scale; /* -1 unless the column is scaled */

	/* Entries count from 1, so that 0 is a free slot.  The last slot is for NULL. */
	int capacity;
	int nentries;
	uint16 *slots;
	Datum *keys;
	BatchColumn results;
	MemoryContext storage; /* of these arrays and what the results point to */
	Size bytes;
	bool is_spoiled; /* some entries have no result */

	int64 rows_asked;
	int64 rows_computed;
	int pause;
	int next_pause;
} BatchMemo;

/* These may have other values after a rescan. */
static bool
has_changing_input(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubPlan) ||
		(IsA(node, Param) && ((Param *) node)->paramkind != PARAM_EXTERN))
		return true;
	return expression_tree_walker(node, has_changing_input, context);
}

void
batch_memo_init(BatchExpr *expr, Expr *source)
{
	TupleDesc columns = expr->node->ss_ScanTupleSlot->tts_tupleDescriptor;
	ListCell *cell;

	if (expr->ncolumns != 1 || IsA(source, NullTest) ||
		has_changing_input((Node *) source, NULL))
		return;

	expr->memo = palloc0(sizeof(BatchMemo));
	expr->memo->context = CurrentMemoryContext;
	expr->memo->keys_are_values = TupleDescAttr(columns, expr->columns[0])->attbyval;
	expr->memo->next_pause = MIN_PAUSE;

	/* The operands will see each value only once. */
	foreach (cell, expr->operands)
		((BatchExpr *) lfirst(cell))->memo = NULL;
}

static void
start_again(BatchMemo *memo, const BatchExpr *expr, int capacity)
{
	MemoryContext caller;

	if (memo->storage == NULL)
		memo->storage =
			AllocSetContextCreate(memo->context, "batch memo", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(memo->storage);
	caller = MemoryContextSwitchTo(memo->storage);
	memo->slots = palloc0((2 * capacity + 1) * sizeof(uint16));
	memo->keys = palloc((capacity + 1) * sizeof(Datum));
	memo->results = (BatchColumn){
		.values = palloc((capacity + 1) * sizeof(Datum)),
		.isnull = palloc((capacity + 1) * sizeof(bool)),
		.dictionary = expr->type.by_value ? 0 : batch_new_dictionary(),
	};
	MemoryContextSwitchTo(caller);

	memo->capacity = capacity;
	memo->nentries = 0;
	memo->bytes = 0;
	memo->is_spoiled = false;
}

/* Returns false if the memo is not to be used for this batch. */
static bool
make_ready(BatchMemo *memo, const BatchExpr *expr, const BatchColumn *column)
{
	int scale = column->is_scaled ? column->scale : -1;
	bool has_values = memo->keys_are_values || column->is_scaled;
	uint64 dictionary = has_values ? 0 : column->dictionary;

	if (has_values ? !expr->is_costly : dictionary == 0)
		return false;
	if (memo->rows_computed >= TRIAL_ROWS)
	{
		if (memo->rows_asked < memo->rows_computed * MIN_USES)
		{
			memo->pause = memo->next_pause;
			memo->next_pause = Min(2 * memo->next_pause, MAX_PAUSE);
		}
		memo->rows_asked = memo->rows_computed = 0;
	}
	if (memo->pause > 0)
	{
		memo->pause--;
		return false;
	}

	if (memo->nentries + BATCH_ROWS > memo->capacity)
		start_again(memo, expr,
					Max(MIN_ENTRIES, Min(memo->capacity * GROWTH, MAX_ENTRIES)));
	else if (memo->is_spoiled || memo->bytes > MAX_BYTES || scale != memo->scale ||
			 dictionary != memo->dictionary)
		start_again(memo, expr, memo->capacity);
	memo->scale = scale;
	memo->dictionary = dictionary;
	return true;
}

/* Gives each row its entry.  Returns the number of new ones, and a position for each. */
static int
find_entries(BatchMemo *memo, const BatchColumn *column, const BatchRows *rows,
			 uint16 *restrict entries, uint16 *restrict novel)
{
	const BatchColumn input = *column;
	const uint16 *positions = rows->positions;
	uint32 nslots = 2 * memo->capacity;
	uint16 *restrict slots = memo->slots;
	Datum *restrict keys = memo->keys;
	int nnovel = 0;

	for (int i = 0, count = rows->count; i < count; i++)
	{
		Datum key = input.values[positions[i]];
		uint32 slot = (key * UINT64CONST(0x9E3779B97F4A7C15) >> 48) * nslots >> 16;

		if (input.has_nulls && input.isnull[positions[i]])
			slot = nslots;
		else
			while (unlikely(slots[slot] != 0 && keys[slots[slot]] != key))
				slot = (slot + 1) & (nslots - 1);
		if (unlikely(slots[slot] == 0))
		{
			novel[nnovel++] = positions[i];
			slots[slot] = memo->nentries + nnovel;
			keys[slots[slot]] = key;
		}
		entries[i] = slots[slot];
	}
	return nnovel;
}

/* Computes the new entries, or only the first of them if their values are large. */
static void
compute_entries(BatchMemo *memo, BatchExpr *expr, BatchRows novel)
{
	int wanted = novel.count;
	const BatchColumn *values = expr->evaluate(expr, &novel);
	MemoryContext caller;

	values = batch_expr_unscale(values, novel.count);
	caller = MemoryContextSwitchTo(memo->storage);
	for (int i = 0; i < novel.count && !memo->is_spoiled; i++)
	{
		Datum value = values->values[i];

		if (!values->isnull[i] && !expr->type.by_value)
		{
			value = datumCopy(value, false, expr->type.length);
			memo->bytes += datumGetSize(value, false, expr->type.length);
		}
		memo->nentries++;
		memo->results.values[memo->nentries] = value;
		memo->results.isnull[memo->nentries] = values->isnull[i];
		memo->results.has_nulls |= values->isnull[i];
		memo->is_spoiled = memo->bytes > MAX_BYTES;
	}
	MemoryContextSwitchTo(caller);
	memo->is_spoiled |= novel.count < wanted;
	memo->rows_computed += novel.count;
}

const BatchColumn *
batch_memo_eval(BatchExpr *expr, BatchRows *rows)
{
	BatchMemo *memo = expr->memo;
	const BatchColumn *column = &rows->batch->columns[expr->columns[0]];
	const Batch results = {.ncolumns = 1, .columns = &memo->results};
	BatchColumn *result;
	uint16 entries[BATCH_ROWS];
	uint16 novel[BATCH_ROWS];
	int nnovel;

	if (!make_ready(memo, expr, column))
		return expr->evaluate(expr, rows);

	nnovel = find_entries(memo, column, rows, entries, novel);
	if (nnovel > 0)
		compute_entries(memo, expr, (BatchRows){rows->batch, novel, nnovel});
	for (int i = 0; memo->is_spoiled && i < rows->count; i++)
	{
		if (entries[i] > memo->nentries)
			rows->count = i;
	}
	Assert(rows->count > 0);
	memo->rows_asked += rows->count;

	/* The node's own arrays serve, but its evaluator must not find a dictionary set. */
	result = palloc(sizeof(BatchColumn));
	*result = expr->result;
	return batch_gather(&(BatchRows){&results, entries, rows->count}, 0, result);
}
