/*
 * memo.c
 *	  Remembers which group some keys belong to, so that they need no hashing.
 *
 * Each key is reduced to one word, its token: a by-value datum, the pointer to a value in
 * a dictionary, or the bytes of a short varlena.  Equal tokens mean identical values,
 * which are equal under any operator.  The reverse need not hold, as the memo is only a
 * cache in front of the hash table.  It skips long values, and gives up on many groups.
 */
#include "postgres.h"

#include "batch/group/memo.h"
#include "batch/value.h"

#define MAX_KEYS 8
#define MIN_BITS 8
#define MAX_BITS 15

/* The memo is kept so empty that a lookup seldom takes a second step. */
#define ENTRIES_PER_GROUP 8

typedef struct MemoEntry
{
	BatchRowId id; /* 0 if the entry is free */
	uint32 nulls;  /* a bit for each key */
	Datum tokens[FLEXIBLE_ARRAY_MEMBER];
} MemoEntry;

struct GroupMemo
{
	int nkeys;
	const BatchType *types;
	Size most_bytes;
	bool gave_up;

	char *entries;
	int bits; /* of an entry's number */
	int count;
	uint64 dictionaries[MAX_KEYS]; /* that the tokens are from */

	/* These describe the batch at hand. */
	bool has_tokens;
	const Datum *tokens[MAX_KEYS];
	Datum *packed[MAX_KEYS];
	uint8 nulls[BATCH_ROWS];
};

static inline Size
entry_size(int nkeys)
{
	return offsetof(MemoEntry, tokens) + nkeys * sizeof(Datum);
}

static void
start_over(GroupMemo *memo, int bits)
{
	Size size = entry_size(memo->nkeys) << bits;

	memo->gave_up = memo->nkeys > MAX_KEYS || bits > MAX_BITS ||
					(bits > MIN_BITS && size > memo->most_bytes);
	if (memo->gave_up)
		size = 0;
	memo->entries = memset(repalloc(memo->entries, size), 0, size);
	memo->bits = bits;
	memo->count = 0;
}

GroupMemo *
memo_create(int nkeys, const BatchType *types, Size most_bytes)
{
	GroupMemo *memo = palloc0(sizeof(GroupMemo));

	memo->nkeys = nkeys;
	memo->types = types;
	memo->most_bytes = most_bytes;
	memo->entries = palloc(0);
	for (int k = 0; k < Min(nkeys, MAX_KEYS); k++)
		if (types[k].length == -1)
			memo->packed[k] = palloc(BATCH_ROWS * sizeof(Datum));
	memo_reset(memo);
	return memo;
}

void
memo_reset(GroupMemo *memo)
{
	start_over(memo, MIN_BITS);
}

/* Makes tokens of varlenas' bytes and lengths.  Returns false if one is too long. */
static bool
pack_values(const Datum *values, Datum *restrict tokens, int count)
{
	for (int i = 0; i < count; i++)
	{
		const char *value = DatumGetPointer(values[i]);
		BatchBytes bytes;
		Datum token = 0;

		if (value != NULL)
		{
			if (unlikely(batch_value_is_toasted(values[i])))
				return false;
			bytes = (BatchBytes){VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value)};
			if (unlikely(bytes.length >= sizeof(Datum)))
				return false;
			token = bytes.length;
			for (Size j = 0; j < bytes.length; j++)
				token = (token << BITS_PER_BYTE) | (uint8) bytes.data[j];
		}
		tokens[i] = token;
	}
	return true;
}

static bool
make_tokens(GroupMemo *memo, const Batch *batch)
{
	memset(memo->nulls, 0, batch->nrows);
	for (int k = 0; k < memo->nkeys; k++)
	{
		const BatchColumn *column = &batch->columns[k];
		bool by_value = memo->types[k].by_value;

		Assert(!column->is_scaled);
		memo->tokens[k] = column->values;
		if (!by_value && column->dictionary == 0)
		{
			if (memo->packed[k] == NULL ||
				!pack_values(column->values, memo->packed[k], batch->nrows))
				return false;
			memo->tokens[k] = memo->packed[k];
		}
		if (!by_value && column->dictionary != memo->dictionaries[k])
		{
			memo->dictionaries[k] = column->dictionary;
			start_over(memo, MIN_BITS);
		}
		for (int i = 0; column->has_nulls && i < batch->nrows; i++)
			memo->nulls[i] |= column->isnull[i] << k;
	}
	return true;
}

/* The entry of a row's keys, or the free one where they belong. */
static pg_attribute_always_inline MemoEntry *
seek_entry(const GroupMemo *memo, int position, int nkeys)
{
	uint32 nulls = memo->nulls[position];
	uint64 hash = nulls;

	for (int k = 0; k < nkeys; k++)
		hash = (hash ^ memo->tokens[k][position]) * UINT64CONST(0x9E3779B97F4A7C15);

	for (uint64 number = hash >> (64 - memo->bits);;
		 number = (number + 1) & ((1U << memo->bits) - 1))
	{
		MemoEntry *entry = (MemoEntry *) (memo->entries + number * entry_size(nkeys));
		Datum difference = entry->nulls ^ nulls;

		for (int k = 0; k < nkeys; k++)
			difference |= entry->tokens[k] ^ memo->tokens[k][position];
		if (likely(difference == 0) || entry->id == 0)
			return entry;
	}
}

static pg_attribute_always_inline int
find_rows(const GroupMemo *memo, int count, BatchRowId *restrict ids,
		  uint16 *restrict unknown, int nkeys)
{
	int nunknown = 0;

	for (int i = 0; i < count; i++)
	{
		ids[i] = seek_entry(memo, i, nkeys)->id;
		if (unlikely(ids[i] == 0))
			unknown[nunknown++] = i;
	}
	return nunknown;
}

BatchRows
memo_find(GroupMemo *memo, const Batch *batch, BatchRowId *ids, uint16 *unknown)
{
	BatchRows rows = {batch, unknown, 0};

	memo->has_tokens = !memo->gave_up && make_tokens(memo, batch);
	if (!memo->has_tokens)
		return batch_all_rows(batch);
	if (memo->nkeys == 1)
		rows.count = find_rows(memo, batch->nrows, ids, unknown, 1);
	else if (memo->nkeys == 2)
		rows.count = find_rows(memo, batch->nrows, ids, unknown, 2);
	else
		rows.count = find_rows(memo, batch->nrows, ids, unknown, memo->nkeys);
	return rows;
}

void
memo_note(GroupMemo *memo, const BatchRows *rows, const BatchRowId *ids)
{
	for (int i = 0; i < rows->count && memo->has_tokens && !memo->gave_up; i++)
	{
		int position = rows->positions[i];
		MemoEntry *entry = seek_entry(memo, position, memo->nkeys);

		if (entry->id != 0 || ids[position] == 0)
			continue;
		entry->id = ids[position];
		entry->nulls = memo->nulls[position];
		for (int k = 0; k < memo->nkeys; k++)
			entry->tokens[k] = memo->tokens[k][position];
		if (++memo->count * ENTRIES_PER_GROUP > 1 << memo->bits)
			start_over(memo, memo->bits + 1);
	}
}
