/*
 * translate.h
 *	  Rewrites a planner expression as the one that a worker is to evaluate.
 *
 * The same code decides whether an expression can be shipped and produces what is
 * shipped, so the two cannot disagree.
 */
#ifndef JOIN_OPT_TRANSLATE_H
#define JOIN_OPT_TRANSLATE_H

#include "nodes/primnodes.h"

#include "base/reason.h"
#include "deparse/shippable.h"

/*
 * If the expression is a column of the inputs, returns the Var for it, of any type;
 * else NULL.
 */
typedef Var *(*ColumnResolver)(Node *expr, void *inputs);

/* The resolver for a filter on one table, whose columns stand for themselves. */
extern Var *translate_own_column(Node *expr, void *unused);

typedef struct Translator
{
	ColumnResolver resolve;
	void *inputs;

	/* Leaves the types and collations of columns to the shard, as postgres_fdw does. */
	bool as_stock;

	/* The SQL is for a statement that changes a shard, which can have no traits. */
	bool is_change;

	List *parameters;	   /* expressions for the coordinator to evaluate: $1, $2, ... */
	Needs needs;		   /* accumulates */
	const Reason *problem; /* the first thing that cannot be shipped */
} Translator;

/* Translates a value that the workers only carry.  Its type becomes type_on_worker(). */
extern Node *translate_value(Translator *translator, Node *expr);

/* Translates a value that the workers compute with.  It keeps its type. */
extern Node *translate_operand(Translator *translator, Node *expr);

/* Translates a call in a FROM list, which may return a set. */
extern Node *translate_table_function(Translator *translator, FuncExpr *call);

/* Does it depend on no row, so that the coordinator can evaluate it up front? */
extern bool expr_is_row_independent(Node *expr);

extern Node *expr_as_text(Node *expr);
extern Node *expr_converted_as_text(Node *value, Oid type);

/*
 * Converts an enum to its label, by which the workers compare it.  Other keys stay as
 * is.
 */
extern Expr *expr_as_key(Expr *expr);

/* Makes translate_value() keep an extension's type, by which the key is hashed. */
extern Node *expr_as_routing_key(Node *expr);

/* Returns the type of what translate_value() makes of the expression. */
extern Oid expr_type_on_worker(Node *expr);

/*
 * Notes the first problem.  It returns the node only so that the walk can finish: the
 * result of a translation that has a problem is never used.
 */
extern Node *translate_refuse(Translator *translator, Node *node, const Reason *problem);

#endif
