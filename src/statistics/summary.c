/*
 * summary.c
 *	  Converts a column's statistics from a worker's text, and from and to pg_statistic.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "statistics/summary.h"

/* A row of pg_statistic in the making. */
typedef struct StatisticRow
{
	Datum values[Natts_pg_statistic];
	bool nulls[Natts_pg_statistic];
} StatisticRow;

ValueType
summary_column_type(Oid table, AttrNumber column)
{
	ValueType result;
	TypeCacheEntry *entry;
	int32 modifier;

	get_atttypetypmodcoll(table, column, &result.type, &modifier, &result.collation);
	result.type = getBaseType(result.type);
	entry = lookup_type_cache(result.type, TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);
	result.equal = entry->eq_opr;
	result.less = entry->lt_opr;
	result.length = entry->typlen;
	result.by_value = entry->typbyval;
	result.alignment = entry->typalign;
	return result;
}

void
summary_prepare_sort(SortSupport sort, const ValueType *type)
{
	*sort = (SortSupportData){.ssup_cxt = CurrentMemoryContext,
							  .ssup_collation = type->collation};
	PrepareSortSupportFromOrderingOp(type->less, sort);
}

static int
compare_values(const void *a, const void *b, void *sort)
{
	return ApplySortComparator(*(const Datum *) a, false, *(const Datum *) b, false,
							   sort);
}

static int
parse_array(const char *text, Oid type, Datum **values)
{
	ArrayType *array;
	int16 length;
	bool by_value;
	char alignment;
	int count;

	if (text == NULL)
		return 0;
	array = DatumGetArrayTypeP(OidInputFunctionCall(F_ARRAY_IN, (char *) text, type, -1));
	get_typlenbyvalalign(type, &length, &by_value, &alignment);
	deconstruct_array(array, type, length, by_value, alignment, values, NULL, &count);
	return count;
}

/* Parses in the current memory context, and copies what it keeps into another. */
static void
parse_values(Summary *summary, const SummaryText *text, const ValueType *type,
			 int resolution, MemoryContext keep)
{
	Datum *common = NULL;
	Datum *frequencies = NULL;
	Datum *bounds = NULL;
	int ncommon = parse_array(text->common, type->type, &common);
	int nfrequencies = parse_array(text->frequencies, FLOAT4OID, &frequencies);
	int nbounds = parse_array(text->bounds, type->type, &bounds);
	int nkept = nbounds < 2 ? 0 : Min(nbounds, resolution + 1);
	SortSupportData sort;

	/* The worker may have sorted them as another type, or by another collation. */
	summary_prepare_sort(&sort, type);
	if (nkept > 0)
		qsort_arg(bounds, nbounds, sizeof(Datum), compare_values, &sort);

	/* Without a histogram the common values are all that is known, so more are kept. */
	if (common == NULL || frequencies == NULL || ncommon != nfrequencies)
		ncommon = 0;
	else
		ncommon = Min(ncommon, nkept > 0 ? resolution : SUMMARY_RESOLUTION);

	MemoryContextSwitchTo(keep);
	summary->common = palloc(ncommon * sizeof(Datum));
	summary->frequencies = palloc(ncommon * sizeof(float4));
	summary->bounds = palloc(nkept * sizeof(Datum));
	for (int i = 0; i < ncommon; i++)
	{
		summary->common[i] = datumCopy(common[i], type->by_value, type->length);
		summary->frequencies[i] = DatumGetFloat4(frequencies[i]);
	}
	for (int i = 0; i < nkept; i++)
		summary->bounds[i] =
			datumCopy(bounds[(int64) i * (nbounds - 1) / Max(nkept - 1, 1)],
					  type->by_value, type->length);
	summary->ncommon = ncommon;
	summary->nbounds = nkept;
}

/* This parses in a subtransaction, since not every input function can fail softly. */
void
summary_read_values(Summary *summary, const SummaryText *text, const ValueType *type,
					int resolution)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	MemoryContext scratch;

	if (!OidIsValid(type->less) || (text->common == NULL && text->bounds == NULL))
		return;
	scratch = AllocSetContextCreate(caller, "join_opt values", ALLOCSET_DEFAULT_SIZES);
	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		MemoryContextSwitchTo(scratch);
		parse_values(summary, text, type, resolution, caller);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(scratch);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		CurrentResourceOwner = owner;

		/* A cancel, a timeout or a conflict is not about the values. */
		if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION ||
			ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK)
			ReThrowError(error);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	MemoryContextDelete(scratch);
}

Summary *
summary_from_catalog(Oid table, AttrNumber column, bool inherited)
{
	HeapTuple tuple = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(table),
									  Int16GetDatum(column), BoolGetDatum(inherited));
	Form_pg_statistic row;
	Summary *summary;
	AttStatsSlot slot;

	if (tuple == NULL)
		return NULL;
	row = (Form_pg_statistic) GETSTRUCT(tuple);
	summary = palloc(sizeof(Summary));
	*summary = (Summary){row->stanullfrac, row->stawidth, row->stadistinct};

	/* A slot holds copies, which are simply never freed. */
	if (get_attstatsslot(&slot, tuple, STATISTIC_KIND_MCV, InvalidOid,
						 ATTSTATSSLOT_VALUES | ATTSTATSSLOT_NUMBERS))
	{
		summary->ncommon = Min(slot.nvalues, slot.nnumbers);
		summary->common = slot.values;
		summary->frequencies = slot.numbers;
	}
	if (get_attstatsslot(&slot, tuple, STATISTIC_KIND_HISTOGRAM, InvalidOid,
						 ATTSTATSSLOT_VALUES))
	{
		summary->nbounds = slot.nvalues;
		summary->bounds = slot.values;
	}
	ReleaseSysCache(tuple);
	return summary;
}

static void
set_field(StatisticRow *row, int number, Datum value)
{
	row->values[number - 1] = value;
	row->nulls[number - 1] = false;
}

static void
set_slot(StatisticRow *row, int16 kind, const ValueType *type, Datum *values, int count)
{
	int slot = kind == STATISTIC_KIND_MCV ? 0 : 1;

	set_field(row, Anum_pg_statistic_stakind1 + slot, Int16GetDatum(kind));
	set_field(row, Anum_pg_statistic_staop1 + slot,
			  ObjectIdGetDatum(kind == STATISTIC_KIND_MCV ? type->equal : type->less));
	set_field(row, Anum_pg_statistic_stacoll1 + slot, ObjectIdGetDatum(type->collation));
	set_field(row, Anum_pg_statistic_stavalues1 + slot,
			  PointerGetDatum(construct_array(values, count, type->type, type->length,
											  type->by_value, type->alignment)));
}

HeapTuple
summary_to_tuple(const Summary *summary, Oid table, AttrNumber column, bool inherited)
{
	ValueType type = summary_column_type(table, column);
	Relation catalog = table_open(StatisticRelationId, AccessShareLock);
	StatisticRow row = {0};
	HeapTuple tuple;

	for (int number = Anum_pg_statistic_stanumbers1; number <= Natts_pg_statistic;
		 number++)
		row.nulls[number - 1] = true;
	set_field(&row, Anum_pg_statistic_starelid, ObjectIdGetDatum(table));
	set_field(&row, Anum_pg_statistic_staattnum, Int16GetDatum(column));
	set_field(&row, Anum_pg_statistic_stainherit, BoolGetDatum(inherited));
	set_field(&row, Anum_pg_statistic_stanullfrac,
			  Float4GetDatum((float4) summary->null_fraction));
	set_field(&row, Anum_pg_statistic_stawidth, Int32GetDatum(summary->width));
	set_field(&row, Anum_pg_statistic_stadistinct,
			  Float4GetDatum((float4) summary->distinct));

	if (summary->ncommon > 0)
	{
		Datum *numbers = palloc(summary->ncommon * sizeof(Datum));

		for (int i = 0; i < summary->ncommon; i++)
			numbers[i] = Float4GetDatum(summary->frequencies[i]);
		set_slot(&row, STATISTIC_KIND_MCV, &type, summary->common, summary->ncommon);
		set_field(&row, Anum_pg_statistic_stanumbers1,
				  PointerGetDatum(construct_array(numbers, summary->ncommon, FLOAT4OID,
												  sizeof(float4), true, TYPALIGN_INT)));
	}
	if (summary->nbounds > 1)
		set_slot(&row, STATISTIC_KIND_HISTOGRAM, &type, summary->bounds,
				 summary->nbounds);
	tuple = heap_form_tuple(RelationGetDescr(catalog), row.values, row.nulls);
	table_close(catalog, AccessShareLock);
	return tuple;
}
