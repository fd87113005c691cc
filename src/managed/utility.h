/*
 * utility.h
 *	  The commands on managed tables for which PostgreSQL has no event trigger.
 */
#ifndef JOIN_OPT_MANAGED_UTILITY_H
#define JOIN_OPT_MANAGED_UTILITY_H

/* Is a TRUNCATE running whose tables are known to include all that refer to them? */
extern bool utility_is_truncating(void);

extern void utility_init(void);

#endif
