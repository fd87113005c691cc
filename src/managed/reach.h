/*
 * reach.h
 *	  Finds out which managed tables a command may change, and locks them.
 */
#ifndef JOIN_OPT_MANAGED_REACH_H
#define JOIN_OPT_MANAGED_REACH_H

#include "nodes/pg_list.h"

/* Sharded parents count as managed tables here. */
typedef struct Reach
{
	Oid named;		/* the command's own table, if the lists have any; else InvalidOid */
	List *followed; /* the managed tables that the command is about */
	List *noted;	/* those of them whose shape it can change */
	bool lifts;		/* PostgreSQL would refuse it, or warn, over foreign partitions */
	bool may_change_objects;
} Reach;

extern Reach reach_of(Node *command, List *managed);

#endif
