/*
 * declared.h
 *	  Converts a shard's values to the types that its foreign table declares.
 */
#ifndef JOIN_OPT_STAGE_DECLARED_H
#define JOIN_OPT_STAGE_DECLARED_H

#include "nodes/parsenodes.h"

extern void declared_init(void);

/* The coordinator describes its settings for reading dates and times... */
extern char *declared_describe_modes(void);

/* ...and a stage applies them to its conversions, until the statement ends. */
extern void declared_set_modes(const char *modes);

/* Keeps the session's settings from changing the values that a stage converts by text. */
extern Query *declared_protect_conversions(Query *stage);

#endif
