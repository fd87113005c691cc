/*
 * session.c
 *	  What a worker needs in order to run a stable call as the user's session would.
 *
 * The styles and the time zone's name are sent along (see stage/session_modes.c).  The
 * zone's rules, the abbreviations and the locales cannot be, and so are traits.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "pgtime.h"
#include "utils/lsyscache.h"

#include "base/text_modes.h"
#include "base/traits.h"
#include "deparse/builtin.h"
#include "deparse/session.h"

/* These print or parse their arguments. */
static const char *const by_text =
	" concat concat_ws format array_to_string quote_literal quote_nullable textanycat"
	" anytextcat to_json to_jsonb array_to_json json_build_array json_build_object"
	" jsonb_build_array jsonb_build_object to_char to_number to_date to_timestamp"
	" make_timestamptz money numeric ";

static bool
is_time(Oid type)
{
	return TypeCategory(type) == TYPCATEGORY_DATETIME;
}

/*
 * Apart from those, it takes a date or a time and computes with it.  What asks the server
 * about itself takes a name or an OID instead, or nothing.
 */
bool
session_covers_function(Oid function, const char *name, const Oid *types, int count)
{
	bool takes_time = false;

	if (builtin_is_listed(name, by_text))
		return true;
	for (int i = 0; i < count; i++)
	{
		if (!is_time(types[i]) && types[i] != INTERVALOID && types[i] != TEXTOID)
			return false;
		takes_time |= is_time(types[i]);
	}
	return takes_time && !get_func_retset(function) && strncmp(name, "pg_", 3) != 0;
}

const char *
session_constant_text(Node *argument)
{
	Const *constant = (Const *) argument;
	Oid output;
	bool is_varlena;

	if (!IsA(argument, Const) || constant->constisnull)
		return NULL;
	getTypeOutputInfo(constant->consttype, &output, &is_varlena);
	return OidOutputFunctionCall(output, constant->constvalue);
}

static void
need(Needs *needs, const char *trait)
{
	needs->library = true;
	needs->traits = traits_add(needs->traits, trait);
}

static void
need_any_zone(Needs *needs)
{
	need(needs, TRAIT_ALL_ZONES);
	need(needs, TRAIT_ABBREVIATIONS);
}

/* A name with a slash cannot be an abbreviation. */
static void
note_zone(Node *argument, Needs *needs)
{
	const char *name = session_constant_text(argument);

	if (name != NULL && strchr(name, '/') != NULL && pg_tzset(name) != NULL)
		need(needs, psprintf(TRAIT_ZONE "%s", name));
	else
		need_any_zone(needs);
}

bool
session_format_may_have(const char *format, const char *pattern)
{
	for (const char *next = format; next != NULL && *next != '\0'; next++)
		if (pg_strncasecmp(next, pattern, strlen(pattern)) == 0)
			return true;
	return format == NULL;
}

static void
note_format(const char *name, List *arguments, Needs *needs)
{
	const char *format = session_constant_text(lsecond(arguments));
	bool parses = strcmp(name, "to_char") != 0;

	if (strcmp(name, "to_number") == 0 ||
		TypeCategory(exprType(linitial(arguments))) == TYPCATEGORY_NUMERIC)
	{
		if (format == NULL || strpbrk(format, "LDGSldgs") != NULL)
			need(needs, TRAIT_NUMBER_FORMATS);
		return;
	}
	if (session_format_may_have(format, "TM"))
		need(needs, TRAIT_DATE_NAMES);
	if (parses && session_format_may_have(format, "TZ"))
		need_any_zone(needs);
}

static void
note_money(Oid type, Needs *needs)
{
	if (text_modes_type_has_money(type))
		need(needs, TRAIT_NUMBER_FORMATS);
}

void
session_note_call(Oid function, List *arguments, Needs *needs)
{
	const Builtin *builtin = builtin_facts(function);
	const char *name = get_func_name(function);
	ListCell *cell;

	need(needs, TRAIT_SESSION_ZONE);
	if (builtin->zone_argument >= 0)
		note_zone(list_nth(arguments, builtin->zone_argument), needs);
	if (builtin_is_listed(name, " to_char to_number to_date to_timestamp "))
		note_format(name, arguments, needs);
	note_money(get_func_rettype(function), needs);
	foreach (cell, arguments)
		note_money(exprType(lfirst(cell)), needs);
}

static bool
holds_times(Oid type)
{
	type = type_of_elements(type);
	if (type_is_multirange(type))
		type = get_multirange_range(type);
	return is_time(type_is_range(type) ? get_range_subtype(type) : type);
}

/* The text of a date or a time may name any zone. */
void
session_note_conversion(Oid source, Oid target, Needs *needs)
{
	need(needs, TRAIT_SESSION_ZONE);
	if (holds_times(target))
		need_any_zone(needs);
	note_money(source, needs);
	note_money(target, needs);
}
