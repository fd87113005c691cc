/*
 * text_rows.c
 *	  Turns blocks into array literals, and text results into blocks.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "base/quoting.h"
#include "exchange/column.h"
#include "exchange/text_rows.h"

/* What the protocol adds to each row. */
#define ROW_OVERHEAD 7

typedef struct TextColumn
{
	FmgrInfo function;
	Oid input_parameter;
	StringInfoData array;
} TextColumn;

struct TextRows
{
	BlockWriter *writer;
	TextColumn *columns;
	Batch *batch;
	MemoryContext values;
	Size batch_bytes;
	int64 bytes;
};

static void
append_element(StringInfo array, const char *value)
{
	if (array->len > 1)
		appendStringInfoChar(array, ',');
	if (value == NULL)
		appendStringInfoString(array, "NULL");
	else
		quoting_append(array, value, '"');
}

List *
text_rows_as_arrays(BlockReader *reader, TupleDesc columns)
{
	TextColumn *texts = palloc(columns->natts * sizeof(TextColumn));
	int modes = column_set_text_modes();
	List *arrays = NIL;

	for (int i = 0; i < columns->natts; i++)
	{
		Oid output;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(columns, i)->atttypid, &output, &is_varlena);
		fmgr_info(output, &texts[i].function);
		initStringInfo(&texts[i].array);
		appendStringInfoChar(&texts[i].array, '{');
	}
	for (Batch *batch; (batch = reader_next(reader)) != NULL;)
		for (int i = 0; i < columns->natts; i++)
			for (int row = 0; row < batch->nrows; row++)
				append_element(&texts[i].array,
							   batch->columns[i].isnull[row]
								   ? NULL
								   : OutputFunctionCall(&texts[i].function,
														batch->columns[i].values[row]));
	for (int i = 0; i < columns->natts; i++)
	{
		appendStringInfoChar(&texts[i].array, '}');
		arrays = lappend(arrays, cstring_to_text(texts[i].array.data));
	}
	AtEOXact_GUC(true, modes);
	return arrays;
}

TextRows *
text_rows_create(BlockWriter *writer, TupleDesc columns)
{
	TextRows *rows = palloc0(sizeof(TextRows));

	rows->writer = writer;
	rows->columns = palloc(columns->natts * sizeof(TextColumn));
	rows->batch = batch_create(columns->natts);
	rows->values = AllocSetContextCreate(CurrentMemoryContext, "join_opt text rows",
										 ALLOCSET_DEFAULT_SIZES);
	for (int i = 0; i < columns->natts; i++)
	{
		Oid input;

		getTypeInputInfo(TupleDescAttr(columns, i)->atttypid, &input,
						 &rows->columns[i].input_parameter);
		fmgr_info(input, &rows->columns[i].function);
	}
	return rows;
}

/* The values are C strings until now, to be read under one change of the settings. */
static void
flush_rows(TextRows *rows)
{
	MemoryContext caller = MemoryContextSwitchTo(rows->values);
	Batch *batch = rows->batch;
	int modes = column_set_text_modes();

	for (int i = 0; i < batch->ncolumns; i++)
	{
		BatchColumn *column = &batch->columns[i];

		column->has_nulls = memchr(column->isnull, true, batch->nrows) != NULL;
		for (int row = 0; row < batch->nrows; row++)
			if (!column->isnull[row])
				column->values[row] = InputFunctionCall(
					&rows->columns[i].function, DatumGetCString(column->values[row]),
					rows->columns[i].input_parameter, -1);
	}
	AtEOXact_GUC(true, modes);
	MemoryContextSwitchTo(caller);
	if (batch->nrows > 0)
		writer_append(rows->writer, batch);
	MemoryContextReset(rows->values);
	rows->bytes += (int64) rows->batch_bytes;
	rows->batch_bytes = 0;
	batch->nrows = 0;
}

void
text_rows_receive(void *owner, const Bytes *values)
{
	TextRows *rows = owner;
	MemoryContext caller = MemoryContextSwitchTo(rows->values);
	Batch *batch = rows->batch;

	for (int i = 0; i < batch->ncolumns; i++)
	{
		bool isnull = values[i].data == NULL;

		batch->columns[i].isnull[batch->nrows] = isnull;
		batch->columns[i].values[batch->nrows] =
			isnull ? 0 : CStringGetDatum(pstrdup(values[i].data));
		rows->batch_bytes += VARHDRSZ + values[i].size;
	}
	MemoryContextSwitchTo(caller);
	rows->batch_bytes += ROW_OVERHEAD;
	if (++batch->nrows == BATCH_ROWS || rows->batch_bytes > BATCH_BYTES)
		flush_rows(rows);
}

int64
text_rows_finish(TextRows *rows, List **buckets, KeySummary *keys)
{
	flush_rows(rows);
	*buckets = writer_finish(rows->writer, keys);
	return rows->bytes;
}
