/*
 * session_modes.c
 *	  Carries the user's settings to a stage, and switches between them and its own.
 *
 * A switch happens twice for each row, so it writes the variables behind the settings and
 * bypasses the GUC machinery.  The description is kept in a hidden setting, which is how
 * it reaches parallel workers too.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/timestamp.h"
#include "utils/xml.h"

#include "base/compat.h"
#include "base/wire.h"
#include "stage/session_modes.h"

#define MODES_SETTING "join_opt.stage_input_modes"

static char *received = NULL;

void
session_modes_init(void)
{
	DefineCustomStringVariable(
		MODES_SETTING, "Internal.", NULL, &received, "", PGC_USERSET,
		GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, NULL, NULL, NULL);
}

char *
session_modes_describe(void)
{
	return psprintf("%d %d %d %d %d %d %d " INT64_FORMAT " %s", DateStyle, DateOrder,
					IntervalStyle, extra_float_digits, bytea_output, Array_nulls,
					quote_all_identifiers, GetCurrentTransactionStartTimestamp(),
					pg_get_timezone_name(session_timezone));
}

void
session_modes_receive(const char *description)
{
	(void) set_config_option(MODES_SETTING, description, PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
}

SessionModes
session_modes_in_force(void)
{
	return (SessionModes){DateStyle,		DateOrder,
						  IntervalStyle,	extra_float_digits,
						  bytea_output,		xmloption,
						  Array_nulls,		quote_all_identifiers,
						  session_timezone, GetCurrentTransactionStartTimestamp()};
}

/* Any role can write the setting, and PostgreSQL trusts these variables. */
static int64
next_number(char **text, int64 least, int64 greatest)
{
	int64 number = strtoll(*text, text, 10);

	wire_require(number >= least && number <= greatest && **text == ' ');
	(*text)++;
	return number;
}

SessionModes
session_modes_of_coordinator(void)
{
	SessionModes modes = session_modes_in_force();
	char *next = received;

	if (*next == '\0')
		return modes;
	modes.date_style = (int) next_number(&next, USE_POSTGRES_DATES, USE_GERMAN_DATES);
	modes.date_order = (int) next_number(&next, DATEORDER_YMD, DATEORDER_MDY);
	modes.interval_style = (int) next_number(&next, INTSTYLE_POSTGRES, INTSTYLE_ISO_8601);
	modes.float_digits = (int) next_number(&next, -15, 3);
	modes.bytea_output = (int) next_number(&next, BYTEA_OUTPUT_ESCAPE, BYTEA_OUTPUT_HEX);
	modes.array_nulls = next_number(&next, 0, 1) == 1;
	modes.quotes_all_names = next_number(&next, 0, 1) == 1;
	modes.now = next_number(&next, MIN_TIMESTAMP, END_TIMESTAMP - 1);
	modes.xml_option = XMLOPTION_CONTENT;
	modes.zone = pg_tzset(next);
	if (modes.zone == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time zone \"%s\" is not known on this server", next));
	return modes;
}

/*
 * PostgreSQL lets a parallel worker take its leader's clock, and asserts that it is one.
 */
static void
use_clock(TimestampTz now)
{
	int number = ParallelWorkerNumber;

	ParallelWorkerNumber = 0;
	SetParallelStartTimestamps(now, GetCurrentStatementStartTimestamp());
	ParallelWorkerNumber = number;
}

void
session_modes_use(const SessionModes *modes)
{
	DateStyle = modes->date_style;
	DateOrder = modes->date_order;
	IntervalStyle = modes->interval_style;
	extra_float_digits = modes->float_digits;
	bytea_output = modes->bytea_output;
	xmloption = modes->xml_option;
	Array_nulls = modes->array_nulls;
	quote_all_identifiers = modes->quotes_all_names;
	if (session_timezone != modes->zone)
		compat_forget_zone_abbreviations();
	session_timezone = modes->zone;
	use_clock(modes->now);
}
