/*
 * limits.h
 *	  Enforces join_opt.max_broadcast_size and join_opt.broadcast_timeout.
 */
#ifndef JOIN_OPT_EXECUTOR_LIMITS_H
#define JOIN_OPT_EXECUTOR_LIMITS_H

typedef void (*BroadcastFunction)(void *argument);

/*
 * Calls the function under the timeout.  *spent holds the milliseconds that this
 * broadcast has taken so far, and is advanced.
 */
extern void limits_run_broadcast(BroadcastFunction function, void *argument,
								 double *spent);

/* Raises an error if the broadcasts of one stage may not be as large as this. */
extern void limits_check_broadcast_size(int64 bytes);

#endif
