/*
 * text_modes.c
 *	  Puts the settings for values in transit into force, for a while.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/text_modes.h"

static const struct
{
	TextModes mode;
	const char *name;
	const char *value;
} settings[] = {
	{MODE_STYLES, "datestyle", "ISO"},
	{MODE_STYLES, "intervalstyle", "postgres"},
	{MODE_STYLES, "extra_float_digits", "3"},
	{MODE_PATH, "search_path", "pg_catalog"},
	{MODE_STRINGS, "standard_conforming_strings", "on"},
	{MODE_ARRAY_NULLS, "array_nulls", "on"},
	{MODE_XML, "xmloption", "content"},
	{MODE_MONEY, "lc_monetary", "C"},
};

/* This runs for each batch of rows, and a change of the locale or the path is slow. */
static void
set_if_different(const char *name, const char *value)
{
	if (strcmp(GetConfigOption(name, false, false), value) != 0)
		(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
								 true, 0, false);
}

int
text_modes_set(int wanted)
{
	int level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(settings); i++)
		if (wanted & settings[i].mode)
			set_if_different(settings[i].name, settings[i].value);
	return level;
}

List *
text_modes_remember(void)
{
	List *values = NIL;

	for (size_t i = 0; i < lengthof(settings); i++)
		values =
			lappend(values, pstrdup(GetConfigOption(settings[i].name, false, false)));
	return values;
}

int
text_modes_recall(List *values)
{
	int level = NewGUCNestLevel();
	ListCell *cell;

	Assert(list_length(values) == lengthof(settings));
	foreach (cell, values)
		set_if_different(settings[foreach_current_index(cell)].name, lfirst(cell));
	return level;
}

bool
text_modes_type_has_money(Oid type)
{
	TupleDesc fields;

	check_stack_depth();
	type = getBaseType(type);
	if (OidIsValid(get_element_type(type)))
		return text_modes_type_has_money(get_element_type(type));
	switch (get_typtype(type))
	{
		case TYPTYPE_MULTIRANGE:
			return text_modes_type_has_money(get_multirange_range(type));
		case TYPTYPE_RANGE:
			return text_modes_type_has_money(get_range_subtype(type));
		case TYPTYPE_COMPOSITE:
			fields = lookup_rowtype_tupdesc_copy(type, -1);
			for (int i = 0; i < fields->natts; i++)
				if (!TupleDescAttr(fields, i)->attisdropped &&
					text_modes_type_has_money(TupleDescAttr(fields, i)->atttypid))
					return true;
			return false;
		default:
			return type == MONEYOID;
	}
}

bool
text_modes_type_needs_them(Oid type)
{
	return type_is_array_domain(type) || type_is_rowtype(type) ||
		   getBaseType(type) == XMLOID || text_modes_type_has_money(type);
}

void
text_modes_use_money_of(const char *locale)
{
	set_if_different("lc_monetary", locale);
}

char *
text_modes_money_sample(void)
{
	return DatumGetCString(DirectFunctionCall1(
		cash_out, DirectFunctionCall1(int4_cash, Int32GetDatum(-1234567))));
}
