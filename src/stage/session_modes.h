/*
 * session_modes.h
 *	  The settings of the user's session on the coordinator, as a stage has them.
 *
 * They are never set for a whole stage, since a worker's views and policies must see the
 * settings that postgres_fdw gives them.  They are switched on around single calls.
 */
#ifndef JOIN_OPT_STAGE_SESSION_MODES_H
#define JOIN_OPT_STAGE_SESSION_MODES_H

#include "datatype/timestamp.h"
#include "pgtime.h"

typedef struct SessionModes
{
	int date_style;
	int date_order;
	int interval_style;
	int float_digits;
	int bytea_output;
	int xml_option;
	bool array_nulls;
	bool quotes_all_names;
	pg_tz *zone;
	TimestampTz now; /* what the text 'now' or 'today' goes by */
} SessionModes;

extern void session_modes_init(void);

/* The coordinator describes its settings... */
extern char *session_modes_describe(void);

/* ...and a stage keeps that description, until the statement ends. */
extern void session_modes_receive(const char *description);

extern SessionModes session_modes_of_coordinator(void);
extern SessionModes session_modes_in_force(void);

/* The caller must put the earlier ones back, after an error too. */
extern void session_modes_use(const SessionModes *modes);

#endif
