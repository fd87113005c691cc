/*
 * fold.h
 *	  Any built-in aggregate over the rows of a store, through its own functions.
 */
#ifndef JOIN_OPT_BATCH_FOLD_H
#define JOIN_OPT_BATCH_FOLD_H

#include "nodes/primnodes.h"

#include "batch/order/store.h"

/* What an Aggref and a WindowFunc have in common.  Its Vars are columns of the store. */
typedef struct AggregateCall
{
	Oid function;
	Oid result_type;
	Oid collation;
	List *arguments;
	const Var *filter; /* or NULL */
} AggregateCall;

typedef struct Fold Fold;

extern bool fold_supports(Oid function);

/* Whether PostgreSQL can take a row out of the aggregate again, which a fold cannot. */
extern bool fold_has_inverse(Oid function);

extern Fold *fold_create(const AggregateCall *call, const RowStore *store);

/* This must come before the first row too. */
extern void fold_restart(Fold *fold);

/* The filter is the caller's to apply. */
extern void fold_add(Fold *fold, uint64 row);

/* The result so far, in the current memory context. */
extern NullableDatum fold_result(Fold *fold);

/* NULL is stored as zero, which reads as false. */
static inline bool
filter_passes(const Var *filter, const RowStore *store, uint64 row)
{
	return filter == NULL ||
		   DatumGetBool(store_value(store, row, filter->varattno - 1).value);
}

#endif
