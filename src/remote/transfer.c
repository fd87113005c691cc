/*
 * transfer.c
 *	  A transfer's progress, whichever channel carries it.
 */
#include "postgres.h"

#include "remote/transfer.h"

Transfer *
transfer_download(const char *link, SpoolHandle remote, List *extents, Spool *target)
{
	Transfer *transfer = palloc(sizeof(Transfer));

	*transfer =
		(Transfer){.link = link, .remote = remote, .extents = extents, .target = target};
	return transfer;
}

Transfer *
transfer_upload(const char *link, SpoolHandle inbox, List *source)
{
	Transfer *transfer = palloc(sizeof(Transfer));
	Extent *whole = palloc(sizeof(Extent));

	*whole = (Extent){.spool = inbox.id, .size = segments_size(source)};
	*transfer = (Transfer){
		.link = link, .remote = inbox, .extents = list_make1(whole), .source = source};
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

Bytes
transfer_payload(const Transfer *transfer, const Extent *chunk)
{
	char *data = palloc(chunk->size);

	segments_read(transfer->source, chunk->offset, data, chunk->size);
	return (Bytes){data, (int) chunk->size};
}

void
transfer_advance(Transfer *transfer, const Extent *chunk, Bytes received)
{
	if (transfer->target != NULL)
	{
		wire_require(received.size == chunk->size);
		spool_append(transfer->target, transfer->extent, received.data, received.size);
	}
	transfer->offset += chunk->size;
}
