/*
 * subtransaction.h
 *	  Work that may fail without failing the statement.
 */
#ifndef JOIN_OPT_SUBTRANSACTION_H
#define JOIN_OPT_SUBTRANSACTION_H

/*
 * Runs the work in a subtransaction.  Returns NULL if it succeeded, and else the error
 * that undid it.  A cancel is not caught, but raised again.
 */
extern ErrorData *subtransaction_try(void (*work)(void *argument), void *argument);

#endif
