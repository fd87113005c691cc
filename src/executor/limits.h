/*
 * limits.h
 *	  Enforces join_opt.max_broadcast_size and join_opt.broadcast_timeout.
 */
#ifndef JOIN_OPT_EXECUTOR_LIMITS_H
#define JOIN_OPT_EXECUTOR_LIMITS_H

typedef void (*BroadcastFunction)(void *argument);

/* Calls it under the timeout.  *spent is what this broadcast has taken so far, in ms. */
extern void limits_run_broadcast(BroadcastFunction function, void *argument,
								 double *spent);

/* Raises an error if the broadcasts of one stage may not be as large as this. */
extern void limits_check_broadcast_size(int64 bytes);

#endif
