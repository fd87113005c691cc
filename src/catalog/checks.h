/*
 * checks.h
 *	  The CHECK constraints that only the coordinator can judge.
 */
#ifndef JOIN_OPT_CATALOG_CHECKS_H
#define JOIN_OPT_CATALOG_CHECKS_H

#include "utils/relcache.h"

/*
 * Returns the name of one, if the relation is a managed table's shard that has any.  New
 * ones are refused, but release 0.1.0 distributed tables with them.
 */
extern const char *catalog_unsteady_check(Relation shard);

#endif
