/*
 * zone_compare.h
 *	  Lets an index serve a comparison of a timestamptz with a date or a timestamp.
 */
#ifndef JOIN_OPT_STAGE_ZONE_COMPARE_H
#define JOIN_OPT_STAGE_ZONE_COMPARE_H

#include "nodes/params.h"
#include "nodes/primnodes.h"

/*
 * "exact" computes the operator under the user's time zone.  The result has the same
 * value, and is "exact" itself unless the operator is such a comparison.
 */
extern Node *zone_compare_for_indexes(OpExpr *call, Node *exact,
									  ParamListInfo parameters);

#endif
