/*
 * likeness.h
 *	  Which traits the workers share with this session.
 */
#ifndef JOIN_OPT_REMOTE_LIKENESS_H
#define JOIN_OPT_REMOTE_LIKENESS_H

#include "remote/worker.h"

/*
 * Asks the workers, in one round, about those traits that the session knows nothing of.
 * They must have been met, and have the extension.
 */
extern void likeness_ask(List *workers, List *traits);

/* Returns the first of the traits in which the worker is known to differ, or NULL. */
extern const char *likeness_difference(const Worker *worker, List *traits);

extern void likeness_forget(void);

#endif
