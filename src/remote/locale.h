/*
 * locale.h
 *	  Describes a database's default collation, alike wherever it behaves alike.
 */
#ifndef JOIN_OPT_LOCALE_H
#define JOIN_OPT_LOCALE_H

extern char *locale_describe_own(void);

/* The query for the same text, on a server of that version without the extension. */
extern char *locale_question(int major_version);

#endif
