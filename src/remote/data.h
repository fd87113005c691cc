/*
 * data.h
 *	  The data channel, over which a worker pulls spooled bytes from its peers.
 */
#ifndef JOIN_OPT_DATA_H
#define JOIN_OPT_DATA_H

#include "remote/transfer.h"

/*
 * Runs the downloads, all at once.  Trouble with a connection raises no error, but sets
 * the transfer's failure.
 */
extern void data_run(List *transfers);

/* Does the same a step at a time, until it returns false.  It uses up the list. */
extern bool data_step(List **waiting, bool may_wait);

/* This must follow data_step(), also after an error.  It abandons what is unfinished. */
extern void data_stop(void);

#endif
