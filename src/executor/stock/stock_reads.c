/*
 * stock_reads.c
 *	  Keeps settings from changing the values that postgres_fdw fetches from a worker.
 *
 * postgres_fdw has the worker print a value under the worker's settings, and parses it
 * under the session's.  So array_nulls can turn a NULL into a string, xmloption can
 * refuse a value, and lc_monetary can move the decimal point.  When the executor has
 * started, the input functions of such columns are wrapped in one that sets those three
 * right.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/xml.h"

#include "catalog/workers.h"
#include "base/compat.h"
#include "base/text_modes.h"
#include "executor/stock/stock_values.h"
#include "remote/borrow.h"
#include "remote/control.h"
#include "remote/question.h"

/* Two locales that print the sample alike are alike, and only one need exist here. */
#define MONEY_SQL                                                                        \
	"SELECT concat(current_setting('lc_monetary'), '|', " MONEY_SAMPLE_SQL ")"

typedef struct WrappedInput
{
	FmgrInfo input;
	const Statement *money_question; /* NULL if the type has no money */
	const char *money_locale;
} WrappedInput;

typedef struct Wrapping
{
	List *inputs;
	List *money_questions;
} Wrapping;

static Datum
parse_value(PG_FUNCTION_ARGS)
{
	WrappedInput *wrapped = fcinfo->flinfo->fn_extra;
	bool has_other_money = wrapped->money_locale != NULL &&
						   strcmp(wrapped->money_locale, locale_monetary) != 0;
	bool differs = has_other_money || !Array_nulls || xmloption != XMLOPTION_CONTENT;
	int modes = differs ? text_modes_set(MODE_ARRAY_NULLS | MODE_XML) : 0;
	Datum value;

	if (has_other_money)
		text_modes_use_money_of(wrapped->money_locale);
	value = InputFunctionCall(&wrapped->input, PG_GETARG_CSTRING(0), PG_GETARG_OID(1),
							  PG_GETARG_INT32(2));
	if (differs)
		AtEOXact_GUC(true, modes);
	fcinfo->isnull = PG_GETARG_CSTRING(0) == NULL;
	return value;
}

static const Statement *
money_question(Wrapping *wrapping, const ForeignScanState *scan)
{
	Worker *worker = palloc(sizeof(Worker));
	Statement *question = palloc0(sizeof(Statement));
	ListCell *cell;

	*worker = control_worker_of_scan(scan);
	foreach (cell, wrapping->money_questions)
	{
		const Worker *asked = ((Statement *) lfirst(cell))->worker;

		if (asked->server == worker->server && asked->user == worker->user)
			return lfirst(cell);
	}
	*question = (Statement){worker, MONEY_SQL};
	wrapping->money_questions = lappend(wrapping->money_questions, question);
	return question;
}

static void
wrap_scan(Wrapping *wrapping, const ForeignScanState *scan)
{
	List *columns;
	AttInMetadata *parser = borrow_row_parser(scan, &columns);
	ListCell *cell;

	foreach (cell, columns)
	{
		int column = lfirst_int(cell) - 1;
		WrappedInput *wrapped;
		Oid type;

		/* A system column has no input function, and a subplan may be met twice. */
		if (column < 0 || parser->attinfuncs[column].fn_addr == parse_value)
			continue;
		type = TupleDescAttr(parser->tupdesc, column)->atttypid;
		if (!text_modes_type_needs_them(type))
			continue;
		wrapped = palloc(sizeof(WrappedInput));
		*wrapped = (WrappedInput){parser->attinfuncs[column]};
		if (text_modes_type_has_money(type))
			wrapped->money_question = money_question(wrapping, scan);
		parser->attinfuncs[column].fn_addr = parse_value;
		parser->attinfuncs[column].fn_extra = wrapped;
		wrapping->inputs = lappend(wrapping->inputs, wrapped);
	}
}

static bool
wrap_scans(PlanState *node, void *wrapping)
{
	const ForeignScan *plan = (ForeignScan *) node->plan;

	if (IsA(node, ForeignScanState) && plan->operation == CMD_SELECT &&
		catalog_is_worker(plan->fs_server) && control_is_postgres_fdw(plan->fs_server))
		wrap_scan(wrapping, (ForeignScanState *) node);
	return planstate_tree_walker(node, wrap_scans, wrapping);
}

/* Returns the locale under which to read what that worker prints. */
static const char *
choose_money_locale(const Statement *question)
{
	char *sample;
	const char *locale;

	wire_require(question->result != NULL);
	sample = text_to_cstring(question->result);
	locale = strsep(&sample, "|");
	wire_require(sample != NULL);
	return strcmp(sample, text_modes_money_sample()) == 0 ? pstrdup(locale_monetary)
														  : locale;
}

void
stock_values_protect_reads(QueryDesc *query)
{
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	Wrapping wrapping = {0};
	ListCell *cell;

	(void) wrap_scans(query->planstate, &wrapping);
	question_ask(wrapping.money_questions);
	foreach (cell, wrapping.inputs)
	{
		WrappedInput *wrapped = lfirst(cell);

		if (wrapped->money_question != NULL)
			wrapped->money_locale = choose_money_locale(wrapped->money_question);
	}
	MemoryContextSwitchTo(caller);
}
