/*
 * single_row.c
 *	  join_opt.at_most_one(count): the check that a scalar subquery makes, for one that
 *	  has become a join.
 */
#include "postgres.h"

#include "fmgr.h"

PG_FUNCTION_INFO_V1(join_opt_at_most_one);

Datum
join_opt_at_most_one(PG_FUNCTION_ARGS)
{
	if (PG_GETARG_INT64(0) > 1)
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("more than one row returned by a subquery used as an expression"));
	PG_RETURN_BOOL(true);
}
