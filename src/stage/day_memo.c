/*
 * day_memo.c
 *	  Computes a timestamp's date, month or the like once for each day, and its hour once
 *	  for each hour.
 *
 * Reports group millions of rows by a few hundred days, and breaking a timestamp into its
 * local fields costs more than all else that is done to a row.  The results still come
 * from PostgreSQL's own functions.  All that is worked out here is the local time, and
 * only on days on which the zone's offset does not change.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "stage/day_memo.h"

/*
 * Eleven years of days fit.  A result that takes memory keeps its place, and another
 * period that belongs there is computed for each of its rows.
 */
#define MEMO_DAYS 4096

/* Times are counted from this many days before 2000, and only within twice as many. */
#define DAYS_BEFORE 365000

#define CHANGING_OFFSET PG_INT32_MIN

typedef struct DayOffset
{
	int32 day; /* in UTC; 0 while unset */
	int32 seconds;
} DayOffset;

/* The result is the same throughout a period, and again after a cycle of them. */
typedef struct Periods
{
	uint32 minutes; /* zero if there are none */
	uint32 cycle;
} Periods;

struct DayMemo
{
	Periods periods;
	MemoryContext context;
	const pg_tz *zone;
	int16 length;
	bool by_value;
	DayOffset offsets[MEMO_DAYS];
	DayResult results[MEMO_DAYS];
};

static char *
text_of(Node *argument)
{
	const Const *constant = (const Const *) argument;

	if (!IsA(argument, Const) || constant->constisnull || constant->consttype != TEXTOID)
		return NULL;
	return str_tolower(TextDatumGetCString(constant->constvalue),
					   strlen(TextDatumGetCString(constant->constvalue)),
					   C_COLLATION_OID);
}

static bool
is_unit_of_days(const char *unit)
{
	return strchr(unit, ' ') == NULL &&
		   strstr(" day week month quarter year decade dow isodow doy isoyear ",
				  psprintf(" %s ", unit)) != NULL;
}

/*
 * Each pattern of to_char() for a time of day or a zone has one of the excluded letters,
 * but for MI, AM, PM and their dotted forms.
 */
static bool
prints_only_the_day(Node *argument)
{
	const char *format = text_of(argument);

	if (format == NULL || strstr(format, "mi") != NULL || strstr(format, "am") != NULL ||
		strstr(format, "a.m") != NULL || strstr(format, "ff") != NULL ||
		strstr(format, "of") != NULL || strpbrk(format, "spz") != NULL)
		return false;
	return strstr(format, "hh") == NULL;
}

static Periods
periods_of_unit(const char *unit, bool is_field)
{
	if (unit != NULL && is_unit_of_days(unit))
		return (Periods){HOURS_PER_DAY * MINS_PER_HOUR, PG_INT32_MAX};
	if (unit != NULL && strcmp(unit, "hour") == 0)
		return (Periods){MINS_PER_HOUR, is_field ? HOURS_PER_DAY : PG_INT32_MAX};
	if (unit != NULL && strcmp(unit, "minute") == 0 && is_field)
		return (Periods){1, MINS_PER_HOUR};
	return (Periods){0};
}

static Periods
periods_of(const FuncExpr *call)
{
	Periods days = {HOURS_PER_DAY * MINS_PER_HOUR, PG_INT32_MAX};

	switch (call->funcid)
	{
		case F_DATE_TIMESTAMPTZ:
			if (IsA(linitial(call->args), Var))
				return days;
			break;
		case F_DATE_PART_TEXT_TIMESTAMPTZ:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
			if (IsA(lsecond(call->args), Var))
				return periods_of_unit(text_of(linitial(call->args)),
									   call->funcid != F_DATE_TRUNC_TEXT_TIMESTAMPTZ);
			break;
		case F_TO_CHAR_TIMESTAMPTZ_TEXT:
			if (IsA(linitial(call->args), Var) &&
				prints_only_the_day(lsecond(call->args)))
				return days;
			break;
		default:
			break;
	}
	return (Periods){0};
}

DayMemo *
day_memo_create(Expr *call, const pg_tz *zone)
{
	Periods periods = IsA(call, FuncExpr) ? periods_of((FuncExpr *) call) : (Periods){0};
	DayMemo *memo;

	if (periods.minutes == 0)
		return NULL;
	memo = palloc0(sizeof(DayMemo));
	memo->periods = periods;
	memo->context = CurrentMemoryContext;
	memo->zone = zone;
	get_typlenbyval(exprType((Node *) call), &memo->length, &memo->by_value);
	return memo;
}

static int32
offset_on(const pg_tz *zone, int32 day)
{
	pg_time_t start = timestamptz_to_time_t((day - DAYS_BEFORE) * USECS_PER_DAY);
	pg_time_t change;
	long offset;
	long later_offset;
	int is_summer;
	int found = pg_next_dst_boundary(&start, &offset, &is_summer, &change, &later_offset,
									 &is_summer, zone);

	if (found < 0 || (found > 0 && change < start + SECS_PER_DAY))
		return CHANGING_OFFSET;
	return (int32) offset;
}

DayResult *
day_memo_find(DayMemo *memo, TimestampTz time)
{
	const int64 origin = DAYS_BEFORE * USECS_PER_DAY;
	DayOffset *offset;
	DayResult *result;
	int32 day;
	uint32 minute;
	int32 period;

	/* The margin keeps both days positive, whatever the offset. */
	if (time < -origin + 30 * USECS_PER_DAY || time > origin)
		return NULL;
	day = (int32) ((time + origin) / USECS_PER_DAY);
	offset = &memo->offsets[day % MEMO_DAYS];
	if (offset->day != day)
		*offset = (DayOffset){day, offset_on(memo->zone, day)};
	if (offset->seconds == CHANGING_OFFSET)
		return NULL;

	minute =
		(uint32) ((time + origin + offset->seconds * USECS_PER_SEC) / USECS_PER_MINUTE);
	period = (int32) (minute / memo->periods.minutes % memo->periods.cycle);
	result = &memo->results[period % MEMO_DAYS];

	/* A local hour can come twice, with two offsets, and then starts at two times. */
	if (!result->is_set || (memo->by_value && (result->period != period ||
											   result->offset != offset->seconds)))
		*result = (DayResult){period, offset->seconds};
	return result->period == period ? result : NULL;
}

void
day_memo_set(DayMemo *memo, DayResult *place, Datum value)
{
	MemoryContext caller = MemoryContextSwitchTo(memo->context);

	place->value = datumCopy(value, memo->by_value, memo->length);
	place->is_set = true;
	MemoryContextSwitchTo(caller);
}
