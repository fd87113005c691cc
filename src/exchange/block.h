/*
 * block.h
 *	  The block, the unit in which rows are spooled and moved.
 *
 * A BlockHeader, then the body, perhaps compressed.  The body holds for each column
 * a ColumnHeader, a byte a row if there are NULLs, and the values; each of the three
 * is padded to BLOCK_ALIGN.  Numbers are in the byte order of the servers, which the
 * handshake has found to agree.
 */
#ifndef JOIN_OPT_BLOCK_H
#define JOIN_OPT_BLOCK_H

#include "port/pg_crc32c.h"

#define BLOCK_MAX_ROWS 16384
#define BLOCK_ALIGN(size) TYPEALIGN(8, size)

typedef struct BlockHeader
{
	pg_crc32c checksum; /* of all that follows it */
	uint32 stored_size; /* of the body; below raw_size if it is LZ4 */
	uint32 raw_size;
	uint16 nrows;
	uint16 ncolumns;
} BlockHeader;

typedef struct ColumnHeader
{
	uint16 has_nulls;
	uint16 is_packed; /* see packing.h */
	uint32 values_size;
} ColumnHeader;

static inline pg_crc32c
block_checksum(const BlockHeader *header, const char *body)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, &header->stored_size, sizeof(BlockHeader) - sizeof(pg_crc32c));
	COMP_CRC32C(checksum, body, header->stored_size);
	FIN_CRC32C(checksum);
	return checksum;
}

#endif
