/*
 * writer.c
 *	  Fills one block for each bucket; together they stay within work_mem.
 */
#include "postgres.h"

#include <lz4.h>

#include "access/detoast.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "exchange/block.h"
#include "exchange/column.h"
#include "exchange/packing.h"
#include "exchange/writer.h"

#define MAX_BLOCK_BYTES (64 * INT64CONST(1024))
#define MIN_BLOCK_BYTES 512

/*
 * When LZ4 shrinks a block by less than an eighth, we leave this many uncompressed before
 * we try it again.
 */
#define COMPRESSION_PAUSE 15

typedef struct Bucket
{
	ColumnBuffer *columns; /* NULL until the first row */
	int nrows;
	BucketSize size;
} Bucket;

struct BlockWriter
{
	MemoryContext context;
	MemoryContext batch_context;
	Spool *spool;
	Router *router;
	KeyWatcher *keys;
	int ncolumns;
	ColumnType *types;
	bool prints_values;
	int64 block_bytes;
	Compression compression;
	int pause;
	int64 raw_bytes;

	int nbuckets;
	Bucket *buckets;
	int *bucket_ends; /* in the rows of a batch, once sorted by bucket */
	StringInfoData raw;
	StringInfoData compressed;
};

void
output_spec_wire(Wire *wire, OutputSpec *spec)
{
	wire_int(wire, &spec->ncolumns, 1, PG_UINT16_MAX);
	routing_wire(wire, &spec->routing);
	key_spec_wire(wire, &spec->keys);
	wire_enum(wire, &spec->compression, COMPRESSION_OFF);
}

void
bucket_size_wire(Wire *wire, void *object)
{
	BucketSize *size = object;

	wire_size(wire, &size->rows);
	wire_size(wire, &size->raw_bytes);
	wire_size(wire, &size->stored_bytes);
}

void
bucket_size_add(BucketSize *total, const BucketSize *more)
{
	total->rows += more->rows;
	total->raw_bytes += more->raw_bytes;
	total->stored_bytes += more->stored_bytes;
}

BlockWriter *
writer_create(const OutputSpec *spec, TupleDesc columns, Spool *spool)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "join_opt writer",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	BlockWriter *writer = palloc0(sizeof(BlockWriter));

	wire_require(spec->ncolumns <= columns->natts);
	writer->context = context;
	writer->batch_context =
		AllocSetContextCreate(context, "join_opt writer batch", ALLOCSET_DEFAULT_SIZES);
	writer->spool = spool;
	writer->router = router_create(&spec->routing, columns);
	writer->keys = keys_create(&spec->keys, columns, spec->routing.nbuckets);
	writer->compression = spec->compression;
	writer->ncolumns = spec->ncolumns;
	writer->types = palloc0(spec->ncolumns * sizeof(ColumnType));
	for (int i = 0; i < spec->ncolumns; i++)
	{
		column_type_init(&writer->types[i], TupleDescAttr(columns, i)->atttypid);
		writer->prints_values |= writer->types[i].layout == LAYOUT_AS_TEXT;
	}

	/*
	 * The blocks get half of work_mem, because a buffer grows by doubling and so may be
	 * twice as large as its content.
	 */
	writer->nbuckets = spec->routing.nbuckets;
	writer->block_bytes = work_mem * INT64CONST(1024) / 2 / writer->nbuckets;
	writer->block_bytes = Max(MIN_BLOCK_BYTES, Min(writer->block_bytes, MAX_BLOCK_BYTES));
	writer->buckets = palloc0(writer->nbuckets * sizeof(Bucket));
	writer->bucket_ends = palloc((writer->nbuckets + 1) * sizeof(int));
	initStringInfo(&writer->raw);
	initStringInfo(&writer->compressed);
	MemoryContextSwitchTo(caller);
	return writer;
}

static void
append_padded(StringInfo block, const void *data, int size, int padded_size)
{
	enlargeStringInfo(block, padded_size);
	memcpy(block->data + block->len, data, size);
	memset(block->data + block->len + size, 0, padded_size - size);
	block->len += padded_size;
}

/* Returns the buffer that holds the block to store, after room for its header. */
static StringInfo
compress_block(BlockWriter *writer, int raw_size)
{
	StringInfo out = &writer->compressed;
	bool automatic = writer->compression == COMPRESSION_AUTO;
	int worthwhile = automatic ? raw_size - raw_size / 8 - 1 : raw_size - 1;
	int size;

	if (writer->compression == COMPRESSION_OFF)
		return &writer->raw;
	if (writer->pause > 0)
	{
		writer->pause--;
		return &writer->raw;
	}

	out->len = sizeof(BlockHeader);
	enlargeStringInfo(out, worthwhile);
	size = LZ4_compress_default(writer->raw.data + sizeof(BlockHeader),
								out->data + sizeof(BlockHeader), raw_size, worthwhile);
	out->len += size;
	if (size > 0)
		return out;
	writer->pause = automatic ? COMPRESSION_PAUSE : 0;
	return &writer->raw;
}

/* One huge value must not keep a huge buffer alive in every bucket. */
static void
empty_buffer(BlockWriter *writer, StringInfo buffer)
{
	buffer->len = 0;
	if (buffer->maxlen > 4 * writer->block_bytes)
	{
		buffer->maxlen = (int) writer->block_bytes;
		buffer->data = repalloc(buffer->data, buffer->maxlen);
	}
}

/* Moves a column into the block, and returns the size that it has when not packed. */
static int64
append_column(BlockWriter *writer, int index, ColumnBuffer *buffer, int nrows)
{
	StringInfo block = &writer->raw;
	StringInfo nulls = &buffer->nulls;
	StringInfo values = &buffer->values;
	ColumnHeader header = {memchr(nulls->data, 1, nulls->len) != NULL, false,
						   values->len};
	int start = block->len;
	int first_value;
	int64 plain_size;

	append_padded(block, &header, sizeof(header), sizeof(header));
	if (header.has_nulls)
		append_padded(block, nulls->data, nulls->len, BLOCK_ALIGN(nrows));
	first_value = block->len;
	plain_size = first_value - start + (int64) BLOCK_ALIGN(values->len);

	if (writer->compression == COMPRESSION_AUTO &&
		packing_append(block, &writer->types[index], buffer))
		*(ColumnHeader *) (block->data + start) =
			(ColumnHeader){header.has_nulls, true, block->len - first_value};
	else
	{
		column_unscale(buffer);
		((ColumnHeader *) (block->data + start))->values_size = values->len;
		append_padded(block, values->data, values->len, BLOCK_ALIGN(values->len));
		plain_size = block->len - start;
	}
	buffer->is_scaled = false;
	nulls->len = 0;
	empty_buffer(writer, values);
	return plain_size;
}

static void
flush_bucket(BlockWriter *writer, int index)
{
	Bucket *bucket = &writer->buckets[index];
	BlockHeader header = {.nrows = bucket->nrows, .ncolumns = writer->ncolumns};
	StringInfo block = &writer->raw;
	int64 raw_bytes = 0;

	block->len = sizeof(BlockHeader);
	for (int i = 0; i < writer->ncolumns; i++)
		raw_bytes += append_column(writer, i, &bucket->columns[i], bucket->nrows);
	header.raw_size = block->len - sizeof(BlockHeader);
	block = compress_block(writer, (int) header.raw_size);
	header.stored_size = block->len - sizeof(BlockHeader);
	header.checksum = block_checksum(&header, block->data + sizeof(BlockHeader));
	memcpy(block->data, &header, sizeof(BlockHeader));
	spool_append(writer->spool, index, block->data, block->len);

	bucket_size_add(&bucket->size, &(BucketSize){bucket->nrows, raw_bytes, block->len});
	writer->raw_bytes += raw_bytes;
	bucket->nrows = 0;
}

static void
start_buffer(BlockWriter *writer, StringInfo buffer)
{
	/* initStringInfo()'s kilobyte is too much for thousands of buckets. */
	buffer->maxlen = 32;
	buffer->data = MemoryContextAlloc(writer->context, buffer->maxlen);
}

static void
append_to_bucket(BlockWriter *writer, int index, const Batch *batch, RowSet rows)
{
	Bucket *bucket = &writer->buckets[index];
	int64 bytes = 0;

	if (bucket->columns == NULL)
	{
		bucket->columns = MemoryContextAllocZero(writer->context,
												 writer->ncolumns * sizeof(ColumnBuffer));
		for (int i = 0; i < writer->ncolumns; i++)
		{
			start_buffer(writer, &bucket->columns[i].values);
			start_buffer(writer, &bucket->columns[i].nulls);
		}
	}

	for (int i = 0; i < writer->ncolumns; i++)
	{
		ColumnBuffer *buffer = &bucket->columns[i];

		column_append(&writer->types[i], buffer, bucket->nrows, &batch->columns[i], rows);
		bytes += buffer->values.len + buffer->nulls.len;
	}
	bucket->nrows += rows.count;
	if (bytes >= writer->block_bytes || bucket->nrows > BLOCK_MAX_ROWS - BATCH_ROWS)
		flush_bucket(writer, index);
}

/* Sorts the rows by bucket first, so that each column can be copied in tight loops. */
static void
append_range(BlockWriter *writer, const Batch *batch, const uint16 *buckets, int first,
			 int end)
{
	uint16 sorted[BATCH_ROWS];
	int *ends = writer->bucket_ends;
	int start = 0;

	/* There is one more count than buckets, for the rows that are dropped. */
	memset(ends, 0, (writer->nbuckets + 1) * sizeof(int));
	for (int i = first; i < end; i++)
		ends[buckets[i]]++;
	for (int bucket = 0; bucket <= writer->nbuckets; bucket++)
	{
		int count = ends[bucket];

		ends[bucket] = start;
		start += count;
	}
	for (int i = first; i < end; i++)
		sorted[ends[buckets[i]]++] = i;

	start = 0;
	for (int bucket = 0; bucket < writer->nbuckets; bucket++)
	{
		if (ends[bucket] > start)
			append_to_bucket(writer, bucket, batch,
							 (RowSet){sorted + start, ends[bucket] - start});
		start = ends[bucket];
	}
}

/*
 * Adds up the sizes of each row's long values, since only those can make a batch large.
 * Returns false, and sets no sizes, if there are none.
 */
static bool
measure_long_values(const BlockWriter *writer, const Batch *batch, int64 *sizes)
{
	bool found = false;

	for (int i = 0; i < writer->ncolumns; i++)
	{
		const BatchColumn *column = &batch->columns[i];

		if (writer->types[i].length != -1 || column->is_scaled)
			continue;
		for (int row = 0; row < batch->nrows; row++)
		{
			Pointer value = DatumGetPointer(column->values[row]);

			if (column->isnull[row] || (VARATT_IS_1B(value) && !VARATT_IS_1B_E(value)))
				continue;
			if (!found)
				memset(sizes, 0, batch->nrows * sizeof(int64));
			found = true;
			sizes[row] += (int64) toast_raw_datum_size(column->values[row]);
		}
	}
	return found;
}

void
writer_append(BlockWriter *writer, const Batch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->batch_context);
	int modes = writer->prints_values ? column_set_text_modes() : 0;
	uint16 buckets[BATCH_ROWS];
	int64 sizes[BATCH_ROWS];
	bool has_long_values = measure_long_values(writer, batch, sizes);
	int end;

	router_assign(writer->router, batch, buckets);
	keys_apply(writer->keys, batch, buckets);
	for (int first = 0; first < batch->nrows; first = end)
	{
		int64 bytes = 0;

		CHECK_FOR_INTERRUPTS();
		end = has_long_values ? first : batch->nrows;
		while (end < batch->nrows && bytes < MAX_BLOCK_BYTES)
			bytes += sizes[end++];
		append_range(writer, batch, buckets, first, end);
		MemoryContextReset(writer->batch_context);
	}

	if (writer->prints_values)
		AtEOXact_GUC(true, modes);
	MemoryContextSwitchTo(caller);
}

void
writer_drain(BlockWriter *writer, BatchSource *source, int64 limit)
{
	batch_source_accept_scaled(source, 0);
	while (limit == 0 || writer->raw_bytes <= limit)
	{
		Batch *batch = batch_source_next(source);

		if (batch == NULL)
			break;
		writer_append(writer, batch);
	}
}

void
writer_absorb(BlockWriter *writer, List *buckets, const KeySummary *keys)
{
	for (int i = 0; i < writer->nbuckets; i++)
	{
		const BucketSize *size = list_nth(buckets, i);

		bucket_size_add(&writer->buckets[i].size, size);
		spool_note_appended(writer->spool, i, size->stored_bytes);
	}
	keys_absorb(writer->keys, keys);
}

List *
writer_finish(BlockWriter *writer, KeySummary *keys)
{
	List *sizes = NIL;

	for (int i = 0; i < writer->nbuckets; i++)
	{
		BucketSize *size = palloc(sizeof(BucketSize));

		if (writer->buckets[i].nrows > 0)
			flush_bucket(writer, i);
		*size = writer->buckets[i].size;
		sizes = lappend(sizes, size);
	}
	*keys = keys_finish(writer->keys);
	MemoryContextDelete(writer->context);
	return sizes;
}
