/*
 * digest.h
 *	  Names blocks by their content.
 */
#ifndef JOIN_OPT_DIGEST_H
#define JOIN_OPT_DIGEST_H

#include "exchange/secret.h"
#include "exchange/spool.h"

typedef struct BlockDigest
{
	Secret digest;
	int64 offset; /* in the segments, taken as one */
	int64 size;
} BlockDigest;

/* Returns a BlockDigest for each block, up to as many as a request has room for. */
extern List *digest_blocks(List *segments);

#endif
