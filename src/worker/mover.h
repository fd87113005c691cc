/*
 * mover.h
 *	  The far end of the data channel.
 */
#ifndef JOIN_OPT_WORKER_MOVER_H
#define JOIN_OPT_WORKER_MOVER_H

/* Installs the hooks that keep the mover role from doing anything else. */
extern void mover_guard_init(void);

#endif
