/*
 * table_shared.c
 *	  Hands a finished hash table to the other processes of a parallel plan.
 */
#include "postgres.h"

#include "batch/table.h"

/* Followed by the table's has_nulls. */
typedef struct PublishedTable
{
	uint32 nrows;
	uint32 nslots;
	uint32 nheads;
	int64 least_key;
	dsa_pointer directory;
	uint32 nchunks;
	dsa_pointer chunks[FLEXIBLE_ARRAY_MEMBER];
} PublishedTable;

dsa_pointer
batch_table_publish(BatchTable *table)
{
	uint32 nchunks = (table->nrows + (1U << table->chunk_bits) - 1) >> table->chunk_bits;
	dsa_pointer pointer =
		dsa_allocate(table->area, sizeof(PublishedTable) + nchunks * sizeof(dsa_pointer) +
									  table->layout.ncolumns);
	PublishedTable *published = dsa_get_address(table->area, pointer);

	*published =
		(PublishedTable){table->nrows,	   table->nslots,			table->nheads,
						 table->least_key, table->shared_directory, nchunks};
	memcpy(published->chunks, table->shared_chunks, nchunks * sizeof(dsa_pointer));
	memcpy(published->chunks + nchunks, table->has_nulls, table->layout.ncolumns);
	table->shared_blocks = NIL;
	return pointer;
}

void
batch_table_attach(BatchTable *table, dsa_area *area, dsa_pointer pointer)
{
	PublishedTable *published = dsa_get_address(area, pointer);
	void *directory = dsa_get_address(area, published->directory);

	batch_table_share(table, area);
	table->nrows = published->nrows;
	table->nslots = published->nslots;
	table->nheads = published->nheads;
	table->least_key = published->least_key;
	if (table->nheads > 0)
		table->heads = directory;
	else
		table->slots = directory;
	table->chunks =
		MemoryContextAlloc(table->context, published->nchunks * sizeof(char *));
	for (uint32 i = 0; i < published->nchunks; i++)
		table->chunks[i] = dsa_get_address(area, published->chunks[i]);
	memcpy(table->has_nulls, published->chunks + published->nchunks,
		   table->layout.ncolumns);
}
