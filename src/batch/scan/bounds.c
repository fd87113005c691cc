/*
 * bounds.c
 *	  Turns the comparison of a column with a constant into a range of cached codes.
 *
 * Where greater codes stand for greater values, the range's ends can be found by
 * bisection with the operator family's own comparison.  So nothing here knows how a date
 * compares with a timestamp, or a numeric with one of another scale.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/date.h"
#include "utils/typcache.h"

#include "batch/decimal.h"
#include "batch/scan/scan.h"

struct ScanBound
{
	Oid type;
	int strategy; /* with the column on the left */
	Datum constant;
	FmgrInfo compare;
};

static bool
codes_are_ordered(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == DATEOID ||
		   type == TIMEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID ||
		   type == NUMERICOID;
}

ScanBound *
scan_bound_create(Expr *condition)
{
	const OpExpr *call = (OpExpr *) condition;
	Expr *operands[2];
	Oid types[2];
	int side;
	Oid family;
	Oid compare;
	ScanBound bound;

	if (!IsA(condition, OpExpr) || list_length(call->args) != 2)
		return NULL;
	operands[0] = batch_expr_unlabel(linitial(call->args));
	operands[1] = batch_expr_unlabel(lsecond(call->args));
	side = IsA(operands[1], Var);
	if (!IsA(operands[side], Var) || !IsA(operands[1 - side], Const) ||
		((Const *) operands[1 - side])->constisnull)
		return NULL;
	op_input_types(call->opno, &types[0], &types[1]);
	bound.type = types[side];
	if (!codes_are_ordered(bound.type) ||
		bound.type != getBaseType(((Var *) operands[side])->vartype))
		return NULL;

	family = lookup_type_cache(bound.type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	bound.strategy = get_op_opfamily_strategy(call->opno, family);
	compare = get_opfamily_proc(family, bound.type, types[1 - side], BTORDER_PROC);

	/* A comparison that goes by the time zone is out of order where clocks are changed.
	 */
	if (bound.strategy == 0 || !OidIsValid(compare) || compare >= FirstGenbkiObjectId ||
		func_volatile(compare) != PROVOLATILE_IMMUTABLE)
		return NULL;
	if (side == 1)
		bound.strategy = BTCommuteStrategyNumber(bound.strategy);
	bound.constant = ((Const *) operands[1 - side])->constvalue;
	fmgr_info(compare, &bound.compare);
	return memcpy(palloc(sizeof(bound)), &bound, sizeof(bound));
}

static int
compare_code(ScanBound *bound, const Image *image, uint64 code)
{
	int64 word = (int64) (image->base + code);
	int64 space[DECIMAL_NUMERIC_SIZE / sizeof(int64)];
	Datum value = image->kind == IMAGE_SCALED
					  ? batch_decimal_write((Decimal){word, image->scale}, (char *) space)
					  : Int64GetDatum(word);

	return DatumGetInt32(FunctionCall2(&bound->compare, value, bound->constant));
}

/* The first code whose comparison gives at least so much, or one past the span. */
static uint64
first_code(ScanBound *bound, const Image *image, int ordering)
{
	uint64 low = 0;
	uint64 high = image->span + 1;

	while (low < high)
	{
		uint64 middle = low + (high - low) / 2;

		if (compare_code(bound, image, middle) >= ordering)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

bool
scan_bound_codes(ScanBound *bound, const Image *image, uint64 *least, uint64 *greatest)
{
	uint64 start = 0;
	uint64 end = image->span + 1;

	/* Between -infinity and the first date lie numbers that no comparison expects. */
	if ((image->kind != IMAGE_WORDS && image->kind != IMAGE_SCALED) ||
		image->span == PG_UINT64_MAX ||
		(bound->type == DATEOID && DATE_IS_NOBEGIN(image->base)))
		return false;

	if (bound->strategy >= BTEqualStrategyNumber)
		start = first_code(bound, image, bound->strategy == BTGreaterStrategyNumber);
	if (bound->strategy <= BTEqualStrategyNumber)
		end = first_code(bound, image, bound->strategy != BTLessStrategyNumber);
	*least = start < end ? start : 1;
	*greatest = start < end ? end - 1 : 0;
	return true;
}
