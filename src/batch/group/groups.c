/*
 * groups.c
 *	  Finds the group of each input row, in as many passes as memory requires.
 *
 * Integer keys that lie close together index an array.  The array covers a box of key
 * ranges, and the groups outside it are in the hash table's directory, so each group is
 * in exactly one of the two.  When enough rows have missed the box to pay for it, the box
 * grows to hold all groups, if they are dense enough.  Without a box, a memo comes first.
 *
 * Once the table is full, the groups in it carry on, and the rows of all other groups are
 * partitioned into files.  Each file is later read in a pass of its own.  So a group is
 * never split, and no state is ever written out.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "batch/group/groups.h"

/* The keys may need this many places for each group, or this many in all. */
#define PLACES_PER_GROUP 32
#define CACHED_PLACES 16384

/* Moving this many groups to a new box takes about as long as hashing one row. */
#define MOVES_PER_HASH 16

typedef struct Pass
{
	BatchFile file;
	int level; /* how often these rows have been partitioned */
} Pass;

static void
count_external(Groups *groups)
{
	groups->table->external = groups->held + groups->nplaces * sizeof(BatchRowId);
}

void
groups_clear(Groups *groups)
{
	batch_table_note_peak(groups->table);
	batch_table_reset(groups->table);
	if (groups->keys != NULL)
		memo_reset(groups->memo);
	if (groups->may_box)
		groups->box = groups->needed =
			box_make_empty(groups->nkeys, groups->table->layout.types);
	groups->places = NULL;
	groups->nplaces = 0;
	groups->nmeasured = 0;
	groups->nhashed = 0;
	groups->held = 0;
	groups->full = false;
}

void
groups_begin(Groups *groups, int eflags, int nstored, Size extra_size)
{
	PlanState *state = &groups->node.css.ss.ps;
	List *private = ((CustomScan *) state->plan)->custom_private;
	List *operators = list_nth(private, GROUPS_OPERATORS);
	BatchLayout input;
	BatchLayout stored;

	outerPlanState(state) =
		ExecInitNode(outerPlan(state->plan), state->state, eflags & ~EXEC_FLAG_REWIND);
	groups->source = batch_source_create(outerPlanState(state));
	batch_source_accept_scaled(groups->source, nstored);
	input = batch_layout(ExecGetResultType(outerPlanState(state)));
	stored = (BatchLayout){nstored, input.types};
	groups->table =
		batch_table_create(stored, extra_size, &groups->node.usage.peak_bytes);
	groups->nkeys = list_length(operators);
	if (operators != NIL)
	{
		groups->keys = batch_keys_create(operators, list_nth(private, GROUPS_COLLATIONS),
										 input, stored);
		groups->memo = memo_create(groups->nkeys, input.types, groups->table->limit / 8);
		groups->spill = batch_spill_create(input, &groups->node.usage.spilled_bytes);
		groups->may_box = groups->nkeys <= BOX_MAX_KEYS;
		for (int k = 0; k < groups->nkeys; k++)
			groups->may_box &= batch_keys_is_word(groups->keys, k);
	}
	if (groups->may_box)
		groups->stored = batch_create(groups->nkeys);
	groups_discard(groups);
}

Batch *
groups_read(Groups *groups)
{
	CHECK_FOR_INTERRUPTS();
	count_external(groups);
	return groups->file.file != NULL ? batch_spill_read(groups->spill)
									 : batch_source_next(groups->source);
}

/*
 * Assigns the rows in groups->pairs whose keys match, and leaves in *rows those that
 * still have no group.
 */
static void
assign_pairs(Groups *groups, BatchRows *rows, uint16 *positions)
{
	BatchPairs *pairs = &groups->pairs;
	int count = 0;

	batch_keys_match(groups->keys, rows->batch, groups->table, pairs);
	for (int i = 0; i < pairs->count; i++)
		groups->ids[pairs->positions[i]] = pairs->rows[i];
	for (int i = 0; pairs->count < rows->count && i < rows->count; i++)
	{
		positions[count] = rows->positions[i];
		count += groups->ids[positions[count]] == 0;
	}
	*rows = (BatchRows){rows->batch, positions, count};
}

/* Finds or adds the group of one row.  Returns 0 if there is no room for it. */
static BatchRowId
resolve_row(Groups *groups, const Batch *batch, int position)
{
	BatchTable *table = groups->table;
	uint32 hash = groups->hashes[position];
	BatchRowId id = batch_table_find_one(table, hash);

	for (; id != 0; id = batch_table_row(table, id)->next)
	{
		groups->pairs.count = 0;
		batch_pairs_add(&groups->pairs, position, id);
		batch_keys_match(groups->keys, batch, table, &groups->pairs);
		if (groups->pairs.count > 0)
			return id;
	}
	if (!groups->full)
		id = batch_table_insert(table, batch, position, hash);
	groups->full |= id == 0;
	return id;
}

void
groups_assign_hashed(Groups *groups, const BatchRows *rows)
{
	BatchRows rest = *rows;
	uint16 positions[BATCH_ROWS] = {0};
	int nhomeless = 0;

	if (rows->count == 0)
		return;
	groups->nhashed += rows->count;
	for (int i = 0; i < rows->count; i++)
		groups->ids[rows->positions[i]] = 0;

	/* Nearly every row belongs to the first group with its hash, or to a new one. */
	batch_keys_hash(groups->keys, BATCH_PROBE, rows->batch, groups->hashes);
	batch_table_find(groups->table, &rest, groups->hashes, &groups->pairs);
	assign_pairs(groups, &rest, positions);
	if (rest.count > 0 && !groups->full)
	{
		BatchRows refused = rest;

		batch_table_find_or_insert(groups->table, &refused, groups->hashes,
								   &groups->pairs);
		groups->full = refused.count > 0;
		assign_pairs(groups, &rest, positions);
	}

	for (int i = 0; i < rest.count; i++)
	{
		int position = positions[i];

		groups->ids[position] = resolve_row(groups, rows->batch, position);
		if (groups->ids[position] == 0)
			positions[nhomeless++] = position;
	}
	if (nhomeless > 0)
		batch_spill_partition(groups->spill, &groups->partitions,
							  &(BatchRows){rows->batch, positions, nhomeless},
							  groups->hashes);
}

static void
assign_in_box(Groups *groups, const Batch *batch)
{
	BatchRowId *restrict ids = groups->ids;
	uint32 places[BATCH_ROWS];
	uint16 positions[BATCH_ROWS];
	BatchRows rest = {batch, positions, 0};
	uint32 last = groups->nplaces - 1;
	int nrows = batch->nrows;
	bool any_missing = false;

	/* The places are loaded in a loop of their own, so that no load waits for another. */
	box_locate(&groups->box, batch, places);
	for (int i = 0; i < nrows; i++)
	{
		ids[i] = groups->places[Min(places[i], last)];
		any_missing |= ids[i] == 0;
	}

	for (int i = 0; any_missing && i < nrows; i++)
	{
		if (ids[i] != 0)
			continue;
		if (places[i] != BOX_OUTSIDE && !groups->full && groups->places[places[i]] == 0)
		{
			groups->places[places[i]] = batch_table_add(groups->table, batch, i);
			groups->full = groups->places[places[i]] == 0;
		}
		ids[i] = groups->places[Min(places[i], last)];
		if (ids[i] == 0)
			positions[rest.count++] = i;
	}

	/* A row within the box is left only if the table is full, and will be spilled. */
	groups_assign_hashed(groups, &rest);
}

const Batch *
groups_read_keys(Groups *groups, BatchRowId *cursor)
{
	if (!batch_table_scan(groups->table, cursor, &groups->pairs))
		return NULL;
	groups->stored->nrows = groups->pairs.count;
	for (int k = 0; k < groups->nkeys; k++)
		batch_table_fetch(groups->table, &groups->pairs, k, &groups->stored->columns[k]);
	return groups->stored;
}

/* Moves all groups to a box that holds them, unless it would be too sparse or large. */
static void
grow_box(Groups *groups)
{
	BatchTable *table = groups->table;
	double spare_bytes =
		(double) table->limit / 2 - (double) (table->used + groups->held);
	double most_places = Max((double) table->nrows * PLACES_PER_GROUP, CACHED_PLACES);
	BatchRowId cursor = 0;
	const Batch *keys;

	groups->nhashed = 0;
	while ((keys = groups_read_keys(groups, &groups->nmeasured)) != NULL)
		box_include(&groups->needed, keys);
	if (!box_grow(&groups->box, &groups->needed,
				  Min(most_places, spare_bytes / (2 * sizeof(BatchRowId)))))
		return;

	batch_table_note_peak(table);
	batch_table_drop_directory(table);
	if (groups->places != NULL)
		pfree(groups->places);
	groups->nplaces = (uint32) box_size(&groups->box) + 1;
	groups->places = batch_table_allocate(table, groups->nplaces * sizeof(BatchRowId));
	count_external(groups);
	while ((keys = groups_read_keys(groups, &cursor)) != NULL)
	{
		uint32 places[BATCH_ROWS];

		box_locate(&groups->box, keys, places);
		for (int i = 0; i < keys->nrows; i++)
		{
			Assert(places[i] != BOX_OUTSIDE);
			groups->places[places[i]] = groups->pairs.rows[i];
		}
	}
}

void
groups_assign(Groups *groups, const Batch *batch)
{
	uint16 positions[BATCH_ROWS];
	BatchRows unknown;

	if (groups->may_box && !groups->full &&
		groups->nhashed * MOVES_PER_HASH > groups->table->nrows)
		grow_box(groups);
	if (groups->places != NULL)
	{
		assign_in_box(groups, batch);
		return;
	}
	unknown = memo_find(groups->memo, batch, groups->ids, positions);
	groups_assign_hashed(groups, &unknown);
	memo_note(groups->memo, &unknown, groups->ids);
}

bool
groups_spilled(const Groups *groups)
{
	return groups->full || groups->partitions.level > 0;
}

/* Closes the file that this pass has read, and queues those that it has written. */
static void
end_pass(Groups *groups)
{
	batch_file_close(&groups->file);
	for (int i = 0; i < groups->partitions.count; i++)
	{
		Pass *pass;

		if (groups->partitions.files[i].file == NULL)
			continue;
		pass = palloc(sizeof(Pass));
		*pass = (Pass){groups->partitions.files[i], groups->partitions.level + 1};
		groups->passes = lappend(groups->passes, pass);
	}
	batch_partitions_init(&groups->partitions, groups->partitions.level);
}

bool
groups_next_pass(Groups *groups)
{
	Pass *pass;

	batch_table_note_peak(groups->table);
	end_pass(groups);
	if (groups->passes == NIL)
		return false;

	/* Taking the newest pass keeps the number of open files low. */
	pass = llast(groups->passes);
	groups->passes = list_delete_last(groups->passes);
	groups->file = pass->file;
	batch_partitions_init(&groups->partitions, pass->level);
	pfree(pass);
	batch_spill_rewind(groups->spill, &groups->file);
	groups_clear(groups);
	return true;
}

void
groups_discard(Groups *groups)
{
	ListCell *cell;

	end_pass(groups);
	foreach (cell, groups->passes)
		batch_file_close(&((Pass *) lfirst(cell))->file);
	list_free_deep(groups->passes);
	groups->passes = NIL;
	batch_partitions_init(&groups->partitions, 0);
	groups_clear(groups);
}

void
groups_end(CustomScanState *node)
{
	groups_discard((Groups *) node);
	ExecEndNode(outerPlanState(node));
}

Size
groups_estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return sizeof(SharedUsage);
}
