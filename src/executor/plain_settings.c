/*
 * plain_settings.c
 *	  Changes those settings of a plain worker that would disturb a stage.
 *
 * The worker's views and policies see such a change too.  So it is made only if the
 * statement needs it, and is taken back when the statement ends; after an error, the
 * rollback does that.  Most workers need none, and so no further round.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/text_modes.h"
#include "executor/plain_settings.h"

typedef struct Setting
{
	const char *name;
	const char *value;
	bool (*is_needed)(const PlainStage *stage, const Statement *statement);
} Setting;

static bool
has_null_element(const char *text)
{
	return strstr(text, "{NULL") != NULL || strstr(text, ",NULL") != NULL;
}

static bool
sends_null_element(const PlainStage *stage, const Statement *statement)
{
	ListCell *cell;

	foreach (cell, statement->arguments)
		if (lfirst(cell) != NULL && has_null_element(text_to_cstring(lfirst(cell))))
			return true;

	/* A stage that has arrays may also read them from the text of a shard's column. */
	return has_null_element(statement->sql) || strstr(stage->request.sql, "[]") != NULL;
}

/* Money within a composite is only text to a stage, so the result's types count too. */
static bool
moves_money(const PlainStage *stage, const Statement *statement)
{
	TupleDesc result = stage->run->state->gathered_columns;
	ListCell *cell;

	for (int i = 0; i < result->natts; i++)
		if (text_modes_type_has_money(TupleDescAttr(result, i)->atttypid))
			return true;
	foreach (cell, step_exchange(stage->exchange)->column_types)
		if (text_modes_type_has_money(lfirst_int(cell)))
			return true;
	return strstr(statement->sql, "::money") != NULL;
}

/* A worker's statement_timeout must never bound a stage; stage/stage.c says why. */
static bool
always(const PlainStage *stage, const Statement *statement)
{
	return true;
}

static const Setting settings[] = {
	{"array_nulls", "on", sends_null_element},
	{"lc_monetary", "C", moves_money},
	{"statement_timeout", "0", always},
};

char *
plain_settings_question(void)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "concat_ws('|'");
	for (size_t i = 0; i < lengthof(settings); i++)
		appendStringInfo(&sql, ", current_setting('%s')", settings[i].name);
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

void
plain_settings_note(PlainStage *stage, char *answer)
{
	while (answer != NULL)
		stage->own_settings = lappend(stage->own_settings, strsep(&answer, "|"));
	wire_require(list_length(stage->own_settings) == lengthof(settings));
}

void
plain_settings_choose(PlainStage *stage, const Statement *statement)
{
	for (int i = 0; i < (int) lengthof(settings); i++)
		if (strcmp(list_nth(stage->own_settings, i), settings[i].value) != 0 &&
			settings[i].is_needed(stage, statement))
			stage->changed_settings = bms_add_member(stage->changed_settings, i);
}

void
plain_settings_switch(List *stages, bool back)
{
	List *statements = NIL;
	ListCell *cell;

	foreach (cell, stages)
	{
		const PlainStage *stage = lfirst(cell);
		Statement *statement;
		StringInfoData sql;

		if (stage->changed_settings == NULL)
			continue;
		statement = palloc0(sizeof(Statement));
		statement->worker = run_worker(stage->run, stage->worker);
		initStringInfo(&sql);
		appendStringInfoString(&sql, "SELECT NULL");
		foreach_member (i, stage->changed_settings)
			appendStringInfo(&sql, ", set_config('%s', %s, true)", settings[i].name,
							 quote_literal_cstr(back ? list_nth(stage->own_settings, i)
													 : settings[i].value));
		statement->sql = sql.data;
		statements = lappend(statements, statement);
	}
	round_run(statements);
}
