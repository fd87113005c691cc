/*
 * key_range.h
 *	  The least and greatest of a side's keys and, while they are few, all of them: what
 *	  an index on the other side can use.  For the types that are integers underneath.
 */
#ifndef JOIN_OPT_KEY_RANGE_H
#define JOIN_OPT_KEY_RANGE_H

#include "batch/batch.h"
#include "base/wire.h"

#define KEY_RANGE_MAX_KEYS 1000

typedef struct KeyRange
{
	int64 least; /* above greatest if there is no key */
	int64 greatest;
	int nkeys;	 /* -1 if there are too many */
	int64 *keys; /* ascending */
} KeyRange;

/* Can keys of the one type be looked for in a column of the other? */
extern bool key_range_supports(Oid key_type, Oid column_type);

extern KeyRange key_range_empty(void);
extern void key_range_add(KeyRange *range, const BatchColumn *column, const bool *wanted,
						  int nrows);
extern void key_range_merge(KeyRange *range, const KeyRange *more);
extern void key_range_wire(Wire *wire, KeyRange *range);

#endif
