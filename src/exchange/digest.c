/*
 * digest.c
 *	  SHA-256 of each block, which no two blocks share by chance or by design.
 */
#include "postgres.h"

#include "common/cryptohash.h"
#include "miscadmin.h"

#include "exchange/block.h"
#include "exchange/column.h"
#include "exchange/digest.h"

#define MAX_DIGESTS 10000

static void
hash_bytes_into(Secret *digest, const char *data, int64 size)
{
	pg_cryptohash_ctx *hash = pg_cryptohash_create(PG_SHA256);

	if (pg_cryptohash_init(hash) < 0 ||
		pg_cryptohash_update(hash, (const uint8 *) data, size) < 0 ||
		pg_cryptohash_final(hash, digest->bytes, sizeof(digest->bytes)) < 0)
		elog(ERROR, "could not compute SHA-256: %s", pg_cryptohash_error(hash));
	pg_cryptohash_free(hash);
}

List *
digest_blocks(List *segments)
{
	int64 end = segments_size(segments);
	List *digests = NIL;

	for (int64 offset = 0; offset < end && list_length(digests) < MAX_DIGESTS;)
	{
		BlockDigest *block = palloc(sizeof(BlockDigest));
		BlockHeader header;
		char *data;

		CHECK_FOR_INTERRUPTS();
		column_require(end - offset >= (int64) sizeof(header));
		segments_read(segments, offset, (char *) &header, sizeof(header));
		block->offset = offset;
		block->size = (int64) sizeof(header) + header.stored_size;
		column_require(block->size <= end - offset);
		data = palloc(block->size);
		segments_read(segments, offset, data, block->size);
		hash_bytes_into(&block->digest, data, block->size);
		pfree(data);
		digests = lappend(digests, block);
		offset += block->size;
	}
	return digests;
}
