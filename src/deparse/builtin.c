/*
 * builtin.c
 *	  Lists the built-in functions that are exceptions to what their markings suggest.
 *
 * The lists hold SQL names, each of which covers all overloads.  The function behind an
 * operator has a name of its own, such as texteq for the = of text.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"

#include "deparse/builtin.h"
#include "deparse/session.h"
#include "deparse/shippable.h"
#include "deparse/version.h"

/* These only match, cut and join characters. */
static const char *const by_character =
	" texteq textne bpchareq bpcharne nameeq namene nameeqtext texteqname namenetext"
	" textnename text textlike textnlike bpcharlike bpcharnlike namelike namenlike"
	" like_escape starts_with textcat length char_length character_length substr left"
	" right strpos position replace split_part btrim ltrim rtrim lpad rpad repeat varchar"
	" bpchar textin textout varcharin varcharout bpcharin bpcharout count array_eq"
	" array_ne arraycontains arraycontained arrayoverlap array_length cardinality"
	" jsonb_eq jsonb_ne jsonb_contains jsonb_contained jsonb_exists jsonb_exists_any"
	" jsonb_exists_all jsonb_object_field jsonb_object_field_text jsonb_array_element"
	" jsonb_array_element_text jsonb_extract_path jsonb_extract_path_text ";

/* These read bytes, which an encoding changes but a collation does not. */
static const char *const by_byte =
	" octet_length md5 concat concat_ws format array_to_string to_json to_jsonb"
	" json_build_array json_build_object jsonb_build_array jsonb_build_object json_agg"
	" jsonb_agg date_trunc date_part extract timezone ";

/*
 * jsonb orders its strings by the default collation, jsonpath matches patterns by it, and
 * text search asks it what a letter or a space is.
 */
static const char *const by_default_collation =
	" jsonb_lt jsonb_le jsonb_gt jsonb_ge jsonb_cmp jsonb_path_exists jsonb_path_match"
	" jsonb_path_exists_opr jsonb_path_match_opr jsonb_path_query_array"
	" jsonb_path_query_first tsvectorin tsqueryin ";

/*
 * quote_ident() obeys quote_all_identifiers, and the others take an OID for that of an
 * object on their own server.
 */
static const char *const by_server =
	" quote_ident satisfies_hash_partition pg_indexam_progress_phasename ";

/* The last text among the arguments of these, if they have one, names a time zone. */
static const char *const with_zone = " timezone date_add date_subtract make_timestamptz ";

bool
builtin_is_listed(const char *name, const char *words)
{
	char word[NAMEDATALEN + 2];

	snprintf(word, sizeof(word), " %s ", name);
	return strstr(words, word) != NULL;
}

static Builtin
look_up(Oid function)
{
	char *name = get_func_name(function);
	Builtin facts = {function, .zone_argument = -1};
	Oid *types;
	int count;
	bool has_zone;

	(void) get_func_signature(function, &types, &count);
	has_zone = builtin_is_listed(name, with_zone) ||
			   (strcmp(name, "date_trunc") == 0 && count == 3);
	for (int i = 0; i < count; i++)
	{
		facts.is_polymorphic |= IsPolymorphicType(types[i]) || types[i] == ANYOID;
		if (has_zone && types[i] == TEXTOID)
			facts.zone_argument = i;
	}

	/* substring() with two texts matches a pattern, whose classes have a collation. */
	facts.ignores_encoding = builtin_is_listed(name, by_character) ||
							 (strcmp(name, "substring") == 0 && types[1] == INT4OID);
	facts.ignores_collation = facts.ignores_encoding || builtin_is_listed(name, by_byte);
	facts.reads_default_collation = builtin_is_listed(name, by_default_collation);

	facts.reads_setting = builtin_is_listed(name, by_server);

	/* age() is marked immutable, yet counts days in the session's time zone. */
	facts.reads_session = func_volatile(function) == PROVOLATILE_STABLE
							  ? session_covers_function(function, name, types, count)
							  : strcmp(name, "age") == 0 && types[0] == TIMESTAMPTZOID;

	/*
	 * These check no range: a radius may be negative, a zone days away from UTC, and a
	 * byte no character.
	 */
	facts.outruns_input = function == F_CIRCLE_POINT_FLOAT8 ||
						  function == F_TIMEZONE_INTERVAL_TIMETZ ||
						  function == F_BPCHAR_CHAR;
	facts.alike_since = version_of_function(function, types, count);
	return facts;
}

/* Planning asks this very often, and a built-in never changes, so the facts are kept. */
const Builtin *
builtin_facts(Oid function)
{
	static const Builtin unknown = {.zone_argument = -1};
	static HTAB *known = NULL;
	Builtin *entry;

	if (!is_built_in(function))
		return &unknown;
	if (known == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Builtin)};

		known = hash_create("join_opt built-ins", 64, &control, HASH_ELEM | HASH_BLOBS);
	}
	entry = hash_search(known, &function, HASH_FIND, NULL);
	if (entry == NULL)
	{
		Builtin facts = look_up(function);

		entry = hash_search(known, &function, HASH_ENTER, NULL);
		*entry = facts;
	}
	return entry;
}
