/*
 * session_call.h
 *	  Runs the calls that the coordinator has marked under its session's settings.
 */
#ifndef JOIN_OPT_STAGE_SESSION_CALL_H
#define JOIN_OPT_STAGE_SESSION_CALL_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"

/* Takes a stage that has been parsed, but not yet rewritten to bring in its views. */
extern Query *session_call_prepare(Query *stage, ParamListInfo parameters);

#endif
