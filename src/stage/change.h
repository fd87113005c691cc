/*
 * change.h
 *	  Runs a stage that is an INSERT, an UPDATE or a DELETE on one shard.
 */
#ifndef JOIN_OPT_STAGE_CHANGE_H
#define JOIN_OPT_STAGE_CHANGE_H

#include "protocol/protocol.h"

/* Writes what the statement returns into the spool, which has a part for each bucket. */
extern void change_execute(const StageRequest *stage, Spool *spool, StageReport *report);

#endif
