/*
 * system_columns.h
 *	  Gives a sharded table the system columns of an ordinary one.
 */
#ifndef JOIN_OPT_MANAGED_SYSTEM_COLUMNS_H
#define JOIN_OPT_MANAGED_SYSTEM_COLUMNS_H

#include "nodes/parsenodes.h"

/* Does it read any but tableoid, of whichever table? */
extern bool system_columns_occur(Node *tree);

/* Returns the query itself if it reads none.  It may be given its own result again. */
extern Query *system_columns_replace(Query *query);

#endif
