/*
 * transfer.h
 *	  Copies spooled bytes to or from a worker, a chunk at a time.
 *
 * The chunks bound the memory at both ends.  The coordinator carries its transfers on the
 * control channel.  A worker carries its own, which are all downloads, on the data
 * channel.
 */
#ifndef JOIN_OPT_TRANSFER_H
#define JOIN_OPT_TRANSFER_H

#include "protocol/protocol.h"

#define TRANSFER_CHUNK_BYTES (INT64CONST(1024) * 1024)

/* This is the only statement that the mover role may run. */
#define FETCH_SQL "SELECT join_opt.fetch_blocks($1, $2)"

typedef struct Transfer
{
	List *extents; /* of the remote spool */
	Spool *target; /* a download appends them to this spool's one part */
	List *source;  /* an upload copies its extents from these segments */

	int extent; /* the progress so far */
	int64 offset;

	/* Only the data channel uses these. */
	const Pull *pull;
	Ticket ticket;
	char *failure; /* why it gave up */
} Transfer;

extern Transfer *transfer_download(List *extents, Spool *target);
extern Transfer *transfer_upload(int inbox, List *source);

/* Describes the next chunk.  Returns false once all is copied. */
extern bool transfer_next(Transfer *transfer, int limit, Extent *chunk);

/* Returns as many of the next chunks as fit the limit together, but makes no progress. */
extern List *transfer_look_ahead(const Transfer *transfer, int limit);

/* Returns the bytes of an upload's chunk. */
extern Bytes transfer_payload(const Transfer *transfer, const Extent *chunk);

/* Records that so many bytes have been copied.  For a download, pass those bytes. */
extern void transfer_advance(Transfer *transfer, int64 size, Bytes received);

#endif
