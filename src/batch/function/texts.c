/*
 * texts.c
 *	  Kernels that compare, measure, cut and join strings, and make them of jsonb or
 *	  integers.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/jsonb.h"

#include "batch/function/texts.h"

#define TRIM_START 1
#define TRIM_END 2

static pg_attribute_always_inline Datum
equality_satisfies(Operation *operation, BatchBytes a, BatchBytes b)
{
	return BoolGetDatum(batch_bytes_equal(a, b) == (operation->variant == ORDER_EQUAL));
}

static pg_attribute_always_inline bool
compare_texts(Operation *operation, Datum left, Datum right, Datum *result)
{
	if (batch_value_is_toasted(left) || batch_value_is_toasted(right))
		return false;
	*result =
		equality_satisfies(operation, batch_value_bytes(left), batch_value_bytes(right));
	return true;
}

static pg_attribute_always_inline bool
compare_padded(Operation *operation, Datum left, Datum right, Datum *result)
{
	if (batch_value_is_toasted(left) || batch_value_is_toasted(right))
		return false;
	*result = equality_satisfies(operation, batch_bytes_trim(batch_value_bytes(left)),
								 batch_bytes_trim(batch_value_bytes(right)));
	return true;
}

/* This serves only the "C" collation, the one that orders strings by their bytes. */
static pg_attribute_always_inline bool
order_texts(Operation *operation, Datum left, Datum right, Datum *result)
{
	BatchBytes a;
	BatchBytes b;
	int64 order;

	if (batch_value_is_toasted(left) || batch_value_is_toasted(right))
		return false;
	a = batch_value_bytes(left);
	b = batch_value_bytes(right);
	order = memcmp(a.data, b.data, Min(a.length, b.length));
	if (order == 0)
		order = (int64) a.length - (int64) b.length;
	*result = ORDER_SATISFIES(operation, order, 0);
	return true;
}

bool
kernel_is_bytewise(BatchKernel *kernel, List *arguments)
{
	return batch_collation_is_bytewise(kernel->call->fncollation);
}

static bool
is_in_c_order(BatchKernel *kernel, List *arguments)
{
	return kernel->call->fncollation == C_COLLATION_OID;
}

/* In Turkish, for one, the small letter of I is not i. */
bool
kernel_folds_like_ascii(PGFunction fold, Oid collation)
{
	char all[SCHAR_MAX + 1];
	BatchBytes folded;

	if (!OidIsValid(collation))
		return false;
	for (int i = 0; i <= SCHAR_MAX; i++)
		all[i] = (char) ((i + 1) & SCHAR_MAX);
	folded = batch_value_bytes(
		DirectFunctionCall1Coll(fold, collation, CStringGetTextDatum(all)));
	kernel_fold_ascii((BatchBytes){all, SCHAR_MAX}, fold == lower ? 'A' : 'a', all);
	return batch_bytes_equal(folded, (BatchBytes){all, SCHAR_MAX});
}

/* Makes a string of this length, and returns the place of its contents. */
static pg_attribute_always_inline char *
start_text(Operation *operation, Size length, Datum *result)
{
	char *value = kernel_allocate(operation, INTALIGN(VARHDRSZ + length));

	SET_VARSIZE(value, VARHDRSZ + length);
	*result = PointerGetDatum(value);
	return value + VARHDRSZ;
}

static pg_attribute_always_inline bool
return_text(Operation *operation, const char *data, Size length, Datum *result)
{
	memcpy(start_text(operation, length, result), data, length);
	return true;
}

static pg_attribute_always_inline bool
read_ascii(Datum value, BatchBytes *text)
{
	return kernel_read_text(value, text) && kernel_is_ascii(*text);
}

static pg_attribute_always_inline bool
count_characters(Operation *operation, Datum left, Datum right, Datum *result)
{
	BatchBytes text;

	if (!read_ascii(left, &text))
		return false;
	*result = Int32GetDatum(
		(int32) (operation->variant == TRIM_END ? batch_bytes_trim(text) : text).length);
	return true;
}

/* The characters from start up to end, counted from zero.  Both may lie outside. */
static pg_attribute_always_inline bool
return_slice(Operation *operation, BatchBytes text, int64 start, int64 end, Datum *result)
{
	end = Max(0, Min(end, (int64) text.length));
	start = Max(0, Min(start, end));
	return kernel_is_ascii((BatchBytes){text.data, end}) &&
		   return_text(operation, text.data + start, end - start, result);
}

/* A substring's length must be a constant.  A negative one is an error. */
static bool
prepare_substring(BatchKernel *kernel, List *arguments)
{
	Datum length = 0;

	if (list_length(arguments) > 2 && !kernel_constant(arguments, 2, &length))
		return false;
	kernel->operation.constant = list_length(arguments) > 2 ? DatumGetInt32(length) : -1;
	return DatumGetInt32(length) >= 0;
}

static pg_attribute_always_inline bool
cut_middle(Operation *operation, Datum left, Datum right, Datum *result)
{
	int64 start = (int64) DatumGetInt32(right) - 1;
	int64 end = operation->constant < 0 ? PG_INT32_MAX : start + operation->constant;
	BatchBytes text;

	return kernel_read_text(left, &text) &&
		   return_slice(operation, text, start, end, result);
}

/* left() and right(), whose negative counts are left to PostgreSQL. */
static pg_attribute_always_inline bool
cut_end(Operation *operation, Datum left, Datum right, Datum *result)
{
	int64 count = DatumGetInt32(right);
	BatchBytes text;
	int64 start;

	if (count < 0 || !kernel_read_text(left, &text))
		return false;
	start = operation->variant == TRIM_END ? 0 : (int64) text.length - count;
	return return_slice(operation, text, start, start + count, result);
}

static pg_attribute_always_inline bool
trim_spaces(Operation *operation, Datum left, Datum right, Datum *result)
{
	BatchBytes text;

	if (!kernel_read_text(left, &text))
		return false;
	if (operation->variant & TRIM_END)
		text = batch_bytes_trim(text);
	while ((operation->variant & TRIM_START) && text.length > 0 && text.data[0] == ' ')
		text = (BatchBytes){text.data + 1, text.length - 1};
	return return_text(operation, text.data, text.length, result);
}

static pg_attribute_always_inline bool
concatenate(Operation *operation, Datum left, Datum right, Datum *result)
{
	BatchBytes a;
	BatchBytes b;
	char *joined;

	if (!kernel_read_text(left, &a) || !kernel_read_text(right, &b) ||
		a.length + b.length > BATCH_BYTES)
		return false;
	joined = start_text(operation, a.length + b.length, result);
	memcpy(joined, a.data, a.length);
	memcpy(joined + a.length, b.data, b.length);
	return true;
}

/* The variant is the first of the letters that change. */
static bool
prepare_folding(BatchKernel *kernel, List *arguments)
{
	return kernel_folds_like_ascii(kernel->operation.variant == 'A' ? lower : upper,
								   kernel->call->fncollation);
}

static pg_attribute_always_inline bool
fold_case(Operation *operation, Datum left, Datum right, Datum *result)
{
	BatchBytes text;

	if (!read_ascii(left, &text))
		return false;
	kernel_fold_ascii(text, (char) operation->variant,
					  start_text(operation, text.length, result));
	return true;
}

static bool
prepare_key(BatchKernel *kernel, List *arguments)
{
	Datum key;

	return kernel_constant(arguments, 1, &key) && !batch_value_is_toasted(key);
}

/* ->> of an object, where the value is a string or missing. */
static pg_attribute_always_inline bool
read_json_string(Operation *operation, Datum left, Datum right, Datum *result)
{
	uint32 aligned[VARATT_SHORT_MAX / sizeof(uint32) + 1];
	BatchBytes key = batch_value_bytes(right);
	BatchBytes document;
	JsonbContainer *object;
	JsonbValue value;

	if (!kernel_read_text(left, &document))
		return false;
	object = VARATT_IS_SHORT(DatumGetPointer(left))
				 ? memcpy(aligned, document.data, document.length)
				 : (void *) unconstify(char *, document.data);
	if (!JsonContainerIsObject(object))
		return false;
	operation->is_null = getKeyJsonValueFromContainer(object, key.data, (int) key.length,
													  &value) == NULL ||
						 value.type == jbvNull;
	return operation->is_null ||
		   (value.type == jbvString &&
			return_text(operation, value.val.string.val, value.val.string.len, result));
}

static const BatchColumn *
evaluate_digits(BatchExpr *expr, BatchRows *rows)
{
	BatchExpr *operand = linitial(expr->operands);
	const BatchColumn *integers = batch_expr_eval(operand, rows);
	const Size size = INTALIGN(VARHDRSZ + MAXINT8LEN + 1);
	char *value = palloc(rows->count * size);

	for (int i = 0; i < rows->count; i++, value += size)
	{
		int64 integer = batch_value_word(integers->values[i], operand->type.length);
		int length = pg_lltoa(integer, value + VARHDRSZ);

		SET_VARSIZE(value, VARHDRSZ + length);
		expr->result.values[i] = PointerGetDatum(value);
	}
	batch_column_merge_nulls(&expr->result, integers, integers, rows->count);
	batch_column_zero_nulls(&expr->result, rows->count);
	return &expr->result;
}

/* The cast of an integer to a string, which || makes too, is no function. */
bool
batch_digits_init(BatchExpr *expr, Expr *source)
{
	const CoerceViaIO *cast = (CoerceViaIO *) source;
	Oid type = IsA(source, CoerceViaIO) ? exprType((Node *) cast->arg) : InvalidOid;

	if ((type != INT2OID && type != INT4OID && type != INT8OID) ||
		(cast->resulttype != TEXTOID && cast->resulttype != VARCHAROID))
		return false;
	(void) batch_expr_add_operand(expr, cast->arg, false);
	expr->is_costly = true;
	expr->evaluate = evaluate_digits;
	return true;
}

DEFINE_LOOP(compare_texts)
DEFINE_LOOP(compare_padded)
DEFINE_LOOP(order_texts)
DEFINE_LOOP(count_characters)
DEFINE_LOOP(cut_middle)
DEFINE_LOOP(cut_end)
DEFINE_LOOP(trim_spaces)
DEFINE_LOOP(concatenate)
DEFINE_LOOP(fold_case)
DEFINE_LOOP(read_json_string)

/* clang-format off */
#define LENGTHS(type, variant) \
	{F_LENGTH_##type, variant, count_characters_loop}, \
	{F_CHAR_LENGTH_##type, variant, count_characters_loop}, \
	{F_CHARACTER_LENGTH_##type, variant, count_characters_loop}

#define SUBSTRINGS(name) \
	{F_##name##_TEXT_INT4, 0, cut_middle_loop, NULL, prepare_substring}, \
	{F_##name##_TEXT_INT4_INT4, 0, cut_middle_loop, NULL, prepare_substring}
/* clang-format on */

const KernelEntry kernel_text_entries[] = {
	EQUALITIES(TEXT, , compare_texts_loop, NULL, kernel_is_bytewise, DOMAIN_TEXTS),
	EQUALITIES(BPCHAR, , compare_padded_loop, NULL, kernel_is_bytewise,
			   DOMAIN_PADDED_TEXTS),
	ORDERINGS(TEXT_, , order_texts_loop, NULL, is_in_c_order),
	LENGTHS(TEXT, 0),
	LENGTHS(BPCHAR, TRIM_END),
	SUBSTRINGS(SUBSTRING),
	SUBSTRINGS(SUBSTR),
	{F_LEFT, TRIM_END, cut_end_loop},
	{F_RIGHT, TRIM_START, cut_end_loop},
	{F_LTRIM_TEXT, TRIM_START, trim_spaces_loop},
	{F_RTRIM_TEXT, TRIM_END, trim_spaces_loop},
	{F_BTRIM_TEXT, TRIM_START | TRIM_END, trim_spaces_loop},
	{F_TEXT_BPCHAR, TRIM_END, trim_spaces_loop},
	{F_TEXTCAT, 0, concatenate_loop},
	{F_LOWER_TEXT, 'A', fold_case_loop, NULL, prepare_folding},
	{F_UPPER_TEXT, 'a', fold_case_loop, NULL, prepare_folding},
	{F_JSONB_OBJECT_FIELD_TEXT, 0, read_json_string_loop, NULL, prepare_key},
	{InvalidOid},
};
