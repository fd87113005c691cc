/*
 * join_build.c
 *	  Fills a batch join's table, and spills when the build side does not fit.
 *
 * When the table is full, both sides are partitioned by hash, and each pair of files
 * becomes a task that is joined, or partitioned again, by itself.  Rows with one hash
 * cannot be split that way.  They are loaded a tableful at a time instead, and their
 * probe rows are read once for each.  A build row then meets all of its probe rows in one
 * pass, but a probe row is known to be lone only after the last, so a file carries the
 * probe rows' matched flags from pass to pass.
 */
#include "postgres.h"

#include "batch/join/join.h"

typedef struct JoinTask
{
	BatchFile files[BATCH_SIDES];
	int level; /* how often these rows have been partitioned */
} JoinTask;

/* Moves on to a side's next batch and hashes it.  Returns false at the end. */
bool
batch_join_read(BatchJoin *join, BatchSide side)
{
	JoinInput *input = &join->inputs[side];

	if (join->spilled)
		input->batch = batch_spill_read(input->spill);
	else
		input->batch = batch_source_next(input->source);
	input->rows.count = 0;
	if (input->batch == NULL)
		return false;

	/* A NULL key matches nothing, but the build row may have to be emitted. */
	if (side == BATCH_BUILD && (join->rules & EMIT_LONE_BUILD))
		input->rows = batch_all_rows(input->batch);
	else
		input->rows = batch_keys_not_null(join->keys, input->batch, input->positions);
	if (join->table->heads == NULL)
		batch_keys_hash(join->keys, side, input->batch, input->hashes);
	return true;
}

/* Loads build rows into an empty table, and returns whether all of them fitted. */
static bool
fill_table(BatchJoin *join)
{
	JoinInput *build = &join->inputs[BATCH_BUILD];

	do
	{
		batch_table_append(join->table, &build->rows, build->hashes);
		batch_table_note_peak(join->table);
		if (build->rows.count > 0)
			return false;
	} while (batch_join_read(join, BATCH_BUILD));
	return true;
}

/* Writes out the table and the rest of the build side. */
static void
partition_build(BatchJoin *join, BatchPartitions *partitions)
{
	JoinInput *build = &join->inputs[BATCH_BUILD];
	Batch stored = {0, build->layout.ncolumns,
					join->buffers->columns + join->inputs[BATCH_PROBE].layout.ncolumns};
	uint32 hashes[BATCH_ROWS];
	BatchRowId cursor = 0;

	while (batch_table_scan(join->table, &cursor, &join->pairs))
	{
		BatchRows rows;

		stored.nrows = join->pairs.count;
		for (int i = 0; i < stored.ncolumns; i++)
			batch_table_fetch(join->table, &join->pairs, i, &stored.columns[i]);
		for (int i = 0; i < stored.nrows; i++)
			hashes[i] = batch_table_row(join->table, join->pairs.rows[i])->next;
		rows = batch_all_rows(&stored);
		batch_spill_partition(build->spill, partitions, &rows, hashes);
	}
	batch_table_reset(join->table);

	do
		batch_spill_partition(build->spill, partitions, &build->rows, build->hashes);
	while (batch_join_read(join, BATCH_BUILD));
}

/*
 * Writes out the probe side.  Rows that can have no match are dropped, or go to the file
 * of lone rows, so that none of them is read once for each tableful of a hot key.
 */
static void
partition_probe(BatchJoin *join, const BatchPartitions *build,
				BatchPartitions *partitions, BatchFile *lone_file)
{
	JoinInput *probe = &join->inputs[BATCH_PROBE];
	uint16 hopeful_positions[BATCH_ROWS];
	uint16 lone_positions[BATCH_ROWS];

	/* A file holds each column in its own type. */
	batch_source_accept_scaled(probe->source, probe->layout.ncolumns);
	while (batch_join_read(join, BATCH_PROBE))
	{
		BatchRows hopeful = {probe->batch, hopeful_positions, 0};
		BatchRows lone = {probe->batch, lone_positions, 0};
		int next_keyed = 0;

		for (int i = 0; i < probe->batch->nrows; i++)
		{
			uint32 hash = probe->hashes[i];
			const BatchFile *file = &build->files[batch_partition_of(build, hash)];
			bool keyed =
				next_keyed < probe->rows.count && probe->rows.positions[next_keyed] == i;

			next_keyed += keyed;
			if (keyed && file->file != NULL && (file->mixed || file->hash == hash))
				hopeful_positions[hopeful.count++] = i;
			else
				lone_positions[lone.count++] = i;
		}
		batch_spill_partition(probe->spill, partitions, &hopeful, probe->hashes);
		if (join->rules & EMIT_LONE_PROBE)
			batch_spill_write(probe->spill, lone_file, &lone);
	}
}

static void
add_task(BatchJoin *join, BatchFile probe, BatchFile build, int level)
{
	JoinTask *task;

	if (probe.file == NULL && (build.file == NULL || !(join->rules & EMIT_LONE_BUILD)))
	{
		batch_file_close(&build);
		return;
	}
	task = palloc(sizeof(JoinTask));
	task->files[BATCH_PROBE] = probe;
	task->files[BATCH_BUILD] = build;
	task->level = level;
	join->tasks = lappend(join->tasks, task);
}

/* Divides what is left of both inputs, and the full table, into tasks. */
static void
partition_inputs(BatchJoin *join, int level)
{
	BatchPartitions build;
	BatchPartitions probe;
	BatchFile lone = {0};

	batch_partitions_init(&build, level);
	probe = build;
	partition_build(join, &build);
	partition_probe(join, &build, &probe, &lone);

	for (int i = 0; i < build.count; i++)
		add_task(join, probe.files[i], build.files[i], level + 1);
	add_task(join, lone, (BatchFile){0}, level + 1);
	join->spilled = true;
}

static void
index_table(BatchJoin *join)
{
	int length = batch_keys_word_length(join->keys, BATCH_BUILD);

	if (length == 0 || !batch_table_index_dense(join->table, length))
		batch_table_index(join->table);
	batch_table_note_peak(join->table);
}

/* Reads the build child, into the table or, setting join->spilled, into tasks. */
void
batch_join_first_table(BatchJoin *join)
{
	batch_table_reset(join->table);
	join->resident = (join->area != NULL && !batch_join_claim_table(join));
	if (join->resident)
		return;

	join->resident = fill_table(join);
	if (join->resident)
		index_table(join);
	if (join->table->area != NULL)
		batch_join_release_table(join);
	if (!join->resident)
		partition_inputs(join, 0);
}

static void
close_flags(BufFile **file)
{
	if (*file != NULL)
		BufFileClose(*file);
	*file = NULL;
}

static void
finish_task(BatchJoin *join)
{
	for (int side = 0; side < BATCH_SIDES; side++)
	{
		batch_file_close(&join->inputs[side].file);
		join->inputs[side].rows.count = 0;
	}
	close_flags(&join->matched_in);
	close_flags(&join->matched_out);
	join->partial = false;
}

/* Takes the newest task, which keeps the number of open files low.  Returns its level. */
static int
start_task(BatchJoin *join)
{
	JoinTask *task = llast(join->tasks);
	int level = task->level;

	join->tasks = list_delete_last(join->tasks);
	for (int side = 0; side < BATCH_SIDES; side++)
	{
		JoinInput *input = &join->inputs[side];

		input->file = task->files[side];
		batch_spill_rewind(input->spill, &input->file);
	}
	pfree(task);
	return level;
}

/* Loads the next table and starts its probe rows.  Returns false if none is left. */
bool
batch_join_next_table(BatchJoin *join)
{
	JoinInput *probe = &join->inputs[BATCH_PROBE];

	if (join->partial)
	{
		close_flags(&join->matched_in);
		join->matched_in = join->matched_out;
		join->matched_out = NULL;
		if (join->matched_in != NULL)
			batch_buffile_rewind(join->matched_in);
		batch_spill_rewind(probe->spill, &probe->file);
		batch_table_reset(join->table);
		join->partial = !fill_table(join);
	}
	else
	{
		for (;;)
		{
			int level;

			finish_task(join);
			if (join->tasks == NIL)
				return false;
			level = start_task(join);
			batch_table_reset(join->table);
			join->partial = !fill_table(join);
			if (!join->partial || !join->inputs[BATCH_BUILD].file.mixed ||
				probe->file.file == NULL)
				break;
			partition_inputs(join, level);
		}
	}
	index_table(join);
	return true;
}

/* Sets matched[] for a new probe batch. */
void
batch_join_load_matched(BatchJoin *join)
{
	int nrows = join->inputs[BATCH_PROBE].batch->nrows;

	if (join->matched_in != NULL)
		batch_buffile_read(join->matched_in, join->matched, nrows);
	else
		memset(join->matched, false, nrows);
}

void
batch_join_save_matched(BatchJoin *join)
{
	int nrows = join->inputs[BATCH_PROBE].batch->nrows;

	if (!(join->rules & (EMIT_LONE_PROBE | MATCH_PROBE_ONCE)))
		return;
	if (join->matched_out == NULL)
		join->matched_out = BufFileCreateTemp(false);
	BufFileWrite(join->matched_out, join->matched, nrows);
	join->node.usage.spilled_bytes += nrows;
}

void
batch_join_close_files(BatchJoin *join)
{
	ListCell *cell;

	finish_task(join);
	foreach (cell, join->tasks)
	{
		JoinTask *task = lfirst(cell);

		for (int side = 0; side < BATCH_SIDES; side++)
			batch_file_close(&task->files[side]);
	}
	list_free_deep(join->tasks);
	join->tasks = NIL;
	join->spilled = false;
}
