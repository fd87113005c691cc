/*
 * mover_role.c
 *	  Makes and drops the mover role, as which data connections log in to a worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/dbcommands.h"
#include "commands/user.h"
#include "libpq/crypt.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_node.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "admin/ddl.h"
#include "admin/mover_role.h"
#include "base/names.h"

/* Idle data connections end sooner than DROP DATABASE gives up waiting for them. */
#define IDLE_TIMEOUT "3s"

static char *
mover_role(void)
{
	return psprintf(MOVER_ROLE_PREFIX "%u", MyDatabaseId);
}

static const char *
quoted_database(void)
{
	return quote_identifier(get_database_name(MyDatabaseId));
}

/* This avoids SQL, whose text would show the password to logs and statistics. */
static void
set_password(const char *role, const Secret *password)
{
	AlterRoleStmt *statement = makeNode(AlterRoleStmt);
	char *verifier =
		encrypt_password(PASSWORD_TYPE_SCRAM_SHA_256, role, secret_to_hex(password));

	statement->role = makeNode(RoleSpec);
	statement->role->roletype = ROLESPEC_CSTRING;
	statement->role->rolename = pstrdup(role);
	statement->options =
		list_make1(makeDefElem("password", (Node *) makeString(verifier), -1));
	AlterRole(make_parsestate(NULL), statement);
	CommandCounterIncrement();
}

/* The password is derived, so that running this again leaves older links valid. */
char *
mover_role_admit(Secret *password)
{
	static const char *const settings[] = {
		"session_preload_libraries = join_opt",
		"idle_session_timeout = '" IDLE_TIMEOUT "'",
		"log_parameter_max_length = 0",
		"log_parameter_max_length_on_error = 0",
	};
	char *role = mover_role();

	if (!OidIsValid(get_role_oid(role, true)))
		admin_execute("CREATE ROLE %s LOGIN NOINHERIT CONNECTION LIMIT %d", role,
					  Max(MaxConnections / 4, 1));
	for (size_t i = 0; i < lengthof(settings); i++)
		admin_execute("ALTER ROLE %s SET %s", role, settings[i]);
	if (strcmp(linitial(admin_query(
				   psprintf("SELECT has_database_privilege('%s', %u, 'CONNECT')", role,
							MyDatabaseId))),
			   "t") != 0)
		admin_execute("GRANT CONNECT ON DATABASE %s TO %s", quoted_database(), role);

	*password = secret_of_database("mover", get_role_oid(role, false));
	set_password(role, password);
	return role;
}

void
mover_role_drop(void)
{
	char *role = mover_role();

	if (!OidIsValid(get_role_oid(role, true)))
		return;
	admin_execute("REVOKE ALL ON DATABASE %s FROM %s", quoted_database(), role);
	admin_execute("DROP ROLE %s", role);
}
