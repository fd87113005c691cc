/*
 * stage.h
 *	  The worker's side of a stage.
 */
#ifndef JOIN_OPT_STAGE_H
#define JOIN_OPT_STAGE_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

#include "protocol/protocol.h"

/* held.c: the spools that this backend keeps for its coordinator */
extern SpoolHandle held_add(Spool *spool);
extern void held_release(int id);
extern Spool *held_spool(int id, int part);
extern Spool *held_create(int nparts, int64 memory_limit);
extern Spool *held_create_inbox(int64 size);

/* An input's bytes: the inline ones, then its extents. */
extern List *held_segments(const StageInput *input);

/* cache.c */

/*
 * Writes the blocks that it has into the inbox, and returns the positions of the others.
 */
extern List *cache_fill(const Segment *inbox, List *digests);
extern void cache_keep(Segment *inbox);

/* pull.c */

/* Returns a Pulled for each Pull. */
extern List *pull_whole(List *pulls);
extern void pull_and_run(const StageRequest *stage, Reply *reply);

/* Returns once one of the running stage's segments is there up to end; with NULL, all. */
extern void pull_await(const Segment *segment, int64 end);

/* stage.c */
extern void stage_execute(const StageRequest *stage, Spool *spool, StageReport *report);
extern void stage_run(const StageRequest *stage, Reply *reply);

/* Merges the writers' versions of one slice of a key filter, and holds the result. */
extern SpoolHandle stage_merge_slice(const StageInput *input);

/* stage_parameters.c */
extern ParamListInfo stage_read_parameters(const StageRequest *stage,
										   StageReport *report);
extern bool stage_has_pending_parameter(const StageRequest *stage);

/* stage_planner.c */
extern void stage_planner_init(void);
extern PlannedStmt *stage_plan(const StageRequest *stage, ParamListInfo parameters);

/* The step that an alias with the given letter names, or -1. */
extern int stage_alias_step(const char *alias, char letter);

/* exchange_scan.c */
extern void exchange_scan_init(void);
extern void exchange_scan_set_paths(PlannerInfo *root, RelOptInfo *rel,
									const StageInput *input);

/* sink.c */
extern Plan *sink_make_plan(Plan *input);

extern void sink_begin(CustomScanState *node, EState *estate, int eflags);
extern void sink_end(CustomScanState *node);

/* Says where a started sink is to write, and to report its buckets and keys. */
extern void sink_attach(PlanState *node, const StageRequest *stage, Spool *spool,
						StageReport *report);

/* parallel_sink.c */
extern void parallel_sink_init(void);

/* Offers a Gather at the top of a stage, priced as one that no row passes. */
extern void parallel_sink_add_path(PlannerInfo *root, RelOptInfo *input,
								   RelOptInfo *final, const FinalPathExtraData *extra);

/* Puts the sink below the plan's top node, if that is a Gather that computes nothing. */
extern bool parallel_sink_insert(Plan *top);
extern void parallel_sink_run(PlanState *gather, const StageRequest *stage, Spool *spool,
							  BlockWriter *writer);

/*
 * declared.c: the coordinator's settings for reading dates and times, for this statement
 */
extern void declared_init(void);
extern char *declared_describe_modes(void);
extern void declared_set_modes(const char *modes);

/* Keeps the session's settings from changing the values that a stage converts by text. */
extern Query *declared_protect_conversions(Query *stage);

/* mover.c */
extern void mover_guard_init(void);

/* report.c */
extern void report_label_views(Query *query);
extern void report_plan(PlanState *root, StageReport *report);

#endif
