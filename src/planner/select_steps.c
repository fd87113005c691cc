/*
 * select_steps.c
 *	  Writes the SELECT of a step that computes from other steps.
 *
 * Each input is a subquery, which the worker's planner flattens.  That nesting is what
 * keeps a filter or an expression on the right side of an outer join.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "compat.h"
#include "deparse/sql_text.h"
#include "planner/builder.h"
#include "planner/columns.h"

/* An input, and which of its columns have been asked for so far. */
typedef struct Source
{
	const Candidate *candidate;
	List *offered;
	List *used;
} Source;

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
make_sources(const Candidate *candidate)
{
	List *sources = NIL;
	ListCell *cell;

	foreach (cell, candidate->inputs)
	{
		Source *source = palloc0(sizeof(Source));

		source->candidate = lfirst(cell);
		source->offered = source->candidate->columns;

		/* The input computes the grouping, so GROUP BY and the outputs plainly agree. */
		if (candidate->kind == CANDIDATE_AGGREGATE)
			source->offered = list_concat_copy(candidate->keys, source->offered);
		sources = lappend(sources, source);
	}
	return sources;
}

/* Builds the inputs, and returns the context in which to print their columns. */
static List *
build_inputs(Builder *builder, Step *step, List *sources)
{
	List *relations = NIL;
	ListCell *cell;

	foreach (cell, sources)
	{
		Source *source = lfirst(cell);
		Step *input = builder_build(builder, source->candidate, source->used);

		step->inputs = lappend(step->inputs, input);
		relations =
			lappend(relations, sql_step_relation(input->id, list_length(source->used)));
	}
	return sql_context(relations);
}

static const char *
input_alias(const Step *step, int index)
{
	return sql_step_relation(((Step *) list_nth(step->inputs, index))->id, 0)->aliasname;
}

static const char *
clause(const char *keyword, List *exprs, const char *separator, List *context)
{
	return exprs ? psprintf(" %s %s", keyword, sql_expressions(exprs, separator, context))
				 : "";
}

static void
add_text(Step *step, char *text)
{
	step->sql = lappend(step->sql, makeString(text));
}

static void
finish_join(Step *step, const Candidate *join, List *conditions, List *filters,
			List *context)
{
	const char *on = conditions ? sql_expressions(conditions, " AND ", context) : "true";
	JoinType type = join->join_type;

	if (type == JOIN_SEMI || type == JOIN_ANTI)
	{
		add_text(step, psprintf(") %s WHERE %sEXISTS (SELECT FROM (",
								input_alias(step, 0), type == JOIN_ANTI ? "NOT " : ""));
		add_text(step, psprintf(") %s WHERE %s)%s", input_alias(step, 1), on,
								clause("AND", filters, " AND ", context)));
	}
	else
	{
		add_text(step, psprintf(") %s %sJOIN (", input_alias(step, 0),
								type == JOIN_LEFT	? "LEFT "
								: type == JOIN_FULL ? "FULL "
													: ""));
		add_text(step, psprintf(") %s ON %s%s", input_alias(step, 1), on,
								clause("WHERE", filters, " AND ", context)));
	}
	step->kind = STEP_JOIN;
	step->label = pstrdup(join_labels[type]);
	step->strategy = join->strategy;
	step->reason = decisions_reason(join);
}

static List *
definitions_of(const Candidate *candidate, List *columns)
{
	List *definitions = NIL;
	ListCell *cell;

	if (candidate->definitions == NIL)
		return columns;
	foreach (cell, columns)
		definitions = lappend(definitions,
							  list_nth(candidate->definitions,
									   columns_find(candidate->columns, lfirst(cell))));
	return definitions;
}

Step *
builder_select(Builder *builder, const Candidate *candidate, List *exprs)
{
	Step *step = builder_new_step(builder, STEP_SELECT, candidate);
	List *sources = make_sources(candidate);
	Translator translator = {.resolve = resolve_source_column, .inputs = sources};
	List *outputs =
		builder_translate(builder, &translator, definitions_of(candidate, exprs));
	List *conditions = builder_translate(builder, &translator, candidate->conditions);
	List *filters = builder_translate(builder, &translator, candidate->filters);
	List *keys = builder_translate(builder, &translator, candidate->keys);
	List *context;
	ListCell *cell;

	builder->join_columns =
		columns_add_inputs(builder->join_columns, (Node *) candidate->conditions);
	context = build_inputs(builder, step, sources);
	foreach (cell, outputs)
		lfirst(cell) = sql_expression(lfirst(cell), context);
	add_text(step, psprintf("SELECT %s FROM (", sql_select_list(outputs)));

	if (candidate->kind == CANDIDATE_JOIN)
		finish_join(step, candidate, conditions, filters, context);
	else if (candidate->kind == CANDIDATE_AGGREGATE)
	{
		add_text(step, psprintf(") %s%s", input_alias(step, 0),
								clause("GROUP BY", keys, ", ", context)));
		step->label = "Partial Aggregate";
	}
	else
		add_text(step, psprintf(") %s%s", input_alias(step, 0),
								clause("WHERE", filters, " AND ", context)));
	return step;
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
		add_text(step, step->inputs == NIL ? "(" : ") UNION ALL (");
		step->inputs =
			lappend(step->inputs, builder_build(builder, lfirst(cell), columns));
	}
	add_text(step, ")");
	step->label = "Append";
	return step;
}
