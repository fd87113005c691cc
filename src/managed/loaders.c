/*
 * loaders.c
 *	  The functions whose call loads the library; see sql/install/06_1_loaders.sql.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "managed/guard.h"
#include "managed/utility.h"

PG_FUNCTION_INFO_V1(join_opt_load);
PG_FUNCTION_INFO_V1(join_opt_load_for_write);

/* _load() returns boolean */
Datum
join_opt_load(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(true);
}

/* _load_for_write() returns trigger */
Datum
join_opt_load_for_write(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called as a trigger");

	/* Our hook has missed a TRUNCATE that began before the library was loaded. */
	if (TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event) && !utility_is_truncating() &&
		!guard_is_off())
		(void) guard_query("SELECT join_opt._after_truncate('{%u}', %u)",
						   RelationGetRelid(trigger->tg_relation), GetUserId());
	return PointerGetDatum(NULL);
}
