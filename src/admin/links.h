/*
 * links.h
 *	  Stores and drops links, on the coordinator and the workers alike.
 */
#ifndef JOIN_OPT_ADMIN_LINKS_H
#define JOIN_OPT_ADMIN_LINKS_H

#include "nodes/pg_list.h"

#include "exchange/secret.h"

typedef struct StoredLink
{
	const char *name;
	const char *address;
	const char *peer_address; /* the coordinator remembers an override here */
	const char *role;
	Secret password;
} StoredLink;

extern void links_store(const StoredLink *link);
extern void links_drop(const char *name);

/* Lets a link be dropped without CASCADE again, after pg_upgrade. */
extern void links_restore_dependencies(void);

/* Returns the names of the links that start like this. */
extern List *links_list(const char *prefix);

#endif
