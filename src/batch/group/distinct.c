/*
 * distinct.c
 *	  A node that marks the first row with each combination of keys.
 *
 * Its keys are those of a grouping and the argument of a DISTINCT aggregate, which then
 * takes only the marked rows.  They are the first columns of the input.  The scan tuple
 * is the input followed by the mark, and custom_private has the items of groups.h.
 * Every row comes out once, but a row that had to be spilled comes late.  If the plan
 * has a qual, that is the mark itself.
 *
 * Combinations of integers need no more than a bit each, if they lie close together.  So
 * from time to time all that are in the table move to a bitmap, which covers a box of key
 * ranges.  Only the rows outside that box go to the table.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "batch/group/group.h"
#include "batch/group/groups.h"

/* The keys may need this many bits for each combination seen, or this many in all. */
#define BITS_PER_COMBINATION 512
#define CACHED_BITS (1 << 19)

/* Moving this many combinations to a new bitmap takes as long as hashing one row. */
#define MOVES_PER_HASH 4

#define WORD_BITS 64

typedef struct Bitmap
{
	KeyBox box;
	uint64 *words; /* NULL while the box is empty */
	Size nwords;
} Bitmap;

typedef struct BatchDistinct
{
	Groups groups;
	Bitmap bitmap;
	uint64 nmarked; /* in this pass */
	Batch *result;
	BatchColumn marks;
	uint16 positions[BATCH_ROWS];
} BatchDistinct;

/* Sets a bit, and returns whether it was clear. */
static inline bool
set_bit(uint64 *words, uint32 place)
{
	uint64 bit = UINT64CONST(1) << (place % WORD_BITS);
	bool was_clear = (words[place / WORD_BITS] & bit) == 0;

	words[place / WORD_BITS] |= bit;
	return was_clear;
}

static void
add_keys(Bitmap *bitmap, const Batch *keys)
{
	uint32 places[BATCH_ROWS];

	box_locate(&bitmap->box, keys, places);
	for (int i = 0; i < keys->nrows; i++)
	{
		Assert(places[i] != BOX_OUTSIDE);
		set_bit(bitmap->words, places[i]);
	}
}

/* Copies the combinations of one bitmap to another.  keys is room to work in. */
static void
copy_bitmap(const Bitmap *from, Bitmap *to, Batch *keys)
{
	uint32 places[BATCH_ROWS];

	for (Size word = 0; word < from->nwords;)
	{
		CHECK_FOR_INTERRUPTS();
		keys->nrows = 0;
		for (; word < from->nwords && keys->nrows + WORD_BITS <= BATCH_ROWS; word++)
			for (uint64 bits = from->words[word]; bits != 0; bits &= bits - 1)
				places[keys->nrows++] = word * WORD_BITS + pg_rightmost_one_pos64(bits);
		box_keys_at(&from->box, places, keys);
		add_keys(to, keys);
	}
}

/* Empties the table into a larger bitmap, unless that would be too sparse or large. */
static void
grow_bitmap(BatchDistinct *distinct)
{
	Groups *groups = &distinct->groups;
	Bitmap *old = &distinct->bitmap;
	Bitmap grown = {old->box};
	double most_bits =
		Max((double) distinct->nmarked * BITS_PER_COMBINATION, CACHED_BITS);
	BatchRowId cursor = 0;
	const Batch *keys;

	groups->nhashed = 0;
	while ((keys = groups_read_keys(groups, &groups->nmeasured)) != NULL)
		box_include(&groups->needed, keys);

	/* The bitmap may get twice these bits, which is a quarter of the memory. */
	if (!box_grow(&grown.box, &groups->needed,
				  Min(most_bits, (double) groups->table->limit)))
		return;

	grown.nwords = (Size) box_size(&grown.box) / WORD_BITS + 1;
	grown.words = palloc0(grown.nwords * sizeof(uint64));
	while ((keys = groups_read_keys(groups, &cursor)) != NULL)
		add_keys(&grown, keys);
	copy_bitmap(old, &grown, groups->stored);
	if (old->words != NULL)
		pfree(old->words);
	*old = grown;

	/* Any bit of the box may come to be set, so the next box must hold all of it. */
	groups_clear(groups);
	groups->needed = grown.box;
	groups->held = grown.nwords * sizeof(uint64);
}

static void
drop_bitmap(BatchDistinct *distinct)
{
	if (distinct->bitmap.words != NULL)
		pfree(distinct->bitmap.words);
	distinct->bitmap = (Bitmap){distinct->groups.box};
	distinct->nmarked = 0;
}

/* Marks the rows within the box, and returns the others. */
static BatchRows
mark_in_bitmap(BatchDistinct *distinct, const Batch *batch, uint16 *outside)
{
	BatchRows rest = {batch, outside, 0};
	uint64 *words = distinct->bitmap.words;
	Datum *marks = distinct->marks.values;
	uint32 places[BATCH_ROWS];
	int nmarked = 0;

	if (words == NULL)
		return batch_all_rows(batch);
	box_locate(&distinct->bitmap.box, batch, places);
	for (int i = 0; i < batch->nrows; i++)
	{
		if (unlikely(places[i] == BOX_OUTSIDE))
			outside[rest.count++] = i;
		else
		{
			marks[i] = BoolGetDatum(set_bit(words, places[i]));
			nmarked += DatumGetBool(marks[i]);
		}
	}
	distinct->nmarked += nmarked;
	return rest;
}

/* Marks the rows that made a new group.  Sets is_spilled[] for those without a group. */
static void
mark_in_table(BatchDistinct *distinct, const BatchRows *rows, bool *is_spilled)
{
	Groups *groups = &distinct->groups;
	BatchRowId nold = groups->table->nrows;
	bool is_marked[BATCH_ROWS + 1] = {true}; /* for all old groups, and each new one */

	groups_assign_hashed(groups, rows);
	for (int i = 0; i < rows->count; i++)
	{
		int position = rows->positions[i];
		BatchRowId id = groups->ids[position];
		bool *marked = &is_marked[id > nold ? id - nold : 0];

		distinct->marks.values[position] = BoolGetDatum(!*marked);
		*marked = true;
		is_spilled[position] = id == 0;
	}
	distinct->nmarked += groups->table->nrows - nold;
}

/* Marks a batch, and says in node.passed which of its rows are returned now. */
static void
mark_batch(BatchDistinct *distinct, const Batch *batch)
{
	uint16 *positions = distinct->positions;
	Groups *groups = &distinct->groups;
	bool is_spilled[BATCH_ROWS] = {0};
	bool marked_only = groups->node.css.ss.ps.plan->qual != NIL;
	BatchRows *passed = &groups->node.passed;
	BatchRows outside;

	if (groups->may_box && !groups->full &&
		groups->nhashed * MOVES_PER_HASH > distinct->nmarked)
		grow_bitmap(distinct);
	outside = mark_in_bitmap(distinct, batch, positions);
	mark_in_table(distinct, &outside, is_spilled);

	distinct->result->nrows = batch->nrows;
	memcpy(distinct->result->columns, batch->columns,
		   batch->ncolumns * sizeof(BatchColumn));
	distinct->result->columns[batch->ncolumns] = distinct->marks;
	*passed = batch_all_rows(distinct->result);
	if (!marked_only && !groups->full)
		return;

	*passed = (BatchRows){distinct->result, positions, 0};
	for (int i = 0; i < batch->nrows; i++)
	{
		positions[passed->count] = i;
		passed->count +=
			marked_only ? DatumGetBool(distinct->marks.values[i]) : !is_spilled[i];
	}
}

static Batch *
distinct_produce(BatchNode *node)
{
	BatchDistinct *distinct = (BatchDistinct *) node;
	const Batch *batch;

	while ((batch = groups_read(&distinct->groups)) == NULL)
	{
		if (!groups_next_pass(&distinct->groups))
			return NULL;
		drop_bitmap(distinct);
	}
	mark_batch(distinct, batch);
	return distinct->result;
}

static void
distinct_begin(CustomScanState *node, EState *estate, int eflags)
{
	BatchDistinct *distinct = (BatchDistinct *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;

	groups_begin(&distinct->groups, eflags,
				 list_length(list_nth(plan->custom_private, GROUPS_OPERATORS)), 0);
	drop_bitmap(distinct);
	distinct->result = batch_create_view(list_length(plan->custom_scan_tlist));
	batch_column_init(&distinct->marks);
	distinct->groups.node.filters_itself = true;
	batch_node_begin(&distinct->groups.node, distinct_produce);
}

static void
distinct_rescan(CustomScanState *node)
{
	BatchDistinct *distinct = (BatchDistinct *) node;

	batch_node_rescan(&distinct->groups.node);
	groups_discard(&distinct->groups);
	drop_bitmap(distinct);
	batch_source_rescan(distinct->groups.source);
}

static const CustomExecMethods distinct_exec_methods = {
	.CustomName = "BatchDistinct",
	.BeginCustomScan = distinct_begin,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = groups_end,
	.ReScanCustomScan = distinct_rescan,
	GROUPS_USAGE_METHODS,
};

static Node *
distinct_create(CustomScan *plan)
{
	return batch_node_create(sizeof(BatchDistinct), &distinct_exec_methods);
}

const CustomScanMethods batch_distinct_methods = {"BatchDistinct", distinct_create};
