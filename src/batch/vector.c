/*
 * vector.c
 *	  Each loop is written once, without intrinsics, and compiled twice.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "common/hashfn.h"
#include "port/pg_bitutils.h"
#include "utils/guc.h"

#include "batch/vector.h"

#ifdef __x86_64__
#define FOR_AVX2 __attribute__((target("avx2")))
#define HAS_AVX2 __builtin_cpu_supports("avx2")
#else
#define FOR_AVX2
#define HAS_AVX2 false
#endif

/* Defines a function from the inline one of that name with _loop appended. */
/* clang-format off */
#define VECTORIZED(name, parameters, arguments) \
	static FOR_AVX2 void name##_avx2 parameters { name##_loop arguments; } \
	void name parameters \
	{ \
		if (use_avx2 && HAS_AVX2) \
			name##_avx2 arguments; \
		else \
			name##_loop arguments; \
	}
/* clang-format on */

/* NULL hashes as this word.  Zero would collide with a common value. */
#define NULL_WORD 0x4C957F2DU

static bool use_avx2 = true;

void
vector_init(void)
{
	DefineCustomBoolVariable("join_opt.avx2", "Uses AVX2 on this server, if it has that.",
							 "Off is for testing the portable code.", &use_avx2, true,
							 PGC_USERSET, GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE, NULL, NULL,
							 NULL);
}

/* AVX2 has no arithmetic shift of 64 bits. */
static pg_attribute_always_inline int64
word_at(VectorWords words, int index)
{
	uint64 sign = UINT64CONST(1) << (words.length * BITS_PER_BYTE - 1);

	return (int64) (((words.values[index] & (2 * sign - 1)) ^ sign) - sign);
}

/* Bob Jenkins's lookup3, as in hashint8extended(); hash partitioning has fixed it. */
static pg_attribute_always_inline void
vector_partition_hash_loop(VectorWords words, const bool *restrict isnull,
						   uint64 *restrict hashes, int count)
{
	static const int mixing[] = {4, 6, 8, 16, 19, 4};
	uint32 seeded[3];

	seeded[0] = seeded[1] = seeded[2] = 0x9E3779B9U + sizeof(uint32) + 3923095;
	seeded[0] += (uint32) (HASH_PARTITION_SEED >> 32);
	seeded[1] += (uint32) HASH_PARTITION_SEED;
	for (int round = 0; round < 6; round++)
	{
		uint32 *other = &seeded[(round + 2) % 3];

		seeded[round % 3] =
			(seeded[round % 3] - *other) ^ pg_rotate_left32(*other, mixing[round]);
		*other += seeded[(round + 1) % 3];
	}

	for (int i = 0; i < count; i++)
	{
		int64 value = word_at(words, i);
		int32 high = (int32) ((uint64) value >> 32);
		uint32 a = seeded[0] + ((uint32) value ^ (uint32) (high ^ (high >> 31)));
		uint32 b = seeded[1];
		uint32 c = seeded[2];
		uint64 keep = -(uint64) ((const uint8 *) isnull)[i];

		c = (c ^ b) - pg_rotate_left32(b, 14);
		a = (a ^ c) - pg_rotate_left32(c, 11);
		b = (b ^ a) - pg_rotate_left32(a, 25);
		c = (c ^ b) - pg_rotate_left32(b, 16);
		a = (a ^ c) - pg_rotate_left32(c, 4);
		b = (b ^ a) - pg_rotate_left32(a, 14);
		c = (c ^ b) - pg_rotate_left32(b, 24);
		hashes[i] = (hashes[i] & keep) |
					(hash_combine64(hashes[i], (uint64) b << 32 | c) & ~keep);
	}
}

/* In 32 bits, which AVX2 can multiply. */
static pg_attribute_always_inline void
vector_table_hash_loop(VectorWords words, const bool *restrict isnull,
					   uint32 *restrict hashes, int count)
{
	for (int i = 0; i < count; i++)
	{
		uint64 value = word_at(words, i);
		uint32 high =
			(uint32) (value >> 32) + (NULL_WORD & -(uint32) ((const uint8 *) isnull)[i]);

		hashes[i] = murmurhash32((uint32) value + murmurhash32(high ^ hashes[i]));
	}
}

static pg_attribute_always_inline void
vector_compare_loop(VectorWords left, VectorWords right, int orderings,
					Datum *restrict results, int count)
{
	Datum if_less = (orderings & ORDER_LESS) != 0;
	Datum if_equal = (orderings & ORDER_EQUAL) != 0;
	Datum if_greater = (orderings & ORDER_GREATER) != 0;

	for (int i = 0; i < count; i++)
	{
		int64 a = word_at(left, i);
		int64 b = word_at(right, i);

		results[i] = (if_less & (a < b)) | (if_equal & (a == b)) | (if_greater & (a > b));
	}
}

/* The magnitude, less one if the number is negative. */
static pg_attribute_always_inline uint64
magnitude(uint64 number)
{
	return number ^ -(number >> 63);
}

static pg_attribute_always_inline void
compute_loop(const VectorWords *operands, const int64 *factors, Datum *restrict results,
			 int *bits, int count)
{
	const VectorWords left = operands[0];
	const VectorWords right = operands[1];
	uint64 left_factor = factors ? factors[0] : 0;
	uint64 right_factor = factors ? factors[1] : 0;
	uint64 left_magnitudes = 1;
	uint64 right_magnitudes = 1;

	for (int i = 0; i < count; i++)
	{
		uint64 a = word_at(left, i);
		uint64 b = word_at(right, i);

		results[i] = factors ? a * left_factor + b * right_factor : a * b;
		left_magnitudes |= magnitude(a);
		right_magnitudes |= magnitude(b);
	}
	bits[0] = pg_leftmost_one_pos64(left_magnitudes) + 1;
	bits[1] = pg_leftmost_one_pos64(right_magnitudes) + 1;
}

static pg_attribute_always_inline void
vector_multiply_loop(const VectorWords *operands, Datum *results, int *bits, int count)
{
	compute_loop(operands, NULL, results, bits, count);
}

/* AVX2 cannot multiply 64 bits either, so the usual factors get loops that do not. */
static pg_attribute_always_inline void
vector_add_loop(const VectorWords *operands, const int64 *factors, Datum *results,
				int *bits, int count)
{
	if (factors[0] == 1 && factors[1] == 1)
		compute_loop(operands, (int64[]){1, 1}, results, bits, count);
	else if (factors[0] == 1 && factors[1] == -1)
		compute_loop(operands, (int64[]){1, -1}, results, bits, count);
	else
		compute_loop(operands, factors, results, bits, count);
}

static pg_attribute_always_inline void
vector_bounds_loop(const Datum *values, int64 *bounds, int count)
{
	int64 least = PG_INT64_MAX;
	int64 greatest = PG_INT64_MIN;

	for (int i = 0; i < count; i++)
	{
		least = Min(least, DatumGetInt64(values[i]));
		greatest = Max(greatest, DatumGetInt64(values[i]));
	}
	bounds[0] = least;
	bounds[1] = greatest;
}

static pg_attribute_always_inline void
vector_bloom_probe_loop(const uint64 *restrict filter, uint32 mask,
						const uint64 *restrict hashes, uint64 *restrict missing_bits,
						int count)
{
	for (int i = 0; i < count; i++)
		missing_bits[i] = vector_bloom_bits(hashes[i]);
	for (int i = 0; i < count; i++)
		missing_bits[i] &= ~filter[vector_bloom_word(hashes[i], mask)];
}

/* clang-format off */
VECTORIZED(vector_partition_hash,
		   (VectorWords words, const bool *isnull, uint64 *hashes, int count),
		   (words, isnull, hashes, count))
VECTORIZED(vector_table_hash,
		   (VectorWords words, const bool *isnull, uint32 *hashes, int count),
		   (words, isnull, hashes, count))
VECTORIZED(vector_compare,
		   (VectorWords left, VectorWords right, int orderings, Datum *results, int count),
		   (left, right, orderings, results, count))
VECTORIZED(vector_multiply,
		   (const VectorWords *operands, Datum *results, int *bits, int count),
		   (operands, results, bits, count))
VECTORIZED(vector_add,
		   (const VectorWords *operands, const int64 *factors, Datum *results, int *bits,
			int count),
		   (operands, factors, results, bits, count))
VECTORIZED(vector_bounds, (const Datum *values, int64 *bounds, int count),
		   (values, bounds, count))
VECTORIZED(vector_bloom_probe,
		   (const uint64 *filter, uint32 mask, const uint64 *hashes, uint64 *missing_bits,
			int count),
		   (filter, mask, hashes, missing_bits, count))
/* clang-format on */
