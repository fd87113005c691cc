/*
 * serve.c
 *	  The worker's end of the control channel: join_opt.answer() and join_opt.serve().
 *
 * Any role may call them, and gains nothing by that: a stage is a statement run with the
 * caller's rights, and the spools that it can name are its own.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timeout.h"

#include "remote/handshake.h"
#include "remote/transfer.h"
#include "stage/pin.h"
#include "stage/stage.h"
#include "worker/seats.h"
#include "worker/setup.h"

#define CLIENT_CHECK_MS 1000

PG_FUNCTION_INFO_V1(join_opt_answer);
PG_FUNCTION_INFO_V1(join_opt_serve);

static bool serving = false;

/* Makes this backend check its socket, so that a stage ends if its coordinator dies. */
static void
watch_client(void)
{
	if (client_connection_check_interval > 0)
		return;
	(void) set_config_option("client_connection_check_interval",
							 CppAsString2(CLIENT_CHECK_MS), PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, DEBUG1, false);
	if (client_connection_check_interval > 0 && MyProcPort != NULL)
		enable_timeout_after(CLIENT_CONNECTION_CHECK_TIMEOUT, CLIENT_CHECK_MS);
}

static Bytes
read_extents(List *extents)
{
	int size = 0;
	char *data;
	ListCell *cell;

	wire_require(extents_size(extents) <= TRANSFER_CHUNK_BYTES);
	data = palloc(extents_size(extents));
	foreach (cell, extents)
	{
		const Extent *extent = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		segment_read(spool_segment(held_spool(extent->spool, extent->part), extent->part),
					 extent->offset, data + size, extent->size);
		size += (int) extent->size;
	}
	return (Bytes){data, size};
}

static void
write_extent(const Extent *extent, Bytes bytes)
{
	Spool *inbox = held_spool(extent->spool, 0);

	wire_require(inbox->is_inbox);
	segment_overwrite(spool_segment(inbox, 0), extent->offset, bytes.data, bytes.size);
}

static void
answer(Request *request, Reply *reply)
{
	ListCell *cell;

	reply->kind = request->kind;
	switch (request->kind)
	{
		case REQUEST_HELLO:
			handshake_describe_self(&reply->hello);
			break;
		case REQUEST_RUN:
			watch_client();
			pull_and_run(&request->stage, reply);
			break;
		case REQUEST_PULL:
			watch_client();
			reply->pulled = pull_whole(request->pulls);
			break;
		case REQUEST_MERGE:
			reply->spool = stage_merge_slice(&request->slices);
			break;
		case REQUEST_OPEN:
			reply->spool = held_add(held_create_inbox(request->extent.size));
			reply->missing = cache_fill(spool_segment(held_spool(reply->spool.id, 0), 0),
										request->digests);
			break;
		case REQUEST_CACHE:
			cache_keep(spool_segment(held_spool(request->extent.spool, 0), 0));
			break;
		case REQUEST_SEATS:
			seats_serve(request, reply);
			break;
		case REQUEST_READ:
			reply->bytes = read_extents(request->extents);
			break;
		case REQUEST_WRITE:
			write_extent(&request->extent, request->bytes);
			break;
		case REQUEST_UNPIN:
			pin_release();
			break;
		case REQUEST_RELEASE:
			reply->command = (int64) GetCurrentCommandId(false) + 1;
			break;
		case REQUEST_ADMIT:
		case REQUEST_LINK:
		case REQUEST_DISMISS:
			setup_serve(request, reply);
			break;
	}
	foreach (cell, request->release)
		held_release(lfirst_int(cell));
}

/* answer(request bytea) returns bytea */
Datum
join_opt_answer(PG_FUNCTION_ARGS)
{
	bytea *message = PG_GETARG_BYTEA_P(0);
	int settings = NewGUCNestLevel();
	Request request;
	Reply reply = {0};
	Bytes packed;

	/* A call from within a stage could release the spools that the stage is reading. */
	wire_require(!serving);
	request_unpack((Bytes){VARDATA(message), (int) (VARSIZE(message) - VARHDRSZ)},
				   &request);
	serving = true;
	PG_TRY();
	{
		answer(&request, &reply);
	}
	PG_FINALLY();
	{
		serving = false;
	}
	PG_END_TRY();
	AtEOXact_GUC(true, settings);
	packed = reply_pack(&reply);
	PG_RETURN_BYTEA_P(cstring_to_text_with_len(packed.data, packed.size));
}

/*
 * serve(server text, request text) returns text
 *
 * This answers only the greeting.  A coordinator of any release sends that first, so the
 * function's name and arguments must never change.
 */
Datum
join_opt_serve(PG_FUNCTION_ARGS)
{
	Request request;
	Reply reply = {.kind = REQUEST_HELLO};

	request_from_text(PG_GETARG_TEXT_PP(1), &request);
	wire_require(request.kind == REQUEST_HELLO);
	handshake_describe_self(&reply.hello);
	PG_RETURN_TEXT_P(reply_to_text(&reply));
}
