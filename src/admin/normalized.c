/*
 * normalized.c
 *	  Finds types for the parameters that stand in for a query's constants.
 *
 * A parameter takes its type from its place, as a quoted constant does.  A number does
 * not: in "current_date - $1" the parameter would become a date.  So if the analysis
 * fails, one parameter after another is tried as an integer, for as long as that gets the
 * analysis further.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "tcop/tcopprot.h"

#include "admin/normalized.h"
#include "base/subtransaction.h"

typedef struct Guess
{
	RawStmt *statement;
	const char *sql;
	Bitmapset *integers;
	int nparameters; /* that the analysis has come to */
	List *queries;
} Guess;

static void
analyze(void *argument)
{
	Guess *guess = argument;
	Oid *types = palloc0((guess->nparameters + 1) * sizeof(Oid));

	for (int i = 0; i < guess->nparameters; i++)
		types[i] = bms_is_member(i, guess->integers) ? INT4OID : InvalidOid;
	guess->queries = pg_analyze_and_rewrite_varparams(
		copyObject(guess->statement), guess->sql, &types, &guess->nparameters, NULL);
}

static bool
is_about_types(const ErrorData *error)
{
	return error != NULL && (error->sqlerrcode == ERRCODE_UNDEFINED_FUNCTION ||
							 error->sqlerrcode == ERRCODE_AMBIGUOUS_FUNCTION ||
							 error->sqlerrcode == ERRCODE_DATATYPE_MISMATCH ||
							 error->sqlerrcode == ERRCODE_INDETERMINATE_DATATYPE);
}

/* A parameter that is left without a type is noticed only at the very end. */
static bool
gets_further(const Guess *before, const ErrorData *old, const Guess *after,
			 const ErrorData *new)
{
	return new == NULL || after->nparameters > before->nparameters ||
		   (new->sqlerrcode ==
			ERRCODE_INDETERMINATE_DATATYPE &&strcmp(new->message, old->message) != 0);
}

List *
normalized_analyze(RawStmt *statement, const char *sql)
{
	Guess guess = {statement, sql};
	ErrorData *error = subtransaction_try(analyze, &guess);
	int next = guess.nparameters - 1;

	while (is_about_types(error) && next >= 0)
	{
		Guess other = guess;
		ErrorData *other_error;

		other.integers = bms_add_member(bms_copy(guess.integers), next);
		other_error = bms_is_member(next--, guess.integers)
						  ? error
						  : subtransaction_try(analyze, &other);
		if (!gets_further(&guess, error, &other, other_error))
			continue;
		guess = other;
		error = other_error;
		next = guess.nparameters - 1;
	}
	if (error != NULL)
		ReThrowError(error);
	return guess.queries;
}
