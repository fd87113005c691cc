/*
 * sieve.h
 *	  The integer keys of a join's table, in a form by which a scan can drop rows early.
 */
#ifndef JOIN_OPT_BATCH_SIEVE_H
#define JOIN_OPT_BATCH_SIEVE_H

#include "nodes/execnodes.h"

#include "batch/keys.h"

/* It may pass a key that the table lacks, but never stops one that the table has. */
typedef struct BatchSieve
{
	uint64 *bits; /* NULL until the table is built, and if no sieve is worth making */
	int64 least;
	uint64 span; /* the greatest key, less the least */
	int shift;	 /* 0 if every key in that span has a bit, else what a hash is cut by */
} BatchSieve;

/* Offers a sieve to a node for a column of its output.  False if it is no batch scan. */
extern bool batch_scan_add_sieve(PlanState *node, int column, const BatchSieve *sieve);

/* The place of a key's bit, by its distance from the least.  One past the span is 0. */
static inline uint64
batch_sieve_place(const BatchSieve *sieve, uint64 distance, bool is_hashed)
{
	if (is_hashed)
		return batch_hash_mix(distance) >> sieve->shift;
	return Min(distance, sieve->span + 1);
}

static inline bool
batch_sieve_passes(const BatchSieve *sieve, int64 key, bool is_hashed)
{
	uint64 place = batch_sieve_place(sieve, (uint64) key - sieve->least, is_hashed);

	return (sieve->bits[place / 64] >> (place % 64)) & 1;
}

#endif
