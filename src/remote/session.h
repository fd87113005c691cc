/*
 * session.h
 *	  Connections of our own, for the set-up work that postgres_fdw's cannot carry: DDL
 *	  and COPY.  They also work on a server without the extension.
 *
 * A session ends with the statement or the exception block that opened it, and what it
 * has not committed by then is rolled back.  It never reconnects, so a COMMIT cannot
 * succeed on a connection that lost the work.  Only superusers may open one.
 */
#ifndef JOIN_OPT_SESSION_H
#define JOIN_OPT_SESSION_H

#include "nodes/pg_list.h"

typedef struct Session Session;

/* Connects as the current user's mapping says, and begins a transaction. */
extern Session *session_open(Oid id);

/* Likewise for any role.  The session fails if its server is silent for so long. */
extern Session *session_open_as(Oid id, Oid role, int silence_limit_ms);

/* Returns the session that is open to this server already. */
extern Session *session_of(Oid server);

/* The argument is $1; without one there may be several statements. */
extern void session_send(Session *session, const char *sql, const char *argument);

/*
 * Waits for the statement, and returns the first value of its last result, or NULL.  It
 * also returns when a COPY wants rows.
 */
extern char *session_finish(Session *session);

extern void session_put_rows(Session *session, const char *data, int size);
extern void session_end_rows(Session *session);

/* Returns the number of rows that the COPY stored. */
extern int64 session_finish_rows(Session *session);

/* As round_run(), for statements of one value on open sessions. */
extern void session_execute(List *statements);

#endif
