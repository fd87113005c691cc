/*
 * watcher.h
 *	  A background process that settles commits in doubt, and ends deadlocks that span
 *	  servers.  A database has at most one, and only while there is something to watch.
 */
#ifndef JOIN_OPT_WATCHER_H
#define JOIN_OPT_WATCHER_H

/* Starts it if need be, and keeps it from leaving until this transaction ends. */
extern void watcher_require(void);

/* Starts it if there are commits in doubt, as after a crash.  Cheap to call often. */
extern void watcher_resume(void);

#endif
