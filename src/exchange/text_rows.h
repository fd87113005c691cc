/*
 * text_rows.h
 *	  Rows as text, the only form that a worker without the extension knows.
 */
#ifndef JOIN_OPT_TEXT_ROWS_H
#define JOIN_OPT_TEXT_ROWS_H

#include "exchange/reader.h"
#include "exchange/writer.h"

typedef struct TextRows TextRows;

/* The text of a text[] for each column, as a List of text. */
extern List *text_rows_as_arrays(BlockReader *reader, TupleDesc columns);

/* Reads the rows that a RowReceiver is given, for a writer. */
extern TextRows *text_rows_create(BlockWriter *writer, TupleDesc columns);
extern void text_rows_receive(void *owner, const Bytes *values);

/* Finishes the writer, and returns about the bytes that arrived. */
extern int64 text_rows_finish(TextRows *rows, List **buckets, KeySummary *keys);

#endif
