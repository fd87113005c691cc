/*
 * ranges.c
 *	  Filters a column of integers, dates or scaled numerics by its bounds, in one pass.
 *
 * None of these comparisons can fail, so nothing shows that they are made together.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/timestamp.h"

#include "batch/function/kernel.h"

/* The column compares in these orderings with a fraction. */
typedef struct Bound
{
	int orderings;
	int64 numerator;
	int64 denominator;
} Bound;

struct BatchRange
{
	int column;
	int length; /* -1 for a numeric */
	List *bounds;
};

static bool
read_bound(KernelDomain domain, const Const *constant, Bound *bound)
{
	Decimal decimal;

	if (domain == DOMAIN_WORDS)
	{
		bound->numerator = batch_value_word(constant->constvalue, constant->constlen);
		bound->denominator = 1;
		return true;
	}
	if (domain == DOMAIN_DATE_WITH_TIMESTAMP && constant->constlen == sizeof(Timestamp))
	{
		bound->numerator = DatumGetTimestamp(constant->constvalue);
		bound->denominator = USECS_PER_DAY;
		return !TIMESTAMP_NOT_FINITE(bound->numerator);
	}
	if (domain != DOMAIN_NUMERICS || !batch_decimal_read(constant->constvalue, &decimal))
		return false;
	bound->numerator = (int64) decimal.mantissa;
	bound->denominator = batch_powers_of_ten[decimal.scale];
	return true;
}

static int
commute(int orderings)
{
	return (orderings & ORDER_EQUAL) | (orderings & ORDER_LESS ? ORDER_GREATER : 0) |
		   (orderings & ORDER_GREATER ? ORDER_LESS : 0);
}

bool
batch_range_extend(BatchRange **range, Expr *condition)
{
	const OpExpr *call = (OpExpr *) condition;
	const KernelEntry *entry;
	const Var *column;
	const Const *constant;
	Bound *bound;
	int side;

	if (!IsA(call, OpExpr) || list_length(call->args) != 2)
		return false;
	side = IsA(linitial(call->args), Const);
	column = (Var *) batch_expr_unlabel(list_nth(call->args, side));
	constant = list_nth(call->args, 1 - side);
	if (!IsA(column, Var) || !IsA(constant, Const) || constant->constisnull ||
		(*range != NULL && (*range)->column != column->varattno - 1))
		return false;

	entry = kernel_find(call->opfuncid);
	bound = palloc(sizeof(Bound));
	bound->orderings = side == 0 ? entry->variant : commute(entry->variant);
	if (entry->variant == ORDER_UNEQUAL || !read_bound(entry->domain, constant, bound))
		return false;

	if (*range == NULL)
	{
		*range = palloc(sizeof(BatchRange));
		**range = (BatchRange){column->varattno - 1, get_typlen(column->vartype), NIL};
	}
	(*range)->bounds = lappend((*range)->bounds, bound);
	return true;
}

/* Narrows least and greatest to the integers that satisfy the bound at that scale. */
static void
apply_bound(const Bound *bound, int scale, int128 *least, int128 *greatest)
{
	int128 scaled = (int128) bound->numerator * batch_powers_of_ten[scale];
	int128 remainder = scaled % bound->denominator;
	int128 below = scaled / bound->denominator - (remainder < 0);
	int128 above = below + (remainder != 0);
	bool allows_equal = (bound->orderings & ORDER_EQUAL) != 0;

	if (!(bound->orderings & ORDER_LESS))
		*least = Max(*least, allows_equal ? above : below + 1);
	if (!(bound->orderings & ORDER_GREATER))
		*greatest = Min(*greatest, allows_equal ? below : above - 1);
}

/* Positions may be the very array that is filled. */
static pg_attribute_always_inline int
keep_within(const BatchColumn *column, bool has_nulls, const BatchRows *rows,
			const uint64 test[3], uint16 *kept)
{
	const Datum *values = column->values;
	const bool *isnull = column->isnull;
	const uint16 *positions = rows->positions;
	uint64 least = test[0];
	uint64 span = test[1];
	uint64 mask = test[2];
	Size nkept = 0;

	for (int i = 0, count = rows->count; i < count; i++)
	{
		uint16 position = positions[i];

		kept[nkept] = position;
		nkept += (((values[position] - least) & mask) <= span) &
				 !(has_nulls && isnull[position]);
	}
	return (int) nkept;
}

bool
batch_range_apply(const BatchRange *range, BatchRows *rows, uint16 *kept)
{
	const BatchColumn *column = &rows->batch->columns[range->column];
	int spare_bits = range->length < 0 ? 0 : 64 - range->length * BITS_PER_BYTE;
	int128 greatest = PG_INT64_MAX >> spare_bits;
	int128 least = -greatest - 1;
	int nkept = 0;
	ListCell *cell;

	if (range->length < 0 && !column->is_scaled)
		return false;
	foreach (cell, range->bounds)
		apply_bound(lfirst(cell), column->is_scaled ? column->scale : 0, &least,
					&greatest);

	if (least <= greatest)
	{
		/* Within the type's own bits, a value below the least wraps round to above. */
		const uint64 test[] = {(uint64) least, (uint64) (greatest - least),
							   PG_UINT64_MAX >> spare_bits};

		nkept = column->has_nulls ? keep_within(column, true, rows, test, kept)
								  : keep_within(column, false, rows, test, kept);
	}
	if (nkept < rows->count)
		rows->positions = kept;
	rows->count = nkept;
	return true;
}
