/*
 * column.h
 *	  How one column's values lie in a block.
 *
 * Common types travel as their own bytes, and are checked on arrival, because
 * PostgreSQL's functions trust a datum.  Every other type travels as its text,
 * which holds no OID, and is laid out exactly as a text column.
 */
#ifndef JOIN_OPT_COLUMN_H
#define JOIN_OPT_COLUMN_H

#include "fmgr.h"
#include "lib/stringinfo.h"

#include "batch/batch.h"

typedef enum ColumnLayout
{
	LAYOUT_FIXED,	/* one slot a row, zero where NULL */
	LAYOUT_VARLENA, /* the non-NULL values, as in a heap tuple */
	LAYOUT_AS_TEXT	/* likewise, through the type's output and input functions */
} ColumnLayout;

typedef struct ColumnType
{
	Oid type;
	ColumnLayout layout;
	int16 length;
	bool by_value;
	FmgrInfo output;
	FmgrInfo input;
	Oid input_parameter;
	bool stays_scaled; /* its reader takes numerics as a scaled column */
} ColumnType;

/* A column of a block that is being filled. */
typedef struct ColumnBuffer
{
	StringInfoData values;
	StringInfoData nulls; /* a byte a row, up to the last batch with a NULL */

	/* While all numerics came with one scale, the values are bigints, without NULLs. */
	bool is_scaled;
	int scale;
} ColumnBuffer;

/* The unread rest of a column of a block. */
typedef struct ColumnCursor
{
	const char *nulls; /* NULL if there are none */
	const char *next;
	const char *end;

	const struct PackedHeader *packed; /* NULL unless it is packed */
	uint32 unpacked;				   /* values so far */
} ColumnCursor;

/* Rows of a batch, by number. */
typedef struct RowSet
{
	const uint16 *rows;
	int count;
} RowSet;

extern void column_type_init(ColumnType *column, Oid type);

/* Do the type's values mean the same in every database encoding? */
extern bool column_ignores_encoding(Oid type);

extern void column_append(ColumnType *type, ColumnBuffer *buffer, int buffered_rows,
						  const BatchColumn *column, RowSet rows);

/* Gives a buffer of scaled numerics the layout that numerics have in a block. */
extern void column_unscale(ColumnBuffer *buffer);

/* Converts the stored values of a by-value type to Datums. */
extern void column_widen(const ColumnType *type, const char *slots, int count,
						 Datum *values);

/* By-reference results point into the block, or into the current memory context. */
extern void column_decode(ColumnType *type, ColumnCursor *cursor, int nrows,
						  BatchColumn *column);

/*
 * Makes values print in the form that any session reads back unchanged.  Undo it
 * with AtEOXact_GUC(true, the result).
 */
extern int column_set_text_modes(void);

extern void column_require(bool condition);

#endif
