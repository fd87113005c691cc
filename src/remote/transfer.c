/*
 * transfer.c
 *	  A transfer's progress, whichever channel carries it.
 */
#include "postgres.h"

#include "remote/transfer.h"

Transfer *
transfer_download(List *extents, Spool *target)
{
	Transfer *transfer = palloc(sizeof(Transfer));

	*transfer = (Transfer){.extents = extents, .target = target};
	return transfer;
}

Transfer *
transfer_upload(int inbox, List *source)
{
	Transfer *transfer = palloc(sizeof(Transfer));
	Extent *whole = palloc(sizeof(Extent));

	*whole = (Extent){.spool = inbox, .size = segments_size(source)};
	*transfer = (Transfer){.extents = list_make1(whole), .source = source};
	return transfer;
}

bool
transfer_next(Transfer *transfer, int limit, Extent *chunk)
{
	for (; transfer->extent < list_length(transfer->extents); transfer->extent++)
	{
		*chunk = *(Extent *) list_nth(transfer->extents, transfer->extent);
		chunk->offset += transfer->offset;
		chunk->size = Min(chunk->size - transfer->offset, limit);
		if (chunk->size > 0)
			return true;
		transfer->offset = 0;
	}
	return false;
}

List *
transfer_look_ahead(const Transfer *transfer, int limit)
{
	Transfer ahead = *transfer;
	List *chunks = NIL;
	Extent chunk;

	while (limit > 0 && transfer_next(&ahead, limit, &chunk))
	{
		chunks = lappend(chunks, memcpy(palloc(sizeof(Extent)), &chunk, sizeof(Extent)));
		ahead.offset += chunk.size;
		limit -= (int) chunk.size;
	}
	return chunks;
}

Bytes
transfer_payload(const Transfer *transfer, const Extent *chunk)
{
	char *data = palloc(chunk->size);

	segments_read(transfer->source, chunk->offset, data, chunk->size);
	return (Bytes){data, (int) chunk->size};
}

void
transfer_advance(Transfer *transfer, int64 size, Bytes received)
{
	Extent chunk;

	if (transfer->target != NULL)
	{
		wire_require(received.size == size);
		spool_append(transfer->target, 0, received.data, size);
	}
	for (int64 done = 0; done < size; done += chunk.size)
	{
		wire_require(transfer_next(transfer, (int) (size - done), &chunk));
		transfer->offset += chunk.size;
	}
}
