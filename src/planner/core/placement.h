/*
 * placement.h
 *	  Where a relation's rows are, as a small value.
 */
#ifndef JOIN_OPT_PLACEMENT_H
#define JOIN_OPT_PLACEMENT_H

#include "nodes/pathnodes.h"
#include "partitioning/partbounds.h"

#include "exchange/routing.h"

/* The owner of a slot that holds no rows, as that of a pruned partition. */
#define NO_WORKER (-1)

/* A function from keys to workers: the planner's form of a Routing. */
typedef struct Partitioning
{
	RoutingKind kind;
	int nkeys;
	Oid families[PARTITION_MAX_KEYS]; /* whose equality keeps rows together */
	Oid bound_types[PARTITION_MAX_KEYS];
	Oid collations[PARTITION_MAX_KEYS];
	PartitionBoundInfo bounds; /* for ranges and lists */
	int nslots;
	int *owners;
	bool bucket_per_slot; /* else a shuffle has a bucket for each worker */
} Partitioning;

/*
 * With a partitioning, each of its keys has a list of expressions, and a row is on
 * the worker that any choice of them names.  For the padded ones that holds only where
 * they are not NULL, since an outer join pads rows wherever they are.  That is enough
 * for a later join, but not for grouping.
 */
typedef struct Placement
{
	Bitmapset *workers; /* NULL: on the coordinator */
	const Partitioning *partitioning;
	List *keys;
	List *padded;
} Placement;

/* An equality that a join can be partitioned by. */
typedef struct JoinKey
{
	Oid operator;
	Expr *sides[2]; /* outer, inner */
	int left_side;	/* which of them the operator takes first */
} JoinKey;

/* The partitioning of a table whose partitions have these owners; NULL if unusable. */
extern Partitioning *partitioning_of_table(RelOptInfo *rel, const int *partition_owners);

/* Those of the expressions that rows can be hashed by, as keys. */
extern List *partitioning_hashable_keys(List *exprs);

extern Partitioning *partitioning_by_hash(List *keys, int nbuckets, Bitmapset *workers);
extern Partitioning *partitioning_in_turn(Bitmapset *workers);

/* One that is right for the rows of both, or NULL. */
extern const Partitioning *partitioning_merge(const Placement *a, const Placement *b);

/* Gives every slot one of the placement's workers, so that any row can be routed. */
extern const Partitioning *partitioning_complete(const Placement *placement);

/* The same function, with buckets small enough to tell a hot key from the rest. */
extern const Partitioning *partitioning_refine(const Partitioning *partitioning,
											   Bitmapset *workers);

/* Fills in all but the key columns; returns each bucket's worker. */
extern List *partitioning_to_routing(const Partitioning *partitioning, Routing *routing);

/* Can values of this type be routed as the given key? */
extern bool partitioning_accepts(const Partitioning *partitioning, int key, Oid type);

/*
 * For each of the placement's keys, a JoinKey whose given side is that key; NIL if one
 * is missing.  With other, the JoinKey's other side must be the same key of that.
 */
extern List *placement_match(const Placement *placement, List *join_keys, int side,
							 const Placement *other);

/* Can both sides of the equality be routed as the given key? */
extern bool join_key_suits(const JoinKey *equality, const Partitioning *partitioning,
						   int key);

/* Those that both sides can be hashed by. */
extern List *join_keys_hashable(List *keys);
extern List *join_keys_side(List *keys, int side);

extern bool placement_has_key(List *alternatives, Expr *expr);

/* Drops the keys that cannot be computed from these columns any more. */
extern void placement_restrict(Placement *placement, List *columns);

/* The same placement, for a relation that yields these expressions under those names. */
extern Placement placement_rename(const Placement *placement, List *exprs, List *names);

/* Are all rows that agree on these expressions, NULLs included, on one worker? */
extern bool placement_groups(const Placement *placement, List *exprs);

/* That of the rows of both, whose columns have the same names. */
extern Placement placement_union(const Placement *a, const Placement *b);

/* Does a serve every join that b does? */
extern bool placement_covers(const Placement *a, const Placement *b);

#endif
