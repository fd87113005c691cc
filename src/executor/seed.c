/*
 * seed.c
 *	  Sends a large broadcast of the coordinator's to one worker, for the others to pull.
 *
 * Blocks that this worker still has from an earlier broadcast are not sent at all.
 */
#include "postgres.h"

#include "exchange/digest.h"
#include "executor/channel.h"
#include "executor/release.h"
#include "executor/seed.h"
#include "remote/link.h"
#include "remote/transfer.h"

static List *
add_range(List *extents, const SpoolHandle *inbox, int64 offset, int64 size)
{
	Extent *extent = extents ? llast(extents) : NULL;

	if (extent != NULL && extent->offset + extent->size == offset)
	{
		extent->size += size;
		return extents;
	}
	extent = palloc(sizeof(Extent));
	*extent = (Extent){.spool = inbox->id, .offset = offset, .size = size};
	return lappend(extents, extent);
}

/* What the worker lacks, and whatever lies past the last digest. */
static List *
missing_ranges(const Call *open)
{
	List *digests = open->request.digests;
	BlockDigest *last = llast(digests);
	int64 end = last->offset + last->size;
	List *extents = NIL;
	ListCell *cell;

	foreach (cell, open->reply.missing)
	{
		BlockDigest *block;

		wire_require(lfirst_int(cell) < list_length(digests));
		block = list_nth(digests, lfirst_int(cell));
		extents = add_range(extents, &open->reply.spool, block->offset, block->size);
	}
	return add_range(extents, &open->reply.spool, end, open->request.extent.size - end);
}

Output *
seed_broadcast(Run *run, const Output *output, int worker, char **failure)
{
	Call *open = channel_new_call(run, worker, REQUEST_OPEN, NULL);
	BucketSize *total = palloc(sizeof(BucketSize));
	Output *seeded = output_create(worker, list_make1(total));
	Transfer *transfer;
	Call *publish;

	*total = outputs_size(list_make1(unconstify(Output *, output)));
	for (int bucket = 0; bucket < list_length(output->buckets); bucket++)
		seeded->segments[0] = list_concat(seeded->segments[0], output->segments[bucket]);

	open->request.extent.size = total->stored_bytes;
	open->request.digests = digest_blocks(seeded->segments[0]);
	channel_call(run, list_make1(open));

	transfer =
		transfer_upload(link_name(run_worker(run, worker)->server, LINK_OF_COORDINATOR),
						open->reply.spool, seeded->segments[0]);
	transfer->extents = missing_ranges(open);
	*failure = channel_transfer(run, list_make1(transfer), list_make1_int(worker));

	release_spool(run, worker, open->reply.spool.id, total->stored_bytes, RELEASE_SOON);
	publish = channel_new_call(run, worker, REQUEST_PUBLISH, NULL);
	publish->request.extent.spool = open->reply.spool.id;
	channel_call(run, list_make1(publish));
	seeded->spool = publish->reply.spool;
	return seeded;
}
