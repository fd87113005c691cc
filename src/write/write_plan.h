/*
 * write_plan.h
 *	  What is to become of the rows that a write's stages produce.
 *
 * A write is planned as a SELECT whose rows are changes: "insert these values", or "give
 * the row at this ctid these values".  The root of its stage plan puts each change into
 * the bucket of its shard.  The shard's worker then applies the bucket, with an ordinary
 * INSERT, UPDATE or DELETE for each action.
 *
 * An attribute is a column of the target table, by the number that it has there.  A
 * column is one of the changes', from 1, and 0 stands for none.
 */
#ifndef JOIN_OPT_WRITE_PLAN_H
#define JOIN_OPT_WRITE_PLAN_H

#include "nodes/primnodes.h"

#include "base/reason.h"
#include "deparse/shippable.h"
#include "exchange/routing.h"

/* MERGE has one for each WHEN clause that does something.  The others have just one. */
typedef struct WriteAction
{
	CmdType command;
	int number;		  /* that its rows have in the action column */
	List *attributes; /* that it gives a value */
	bool moves_rows;  /* it is an UPDATE that may send a row to another shard */
} WriteAction;

typedef enum ReturnedKind
{
	RETURNED_ATTRIBUTE, /* of the row as RETURNING shows it by default */
	RETURNED_OLD,
	RETURNED_NEW,
	RETURNED_COLUMN, /* the change carries it, as it comes from another table */
	RETURNED_COMMAND /* merge_action() */
} ReturnedKind;

/* A value that the workers return.  The coordinator computes RETURNING from these. */
typedef struct Returned
{
	ReturnedKind kind;
	int number; /* of the attribute or the column */
} Returned;

typedef struct Conflict
{
	OnConflictAction action;
	char *arbiter; /* the InferenceElems and their predicate, from nodeToString() */

	List *attributes; /* that DO UPDATE sets */

	/* If the shard computes it, the SQL reads the inputs as r0.c1, r0.c2 and so on. */
	List *inputs;	 /* attributes of the stored row; negated, of the excluded one */
	List *values;	 /* a String of SQL for each attribute */
	char *condition; /* or NULL */

	/*
	 * Otherwise these columns have the stored row's ctid, the condition, and the values.
	 */
	List *carried;
} Conflict;

/* A value that each inserted row draws: a sequence's next number, or a random UUID. */
typedef struct Draw
{
	Oid sequence;
	bool checks_privileges; /* an identity column asks for none */
} Draw;

typedef struct WriteShard
{
	Oid table;
	int worker; /* an index into the stage plan's workers */
} WriteShard;

typedef struct WritePlan
{
	CmdType command;
	Oid table;
	bool sets_tag;	 /* it is the statement itself, and not one of its CTEs */
	bool pins_reads; /* other parts of the statement read the table; see stage/pin.c */
	Needs needs;	 /* of each worker that gets rows */

	/* There is a bucket for each, in order, and then those of the macros below. */
	List *shards;

	List *column_types;
	int action_column;
	int ctid_column;
	int position_column;	/* in the source, if that has an order to keep */
	int destination_column; /* the shard in which an updated row belongs */
	List *value_columns;	/* by attribute */

	/*
	 * If there are draws, the root's rows lack some values and their shard.  A further
	 * stage reads the columns and then the draws as r0.c1, r0.c2 and so on.
	 */
	List *draws;
	List *drawn_values; /* a String of SQL for each column, and one for the shard */

	List *actions;
	Conflict conflict;

	bool returns_rows;
	List *returned;
	bool keeps_order; /* the last returned value is the row's position in the source */
} WritePlan;

/* Takes the rows of a shard that was attached after the plan was made. */
#define write_unknown_bucket(plan) list_length((plan)->shards)

/* Takes the rows that have no shard: a MERGE has no action, or draws are to come. */
#define write_idle_bucket(plan) (list_length((plan)->shards) + 1)

#define WRITE_MAX_SHARDS (ROUTING_MAX_BUCKETS - 2)

#define write_value_column(plan, attribute)                                              \
	list_nth_int((plan)->value_columns, (attribute) -1)

/* Adds what moving such values asks of the workers.  Returns why they cannot move, or
 * NULL. */
extern const Reason *write_plan_note_value(WritePlan *plan, Node *value);

extern Const *write_plan_pack(WritePlan *plan);
extern WritePlan *write_plan_unpack(const Const *packed);

/*
 * Returns the routing that takes rows to these buckets, by the shard's OID in a column.
 */
extern Routing write_plan_routing(const WritePlan *plan, int column);

/* Returns "Insert", "Update", "Delete" or "Merge". */
extern const char *write_command_name(CmdType command);

#endif
