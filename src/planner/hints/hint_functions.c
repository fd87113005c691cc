/*
 * hint_functions.c
 *	  Keeps a SQL function that has hints from being inlined.
 *
 * The text of an inlined function never reaches the planner hook, so its hints would be
 * lost.  PostgreSQL inlines no function for which needs_fmgr_hook returns true, and
 * plans its body as a statement instead, with its text.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "planner/core/attempt.h"
#include "planner/hints/hint_functions.h"
#include "planner/hints/hint_parse.h"
#include "planner/hints/hint_scan.h"
#include "remote/handshake.h"

static needs_fmgr_hook_type next_needs_fmgr_hook;

/* Only a function that returns a set can be inlined together with its joins. */
static char *
inlinable_source(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc form;
	char *source = NULL;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	form = (Form_pg_proc) GETSTRUCT(tuple);
	if (form->prolang == SQLlanguageId && form->proretset &&
		form->provolatile != PROVOLATILE_VOLATILE)
		source = TextDatumGetCString(
			SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull));
	ReleaseSysCache(tuple);
	return source;
}

static bool
has_hints(Oid function)
{
	char *source;

	if (next_needs_fmgr_hook && next_needs_fmgr_hook(function))
		return true;
	if (!join_opt_settings.enabled || !attempt_is_under_way())
		return false;
	source = inlinable_source(function);
	return source != NULL && strstr(source, "/*+") != NULL &&
		   hint_parse(hint_scan(source, -1)) != NIL &&
		   OidIsValid(get_extension_oid(EXTENSION_NAME, true));
}

void
hint_functions_init(void)
{
	next_needs_fmgr_hook = needs_fmgr_hook;
	needs_fmgr_hook = has_hints;
}
