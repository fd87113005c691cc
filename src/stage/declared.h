/*
 * declared.h
 *	  Converts a shard's values to the types that its foreign table declares.
 */
#ifndef JOIN_OPT_STAGE_DECLARED_H
#define JOIN_OPT_STAGE_DECLARED_H

#include "nodes/parsenodes.h"

/* Keeps the session's settings from changing the values that a stage converts by text. */
extern Query *declared_protect_conversions(Query *stage);

#endif
