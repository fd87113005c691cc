/*
 * keys.c
 *	  Applies and builds key filters, and notes where keys lead.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "batch/vector.h"
#include "exchange/keys.h"

#define MAX_FILTER_WORDS ((Size) KEYS_MAX_FILTER_BYTES / sizeof(uint64))
#define KEYS_PER_WORD 4
#define MAX_KEYS_PER_WORD 10
#define MAX_BITS_PER_WORD 40

/* A filter that has removed under a tenth of this many rows is not worth its time. */
#define TRIAL_ROWS 16384

typedef struct AppliedFilter
{
	Router *hasher;
	List *columns;
	uint64 *words;
	uint32 mask;
	int64 seen;
	int64 removed;
} AppliedFilter;

typedef struct Probe
{
	Router *router;
	int nbuckets;
	int unhit;
	bool *hit;
} Probe;

struct KeyWatcher
{
	const KeySpec *spec;
	uint16 dropped; /* the bucket number that means so */
	List *filters;
	List *probes;

	Router *hasher; /* NULL if no filter is built, or no longer */
	uint64 *words;
	uint32 nwords;
	int64 keys;
	KeyRange range;
	int64 rows_removed;
};

static void
filter_wire(Wire *wire, void *object)
{
	KeyFilter *filter = object;

	wire_id(wire, &filter->source);
	wire_int_list(wire, &filter->columns, 0, PG_UINT16_MAX);
	wire_bytes(wire, &filter->bits);
}

static void
probe_wire(Wire *wire, void *object)
{
	routing_wire(wire, object);
}

void
key_spec_wire(Wire *wire, KeySpec *spec)
{
	wire_int_list(wire, &spec->columns, 0, PG_UINT16_MAX);
	wire_enum(wire, &spec->nulls, NULL_KEYS_APART);
	wire_id(wire, &spec->filter_bytes);
	wire_int(wire, &spec->nwriters, 0, PG_UINT16_MAX);
	wire_bool(wire, &spec->wants_range);
	wire_list(wire, &spec->probes, sizeof(Routing), probe_wire);
	wire_list(wire, &spec->filters, sizeof(KeyFilter), filter_wire);
}

void
key_summary_wire(Wire *wire, KeySummary *summary)
{
	wire_bytes(wire, &summary->filter);
	wire_size(wire, &summary->nkeys);
	key_range_wire(wire, &summary->range);
	wire_int_list(wire, &summary->hits, 0, 1);
	wire_size(wire, &summary->rows_removed);
}

static uint32
count_words(Bytes bits)
{
	uint32 nwords = bits.size / sizeof(uint64);

	wire_require(nwords > 0 && nwords <= MAX_FILTER_WORDS &&
				 (nwords & (nwords - 1)) == 0 &&
				 nwords * sizeof(uint64) == (Size) bits.size);
	return nwords;
}

KeyWatcher *
keys_create(const KeySpec *spec, TupleDesc columns, int nbuckets)
{
	KeyWatcher *watcher = palloc0(sizeof(KeyWatcher));
	ListCell *cell;

	watcher->spec = spec;
	watcher->dropped = nbuckets;
	foreach (cell, spec->columns)
		wire_require(lfirst_int(cell) < columns->natts);
	foreach (cell, spec->filters)
	{
		KeyFilter *given = lfirst(cell);
		AppliedFilter *filter = palloc0(sizeof(AppliedFilter));

		if (given->bits.size == 0)
			continue;
		filter->hasher = router_create_hasher(given->columns, columns);
		filter->mask = count_words(given->bits) - 1;
		filter->words =
			memcpy(palloc(given->bits.size), given->bits.data, given->bits.size);
		watcher->filters = lappend(watcher->filters, filter);
	}
	foreach (cell, spec->probes)
	{
		Probe *probe = palloc(sizeof(Probe));

		probe->router = router_create(lfirst(cell), columns);
		probe->unhit = probe->nbuckets = ((Routing *) lfirst(cell))->nbuckets;
		probe->hit = palloc0(probe->nbuckets * sizeof(bool));
		watcher->probes = lappend(watcher->probes, probe);
	}
	if (spec->wants_range)
	{
		Oid type = spec->columns
					   ? TupleDescAttr(columns, linitial_int(spec->columns))->atttypid
					   : InvalidOid;

		wire_require(key_range_supports(type, type));
		watcher->range = key_range_empty();
	}
	if (spec->filter_bytes > 0)
	{
		watcher->hasher = router_create_hasher(spec->columns, columns);
		watcher->nwords = pg_prevpower2_32(
			Min(Min(spec->filter_bytes, work_mem * INT64CONST(1024)) / sizeof(uint64) + 1,
				MAX_FILTER_WORDS));
		watcher->words = palloc0(watcher->nwords * sizeof(uint64));
	}
	return watcher;
}

static void
apply_filter(KeyWatcher *watcher, AppliedFilter *filter, const Batch *batch,
			 uint16 *buckets)
{
	uint64 hashes[BATCH_ROWS];
	uint64 missing_bits[BATCH_ROWS];
	int removed = 0;

	router_hash(filter->hasher, batch, hashes);
	vector_bloom_probe(filter->words, filter->mask, hashes, missing_bits, batch->nrows);
	for (int i = 0; i < batch->nrows; i++)
	{
		bool absent = missing_bits[i] != 0;

		removed += absent && buckets[i] != watcher->dropped;
		buckets[i] = absent ? watcher->dropped : buckets[i];
	}
	filter->seen += batch->nrows;
	filter->removed += removed;
	watcher->rows_removed += removed;
}

/*
 * Notes the buckets that the rows' keys lead to.  A NULL key matches nothing, so it leads
 * to none.
 */
static void
apply_probe(Probe *probe, const Batch *batch, const bool *has_key)
{
	uint16 buckets[BATCH_ROWS];

	router_assign(probe->router, batch, buckets);
	for (int i = 0; i < batch->nrows; i++)
		if (has_key[i] && !probe->hit[buckets[i]])
		{
			probe->hit[buckets[i]] = true;
			probe->unhit--;
		}
}

bool
keys_fit_filter(int64 nkeys, int64 bytes)
{
	return nkeys <= bytes / (int64) sizeof(uint64) * MAX_KEYS_PER_WORD;
}

static void
add_keys(KeyWatcher *watcher, const Batch *batch, const bool *has_key)
{
	uint64 hashes[BATCH_ROWS];

	/*
	 * Only a key that sets a new bit counts, so that duplicates do not fill the filter.
	 */
	router_hash(watcher->hasher, batch, hashes);
	for (int i = 0; i < batch->nrows; i++)
	{
		uint64 *word = &watcher->words[vector_bloom_word(hashes[i], watcher->nwords - 1)];
		uint64 bits = has_key[i] ? vector_bloom_bits(hashes[i]) : 0;

		watcher->keys += (*word & bits) != bits;
		*word |= bits;
	}
	if (!keys_fit_filter(watcher->keys, watcher->nwords * (int64) sizeof(uint64)))
		watcher->hasher = NULL;
}

void
keys_apply(KeyWatcher *watcher, const Batch *batch, uint16 *buckets)
{
	NullKeys nulls = watcher->spec->nulls;
	bool has_key[BATCH_ROWS];
	ListCell *cell;

	foreach (cell, watcher->filters)
	{
		AppliedFilter *filter = lfirst(cell);

		if (filter->seen < TRIAL_ROWS || filter->removed * 10 >= filter->seen)
			apply_filter(watcher, filter, batch, buckets);
	}

	for (int i = 0; i < batch->nrows; i++)
		has_key[i] = buckets[i] != watcher->dropped;
	foreach (cell, watcher->spec->columns)
	{
		const BatchColumn *column = &batch->columns[lfirst_int(cell)];

		for (int i = 0; column->has_nulls && i < batch->nrows; i++)
		{
			if (has_key[i] && column->isnull[i] && nulls != NULL_KEYS_ROUTED)
				buckets[i] = watcher->dropped - (nulls == NULL_KEYS_APART);
			has_key[i] &= !column->isnull[i];
		}
	}

	foreach (cell, watcher->probes)
		if (((Probe *) lfirst(cell))->unhit > 0)
			apply_probe(lfirst(cell), batch, has_key);
	if (watcher->spec->wants_range)
		key_range_add(&watcher->range,
					  &batch->columns[linitial_int(watcher->spec->columns)], has_key,
					  batch->nrows);
	if (watcher->hasher != NULL)
		add_keys(watcher, batch, has_key);
}

/*
 * Adds one writer's filter to the words.  If it was folded to a smaller size, it is
 * repeated to cover them all.
 */
static void
add_filter(uint64 *words, uint32 nwords, Bytes part)
{
	uint32 mask = count_words(part) - 1;

	wire_require(mask < nwords);
	for (uint32 i = 0; i < nwords; i++)
	{
		uint64 word;

		memcpy(&word, part.data + (i & mask) * sizeof(word), sizeof(word));
		words[i] |= word;
	}
}

void
keys_absorb(KeyWatcher *watcher, const KeySummary *summary)
{
	int hit = 0;
	ListCell *cell;

	watcher->rows_removed += summary->rows_removed;
	watcher->keys += summary->nkeys;
	if (watcher->spec->wants_range)
		key_range_merge(&watcher->range, &summary->range);
	foreach (cell, watcher->probes)
		for (int i = 0; i < ((Probe *) lfirst(cell))->nbuckets; i++)
			((Probe *) lfirst(cell))->hit[i] |= list_nth_int(summary->hits, hit++);

	if (summary->filter.size == 0)
		watcher->hasher = NULL;
	if (watcher->hasher != NULL)
		add_filter(watcher->words, watcher->nwords, summary->filter);
}

KeySummary
keys_finish(KeyWatcher *watcher)
{
	KeySummary summary = {.nkeys = watcher->keys, .rows_removed = watcher->rows_removed};
	ListCell *cell;

	if (watcher->spec->wants_range)
	{
		summary.range = key_range_empty();
		key_range_merge(&summary.range, &watcher->range);
	}

	foreach (cell, watcher->probes)
		for (int i = 0; i < ((Probe *) lfirst(cell))->nbuckets; i++)
			summary.hits = lappend_int(summary.hits, ((Probe *) lfirst(cell))->hit[i]);
	if (watcher->hasher != NULL)
	{
		int64 wanted = watcher->keys * watcher->spec->nwriters / KEYS_PER_WORD + 1;
		uint32 nwords = pg_nextpower2_32(Min(wanted, watcher->nwords));
		uint64 *words;

		/*
		 * A large filter is not folded, because slices.c needs those of all writers to
		 * have the same size.
		 */
		if (nwords * sizeof(uint64) > (Size) INLINE_FILTER_BYTES)
			nwords = watcher->nwords;
		words = palloc0(nwords * sizeof(uint64));

		for (uint32 i = 0; watcher->keys > 0 && i < watcher->nwords; i++)
			words[i & (nwords - 1)] |= watcher->words[i];
		summary.filter = (Bytes){(char *) words, (int) (nwords * sizeof(uint64))};
	}
	return summary;
}

bool
keys_filter_is_full(Bytes filter)
{
	return pg_popcount(filter.data, filter.size) >
		   (uint64) count_words(filter) * MAX_BITS_PER_WORD;
}

Bytes
keys_merge_filters(List *parts)
{
	uint32 nwords = 1;
	uint64 *words;
	Bytes merged;
	ListCell *cell;

	foreach (cell, parts)
	{
		Bytes part = *(Bytes *) lfirst(cell);

		if (part.size == 0)
			return part;
		nwords = Max(nwords, count_words(part));
	}

	words = palloc0(nwords * sizeof(uint64));
	foreach (cell, parts)
		add_filter(words, nwords, *(Bytes *) lfirst(cell));
	merged = (Bytes){(char *) words, (int) (nwords * sizeof(uint64))};
	return keys_filter_is_full(merged) ? (Bytes){0} : merged;
}
