/*
 * keys.h
 *	  Hashing and comparing the keys of joins and groups.
 */
#ifndef JOIN_OPT_BATCH_KEYS_H
#define JOIN_OPT_BATCH_KEYS_H

#include "nodes/pg_list.h"

#include "batch/table.h"

/* The operands of each key's equality operator */
typedef enum BatchSide
{
	BATCH_PROBE, /* left: rows that are looked up */
	BATCH_BUILD, /* right: rows in the table */
	BATCH_SIDES
} BatchSide;

/* The keys are the first columns of both sides. */
typedef struct BatchKeys BatchKeys;

/* Whether an operator is strict and hashable, as keys require. */
extern bool batch_keys_support(Oid opno);

extern BatchKeys *batch_keys_create(List *operators, List *collations, BatchLayout probe,
									BatchLayout build);

/* The key's length if there is one key, and that an integer of some kind; else 0. */
extern int batch_keys_word_length(const BatchKeys *keys, BatchSide side);

/* Whether a key is an integer of some kind, which is equal only to itself. */
extern bool batch_keys_is_word(const BatchKeys *keys, int key);

/* Hashes all rows of a batch, those with NULLs too. */
extern void batch_keys_hash(BatchKeys *keys, BatchSide side, const Batch *batch,
							uint32 *hashes);

/* The rows that have no NULL key.  They may use positions as their storage. */
extern BatchRows batch_keys_not_null(const BatchKeys *keys, const Batch *batch,
									 uint16 *positions);

/* Keeps the pairs whose keys are equal.  NULL equals NULL here. */
extern void batch_keys_match(BatchKeys *keys, const Batch *batch, const BatchTable *table,
							 BatchPairs *pairs);

/* Spreads every bit of a number over the high half of the result. */
static inline uint64
batch_hash_mix(uint64 value)
{
	value *= UINT64CONST(0x9E3779B97F4A7C15);
	return (value ^ (value >> 32)) * UINT64CONST(0xD6E8FEB86659FD93);
}

#endif
