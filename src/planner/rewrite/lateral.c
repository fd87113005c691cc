/*
 * lateral.c
 *	  Leaves of a LATERAL subquery only a shell, which PostgreSQL merges into a join.
 *
 * The subquery keeps its place and its columns, so nothing that reads it has to change.
 * With a LIMIT or a GROUP BY it becomes
 *
 *	  LATERAL (SELECT ... FROM (the rows for all keys) g WHERE g.key = outer.value)
 *
 * With aggregates alone it has a row even where no group matches.  So the groups are left
 * joined just ahead of it, and it becomes a select list that reads them.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "base/compat.h"
#include "planner/rewrite/groups.h"
#include "planner/rewrite/lateral.h"
#include "planner/rewrite/sublinks.h"

typedef struct Rewriter
{
	Query *query;
	List *queries;
	int changes;
} Rewriter;

/* An outer join, as the Vars of a subquery so many levels down name it. */
typedef struct OuterJoin
{
	int index;
	Index level;
} OuterJoin;

static Query *
make_shell(List *targets)
{
	Query *shell = makeNode(Query);

	shell->commandType = CMD_SELECT;
	shell->canSetTag = true;
	shell->targetList = targets;
	shell->jointree = makeFromExpr(NIL, NULL);
	return shell;
}

/* A condition was written for the outer query.  The groups now lie a level below that. */
static bool
move_into_shell(Node *node, void *relation)
{
	Var *column = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_walker(node, move_into_shell, relation);
	if (column->varlevelsup == 0 && column->varno == *(int *) relation)
		column->varnosyn = column->varno = 1;
	else
		column->varlevelsup++;
	return false;
}

static bool
has_only_a_grouping(const Query *subquery)
{
	Query rest = *subquery;

	rest.groupClause = NIL;
	rest.havingQual = NULL;
	return subquery->groupClause != NIL && sublink_is_simple(&rest);
}

static bool
rewrite_in_place(Rewriter *rewriter, RangeTblEntry *entry)
{
	bool is_ranked = groups_can_rank(entry->subquery);
	RangeTblRef *reference = makeNode(RangeTblRef);
	Query *shell = make_shell(NIL);
	Groups groups;
	ListCell *cell;

	if (!(is_ranked || has_only_a_grouping(entry->subquery)) ||
		!groups_start(&groups, entry->subquery, rewriter->queries,
					  list_length(rewriter->query->rtable) + 1, true))
		return false;
	if (is_ranked)
		groups_rank(&groups);
	else
		groups.query->groupClause = list_concat(groups.query->groupClause, groups.keys);
	if (!groups_are_sound(&groups))
		return false;

	foreach (cell, entry->subquery->targetList)
	{
		TargetEntry *target = lfirst(cell);

		if (!target->resjunk)
			shell->targetList =
				lappend(shell->targetList,
						makeTargetEntry((Expr *) makeVarFromTargetEntry(1, target),
										target->resno, target->resname, false));
	}
	IncrementVarSublevelsUp((Node *) groups.query, 1, 1);
	move_into_shell((Node *) groups.conditions, &groups.relation);
	reference->rtindex = 1;
	shell->rtable = list_make1(sublink_make_entry(groups.query));
	shell->jointree = makeFromExpr(list_make1(reference),
								   (Node *) make_ands_explicit(groups.conditions));
	entry->subquery = shell;
	return true;
}

static Bitmapset *
relations_in(Node *tree)
{
	Bitmapset *relations = NULL;
	ListCell *cell;

	if (IsA(tree, RangeTblRef))
		return bms_make_singleton(((RangeTblRef *) tree)->rtindex);
	if (IsA(tree, JoinExpr))
		return bms_add_member(bms_join(relations_in(((JoinExpr *) tree)->larg),
									   relations_in(((JoinExpr *) tree)->rarg)),
							  ((JoinExpr *) tree)->rtindex);
	foreach (cell, castNode(FromExpr, tree)->fromlist)
		relations = bms_join(relations, relations_in(lfirst(cell)));
	return relations;
}

static bool
reads_other_relation(Node *node, void *relations)
{
	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->varlevelsup == 0 &&
			   !bms_is_member(((Var *) node)->varno, relations);
	return expression_tree_walker(node, reads_other_relation, relations);
}

/* Returns the left join that is to take the place of the side, or NULL. */
static JoinExpr *
join_aggregates(Rewriter *rewriter, RangeTblEntry *entry, Node *side)
{
	Query *subquery = entry->subquery;
	List *targets = NIL;
	Groups groups;
	ListCell *cell;

	if (!subquery->hasAggs || !sublink_is_simple(subquery) ||
		!groups_start(&groups, subquery, rewriter->queries,
					  list_length(rewriter->query->rtable) + 1, false) ||
		reads_other_relation((Node *) groups.conditions,
							 bms_add_member(relations_in(side), groups.relation)))
		return NULL;
	groups.query->groupClause = groups.keys;
	foreach (cell, subquery->targetList)
	{
		TargetEntry *target = flatCopyTargetEntry(lfirst(cell));

		target->expr = (Expr *) groups_add_aggregates(&groups, (Node *) target->expr);
		if (target->expr == NULL)
			return NULL;
		targets = lappend(targets, target);
	}
	if (!groups_are_sound(&groups))
		return NULL;
	IncrementVarSublevelsUp((Node *) targets, 1, 0);
	entry->subquery = make_shell(targets);
	return groups_join(&groups, rewriter->query, side);
}

/* Returns the join that is to replace the side ahead of the item, or that side itself. */
static Node *
rewrite_item(Rewriter *rewriter, Node *item, Node *side)
{
	RangeTblEntry *entry =
		IsA(item, RangeTblRef)
			? rt_fetch(((RangeTblRef *) item)->rtindex, rewriter->query->rtable)
			: NULL;
	JoinExpr *join;

	if (entry == NULL || entry->rtekind != RTE_SUBQUERY || !entry->lateral)
		return side;
	rewriter->changes += rewrite_in_place(rewriter, entry);
	join = join_aggregates(rewriter, entry, side);
	rewriter->changes += join != NULL;
	return join != NULL ? (Node *) join : side;
}

static bool
forget_outer_join(Node *node, void *context)
{
	OuterJoin *walk = context;

	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, forget_outer_join,
								 &((OuterJoin){walk->index, walk->level + 1}), 0);
	if (node != NULL && IsA(node, Var) && ((Var *) node)->varlevelsup == walk->level &&
		compat_nulling_joins(node) != NULL)
		*compat_nulling_joins(node) =
			bms_del_member(bms_copy(*compat_nulling_joins(node)), walk->index);
	return expression_tree_walker(node, forget_outer_join, context);
}

/*
 * A shell with one row always matches ON true, and PostgreSQL merges only an inner join.
 */
static void
make_inner_if_same(Rewriter *rewriter, JoinExpr *join)
{
	const Const *condition = (Const *) join->quals;

	if (join->jointype != JOIN_LEFT || condition == NULL || !IsA(condition, Const) ||
		condition->constisnull || !DatumGetBool(condition->constvalue))
		return;
	join->jointype = rt_fetch(join->rtindex, rewriter->query->rtable)->jointype =
		JOIN_INNER;
	query_tree_walker(rewriter->query, forget_outer_join, &((OuterJoin){join->rtindex}),
					  0);
}

static void
rewrite_joins(Rewriter *rewriter, Node *tree)
{
	JoinExpr *join = (JoinExpr *) tree;
	Node *side;

	if (!IsA(tree, JoinExpr))
		return;
	rewrite_joins(rewriter, join->larg);
	rewrite_joins(rewriter, join->rarg);
	if (join->jointype != JOIN_INNER && join->jointype != JOIN_LEFT)
		return;
	side = rewrite_item(rewriter, join->rarg, join->larg);
	if (side != join->larg)
		make_inner_if_same(rewriter, join);
	join->larg = side;
}

int
lateral_rewrite(List *queries)
{
	Rewriter rewriter = {linitial(queries), queries};
	List *items = NIL;
	ListCell *cell;

	foreach (cell, rewriter.query->jointree->fromlist)
	{
		Node *ahead = (Node *) makeFromExpr(items, NULL);
		Node *side = items != NIL ? rewrite_item(&rewriter, lfirst(cell), ahead) : ahead;

		rewrite_joins(&rewriter, lfirst(cell));
		items = lappend(side != ahead ? list_make1(side) : items, lfirst(cell));
	}
	rewriter.query->jointree->fromlist = items;
	return rewriter.changes;
}
