/*
 * exchange_scan.h
 *	  The plan node through which a stage reads an exchange.
 */
#ifndef JOIN_OPT_STAGE_EXCHANGE_SCAN_H
#define JOIN_OPT_STAGE_EXCHANGE_SCAN_H

#include "nodes/pathnodes.h"

#include "protocol/protocol.h"

extern void exchange_scan_init(void);

/* Replaces the paths of a call of join_opt.exchange() with scans of this input. */
extern void exchange_scan_set_paths(PlannerInfo *root, RelOptInfo *rel,
									const StageInput *input);

#endif
