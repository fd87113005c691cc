/*
 * workers.h
 *	  Which foreign servers are workers: those that add_worker() or connect_workers()
 *	  took in.  Any other server is sent nothing but what postgres_fdw sends it.
 */
#ifndef JOIN_OPT_CATALOG_WORKERS_H
#define JOIN_OPT_CATALOG_WORKERS_H

/*
 * The answer is cached, and does not depend on the role or its snapshot.  Whenever it
 * changes, every cached plan is invalidated.  No server is a worker in a database
 * where the extension is missing, or is of a version without the catalog.
 */
extern bool catalog_is_worker(Oid server);

extern int catalog_count_workers(void);

/* Waits for whoever else is changing the workers.  Fails if there is no catalog. */
extern void catalog_lock_workers(void);

/* The caller has checked that the role may do this. */
extern void catalog_add_worker(const char *name);
extern void catalog_remove_worker(const char *name);

/* Makes every session read the catalog again, once this transaction commits. */
extern void catalog_invalidate_workers(void);

#endif
