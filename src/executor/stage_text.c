/*
 * stage_text.c
 *	  Writes the SQL of a stage, and finds and rewrites its parameters and literals.
 *
 * The scanner here is small because it reads only SQL that we wrote.  That has no
 * comments and no dollar quotes, a quote within a literal or a name is doubled, and a
 * name with a dollar sign is quoted.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/stage_text.h"

/* Reading this setting, which does not exist, raises an error that names it. */
#define REACHED_SETTING "join_opt.reached_parameter_"

/*
 * Both are true.  The planner evaluates a stable call only for its estimates, and a
 * comparison of rows never.  Unlike a subquery or a volatile call, neither keeps an
 * expression from being a grouping key or a hash key.
 */
#define TRUE_FOR_ESTIMATES "now() IS NOT NULL"
#define TRUE_AT_RUN_TIME "(0, 0) < (0, 1)"

static void
append_step(StringInfo sql, const Run *run, const Step *step, const SqlVariant *variant)
{
	int worker = variant->worker;
	int start = sql->len;
	bool has_no_rows =
		run_step(run, step)->is_empty ||
		(step->kind == STEP_SELECT && !list_member_int(step->workers, worker));
	ListCell *cell;

	check_stack_depth();
	if (step_is_exchange(step) && !run_cuts_at(run, step))
	{
		append_step(sql, run, step_input(step, 0), variant);
		return;
	}
	if (step_is_exchange(step) && variant->read_exchange != NULL)
	{
		appendStringInfoString(sql, variant->read_exchange(step, variant->owner));
		return;
	}
	foreach (cell, run_shards(run, step))
	{
		const ShardSelect *shard = lfirst(cell);

		if (shard->worker == worker)
			appendStringInfo(sql, "%s%s", sql->len > start ? " UNION ALL " : "",
							 variant->stands_in ? shard->stand_in_sql : shard->sql);
	}
	if (sql->len > start)
		return;

	/* Empty inputs would not be enough, since an aggregate yields a row for them. */
	if (has_no_rows)
		appendStringInfoString(sql, "SELECT * FROM (");
	foreach (cell, step->sql)
	{
		if (foreach_current_index(cell) > 0)
			append_step(sql, run, step_input(step, foreach_current_index(cell) - 1),
						variant);
		appendStringInfoString(sql, ((String *) lfirst(cell))->sval);
	}
	if (has_no_rows)
		appendStringInfoString(sql, ") no_rows WHERE false");
}

char *
stage_text_as(const Run *run, const Step *top, const SqlVariant *variant)
{
	StringInfoData sql;

	initStringInfo(&sql);
	append_step(&sql, run, top, variant);
	return sql.data;
}

char *
stage_text(const Run *run, const Step *top, int worker)
{
	return stage_text_as(run, top, &(SqlVariant){worker});
}

/* A token is a literal, a quoted name, a parameter, or what lies between those. */
static const char *
token_end(const char *token)
{
	const char *end = token;

	if (*token == '$')
		return token + 1 + strspn(token + 1, "0123456789");
	if (*token != '\'' && *token != '"')
		return token + strcspn(token, "$'\"");
	while (*end == *token)
	{
		end = strchr(end + 1, *token);
		if (end == NULL)
			elog(ERROR, "the SQL of a stage has an unclosed quote");
		end++;
	}
	return end;
}

static int
parameter_number(const char *token)
{
	return *token == '$' ? (int) strtol(token + 1, NULL, 10) : 0;
}

Bitmapset *
stage_text_parameters(const char *sql)
{
	Bitmapset *numbers = NULL;

	for (const char *token = sql; *token != '\0'; token = token_end(token))
		if (parameter_number(token) > 0)
			numbers = bms_add_member(numbers, parameter_number(token));
	return numbers;
}

static void
append_parameter(StringInfo sql, int number, const StageParameter *parameter)
{
	if (parameter->use == PARAMETER_CONSTANT)
		appendStringInfo(sql, "$%d", number);
	else if (parameter->use == PARAMETER_PENDING)
		appendStringInfo(sql,
						 "(current_setting(CASE WHEN " TRUE_AT_RUN_TIME
						 " THEN '" REACHED_SETTING "%d' END)::%s)",
						 number, parameter->type);
	else
		appendStringInfo(sql, "(CASE WHEN %s THEN $%d END)",
						 parameter->use == PARAMETER_OPAQUE ? TRUE_AT_RUN_TIME
															: TRUE_FOR_ESTIMATES,
						 number);
}

static void
append_escape_string(StringInfo sql, const char *literal, const char *end)
{
	appendStringInfoString(sql, " E");
	for (; literal < end; literal++)
	{
		if (*literal == '\\')
			appendStringInfoChar(sql, '\\');
		appendStringInfoChar(sql, *literal);
	}
}

char *
stage_text_for_plain_worker(const char *sql, List *parameters)
{
	StringInfoData result;
	const char *end;

	initStringInfo(&result);
	for (const char *token = sql; *token != '\0'; token = end)
	{
		int number = parameter_number(token);

		end = token_end(token);
		if (number > 0 && number <= list_length(parameters))
			append_parameter(&result, number, list_nth(parameters, number - 1));
		else if (*token == '\'' && token > sql && token[-1] != 'E' &&
				 memchr(token, '\\', end - token) != NULL)
			append_escape_string(&result, token, end);
		else
			appendBinaryStringInfo(&result, token, (int) (end - token));
	}
	return result.data;
}

int
stage_text_reached_parameter(const ErrorData *error)
{
	const char *name = error->sqlerrcode == ERRCODE_UNDEFINED_OBJECT
						   ? strstr(error->message, REACHED_SETTING)
						   : NULL;

	return name ? (int) strtol(name + strlen(REACHED_SETTING), NULL, 10) : 0;
}
