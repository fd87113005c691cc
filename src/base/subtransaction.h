/*
 * subtransaction.h
 *	  Work that may fail without failing the statement.
 */
#ifndef JOIN_OPT_SUBTRANSACTION_H
#define JOIN_OPT_SUBTRANSACTION_H

/* Returns the error that undid the work, or NULL.  A cancel is passed on. */
extern ErrorData *subtransaction_try(void (*work)(void *argument), void *argument);

#endif
