/*
 * dates.c
 *	  Kernels for dates and timestamps.
 *
 * Nothing here depends on the time zone.  A call that does is wrapped by its stage, which
 * remembers its results by the day: see stage/day_memo.c.
 */
#include "postgres.h"

#include "parser/scansup.h"
#include "utils/date.h"
#include "utils/datetime.h"

#include "batch/function/kernel.h"

/* Dates up to this far from 2000 are also timestamps that fit 64 bits. */
#define MAX_SAFE_DAYS 100000000

/* Fields are taken only from dates this close to 2000, which are all after Christ. */
#define MAX_FIELD_DAYS 700000

/* A date or a timestamp, as days since 2000 and the time of that day. */
typedef struct Moment
{
	int32 days;
	int64 time;
} Moment;

/* Returns false for times at or near infinity. */
static pg_attribute_always_inline bool
read_moment(Datum value, int length, Moment *moment)
{
	*moment = (Moment){DatumGetInt32(value), 0};
	if (length == sizeof(Timestamp))
	{
		*moment = (Moment){(int32) (DatumGetInt64(value) / USECS_PER_DAY),
						   DatumGetInt64(value) % USECS_PER_DAY};
		if (moment->time < 0)
			*moment = (Moment){moment->days - 1, moment->time + USECS_PER_DAY};
	}
	return moment->days >= -MAX_SAFE_DAYS && moment->days <= MAX_SAFE_DAYS;
}

static pg_attribute_always_inline bool
read_timestamp(Datum value, int length, Timestamp *timestamp)
{
	Moment moment;

	if (length == sizeof(Timestamp))
		*timestamp = DatumGetTimestamp(value);
	else if (read_moment(value, length, &moment))
		*timestamp = moment.days * USECS_PER_DAY;
	else
		return false;
	return true;
}

/* A date plus an interval is a timestamp, so filters on dates often come to this. */
static pg_attribute_always_inline bool
compare_moments(Operation *operation, Datum left, Datum right, Datum *result)
{
	Timestamp a;
	Timestamp b;

	if (!read_timestamp(left, operation->left_length, &a) ||
		!read_timestamp(right, operation->right_length, &b))
		return false;
	*result = ORDER_SATISFIES(operation, a, b);
	return true;
}

/* A cast between date and timestamp. */
static pg_attribute_always_inline bool
convert_moment(Operation *operation, Datum left, Datum right, Datum *result)
{
	Moment moment;

	if (!read_moment(left, operation->left_length, &moment))
		return false;
	*result = Int64GetDatum(moment.days * (operation->result_length == sizeof(Timestamp)
											   ? USECS_PER_DAY
											   : 1));
	return true;
}

/* A date and a number of days, or the difference of two dates. */
static pg_attribute_always_inline bool
compute_days(Operation *operation, Datum left, Datum right, Datum *result)
{
	int64 a = DatumGetInt32(left);
	int64 b = DatumGetInt32(right);
	int64 days = operation->variant == ADD ? a + b : a - b;

	*result = Int64GetDatum(days);
	return IS_VALID_DATE(a) && IS_VALID_DATE(b) && IS_VALID_DATE(days);
}

/* Months vary in length.  The days are added first, and must keep it in range too. */
static pg_attribute_always_inline bool
shift_moment(Operation *operation, Datum left, Datum right, Datum *result)
{
	const Interval *span = DatumGetIntervalP(right);
	int64 sign = operation->variant == ADD ? 1 : -1;
	Timestamp start;
	int128 day;
	int128 end;

	if (span->month != 0 || !read_timestamp(left, operation->left_length, &start))
		return false;
	day = start + (int128) sign * span->day * USECS_PER_DAY;
	end = day + (int128) sign * span->time;
	*result = TimestampGetDatum((Timestamp) end);
	return IS_VALID_TIMESTAMP(start) && IS_VALID_TIMESTAMP(day) &&
		   IS_VALID_TIMESTAMP(end);
}

/* Looks the unit up as PostgreSQL's functions do, and keeps its DTK_ number. */
static bool
prepare_unit(BatchKernel *kernel, List *arguments)
{
	Datum unit;
	BatchBytes bytes;
	char *name;
	int *number = &kernel->operation.constant;

	if (!kernel_constant(arguments, 0, &unit))
		return false;
	bytes = batch_value_bytes(unit);
	name = downcase_truncate_identifier(bytes.data, (int) bytes.length, false);

	/* date_trunc() knows none of the special words, such as "dow". */
	return DecodeUnits(0, name, number) == UNITS ||
		   (kernel->operation.variant != TRUNCATE &&
			DecodeSpecial(0, name, number) == UNITS);
}

static pg_attribute_always_inline bool
read_recent_moment(const Operation *operation, Datum value, Moment *moment)
{
	return read_moment(value, operation->right_length, moment) &&
		   abs(moment->days) <= MAX_FIELD_DAYS;
}

static inline int
days_since_monday(Moment moment)
{
	return (moment.days + POSTGRES_EPOCH_JDATE) % 7;
}

static pg_attribute_always_inline bool
read_calendar_field(int unit, Moment moment, int64 *field)
{
	int year;
	int month;
	int day;

	j2date(moment.days + POSTGRES_EPOCH_JDATE, &year, &month, &day);
	if (unit == DTK_DOY)
		*field = moment.days + POSTGRES_EPOCH_JDATE - date2j(year, 1, 1) + 1;
	else if (unit == DTK_QUARTER)
		*field = (month + 2) / 3;
	else
		*field = unit == DTK_YEAR ? year : unit == DTK_MONTH ? month : day;
	return true;
}

/* The fields that are whole numbers.  A date has no hours, and asking is an error. */
static pg_attribute_always_inline bool
read_field(const Operation *operation, Datum value, int64 *field)
{
	Moment moment;

	if (!read_recent_moment(operation, value, &moment))
		return false;
	switch (operation->constant)
	{
		case DTK_YEAR:
		case DTK_QUARTER:
		case DTK_MONTH:
		case DTK_DAY:
		case DTK_DOY:
			return read_calendar_field(operation->constant, moment, field);
		case DTK_DOW:
			*field = (days_since_monday(moment) + 1) % 7;
			return true;
		case DTK_ISODOW:
			*field = days_since_monday(moment) + 1;
			return true;
		case DTK_HOUR:
			*field = moment.time / USECS_PER_HOUR;
			return operation->right_length == sizeof(Timestamp);
		case DTK_MINUTE:
			*field = moment.time / USECS_PER_MINUTE % MINS_PER_HOUR;
			return operation->right_length == sizeof(Timestamp);
		default:
			return false;
	}
}

static bool
extract_fields(BatchKernel *kernel, const BatchColumn *left, const BatchColumn *right,
			   int count)
{
	const Operation operation = kernel->operation;

	for (int i = 0; i < count; i++)
	{
		int64 field;

		if (!read_field(&operation, right->values[i], &field))
			return false;
		kernel->result.values[i] = Int64GetDatum(field);
	}
	kernel->result.is_scaled = true;
	kernel->result.scale = 0;
	return true;
}

static pg_attribute_always_inline bool
field_as_float(Operation *operation, Datum left, Datum right, Datum *result)
{
	int64 field;

	if (!read_field(operation, right, &field))
		return false;
	*result = Float8GetDatum((float8) field);
	return true;
}

static inline int32
first_day_of(int unit, Moment moment)
{
	int year;
	int month;
	int day;

	j2date(moment.days + POSTGRES_EPOCH_JDATE, &year, &month, &day);
	if (unit == DTK_MONTH)
		return moment.days - day + 1;
	month = unit == DTK_YEAR ? 1 : month - (month - 1) % 3;
	return date2j(year, month, 1) - POSTGRES_EPOCH_JDATE;
}

static pg_attribute_always_inline bool
truncate_timestamp(Operation *operation, Datum left, Datum right, Datum *result)
{
	Moment moment;

	if (!read_recent_moment(operation, right, &moment))
		return false;
	switch (operation->constant)
	{
		case DTK_YEAR:
		case DTK_QUARTER:
		case DTK_MONTH:
			moment = (Moment){first_day_of(operation->constant, moment), 0};
			break;
		case DTK_WEEK:
			moment = (Moment){moment.days - days_since_monday(moment), 0};
			break;
		case DTK_DAY:
			moment.time = 0;
			break;
		case DTK_HOUR:
			moment.time -= moment.time % USECS_PER_HOUR;
			break;
		case DTK_MINUTE:
			moment.time -= moment.time % USECS_PER_MINUTE;
			break;
		case DTK_SECOND:
			moment.time -= moment.time % USECS_PER_SEC;
			break;
		default:
			return false;
	}
	*result = TimestampGetDatum(moment.days * USECS_PER_DAY + moment.time);
	return true;
}

DEFINE_LOOP(compare_moments)
DEFINE_LOOP(convert_moment)
DEFINE_LOOP(compute_days)
DEFINE_LOOP(shift_moment)
DEFINE_LOOP(field_as_float)
DEFINE_LOOP(truncate_timestamp)

#define BY_UNIT .prepare = prepare_unit, .is_costly = true

const KernelEntry kernel_date_entries[] = {
	WORD_COMPARISONS(DATE_),
	WORD_COMPARISONS(TIME_),
	WORD_COMPARISONS(TIMESTAMP_),
	WORD_COMPARISONS(TIMESTAMPTZ_),
	COMPARISONS(DATE_, _TIMESTAMP, compare_moments_loop,
				.domain = DOMAIN_DATE_WITH_TIMESTAMP),
	COMPARISONS(TIMESTAMP_, _DATE, compare_moments_loop),
	{F_DATE_TIMESTAMP, CONVERT, convert_moment_loop},
	{F_TIMESTAMP_DATE, CONVERT, convert_moment_loop},
	{F_DATE_PLI, ADD, compute_days_loop},
	{F_DATE_MII, SUBTRACT, compute_days_loop},
	{F_DATE_MI, SUBTRACT, compute_days_loop},
	{F_DATE_PL_INTERVAL, ADD, shift_moment_loop, .is_costly = true},
	{F_DATE_MI_INTERVAL, SUBTRACT, shift_moment_loop, .is_costly = true},
	{F_TIMESTAMP_PL_INTERVAL, ADD, shift_moment_loop},
	{F_TIMESTAMP_MI_INTERVAL, SUBTRACT, shift_moment_loop},
	{F_EXTRACT_TEXT_DATE, CONVERT, NULL, extract_fields, BY_UNIT},
	{F_EXTRACT_TEXT_TIMESTAMP, CONVERT, NULL, extract_fields, BY_UNIT},
	{F_DATE_PART_TEXT_TIMESTAMP, CONVERT, field_as_float_loop, BY_UNIT},
	{F_DATE_TRUNC_TEXT_TIMESTAMP, TRUNCATE, truncate_timestamp_loop, BY_UNIT},
	{InvalidOid},
};
