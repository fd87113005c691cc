/*
 * group_count.c
 *	  How many groups some keys make.
 *
 * PostgreSQL takes an expression to have as many values as its column.  Reports group
 * millions of different times by their month or their hour, and by that estimate every
 * row would be shuffled before it is grouped.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/selfuncs.h"

#include "deparse/session.h"
#include "planner/estimates/group_count.h"

/* Nothing says how long a period the rows cover. */
#define YEARS 10
#define DAYS (YEARS * 365)

static const struct
{
	const char *name;
	int fields;	 /* the values that extract() has for it */
	int periods; /* and date_trunc(); zero for very many */
} units[] = {
	{"year", YEARS, YEARS},
	{"quarter", 4, YEARS * 4},
	{"month", 12, YEARS * 12},
	{"week", 53, DAYS / 7},
	{"day", 31, DAYS},
	{"doy", 366},
	{"dow", 7},
	{"isodow", 7},
	{"hour", 24, DAYS * 24},
	{"minute", 60},
};

static int
values_of_unit(const FuncExpr *call, bool is_field)
{
	const char *unit = session_constant_text(linitial(call->args));

	for (size_t i = 0; unit != NULL && i < lengthof(units); i++)
		if (pg_strcasecmp(unit, units[i].name) == 0)
			return is_field ? units[i].fields : units[i].periods;
	return 0;
}

/* Without minutes or seconds, a format has at most the hours of each day. */
static int
values_of_format(const FuncExpr *call)
{
	const char *format = session_constant_text(lsecond(call->args));

	if (session_format_may_have(format, "MI") || session_format_may_have(format, "S"))
		return 0;
	return session_format_may_have(format, "HH") ? DAYS * 24 : DAYS;
}

/* Returns zero for a key that is no part of a calendar. */
static int
calendar_values(Node *key)
{
	const FuncExpr *call = (const FuncExpr *) key;

	if (!IsA(key, FuncExpr))
		return 0;
	switch (call->funcid)
	{
		case F_EXTRACT_TEXT_DATE:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_PART_TEXT_TIMESTAMPTZ:
			return values_of_unit(call, true);
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			return values_of_unit(call, false);
		case F_TO_CHAR_TIMESTAMP_TEXT:
		case F_TO_CHAR_TIMESTAMPTZ_TEXT:
			return values_of_format(call);
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
			return DAYS;
		default:
			/* A cast, or any other function of one value, makes no more of them. */
			return list_length(call->args) == 1 ? calendar_values(linitial(call->args))
												: 0;
	}
}

double
group_count(PlannerInfo *root, List *keys, double rows)
{
	double usual = estimate_num_groups(root, keys, rows, NULL, NULL);
	double combinations = 1;
	List *others = NIL;
	ListCell *cell;

	foreach (cell, keys)
	{
		int values = calendar_values(lfirst(cell));

		if (values > 0)
			combinations *= values;
		else
			others = lappend(others, lfirst(cell));
	}
	if (list_length(others) == list_length(keys))
		return usual;
	combinations *= estimate_num_groups(root, others, rows, NULL, NULL);
	return Min(usual, combinations);
}
