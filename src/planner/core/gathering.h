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
	bool is_shared; /* as a CTE's plan */

	/* If the scan aggregates the gathered rows to get its columns. */
	bool combines;
	List *definitions;
	List *group_clauses; /* for the first of the candidate's columns */
	double groups;

	double rows;
	Cost extra_cost;
} Gathering;

/* Gathers what the target needs, and no more. */
extern Gathering gathering_for_target(Candidate *candidate, PathTarget *target);
extern Cost gathering_cost(const Gathering *gathering);

#endif
