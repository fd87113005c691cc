/*
 * reader.c
 *	  Walks the blocks of a list of segments, and checks all that it reads.
 */
#include "postgres.h"

#include <lz4.h>

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "exchange/block.h"
#include "exchange/column.h"
#include "exchange/packing.h"
#include "exchange/reader.h"
#include "base/text_modes.h"

/*
 * LZ4 never expands its input by more than this, which bounds the memory that a false
 * header can make us allocate.
 */
#define LZ4_MAX_RATIO 255

struct BlockReader
{
	List *segments;
	int64 expected_rows;
	void (*gate)(const Segment *segment, int64 end);
	pg_atomic_uint64 *claimed;
	BlockFetcher fetch;
	void *fetch_owner;

	int segment;
	int64 offset;
	uint64 blocks_passed;
	int64 rows_passed;

	StringInfoData stored;
	StringInfoData raw;
	int rows_left; /* in the current block */
	ColumnType *types;
	bool parses_values;
	ColumnCursor *cursors;
	Batch *batch;
	MemoryContext batch_context;
};

BlockReader *
reader_create(List *segments, TupleDesc columns, int64 rows)
{
	BlockReader *reader = palloc0(sizeof(BlockReader));

	reader->segments = segments;
	reader->expected_rows = rows;
	initStringInfo(&reader->stored);
	initStringInfo(&reader->raw);
	reader->types = palloc0(columns->natts * sizeof(ColumnType));
	reader->cursors = palloc0(columns->natts * sizeof(ColumnCursor));
	for (int i = 0; i < columns->natts; i++)
	{
		column_type_init(&reader->types[i], TupleDescAttr(columns, i)->atttypid);
		reader->parses_values |= reader->types[i].layout == LAYOUT_AS_TEXT;
	}
	reader->batch = batch_create(columns->natts);
	reader->batch_context = AllocSetContextCreate(CurrentMemoryContext, "join_opt reader",
												  ALLOCSET_DEFAULT_SIZES);
	return reader;
}

void
reader_share(BlockReader *reader, pg_atomic_uint64 *claimed)
{
	reader->claimed = claimed;
}

void
reader_keep_scaled(BlockReader *reader)
{
	for (int i = 0; i < reader->batch->ncolumns; i++)
		reader->types[i].stays_scaled = true;
}

void
reader_set_gate(BlockReader *reader, void (*gate)(const Segment *segment, int64 end))
{
	reader->gate = gate;
}

void
reader_set_fetcher(BlockReader *reader, BlockFetcher fetch, void *owner)
{
	Assert(list_length(reader->segments) == 1);
	reader->fetch = fetch;
	reader->fetch_owner = owner;
}

static void
read_bytes(const BlockReader *reader, const Segment *segment, int64 offset, void *data,
		   int64 size)
{
	if (reader->fetch != NULL)
		reader->fetch(reader->fetch_owner, offset, data, size);
	else
		segment_read(segment, offset, data, size);
}

void
reader_rewind(BlockReader *reader)
{
	reader->segment = 0;
	reader->offset = 0;
	reader->blocks_passed = 0;
	reader->rows_passed = 0;
	reader->rows_left = 0;
}

/* Steps over the next block, and returns its segment, or NULL after the last block. */
static Segment *
pass_block(BlockReader *reader, BlockHeader *header)
{
	for (; reader->segment < list_length(reader->segments); reader->segment++)
	{
		Segment *segment = list_nth(reader->segments, reader->segment);

		if (reader->offset == segment->size)
		{
			reader->offset = 0;
			continue;
		}
		if (reader->gate != NULL)
			reader->gate(segment, reader->offset + (int64) sizeof(BlockHeader));
		read_bytes(reader, segment, reader->offset, header, sizeof(BlockHeader));
		reader->offset += (int64) sizeof(BlockHeader) + header->stored_size;
		column_require(reader->offset <= segment->size && header->nrows > 0 &&
					   header->ncolumns == reader->batch->ncolumns &&
					   header->stored_size <= header->raw_size &&
					   header->raw_size < MaxAllocSize &&
					   header->raw_size <= (uint64) header->stored_size * LZ4_MAX_RATIO);
		reader->blocks_passed++;
		reader->rows_passed += header->nrows;
		return segment;
	}

	if (reader->rows_passed != reader->expected_rows)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("found %lld moved rows where %lld were written",
					   (long long) reader->rows_passed,
					   (long long) reader->expected_rows));
	return NULL;
}

static const char *
take(const char **next, const char *end, Size size)
{
	const char *start = *next;

	column_require(size <= (Size) (end - start) &&
				   BLOCK_ALIGN(size) <= (Size) (end - start));
	*next += BLOCK_ALIGN(size);
	return start;
}

static void
open_columns(BlockReader *reader, const BlockHeader *header, const char *body)
{
	const char *end = body + header->raw_size;

	for (int i = 0; i < header->ncolumns; i++)
	{
		ColumnCursor *cursor = &reader->cursors[i];
		const ColumnHeader *column =
			(const ColumnHeader *) take(&body, end, sizeof(ColumnHeader));

		cursor->nulls = column->has_nulls ? take(&body, end, header->nrows) : NULL;
		cursor->next = take(&body, end, column->values_size);
		cursor->end = cursor->next + column->values_size;
		cursor->packed = NULL;
		if (column->is_packed)
			packing_open(&reader->types[i], cursor);
	}
	column_require(body == end);
	reader->rows_left = header->nrows;
}

static bool
load_block(BlockReader *reader)
{
	uint64 wanted = reader->claimed ? pg_atomic_fetch_add_u64(reader->claimed, 1)
									: reader->blocks_passed;
	BlockHeader header;
	Segment *segment;
	char *body;

	do
	{
		segment = pass_block(reader, &header);
		if (segment == NULL)
			return false;
	} while (reader->blocks_passed <= wanted);

	if (reader->gate != NULL)
		reader->gate(segment, reader->offset);
	enlargeStringInfo(&reader->stored, (int) header.stored_size);
	body = reader->stored.data;
	read_bytes(reader, segment, reader->offset - header.stored_size, body,
			   header.stored_size);
	column_require(EQ_CRC32C(header.checksum, block_checksum(&header, body)));
	if (header.stored_size < header.raw_size)
	{
		enlargeStringInfo(&reader->raw, (int) header.raw_size);
		column_require(
			LZ4_decompress_safe(body, reader->raw.data, (int) header.stored_size,
								(int) header.raw_size) == (int) header.raw_size);
		body = reader->raw.data;
	}
	open_columns(reader, &header, body);
	return true;
}

Batch *
reader_next(BlockReader *reader)
{
	Batch *batch = reader->batch;
	MemoryContext caller;
	int modes;

	CHECK_FOR_INTERRUPTS();
	if (reader->rows_left == 0 && !load_block(reader))
		return NULL;

	batch->nrows = Min(reader->rows_left, BATCH_ROWS);
	reader->rows_left -= batch->nrows;
	MemoryContextReset(reader->batch_context);
	caller = MemoryContextSwitchTo(reader->batch_context);
	modes = reader->parses_values ? text_modes_set(MODES_FOR_READING) : 0;
	for (int i = 0; i < batch->ncolumns; i++)
	{
		ColumnCursor *cursor = &reader->cursors[i];

		column_decode(&reader->types[i], cursor, batch->nrows, &batch->columns[i]);
		column_require(reader->rows_left > 0 || cursor->next == cursor->end);
	}
	if (reader->parses_values)
		AtEOXact_GUC(true, modes);
	MemoryContextSwitchTo(caller);
	return batch;
}
