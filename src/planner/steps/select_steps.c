/*
 * select_steps.c
 *	  Writes the SELECT of a step that computes from other steps.
 *
 * Each input is a subquery, which the worker's planner flattens.  That nesting is what
 * keeps a filter or an expression on the right side of an outer join.  The input also
 * computes whatever is grouped or sorted by, so those clauses name bare columns.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "base/compat.h"
#include "base/names.h"
#include "deparse/sql_text.h"
#include "planner/core/candidate.h"
#include "planner/core/columns.h"
#include "planner/core/gathering.h"
#include "planner/core/placement.h"
#include "planner/steps/builder.h"
#include "planner/steps/join_reason.h"
#include "planner/steps/join_steps.h"
#include "planner/steps/levels.h"
#include "planner/steps/select_steps.h"

/* An input, and which of its columns have been asked for so far. */
typedef struct Source
{
	const Candidate *candidate;
	List *offered;
	List *used;
} Source;

/* A candidate's expressions, translated. */
typedef struct Select
{
	const Candidate *candidate;
	Step *step;
	List *outputs;
	List *conditions;
	List *filters;
	List *keys;
	List *order;
	List *bounds; /* LIMIT and OFFSET, or a frame's two offsets; each may be NULL */
	List *calls;  /* of an expansion */
	List *context;
	bool has_aggregate;
} Select;

static const char *const join_labels[] = {
	[JOIN_INNER] = "Inner Join", [JOIN_LEFT] = "Left Join", [JOIN_FULL] = "Full Join",
	[JOIN_SEMI] = "Semi Join",	 [JOIN_ANTI] = "Anti Join",
};

static Var *
resolve_source_column(Node *expr, void *sources)
{
	ListCell *cell;

	foreach (cell, (List *) sources)
	{
		Source *source = lfirst(cell);
		int position = columns_find(source->offered, expr);

		if (position < 0)
			continue;
		position = columns_add(&source->used, list_nth(source->offered, position));
		return makeVar(foreach_current_index(cell) + 1, (AttrNumber) (position + 1),
					   InvalidOid, -1, InvalidOid, 0);
	}
	return NULL;
}

static List *
order_exprs(const Candidate *candidate)
{
	List *exprs = NIL;
	ListCell *cell;

	foreach (cell, candidate->order)
		exprs = lappend(exprs, ((SortKey *) lfirst(cell))->expr);
	return exprs;
}

static List *
make_sources(const Candidate *candidate)
{
	List *sources = NIL;
	ListCell *cell;

	foreach (cell, candidate->inputs)
	{
		Source *source = palloc0(sizeof(Source));

		source->candidate = lfirst(cell);
		source->offered =
			list_concat(list_concat(order_exprs(candidate), candidate->keys),
						source->candidate->columns);

		/* A CTE's blocks and a step that compares whole rows yield all their columns. */
		if (source->candidate->kind == CANDIDATE_SHARED ||
			candidate_compares_rows(source->candidate))
			source->used = list_copy(source->candidate->columns);
		sources = lappend(sources, source);
	}
	if (candidate->kind == CANDIDATE_EXPAND)
	{
		Source *source = palloc0(sizeof(Source));

		source->offered = source->used = candidate->expansion->columns;
		sources = lappend(sources, source);
	}
	return sources;
}

static Alias *
function_relation(const Select *select)
{
	Alias *relation = sql_step_relation(
		select->step->id, list_length(select->candidate->expansion->columns));

	relation->aliasname[0] = ALIAS_FUNCTION;
	return relation;
}

/* Builds the inputs, and returns the context in which to print their columns. */
static List *
build_inputs(Builder *builder, const Select *select, List *sources)
{
	const Candidate *candidate = select->candidate;
	List *columns[2] = {((Source *) linitial(sources))->used,
						((Source *) llast(sources))->used};
	Step *step = select->step;
	List *relations = NIL;
	ListCell *cell;

	if (candidate->kind == CANDIDATE_JOIN)
		builder_join_inputs(builder, step, candidate, columns);
	else
		step->inputs = list_make1(
			builder_input(builder, candidate, linitial(candidate->inputs), columns[0]));
	foreach (cell, step->inputs)
		relations =
			lappend(relations,
					sql_step_relation(((Step *) lfirst(cell))->id,
									  list_length(columns[foreach_current_index(cell)])));

	/* The calls have no step, and go by the number of the one that makes them. */
	if (candidate->kind == CANDIDATE_EXPAND)
		relations = lappend(relations, function_relation(select));
	return sql_context(relations);
}

/* $n IS NULL OR key = ANY ($n) */
static Node *
lookup_filter(Builder *builder, Translator *translator, const Candidate *candidate)
{
	const JoinKey *key = candidate->lookup;
	Expr *value = key->sides[candidate->lookup_side];
	ScalarArrayOpExpr *among = makeNode(ScalarArrayOpExpr);
	NullTest *unknown = makeNode(NullTest);
	Param *keys = makeNode(Param);

	keys->paramkind = PARAM_EXTERN;
	keys->paramid = builder->lookup_parameter;
	keys->paramtype = exprType(list_nth(builder->parameters, keys->paramid - 1));
	keys->paramtypmod = -1;
	unknown->arg = (Expr *) keys;
	unknown->nulltesttype = IS_NULL;
	among->opno = candidate->lookup_side == key->left_side ? key->operator
		: get_commutator(key->operator);
	among->useOr = true;
	among->args =
		lappend(builder_translate(builder, translator, list_make1(value)), keys);
	return (Node *) make_orclause(list_make2(unknown, among));
}

static const char *
alias(const Select *select, int index)
{
	return sql_step_relation(((Step *) list_nth(select->step->inputs, index))->id, 0)
		->aliasname;
}

static const char *
clause(const Select *select, const char *keyword, List *exprs, const char *separator)
{
	if (exprs == NIL || linitial(exprs) == NULL)
		return "";
	return psprintf(" %s %s", keyword,
					sql_expressions(exprs, separator, select->context));
}

static void
add_text(Step *step, char *text)
{
	step->sql = lappend(step->sql, makeString(text));
}

static void
finish_join(const Select *select)
{
	const char *on = select->conditions
						 ? sql_expressions(select->conditions, " AND ", select->context)
						 : "true";
	JoinType type = select->candidate->join_type;
	Step *step = select->step;

	if (!join_shows(type, 1))
	{
		add_text(step, psprintf(") %s WHERE %sEXISTS (SELECT FROM (", alias(select, 0),
								type == JOIN_ANTI ? "NOT " : ""));
		add_text(step, psprintf(") %s WHERE %s)%s", alias(select, 1), on,
								clause(select, "AND", select->filters, " AND ")));
	}
	else
	{
		add_text(step, psprintf(") %s %sJOIN (", alias(select, 0),
								type == JOIN_LEFT	? "LEFT "
								: type == JOIN_FULL ? "FULL "
													: ""));
		add_text(step, psprintf(") %s ON %s%s", alias(select, 1), on,
								clause(select, "WHERE", select->filters, " AND ")));
	}

	step->description.label = pstrdup(join_labels[type]);

	step->description.reason = join_reason(select->candidate);
}

static const char *
group_by(const Select *select)
{
	StringInfoData sets;
	ListCell *set;

	/*
	 * GROUP BY () rules out a parallel plan, so we write it only where no aggregate is
	 * left to make the rows into one group.
	 */
	if (select->candidate->grouping_sets == NIL)
		return select->keys || select->has_aggregate
				   ? clause(select, "GROUP BY", select->keys, ", ")
				   : " GROUP BY ()";

	initStringInfo(&sets);
	foreach (set, select->candidate->grouping_sets)
	{
		List *keys = NIL;
		ListCell *position;

		foreach (position, (List *) lfirst(set))
			keys = lappend(keys, list_nth(select->keys, lfirst_int(position)));
		appendStringInfo(&sets, "%s(%s)", sets.len > 0 ? ", " : "",
						 sql_expressions(keys, ", ", select->context));
	}
	return psprintf(" GROUP BY GROUPING SETS (%s)", sets.data);
}

/* Writes an ORDER BY of the leading columns, in any direction, and then the sort keys. */
static const char *
order_by(const Select *select, List *leading)
{
	StringInfoData sql;
	ListCell *expr;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, clause(select, "ORDER BY", leading, ", "));
	forboth (expr, select->order, cell, select->candidate->order)
	{
		SortKey *key = lfirst(cell);

		appendStringInfo(
			&sql, "%s%s%s%s NULLS %s", sql.len > 0 ? ", " : " ORDER BY ",
			sql_expression(lfirst(expr), select->context),
			OidIsValid(key->collation)
				? psprintf(" COLLATE %s", generate_collation_name(key->collation))
				: "",
			key->descending ? " DESC" : "", key->nulls_first ? "FIRST" : "LAST");
	}
	return sql.data;
}

static char *
output_sql(const Select *select, Node *output)
{
	const WindowClause *window = select->candidate->window;
	char *offsets[2];

	if (window == NULL || IsA(output, Var))
		return sql_expression(output, select->context);
	for (int i = 0; i < 2; i++)
		offsets[i] = sql_expression(list_nth(select->bounds, i), select->context);
	return sql_window_function(
		output,
		psprintf("%s%s%s", clause(select, "PARTITION BY", select->keys, ", "),
				 order_by(select, NIL),
				 sql_window_frame(window->frameOptions, offsets[0], offsets[1])),
		select->context);
}

static char *
label_of_sort(const Candidate *sort)
{
	if (sort->keys != NIL)
		return "Distinct On";
	if (sort->is_prefix)
		return "First Rows";
	if (sort->limit != NULL)
		return sort->order != NIL ? "Top Rows" : "Limit";
	return sort->order != NIL ? "Sort" : sort->is_barrier ? "Security Barrier" : NULL;
}

static const char *
join_to_calls(const Select *select)
{
	const Candidate *candidate = select->candidate;
	Alias *relation = function_relation(select);
	StringInfoData columns;
	ListCell *cell;

	initStringInfo(&columns);
	foreach (cell, relation->colnames)
		appendStringInfo(&columns, "%s%s", columns.len > 0 ? ", " : "",
						 strVal(lfirst(cell)));
	return psprintf(" %sJOIN ROWS FROM (%s)%s %s(%s) ON %s%s",
					candidate->join_type == JOIN_LEFT ? "LEFT " : "",
					sql_expressions(select->calls, ", ", select->context),
					candidate->expansion->has_ordinality ? " WITH ORDINALITY" : "",
					relation->aliasname, columns.data,
					select->conditions
						? sql_expressions(select->conditions, " AND ", select->context)
						: "true",
					clause(select, "WHERE", select->filters, " AND "));
}

/* Both steps of a prefix share the parameter.  The upper one reads the exchange. */
static const char *
fetch_prefix(Builder *builder, const Select *select)
{
	FirstRows *first = &builder->plan->first_rows;
	const Step *input = linitial(select->step->inputs);

	if (first->prefix_parameter == 0)
		first->prefix_parameter = builder_add_parameter(
			builder,
			(Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
							   Int64GetDatum((int64) builder->gathering->prefix_rows),
							   false, FLOAT8PASSBYVAL));
	if (select->candidate->prefixed_table != NULL)
	{
		while (!step_is_exchange(input))
			input = step_input(input, 0);
		first->prefix_exchange = input->id;
	}
	return psprintf(" FETCH FIRST ($%d) ROWS %s", first->prefix_parameter,
					select->candidate->with_ties ? "WITH TIES" : "ONLY");
}

/* What follows the FROM list of a step with one input. */
static const char *
finish_single(const Select *select)
{
	const Candidate *candidate = select->candidate;

	switch (candidate->kind)
	{
		case CANDIDATE_AGGREGATE:
			select->step->description.label =
				candidate->is_partial ? "Partial Aggregate" : "Aggregate";
			select->step->as.select.is_partial = candidate->is_partial;
			select->step->as.select.always_has_row =
				!candidate->is_partial &&
				(candidate->keys == NIL || candidate->grouping_sets != NIL);
			return group_by(select);
		case CANDIDATE_EXPAND:
			select->step->description.label = "Lateral Function";
			return join_to_calls(select);
		case CANDIDATE_WINDOW:
			select->step->description.label = "Window";
			return "";
		case CANDIDATE_SORT:
			select->step->description.label = label_of_sort(candidate);
			return psprintf(
				"%s%s%s", order_by(select, select->keys),
				clause(select, "LIMIT", list_make1(linitial(select->bounds)), ""),
				clause(select, "OFFSET", list_make1(lsecond(select->bounds)), ""));
		default:
			select->step->description.label = candidate->lookup ? "Lookup" : NULL;
			return clause(select, "WHERE", select->filters, " AND ");
	}
}

/*
 * A condition that reads no row is a bare parameter, which the executor can test first.
 */
static void
add_gates(Step *step, List *conditions)
{
	ListCell *cell;

	foreach (cell, conditions)
		if (IsA(lfirst(cell), Param))
			step->gates = lappend_int(step->gates, lfirst_node(Param, cell)->paramid);
}

Step *
builder_select(Builder *builder, const Candidate *candidate, List *exprs)
{
	Select select = {candidate, builder_new_step(builder, STEP_SELECT, candidate)};
	List *sources = make_sources(candidate);
	Translator translator = {.resolve = resolve_source_column, .inputs = sources};
	const WindowClause *window = candidate->window;
	const char *distinct = "";
	ListCell *cell;

	select.outputs =
		builder_translate(builder, &translator, candidate_definitions(candidate, exprs));
	select.has_aggregate = contain_agg_clause((Node *) select.outputs);
	select.conditions = builder_translate(builder, &translator, candidate->conditions);
	select.filters = builder_translate(builder, &translator, candidate->filters);
	select.keys = builder_translate(builder, &translator, candidate->keys);
	select.order = builder_translate(builder, &translator, order_exprs(candidate));
	foreach (cell, candidate->expansion ? candidate->expansion->calls : NIL)
		select.calls = lappend(
			select.calls, builder_translate_call(builder, &translator, lfirst(cell)));
	if (candidate->lookup != NULL)
		select.filters = list_make1(lookup_filter(builder, &translator, candidate));

	if (candidate->kind == CANDIDATE_JOIN && !join_preserves(candidate->join_type, 0))
		add_gates(select.step, select.conditions);
	add_gates(select.step, select.filters);

	/*
	 * A frame's offsets and a LIMIT may name no column, not even one that happens to hold
	 * the same constant.
	 */
	translator.inputs = NIL;
	select.bounds =
		builder_translate(builder, &translator,
						  window ? list_make2(window->startOffset, window->endOffset)
								 : list_make2(candidate->limit, candidate->offset));

	builder->join_columns =
		columns_add_inputs(builder->join_columns, (Node *) candidate->conditions);
	select.context = build_inputs(builder, &select, sources);
	foreach (cell, select.outputs)
		lfirst(cell) = output_sql(&select, lfirst(cell));
	if (candidate->kind == CANDIDATE_SORT && select.keys != NIL)
		distinct = psprintf("DISTINCT ON (%s) ",
							sql_expressions(select.keys, ", ", select.context));
	add_text(
		select.step,
		psprintf("SELECT %s%s FROM (", distinct,
				 select.outputs || !*distinct ? sql_select_list(select.outputs) : "1"));

	if (candidate->kind == CANDIDATE_JOIN)
		finish_join(&select);
	else
		add_text(select.step,
				 psprintf(") %s%s%s", alias(&select, 0), finish_single(&select),
						  candidate->is_prefix ? fetch_prefix(builder, &select) : ""));
	return select.step;
}

Step *
builder_append(Builder *builder, const Candidate *candidate, List *columns)
{
	Step *step = builder_new_step(builder, STEP_SELECT, candidate);
	ListCell *cell;

	/* An exchange always has a column, and the branches must agree. */
	if (columns == NIL)
		columns = list_make1(makeBoolConst(true, false));
	builder_estimate(builder, step, candidate, columns);
	foreach (cell, candidate->inputs)
	{
		add_text(step,
				 step->inputs == NIL ? "(" : psprintf(") %s (", candidate->set_operator));
		step->inputs = lappend(step->inputs,
							   builder_input(builder, candidate, lfirst(cell), columns));
	}
	add_text(step, ")");
	step->description.label = "Append";
	if (candidate_compares_rows(candidate))
	{
		step->description.label = "Set Operation";
		step->description.detail = pstrdup(candidate->set_operator);
	}
	return step;
}
