/*
 * wire.h
 *	  Turns structs into bytes and back.
 *
 * Each wire_* call writes its argument or reads into it, so that one function
 * describes a struct for both directions and the two cannot drift apart.  Reading
 * trusts nothing: any SQL caller can hand a worker these bytes.
 */
#ifndef JOIN_OPT_WIRE_H
#define JOIN_OPT_WIRE_H

#include "lib/stringinfo.h"
#include "nodes/primnodes.h"

typedef struct Bytes
{
	const char *data;
	int size;
} Bytes;

typedef struct Wire
{
	StringInfoData buffer;
	bool reading;
	int encoding; /* of the strings: the writer's database encoding */
} Wire;

typedef void (*WireFunction)(Wire *wire, void *object);

extern Bytes wire_pack(WireFunction function, void *object);

/* The object's Bytes members point into the input. */
extern void wire_unpack(Bytes bytes, WireFunction function, void *object);

/* These do the same with a bytea constant, which a plan can hold and copy. */
extern Const *wire_pack_const(WireFunction function, void *object);
extern void wire_unpack_const(const Const *packed, WireFunction function, void *object);

extern __attribute__((noreturn)) void wire_reject(void);

#define wire_require(condition) (likely(condition) ? (void) 0 : wire_reject())

extern void wire_raw(Wire *wire, void *data, int size);
extern void wire_bool(Wire *wire, bool *value);
extern void wire_int(Wire *wire, int *value, int min, int max);
extern void wire_oid(Wire *wire, Oid *value);
extern void wire_size(Wire *wire, int64 *value);
extern void wire_estimate(Wire *wire, double *value);
extern void wire_bytes(Wire *wire, Bytes *value);
extern void wire_string(Wire *wire, char **value);
extern void wire_optional_string(Wire *wire, char **value);
extern void wire_int_list(Wire *wire, List **list, int min, int max);
extern void wire_list(Wire *wire, List **list, Size item_size, WireFunction function);

#define wire_id(wire, value) wire_int(wire, value, 0, PG_INT32_MAX)
#define wire_enum(wire, value, last) wire_int(wire, (int *) (value), 0, last)

#endif
