/*
 * zone_compare.c
 *	  Restates a comparison that depends on the time zone as one that does not.
 *
 * An index would compare under the stage's zone, which is not the user's.  But if one
 * operand is known, it can be converted beforehand.  A date or a timestamp converts to
 * exactly the timestamptz that PostgreSQL would compare with.  The other way has no exact
 * answer, since local times repeat, so there a wider condition is added for the index.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "utils/date.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "stage/session_modes.h"
#include "stage/stage_parameters.h"
#include "stage/zone_compare.h"

/* No zone's offset has ever changed by more than a day. */
#define MARGIN (2 * USECS_PER_DAY)

/* Within two thousand years of 2000, no conversion overflows. */
#define SAFE_DAYS 730000

static Oid
datetime_family(void)
{
	return lookup_type_cache(TIMESTAMPTZOID, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

/* Reads a date, a timestamp or a timestamptz as microseconds since 2000. */
static bool
read_operand(Node *operand, ParamListInfo parameters, int64 *time)
{
	Datum value;

	if (IsA(operand, Const) && !((Const *) operand)->constisnull)
		value = ((Const *) operand)->constvalue;
	else if (IsA(operand, Param) &&
			 !stage_parameter_is_pending(parameters, ((Param *) operand)->paramid) &&
			 !parameters->params[((Param *) operand)->paramid - 1].isnull)
		value = parameters->params[((Param *) operand)->paramid - 1].value;
	else
		return false;

	if (exprType(operand) != DATEOID)
		*time = DatumGetInt64(value);
	else if (DatumGetDateADT(value) > -SAFE_DAYS && DatumGetDateADT(value) < SAFE_DAYS)
		*time = DatumGetDateADT(value) * USECS_PER_DAY;
	else
		return false;
	return *time > -SAFE_DAYS * USECS_PER_DAY && *time < SAFE_DAYS * USECS_PER_DAY;
}

static Expr *
compare(Node *column, int strategy, Oid type, int64 time)
{
	Oid operator=
		get_opfamily_member(datetime_family(), exprType(column), type, (int16) strategy);

	return make_opclause(operator, BOOLOID, false, (Expr *) copyObject(column),
						 (Expr *) makeConst(type, -1, InvalidOid, sizeof(int64),
											Int64GetDatum(time), false, FLOAT8PASSBYVAL),
						 InvalidOid, InvalidOid);
}

/* Neither conversion can fail for the times that read_operand() accepts. */
static int64
convert(PGFunction conversion, int64 time)
{
	SessionModes own = session_modes_in_force();
	SessionModes users = session_modes_of_coordinator();

	session_modes_use(&users);
	time = DatumGetInt64(DirectFunctionCall1(conversion, Int64GetDatum(time)));
	session_modes_use(&own);
	return time;
}

static Node *
restate(Node *column, int strategy, int64 time, Node *exact)
{
	List *conditions = NIL;

	if (exprType(column) == TIMESTAMPTZOID)
		return (Node *) compare(column, strategy, TIMESTAMPTZOID,
								convert(timestamp_timestamptz, time));

	time = convert(timestamptz_timestamp, time);
	if (strategy >= BTEqualStrategyNumber)
		conditions = lappend(conditions, compare(column, BTGreaterEqualStrategyNumber,
												 TIMESTAMPOID, time - MARGIN));
	if (strategy <= BTEqualStrategyNumber)
		conditions = lappend(conditions, compare(column, BTLessEqualStrategyNumber,
												 TIMESTAMPOID, time + MARGIN));
	return (Node *) make_andclause(lappend(conditions, exact));
}

Node *
zone_compare_for_indexes(OpExpr *call, Node *exact, ParamListInfo parameters)
{
	int strategy = get_op_opfamily_strategy(call->opno, datetime_family());
	int64 time;

	if (strategy == InvalidStrategy ||
		(exprType(linitial(call->args)) == TIMESTAMPTZOID) ==
			(exprType(lsecond(call->args)) == TIMESTAMPTZOID))
		return exact;
	if (read_operand(lsecond(call->args), parameters, &time))
		return restate(linitial(call->args), strategy, time, exact);
	if (read_operand(linitial(call->args), parameters, &time))
		return restate(lsecond(call->args), BTMaxStrategyNumber + 1 - strategy, time,
					   exact);
	return exact;
}
