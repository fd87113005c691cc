/*
 * counters.h
 *	  The figures of the view join_opt.stat_joins.
 */
#ifndef JOIN_OPT_COUNTERS_H
#define JOIN_OPT_COUNTERS_H

#include "base/reason.h"

/* In the order of the view's columns. */
typedef enum Counter
{
	COUNTER_RUNS,
	COUNTER_BROADCAST_JOINS,
	COUNTER_SHUFFLE_JOINS,
	COUNTER_COLOCATED_JOINS,
	COUNTER_ROWS_MOVED,
	COUNTER_BYTES_MOVED,
	COUNTER_COORDINATOR_BYTES,
	COUNTER_SPILLS,
	COUNTER_SPILLED_BYTES,
	COUNTER_PEAK_MEMORY,	   /* a maximum */
	COUNTER_LARGEST_BROADCAST, /* likewise */
	COUNTER_SWITCHES,
	COUNTER_TIMEOUTS,
	COUNTER_FALLBACKS,
	COUNTER_WRITES,
	COUNTER_ROWS_WRITTEN,
	COUNTERS
} Counter;

typedef struct Counts
{
	int64 of[COUNTERS];
} Counts;

extern void counters_init(void);
extern void counters_add(const Counts *counts);
extern void counters_add_fallback(const Reason *reason);

#endif
