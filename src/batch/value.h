/*
 * value.h
 *	  Inline access to the values in a batch, bypassing their types' functions.
 */
#ifndef JOIN_OPT_BATCH_VALUE_H
#define JOIN_OPT_BATCH_VALUE_H

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "batch/batch.h"
#include "batch/compat.h"

#if SIZEOF_VOID_P != 8 || !defined(HAVE_INT128)
#error "join_opt needs a 64-bit platform and a compiler with 128-bit integers"
#endif

/* The contents of a string or other run of bytes */
typedef struct BatchBytes
{
	const char *data;
	Size length;
} BatchBytes;

/* If not, the function is left to PostgreSQL's executor, which raises the error. */
static inline bool
batch_function_is_executable(Oid function)
{
	return batch_function_aclcheck(function, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK;
}

/* Whether strings are equal only if their bytes are. */
static inline bool
batch_collation_is_bytewise(Oid collation)
{
	return OidIsValid(collation) && get_collation_isdeterministic(collation);
}

/* Empties the current memory context after one value, if that needed any memory. */
static inline void
batch_release_scratch(void)
{
	if (unlikely(!CurrentMemoryContext->isReset))
	{
		MemoryContextReset(CurrentMemoryContext);
		CHECK_FOR_INTERRUPTS();
	}
}

/* The size of a by-reference value as it is stored.  A batch holds no expanded ones. */
static inline Size
batch_value_size(Datum value, BatchType type)
{
	const char *pointer = DatumGetPointer(value);

	if (type.length == -1)
		return VARSIZE_ANY(pointer);
	return type.length > 0 ? (Size) type.length : strlen(pointer) + 1;
}

/* A by-value datum as a signed number, whatever the bits above its length hold. */
static inline int64
batch_value_word(Datum value, int length)
{
	int shift = 64 - BITS_PER_BYTE * length;

	return (int64) ((uint64) value << shift) >> shift;
}

/* Whether reading a varlena allocates memory. */
static inline bool
batch_value_is_toasted(Datum value)
{
	const char *pointer = DatumGetPointer(value);

	return VARATT_IS_EXTERNAL(pointer) || VARATT_IS_COMPRESSED(pointer);
}

/* A varlena's contents, detoasted into the current memory context if need be. */
static inline BatchBytes
batch_value_bytes(Datum value)
{
	struct varlena *varlena = (struct varlena *) DatumGetPointer(value);

	if (unlikely(batch_value_is_toasted(value)))
		varlena = pg_detoast_datum_packed(varlena);
	return (BatchBytes){VARDATA_ANY(varlena), VARSIZE_ANY_EXHDR(varlena)};
}

/* Drops the trailing spaces, which char(n) does not compare. */
static inline BatchBytes
batch_bytes_trim(BatchBytes bytes)
{
	while (bytes.length > 0 && bytes.data[bytes.length - 1] == ' ')
		bytes.length--;
	return bytes;
}

static inline bool
batch_bytes_equal(BatchBytes a, BatchBytes b)
{
	return a.length == b.length &&
		   (a.length == 0 || (a.data[0] == b.data[0] &&
							  (a.length == 1 || memcmp(a.data, b.data, a.length) == 0)));
}

#endif
