/*
 * inlining.h
 *	  The functions whose queries become part of their caller's, behind the planner hook.
 */
#ifndef JOIN_OPT_INLINING_H
#define JOIN_OPT_INLINING_H

#include "nodes/nodes.h"

/*
 * Returns the text of a function that may be inlined into the statement that is being
 * planned, or NULL.  For BEGIN ATOMIC the text is empty, and *body, if given, gets its
 * parsed form.
 */
extern char *inlining_source(Oid function, Node **body);

#endif
