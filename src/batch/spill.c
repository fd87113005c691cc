/*
 * spill.c
 *	  Rows in temporary files, partitioned by hash.
 *
 * A file is a series of runs: a header, then rows.  A row is its NULL flags, if the run
 * has any, and its values, all aligned so that a batch can point straight into a run.  If
 * any column is scaled, the scales of all follow the header.
 * The files belong to the resource owner, which deletes them after an error.
 */
#include "postgres.h"

#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/keys.h"
#include "batch/spill.h"
#include "batch/value.h"

#define MIN_PARTITIONS 8

/* A run ends with the row that takes it past this size. */
#define RUN_BYTES ((Size) 32 * 1024)

typedef struct RunHeader
{
	Size size;
	int32 nrows;
	int16 has_nulls;
	int16 has_scales;
} RunHeader;

/* In place of the scale of a column that is not scaled */
#define NO_SCALE PG_UINT8_MAX

struct BatchSpill
{
	BatchLayout layout;
	int64 *written;

	char *buffer; /* the run being written */
	Size capacity;
	uint8 *scales;

	BufFile *reading;
	RunHeader next_run; /* already read; has no rows at the end of the file */
	uint8 *next_scales;
	Batch *batch;
	MemoryContext runs; /* what the batch points into */
};

BatchSpill *
batch_spill_create(BatchLayout layout, int64 *written)
{
	BatchSpill *spill = palloc0(sizeof(BatchSpill));

	spill->layout = layout;
	spill->written = written;
	spill->capacity = 1024;
	spill->buffer = palloc(spill->capacity);
	spill->scales = palloc(layout.ncolumns);
	spill->next_scales = palloc(layout.ncolumns);
	spill->runs = AllocSetContextCreate(CurrentMemoryContext, "batch spill",
										ALLOCSET_DEFAULT_SIZES);
	return spill;
}

/* Adds that many bytes and their padding to the run, and returns where they go. */
static inline char *
extend_run(BatchSpill *spill, RunHeader *run, Size size)
{
	Size start = run->size;

	run->size += MAXALIGN(size);
	if (unlikely(run->size > spill->capacity))
	{
		spill->capacity = run->size + RUN_BYTES;
		spill->buffer = repalloc_huge(spill->buffer, spill->capacity);
	}
	memset(spill->buffer + run->size - MAXIMUM_ALIGNOF, 0, MAXIMUM_ALIGNOF);
	return spill->buffer + start;
}

static inline void
encode_row(BatchSpill *spill, RunHeader *run, const Batch *batch, int position)
{
	int ncolumns = spill->layout.ncolumns;

	if (run->has_nulls)
	{
		char *flags = extend_run(spill, run, ncolumns);

		for (int i = 0; i < ncolumns; i++)
			flags[i] = (char) batch->columns[i].isnull[position];
	}
	for (int i = 0; i < ncolumns; i++)
	{
		BatchType type = spill->layout.types[i];
		Datum value = batch->columns[i].values[position];

		if (batch->columns[i].isnull[position])
			continue;
		if (type.by_value || batch->columns[i].is_scaled)
			*(Datum *) extend_run(spill, run, sizeof(Datum)) = value;
		else
		{
			Size size = batch_value_size(value, type);

			memcpy(extend_run(spill, run, size), DatumGetPointer(value), size);
		}
	}
	run->nrows++;
}

static inline uint8
scale_of(const BatchColumn *column)
{
	return column->is_scaled ? column->scale : NO_SCALE;
}

void
batch_spill_write(BatchSpill *spill, BatchFile *file, const BatchRows *rows)
{
	bool has_nulls = false;
	bool has_scales = false;

	for (int i = 0; i < spill->layout.ncolumns; i++)
	{
		has_nulls |= rows->batch->columns[i].has_nulls;
		has_scales |= rows->batch->columns[i].is_scaled;
		spill->scales[i] = scale_of(&rows->batch->columns[i]);
	}

	for (int done = 0; done < rows->count;)
	{
		RunHeader run = {0, 0, has_nulls, has_scales};

		CHECK_FOR_INTERRUPTS();
		while (done < rows->count && run.size < RUN_BYTES)
			encode_row(spill, &run, rows->batch, rows->positions[done++]);

		if (file->file == NULL)
			file->file = BufFileCreateTemp(false);
		BufFileWrite(file->file, &run, sizeof(run));
		if (has_scales)
			BufFileWrite(file->file, spill->scales, spill->layout.ncolumns);
		BufFileWrite(file->file, spill->buffer, run.size);
		*spill->written += (int64) (sizeof(run) + run.size);
	}
}

void
batch_buffile_rewind(BufFile *file)
{
	if (BufFileSeek(file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not rewind a temporary file of spilled rows")));
}

void
batch_buffile_read(BufFile *file, void *data, Size size)
{
	if (BufFileRead(file, data, size) != size)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("a temporary file of spilled rows ends early")));
}

static void
read_header(BatchSpill *spill)
{
	char *header = (char *) &spill->next_run;

	/* The file may end before a header, but not inside one. */
	if (spill->reading != NULL && BufFileRead(spill->reading, header, 1) == 1)
		batch_buffile_read(spill->reading, header + 1, sizeof(RunHeader) - 1);
	else
		spill->next_run = (RunHeader){0};

	if (spill->next_run.has_scales)
		batch_buffile_read(spill->reading, spill->next_scales, spill->layout.ncolumns);
	else
		memset(spill->next_scales, NO_SCALE, spill->layout.ncolumns);
}

void
batch_spill_rewind(BatchSpill *spill, BatchFile *file)
{
	if (spill->batch == NULL)
		spill->batch = batch_create(spill->layout.ncolumns);
	spill->reading = file->file;
	if (file->file != NULL)
		batch_buffile_rewind(file->file);
	read_header(spill);
}

/* Adds the rows of the next run to the batch. */
static void
read_run(BatchSpill *spill)
{
	RunHeader run = spill->next_run;
	Batch *batch = spill->batch;
	char *data = MemoryContextAllocHuge(spill->runs, run.size);

	batch_buffile_read(spill->reading, data, run.size);
	for (int row = batch->nrows; row < batch->nrows + run.nrows; row++)
	{
		const char *flags = data;

		if (run.has_nulls)
			data += MAXALIGN(batch->ncolumns);
		for (int i = 0; i < batch->ncolumns; i++)
		{
			BatchColumn *column = &batch->columns[i];
			BatchType type = spill->layout.types[i];

			column->isnull[row] = run.has_nulls && flags[i];
			if (column->isnull[row])
			{
				column->values[row] = 0;
				column->has_nulls = true;
			}
			else if (type.by_value || column->is_scaled)
			{
				column->values[row] = *(Datum *) data;
				data += MAXALIGN(sizeof(Datum));
			}
			else
			{
				column->values[row] = PointerGetDatum(data);
				data += MAXALIGN(batch_value_size(PointerGetDatum(data), type));
			}
		}
	}
	batch->nrows += run.nrows;
}

/* A column of a batch has one scale throughout. */
static bool
next_run_suits(const BatchSpill *spill, const Batch *batch)
{
	for (int i = 0; i < batch->ncolumns; i++)
		if (scale_of(&batch->columns[i]) != spill->next_scales[i])
			return false;
	return batch->nrows + spill->next_run.nrows <= BATCH_ROWS;
}

Batch *
batch_spill_read(BatchSpill *spill)
{
	Batch *batch = spill->batch;
	Size bytes = 0;

	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(spill->runs);
	batch->nrows = 0;
	for (int i = 0; i < batch->ncolumns; i++)
	{
		batch->columns[i].has_nulls = false;
		batch->columns[i].is_scaled = spill->next_scales[i] != NO_SCALE;
		batch->columns[i].scale = spill->next_scales[i];
	}

	while (spill->next_run.nrows > 0 && bytes < BATCH_BYTES &&
		   next_run_suits(spill, batch))
	{
		bytes += spill->next_run.size;
		read_run(spill);
		read_header(spill);
	}
	return batch->nrows > 0 ? batch : NULL;
}

void
batch_file_close(BatchFile *file)
{
	if (file->file != NULL)
		BufFileClose(file->file);
	*file = (BatchFile){0};
}

void
batch_partitions_init(BatchPartitions *partitions, int level)
{
	/* Each file has a buffer; together they should stay a small part of the memory. */
	Size affordable = get_hash_memory_limit() / ((Size) 16 * BLCKSZ);

	memset(partitions, 0, sizeof(BatchPartitions));
	partitions->count = (int) Min(Max(affordable, MIN_PARTITIONS), BATCH_MAX_PARTITIONS);
	partitions->level = level;
}

int
batch_partition_of(const BatchPartitions *partitions, uint32 hash)
{
	uint64 mixed = batch_hash_mix(((uint64) hash << 16) + partitions->level) >> 32;

	return (int) ((mixed * partitions->count) >> 32);
}

void
batch_spill_partition(BatchSpill *spill, BatchPartitions *partitions,
					  const BatchRows *rows, const uint32 *hashes)
{
	uint8 chosen[BATCH_ROWS];
	uint16 sorted[BATCH_ROWS] = {0};
	int counts[BATCH_MAX_PARTITIONS] = {0};
	int ends[BATCH_MAX_PARTITIONS] = {0};

	for (int i = 0; i < rows->count; i++)
	{
		uint32 hash = hashes[rows->positions[i]];
		int partition = batch_partition_of(partitions, hash);
		BatchFile *file = &partitions->files[partition];

		if (file->file == NULL && counts[partition] == 0)
			file->hash = hash;
		file->mixed |= hash != file->hash;
		chosen[i] = partition;
		counts[partition]++;
	}

	/* A counting sort groups the rows by file, so that each file gets them as one run. */
	for (int i = 1; i < partitions->count; i++)
		ends[i] = ends[i - 1] + counts[i - 1];
	for (int i = 0; i < rows->count; i++)
		sorted[ends[chosen[i]]++] = rows->positions[i];

	for (int i = 0; i < partitions->count; i++)
	{
		BatchRows share = {rows->batch, sorted + ends[i] - counts[i], counts[i]};

		batch_spill_write(spill, &partitions->files[i], &share);
	}
}
