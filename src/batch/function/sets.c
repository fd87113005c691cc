/*
 * sets.c
 *	  IN, NOT IN, = ANY and <> ALL of an array that is the same for all rows.
 *
 * The array's values go into a bitmap if they are integers that lie close together, and
 * else into a hash table.  Any batch that these cannot answer goes to PostgreSQL's
 * evaluator.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/datum.h"

#include "batch/function/kernel.h"

/* A bitmap may have this many bits for each value, and for 256 more. */
#define BITS_PER_VALUE 256

/* Keeps the table within what one allocation may take. */
#define MAX_VALUES (1 << 24)

typedef struct Member
{
	int64 key;		  /* the integer, or the string's hash */
	BatchBytes bytes; /* empty for an integer */
} Member;

typedef struct ValueSet
{
	KernelDomain domain;
	int length; /* of the operand's integers */
	ScaledView *view;
	bool is_constant;

	/* What the rest was made from */
	MemoryContext context;
	Datum array;
	int scale;

	bool is_usable;
	bool has_null;
	int nmembers;
	Member *members;

	int64 least;
	uint64 span;
	uint8 *bitmap; /* it has a spare bit, never set, for all that is out of range */

	int shift;
	uint32 mask;
	uint32 *slots; /* members, counted from 1 */
} ValueSet;

static inline bool
holds_strings(const ValueSet *set)
{
	return set->domain == DOMAIN_TEXTS || set->domain == DOMAIN_PADDED_TEXTS;
}

static inline Member
string_member(const ValueSet *set, Datum value)
{
	BatchBytes bytes = batch_value_bytes(value);

	if (set->domain == DOMAIN_PADDED_TEXTS)
		bytes = batch_bytes_trim(bytes);
	return (Member){hash_bytes((const unsigned char *) bytes.data, (int) bytes.length),
					bytes};
}

/* The member's slot, or else the free one in which it belongs. */
static pg_attribute_always_inline uint32 *
find_slot(const ValueSet *set, Member wanted)
{
	uint32 slot = (uint64) wanted.key * UINT64CONST(0x9E3779B97F4A7C15) >> set->shift;

	for (; set->slots[slot] != 0; slot = (slot + 1) & set->mask)
	{
		const Member *member = &set->members[set->slots[slot] - 1];

		if (member->key == wanted.key && batch_bytes_equal(wanted.bytes, member->bytes))
			break;
	}
	return &set->slots[slot];
}

/* A numeric that no scaled value can equal is left out. */
static void
add_numeric(ValueSet *set, Datum value)
{
	Decimal decimal;
	int64 divisor;

	if (!batch_decimal_read(value, &decimal))
	{
		set->is_usable = false;
		return;
	}
	batch_decimal_rescale(&decimal, set->scale);
	divisor = batch_powers_of_ten[decimal.scale - set->scale];
	if (batch_decimal_is_narrow(decimal) && decimal.mantissa % divisor == 0)
		set->members[set->nmembers++] = (Member){(int64) (decimal.mantissa / divisor)};
}

static void
read_members(ValueSet *set, ArrayType *array)
{
	int count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	int length = get_typlen(ARR_ELEMTYPE(array));
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	NullableDatum item;

	/* Nothing is in an empty array, not even NULL. */
	set->is_usable = count > 0 && count <= MAX_VALUES;
	set->has_null = false;
	set->nmembers = 0;
	set->members = set->is_usable ? palloc(count * sizeof(Member)) : NULL;
	while (set->is_usable && array_iterate(iterator, &item.value, &item.isnull))
	{
		if (item.isnull)
			set->has_null = true;
		else if (set->domain == DOMAIN_NUMERICS)
			add_numeric(set, item.value);
		else if (holds_strings(set))
			set->members[set->nmembers++] = string_member(set, item.value);
		else
			set->members[set->nmembers++] =
				(Member){batch_value_word(item.value, length)};
	}
}

static bool
make_bitmap(ValueSet *set)
{
	int64 greatest = PG_INT64_MIN;

	set->least = PG_INT64_MAX;
	for (int i = 0; i < set->nmembers; i++)
	{
		set->least = Min(set->least, set->members[i].key);
		greatest = Max(greatest, set->members[i].key);
	}
	set->span = (uint64) greatest - set->least;
	if (set->span / BITS_PER_VALUE > (uint64) set->nmembers + 256)
		return false;

	set->bitmap = palloc0((set->span + 1) / BITS_PER_BYTE + 1);
	for (int i = 0; i < set->nmembers; i++)
	{
		uint64 bit = (uint64) set->members[i].key - set->least;

		set->bitmap[bit / BITS_PER_BYTE] |= 1 << bit % BITS_PER_BYTE;
	}
	return true;
}

/* Most searches fail, and in a sparse table they do so at the first slot. */
static void
make_table(ValueSet *set)
{
	int bits = (int) pg_ceil_log2_32(4 * set->nmembers + BATCH_ROWS);

	set->shift = 64 - bits;
	set->mask = (1U << bits) - 1;
	set->slots = palloc0(((Size) set->mask + 1) * sizeof(uint32));
	for (int i = 0; i < set->nmembers; i++)
		*find_slot(set, set->members[i]) = i + 1;
}

/* An array from a parameter may be another one after a rescan. */
static void
load_array(ValueSet *set, Datum array, int scale)
{
	MemoryContext caller;

	if (set->array != 0 && scale == set->scale &&
		(set->is_constant || datumIsEqual(array, set->array, false, -1)))
		return;

	MemoryContextReset(set->context);
	caller = MemoryContextSwitchTo(set->context);
	set->array = datumCopy(array, false, -1);
	set->scale = scale;
	set->bitmap = NULL;
	read_members(set, DatumGetArrayTypeP(set->array));
	if (set->is_usable && (holds_strings(set) || !make_bitmap(set)))
		make_table(set);
	MemoryContextSwitchTo(caller);
}

static void
find_integers(const ValueSet *shared, const Datum *values, Datum *found, int count)
{
	const ValueSet set = *shared; /* spares reloading it after each store */

	for (int i = 0; set.bitmap != NULL && i < count; i++)
	{
		uint64 bit = (uint64) batch_value_word(values[i], set.length) - set.least;

		bit = Min(bit, set.span + 1);
		found[i] = set.bitmap[bit / BITS_PER_BYTE] >> bit % BITS_PER_BYTE & 1;
	}
	for (int i = 0; set.bitmap == NULL && i < count; i++)
		found[i] =
			*find_slot(&set, (Member){batch_value_word(values[i], set.length)}) != 0;
}

static bool
find_strings(const ValueSet *set, const BatchColumn *strings, Datum *found, int count)
{
	for (int i = 0; i < count; i++)
	{
		Datum value = strings->values[i];

		if (!strings->isnull[i] && batch_value_is_toasted(value))
			return false;
		found[i] = !strings->isnull[i] && *find_slot(set, string_member(set, value)) != 0;
	}
	return true;
}

/* Sets the result's values to whether each row was found, or returns false. */
static bool
search(BatchExpr *expr, BatchRows *rows)
{
	ValueSet *set = expr->own;
	const BatchColumn *operand = batch_expr_eval(linitial(expr->operands), rows);
	const BatchColumn *array = batch_expr_eval(lsecond(expr->operands), rows);

	if (set->view != NULL)
		operand = kernel_view_read(set->view, operand, rows->count);
	if (operand == NULL || array->isnull[0])
		return false;
	load_array(set, array->values[0], operand->is_scaled ? operand->scale : 0);
	if (!set->is_usable)
		return false;

	batch_column_merge_nulls(&expr->result, operand, operand, rows->count);
	if (holds_strings(set))
		return find_strings(set, operand, expr->result.values, rows->count);
	find_integers(set, operand->values, expr->result.values, rows->count);
	return true;
}

static const BatchColumn *
evaluate_set(BatchExpr *expr, BatchRows *rows)
{
	const ValueSet *set = expr->own;
	BatchColumn *result = &expr->result;

	if (!search(expr, rows))
		return batch_expr_by_row(expr, rows);

	/* What was not found may yet be the array's NULL. */
	for (int i = 0; set->has_null && i < rows->count; i++)
		result->isnull[i] |= !result->values[i];
	result->has_nulls |= set->has_null;
	for (int i = 0; !expr->decisive && i < rows->count; i++)
		result->values[i] ^= 1;
	batch_column_zero_nulls(result, rows->count);
	return result;
}

bool
batch_set_init(BatchExpr *expr, Expr *source)
{
	const ScalarArrayOpExpr *among = (ScalarArrayOpExpr *) source;
	const KernelEntry *entry;
	ValueSet *set;

	if (!IsA(source, ScalarArrayOpExpr) ||
		!bms_is_empty(batch_expr_columns(lsecond(among->args), NULL)))
		return false;
	entry = kernel_find(among->opfuncid);
	if (entry->domain == DOMAIN_NONE || entry->domain == DOMAIN_DATE_WITH_TIMESTAMP ||
		entry->variant != (among->useOr ? ORDER_EQUAL : ORDER_UNEQUAL))
		return false;

	set = palloc0(sizeof(ValueSet));
	set->domain = entry->domain;
	if (holds_strings(set) && !batch_collation_is_bytewise(among->inputcollid))
		return false;
	set->length = batch_expr_add_operand(expr, linitial(among->args), true)->type.length;
	(void) batch_expr_add_operand(expr, lsecond(among->args), false);
	set->is_constant = IsA(lsecond(among->args), Const);
	set->context =
		AllocSetContextCreate(CurrentMemoryContext, "batch set", ALLOCSET_SMALL_SIZES);
	if (set->domain == DOMAIN_NUMERICS)
	{
		set->view = kernel_view_create(linitial(among->args));
		set->length = sizeof(int64);
	}

	batch_expr_prepare_rows(expr, source);
	expr->own = set;
	expr->decisive = among->useOr;
	expr->evaluate = evaluate_set;
	return true;
}
