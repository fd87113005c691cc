/*
 * packing.h
 *	  A block's column of integers, or of numerics with one scale, as distances from the
 *	  least of them, in as few bits as the greatest needs.
 */
#ifndef JOIN_OPT_PACKING_H
#define JOIN_OPT_PACKING_H

#include "exchange/column.h"

/*
 * Appends the packed form of a buffer's values.  Returns false, and appends nothing, if
 * packing would save too little.
 */
extern bool packing_append(StringInfo block, const ColumnType *type,
						   const ColumnBuffer *buffer);

/* Reads the start of a packed column. */
extern void packing_open(const ColumnType *type, ColumnCursor *cursor);

/*
 * Decodes the next values.  The caller must have set the column's NULL flags already.
 * Numerics stay scaled if the type says so, or are made in the current memory context.
 */
extern void packing_decode(const ColumnType *type, ColumnCursor *cursor, int nrows,
						   BatchColumn *column);

#endif
