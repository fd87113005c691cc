/*
 * stage_parameters.h
 *	  Reads the values of a stage's parameters.
 */
#ifndef JOIN_OPT_STAGE_PARAMETERS_H
#define JOIN_OPT_STAGE_PARAMETERS_H

#include "nodes/params.h"

#include "protocol/protocol.h"

extern ParamListInfo stage_read_parameters(const StageRequest *stage,
										   StageReport *report);
extern bool stage_has_pending_parameter(const StageRequest *stage);

/* Is the list a stage's, and has this parameter of it no value yet? */
extern bool stage_parameter_is_pending(ParamListInfo list, int number);

#endif
