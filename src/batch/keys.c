/*
 * keys.c
 *	  Hashes and compares keys, a column at a time.
 *
 * Where an operator is known to compare bits or bytes, that is done in line.  Any other
 * goes through its own hash and equality functions.  These hashes never leave the
 * process.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "batch/keys.h"
#include "batch/value.h"
#include "batch/vector.h"

typedef enum KeyKind
{
	KEY_WORD,	 /* by-value integers of any width */
	KEY_FIXED,	 /* a fixed number of bytes */
	KEY_VARLENA, /* any number of bytes */
	KEY_PADDED,	 /* the same, apart from trailing spaces */
	KEY_FUNCTION
} KeyKind;

typedef struct Key
{
	KeyKind kind;
	bool identical_is_equal; /* not known for an operator that may take two types */
	int lengths[BATCH_SIDES];
	Oid collation;
	FmgrInfo hash[BATCH_SIDES];
	FmgrInfo equal;
} Key;

struct BatchKeys
{
	int count;
	MemoryContext scratch; /* for detoasting and for functions */
	Key keys[FLEXIBLE_ARRAY_MEMBER];
};

/* NULL hashes as this word.  Zero would collide with a common value. */
#define NULL_WORD UINT64CONST(0x5851F42D4C957F2D)

bool
batch_keys_support(Oid opno)
{
	RegProcedure left;
	RegProcedure right;

	return op_strict(opno) && get_op_hash_functions(opno, &left, &right) &&
		   batch_function_is_executable(get_opcode(opno));
}

static KeyKind
choose_kind(Oid function, Oid collation)
{
	switch (function)
	{
		case F_BOOLEQ:
		case F_CHAREQ:
		case F_DATE_EQ:
		case F_ENUM_EQ:
		case F_INT2EQ:
		case F_INT24EQ:
		case F_INT42EQ:
		case F_INT4EQ:
		case F_OIDEQ:
		case F_INT28EQ:
		case F_INT48EQ:
		case F_INT82EQ:
		case F_INT84EQ:
		case F_INT8EQ:
		case F_TIME_EQ:
		case F_TIMESTAMP_EQ:
		case F_TIMESTAMPTZ_EQ:
			return KEY_WORD;
		case F_UUID_EQ:
			return KEY_FIXED;
		case F_BYTEAEQ:
			return KEY_VARLENA;
		case F_TEXTEQ:
		case F_BPCHAREQ:
			if (!batch_collation_is_bytewise(collation))
				return KEY_FUNCTION;
			return function == F_TEXTEQ ? KEY_VARLENA : KEY_PADDED;
		default:
			return KEY_FUNCTION;
	}
}

BatchKeys *
batch_keys_create(List *operators, List *collations, BatchLayout probe, BatchLayout build)
{
	int count = list_length(operators);
	BatchKeys *keys = palloc0(offsetof(BatchKeys, keys) + count * sizeof(Key));

	keys->count = count;
	keys->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "batch keys", ALLOCSET_DEFAULT_SIZES);
	for (int i = 0; i < count; i++)
	{
		Key *key = &keys->keys[i];
		Oid opno = list_nth_oid(operators, i);
		RegProcedure left;
		RegProcedure right;

		key->collation = list_nth_oid(collations, i);
		key->kind = choose_kind(get_opcode(opno), key->collation);
		key->identical_is_equal =
			key->kind != KEY_FUNCTION || get_opcode(opno) == F_NUMERIC_EQ;
		key->lengths[BATCH_PROBE] = probe.types[i].length;
		key->lengths[BATCH_BUILD] = build.types[i].length;
		if (key->kind != KEY_FUNCTION)
			continue;

		if (!get_op_hash_functions(opno, &left, &right))
			elog(ERROR, "operator %u has no hash functions", opno);
		fmgr_info(left, &key->hash[BATCH_PROBE]);
		fmgr_info(right, &key->hash[BATCH_BUILD]);
		fmgr_info(get_opcode(opno), &key->equal);
	}
	return keys;
}

int
batch_keys_word_length(const BatchKeys *keys, BatchSide side)
{
	return keys->count == 1 && keys->keys[0].kind == KEY_WORD
			   ? keys->keys[0].lengths[side]
			   : 0;
}

bool
batch_keys_is_word(const BatchKeys *keys, int key)
{
	return keys->keys[key].kind == KEY_WORD;
}

static inline BatchBytes
key_bytes(const Key *key, Datum value)
{
	if (key->kind == KEY_FIXED)
		return (BatchBytes){DatumGetPointer(value), key->lengths[BATCH_PROBE]};
	if (key->kind == KEY_PADDED)
		return batch_bytes_trim(batch_value_bytes(value));
	return batch_value_bytes(value);
}

/* Reduces bytes to a word that is yet to be mixed. */
static inline uint64
fold_bytes(BatchBytes bytes)
{
	uint64 folded = bytes.length;
	uint64 word = 0;

	if (bytes.length < sizeof(word))
	{
		for (Size i = 0; i < bytes.length; i++)
			folded = (folded << BITS_PER_BYTE) | (uint8) bytes.data[i];
		return folded;
	}
	for (Size i = 0; i + sizeof(word) < bytes.length; i += sizeof(word))
	{
		memcpy(&word, bytes.data + i, sizeof(word));
		folded = batch_hash_mix(folded) + word;
	}
	memcpy(&word, bytes.data + bytes.length - sizeof(word), sizeof(word));
	return batch_hash_mix(folded) + word;
}

static inline uint64
fold_value(Key *key, BatchSide side, Datum value)
{
	uint64 word;

	if (key->kind == KEY_FUNCTION)
		word = DatumGetUInt32(FunctionCall1Coll(&key->hash[side], key->collation, value));
	else
		word = fold_bytes(key_bytes(key, value));
	batch_release_scratch();
	return word;
}

static inline uint32
add_to_hash(uint32 hash, uint64 word)
{
	return (uint32) (batch_hash_mix(word + ((uint64) hash << 31)) >> 32);
}

void
batch_keys_hash(BatchKeys *keys, BatchSide side, const Batch *batch, uint32 *hashes)
{
	MemoryContext caller = MemoryContextSwitchTo(keys->scratch);
	int nrows = batch->nrows;

	memset(hashes, 0, nrows * sizeof(uint32));
	for (int k = 0; k < keys->count; k++)
	{
		Key *key = &keys->keys[k];
		const Datum *values = batch->columns[k].values;
		const bool *isnull = batch->columns[k].isnull;
		int length = key->lengths[side];

		if (key->kind == KEY_WORD)
		{
			vector_table_hash((VectorWords){values, length}, isnull, hashes, nrows);
			continue;
		}
		for (int i = 0; i < nrows; i++)
			hashes[i] = add_to_hash(
				hashes[i], isnull[i] ? NULL_WORD : fold_value(key, side, values[i]));
	}
	MemoryContextSwitchTo(caller);
}

BatchRows
batch_keys_not_null(const BatchKeys *keys, const Batch *batch, uint16 *positions)
{
	BatchRows rows = batch_all_rows(batch);

	for (int k = 0; k < keys->count; k++)
	{
		const BatchColumn *column = &batch->columns[k];
		int count = 0;

		if (!column->has_nulls)
			continue;
		for (int i = 0; i < rows.count; i++)
		{
			positions[count] = rows.positions[i];
			count += !column->isnull[positions[count]];
		}
		rows.positions = positions;
		rows.count = count;
	}
	return rows;
}

static inline bool
values_equal(Key *key, Datum probe, Datum build)
{
	bool equal;

	if (key->kind == KEY_WORD)
		return batch_value_word(probe, key->lengths[BATCH_PROBE]) ==
			   batch_value_word(build, key->lengths[BATCH_BUILD]);

	if (key->kind == KEY_FUNCTION)
		equal =
			DatumGetBool(FunctionCall2Coll(&key->equal, key->collation, probe, build));
	else
		equal = batch_bytes_equal(key_bytes(key, probe), key_bytes(key, build));
	batch_release_scratch();
	return equal;
}

/*
 * Do all pairs agree on a word that is never NULL?  They usually do, and this is quick.
 */
static bool
all_words_identical(const Datum *values, const BatchTable *table, int column,
					const BatchPairs *pairs)
{
	Datum difference = 0;

	for (int i = 0; i < pairs->count; i++)
		difference |=
			values[pairs->positions[i]] ^
			batch_row_values(table, batch_table_row(table, pairs->rows[i]))[column];
	return difference == 0;
}

/* Whether two varlenas have the same short header and the same bytes. */
static inline bool
short_values_identical(const char *a, const char *b)
{
	Size size = VARSIZE_1B(a);
	uint64 words[4];

	if (!VARATT_IS_1B(a) || VARATT_IS_1B_E(a) || a[0] != b[0])
		return false;
	if (size < sizeof(uint64) || size > 2 * sizeof(uint64))
		return memcmp(a, b, size) == 0;

	/* The first and the last word cover it all, and spare the call. */
	memcpy(&words[0], a, sizeof(uint64));
	memcpy(&words[1], b, sizeof(uint64));
	memcpy(&words[2], a + size - sizeof(uint64), sizeof(uint64));
	memcpy(&words[3], b + size - sizeof(uint64), sizeof(uint64));
	return ((words[0] ^ words[1]) | (words[2] ^ words[3])) == 0;
}

/*
 * Compares a varlena key that is never NULL, and returns whether all pairs agree.  Most
 * are identical, which spares trimming them or calling their operator.
 */
static bool
compare_varlenas(Key *key, const Datum *probes, const Datum *stored,
				 const BatchPairs *pairs, bool *equal)
{
	bool all_equal = true;

	for (int i = 0; i < pairs->count; i++)
	{
		Datum probe = probes[pairs->positions[i]];

		equal[i] = (key->identical_is_equal &&
					short_values_identical(DatumGetPointer(probe),
										   DatumGetPointer(stored[i]))) ||
				   values_equal(key, probe, stored[i]);
		all_equal &= equal[i];
	}
	return all_equal;
}

void
batch_keys_match(BatchKeys *keys, const Batch *batch, const BatchTable *table,
				 BatchPairs *pairs)
{
	MemoryContext caller = MemoryContextSwitchTo(keys->scratch);
	bool equal[BATCH_ROWS];

	for (int k = 0; k < keys->count; k++)
	{
		Key *key = &keys->keys[k];
		const BatchColumn *column = &batch->columns[k];
		int count = pairs->count;
		bool all_equal = true;

		if (key->kind == KEY_WORD && !column->has_nulls && !table->has_nulls[k] &&
			all_words_identical(column->values, table, k, pairs))
			continue;
		if (key->lengths[BATCH_PROBE] == -1 && !column->has_nulls && !table->has_nulls[k])
		{
			Datum stored[BATCH_ROWS];

			/* Fetching the stored values first lets their cache misses overlap. */
			batch_table_fetch(table, pairs, k, &(BatchColumn){stored, equal});
			if (!compare_varlenas(key, column->values, stored, pairs, equal))
				batch_pairs_keep(pairs, equal);
			continue;
		}

		for (int i = 0; i < count; i++)
		{
			BatchTableRow *row = batch_table_row(table, pairs->rows[i]);
			int position = pairs->positions[i];
			bool row_is_null = batch_row_is_null(row, k);

			if (row_is_null || column->isnull[position])
				equal[i] = row_is_null && column->isnull[position];
			else
				equal[i] = values_equal(key, column->values[position],
										batch_row_value(table, row, k));
			all_equal &= equal[i];
		}
		if (!all_equal)
			batch_pairs_keep(pairs, equal);
	}
	MemoryContextSwitchTo(caller);
}
