/*
 * store.h
 *	  The files of the column cache, and the books that keep them within its size.
 */
#ifndef JOIN_OPT_BATCH_CACHE_STORE_H
#define JOIN_OPT_BATCH_CACHE_STORE_H

#include "access/htup_details.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "batch/cache/image.h"

typedef struct StoreTable
{
	Oid database;
	Oid relation;
} StoreTable;

/* Names an image.  Columns count from zero. */
typedef struct StoreKey
{
	StoreTable table;
	int column;
	uint32 segment;
} StoreKey;

/* An image that the store holds */
typedef struct StoreFile
{
	StoreKey key;
	int64 bytes;
} StoreFile;

typedef struct ColumnUse
{
	TimestampTz last;	/* the start of the last statement that asked for the column */
	TimestampTz before; /* and of the one before it */
} ColumnUse;

/* Each table has a file with this. */
typedef struct TableUse
{
	Oid filenode;
	int64 hits; /* rows that came from the cache */
	int ncolumns;
	ColumnUse columns[MaxHeapAttributeNumber];
} TableUse;

/* The lock file holds this. */
typedef struct Ledger
{
	int64 bytes;
	TimestampTz oldest_use; /* no column was last asked for before this */
	TimestampTz swept;
	TimestampTz counted;
} Ledger;

/*
 * store.c.  Reading an image takes no lock; all else is done under the one lock.  That
 * returns NULL where the cache cannot be written, and an error releases it.
 */
extern Ledger *store_lock(void);
extern void store_unlock(void);
extern int64 store_limit(void);

extern Image *store_read(StoreKey key);
extern int store_count_pages(StoreKey key);
extern bool store_write(Ledger *ledger, StoreKey key, const Image *image);
extern void store_remove(Ledger *ledger, StoreKey key);
extern void store_remove_table(Ledger *ledger, StoreTable table);

extern bool store_has_table(StoreTable table);
extern List *store_tables(void);			/* of StoreTable */
extern List *store_files(StoreTable table); /* of StoreFile */

/* A table that nobody has asked for reads as zeros. */
extern TableUse *store_read_use(StoreTable table);
extern void store_write_use(StoreTable table, const TableUse *use);

/* evict.c */

/* Evicts the columns that nobody has asked for since then, until the bytes fit. */
extern bool store_make_room(Ledger *ledger, int64 bytes, TimestampTz unused_since);

/* Keeps to a limit that was lowered, and now and then looks for dropped tables. */
extern void store_tidy(void);

/* Removes a table's images, or with InvalidOid those of all tables of the database. */
extern void store_forget(Oid database, Oid relation);

#endif
