/*
 * stock_clauses.h
 *	  The clauses of a shard's scan that postgres_fdw passes over without a word.
 */
#ifndef JOIN_OPT_STOCK_CLAUSES_H
#define JOIN_OPT_STOCK_CLAUSES_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/* Must one of these tables be scanned by itself, and not within a join or a grouping? */
extern bool stock_clauses_need_own_scan(PlannerInfo *root, Relids tables);

/* These three are called as a shard's relation is made, is sized, and gets its plan. */
extern void stock_clauses_choose_lock(PlannerInfo *root, const RelOptInfo *shard,
									  Oid table);
extern void stock_clauses_size_sample(PlannerInfo *root, RelOptInfo *shard);
extern void stock_clauses_add(PlannerInfo *root, const RelOptInfo *shard,
							  ForeignScan *scan);

#endif
