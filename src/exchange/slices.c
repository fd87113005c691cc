/*
 * slices.c
 *	  Cuts a large key filter into slices, merges those, and puts them together again.
 *
 * A stored slice is one word with its position in the filter, and then the filter's
 * words.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "exchange/keys.h"
#include "exchange/slices.h"

/* Smaller slices would cost more in files and requests than they save in bytes. */
#define MAX_SLICES 64

int
slices_count(int nwriters)
{
	return (int) pg_prevpower2_32(Max(Min(nwriters, MAX_SLICES), 1));
}

int64
slices_size(int64 filter_size, int count)
{
	return (int64) sizeof(uint64) + filter_size / count;
}

void
slices_write(Spool *spool, Bytes filter)
{
	int64 size = filter.size / spool->nparts;

	for (int i = 0; i < spool->nparts; i++)
	{
		uint64 position = i;

		spool_append(spool, i, (char *) &position, sizeof(position));
		spool_append(spool, i, filter.data + i * size, size);
	}
}

/* Returns the stored size of one slice, given segments that hold so many. */
static int64
measure_slice(const List *segments, int64 count)
{
	int64 size = segments_size(segments) / Max(count, 1);

	wire_require(size > (int64) sizeof(uint64) && size % sizeof(uint64) == 0 &&
				 size - sizeof(uint64) <= (Size) KEYS_MAX_FILTER_BYTES &&
				 size * count == segments_size(segments));
	return size;
}

void
slices_merge(const List *segments, int64 count, Spool *spool)
{
	int64 size = measure_slice(segments, count);
	uint64 *merged = palloc0(size);
	uint64 *slice = palloc(size);

	for (int64 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		segments_read(segments, i * size, (char *) slice, size);
		wire_require(i == 0 || slice[0] == merged[0]);
		for (Size word = 0; word < size / sizeof(uint64); word++)
			merged[word] |= slice[word];
	}
	spool_append(spool, 0, (char *) merged, size);
}

Bytes
slices_join(const List *segments, int64 count)
{
	int64 stride = measure_slice(segments, count);
	int64 size = stride - (int64) sizeof(uint64);
	Bitmapset *seen = NULL;
	Bytes filter;
	char *bits;

	wire_require(count <= MAX_SLICES && size * count <= (int64) KEYS_MAX_FILTER_BYTES);
	bits = palloc(size * count);
	for (int64 i = 0; i < count; i++)
	{
		uint64 position;

		/*
		 * Each position must come exactly once, since a filter that lacked a slice would
		 * drop rows that match.
		 */
		segments_read(segments, i * stride, (char *) &position, sizeof(position));
		wire_require(position < (uint64) count && !bms_is_member((int) position, seen));
		seen = bms_add_member(seen, (int) position);
		segments_read(segments, i * stride + (int64) sizeof(position),
					  bits + position * size, size);
	}
	filter = (Bytes){bits, (int) (size * count)};
	return keys_filter_is_full(filter) ? (Bytes){0} : filter;
}
