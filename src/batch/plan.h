/*
 * plan.h
 *	  Making the plans of batch nodes out of PostgreSQL's finished ones.
 */
#ifndef JOIN_OPT_BATCH_PLAN_H
#define JOIN_OPT_BATCH_PLAN_H

#include "nodes/extensible.h"

typedef struct BatchRewrite
{
	PlannedStmt *stmt;
	int next_node_id;
	bool uses_cache;
} BatchRewrite;

extern const CustomScanMethods batch_scan_methods;
extern const CustomScanMethods batch_project_methods;
extern const CustomScanMethods batch_join_methods;
extern const CustomScanMethods batch_group_methods;
extern const CustomScanMethods batch_sort_methods;
extern const CustomScanMethods batch_window_methods;
extern const CustomScanMethods batch_ordered_methods;
extern const CustomScanMethods batch_feed_methods;
extern const CustomScanMethods batch_range_methods;

/* In place of the number of rows that a LIMIT takes from a sort */
#define BATCH_NO_BOUND 0
#define BATCH_UNKNOWN_BOUND (-1) /* until the plan runs */

/* Each returns the batch node for a plan, or the plan itself if it is not covered. */
extern Plan *batch_plan_scan(BatchRewrite *rewrite, Plan *plan);
extern Plan *batch_plan_project(Plan *plan, Plan *child);
extern Plan *batch_plan_join(BatchRewrite *rewrite, HashJoin *join);
extern Plan *batch_plan_group(BatchRewrite *rewrite, Agg *agg);
extern Plan *batch_plan_sort(Sort *sort, int bound);
extern Plan *batch_plan_window(BatchRewrite *rewrite, WindowAgg *window);
extern Plan *batch_plan_ordered(BatchRewrite *rewrite, Agg *agg);
extern Plan *batch_plan_range(BatchRewrite *rewrite, NestLoop *loop);
extern Plan *batch_plan_keyed_range(BatchRewrite *rewrite, HashJoin *join);

/* A node with the identity, estimates, parameters and expressions of a plan. */
extern CustomScan *batch_plan_create(const Plan *plan, const CustomScanMethods *methods);

/* A node that computes exprs, over OUTER_VAR, from the rows of child for parent. */
extern Plan *batch_plan_input(BatchRewrite *rewrite, const Plan *parent, Plan *child,
							  List *exprs);

/* Whether a batch node can evaluate an expression, early and in any order. */
extern bool batch_plan_supports(Node *expr);

extern List *batch_plan_append_target(List *targetlist, Expr *expr);

/* Appends a child's columns to the scan tuple of a node. */
extern void batch_plan_add_columns(CustomScan *node, Plan *child, int varno);

/* The position of an expression in a list, from zero; it is appended if missing. */
extern int batch_plan_find_expr(List **exprs, Expr *expr);

/* A reference to a column of the scan tuple, from zero, that has an expression's type. */
extern Var *batch_plan_column(int column, Node *expr);

/* A child's column in one spelling, so that equal() finds all uses of it. */
extern Expr *batch_plan_child_column(Var *var);

/* CASE WHEN condition THEN value END */
extern Expr *batch_plan_only_if(Expr *condition, Expr *value);

#endif
