/*
 * protocol.c
 *	  The bytes of requests and replies.
 */
#include "postgres.h"

#include "common/base64.h"
#include "common/int.h"

#include "base/compat.h"
#include "exchange/digest.h"
#include "protocol/protocol.h"

static void
extent_wire(Wire *wire, void *object)
{
	Extent *extent = object;

	wire_id(wire, &extent->spool);
	wire_id(wire, &extent->part);
	wire_size(wire, &extent->offset);
	wire_size(wire, &extent->size);
}

static void
extents_wire(Wire *wire, List **extents)
{
	wire_list(wire, extents, sizeof(Extent), extent_wire);
}

List *
extents_append(List *extents, Extent extent)
{
	Extent *last = extents != NIL ? llast(extents) : NULL;

	if (last == NULL || last->spool != extent.spool || last->part != extent.part ||
		last->offset + last->size != extent.offset)
		return lappend(extents, memcpy(palloc(sizeof(Extent)), &extent, sizeof(Extent)));
	last->size += extent.size;
	return extents;
}

int64
extents_size(const List *extents)
{
	int64 size = 0;
	ListCell *cell;

	foreach (cell, extents)
		wire_require(!pg_add_s64_overflow(size, ((Extent *) lfirst(cell))->size, &size));
	return size;
}

static void
digest_wire(Wire *wire, void *object)
{
	BlockDigest *block = object;

	wire_raw(wire, &block->digest, sizeof(block->digest));
	wire_size(wire, &block->offset);
}

static void
seat_wire(Wire *wire, void *object)
{
	Seat *seat = object;

	wire_id(wire, &seat->number);
	wire_id(wire, &seat->key);
	wire_bool(wire, &seat->is_occupied);
	wire_bool(wire, &seat->is_lasting);
}

void
fetch_wire(Wire *wire, void *object)
{
	Fetch *fetch = object;

	seat_wire(wire, &fetch->seat);
	extents_wire(wire, &fetch->extents);
}

static void
pull_wire(Wire *wire, void *object)
{
	Pull *pull = object;

	wire_string(wire, &pull->link);
	seat_wire(wire, &pull->seat);
	wire_raw(wire, &pull->ticket, sizeof(pull->ticket));
	extents_wire(wire, &pull->extents);
}

static void
input_wire(Wire *wire, void *object)
{
	StageInput *input = object;

	wire_id(wire, &input->step);
	wire_size(wire, &input->rows);
	wire_bytes(wire, &input->blocks);
	extents_wire(wire, &input->extents);
	wire_list(wire, &input->pulls, sizeof(Pull), pull_wire);
}

static void
parameter_wire(Wire *wire, void *object)
{
	StageParameter *parameter = object;

	wire_string(wire, &parameter->type);
	wire_optional_string(wire, &parameter->value);
	wire_enum(wire, &parameter->use, PARAMETER_PENDING);
}

void
column_estimate_wire(Wire *wire, void *object)
{
	ColumnEstimate *estimate = object;

	wire_id(wire, &estimate->step);
	wire_id(wire, &estimate->column);
	wire_estimate(wire, &estimate->distinct);
}

static void
change_wire(Wire *wire, Change *change)
{
	wire_bool(wire, &change->pins_reads);
	wire_id(wire, &change->moved_columns);
	wire_optional_string(wire, &change->copied_table);
	wire_bytes(wire, &change->lines);
}

static void
trait_wire(Wire *wire, void *object)
{
	StageTrait *trait = object;

	wire_string(wire, &trait->name);
	wire_string(wire, &trait->description);
}

static void
stage_request_wire(Wire *wire, StageRequest *stage)
{
	wire_string(wire, &stage->sql);
	wire_bool(wire, &stage->is_change);
	if (stage->is_change)
		change_wire(wire, &stage->change);
	wire_string(wire, &stage->input_modes);
	wire_list(wire, &stage->traits, sizeof(StageTrait), trait_wire);
	wire_list(wire, &stage->parameters, sizeof(StageParameter), parameter_wire);
	wire_list(wire, &stage->inputs, sizeof(StageInput), input_wire);
	wire_list(wire, &stage->filter_inputs, sizeof(StageInput), input_wire);
	wire_list(wire, &stage->estimates, sizeof(ColumnEstimate), column_estimate_wire);
	output_spec_wire(wire, &stage->output);
	wire_size(wire, &stage->output_limit);
	wire_size(wire, &stage->as_of);
	wire_bool(wire, &stage->may_reorder);
	wire_bool(wire, &stage->groups_may_repeat);
	wire_enum(wire, &stage->join_method, METHOD_NESTED_LOOP);
	wire_bool(wire, &stage->batch_execution);
	wire_bool(wire, &stage->column_cache);
	wire_bool(wire, &stage->report_joins);
}

static void
link_wire(Wire *wire, void *object)
{
	Link *link = object;

	wire_string(wire, &link->name);
	wire_optional_string(wire, &link->address);
	if (link->address == NULL)
		return;
	wire_string(wire, &link->role);
	wire_raw(wire, &link->password, sizeof(link->password));
}

static void
request_wire(Wire *wire, void *object)
{
	Request *request = object;
	int version = PROTOCOL_VERSION;

	/* Any version must be able to greet any other, so these two never move. */
	wire_id(wire, &version);
	wire_enum(wire, &request->kind, REQUEST_DISMISS);
	if (request->kind == REQUEST_HELLO)
		return;
	wire_require(version == PROTOCOL_VERSION);

	wire_int_list(wire, &request->release, 1, PG_INT32_MAX);
	switch (request->kind)
	{
		case REQUEST_RUN:
			stage_request_wire(wire, &request->stage);
			break;
		case REQUEST_PULL:
			wire_list(wire, &request->pulls, sizeof(Pull), pull_wire);
			break;
		case REQUEST_MERGE:
			input_wire(wire, &request->slices);
			break;
		case REQUEST_SEATS:
			wire_int_list(wire, &request->returned_seats, 1, PG_INT32_MAX);
			wire_int_list(wire, &request->seat_keys, 0, PG_INT32_MAX);
			break;
		case REQUEST_READ:
			extents_wire(wire, &request->extents);
			break;
		case REQUEST_OPEN:
		case REQUEST_CACHE:
		case REQUEST_WRITE:
			extent_wire(wire, &request->extent);
			wire_bytes(wire, &request->bytes);
			wire_list(wire, &request->digests, sizeof(BlockDigest), digest_wire);
			break;
		case REQUEST_LINK:
			wire_list(wire, &request->links, sizeof(Link), link_wire);
			break;
		default:
			break;
	}
}

static void
hello_wire(Wire *wire, Hello *hello)
{
	wire_id(wire, &hello->protocol);
	if (hello->protocol != PROTOCOL_VERSION)
	{
		if (wire->reading)
			wire->buffer.cursor = wire->buffer.len;
		return;
	}
	wire_id(wire, &hello->major_version);
	wire_id(wire, &hello->encoding);
	wire_id(wire, &hello->platform);
	wire_string(wire, &hello->collation);
	wire_string(wire, &hello->database);
	wire_string(wire, &hello->identity);
	wire_raw(wire, &hello->instance, sizeof(hello->instance));
	wire_bool(wire, &hello->is_standby);
	wire_raw(wire, &hello->sealing_key, sizeof(hello->sealing_key));
}

static void
handle_wire(Wire *wire, SpoolHandle *handle)
{
	wire_id(wire, &handle->id);
	wire_raw(wire, &handle->ticket, sizeof(handle->ticket));
}

static void
join_wire(Wire *wire, void *object)
{
	JoinReport *join = object;

	wire_enum(wire, &join->method, METHOD_NESTED_LOOP);
	wire_int_list(wire, &join->outer_steps, 0, PG_INT32_MAX);
	wire_int_list(wire, &join->inner_steps, 0, PG_INT32_MAX);
}

static void
pulled_wire(Wire *wire, void *object)
{
	Pulled *pulled = object;

	wire_id(wire, &pulled->spool);
	wire_optional_string(wire, &pulled->failure);
}

static void
reply_wire(Wire *wire, void *object)
{
	Reply *reply = object;

	wire_enum(wire, &reply->kind, REQUEST_DISMISS);
	switch (reply->kind)
	{
		case REQUEST_HELLO:
			hello_wire(wire, &reply->hello);
			break;
		case REQUEST_RUN:
			handle_wire(wire, &reply->spool);
			wire_bool(wire, &reply->stage.lacks_input);
			wire_id(wire, &reply->stage.reached_parameter);
			wire_bool(wire, &reply->stage.may_not_repeat);
			wire_list(wire, &reply->stage.buckets, sizeof(BucketSize), bucket_size_wire);
			wire_bytes(wire, &reply->stage.blocks);
			wire_bool(wire, &reply->stage.is_one_file);
			key_summary_wire(wire, &reply->stage.keys);
			handle_wire(wire, &reply->stage.filter);
			wire_size(wire, &reply->stage.filter_size);
			wire_list(wire, &reply->stage.joins, sizeof(JoinReport), join_wire);
			wire_size(wire, &reply->stage.rows_written);
			wire_size(wire, &reply->stage.cached_rows);
			wire_size(wire, &reply->stage.spilled_bytes);
			wire_size(wire, &reply->stage.peak_bytes);
			break;
		case REQUEST_PULL:
			wire_list(wire, &reply->pulled, sizeof(Pulled), pulled_wire);
			break;
		case REQUEST_SEATS:
			wire_list(wire, &reply->seats, sizeof(Seat), seat_wire);
			wire_enum(wire, &reply->shortage, SHORTAGE_BY_SETTING);
			break;
		case REQUEST_MERGE:
		case REQUEST_OPEN:
			handle_wire(wire, &reply->spool);
			wire_int_list(wire, &reply->missing, 0, PG_INT32_MAX);
			break;
		case REQUEST_READ:
			wire_bytes(wire, &reply->bytes);
			break;
		case REQUEST_RELEASE:
			wire_size(wire, &reply->command);
			break;
		case REQUEST_ADMIT:
			wire_string(wire, &reply->role);
			wire_raw(wire, &reply->password, sizeof(reply->password));
			break;
		default:
			break;
	}
}

Bytes
request_pack(Request *request)
{
	return wire_pack(request_wire, request);
}

void
request_unpack(Bytes message, Request *request)
{
	memset(request, 0, sizeof(Request));
	wire_unpack(message, request_wire, request);
}

Bytes
reply_pack(Reply *reply)
{
	return wire_pack(reply_wire, reply);
}

void
reply_unpack(Bytes message, Reply *reply)
{
	memset(reply, 0, sizeof(Reply));
	wire_unpack(message, reply_wire, reply);
}

static text *
to_text(WireFunction function, void *object)
{
	Bytes bytes = wire_pack(function, object);
	int size = pg_b64_enc_len(bytes.size);
	text *message = palloc(VARHDRSZ + (Size) size);

	size = pg_b64_encode((const void *) bytes.data, bytes.size, VARDATA(message), size);
	wire_require(size >= 0);
	SET_VARSIZE(message, VARHDRSZ + size);
	return message;
}

static void
from_text(const text *message, WireFunction function, void *object)
{
	int length = (int) VARSIZE_ANY_EXHDR(message);
	void *data = palloc(length);
	int size = pg_b64_decode(VARDATA_ANY(message), length, data, length);

	wire_require(size >= 0);
	wire_unpack((Bytes){data, size}, function, object);
}

text *
request_to_text(Request *request)
{
	return to_text(request_wire, request);
}

void
request_from_text(const text *message, Request *request)
{
	memset(request, 0, sizeof(Request));
	from_text(message, request_wire, request);
}

text *
reply_to_text(Reply *reply)
{
	return to_text(reply_wire, reply);
}

void
reply_from_text(const text *message, Reply *reply)
{
	memset(reply, 0, sizeof(Reply));
	from_text(message, reply_wire, reply);
}
