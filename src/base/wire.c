/*
 * wire.c
 *	  The primitives of wire.h, on top of pqformat.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "base/wire.h"

/* This is far above any real size, and low enough that sums of sizes cannot overflow. */
#define WIRE_MAX_SIZE (INT64CONST(1) << 48)

Bytes
wire_pack(WireFunction function, void *object)
{
	Wire wire = {.encoding = GetDatabaseEncoding()};

	initStringInfo(&wire.buffer);
	wire_id(&wire, &wire.encoding);
	function(&wire, object);
	return (Bytes){wire.buffer.data, wire.buffer.len};
}

void
wire_unpack(Bytes bytes, WireFunction function, void *object)
{
	Wire wire = {.reading = true};

	wire.buffer.data = unconstify(char *, bytes.data);
	wire.buffer.len = bytes.size;
	wire_int(&wire, &wire.encoding, 0, PG_ENCODING_BE_LAST);
	wire_require(PG_VALID_BE_ENCODING(wire.encoding));
	function(&wire, object);
	pq_getmsgend(&wire.buffer);
}

Const *
wire_pack_const(WireFunction function, void *object)
{
	Bytes bytes = wire_pack(function, object);

	return makeConst(BYTEAOID, -1, InvalidOid, -1,
					 PointerGetDatum(cstring_to_text_with_len(bytes.data, bytes.size)),
					 false, false);
}

void
wire_unpack_const(const Const *packed, WireFunction function, void *object)
{
	bytea *bytes = DatumGetByteaP(packed->constvalue);

	wire_unpack((Bytes){VARDATA(bytes), (int) (VARSIZE(bytes) - VARHDRSZ)}, function,
				object);
}

void
wire_reject(void)
{
	ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("invalid join_opt message"),
			errhint("Only join_opt itself should call its internal functions, and "
					"every server needs the same version of it."));
}

void
wire_raw(Wire *wire, void *data, int size)
{
	if (wire->reading)
		memcpy(data, pq_getmsgbytes(&wire->buffer, size), size);
	else
		appendBinaryStringInfo(&wire->buffer, data, size);
}

void
wire_int(Wire *wire, int *value, int min, int max)
{
	if (wire->reading)
		*value = (int) pq_getmsgint(&wire->buffer, 4);
	else
		pq_sendint32(&wire->buffer, *value);
	wire_require(*value >= min && *value <= max);
}

void
wire_bool(Wire *wire, bool *value)
{
	int number = *value;

	wire_int(wire, &number, 0, 1);
	*value = number;
}

void
wire_oid(Wire *wire, Oid *value)
{
	wire_int(wire, (int *) value, PG_INT32_MIN, PG_INT32_MAX);
}

void
wire_size(Wire *wire, int64 *value)
{
	if (wire->reading)
		*value = pq_getmsgint64(&wire->buffer);
	else
		pq_sendint64(&wire->buffer, *value);
	wire_require(*value >= 0 && *value <= WIRE_MAX_SIZE);
}

void
wire_estimate(Wire *wire, double *value)
{
	if (wire->reading)
		*value = pq_getmsgfloat8(&wire->buffer);
	else
		pq_sendfloat8(&wire->buffer, *value);
	wire_require(*value >= -1 && *value <= 1e200);
}

void
wire_bytes(Wire *wire, Bytes *value)
{
	wire_id(wire, &value->size);
	if (wire->reading)
		value->data = pq_getmsgbytes(&wire->buffer, value->size);
	else if (value->size > 0)
		appendBinaryStringInfo(&wire->buffer, value->data, value->size);
}

void
wire_string(Wire *wire, char **value)
{
	Bytes bytes = {""};
	char *text;

	if (!wire->reading)
	{
		wire_bytes(wire, &(Bytes){*value, (int) strlen(*value)});
		return;
	}
	wire_bytes(wire, &bytes);
	text = pnstrdup(bytes.data, bytes.size);
	wire_require(strlen(text) == (size_t) bytes.size);
	*value = pg_any_to_server(text, bytes.size, wire->encoding);
}

void
wire_optional_string(Wire *wire, char **value)
{
	bool present = *value != NULL;

	wire_bool(wire, &present);
	if (wire->reading ? present : *value != NULL)
		wire_string(wire, value);
}

/* Lists grow as their items are read, so a false length allocates nothing. */
void
wire_int_list(Wire *wire, List **list, int min, int max)
{
	int length = list_length(*list);

	wire_id(wire, &length);
	for (int i = 0; i < length; i++)
	{
		if (wire->reading)
			*list = lappend_int(*list, 0);
		wire_int(wire, &lfirst_int(list_nth_cell(*list, i)), min, max);
	}
}

void
wire_list(Wire *wire, List **list, Size item_size, WireFunction function)
{
	int length = list_length(*list);

	check_stack_depth();
	wire_id(wire, &length);
	for (int i = 0; i < length; i++)
	{
		if (wire->reading)
			*list = lappend(*list, palloc0(item_size));
		function(wire, list_nth(*list, i));
	}
}
