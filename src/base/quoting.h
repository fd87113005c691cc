/*
 * quoting.h
 *	  Quotes a value as array literals and libpq's connection strings want it.
 */
#ifndef JOIN_OPT_BASE_QUOTING_H
#define JOIN_OPT_BASE_QUOTING_H

#include "lib/stringinfo.h"

/* Appends the value between quotes, with a backslash before each quote or backslash. */
static inline void
quoting_append(StringInfo text, const char *value, char quote)
{
	appendStringInfoCharMacro(text, quote);
	for (; *value != '\0'; value++)
	{
		if (*value == quote || *value == '\\')
			appendStringInfoCharMacro(text, '\\');
		appendStringInfoCharMacro(text, *value);
	}
	appendStringInfoCharMacro(text, quote);
}

#endif
