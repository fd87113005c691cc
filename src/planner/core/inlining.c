/*
 * inlining.c
 *	  Reads the definition of a function that PostgreSQL is about to inline.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "planner/core/attempt.h"
#include "planner/core/inlining.h"

/* Only a function that returns a set can be inlined together with its tables. */
char *
inlining_source(Oid function, Node **body)
{
	HeapTuple tuple = attempt_is_under_way()
						  ? SearchSysCache1(PROCOID, ObjectIdGetDatum(function))
						  : NULL;
	Form_pg_proc form;
	char *source = NULL;
	bool isnull;
	Datum parsed;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	form = (Form_pg_proc) GETSTRUCT(tuple);
	if (form->prolang == SQLlanguageId && form->proretset &&
		form->provolatile != PROVOLATILE_VOLATILE)
	{
		source = TextDatumGetCString(
			SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull));
		parsed = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &isnull);
		if (body != NULL)
			*body = isnull ? NULL : stringToNode(TextDatumGetCString(parsed));
	}
	ReleaseSysCache(tuple);
	return source;
}
