/*
 * links.c
 *	  Stores and drops links, on the coordinator and the workers alike.
 *
 * A link is a member of the extension.  It thus goes with DROP EXTENSION, and pg_dump
 * leaves it and its password out.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"

#include "admin/ddl.h"
#include "admin/links.h"
#include "remote/link.h"

void
links_drop(const char *name)
{
	if (link_find(name) == NULL)
		return;
	admin_execute("ALTER EXTENSION join_opt DROP SERVER %s", quote_identifier(name));
	admin_execute("DROP USER MAPPING IF EXISTS FOR PUBLIC SERVER %s",
				  quote_identifier(name));
	admin_execute("DROP SERVER %s", quote_identifier(name));
}

/*
 * A user mapping cannot be a member of an extension.  This dependency makes it go with
 * its server, so that DROP EXTENSION needs no CASCADE.
 */
static void
tie_mapping(Oid mapping, Oid server)
{
	recordDependencyOn(&(ObjectAddress){UserMappingRelationId, mapping},
					   &(ObjectAddress){ForeignServerRelationId, server},
					   DEPENDENCY_AUTO);
	CommandCounterIncrement();
}

/* pg_upgrade makes each mapping anew with SQL, which cannot express that dependency. */
void
links_restore_dependencies(void)
{
	List *names = admin_query(
		"SELECT srvname FROM pg_user_mapping m "
		"JOIN pg_foreign_server s ON s.oid = umserver "
		"JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw "
		"WHERE fdwname = '" LINK_WRAPPER "' AND umuser = 0 AND NOT EXISTS (SELECT "
		"FROM pg_depend WHERE (classid, objid, deptype) = (m.tableoid, m.oid, 'a'))");
	ListCell *cell;

	foreach (cell, names)
	{
		ForeignServer *link = link_find(lfirst(cell));

		if (link != NULL)
			tie_mapping(GetUserMapping(InvalidOid, link->serverid)->umid, link->serverid);
	}
}

/* This avoids SQL, whose text would show the password to logs and statistics. */
static void
create_mapping(const StoredLink *link)
{
	CreateUserMappingStmt *statement = makeNode(CreateUserMappingStmt);

	statement->user = makeNode(RoleSpec);
	statement->user->roletype = ROLESPEC_PUBLIC;
	statement->servername = pstrdup(link->name);
	statement->options = list_make2(
		makeDefElem("user", (Node *) makeString(pstrdup(link->role)), -1),
		makeDefElem("password", (Node *) makeString(secret_to_hex(&link->password)), -1));
	tie_mapping(CreateUserMapping(statement).objectId, link_find(link->name)->serverid);
}

void
links_store(const StoredLink *link)
{
	const char *name = quote_identifier(link->name);

	links_drop(link->name);
	admin_execute("CREATE SERVER %s FOREIGN DATA WRAPPER " LINK_WRAPPER
				  " OPTIONS (address %s)",
				  name, quote_literal_cstr(link->address));
	if (link->peer_address != NULL)
		admin_execute("ALTER SERVER %s OPTIONS (peer_address %s)", name,
					  quote_literal_cstr(link->peer_address));
	admin_execute("ALTER EXTENSION join_opt ADD SERVER %s", name);
	create_mapping(link);
}

List *
links_list(const char *prefix)
{
	return admin_query(psprintf("SELECT srvname FROM pg_foreign_server s "
								"JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw "
								"WHERE fdwname = '" LINK_WRAPPER "' "
								"AND starts_with(srvname, %s)",
								quote_literal_cstr(prefix)));
}
