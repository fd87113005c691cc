/*
 * join_request.h
 *	  One pair of sides that PostgreSQL considers joining.
 *
 * The fields are the arguments of set_join_pathlist_hook, which PostgreSQL calls once
 * for each way to make a join relation out of two smaller ones.
 */
#ifndef JOIN_OPT_PLANNER_CORE_JOIN_REQUEST_H
#define JOIN_OPT_PLANNER_CORE_JOIN_REQUEST_H

#include "nodes/pathnodes.h"

typedef struct JoinRequest
{
	PlannerInfo *root;
	RelOptInfo *rel;
	RelOptInfo *sides[2]; /* outer, inner */
	JoinType type;
	List *clauses; /* of RestrictInfo */
	SpecialJoinInfo *special;
} JoinRequest;

#endif
