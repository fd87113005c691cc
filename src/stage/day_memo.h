/*
 * day_memo.h
 *	  Remembers the results of a call that depends only on a timestamptz's local day,
 *	  hour or minute.
 */
#ifndef JOIN_OPT_STAGE_DAY_MEMO_H
#define JOIN_OPT_STAGE_DAY_MEMO_H

#include "datatype/timestamp.h"
#include "nodes/primnodes.h"
#include "pgtime.h"

typedef struct DayMemo DayMemo;

typedef struct DayResult
{
	int32 period; /* the number of the day, hour or minute */
	int32 offset; /* of the zone, in seconds */
	bool is_set;
	Datum value; /* it lasts as long as the memo */
} DayResult;

/* Returns NULL unless the call is of that kind, and has just that one variable. */
extern DayMemo *day_memo_create(Expr *call, const pg_tz *zone);

/* Returns the place of this time's result, or NULL if it is not to be remembered. */
extern DayResult *day_memo_find(DayMemo *memo, TimestampTz time);

extern void day_memo_set(DayMemo *memo, DayResult *place, Datum value);

#endif
