/*
 * group.h
 *	  The nodes that a batch aggregation is made of, and what their plans hold.
 */
#ifndef JOIN_OPT_BATCH_GROUP_H
#define JOIN_OPT_BATCH_GROUP_H

#include "batch/plan.h"

extern const CustomScanMethods batch_distinct_methods;
extern const CustomScanMethods batch_expand_methods;
extern const CustomScanMethods batch_regroup_methods;

/* The items of a BatchExpand's custom_private */
typedef enum ExpandPrivate
{
	EXPAND_KEY_COUNT,
	EXPAND_SETS,
	EXPAND_CONSTANTS
} ExpandPrivate;

/* The items of a BatchRegroup's custom_private, each with an entry for every key */
typedef enum RegroupPrivate
{
	REGROUP_COLUMNS,
	REGROUP_OPERATORS,
	REGROUP_COLLATIONS
} RegroupPrivate;

/* An Agg, and the others in its chain, which have more of its grouping sets. */
extern List *batch_group_chain(const Agg *agg);

/* Whether values of a type can be hashed, to be compared with this operator. */
extern bool batch_group_can_hash(Oid type, Oid equality);

/* Whether batch_plan_group() can take this Agg, if its strategy is not to sort. */
extern bool batch_group_is_covered(const Agg *agg);

/* Whether PostgreSQL's node could need sorted input for this Agg, even if it hashes. */
extern bool batch_group_is_needed(const Agg *agg);

/* Tells a batch aggregation that its input may differ when it is scanned again. */
extern void batch_group_note_sieve(PlanState *node);

/* Lets a batch aggregation at the top of a plan return a group in several parts. */
extern void batch_group_allow_repeats(Plan *top);

/*
 * Makes a grouping of sorted rows hash them instead, and sort its result.  It must be
 * read to the end, and its children must not have been rewritten yet.  Only
 * batch_plan_group() may be able to run the Agg afterwards.
 */
extern Plan *batch_group_avoid_sort(BatchRewrite *rewrite, Plan *plan);

#endif
