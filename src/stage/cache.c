/*
 * cache.c
 *	  Keeps recent broadcast blocks by the hash of their bytes, within work_mem.
 *
 * The coordinator always computes a broadcast afresh and names each block by its hash,
 * so a cached block is never stale: it only need not be sent again.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "base/wire.h"
#include "exchange/digest.h"
#include "stage/cache.h"

typedef struct CachedBlock
{
	Secret digest;
	dlist_node recency;
	Bytes bytes;
} CachedBlock;

static MemoryContext cache_context = NULL;
static HTAB *blocks = NULL;
static dlist_head most_recent_first = DLIST_STATIC_INIT(most_recent_first);
static int64 cached_bytes = 0;

static CachedBlock *
find_block(const Secret *digest)
{
	CachedBlock *block;

	if (blocks == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Secret), .entrysize = sizeof(CachedBlock)};

		cache_context = AllocSetContextCreate(TopMemoryContext, "join_opt cache",
											  ALLOCSET_DEFAULT_SIZES);
		blocks =
			hash_create("join_opt cached blocks", 256, &control, HASH_ELEM | HASH_BLOBS);
	}
	block = hash_search(blocks, digest, HASH_FIND, NULL);
	if (block != NULL)
		dlist_move_head(&most_recent_first, &block->recency);
	return block;
}

static void
evict_down_to(int64 limit)
{
	while (cached_bytes > limit)
	{
		CachedBlock *oldest =
			dlist_tail_element(CachedBlock, recency, &most_recent_first);

		cached_bytes -= oldest->bytes.size + (int64) sizeof(CachedBlock);
		pfree(unconstify(char *, oldest->bytes.data));
		dlist_delete(&oldest->recency);
		hash_search(blocks, &oldest->digest, HASH_REMOVE, NULL);
	}
}

static void
remember(const Segment *inbox, const BlockDigest *wanted)
{
	char *data = MemoryContextAlloc(cache_context, wanted->size);
	CachedBlock *block;

	segment_read(inbox, wanted->offset, data, wanted->size);
	block = hash_search(blocks, &wanted->digest, HASH_ENTER, NULL);
	block->bytes = (Bytes){data, (int) wanted->size};
	dlist_push_head(&most_recent_first, &block->recency);
	cached_bytes += wanted->size + (int64) sizeof(CachedBlock);
}

List *
cache_fill(const Segment *inbox, List *digests)
{
	List *missing = NIL;
	ListCell *cell;

	foreach (cell, digests)
	{
		BlockDigest *wanted = lfirst(cell);
		CachedBlock *block = find_block(&wanted->digest);

		if (block != NULL)
			segment_overwrite(inbox, wanted->offset, block->bytes.data,
							  block->bytes.size);
		else
			missing = lappend_int(missing, foreach_current_index(cell));
	}
	return missing;
}

void
cache_keep(Segment *inbox)
{
	int64 limit = work_mem * INT64CONST(1024);
	int64 kept = 0;
	List *digests = digest_blocks(list_make1(inbox));
	ListCell *cell;

	/*
	 * If a broadcast does not fit, we keep only its first blocks.  Keeping the later ones
	 * would evict those, and the next run would find none of them.
	 */
	foreach (cell, digests)
	{
		BlockDigest *block = lfirst(cell);

		kept += block->size + (int64) sizeof(CachedBlock);
		if (kept > limit)
			break;
		if (find_block(&block->digest) == NULL)
			remember(inbox, block);
		evict_down_to(limit);
	}
}
