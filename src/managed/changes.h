/*
 * changes.h
 *	  Has a command that changes a managed table's definition change its shards too.
 */
#ifndef JOIN_OPT_MANAGED_CHANGES_H
#define JOIN_OPT_MANAGED_CHANGES_H

#include "nodes/pg_list.h"

/* Locks the managed tables that the command is about, and notes their shapes. */
extern void changes_begin(Node *command, List *managed);

/* Returns those tables' OIDs. */
extern List *changes_tables(Node *command);

extern void changes_finish(Node *command);

#endif
