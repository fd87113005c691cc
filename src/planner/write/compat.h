/*
 * compat.h
 *	  How the parse trees of writes differ between the PostgreSQL versions.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_COMPAT_H
#define JOIN_OPT_PLANNER_WRITE_COMPAT_H

#include "optimizer/prep.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "base/compat.h"
#include "write/write_plan.h"

/* 17 added WHEN NOT MATCHED BY SOURCE, and merge_action(). */
#if PG_VERSION_NUM >= 170000
#define compat_match_kind(action) ((action)->matchKind)
#define compat_is_merge_action(node) IsA(node, MergeSupportFunc)
#else
typedef enum MergeMatchKind
{
	MERGE_WHEN_MATCHED,
	MERGE_WHEN_NOT_MATCHED_BY_SOURCE,
	MERGE_WHEN_NOT_MATCHED_BY_TARGET
} MergeMatchKind;

#define compat_match_kind(action)                                                        \
	((action)->matched ? MERGE_WHEN_MATCHED : MERGE_WHEN_NOT_MATCHED_BY_TARGET)
#define compat_is_merge_action(node) false
#endif

/* Removes and returns a MERGE's ON.  Any WHERE that is left is that of a target view. */
static inline Node *
compat_take_merge_condition(Query *merge)
{
#if PG_VERSION_NUM >= 170000
	Node **place = &merge->mergeJoinCondition;
#else
	Node **place = &merge->jointree->quals;
#endif
	Node *condition = *place;

	*place = NULL;
	return condition;
}

/* Since 16 a Var must say that it comes from a padded side of this join. */
static inline Node *
compat_mark_padded(Node *exprs, Node *side, int join)
{
#if PG_VERSION_NUM >= 160000
	return add_nulling_relids(exprs, get_relids_in_jointree(side, true, true),
							  bms_make_singleton(join));
#else
	return exprs;
#endif
}

/*
 * 18 added OLD and NEW to RETURNING, and a node for their use with a view's expression.
 */
#if PG_VERSION_NUM >= 180000
#define compat_returned_kind(var)                                                        \
	((var)->varreturningtype == VAR_RETURNING_OLD	? RETURNED_OLD                       \
	 : (var)->varreturningtype == VAR_RETURNING_NEW ? RETURNED_NEW                       \
													: RETURNED_ATTRIBUTE)
#define compat_is_old_or_new_expression(node) IsA(node, ReturningExpr)
#else
#define compat_returned_kind(var) RETURNED_ATTRIBUTE
#define compat_is_old_or_new_expression(node) false
#endif

/*
 * Appends an entry that reads the table of an INSERT, and asks for no privilege beyond
 * that INSERT's.  Since 16 each entry must ask for something.
 */
static inline void
compat_add_target_entry(Query *query, RangeTblEntry *entry, Oid user)
{
#if PG_VERSION_NUM >= 160000
	RTEPermissionInfo *privileges;

	entry->perminfoindex = 0;
	privileges = addRTEPermissionInfo(&query->rteperminfos, entry);
	privileges->requiredPerms = ACL_INSERT;
	privileges->checkAsUser = user;
#endif
	query->rtable = lappend(query->rtable, entry);
}

#endif
