/*
 * transfer.h
 *	  Copies spooled bytes to or from a worker, a chunk at a time.
 *
 * Chunks bound the memory at both ends, and let the control channel carry on from
 * wherever the data channel gave up.
 */
#ifndef JOIN_OPT_TRANSFER_H
#define JOIN_OPT_TRANSFER_H

#include "protocol/protocol.h"

#define DATA_CHUNK_BYTES (1024 * 1024)

/* The only statements that the block-moving role may run. */
#define FETCH_SQL "SELECT join_opt.fetch_blocks($1, $2)"
#define DELIVER_SQL "SELECT join_opt.deliver_blocks($1, $2, $3)"

typedef struct Transfer
{
	const char *link; /* names the other end's data channel */
	SpoolHandle remote;
	List *extents; /* of the remote spool */
	Spool *target; /* a download fills a part of this for each extent, or its only one */
	List *source;  /* an upload copies its extents from these segments */

	int extent; /* progress */
	int64 offset;
	char *failure; /* why the data channel gave up */
} Transfer;

extern Transfer *transfer_download(const char *link, SpoolHandle remote, List *extents,
								   Spool *target);
extern Transfer *transfer_upload(const char *link, SpoolHandle inbox, List *source);

/* Describes the next chunk; false once all is copied. */
extern bool transfer_next(Transfer *transfer, int limit, Extent *chunk);

/* As many of the next chunks as fit the limit together, without moving past them. */
extern List *transfer_look_ahead(const Transfer *transfer, int limit);

/* The chunk's bytes, for an upload. */
extern Bytes transfer_payload(const Transfer *transfer, const Extent *chunk);

/* Records so many bytes as copied; a download passes what arrived. */
extern void transfer_advance(Transfer *transfer, int64 size, Bytes received);

/*
 * Runs the transfers over the data channel, all at once, and returns the bytes moved.
 * Trouble with a connection is no error: it sets the transfer's failure.
 */
extern int64 data_run(List *transfers);

/* The same a step at a time, until it returns false.  It uses up the list. */
extern bool data_step(List **waiting, bool may_wait);

/* Must follow, also after an error.  Abandons what is unfinished. */
extern int64 data_stop(void);

#endif
