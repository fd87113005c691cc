/*
 * radix.c
 *	  Sorts the numbers of a store's rows.
 *
 * Each row is one word, with its number in the low bits.  The bits above take the codes
 * of as many keys as fit, each in no more bits than its range needs, and the words are
 * sorted by radix from the top.  Rows that tie are then sorted in the same way, starting
 * from the first key that did not fit whole.  Its range is smaller among them, so this
 * comes to an end.  Values that have no codes are ranked, or else compared.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "batch/order/radix.h"
#include "batch/order/ranks.h"

#define WORD_BITS 64
#define MAX_DIGIT_BITS 11

/* Up to so many words are sorted by insertion, and so many tied rows by comparing. */
#define FEW_WORDS 32
#define FEW_ROWS 4

/* Strings with ever longer shared prefixes would be read again in each round. */
#define MAX_ROUNDS 12

typedef struct Radix
{
	const RowStore *store;
	const SortKeys *keys;
	uint64 *words;
	uint64 *spare;
	int row_bits;
	uint64 row_mask;
	int64 from; /* the places that are wanted */
	int64 to;
	int first_compared; /* the key at which compare_rows starts */
} Radix;

static inline int
bit_width(uint64 number)
{
	return number == 0 ? 0 : pg_leftmost_one_pos64(number) + 1;
}

void
row_list_prepare(RowList *list, RowStore *store, int64 capacity)
{
	list->count = 0;
	if (capacity <= list->capacity)
		return;
	if (list->rows != NULL)
		pfree(list->rows);
	list->rows = MemoryContextAllocHuge(GetMemoryChunkContext(store),
										2 * capacity * sizeof(uint64));
	list->spare = list->rows + capacity;
	list->capacity = capacity;
}

void
row_list_fill(RowList *list, RowStore *store)
{
	row_list_prepare(list, store, store->nrows);
	list->count = store->nrows;
	for (int64 i = 0, count = list->count; i < count; i++)
		list->rows[i] = i;
}

static inline void
insertion_sort(uint64 *words, int64 count)
{
	for (int64 i = 1; i < count; i++)
	{
		uint64 word = words[i];
		int64 place = i;

		for (; place > 0 && words[place - 1] > word; place--)
			words[place] = words[place - 1];
		words[place] = word;
	}
}

/* Sorts words that differ only in so many bits above the row's number. */
static void
sort_words(const Radix *radix, int64 start, int64 count, int bits)
{
	uint64 *words = radix->words + start;
	uint64 *spare = radix->spare + start;
	int digit_bits = Min(Min(bits, MAX_DIGIT_BITS), bit_width(count));
	int shift = radix->row_bits + bits - digit_bits;
	uint32 mask = (1U << digit_bits) - 1;
	uint32 ends[1 << MAX_DIGIT_BITS];
	uint32 total = 0;
	uint32 largest = 0;

	if (count <= FEW_WORDS)
	{
		insertion_sort(words, count);
		return;
	}
	CHECK_FOR_INTERRUPTS();
	memset(ends, 0, (mask + 1) * sizeof(uint32));
	for (int64 i = 0; i < count; i++)
		ends[(words[i] >> shift) & mask]++;
	for (uint32 digit = 0; digit <= mask; digit++)
	{
		uint32 size = ends[digit];

		ends[digit] = total;
		total += size;
		largest = Max(largest, size);
	}
	for (int64 i = 0; i < count; i++)
		spare[ends[(words[i] >> shift) & mask]++] = words[i];
	memcpy(words, spare, count * sizeof(uint64));

	if (bits == digit_bits)
		return;
	if (largest <= FEW_WORDS)
	{
		/* No word is far from its place, so one pass finishes all of the digits. */
		insertion_sort(words, count);
		return;
	}
	for (uint32 digit = 0, first = 0; digit <= mask; first = ends[digit++])
	{
		if (ends[digit] - first > 1 && start + first < radix->to &&
			start + ends[digit] > radix->from)
			sort_words(radix, start + first, ends[digit] - first, bits - digit_bits);
	}
}

static int
compare_rows(const void *a, const void *b, void *context)
{
	const Radix *radix = context;
	uint64 first = *(const uint64 *) a & radix->row_mask;
	uint64 second = *(const uint64 *) b & radix->row_mask;
	int order = sort_keys_compare_stored(radix->keys, radix->first_compared, radix->store,
										 first, second);

	return order != 0 ? order : (first > second) - (first < second);
}

/*
 * Appends a key's codes to the *bits that the words have, or as many of their high bits
 * as fit.  Returns whether the words now tell all of the key's values apart.
 */
static bool
append_codes(const Radix *radix, const SortKey *key, const SortCodes *codes, int64 start,
			 int *bits)
{
	uint64 *words = radix->words + start;
	const uint64 *values = codes->codes;
	int row_bits = radix->row_bits;
	uint64 row_mask = radix->row_mask;
	int width = bit_width(codes->greatest - codes->least);
	int taken = Min(width, WORD_BITS - row_bits - *bits - codes->has_nulls);
	int added = taken + codes->has_nulls;
	uint64 kept = *bits > 0 ? ~row_mask : 0;

	/* Complementing the codes reverses their order. */
	uint64 flip = key->support.ssup_reverse ? PG_UINT64_MAX : 0;
	uint64 base = key->support.ssup_reverse ? ~codes->greatest : codes->least;
	bool has_nulls = codes->has_nulls;
	bool nulls_first = key->support.ssup_nulls_first;

	Assert((taken > 0 || width == 0) && added < WORD_BITS);
	for (int64 i = 0, count = codes->count; i < count; i++)
	{
		uint64 row = words[i] & row_mask;
		bool isnull = has_nulls && store_value(radix->store, row, key->column).isnull;
		uint64 code = isnull ? 0 : ((values[i] ^ flip) - base) >> (width - taken);

		/* NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult): as asserted */
		if (has_nulls)
			code |= (uint64) (isnull != nulls_first) << taken;
		words[i] = (words[i] & kept) << added | code << row_bits | row;
		/* NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult) */
	}
	*bits += added;
	return taken == width && codes->is_exact;
}

/* Ranking is dear, so it waits until the earlier keys have left nothing but ties. */
static bool
make_codes(SortKey *key, bool comes_first, SortCodes *codes)
{
	if (key->ranking == NULL)
		return sort_codes_make(key, codes);
	if (comes_first)
		ranks_make(key, codes);
	return comes_first;
}

/* Sorts rows that tie in the keys before "first". */
static void
sort_rows(Radix *radix, int64 start, int64 count, int first, int round)
{
	uint64 *words = radix->words;
	SortCodes codes = {radix->store, words + start, radix->row_mask, count,
					   radix->spare + start};
	bool has_codes = false;
	int64 end = start + count;
	int next = first;
	int bits = 0;

	/* A key needs room for one bit of its codes, and for one that marks NULLs. */
	while (count > FEW_ROWS && round < MAX_ROUNDS && next < radix->keys->count &&
		   radix->row_bits + bits + 2 <= WORD_BITS &&
		   make_codes(&radix->keys->keys[next], next == first, &codes))
	{
		CHECK_FOR_INTERRUPTS();
		has_codes = true;
		if (!append_codes(radix, &radix->keys->keys[next], &codes, start, &bits))
			break;
		next++;
	}
	if (!has_codes)
	{
		radix->first_compared = first;
		qsort_interruptible(words + start, count, sizeof(uint64), compare_rows, radix);
		return;
	}
	if (bits > 0)
		sort_words(radix, start, count, bits);

	while (next < radix->keys->count && start < Min(end, radix->to))
	{
		int64 tied = 1;

		while (start + tied < end &&
			   (words[start + tied] ^ words[start]) <= radix->row_mask)
			tied++;
		if (tied > 1 && start + tied > radix->from)
			sort_rows(radix, start, tied, next, round + 1);
		start += tied;
	}
}

void
radix_sort(RowList *list, const RowStore *store, const SortKeys *keys, int64 from,
		   int64 to)
{
	int row_bits = bit_width(store->nrows);
	Radix radix = {store,		keys,	  list->rows,
				   list->spare, row_bits, (UINT64CONST(1) << row_bits) - 1,
				   from,		to};

	Assert(from >= 0 && from <= to && to <= list->count && row_bits < WORD_BITS / 2);
	if (list->count < 2)
		return;
	sort_rows(&radix, 0, list->count, 0, 0);
	for (int64 i = from; i < to; i++)
		radix.words[i] &= radix.row_mask;
}
