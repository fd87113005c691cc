/*
 * texts.h
 *	  What the kernels for strings and for patterns share.
 *
 * In every server encoding, a byte below 128 is an ASCII character.  Kernels that count
 * characters or change their case take only such strings, and decline all others.
 */
#ifndef JOIN_OPT_BATCH_TEXTS_H
#define JOIN_OPT_BATCH_TEXTS_H

#include "utils/builtins.h"

#include "batch/function/kernel.h"

#define EACH_BYTE(byte) (UINT64CONST(0x0101010101010101) * (uint8) (byte))

extern bool kernel_is_bytewise(BatchKernel *kernel, List *arguments);

/* Whether lower() or upper() does to ASCII under this collation what it does under C. */
extern bool kernel_folds_like_ascii(PGFunction fold, Oid collation);

/* Declines a toasted value, which PostgreSQL may need to read only in part. */
static pg_attribute_always_inline bool
kernel_read_text(Datum value, BatchBytes *text)
{
	if (batch_value_is_toasted(value))
		return false;
	*text = batch_value_bytes(value);
	return true;
}

static inline uint64
kernel_load_word(const char *data)
{
	uint64 word;

	memcpy(&word, data, sizeof(word));
	return word;
}

static inline bool
kernel_is_ascii(BatchBytes text)
{
	uint64 seen = 0;
	Size i = 0;

	for (; i + sizeof(seen) <= text.length; i += sizeof(seen))
		seen |= kernel_load_word(text.data + i);
	for (; i < text.length; i++)
		seen |= (uint8) text.data[i];
	return (seen & EACH_BYTE(HIGHBIT)) == 0;
}

/* Changes the case of the 26 letters that start at first, 'a' or 'A'. */
static inline void
kernel_fold_ascii(BatchBytes text, char first, char *folded)
{
	for (Size i = 0; i < text.length; i++)
		folded[i] =
			(char) (text.data[i] ^ ((uint8) (text.data[i] - first) < 26 ? 'a' ^ 'A' : 0));
}

#endif
