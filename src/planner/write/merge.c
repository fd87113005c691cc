/*
 * merge.c
 *	  Turns a MERGE's source and ON into a join, and its WHEN clauses into an expression.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_operator.h"

#include "planner/rewrite/sublinks.h"
#include "planner/write/clauses.h"
#include "planner/write/compat.h"
#include "planner/write/merge.h"
#include "planner/write/nest.h"

static CaseExpr *
make_case(Oid type, Oid collation)
{
	CaseExpr *choice = makeNode(CaseExpr);

	choice->casetype = type;
	choice->casecollid = collation;
	choice->defresult = (Expr *) makeNullConst(type, -1, collation);
	choice->location = -1;
	return choice;
}

static void
add_case(CaseExpr *choice, Node *condition, Node *result)
{
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = (Expr *) condition;
	when->result = (Expr *) result;
	when->location = -1;
	choice->args = lappend(choice->args, when);
}

static Node *
action_number(int number)
{
	return (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
							  Int32GetDatum(number), number == 0, true);
}

Node *
merge_choose(Node *action, List *results, Oid type, Oid collation)
{
	CaseExpr *choice = make_case(type, collation);
	ListCell *cell;

	foreach (cell, results)
		if (lfirst(cell) != NULL)
			add_case(choice,
					 (Node *) make_opclause(
						 Int4EqualOperator, BOOLOID, false, (Expr *) copyObject(action),
						 (Expr *) action_number(foreach_current_index(cell) + 1),
						 InvalidOid, InvalidOid),
					 copyObjectImpl(lfirst(cell)));
	return choice->args != NIL ? (Node *) choice : (Node *) choice->defresult;
}

/* Yields the first action of this kind whose condition holds. */
static Node *
first_action(const Query *merge, MergeMatchKind kind)
{
	CaseExpr *choice = make_case(INT4OID, InvalidOid);
	int number = 0;
	ListCell *cell;

	foreach (cell, merge->mergeActionList)
	{
		MergeAction *clause = lfirst(cell);
		bool does_something = clause->commandType != CMD_NOTHING;

		number += does_something;
		if (compat_match_kind(clause) == kind)
			add_case(choice, clause->qual ? clause->qual : makeBoolConst(true, false),
					 action_number(does_something ? number : 0));
	}
	return choice->args != NIL ? (Node *) choice : action_number(0);
}

static bool
has_action(const Query *merge, MergeMatchKind kind)
{
	ListCell *cell;

	foreach (cell, clauses_of(merge))
		if (compat_match_kind(lfirst_node(MergeAction, cell)) == kind)
			return true;
	return false;
}

static Node *
is_null(Var *column)
{
	NullTest *test = makeNode(NullTest);

	test->arg = (Expr *) column;
	test->nulltesttype = IS_NULL;
	test->location = -1;
	return (Node *) test;
}

static Node *
reference_to(int relation)
{
	RangeTblRef *reference = makeNode(RangeTblRef);

	reference->rtindex = relation;
	return (Node *) reference;
}

/*
 * Any column of the source may be NULL, so it gets one that is not, unless it is padded.
 */
static Var *
add_presence(Query *merge, Node **source)
{
	Query *presence = makeNode(Query);
	TargetEntry *column =
		append_output(presence, makeBoolConst(true, false), "is_present", false);

	presence->commandType = CMD_SELECT;
	presence->jointree = makeFromExpr(NIL, NULL);
	merge->rtable = lappend(merge->rtable, sublink_make_entry(presence));
	*source = (Node *) makeFromExpr(
		list_make2(*source, reference_to(list_length(merge->rtable))), NULL);
	return makeVarFromTargetEntry(list_length(merge->rtable), column);
}

Node *
merge_as_join(Query *merge, List **exprs)
{
	bool pads_target = has_action(merge, MERGE_WHEN_NOT_MATCHED_BY_TARGET);
	bool pads_source = has_action(merge, MERGE_WHEN_NOT_MATCHED_BY_SOURCE);
	CaseExpr *choice = make_case(INT4OID, InvalidOid);
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	JoinExpr *join = makeNode(JoinExpr);
	Node *all;

	join->quals = compat_take_merge_condition(merge);
	join->larg = (Node *) makeFromExpr(list_make1(reference_to(merge->resultRelation)),
									   merge->jointree->quals);
	join->rarg = linitial(merge->jointree->fromlist);
	join->jointype = pads_target ? (pads_source ? JOIN_FULL : JOIN_RIGHT)
								 : (pads_source ? JOIN_LEFT : JOIN_INNER);

	if (pads_target)
		add_case(choice,
				 is_null(makeVar(merge->resultRelation, SelfItemPointerAttributeNumber,
								 TIDOID, -1, InvalidOid, 0)),
				 first_action(merge, MERGE_WHEN_NOT_MATCHED_BY_TARGET));
	if (pads_source)
		add_case(choice, is_null(add_presence(merge, &join->rarg)),
				 first_action(merge, MERGE_WHEN_NOT_MATCHED_BY_SOURCE));
	add_case(choice, makeBoolConst(true, false), first_action(merge, MERGE_WHEN_MATCHED));

	entry->rtekind = RTE_JOIN;
	entry->jointype = join->jointype;
	entry->eref = makeAlias("merge", NIL);
	merge->rtable = lappend(merge->rtable, entry);
	join->rtindex = list_length(merge->rtable);
	merge->jointree = makeFromExpr(list_make1(join), NULL);

	all = (Node *) list_make2(choice, *exprs);
	if (pads_target)
		all = compat_mark_padded(all, join->larg, join->rtindex);
	if (pads_source)
		all = compat_mark_padded(all, join->rarg, join->rtindex);
	*exprs = lsecond((List *) all);
	return linitial((List *) all);
}
