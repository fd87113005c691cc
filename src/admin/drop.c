/*
 * drop.c
 *	  Cleans up what DROP EXTENSION does not know of: the preload entry, which would
 *	  block every login once the library is gone, and the block-moving role.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "fmgr.h"
#include "miscadmin.h"

#include "admin/ddl.h"
#include "admin/drop.h"
#include "admin/links.h"
#include "admin/mover_role.h"
#include "admin/preload.h"
#include "catalog/workers.h"
#include "remote/handshake.h"

PG_FUNCTION_INFO_V1(join_opt_before_drop);

static object_access_hook_type next_access_hook;

/*
 * Lets the objects of sql/install/06_1_loaders.sql go with the extension, without a
 * CASCADE.  SQL cannot express such a dependency, so no dump would keep it.
 */
static void
tie_loaders(void)
{
	(void) admin_query(
		"UPDATE pg_depend SET deptype = 'a' WHERE refclassid = 'pg_proc'::regclass "
		"AND refobjid IN (to_regproc('join_opt._load'), to_regproc('join_opt._load_for_write')) "
		"AND classid IN ('pg_statistic_ext'::regclass, 'pg_trigger'::regclass) AND deptype = 'n'");
}

/*
 * The event trigger on commands that can drop the extension.  Calling it loads the
 * library, and with it the hook below, into a session that had no use for it so far.
 */
Datum
join_opt_before_drop(PG_FUNCTION_ARGS)
{
	/* Only a superuser owns the extension or its schema, and so can drop it. */
	if (!superuser())
		PG_RETURN_VOID();
	links_restore_dependencies();
	tie_loaders();
	PG_RETURN_VOID();
}

static void
clean_up(void)
{
	Oid user;
	int context;

	/* The schema's owner can drop the extension without being a superuser. */
	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
	preload_remove(true);
	mover_role_drop();
	catalog_invalidate_workers();
	SetUserIdAndSecContext(user, context);
}

static void
on_object_access(ObjectAccessType access, Oid catalog, Oid object, int part, void *arg)
{
	if (next_access_hook)
		next_access_hook(access, catalog, object, part, arg);
	if (access == OAT_DROP && catalog == ExtensionRelationId &&
		object == get_extension_oid(EXTENSION_NAME, true))
		clean_up();
}

void
admin_drop_init(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}
