/*
 * patterns.c
 *	  Kernels that search strings: LIKE, ILIKE, position() and starts_with().
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "batch/function/texts.h"

/* From this length on, memmem() is worth its set-up, and bounds the worst case. */
#define LONG_TEXT 256

/* A pattern whose only wildcard is %, as the pieces between those. */
typedef struct Pattern
{
	int npieces; /* the first and the last may be empty */
	BatchBytes pieces[FLEXIBLE_ARRAY_MEMBER];
} Pattern;

static inline bool
is_at(const char *place, BatchBytes piece)
{
	return batch_bytes_equal((BatchBytes){place, piece.length}, piece);
}

/* Whether the piece's first and last bytes are right at any of the next eight places. */
static inline bool
may_start_within_word(const char *place, BatchBytes piece)
{
	Size last = piece.length - 1;
	uint64 wrong = (kernel_load_word(place) ^ EACH_BYTE(piece.data[0])) |
				   (kernel_load_word(place + last) ^ EACH_BYTE(piece.data[last]));

	return ((wrong - EACH_BYTE(1)) & ~wrong & EACH_BYTE(HIGHBIT)) != 0;
}

static inline const char *
find_among(const char *place, int64 nplaces, BatchBytes piece)
{
	for (; nplaces > 0; nplaces--, place++)
	{
		if (is_at(place, piece))
			return place;
	}
	return NULL;
}

/* The first place of the piece from start on, such that it ends by limit; else NULL. */
static inline const char *
find_piece(const char *start, const char *limit, BatchBytes piece)
{
	const int64 step = sizeof(uint64);
	int64 nplaces = limit - start - (int64) piece.length + 1;

	if (nplaces < step || piece.length == 0)
		return find_among(start, nplaces, piece);
	if (nplaces > LONG_TEXT)
		return memmem(start, limit - start, piece.data, piece.length);

	/* The last step overlaps the one before it. */
	for (int64 done = 0; done < nplaces; done += step)
	{
		const char *place = start + Min(done, nplaces - step);

		if (unlikely(may_start_within_word(place, piece)) &&
			(place = find_among(place, step, piece)) != NULL)
			return place;
	}
	return NULL;
}

/* Each piece in the middle may take its earliest place. */
static inline bool
is_like(BatchBytes text, const Pattern *pattern)
{
	BatchBytes first = pattern->pieces[0];
	BatchBytes last = pattern->pieces[pattern->npieces - 1];
	const char *next;
	const char *limit;

	if (pattern->npieces == 1)
		return batch_bytes_equal(text, first);
	if (first.length + last.length > text.length)
		return false;
	next = text.data + first.length;
	limit = text.data + text.length - last.length;
	if (!is_at(text.data, first) || !is_at(limit, last))
		return false;
	for (int i = 1; i < pattern->npieces - 1; i++)
	{
		next = find_piece(next, limit, pattern->pieces[i]);
		if (next == NULL)
			return false;
		next += pattern->pieces[i].length;
	}
	return true;
}

/* Returns NULL for a pattern with _, or one that ends in its escape character. */
static Pattern *
split_pattern(BatchBytes source)
{
	Pattern *pattern = palloc(sizeof(Pattern) + (source.length + 1) * sizeof(BatchBytes));
	char *plain = palloc(source.length);

	pattern->npieces = 1;
	pattern->pieces[0] = (BatchBytes){plain, 0};
	for (Size i = 0; i < source.length; i++)
	{
		if (source.data[i] == '%')
			pattern->pieces[pattern->npieces++] = (BatchBytes){plain, 0};
		else if (source.data[i] == '_' ||
				 (source.data[i] == '\\' && ++i == source.length))
			return NULL;
		else
		{
			*plain++ = source.data[i];
			pattern->pieces[pattern->npieces - 1].length++;
		}
	}
	return pattern;
}

/* In these encodings, no character's bytes occur within or across others. */
static bool
can_search_bytes(BatchKernel *kernel, List *arguments)
{
	return kernel_is_bytewise(kernel, arguments) &&
		   (GetDatabaseEncoding() == PG_UTF8 || pg_database_encoding_max_length() == 1);
}

static bool
read_pattern(BatchKernel *kernel, List *arguments, BatchBytes *source)
{
	Datum value;

	return can_search_bytes(kernel, arguments) && kernel_constant(arguments, 1, &value) &&
		   kernel_read_text(value, source) && source->length <= BATCH_BYTES;
}

static bool
prepare_like(BatchKernel *kernel, List *arguments)
{
	BatchBytes source;

	if (read_pattern(kernel, arguments, &source))
		kernel->operation.prepared = split_pattern(source);
	return kernel->operation.prepared != NULL;
}

static bool
prepare_ilike(BatchKernel *kernel, List *arguments)
{
	BatchBytes source;
	char *folded;

	if (!read_pattern(kernel, arguments, &source) || !kernel_is_ascii(source) ||
		!kernel_folds_like_ascii(lower, kernel->call->fncollation))
		return false;
	folded = palloc(source.length);
	kernel_fold_ascii(source, 'A', folded);
	kernel->operation.prepared = split_pattern((BatchBytes){folded, source.length});
	return kernel->operation.prepared != NULL;
}

static pg_attribute_always_inline bool
return_match(const Operation *operation, BatchBytes text, Datum *result)
{
	*result = BoolGetDatum(is_like(text, operation->prepared) ==
						   (operation->variant == ORDER_EQUAL));
	return true;
}

static pg_attribute_always_inline bool
match_pattern(Operation *operation, Datum left, Datum right, Datum *result)
{
	BatchBytes text;

	return kernel_read_text(left, &text) && return_match(operation, text, result);
}

static pg_attribute_always_inline bool
match_folded(Operation *operation, Datum left, Datum right, Datum *result)
{
	static char folded[8 * LONG_TEXT];
	BatchBytes text;

	if (!kernel_read_text(left, &text) || text.length > sizeof(folded) ||
		!kernel_is_ascii(text))
		return false;
	kernel_fold_ascii(text, 'A', folded);
	return return_match(operation, (BatchBytes){folded, text.length}, result);
}

static pg_attribute_always_inline bool
find_position(Operation *operation, Datum left, Datum right, Datum *result)
{
	BatchBytes text;
	BatchBytes piece;
	const char *place;

	if (!kernel_read_text(left, &text) || !kernel_read_text(right, &piece))
		return false;
	place = find_piece(text.data, text.data + text.length, piece);
	*result = Int32GetDatum(place ? (int32) (place - text.data) + 1 : 0);
	return place == NULL || kernel_is_ascii((BatchBytes){text.data, place - text.data});
}

static pg_attribute_always_inline bool
match_start(Operation *operation, Datum left, Datum right, Datum *result)
{
	BatchBytes text;
	BatchBytes start;

	if (!kernel_read_text(left, &text) || !kernel_read_text(right, &start))
		return false;
	*result = BoolGetDatum(start.length <= text.length && is_at(text.data, start));
	return true;
}

DEFINE_LOOP(match_pattern)
DEFINE_LOOP(match_folded)
DEFINE_LOOP(find_position)
DEFINE_LOOP(match_start)

/* clang-format off */
#define LIKES(prefix, loop, prepare) \
	{F_##prefix##LIKE, ORDER_EQUAL, loop, NULL, prepare}, \
	{F_##prefix##NLIKE, ORDER_UNEQUAL, loop, NULL, prepare}
/* clang-format on */

const KernelEntry kernel_pattern_entries[] = {
	LIKES(TEXT, match_pattern_loop, prepare_like),
	LIKES(BPCHAR, match_pattern_loop, prepare_like),
	LIKES(TEXTIC, match_folded_loop, prepare_ilike),
	LIKES(BPCHARIC, match_folded_loop, prepare_ilike),
	{F_POSITION_TEXT_TEXT, 0, find_position_loop, NULL, can_search_bytes},
	{F_STRPOS, 0, find_position_loop, NULL, can_search_bytes},
	{F_STARTS_WITH, 0, match_start_loop, NULL, kernel_is_bytewise},
	{InvalidOid},
};
