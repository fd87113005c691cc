/*
 * locale.c
 *	  The text by which two default collations are compared.
 *
 * It has the provider, the locale's names, and the version of the library that sorts by
 * it.  That is the version in use now: the one in pg_database is from before the system's
 * last upgrade.  The builtin provider never changes its version, but folds case by the
 * Unicode tables of its PostgreSQL release, so their version counts too.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/pg_locale.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "remote/locale.h"

#define BUILTIN_PROVIDER 'b'

/* This spells a locale's name as canonical_name() does. */
#define NAME_SQL(column) "lower(replace(" column ", '-', ''))"
#define NAMES_SQL NAME_SQL("datcollate") ", " NAME_SQL("datctype")
#define COLLATE_SQL NAME_SQL("datcollate")
#define IMPORTED_SQL NAME_SQL("collcollate")

/* Before 15 the C library is the provider, and only a collation object has a version. */
#define BEFORE_15_SQL                                                                    \
	"'c', " NAMES_SQL ", (SELECT pg_collation_actual_version(oid) FROM pg_collation "    \
	"WHERE collprovider = 'c' AND " IMPORTED_SQL " = " COLLATE_SQL " LIMIT 1)"

/* This reads the columns through JSON, as they differ between versions. */
#define SINCE_15_SQL                                                                     \
	"datlocprovider, " NAMES_SQL ", j ->> 'daticulocale', j ->> 'datlocale', "           \
	"j ->> 'daticurules', pg_database_collation_actual_version(d.oid)"
#define SINCE_17_SQL                                                                     \
	SINCE_15_SQL ", CASE datlocprovider WHEN 'b' THEN unicode_version() END"

char *
locale_question(int major_version)
{
	return psprintf(
		"SELECT concat_ws(' ', %s) FROM pg_catalog.pg_database d, to_jsonb(d) j "
		"WHERE datname = current_database()",
		major_version < 15	 ? BEFORE_15_SQL
		: major_version < 17 ? SINCE_15_SQL
							 : SINCE_17_SQL);
}

static char *
database_field(HeapTuple database, AttrNumber column)
{
	bool isnull;
	Datum value = SysCacheGetAttr(DATABASEOID, database, column, &isnull);

	return isnull ? NULL : TextDatumGetCString(value);
}

/* To the C library, en_US.UTF-8 and en_US.utf8 are one locale. */
static char *
canonical_name(const char *name)
{
	StringInfoData canonical;

	initStringInfo(&canonical);
	for (; *name != '\0'; name++)
		if (*name != '-')
			appendStringInfoChar(&canonical, (char) pg_ascii_tolower(*name));
	return canonical.data;
}

static void
append_word(StringInfo description, const char *word)
{
	if (word != NULL)
		appendStringInfo(description, " %s", word);
}

char *
locale_describe_own(void)
{
	static const AttrNumber provider_columns[] = {COMPAT_DATABASE_LOCALE_COLUMNS};
	HeapTuple database = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	char provider = ((Form_pg_database) GETSTRUCT(database))->datlocprovider;
	char *collate = database_field(database, Anum_pg_database_datcollate);
	char *locale = provider == COLLPROVIDER_LIBC
					   ? collate
					   : database_field(database, provider_columns[0]);
	StringInfoData description;

	initStringInfo(&description);
	appendStringInfoChar(&description, provider);
	append_word(&description, canonical_name(collate));
	append_word(&description,
				canonical_name(database_field(database, Anum_pg_database_datctype)));
	for (size_t i = 0; i < lengthof(provider_columns); i++)
		append_word(&description, database_field(database, provider_columns[i]));
	ReleaseSysCache(database);

	append_word(&description, get_collation_actual_version(provider, locale));
	if (provider == BUILTIN_PROVIDER)
		append_word(&description, TextDatumGetCString(OidFunctionCall0(
									  fmgr_internal_function("unicode_version"))));
	return description.data;
}
