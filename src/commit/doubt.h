/*
 * doubt.h
 *	  Remembers, across a crash, that workers may hold prepared transactions of ours.
 */
#ifndef JOIN_OPT_DOUBT_H
#define JOIN_OPT_DOUBT_H

#define NO_DOUBT 0

/* Must come before a commit prepares anything.  Its ID is positive. */
extern void doubt_raise(int64 commit);

/* A number that each doubt_raise() changes, or NO_DOUBT. */
extern int64 doubt_latest(void);

/* The caller makes sure that no commit is under way. */
extern void doubt_clear(void);

#endif
