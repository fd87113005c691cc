/*
 * extension.h
 *	  Finds the objects that CREATE EXTENSION made.
 */
#ifndef JOIN_OPT_EXTENSION_H
#define JOIN_OPT_EXTENSION_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"

/*
 * Opens a table of ours, whatever the role's privileges.  Returns NULL if the extension
 * is missing from this database, or is of a version that did not have the table yet.
 */
extern Relation extension_open_table(const char *name, LOCKMODE lock);

/* Returns the function of ours that has this name, whatever the role's privileges. */
extern Oid extension_function(const char *name);

#endif
