/*
 * keys.h
 *	  What one side of a join learns of its keys as it is written, and the filter that
 *	  this makes for the other side.
 *
 * The filter is a Bloom filter with all of a key's bits in one word.  Its size is a
 * power of two, so it can be folded to fit the true number of keys, and filters of
 * different sizes can be merged.
 */
#ifndef JOIN_OPT_KEYS_H
#define JOIN_OPT_KEYS_H

#include "exchange/key_range.h"
#include "exchange/routing.h"

/* A filter that outgrows the processor's caches costs as much to probe as it saves. */
#define KEYS_MAX_FILTER_BYTES (4 * 1024 * 1024)

/* A larger filter does not go into the stage's reply, but is moved like rows. */
#define INLINE_FILTER_BYTES (256 * 1024)

typedef enum NullKeys
{
	NULL_KEYS_ROUTED,
	NULL_KEYS_DROPPED,
	NULL_KEYS_APART /* in the last bucket, which no slot leads to */
} NullKeys;

typedef struct KeyFilter
{
	int source; /* the step whose keys it holds */
	List *columns;
	Bytes bits;
} KeyFilter;

typedef struct KeySpec
{
	List *columns; /* the join keys; NIL if the rows feed no join by key */
	NullKeys nulls;
	int filter_bytes; /* the most that a filter of these keys is worth; 0 for none */
	int nwriters;	  /* that each build a part of it */
	bool wants_range; /* of the first key */
	List *probes;	  /* Routings, to learn which of their buckets the keys lead to */
	List *filters;	  /* of KeyFilter */
} KeySpec;

typedef struct KeySummary
{
	Bytes filter; /* empty if there were too many keys */
	int64 nkeys;  /* in it, roughly */
	KeyRange range;
	List *hits; /* for each bucket of each probe in turn, 1 or 0 */
	int64 rows_removed;
} KeySummary;

typedef struct KeyWatcher KeyWatcher;

extern void key_spec_wire(Wire *wire, KeySpec *spec);
extern void key_summary_wire(Wire *wire, KeySummary *summary);

extern KeyWatcher *keys_create(const KeySpec *spec, TupleDesc columns, int nbuckets);

/*
 * Learns the batch's keys, and overrides the bucket of some rows.  A row with a NULL key
 * may be set apart, and a row that is to be dropped gets the number nbuckets.
 */
extern void keys_apply(KeyWatcher *watcher, const Batch *batch, uint16 *buckets);

/* Adds what a watcher with the same spec saw of other rows. */
extern void keys_absorb(KeyWatcher *watcher, const KeySummary *summary);
extern KeySummary keys_finish(KeyWatcher *watcher);

/* Would the filter let most rows through? */
extern bool keys_filter_is_full(Bytes filter);

/*
 * Returns the union of a List of filters, or no bytes if that is too full to be of use.
 */
extern Bytes keys_merge_filters(List *parts);

/* Is a filter of this size of any use for so many keys? */
extern bool keys_fit_filter(int64 nkeys, int64 bytes);

#endif
