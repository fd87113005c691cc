/*
 * merge.c
 *	  Works out a parent's column statistics from its partitions'.
 *
 * Partitions without statistics are taken to resemble the others.
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "statistics/summary.h"

#define BISECTION_STEPS 20

/* A value, and the number of rows that it stands for. */
typedef struct Point
{
	Datum value;
	double rows;
} Point;

typedef struct Merge
{
	SummaryPart *parts; /* the parts that have statistics and rows */
	int nparts;
	double rows; /* in those parts */
	Point *points;
	int npoints;
	SortSupportData sort;
	Summary *result;
} Merge;

static bool
is_partition_key(Oid parent, AttrNumber column)
{
	Relation table = table_open(parent, NoLock);
	PartitionKey key = RelationGetPartitionKey(table);
	bool result = key != NULL && key->partnatts == 1 && key->partattrs[0] == column;

	table_close(table, NoLock);
	return result;
}

static double
count_distinct(const SummaryPart *part)
{
	double distinct = part->summary->distinct;

	return Min(distinct < 0 ? -distinct * part->rows : distinct, part->rows);
}

/* The sum of the parts' counts, if so many values were dealt out to them at random. */
static double
expected_sum(const Merge *merge, double distinct)
{
	double copies = merge->rows * (1 - merge->result->null_fraction) / distinct;
	double sum = 0;

	for (int i = 0; i < merge->nparts; i++)
		sum += distinct * (1 - pow(1 - merge->parts[i].rows / merge->rows, copies));
	return sum;
}

/*
 * Estimates the distinct values of all parts together.  No two partitions share a value
 * of the key.  For any other column, the more often a value repeats, the more parts have
 * it: each part has every status, and no two have one serial number.
 */
static double
merge_distinct(const Merge *merge, bool is_key, double all_rows)
{
	double low = 0;
	double sum = 0;
	double high;

	for (int i = 0; i < merge->nparts; i++)
	{
		low = Max(low, count_distinct(&merge->parts[i]));
		sum += count_distinct(&merge->parts[i]);
	}
	high = sum;
	for (int step = 0; !is_key && low > 0 && step < BISECTION_STEPS; step++)
	{
		double middle = sqrt(low * high);

		if (expected_sum(merge, middle) < sum)
			low = middle;
		else
			high = middle;
	}

	/* Like ANALYZE, expect more values in more rows only if they rarely repeat. */
	return rint(is_key || high > 0.1 * merge->rows ? high * all_rows / merge->rows
												   : high);
}

static int
by_value(const void *a, const void *b, void *sort)
{
	return ApplySortComparator(((const Point *) a)->value, false,
							   ((const Point *) b)->value, false, sort);
}

static int
by_rows_descending(const void *a, const void *b)
{
	double difference = ((const Point *) b)->rows - ((const Point *) a)->rows;

	return (difference > 0) - (difference < 0);
}

/* Leaves in the points those that are not common enough, for the histogram. */
static void
merge_common(Merge *merge)
{
	Summary *result = merge->result;
	Point *points = merge->points;
	int count = 0;
	int unique = 0;

	for (int i = 0; i < merge->nparts; i++)
	{
		const Summary *part = merge->parts[i].summary;

		for (int j = 0; j < part->ncommon; j++)
			points[count++] =
				(Point){part->common[j], part->frequencies[j] * merge->parts[i].rows};
	}
	qsort_arg(points, count, sizeof(Point), by_value, &merge->sort);
	for (int i = 0; i < count; i++)
		if (unique > 0 && by_value(&points[unique - 1], &points[i], &merge->sort) == 0)
			points[unique - 1].rows += points[i].rows;
		else
			points[unique++] = points[i];
	qsort(points, unique, sizeof(Point), by_rows_descending);

	result->ncommon = Min(unique, SUMMARY_RESOLUTION);
	result->common = palloc(result->ncommon * sizeof(Datum));
	result->frequencies = palloc(result->ncommon * sizeof(float4));
	for (int i = 0; i < result->ncommon; i++)
	{
		result->common[i] = points[i].value;
		result->frequencies[i] = (float4) (points[i].rows / merge->rows);
	}
	merge->points += result->ncommon;
	merge->npoints = unique - result->ncommon;
}

/* A bound stands for half of the bucket on either side of it. */
static void
add_bounds(Merge *merge, const SummaryPart *part)
{
	const Summary *summary = part->summary;
	double share = 1 - summary->null_fraction;
	int last = summary->nbounds - 1;

	for (int i = 0; i < summary->ncommon; i++)
		share -= summary->frequencies[i];
	for (int i = 0; last > 0 && i <= last; i++)
		merge->points[merge->npoints++] =
			(Point){summary->bounds[i],
					Max(share, 0) * part->rows / last / (i == 0 || i == last ? 2 : 1)};
}

static void
merge_histograms(Merge *merge)
{
	Summary *result = merge->result;
	Point *points = merge->points;
	double total = 0;
	double passed = 0;
	int at = 0;

	for (int i = 0; i < merge->nparts; i++)
		add_bounds(merge, &merge->parts[i]);
	if (merge->npoints < 2)
		return;
	qsort_arg(points, merge->npoints, sizeof(Point), by_value, &merge->sort);
	for (int i = 0; i < merge->npoints; i++)
		total += points[i].rows;

	result->nbounds = Min(merge->npoints, SUMMARY_RESOLUTION + 1);
	result->bounds = palloc(result->nbounds * sizeof(Datum));
	for (int i = 0; i < result->nbounds - 1; i++)
	{
		while (at < merge->npoints - 1 &&
			   passed + points[at].rows < total * i / (result->nbounds - 1))
			passed += points[at++].rows;
		result->bounds[i] = points[at].value;
	}
	result->bounds[result->nbounds - 1] = points[merge->npoints - 1].value;
}

SummaryPart
summary_merge(const SummaryPart *parts, int nparts, Oid parent, AttrNumber column)
{
	ValueType type = summary_column_type(parent, column);
	Merge merge = {.parts = palloc(nparts * sizeof(SummaryPart))};
	double all_rows = 0;
	double nulls = 0;
	double bytes = 0;
	Size nvalues = 0;

	for (int i = 0; i < nparts; i++)
	{
		const Summary *part = parts[i].summary;

		all_rows += Max(parts[i].rows, 0);
		if (part == NULL || parts[i].rows <= 0)
			continue;
		merge.parts[merge.nparts++] = parts[i];
		merge.rows += parts[i].rows;
		nulls += parts[i].rows * part->null_fraction;
		bytes += parts[i].rows * part->width;
		nvalues += part->ncommon + part->nbounds;
	}
	if (merge.nparts == 0)
		return (SummaryPart){NULL, all_rows};

	merge.result = palloc(sizeof(Summary));
	*merge.result = (Summary){nulls / merge.rows, (int) rint(bytes / merge.rows)};
	merge.result->distinct =
		merge_distinct(&merge, is_partition_key(parent, column), all_rows);
	if (nvalues > 0 && OidIsValid(type.less))
	{
		merge.points = palloc(nvalues * sizeof(Point));
		summary_prepare_sort(&merge.sort, &type);
		merge_common(&merge);
		merge_histograms(&merge);
	}
	return (SummaryPart){merge.result, all_rows};
}
