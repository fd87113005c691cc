/*
 * shard_choice.c
 *	  Makes the expression that tells in which shard a row belongs.
 *
 * That is a call of join_opt.shard_of(), if the workers can route by all of the table's
 * bounds.  They cannot with an enum, say, or a collation that may differ there.  The
 * expression then tries each shard's partition constraint in turn, and is shipped or not
 * like any other.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_collation.h"
#include "miscadmin.h"
#include "partitioning/partdesc.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "base/compat.h"
#include "base/extension.h"
#include "exchange/column.h"
#include "planner/core/columns.h"
#include "planner/core/placement.h"
#include "planner/write/shard_choice.h"
#include "write/layout.h"

typedef struct Layout
{
	const Target *target;
	List *levels;
	List *keys;	   /* the arguments that the levels route by */
	Oid collation; /* the default one if a level orders text by it */
} Layout;

static Const *
shard_constant(Oid shard)
{
	return makeConst(OIDOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(shard), false,
					 true);
}

static LayoutLevel *
add_level(Layout *layout, Relation table)
{
	LayoutLevel *level = palloc0(sizeof(LayoutLevel));

	level->table = pstrdup(RelationGetRelationName(table));
	layout->levels = lappend(layout->levels, level);
	return level;
}

static void
take_no_rows(LayoutLevel *level)
{
	level->routing = (Routing){.nbuckets = 1, .slot_buckets = list_make1_int(0)};
	level->branches = list_make1(palloc0(sizeof(LayoutBranch)));
}

/* Returns the partition that each bucket leads to, or NIL if the workers cannot route. */
static List *
set_routing(Layout *layout, Routing *routing, Relation parent, PartitionDesc partitions)
{
	PartitionKey key = RelationGetPartitionKey(parent);
	List *values = target_partition_key(layout->target, parent);
	int *indexes = palloc(partitions->nparts * sizeof(int));
	Partitioning *partitioning;
	List *buckets;
	int modes;

	for (int i = 0; i < partitions->nparts; i++)
		indexes[i] = i;
	partitioning = partitioning_of_bounds(partitions->boundinfo, values,
										  key->partopfamily, key->partcollation, indexes);
	if (partitioning == NULL)
		return NIL;
	modes = column_set_text_modes();
	buckets = partitioning_to_routing(partitioning, routing);
	AtEOXact_GUC(true, modes);

	for (int i = 0; i < key->partnatts; i++)
	{
		((RoutingKey *) list_nth(routing->keys, i))->column =
			columns_add(&layout->keys, list_nth(values, i));
		if (partitioning->collations[i] != DEFAULT_COLLATION_OID)
			continue;

		/* Only a collatable argument can make the call ask for the same collation. */
		if (!type_is_collatable(exprType(list_nth(values, i))))
			return NIL;
		layout->collation = DEFAULT_COLLATION_OID;
	}
	return list_length(layout->keys) < FUNC_MAX_ARGS ? buckets : NIL;
}

/* Returns false if the workers cannot route by this table's bounds, or by those below. */
static bool
add_parent(Layout *layout, Oid table)
{
	Relation parent = table_open(table, RowExclusiveLock);
	PartitionDesc partitions = RelationGetPartitionDesc(parent, true);
	LayoutLevel *level = add_level(layout, parent);
	bool is_routable = true;
	List *buckets = NIL;
	ListCell *cell;

	check_stack_depth();
	if (partitions->nparts == 0)
		take_no_rows(level);
	else
	{
		buckets = set_routing(layout, &level->routing, parent, partitions);
		is_routable = buckets != NIL;
		if (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
			level->key = pg_get_partkeydef_columns(table, true);
	}
	foreach (cell, buckets)
	{
		LayoutBranch *branch = palloc0(sizeof(LayoutBranch));
		int partition = lfirst_int(cell);

		level->branches = lappend(level->branches, branch);
		if (partition != NO_WORKER && partitions->is_leaf[partition])
			branch->shard = partitions->oids[partition];
		else if (partition != NO_WORKER)
		{
			branch->level = list_length(layout->levels);
			is_routable = is_routable && add_parent(layout, partitions->oids[partition]);
		}
	}
	table_close(parent, NoLock);
	return is_routable;
}

static Node *
make_call(const Layout *layout)
{
	return (Node *) makeFuncExpr(extension_function("shard_of"), OIDOID,
								 lcons(layout_pack(layout->levels), layout->keys),
								 InvalidOid, layout->collation, COERCE_EXPLICIT_CALL);
}

static Node *
by_constraints(const Target *target)
{
	Layout nowhere = {target, NIL, list_make1(makeBoolConst(true, false))};
	CaseExpr *choice = makeNode(CaseExpr);
	ListCell *cell;

	foreach (cell, target->shards)
	{
		Relation shard = table_open(lfirst_oid(cell), NoLock);
		CaseWhen *when = makeNode(CaseWhen);
		List *constraint = RelationGetPartitionQual(shard);

		/*
		 * If the target is a partition itself, its own constraint is part of each of
		 * these.  Partitions of one tree all have columns of the same names.
		 */
		when->expr = make_ands_explicit(
			map_partition_varattnos(constraint, 1, target->relation, shard));
		when->result = (Expr *) shard_constant(lfirst_oid(cell));
		when->location = -1;
		choice->args = lappend(choice->args, when);
		table_close(shard, NoLock);
	}
	take_no_rows(add_level(&nowhere, target->relation));
	choice->defresult = (Expr *) make_call(&nowhere);
	choice->casetype = OIDOID;
	choice->location = -1;
	return (Node *) choice;
}

Node *
shard_choice(const Target *target)
{
	Layout layout = {target, .collation = C_COLLATION_OID};

	if (target->parents == NIL)
		return (Node *) shard_constant(RelationGetRelid(target->relation));

	/*
	 * The bounds of a table say nothing of the rows that its own parent sends elsewhere.
	 */
	if (!target->relation->rd_rel->relispartition &&
		add_parent(&layout, RelationGetRelid(target->relation)))
		return make_call(&layout);
	return by_constraints(target);
}
