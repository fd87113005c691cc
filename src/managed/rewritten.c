/*
 * rewritten.c
 *	  Keeps a transaction from a shard that was rewritten or moved after its
 *	  snapshot there.
 *
 * Such a shard would seem empty.  A transaction has one snapshot on each worker, even
 * at READ COMMITTED, so it has to start again.
 *
 * A rewrite invalidates the table here, and ends before anybody can lock it again.  So
 * only the session's first transaction to use the table after an invalidation needs to
 * ask.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "managed/rewritten.h"
#include "base/compat.h"
#include "catalog/tables.h"
#include "deparse/sql_text.h"
#include "remote/question.h"

typedef struct Use
{
	Oid table;
	TimestampTz transaction; /* the start of the first one that used it */
	bool is_rewritten;
} Use;

static HTAB *uses = NULL;

static void
forget_uses(Datum unused, Oid table)
{
	HASH_SEQ_STATUS scan;
	Use *use;

	if (OidIsValid(table))
	{
		(void) hash_search(uses, &table, HASH_REMOVE, NULL);
		return;
	}
	hash_seq_init(&scan, uses);
	while ((use = hash_seq_search(&scan)) != NULL)
		(void) hash_search(uses, &use->table, HASH_REMOVE, NULL);
}

static bool
is_in_doubt(Oid table)
{
	Use *use;

	if (uses == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Use)};

		uses = hash_create("join_opt used tables", 16, &control, HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(forget_uses, (Datum) 0);
	}
	use = hash_search(uses, &table, HASH_FIND, NULL);
	if (use == NULL)
	{
		Use first = {table, GetCurrentTransactionStartTimestamp(),
					 catalog_is_rewritten(table)};

		use = hash_search(uses, &table, HASH_ENTER, NULL);
		*use = first;
	}
	return use->is_rewritten && use->transaction == GetCurrentTransactionStartTimestamp();
}

static Statement *
make_question(Oid shard, Oid user)
{
	Statement *statement = palloc0(sizeof(Statement));
	Worker *worker = palloc(sizeof(Worker));

	*worker = (Worker){GetForeignTable(shard)->serverid, user, shard};
	statement->worker = worker;
	statement->sql = "SELECT EXISTS (SELECT FROM pg_class WHERE oid = $1::regclass "
					 "AND relfilenode = pg_relation_filenode(oid))";
	statement->argument = cstring_to_text(sql_shard_name(shard));
	return statement;
}

static void
ask_workers(const PlannedStmt *plan, RangeTblEntry *table)
{
	List *questions = NIL;
	Oid user = InvalidOid;
	ListCell *cell;

	(void) compat_is_checked(plan, table, &user);
	foreach (cell, plan->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_FOREIGN_TABLE &&
			get_rel_relispartition(entry->relid) &&
			get_partition_parent(entry->relid, true) == table->relid)
			questions = lappend(questions, make_question(entry->relid, user));
	}
	if (questions != NIL)
		question_ask(questions);
	foreach (cell, questions)
	{
		const text *is_current = ((Statement *) lfirst(cell))->result;

		if (is_current != NULL && *VARDATA_ANY(is_current) == 'f')
			ereport(
				ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to concurrent rewrite of table "
					   "\"%s\"",
					   get_rel_name(table->relid)),
				errdetail("This transaction had read from its workers before that."),
				errhint("The transaction might succeed if retried."));
	}
}

void
rewritten_check(const PlannedStmt *plan)
{
	static TimestampTz last_transaction = 0;

	/* A statement by itself takes its snapshots under the table's lock. */
	bool stands_alone = !IsTransactionBlock() &&
						last_transaction != GetCurrentTransactionStartTimestamp();
	ListCell *cell;

	last_transaction = GetCurrentTransactionStartTimestamp();
	foreach (cell, plan->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION &&
			entry->relkind == RELKIND_PARTITIONED_TABLE && is_in_doubt(entry->relid) &&
			!stands_alone)
			ask_workers(plan, entry);
	}
}
