/*
 * text_modes.h
 *	  The settings under which values are printed and read on their way between servers.
 *
 * Both ends use the same ones, so that no session's own settings change a value.  They
 * are in force no longer than they must be, since users' views and functions see them.
 */
#ifndef JOIN_OPT_TEXT_MODES_H
#define JOIN_OPT_TEXT_MODES_H

#include "nodes/pg_list.h"

typedef enum TextModes
{
	MODE_STYLES = 1 << 0,  /* of dates, intervals and floats */
	MODE_STRINGS = 1 << 1, /* standard_conforming_strings */
	MODE_ARRAY_NULLS = 1 << 2,
	MODE_XML = 1 << 3,
	MODE_MONEY = 1 << 4,
	MODE_PATH = 1 << 5,

	/* postgres_fdw sets these in each remote session, but a pooler may have lost them. */
	MODES_OF_FDW = MODE_STYLES | MODE_PATH,

	/*
	 * These are enough for any session to read back what was printed under all the
	 * modes.
	 */
	MODES_FOR_READING = MODE_ARRAY_NULLS | MODE_XML | MODE_MONEY,
	MODES_ALL = MODES_OF_FDW | MODE_STRINGS | MODES_FOR_READING
} TextModes;

/* Takes a set of TextModes.  Undo it with AtEOXact_GUC(true, the result). */
extern int text_modes_set(int wanted);

/*
 * The first of these returns the session's own values of the settings.  The second puts
 * such values back into force, and is undone like text_modes_set().
 */
extern List *text_modes_remember(void);
extern int text_modes_recall(List *values);

/* Is there money in a value of this type, so that lc_monetary changes its text? */
extern bool text_modes_type_has_money(Oid type);

/* May one of MODES_FOR_READING change how a value of this type is read? */
extern bool text_modes_type_needs_them(Oid type);

/* Sets lc_monetary until the current level of settings ends. */
extern void text_modes_use_money_of(const char *locale);

/*
 * These print one amount of money, here and on a worker.  The texts are equal where both
 * servers print money alike.
 */
extern char *text_modes_money_sample(void);
#define MONEY_SAMPLE_SQL "(-1234567)::money"

#endif
