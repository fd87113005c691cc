/*
 * formatting.h
 *	  Lets a function take its text as printf() does.
 */
#ifndef JOIN_OPT_BASE_FORMATTING_H
#define JOIN_OPT_BASE_FORMATTING_H

#include "lib/stringinfo.h"

/* It is a macro because the arguments are read again whenever the buffer has to grow. */
#define FORMAT_ARGUMENTS(text, format)                                                   \
	do                                                                                   \
	{                                                                                    \
		initStringInfo(text);                                                            \
		for (int missing = 1; missing > 0;)                                              \
		{                                                                                \
			va_list arguments;                                                           \
                                                                                         \
			enlargeStringInfo(text, missing);                                            \
			va_start(arguments, format);                                                 \
			missing = appendStringInfoVA(text, format, arguments);                       \
			va_end(arguments);                                                           \
		}                                                                                \
	} while (false)

#endif
