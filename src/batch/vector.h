/*
 * vector.h
 *	  Loops that the compiler vectorizes, each built for AVX2 and for any processor.
 */
#ifndef JOIN_OPT_BATCH_VECTOR_H
#define JOIN_OPT_BATCH_VECTOR_H

#include "batch/batch.h"

/* A comparison is the set of orderings for which it holds. */
#define ORDER_LESS 1
#define ORDER_EQUAL 2
#define ORDER_GREATER 4

/* Signed integers, each in the low length bytes of a datum. */
typedef struct VectorWords
{
	const Datum *values;
	int length;
} VectorWords;

extern void vector_init(void);

/* Adds a column to the hashes that PostgreSQL's partitioning gives its integers. */
extern void vector_partition_hash(VectorWords words, const bool *isnull, uint64 *hashes,
								  int count);

/* Adds a column to the hashes of a hash table. */
extern void vector_table_hash(VectorWords words, const bool *isnull, uint32 *hashes,
							  int count);

extern void vector_compare(VectorWords left, VectorWords right, int orderings,
						   Datum *results, int count);

/*
 * These two wrap around on overflow.  They tell whether that can have happened by giving,
 * for each operand, the number of bits b such that no value's magnitude is above 2^b.
 */
extern void vector_multiply(const VectorWords *operands, Datum *results, int *bits,
							int count);
extern void vector_add(const VectorWords *operands, const int64 *factors, Datum *results,
					   int *bits, int count);

/* The least and the greatest of some bigints. */
extern void vector_bounds(const Datum *values, int64 *bounds, int count);

/* mask is the number of the filter's words, less 1. */
extern void vector_bloom_probe(const uint64 *filter, uint32 mask, const uint64 *hashes,
							   uint64 *missing_bits, int count);

/* The low bits of a hash pick a bucket, and so tell little within one. */
static inline uint64
vector_bloom_bits(uint64 hash)
{
	uint64 one = 1;

	return one << (hash >> 8 & 63) | one << (hash >> 14 & 63) | one << (hash >> 20 & 63) |
		   one << (hash >> 26 & 63);
}

#define vector_bloom_word(hash, mask) ((hash) >> 32 & (mask))

#endif
