/*
 * text_columns.h
 *	  Checks a shard's text columns against their declaration.
 */
#ifndef JOIN_OPT_PLANNER_ESTIMATES_TEXT_COLUMNS_H
#define JOIN_OPT_PLANNER_ESTIMATES_TEXT_COLUMNS_H

#include "nodes/pg_list.h"

/*
 * Takes Workers whose tables are shards.  Does each collatable column have the declared
 * type and collation on its worker?  Returns false if that cannot be found out.
 */
extern bool statistics_text_is_as_declared(List *workers);

#endif
