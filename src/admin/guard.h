/*
 * guard.h
 *	  Runs SQL that the event triggers of managed tables leave alone.
 */
#ifndef JOIN_OPT_ADMIN_GUARD_H
#define JOIN_OPT_ADMIN_GUARD_H

/* As a superuser.  Returns the query's one value, or NULL. */
extern char *guard_query(const char *sql);

/* As the current user. */
extern void guard_execute_unguarded(const char *sql);

#endif
