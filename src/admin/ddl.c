/*
 * ddl.c
 *	  Runs the SQL of the administrative functions.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "admin/ddl.h"
#include "base/formatting.h"
#include "exchange/column.h"

List *
admin_query(const char *sql)
{
	MemoryContext caller = CurrentMemoryContext;
	List *values = NIL;

	/* Among the modes is a search_path that no other user can plant objects in. */
	int settings = column_set_text_modes();

	SPI_connect();
	if (SPI_execute(sql, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
	for (uint64 i = 0; SPI_tuptable != NULL && i < SPI_processed; i++)
	{
		MemoryContext spi = MemoryContextSwitchTo(caller);

		values = lappend(values,
						 SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1));
		MemoryContextSwitchTo(spi);
	}
	SPI_finish();
	AtEOXact_GUC(true, settings);
	return values;
}

void
admin_execute(const char *format, ...)
{
	StringInfoData sql;

	FORMAT_ARGUMENTS(&sql, format);
	(void) admin_query(sql.data);
}

void
admin_require_superuser(const char *action)
{
	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to %s", action),
				errhint("Call it as a superuser who is mapped to a superuser on each "
						"worker."));
}
