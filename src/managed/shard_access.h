/*
 * shard_access.h
 *	  Keeps a role from getting round a table's policies by naming one of its shards.
 */
#ifndef JOIN_OPT_MANAGED_SHARD_ACCESS_H
#define JOIN_OPT_MANAGED_SHARD_ACCESS_H

extern void shard_access_init(void);

#endif
