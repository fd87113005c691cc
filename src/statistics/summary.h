/*
 * summary.h
 *	  One column's statistics, in a form that can be read from a worker or the catalog,
 *	  merged, and handed to PostgreSQL.
 */
#ifndef JOIN_OPT_SUMMARY_H
#define JOIN_OPT_SUMMARY_H

#include "access/htup.h"
#include "utils/sortsupport.h"

/* As many common values, and histogram buckets, as ANALYZE keeps by default. */
#define SUMMARY_RESOLUTION 100

typedef struct ValueType
{
	Oid type; /* never a domain, whose checks are of no interest here */
	Oid collation;
	Oid equal;
	Oid less; /* without one, no values are kept */
	int16 length;
	bool by_value;
	char alignment;
} ValueType;

typedef struct Summary
{
	double null_fraction;
	int width;		 /* 0 if unknown */
	double distinct; /* as in pg_statistic: a negative one is a share of the rows */
	int ncommon;
	Datum *common;
	float4 *frequencies;
	int nbounds;
	Datum *bounds;
} Summary;

/* Three of the arrays of pg_stats, as text; each may be NULL. */
typedef struct SummaryText
{
	const char *common;
	const char *frequencies;
	const char *bounds;
} SummaryText;

/* What a partition contributes to its parent. */
typedef struct SummaryPart
{
	const Summary *summary; /* NULL if it has none */
	double rows;
} SummaryPart;

/* summary.c */
extern ValueType summary_column_type(Oid table, AttrNumber column);
extern void summary_prepare_sort(SortSupport sort, const ValueType *type);

/* Leaves the summary without values if they do not fit the type. */
extern void summary_read_values(Summary *summary, const SummaryText *text,
								const ValueType *type, int resolution);

/* Returns NULL if pg_statistic has no row for the column. */
extern Summary *summary_from_catalog(Oid table, AttrNumber column, bool inherited);
extern HeapTuple summary_to_tuple(const Summary *summary, Oid table, AttrNumber column,
								  bool inherited);

/* merge.c */

/* The result counts its distinct values, rather than giving a share. */
extern SummaryPart summary_merge(const SummaryPart *parts, int nparts, Oid parent,
								 AttrNumber column);

#endif
