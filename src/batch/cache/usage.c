/*
 * usage.c
 *	  The SQL functions that show and empty this server's column cache.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"

#include "base/compat.h"
#include "batch/cache/store.h"

PG_FUNCTION_INFO_V1(join_opt_cached_tables);
PG_FUNCTION_INFO_V1(join_opt_forget_columns);
PG_FUNCTION_INFO_V1(join_opt_await_drop);

static void
add_row(ReturnSetInfo *result, StoreTable table)
{
	int64 *pages = palloc0(MaxHeapAttributeNumber * sizeof(int64)); /* by column */
	int64 most_pages = 0;
	int64 bytes = 0;
	ListCell *cell;

	foreach (cell, store_files(table))
	{
		const StoreFile *file = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		bytes += file->bytes;
		pages[file->key.column] += store_count_pages(file->key);
		most_pages = Max(most_pages, pages[file->key.column]);
	}
	if (bytes > 0)
		tuplestore_putvalues(result->setResult, result->setDesc,
							 (Datum[]){ObjectIdGetDatum(table.relation),
									   Int64GetDatum(bytes), Int64GetDatum(most_pages),
									   Int64GetDatum(store_read_use(table)->hits)},
							 (bool[4]){false});
	pfree(pages);
}

/* _cached_tables() returns table (relation oid, bytes int8, pages int8, hits int8) */
Datum
join_opt_cached_tables(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, store_tables())
	{
		if (((StoreTable *) lfirst(cell))->database == MyDatabaseId)
			add_row((ReturnSetInfo *) fcinfo->resultinfo, *(StoreTable *) lfirst(cell));
	}
	PG_RETURN_VOID();
}

/* _forget_columns() returns void */
Datum
join_opt_forget_columns(PG_FUNCTION_ARGS)
{
	store_forget(MyDatabaseId, InvalidOid);
	PG_RETURN_VOID();
}

/* This event trigger only loads the library, whose hook then sees what is dropped. */
Datum
join_opt_await_drop(PG_FUNCTION_ARGS)
{
	PG_RETURN_NULL();
}
