/*
 * routing.h
 *	  Decides which bucket a row goes to.
 *
 * A row's keys pick a slot, exactly as they would pick a partition, and a table maps
 * slots to buckets.  So one mechanism spreads rows evenly, and sends them to where a
 * sharded table keeps the same keys.
 *
 * Keys are hashed and compared by their own type's default operator class.  The
 * planner uses a routing only where that belongs to the family of the join operator,
 * which is what makes 1::int4 meet 1::int8, and 1.0 meet 1.00.
 */
#ifndef JOIN_OPT_ROUTING_H
#define JOIN_OPT_ROUTING_H

#include "access/tupdesc.h"
#include "executor/tuptable.h"
#include "nodes/parsenodes.h"
#include "partitioning/partdefs.h"

#include "base/settings.h"
#include "base/wire.h"
#include "batch/batch.h"

typedef enum RoutingKind
{
	ROUTING_ANY,   /* no keys: the slots take turns */
	ROUTING_HASH,  /* slot = hash modulo the number of slots */
	ROUTING_RANGE, /* a slot below each bound, one above the last, one for NULL */
	ROUTING_LIST   /* a slot for each bound, one for other values, one for NULL */
} RoutingKind;

typedef struct RoutingKey
{
	int column;		  /* from 0 */
	char *bound_type; /* NULL with ROUTING_HASH */
	bool c_collation; /* else the database's */
} RoutingKey;

typedef struct RoutingBound
{
	int kind;	 /* a PartitionRangeDatumKind */
	char *value; /* as text; NULL for MINVALUE and MAXVALUE */
} RoutingBound;

typedef struct Routing
{
	RoutingKind kind;
	List *keys;	  /* of RoutingKey */
	List *bounds; /* of RoutingBound: ascending, a value for each key in turn */
	int nbuckets;
	List *slot_buckets;
} Routing;

typedef struct Router Router;

extern void routing_wire(Wire *wire, Routing *routing);

/* The function that compares a bound with a key of perhaps another type, if any. */
extern Oid routing_comparison(Oid bound_type, Oid key_type);

/* Validates the routing against the columns, since a worker cannot trust it. */
extern Router *router_create(const Routing *routing, TupleDesc columns);

/*
 * Routes rows to the partitions of a table that is partitioned by hash, with the table's
 * own operator classes and collations.  A bucket is a partition's index; the one after
 * the last takes the rows that no partition does.  key_columns says where each key lies.
 */
extern Router *router_create_for_table(PartitionKey key, PartitionDesc partitions,
									   const int *key_columns);

/* Makes a router that serves only router_hash(). */
extern Router *router_create_hasher(List *key_columns, TupleDesc columns);

/* These may leak into the current memory context. */
extern void router_hash(Router *router, const Batch *batch, uint64 *hashes);
extern void router_assign(Router *router, const Batch *batch, uint16 *buckets);

/* Returns the bucket of one row, whose columns must have been extracted. */
extern int router_assign_row(Router *router, const TupleTableSlot *row);

#endif
