/*
 * box.h
 *	  Numbers the combinations of integer keys that lie within given ranges.
 */
#ifndef JOIN_OPT_BATCH_BOX_H
#define JOIN_OPT_BATCH_BOX_H

#include "batch/batch.h"

#define BOX_MAX_KEYS 8

/* The place of a row that has a key outside its range */
#define BOX_OUTSIDE PG_UINT32_MAX

typedef struct KeyRange
{
	int length; /* of the key's type */
	bool has_values;
	bool has_null;
	int64 least;
	int64 greatest;
} KeyRange;

/* A range for each of the first columns of a batch */
typedef struct KeyBox
{
	int nkeys;
	KeyRange ranges[BOX_MAX_KEYS];
} KeyBox;

/* A box that holds nothing. */
extern KeyBox box_make_empty(int nkeys, const BatchType *types);

/* Widens the box to hold all rows of the batch. */
extern void box_include(KeyBox *box, const Batch *batch);

/* The number of places, as a double since it can be enormous. */
extern double box_size(const KeyBox *box);

/*
 * Makes *box hold all that needed does, unless that takes more than so many places.  It
 * may then take up to twice as many, to leave room on the sides where it has grown.
 */
extern bool box_grow(KeyBox *box, const KeyBox *needed, double most_places);

/* Gives each row of the batch its place.  The box must be empty or from box_grow(). */
extern void box_locate(const KeyBox *box, const Batch *batch, uint32 *places);

/* The reverse: fills in the keys of keys->nrows places, which it overwrites. */
extern void box_keys_at(const KeyBox *box, uint32 *places, Batch *keys);

#endif
