/*
 * groups.h
 *	  Turns a subquery that reads the outer row into one that serves them all at once.
 */
#ifndef JOIN_OPT_PLANNER_REWRITE_GROUPS_H
#define JOIN_OPT_PLANNER_REWRITE_GROUPS_H

#include "nodes/parsenodes.h"

/* A subquery on its way into the FROM list of the query around it. */
typedef struct Groups
{
	Query *query;
	List *queries;	  /* that one, and those around it */
	int relation;	  /* its index there; that of its left join is the next */
	List *keys;		  /* a SortGroupClause for each value that the outer row must equal */
	List *conditions; /* that join it to the outer row */
} Groups;

/*
 * Takes the conditions that read the outer row out of a copy of the subquery, which keeps
 * its select list only if asked to.  Returns false unless they are equalities.  "queries"
 * are those around the subquery, the innermost first.
 */
extern bool groups_start(Groups *groups, Query *subquery, List *queries, int relation,
						 bool keeps_columns);

/* Has it an ORDER BY and a constant LIMIT, and else only FROM and WHERE? */
extern bool groups_can_rank(const Query *subquery);

/* For such a subquery: numbers each key's rows, and joins only those within the LIMIT. */
extern void groups_rank(Groups *groups);

/* Adds a column, and returns the expression that reads it above the left join. */
extern Expr *groups_add_result(Groups *groups, Expr *value);
extern Expr *groups_add_count(Groups *groups, Aggref *count);

/* The same for an expression of aggregates.  Returns NULL if they cannot be moved. */
extern Node *groups_add_aggregates(Groups *groups, Node *value);

/* Has it lost all ties to the outer row, and can it be computed for every key? */
extern bool groups_are_sound(const Groups *groups);

/* Adds it to the outer query's range table, and returns its left join to this side. */
extern JoinExpr *groups_join(const Groups *groups, Query *outer, Node *side);

#endif
