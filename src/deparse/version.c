/*
 * version.c
 *	  The functions, types and values that all major versions agree on.
 *
 * Each release changes some function's digits, errors or accepted input, and no catalog
 * records it.  So a worker of another version is sent only the functions listed here,
 * which test_versions.py runs on real servers.  Whatever is not listed is the safe case:
 * it needs the coordinator's own version.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "deparse/builtin.h"
#include "deparse/version.h"

#define EVERY_VERSION 0
#define OWN_VERSION_ONLY PG_INT32_MAX

#define INFINITE_NUMERIC_SINCE 14
#define MULTIRANGE_SINCE 14
#define JSONB_SUBSCRIPT_SINCE 14
#define ANY_NUMERIC_SCALE_SINCE 15
#define ESCAPED_CHAR_SINCE 15
#define INFINITE_INTERVAL_SINCE 17

typedef struct Vetted
{
	int since;
	const char *names; /* as for builtin_is_listed() */
} Vetted;

/* Functions that have one signature, such as those behind operators. */
static const Vetted unique_functions[] = {
	{EVERY_VERSION,
	 " int2pl int4pl int8pl int24pl int42pl int28pl int82pl int48pl int84pl int2mi int4mi"
	 " int8mi int24mi int42mi int28mi int82mi int48mi int84mi int2mul int4mul int8mul"
	 " int24mul int42mul int28mul int82mul int48mul int84mul int2div int4div int8div"
	 " int24div int42div int28div int82div int48div int84div int2mod int4mod int8mod"
	 " int2um int4um int8um int2and int4and int8and int2or int4or int8or int2xor int4xor"
	 " int8xor float4pl float8pl float48pl float84pl float4mi float8mi float48mi"
	 " float84mi float4mul float8mul float48mul float84mul float4um float8um numeric_add"
	 " numeric_sub numeric_mul numeric_div numeric_mod numeric_uminus date_pli date_mii"
	 " date_mi date_pl_interval date_mi_interval timestamp_pl_interval"
	 " timestamp_mi_interval datetime_pl textcat textlike textnlike bpcharlike"
	 " bpcharnlike namelike namenlike texticlike texticnlike bpchariclike bpcharicnlike"
	 " like_escape starts_with"
	 " arraycontains arraycontained arrayoverlap array_length cardinality jsonb_contains"
	 " jsonb_contained jsonb_exists jsonb_exists_any jsonb_exists_all jsonb_object_field"
	 " jsonb_object_field_text jsonb_array_element jsonb_array_element_text"
	 " jsonb_extract_path jsonb_extract_path_text jsonb_typeof json_object_field"
	 " json_object_field_text range_overlaps range_contains range_contained_by"
	 " range_contains_elem elem_contained_by_range network_sub network_subeq network_sup"
	 " network_supeq ts_match_vq textin textout varcharin varcharout bpcharin bpcharout"
	 " int2out int4out int8out numeric_out uuid_in uuid_out jsonb_out json_out count"
	 " row_number rank dense_rank percent_rank cume_dist ntile first_value last_value"
	 " nth_value array_agg "},
	{14, " float4div float8div float48div float84div lag lead textregexeq textregexne"
		 " texticregexeq texticregexne "},
	{16, " int2in int4in int8in numeric_in "},
	{17, " timestamp_mi timestamptz_mi interval_pl interval_mi "},
};

/* These names have many signatures, of which only those on basic types are vetted. */
static const Vetted overloaded_functions[] = {
	{EVERY_VERSION,
	 " sum avg min max bool_and bool_or every bit_and bit_or string_agg abs ceil ceiling"
	 " floor round trunc sign mod int2 int4 int8 float4 float8 numeric bool text varchar"
	 " bpchar date timestamp length char_length character_length octet_length lower upper"
	 " substr substring left strpos position replace btrim ltrim rtrim lpad rpad"
	 " repeat md5 date_trunc isfinite "},
	{14, " extract date_part split_part bit_xor "},
};

static int
find_vetted(const char *name, const Vetted *lists, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (builtin_is_listed(name, lists[i].names))
			return lists[i].since;
	return OWN_VERSION_ONLY;
}

static bool
is_basic_type(Oid type)
{
	switch (type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case INTERVALOID:
			return true;
		default:
			return false;
	}
}

/*
 * Is the function behind =, <>, < or the like?  Indexes outlive upgrades, so PostgreSQL
 * never changes the results of these.
 */
static bool
is_comparison(Oid function, const Oid *types, int count)
{
	static const char *const operators[] = {"=", "<>", "<", "<=", ">", ">="};
	Needs unused = {0};

	for (size_t i = 0; count == 2 && i < lengthof(operators); i++)
	{
		Oid opno = OpernameGetOprid(
			list_make2(makeString("pg_catalog"), makeString((char *) operators[i])),
			types[0], types[1]);

		if (OidIsValid(opno) && get_opcode(opno) == function)
			return operator_is_comparison(opno, &unused) ||
				   operator_is_comparison(get_negator(opno), &unused);
	}
	return false;
}

int
version_of_function(Oid function, const Oid *types, int count)
{
	char *name = get_func_name(function);

	if (func_volatile(function) != PROVOLATILE_IMMUTABLE)
		return OWN_VERSION_ONLY;
	if (is_comparison(function, types, count))
		return EVERY_VERSION;
	for (int i = 0; i < count; i++)
		if (!is_basic_type(types[i]))
			return find_vetted(name, unique_functions, lengthof(unique_functions));
	return Min(find_vetted(name, unique_functions, lengthof(unique_functions)),
			   find_vetted(name, overloaded_functions, lengthof(overloaded_functions)));
}

bool
version_reads_alike(int version, int alike_since)
{
	return version == OWN_MAJOR_VERSION || Min(version, OWN_MAJOR_VERSION) >= alike_since;
}

static void
note(Needs *needs, int since, Oid catalog, Oid object)
{
	if (since <= needs->alike_since)
		return;
	needs->alike_since = since;
	ObjectAddressSet(needs->newest, catalog, object);
}

/* Before 15, the scale of numeric(p, s) lay between 0 and p. */
static bool
is_odd_scale(Node *typmod)
{
	int32 bits;

	if (!IsA(typmod, Const))
		return true;
	bits = DatumGetInt32(((Const *) typmod)->constvalue) - (int32) VARHDRSZ;
	return (bits & 0xffff) > bits >> 16;
}

/*
 * Some overloads and arguments of a vetted name need a later version than the name does.
 */
static int
version_of_call(Oid function, List *arguments)
{
	switch (function)
	{
		case F_NUMERIC_FLOAT4:
		case F_NUMERIC_FLOAT8:
			return INFINITE_NUMERIC_SINCE;
		case F_NUMERIC_NUMERIC_INT4:
			return is_odd_scale(lsecond(arguments)) ? ANY_NUMERIC_SCALE_SINCE
													: EVERY_VERSION;
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			/* Versions differ on whether they check the unit for an infinite value. */
			return IsA(linitial(arguments), Const) ? EVERY_VERSION : OWN_VERSION_ONLY;
		case F_DATE_PART_TEXT_INTERVAL:
		case F_DATE_TRUNC_TEXT_INTERVAL:
		case F_EXTRACT_TEXT_INTERVAL:
		case F_SUBSTRING_TEXT_TEXT:
		case F_SUBSTRING_TEXT_TEXT_TEXT:
			return OWN_VERSION_ONLY;
		default:
			return builtin_facts(function)->alike_since;
	}
}

void
version_note_call(Oid function, List *arguments, Needs *needs)
{
	note(needs, version_of_call(function, arguments), ProcedureRelationId, function);
}

void
version_note_subscript(Oid container, Needs *needs)
{
	if (container == JSONBOID)
		note(needs, JSONB_SUBSCRIPT_SINCE, TypeRelationId, container);
}

/* Only recent versions search strings under a nondeterministic collation. */
void
version_note_search(Oid collation, Needs *needs)
{
	if (!get_collation_isdeterministic(collation))
		note(needs, OWN_VERSION_ONLY, CollationRelationId, collation);
}

void
version_note_type(Oid type, Needs *needs)
{
	Oid element = is_basic_type(type) ? type : type_of_elements(type);

	if (element == JSONPATHOID)
		note(needs, OWN_VERSION_ONLY, TypeRelationId, element);
	else if (!is_basic_type(element) && type_is_multirange(element))
		note(needs, MULTIRANGE_SINCE, TypeRelationId, element);
}

/* Returns the version that gave the type a value which older ones refuse or misread. */
static int
last_new_value(Oid type)
{
	if (type == INTERVALOID)
		return INFINITE_INTERVAL_SINCE;
	if (type == NUMERICOID || type == NUMRANGEOID || type == NUMMULTIRANGEOID)
		return INFINITE_NUMERIC_SINCE;
	return type == CHAROID ? ESCAPED_CHAR_SINCE : EVERY_VERSION;
}

/* An infinite interval is stored as the extreme that was finite before. */
static bool
may_be_new_value(Oid type, Datum value)
{
	if (type == INTERVALOID)
		return DatumGetIntervalP(value)->month == PG_INT32_MAX ||
			   DatumGetIntervalP(value)->month == PG_INT32_MIN;
	if (type == CHAROID)
		return IS_HIGHBIT_SET(DatumGetChar(value));
	return type != NUMERICOID || numeric_is_inf(DatumGetNumeric(value));
}

void
version_note_constant(const Const *constant, Needs *needs)
{
	Oid type = type_of_elements(constant->consttype);
	bool is_new = false;

	if (constant->constisnull || last_new_value(type) == EVERY_VERSION)
		return;
	if (type == getBaseType(constant->consttype))
		is_new = may_be_new_value(type, constant->constvalue);
	else
	{
		ArrayIterator elements =
			array_create_iterator(DatumGetArrayTypeP(constant->constvalue), 0, NULL);
		Datum value;
		bool isnull;

		while (array_iterate(elements, &value, &isnull))
			is_new |= !isnull && may_be_new_value(type, value);
		array_free_iterator(elements);
	}
	if (is_new)
		note(needs, last_new_value(type), TypeRelationId, type);
}

void
version_note_arrival(Node *expr, Needs *needs)
{
	Oid type = type_of_elements(type_on_worker(exprType(expr)));

	/* A numeric with a precision cannot be infinite. */
	if (type != NUMERICOID || exprTypmod(expr) < 0)
		note(needs, last_new_value(type), TypeRelationId, type);
}
