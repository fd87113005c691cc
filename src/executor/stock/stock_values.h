/*
 * stock_values.h
 *	  Keeps settings from changing the values that postgres_fdw moves.
 */
#ifndef JOIN_OPT_STOCK_VALUES_H
#define JOIN_OPT_STOCK_VALUES_H

#include "executor/execdesc.h"

/* stock_values.c */
extern void stock_values_init(void);

/* stock_reads.c: for a query whose executor has started */
extern void stock_values_protect_reads(QueryDesc *query);

#endif
