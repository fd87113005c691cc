/*
 * failure.h
 *	  Which expressions can raise an error.
 */
#ifndef JOIN_OPT_FAILURE_H
#define JOIN_OPT_FAILURE_H

#include "nodes/nodes.h"

/* If not, it may be evaluated for rows that the query as written would have skipped. */
extern bool expr_may_fail(Node *expr);

#endif
