/*
 * stage_text.h
 *	  Finds and rewrites the parameters and string literals in the SQL of a stage.
 */
#ifndef JOIN_OPT_STAGE_TEXT_H
#define JOIN_OPT_STAGE_TEXT_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

/* The numbers of the parameters that it mentions. */
extern Bitmapset *stage_text_parameters(const char *sql);

/*
 * The same statement for a worker without the extension, given its StageParameters.  It
 * means the same whatever standard_conforming_strings is, and uses each parameter as its
 * ParameterUse says.  A row that reaches a pending one raises an error.
 */
extern char *stage_text_for_plain_worker(const char *sql, List *parameters);

/* The number of the parameter if it is that error, else 0. */
extern int stage_text_reached_parameter(const ErrorData *error);

#endif
