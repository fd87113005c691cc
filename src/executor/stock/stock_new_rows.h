/*
 * stock_new_rows.h
 *	  Checks the rows that postgres_fdw is about to write.
 */
#ifndef JOIN_OPT_STOCK_NEW_ROWS_H
#define JOIN_OPT_STOCK_NEW_ROWS_H

#include "foreign/fdwapi.h"

/* Puts the checks in front of postgres_fdw's callbacks. */
extern void stock_new_rows_wrap(FdwRoutine *routine);

#endif
