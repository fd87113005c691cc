/*
 * gathering.h
 *	  How the coordinator turns a candidate's rows into those of one of our scans.
 */
#ifndef JOIN_OPT_PLANNER_CORE_GATHERING_H
#define JOIN_OPT_PLANNER_CORE_GATHERING_H

#include "planner/core/candidate.h"

typedef struct Gathering
{
	Candidate *candidate;
	List *columns;	/* of the scan */
	List *filters;	/* that the scan applies */
	bool is_shared; /* the scan is a CTE's plan, and leaves its rows on the workers */

	/* These are set if the workers aggregate only in part, and the scan combines that. */
	bool combines;
	List *definitions;
	List *group_clauses; /* for the first of the candidate's columns */
	double groups;

	/* These say what the query's ORDER BY and LIMIT allow. */
	List *merge_keys;	/* if each worker's rows come sorted: of MergeKey */
	int64 needed_rows;	/* any so many rows of the candidate will do; or 0 */
	double prefix_rows; /* that its prefix starts with, if it has one */

	double rows;
	Cost extra_cost;
} Gathering;

/* Gathers what the target needs, and no more. */
extern Gathering gathering_for_target(Candidate *candidate, PathTarget *target);
extern Cost gathering_cost(const Gathering *gathering);

#endif
