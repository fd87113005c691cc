/*
 * admin.h
 *	  Setting up the data channel and the preload entry, and taking them down.
 */
#ifndef JOIN_OPT_ADMIN_H
#define JOIN_OPT_ADMIN_H

#include "protocol/protocol.h"

/* ddl.c */
extern void admin_execute(const char *format, ...) pg_attribute_printf(1, 2);

/* The first column of a query's rows, as strings. */
extern List *admin_query(const char *sql);
extern void admin_require_superuser(const char *action);

/* conceal.c */
extern void admin_conceal_statement(void);

/* links.c */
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

/* The names of the links that start like this. */
extern List *links_list(const char *prefix);

/* peer.c */
extern void admin_serve(const Request *request, Reply *reply);
extern void admin_drop_mover_role(void);

/* preload.c */
extern bool preload_is_set(void);
extern void preload_add(void);

/* Unless even_if_not_ours, leaves an entry that the user made. */
extern void preload_remove(bool even_if_not_ours);

/* drop.c */
extern void admin_drop_init(void);

#endif
