/*
 * ordered_call.h
 *	  One aggregate, with or without an order of its own, over a group of stored rows.
 */
#ifndef JOIN_OPT_BATCH_ORDERED_CALL_H
#define JOIN_OPT_BATCH_ORDERED_CALL_H

#include "nodes/primnodes.h"

#include "batch/order/radix.h"

typedef struct OrderedCall OrderedCall;

extern bool ordered_call_supports(const Aggref *aggref);

/* Its arguments and its filter must be columns of the store.  Calls may share a list. */
extern OrderedCall *ordered_call_create(const Aggref *aggref, RowStore *store,
										RowList *list);

/* This must be called whenever the store has been filled. */
extern void ordered_call_start(OrderedCall *call);

/* Groups must come in order.  The result is in the store or in the current context. */
extern NullableDatum ordered_call_result(OrderedCall *call, int64 start, int64 end);

#endif
