/*
 * session.h
 *	  Which built-in calls read the session's settings, and nothing else of their server.
 */
#ifndef JOIN_OPT_DEPARSE_SESSION_H
#define JOIN_OPT_DEPARSE_SESSION_H

#include "deparse/shippable.h"

/* Is it a stable built-in that a worker can run under the user's settings? */
extern bool session_covers_function(Oid function, const char *name, const Oid *types,
									int count);

/* These note what such a call, or a conversion through text, asks of the workers. */
extern void session_note_call(Oid function, List *arguments, Needs *needs);
extern void session_note_conversion(Oid source, Oid target, Needs *needs);

/* Returns the text of an argument, or NULL if it is no constant or is null. */
extern const char *session_constant_text(Node *argument);

/* Takes the text of a format of to_char().  One that is NULL may have any pattern. */
extern bool session_format_may_have(const char *format, const char *pattern);

#endif
