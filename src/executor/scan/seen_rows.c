/*
 * seen_rows.c
 *	  A multiset of rows.
 *
 * Rows are equal here if nothing can tell them apart, so 1.0 differs from 1.00 and no
 * operator is needed.  It does not matter which of two such rows was the one returned.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "base/wire.h"
#include "executor/scan/seen_rows.h"

typedef struct SeenRow
{
	Bytes image;
	int32 returned;
	int32 passed; /* in the run below */
	int run;
} SeenRow;

struct SeenRows
{
	MemoryContext context;
	MemoryContext scratch;
	HTAB *rows;
	int run;
	int64 returned;
	int64 left;
};

static uint32
hash_image(const void *key, Size size)
{
	const Bytes *image = key;

	return hash_bytes((const unsigned char *) image->data, image->size);
}

static int
compare_images(const void *a, const void *b, Size size)
{
	const Bytes *one = a;
	const Bytes *other = b;

	return one->size != other->size || memcmp(one->data, other->data, one->size) != 0;
}

SeenRows *
seen_rows_create(void)
{
	SeenRows *seen = palloc0(sizeof(SeenRows));
	HASHCTL control = {.keysize = sizeof(Bytes),
					   .entrysize = sizeof(SeenRow),
					   .hash = hash_image,
					   .match = compare_images,
					   .hcxt = CurrentMemoryContext};

	seen->context = CurrentMemoryContext;
	seen->scratch = AllocSetContextCreate(CurrentMemoryContext, "join_opt row image",
										  ALLOCSET_DEFAULT_SIZES);
	seen->rows = hash_create("join_opt seen rows", 256, &control,
							 HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	return seen;
}

void
seen_rows_restart(SeenRows *seen)
{
	seen->run++;
	seen->left = seen->returned;
}

/* One numeric may come in its long or its short format, depending on its block. */
static Bytes
image_of_value(Form_pg_attribute type, const Datum *value)
{
	const char *data = DatumGetPointer(*value);

	if (type->attbyval)
		return (Bytes){(const char *) value, sizeof(Datum)};
	if (type->attlen > 0)
		return (Bytes){data, type->attlen};
	if (getBaseType(type->atttypid) != NUMERICOID)
		return (Bytes){VARDATA_ANY(data), (int) VARSIZE_ANY_EXHDR(data)};
	data = DatumGetCString(DirectFunctionCall1(numeric_out, *value));
	return (Bytes){data, (int) strlen(data)};
}

static Bytes
image_of_row(TupleTableSlot *row)
{
	StringInfoData image;

	initStringInfo(&image);
	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
	{
		Bytes value = row->tts_isnull[i]
						  ? (Bytes){"", -1}
						  : image_of_value(TupleDescAttr(row->tts_tupleDescriptor, i),
										   &row->tts_values[i]);

		appendBinaryStringInfo(&image, (const char *) &value.size, sizeof(value.size));
		appendBinaryStringInfo(&image, value.data, Max(value.size, 0));
	}
	return (Bytes){image.data, image.len};
}

bool
seen_rows_pass(SeenRows *seen, TupleTableSlot *row, bool is_last_run)
{
	MemoryContext caller;
	SeenRow *entry;
	Bytes image;
	bool found;

	if (is_last_run && seen->left == 0)
		return false;
	MemoryContextReset(seen->scratch);
	caller = MemoryContextSwitchTo(seen->scratch);
	image = image_of_row(row);
	MemoryContextSwitchTo(caller);

	entry = hash_search(seen->rows, &image, is_last_run ? HASH_FIND : HASH_ENTER, &found);
	if (entry == NULL)
		return false;
	if (!found)
		*entry = (SeenRow){{memcpy(MemoryContextAlloc(seen->context, image.size),
								   image.data, image.size),
							image.size}};
	if (entry->run != seen->run)
		entry->passed = 0;
	entry->run = seen->run;
	if (entry->passed++ < entry->returned)
	{
		seen->left--;
		return true;
	}
	entry->returned++;
	seen->returned++;
	return false;
}

int64
seen_rows_left(const SeenRows *seen)
{
	return seen->left;
}
