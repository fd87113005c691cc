/*
 * preload.c
 *	  Keeps the library in this database's session_preload_libraries.
 *
 * A database's setting replaces the one that it inherits, so adding the entry copies
 * the inherited list, and removing it goes back to inheriting.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "admin/ddl.h"
#include "admin/preload.h"
#include "remote/link.h"

#define SETTING "session_preload_libraries"

/* An option of our wrapper, which records that the entry is ours to remove. */
#define MARK "added_preload"

static List *
split_libraries(const char *setting)
{
	List *libraries = NIL;

	if (!SplitDirectoriesString(pstrdup(setting), ',', &libraries))
		elog(ERROR, "invalid list syntax in a preload setting");
	return libraries;
}

static bool
is_this_library(const char *library)
{
	const char *slash = last_dir_separator(library);
	const char *name = slash ? slash + 1 : library;

	return strcmp(name, "join_opt") == 0 || strcmp(name, "join_opt" DLSUFFIX) == 0;
}

/* ALTER ... SET can store an empty name, which no session could load. */
static List *
other_libraries(List *libraries)
{
	List *others = NIL;
	ListCell *cell;

	foreach (cell, libraries)
		if (!is_this_library(lfirst(cell)) && *(char *) lfirst(cell) != '\0')
			others = lappend(others, makeString(lfirst(cell)));
	return others;
}

static bool
has_this_library(const char *setting)
{
	List *libraries = split_libraries(setting);
	ListCell *cell;

	foreach (cell, libraries)
		if (is_this_library(lfirst(cell)))
			return true;
	return false;
}

/* The value for all roles in a database, or with InvalidOid in all; NULL if unset. */
static char *
stored_setting(Oid database)
{
	List *values = admin_query(psprintf(
		"SELECT substr(entry, %zu) FROM pg_db_role_setting, unnest(setconfig) entry "
		"WHERE setrole = 0 AND setdatabase = %u AND starts_with(entry, '" SETTING "=')",
		strlen(SETTING "=") + 1, database));

	return values ? linitial(values) : NULL;
}

/* What the database's sessions would get if it had no setting of its own. */
static char *
inherited_setting(void)
{
	char *for_all = stored_setting(InvalidOid);

	if (for_all != NULL)
		return for_all;
	return linitial(admin_query(
		"SELECT coalesce((SELECT reset_val FROM pg_settings WHERE name = '" SETTING "' "
		"AND source = 'command line'), (SELECT setting FROM pg_file_settings "
		"WHERE lower(name) = '" SETTING "' ORDER BY seqno DESC LIMIT 1), '')"));
}

/* Stores the database's setting, or with NIL removes it. */
static void
store_setting(List *libraries)
{
	const char *database = quote_identifier(get_database_name(MyDatabaseId));
	StringInfoData value;
	ListCell *cell;

	initStringInfo(&value);
	foreach (cell, libraries)
		appendStringInfo(&value, "%s%s", value.len > 0 ? ", " : "",
						 quote_literal_cstr(strVal(lfirst(cell))));
	admin_execute("ALTER DATABASE %s SET " SETTING " = %s", database,
				  libraries ? value.data : "DEFAULT");
}

static bool
is_marked(void)
{
	return link_option(GetForeignDataWrapperByName(LINK_WRAPPER, false)->options, MARK);
}

/* What this database's new sessions load. */
static char *
effective_setting(void)
{
	char *setting = stored_setting(MyDatabaseId);

	return setting ? setting : inherited_setting();
}

static bool
is_preloaded_with(const char *setting)
{
	return has_this_library(setting) || has_this_library(shared_preload_libraries_string);
}

bool
preload_is_set(void)
{
	return is_preloaded_with(effective_setting());
}

void
preload_add(void)
{
	char *setting = effective_setting();

	if (is_preloaded_with(setting))
		return;

	store_setting(
		lappend(other_libraries(split_libraries(setting)), makeString("join_opt")));
	if (!is_marked())
		admin_execute("ALTER FOREIGN DATA WRAPPER " LINK_WRAPPER " OPTIONS (" MARK
					  " 'yes')");
	ereport(NOTICE, errmsg("added join_opt to " SETTING " of this database"),
			errdetail("New sessions use join_opt without LOAD."));
}

void
preload_remove(bool even_if_not_ours)
{
	char *setting = stored_setting(MyDatabaseId);
	List *others;

	if (!even_if_not_ours)
	{
		if (!is_marked())
			return;
		admin_execute("ALTER FOREIGN DATA WRAPPER " LINK_WRAPPER " OPTIONS (DROP " MARK
					  ")");
	}
	if (setting == NULL || !has_this_library(setting))
		return;

	others = other_libraries(split_libraries(setting));
	if (equal(others, other_libraries(split_libraries(inherited_setting()))))
		others = NIL;
	store_setting(others);
	ereport(NOTICE, errmsg("removed join_opt from " SETTING " of this database"));
}
