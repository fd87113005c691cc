/*
 * traits.c
 *	  Describes this server's form of each trait, as a short digest.
 *
 * A description goes by behaviour where it can.  Two builds of one time zone's file, or
 * two spellings of a locale's name, thus count as the same.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_extension.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/numeric.h"
#include "utils/pg_locale.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "base/compat.h"
#include "base/text_modes.h"
#include "base/traits.h"

/* No zone changes before 1800, and by 2100 each has long followed one yearly rule. */
#define FIRST_SECOND INT64CONST(-5364662400)
#define LAST_SECOND INT64CONST(4102444800)

/* A backend loads a zone once, and keeps it. */
typedef struct KnownZone
{
	const pg_tz *zone;
	uint64 digest;
} KnownZone;

PG_FUNCTION_INFO_V1(join_opt_describe);

List *
traits_add(List *traits, const char *trait)
{
	return list_append_unique(list_copy(traits), makeString(pstrdup(trait)));
}

List *
traits_add_collation(List *traits, Oid collation)
{
	HeapTuple tuple = SearchSysCache1(COLLOID, ObjectIdGetDatum(collation));
	Form_pg_collation form;
	char *name;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for collation %u", collation);
	form = (Form_pg_collation) GETSTRUCT(tuple);
	name = quote_qualified_identifier(get_namespace_name(form->collnamespace),
									  NameStr(form->collname));
	ReleaseSysCache(tuple);
	return traits_add(traits, psprintf(TRAIT_COLLATION "%s", name));
}

const char *
trait_resolve(const char *trait)
{
	if (strcmp(trait, TRAIT_SESSION_ZONE) != 0)
		return trait;
	return psprintf(TRAIT_ZONE "%s", pg_get_timezone_name(session_timezone));
}

static uint64
add_text(uint64 digest, const char *text)
{
	return hash_bytes_extended((const unsigned char *) text, (int) strlen(text) + 1,
							   digest);
}

static uint64
digest_of_rules(const pg_tz *zone)
{
	pg_time_t time = FIRST_SECOND;
	uint64 digest = 0;
	uint64 previous = 0;
	long offset;
	int is_summer;

	do
	{
		const struct pg_tm *local = pg_localtime(&time, zone);
		uint64 rule = add_text((uint64) local->tm_gmtoff, local->tm_zone);

		/* Some builds of a zone's file have transitions that change nothing. */
		if (rule != previous)
			digest = hash_combine64(hash_combine64(digest, (uint64) time), rule);
		previous = rule;
	} while (pg_next_dst_boundary(&(pg_time_t){time}, &offset, &is_summer, &time, &offset,
								  &is_summer, zone) == 1 &&
			 time < LAST_SECOND);
	return digest;
}

static uint64
digest_of_zone(const char *name)
{
	static List *known = NIL;
	const pg_tz *zone = pg_tzset(name);
	MemoryContext caller;
	KnownZone *entry;
	ListCell *cell;

	if (zone == NULL)
		return 0;
	foreach (cell, known)
		if (((KnownZone *) lfirst(cell))->zone == zone)
			return ((KnownZone *) lfirst(cell))->digest;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	entry = palloc(sizeof(KnownZone));
	*entry = (KnownZone){zone, digest_of_rules(zone)};
	known = lappend(known, entry);
	MemoryContextSwitchTo(caller);
	return entry->digest;
}

/* A system's directory of zones may hold its own zone, and a second copy of all. */
static bool
is_public_zone(const char *name)
{
	return strcmp(name, "localtime") != 0 && strncmp(name, "posix", strlen("posix")) != 0;
}

/* This takes some tens of milliseconds, once in a session. */
static uint64
digest_of_all_zones(void)
{
	static uint64 known = 0;
	uint64 sum = 0;
	pg_tzenum *zones;

	if (known != 0)
		return known;
	zones = pg_tzenumerate_start();
	for (pg_tz *zone; (zone = pg_tzenumerate_next(zones)) != NULL;)
		if (is_public_zone(pg_get_timezone_name(zone)))
			sum += add_text(digest_of_rules(zone), pg_get_timezone_name(zone));
	pg_tzenumerate_end(zones);
	return known = sum;
}

static uint64
digest_of_number_formats(void)
{
	uint64 digest = add_text(0, text_modes_money_sample());

	for (int sign = -1; sign <= 1; sign += 2)
		digest = add_text(
			digest, TextDatumGetCString(DirectFunctionCall2(
						numeric_to_char,
						NumericGetDatum(int64_to_numeric(sign * INT64CONST(1234567))),
						CStringGetTextDatum("L9G999G999D99S"))));
	return add_text(digest, DatumGetCString(DirectFunctionCall1(
								cash_out, Int64GetDatum(INT64CONST(123456789)))));
}

static uint64
digest_of_date_names(void)
{
	uint64 digest = 0;

	cache_locale_time();
	for (int month = 0; month < MONTHS_PER_YEAR; month++)
		digest = add_text(add_text(digest, localized_full_months[month]),
						  localized_abbrev_months[month]);
	for (int day = 0; day < 7; day++)
		digest = add_text(add_text(digest, localized_full_days[day]),
						  localized_abbrev_days[day]);
	return digest;
}

static bool
may_use_schema(Oid schema)
{
	return OidIsValid(schema) && DatumGetBool(DirectFunctionCall2(
									 has_schema_privilege_id, ObjectIdGetDatum(schema),
									 CStringGetTextDatum("USAGE")));
}

static uint64
digest_of_extension(const char *name)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	uint64 digest = 0;
	NameData key_name;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	namestrcpy(&key_name, name);
	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				NameGetDatum(&key_name));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
	{
		Oid schema = ((Form_pg_extension) GETSTRUCT(tuple))->extnamespace;
		bool isnull;
		Datum version = heap_getattr(tuple, Anum_pg_extension_extversion,
									 RelationGetDescr(catalog), &isnull);

		if (may_use_schema(schema))
			digest = add_text(add_text(0, get_namespace_name(schema)),
							  TextDatumGetCString(version));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return digest;
}

/* The version that counts is the library's present one, and not the recorded one. */
static uint64
digest_of_collation(const char *name)
{
	List *names = textToQualifiedNameList(cstring_to_text(name));
	LOCAL_FCINFO(version, 1);
	uint64 digest = PG_MAJORVERSION_NUM;
	Form_pg_collation form;
	HeapTuple tuple;
	Oid collation;
	Datum value;

	if (list_length(names) != 2 ||
		!may_use_schema(get_namespace_oid(strVal(linitial(names)), true)))
		return 0;
	collation = get_collation_oid(names, true);
	tuple = SearchSysCache1(COLLOID, ObjectIdGetDatum(collation));
	if (!HeapTupleIsValid(tuple))
		return 0;
	form = (Form_pg_collation) GETSTRUCT(tuple);
	digest =
		add_text(digest, psprintf("%c%d", form->collprovider, form->collisdeterministic));
	for (int column = Anum_pg_collation_collcollate;
		 column < Anum_pg_collation_collversion; column++)
	{
		bool isnull;

		value = SysCacheGetAttr(COLLOID, tuple, (AttrNumber) column, &isnull);
		digest = add_text(digest, isnull ? "" : TextDatumGetCString(value));
	}
	ReleaseSysCache(tuple);

	InitFunctionCallInfoData(*version, NULL, 1, InvalidOid, NULL, NULL);
	version->args[0] = (NullableDatum){ObjectIdGetDatum(collation), false};
	value = pg_collation_actual_version(version);
	return add_text(digest, version->isnull ? "" : TextDatumGetCString(value));
}

static const char *
name_after(const char *trait, const char *kind)
{
	return strncmp(trait, kind, strlen(kind)) == 0 ? trait + strlen(kind) : NULL;
}

/* Returns 0 for what this server lacks. */
static uint64
digest_of(const char *trait)
{
	if (strcmp(trait, TRAIT_ALL_ZONES) == 0)
		return digest_of_all_zones();
	if (strcmp(trait, TRAIT_ABBREVIATIONS) == 0)
		return add_text(PG_MAJORVERSION_NUM,
						GetConfigOption("timezone_abbreviations", false, false));
	if (strcmp(trait, TRAIT_NUMBER_FORMATS) == 0)
		return digest_of_number_formats();
	if (strcmp(trait, TRAIT_DATE_NAMES) == 0)
		return digest_of_date_names();
	if (name_after(trait, TRAIT_ZONE) != NULL)
		return digest_of_zone(name_after(trait, TRAIT_ZONE));
	if (name_after(trait, TRAIT_EXTENSION) != NULL)
		return digest_of_extension(name_after(trait, TRAIT_EXTENSION));
	if (name_after(trait, TRAIT_COLLATION) != NULL)
		return digest_of_collation(name_after(trait, TRAIT_COLLATION));
	return 0;
}

char *
trait_describe(const char *trait)
{
	uint64 digest = digest_of(trait);

	return digest == 0 ? pstrdup(TRAIT_MISSING) : psprintf(UINT64_FORMAT, digest);
}

/* _describe(trait text) returns text */
Datum
join_opt_describe(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(
		cstring_to_text(trait_describe(text_to_cstring(PG_GETARG_TEXT_PP(0)))));
}
