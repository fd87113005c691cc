/*
 * shard_choice.h
 *	  Makes the expression that tells in which shard a row belongs.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_SHARD_CHOICE_H
#define JOIN_OPT_PLANNER_WRITE_SHARD_CHOICE_H

#include "planner/write/target.h"

/*
 * The expression yields the shard's OID, or raises PostgreSQL's error for a row that no
 * partition takes.  Its Vars are the target's attributes, as relation 1.
 */
extern Node *shard_choice(const Target *target);

#endif
