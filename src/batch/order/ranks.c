/*
 * ranks.c
 *	  Codes for values that can only be compared, such as strings under a locale.
 *
 * Values with the same bytes are equal in any order.  So only one of each is sorted, by
 * the type's own function, and a row's code is the rank of its value among those.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "batch/order/ranks.h"

typedef struct Distinct
{
	Datum abbreviation; /* or the value again, if its type has none */
	Datum value;
	uint32 hash;
	uint32 number; /* in the order of first appearance */
} Distinct;

typedef struct DistinctSet
{
	BatchType type;
	Distinct *members;
	uint32 count;
	uint32 *slots; /* a member's number plus one; zero is free */
	uint32 mask;
} DistinctSet;

#define FIRST_SLOTS 16

static uint32 *
free_slot(const DistinctSet *set, uint32 hash)
{
	while (set->slots[hash & set->mask] != 0)
		hash++;
	return &set->slots[hash & set->mask];
}

/* The table grows with the values, so it stays in the cache while they are few. */
static void
resize(DistinctSet *set, Size nslots)
{
	if (set->slots != NULL)
		pfree(set->slots);
	set->slots =
		palloc_extended(nslots * sizeof(uint32), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	set->mask = (uint32) (nslots - 1);
	for (uint32 i = 0; i < set->count; i++)
		*free_slot(set, set->members[i].hash) = i + 1;
}

static uint32
number_of(DistinctSet *set, Datum value)
{
	bool by_value = set->type.by_value;
	Size size = by_value ? sizeof(Datum) : batch_value_size(value, set->type);
	const char *bytes = by_value ? (char *) &value : DatumGetPointer(value);
	uint32 hash = hash_bytes((const unsigned char *) bytes, (int) size);

	for (uint32 slot = hash; set->slots[slot & set->mask] != 0; slot++)
	{
		const Distinct *known = &set->members[set->slots[slot & set->mask] - 1];

		if (known->value == value ||
			(!by_value && known->hash == hash &&
			 batch_value_size(known->value, set->type) == size &&
			 memcmp(DatumGetPointer(known->value), bytes, size) == 0))
			return known->number;
	}
	if (set->count > set->mask / 2)
		resize(set, 2 * ((Size) set->mask + 1));
	set->members[set->count] = (Distinct){value, value, hash, set->count};
	*free_slot(set, hash) = set->count + 1;
	return set->count++;
}

static int
compare_members(const void *a, const void *b, void *context)
{
	const Distinct *first = a;
	const Distinct *second = b;
	SortSupport support = context;
	int order = support->comparator(first->abbreviation, second->abbreviation, support);

	return order != 0 || support->abbrev_converter == NULL
			   ? order
			   : support->abbrev_full_comparator(first->value, second->value, support);
}

/* Returns the greatest rank, and leaves each member's in the slot of its number. */
static uint32
rank_members(DistinctSet *set, SortSupport support)
{
	uint32 rank = 0;

	for (uint32 i = 0; support->abbrev_converter != NULL && i < set->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		set->members[i].abbreviation =
			support->abbrev_converter(set->members[i].value, support);
	}
	qsort_interruptible(set->members, set->count, sizeof(Distinct), compare_members,
						support);
	for (uint32 i = 0; i < set->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		rank += i > 0 &&
				compare_members(&set->members[i - 1], &set->members[i], support) != 0;
		set->slots[set->members[i].number] = rank;
	}
	return rank;
}

void
ranks_make(SortKey *key, SortCodes *codes)
{
	DistinctSet set = {codes->store->layout.types[key->column],
					   palloc_extended(codes->count * sizeof(Distinct), MCXT_ALLOC_HUGE)};

	Assert(key->ranking != NULL);
	resize(&set, FIRST_SLOTS);
	codes->has_nulls = false;
	for (int64 i = 0; i < codes->count; i++)
	{
		NullableDatum datum = sort_codes_value(key, codes, i);

		codes->has_nulls |= datum.isnull;
		codes->codes[i] = datum.isnull ? 0 : number_of(&set, datum.value);
	}
	codes->least = 0;
	codes->greatest = rank_members(&set, key->ranking);
	codes->is_exact = true;
	for (int64 i = 0; i < codes->count; i++)
		codes->codes[i] = set.slots[codes->codes[i]];
	pfree(set.members);
	pfree(set.slots);
}
