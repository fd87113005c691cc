/*
 * stock_inputs.c
 *	  Keeps a worker's settings from changing the values that postgres_fdw sends it.
 *
 * The worker parses parameters and written values under its own array_nulls, xmloption
 * and lc_monetary.  The first two are put right for the rest of its transaction.  The
 * third cannot be, since the worker may lack our locale, so the statement is refused.
 * A connection is asked for its settings once, and only if such a value comes along.
 */
#include "postgres.h"

#include "libpq-events.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/text_modes.h"
#include "executor/stock/stock_inputs.h"
#include "remote/borrow.h"
#include "remote/question.h"

/*
 * The answer is a letter that says whether the first two are right, and then an amount.
 */
#define QUESTION_SQL                                                                     \
	"SELECT concat(current_setting('array_nulls') = 'on' "                               \
	"AND current_setting('xmloption') = 'content', " MONEY_SAMPLE_SQL ")"

#define REMEDY_SQL "SET LOCAL array_nulls = on; SET LOCAL xmloption = content"

static int
on_connection_event(PGEventId event, void *information, void *unused)
{
	if (event == PGEVT_CONNDESTROY)
	{
		char *answer = PQinstanceData(((PGEventConnDestroy *) information)->conn,
									  on_connection_event);

		if (answer != NULL)
			pfree(answer);
	}
	return true;
}

static const char *
answer_of(const Worker *worker)
{
	PGconn *conn = borrow_connection(worker);
	Statement question = {worker, QUESTION_SQL};
	char *answer = PQinstanceData(conn, on_connection_event);

	if (answer != NULL)
		return answer;
	question_ask(list_make1(&question));
	wire_require(question.result != NULL && VARSIZE_ANY_EXHDR(question.result) > 0);
	answer = MemoryContextStrdup(TopMemoryContext, text_to_cstring(question.result));
	(void) PQregisterEventProc(conn, on_connection_event, "join_opt inputs", NULL);
	(void) PQsetInstanceData(conn, on_connection_event, answer);
	return answer;
}

static bool
has_any(List *types, bool (*is_wanted)(Oid type))
{
	ListCell *cell;

	foreach (cell, types)
		if (is_wanted(lfirst_oid(cell)))
			return true;
	return false;
}

void
stock_inputs_protect(const Worker *worker, List *types)
{
	Statement remedy = {worker, REMEDY_SQL, FORM_SCRIPT};
	const char *answer;

	if (!has_any(types, text_modes_type_needs_them))
		return;
	answer = answer_of(worker);
	if (has_any(types, text_modes_type_has_money) &&
		strcmp(answer + 1, text_modes_money_sample()) != 0)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot write money to server \"%s\" under its lc_monetary",
				   worker_name(worker)),
			errdetail("It would read the amounts as other amounts."),
			errhint("join_opt.check_cluster() gives the command that sets it right."));
	if (answer[0] != 't')
		round_run(list_make1(&remedy));
}
