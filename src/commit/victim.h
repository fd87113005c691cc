/*
 * victim.h
 *	  Reports the watcher's cancel as the deadlock that it ends.
 */
#ifndef JOIN_OPT_VICTIM_H
#define JOIN_OPT_VICTIM_H

/* These bracket any code that may wait for a worker.  An error leaves by itself. */
extern void victim_enter(ErrorContextCallback *frame);
extern void victim_leave(const ErrorContextCallback *frame);

#endif
