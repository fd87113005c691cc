/*
 * likeness.c
 *	  Remembers how the workers have described their traits.
 *
 * An answer that matches lasts until the worker is greeted again.  It can go stale before
 * that, so each stage checks its traits once more.  An answer that differs is forgotten
 * after a while, in case somebody has mended the worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/traits.h"
#include "remote/handshake.h"
#include "remote/likeness.h"
#include "remote/question.h"

#define DIFFERENCE_LASTS_MS 5000

typedef struct Answer
{
	Oid server;
	Oid user;
	uint64 greeting;
	TimestampTz statement; /* in which it was given */
	char description[32];
	char trait[FLEXIBLE_ARRAY_MEMBER];
} Answer;

static List *answers = NIL;

static Answer *
find_answer(const Worker *worker, const char *trait)
{
	ListCell *cell;

	foreach (cell, answers)
	{
		Answer *answer = lfirst(cell);

		if (answer->server == worker->server && answer->user == worker_user(worker) &&
			strcmp(answer->trait, trait) == 0)
			return answer;
	}
	return NULL;
}

static bool
differs(const Answer *answer)
{
	return strcmp(answer->description, TRAIT_MISSING) == 0 ||
		   strcmp(answer->description, trait_describe(answer->trait)) != 0;
}

/* Time is counted in statements' starts, so that no answer changes within one. */
static const Answer *
valid_answer(const Worker *worker, const char *trait)
{
	const Answer *answer = find_answer(worker, trait);

	if (answer == NULL || answer->greeting != handshake_facts(worker)->greeting ||
		(TimestampDifferenceExceeds(answer->statement,
									GetCurrentStatementStartTimestamp(),
									DIFFERENCE_LASTS_MS) &&
		 differs(answer)))
		return NULL;
	return answer;
}

static void
keep_answer(const Worker *worker, const char *trait, const char *description)
{
	Answer *answer = find_answer(worker, trait);

	if (answer == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		answer = palloc(offsetof(Answer, trait) + strlen(trait) + 1);
		answer->server = worker->server;
		answer->user = worker_user(worker);
		memcpy(answer->trait, trait, strlen(trait) + 1);
		answers = lappend(answers, answer);
		MemoryContextSwitchTo(caller);
	}
	answer->greeting = handshake_facts(worker)->greeting;
	answer->statement = GetCurrentStatementStartTimestamp();
	strlcpy(answer->description, description, sizeof(answer->description));
}

/* Returns a statement for each answer that is needed, and that the worker can give. */
static List *
open_questions(List *workers, List *traits)
{
	List *statements = NIL;
	ListCell *worker;
	ListCell *cell;

	foreach (cell, traits)
		foreach (worker, workers)
		{
			const char *trait = trait_resolve(strVal(lfirst(cell)));
			Statement *statement;

			if (handshake_facts(lfirst(worker))->problem != NULL ||
				valid_answer(lfirst(worker), trait) != NULL)
				continue;
			statement = palloc0(sizeof(Statement));
			statement->worker = lfirst(worker);
			statement->sql = "SELECT join_opt._describe($1)";
			statement->argument = cstring_to_text(trait);
			statements = lappend(statements, statement);
		}
	return statements;
}

void
likeness_ask(List *workers, List *traits)
{
	List *statements;
	ListCell *cell;

	if (open_questions(workers, traits) == NIL)
		return;
	handshake_confirm(workers);
	statements = open_questions(workers, traits);
	if (statements != NIL)
		question_ask(statements);
	foreach (cell, statements)
	{
		const Statement *statement = lfirst(cell);

		keep_answer(statement->worker, text_to_cstring(statement->argument),
					statement->result ? text_to_cstring(statement->result)
									  : TRAIT_MISSING);
	}
}

const char *
likeness_difference(const Worker *worker, List *traits)
{
	ListCell *cell;

	foreach (cell, traits)
	{
		const Answer *answer = valid_answer(worker, trait_resolve(strVal(lfirst(cell))));

		if (answer != NULL && differs(answer))
			return answer->trait;
	}
	return NULL;
}

void
likeness_forget(void)
{
	list_free_deep(answers);
	answers = NIL;
}
