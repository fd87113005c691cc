/*
 * new_values.h
 *	  Says what values an ALTER TABLE gives the rows that are there already.
 */
#ifndef JOIN_OPT_MANAGED_NEW_VALUES_H
#define JOIN_OPT_MANAGED_NEW_VALUES_H

#include "nodes/parsenodes.h"

typedef struct NewValues NewValues;

/* Call this before the command.  It refuses a conversion that a worker cannot repeat. */
extern NewValues *new_values_begin(const AlterTableStmt *statement, Oid table);

/* Call this after it.  It returns the JSON that _finish_change() takes. */
extern char *new_values_finish(NewValues *values);

#endif
