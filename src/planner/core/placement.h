/*
 * placement.h
 *	  Where a relation's rows are, as a small value.
 *
 * A placement names the workers that have the rows.  If it is known which row is on
 * which worker, it also has a partitioning: a row's keys select a slot, and each slot is
 * owned by one worker.  A join or a grouping needs no shuffle if its inputs are placed
 * by its keys already.
 */
#ifndef JOIN_OPT_PLACEMENT_H
#define JOIN_OPT_PLACEMENT_H

#include "nodes/pathnodes.h"
#include "partitioning/partbounds.h"

#include "exchange/routing.h"

/* This owns a slot that holds no rows, such as the slot of a pruned partition. */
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
 * With a partitioning, "keys" has a list of expressions for each of its keys.  There can
 * be several because a join makes them equal: after a.x = b.y, either one tells where a
 * row is.
 *
 * An outer join pads a row with NULLs on whichever worker that row is.  So the
 * expressions in "padded" tell where a row is only if they are not NULL.  That is enough
 * for a later join, in which NULL matches nothing, but not for grouping, where the NULLs
 * form a group.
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

/*
 * Returns the partitioning of a table whose partitions have these owners, or NULL if the
 * workers could not route rows by its bounds.
 */
extern Partitioning *partitioning_of_table(RelOptInfo *rel, const int *partition_owners);

/* The same for a table that the query does not scan.  The keys are its key's values. */
extern Partitioning *partitioning_of_bounds(PartitionBoundInfo bounds, List *keys,
											const Oid *families, const Oid *collations,
											const int *partition_owners);

/* Returns those of the expressions that rows can be hashed by, in their form as keys. */
extern List *partitioning_hashable_keys(List *exprs);

extern Partitioning *partitioning_by_hash(List *keys, int nbuckets, Bitmapset *workers);
extern Partitioning *partitioning_in_turn(Bitmapset *workers);

/*
 * Returns one partitioning that holds for the rows of both placements, or NULL if they
 * may have equal keys on different workers.
 */
extern const Partitioning *partitioning_merge(const Placement *a, const Placement *b);

/* Gives every slot one of the placement's workers, so that any row can be routed. */
extern const Partitioning *partitioning_complete(const Placement *placement);

/* Does each slot have an owner among these workers? */
extern bool partitioning_is_complete(const Partitioning *partitioning,
									 Bitmapset *workers);

/*
 * Returns a partitioning that sends each row to the same worker, but in buckets that are
 * small enough to tell a hot key from the rest.
 */
extern const Partitioning *partitioning_refine(const Partitioning *partitioning,
											   Bitmapset *workers);

/* Fills in the routing, except for its key columns.  Returns each bucket's worker. */
extern List *partitioning_to_routing(const Partitioning *partitioning, Routing *routing);

/* Can values of this type be routed as the given key? */
extern bool partitioning_accepts(const Partitioning *partitioning, int key, Oid type);

/*
 * Is this side of a join placed by the join's keys?  If so, returns a JoinKey for each
 * of the placement's keys, and else NIL.  If "other" is given, the opposite side of each
 * JoinKey must also be the corresponding key of that placement.
 */
extern List *placement_match(const Placement *placement, List *join_keys, int side,
							 const Placement *other);

/* Can both sides of the equality be routed as the given key? */
extern bool join_key_suits(const JoinKey *equality, const Partitioning *partitioning,
						   int key);

/* Returns the JoinKeys by which both sides can be hashed. */
extern List *join_keys_hashable(List *keys);
extern List *join_keys_side(List *keys, int side);

extern bool placement_has_key(List *alternatives, Expr *expr);

/* Drops the keys that cannot be computed from these columns any more. */
extern void placement_restrict(Placement *placement, List *columns);

/*
 * Translates the placement for a relation that yields these expressions under new names.
 */
extern Placement placement_rename(const Placement *placement, List *exprs, List *names);

/* Are all rows that agree on these expressions, NULLs included, on one worker? */
extern bool placement_groups(const Placement *placement, List *exprs);

/* Returns the placement of a UNION ALL, whose branches have the same columns. */
extern Placement placement_union(const Placement *a, const Placement *b);

/* Does a serve every join that b does? */
extern bool placement_covers(const Placement *a, const Placement *b);

#endif
