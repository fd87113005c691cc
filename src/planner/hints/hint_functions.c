/*
 * hint_functions.c
 *	  Keeps a SQL function that has hints from being inlined.
 *
 * The text of an inlined function never reaches the planner hook, so its hints would be
 * lost.  PostgreSQL inlines no function for which needs_fmgr_hook returns true, and
 * plans its body as a statement instead, with its text.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "fmgr.h"

#include "base/settings.h"
#include "planner/core/inlining.h"
#include "planner/hints/hint_functions.h"
#include "planner/hints/hint_parse.h"
#include "planner/hints/hint_scan.h"
#include "remote/handshake.h"

static needs_fmgr_hook_type next_needs_fmgr_hook;

static bool
has_hints(Oid function)
{
	char *source;

	if (next_needs_fmgr_hook && next_needs_fmgr_hook(function))
		return true;
	if (!join_opt_settings.enabled)
		return false;
	source = inlining_source(function, NULL);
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
