/*
 * transaction.c
 *	  Lets the functions in SQL use postgres_fdw's connections, and so the user's
 *	  transaction.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "admin/ddl.h"
#include "base/compat.h"
#include "commit/commit.h"
#include "commit/victim.h"
#include "remote/borrow.h"
#include "remote/round.h"
#include "write/as_of.h"

PG_FUNCTION_INFO_V1(join_opt_in_transaction);
PG_FUNCTION_INFO_V1(join_opt_restart);
PG_FUNCTION_INFO_V1(join_opt_has_written);

/* Returns a statement without text for each of the shards in the second argument. */
static List *
statements_of(FunctionCallInfo fcinfo)
{
	List *statements = NIL;
	Datum *shards;
	int count;

	admin_require_superuser("use another role's connection");
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), REGCLASSOID, sizeof(Oid), true,
					  TYPALIGN_INT, &shards, NULL, &count);
	for (int i = 0; i < count; i++)
	{
		Statement *statement = palloc(sizeof(Statement));
		Worker *worker = palloc(sizeof(Worker));
		Oid shard = DatumGetObjectId(shards[i]);

		*worker = (Worker){GetForeignTable(shard)->serverid, PG_GETARG_OID(0), shard};
		*statement = (Statement){worker, .form = FORM_SCRIPT, .naming = NAME_AS_CONTEXT};
		statements = lappend(statements, statement);
	}
	return statements;
}

/*
 * To the user, an error is one of the command that was typed, and not of our functions.
 */
static void
run_without_context(List *statements)
{
	ErrorContextCallback *context = error_context_stack;
	ErrorContextCallback frame;

	error_context_stack = NULL;
	victim_enter(&frame);
	commit_check_writers();
	if (statements != NIL)
		round_run(statements);
	error_context_stack = context;
}

/*
 * _in_transaction(role oid, shards regclass[], statements text[], writes boolean)
 * returns text[]; all run at once
 */
Datum
join_opt_in_transaction(PG_FUNCTION_ARGS)
{
	ArrayBuildState *results = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	List *statements = statements_of(fcinfo);
	Datum *texts;
	int count;
	ListCell *cell;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(2), TEXTOID, -1, false, TYPALIGN_INT, &texts,
					  NULL, &count);
	if (count != list_length(statements))
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				errmsg("each shard needs one statement"));
	foreach (cell, statements)
	{
		Statement *statement = lfirst(cell);

		statement->sql = TextDatumGetCString(texts[foreach_current_index(cell)]);
		if (PG_GETARG_BOOL(3))
		{
			(void) borrow_connection(statement->worker);
			participant_will_write(as_of_join(statement->worker, NULL));
		}
	}
	run_without_context(statements);
	foreach (cell, statements)
	{
		text *result = ((Statement *) lfirst(cell))->result;

		accumArrayResult(results, PointerGetDatum(result), result == NULL, TEXTOID,
						 CurrentMemoryContext);
	}
	return makeArrayResult(results, CurrentMemoryContext);
}

/* _has_written() returns boolean */
Datum
join_opt_has_written(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(participants_that_wrote() != NIL);
}

/* _restart(role oid, shards regclass[]) returns void */
Datum
join_opt_restart(PG_FUNCTION_ARGS)
{
	List *statements = statements_of(fcinfo);
	ListCell *cell;

	if (participants_that_wrote() != NIL)
		elog(ERROR, "cannot restart a remote transaction that has written");
	foreach (cell, statements)
		((Statement *) lfirst(cell))->sql = borrow_restart_sql();
	if (statements != NIL)
		round_run(statements);
	PG_RETURN_VOID();
}
