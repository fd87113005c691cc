/*
 * question.h
 *	  Asks workers about themselves, in a way that the user's transaction cannot notice.
 */
#ifndef JOIN_OPT_QUESTION_H
#define JOIN_OPT_QUESTION_H

#include "remote/round.h"

/*
 * As round_run(), for read-only statements of one value.  They see the
 * transaction's writes, but do not take its snapshot on a worker.  One that needs a
 * privilege which the mapped user lacks has no result, and was_denied is set.
 */
extern void question_ask(List *statements);

#endif
