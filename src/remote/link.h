/*
 * link.h
 *	  Where the way to each worker's data channel is kept: a foreign server of our own
 *	  wrapper, with the block-moving role's password in its PUBLIC user mapping.
 */
#ifndef JOIN_OPT_LINK_H
#define JOIN_OPT_LINK_H

#include "foreign/foreign.h"
#include "lib/stringinfo.h"

#define LINK_WRAPPER "join_opt_link"
#define LINK_WORKER_PREFIX "join_opt_worker_"
#define LINK_PEER_PREFIX "join_opt_peer_"

/*
 * A database can be coordinator and worker at once, so the two kinds of link have
 * different names.  Only a peer's is used to connect.  The coordinator's records that the
 * worker is linked, and at which address its peers find it.
 */
typedef enum LinkOwner
{
	LINK_OF_COORDINATOR,
	LINK_OF_PEER
} LinkOwner;

/*
 * Returns the connection string by which the coordinator reaches the server, without any
 * user.
 */
extern char *link_address(Oid server);

/*
 * The name derives from the address, so a server that is pointed elsewhere no longer
 * matches its old links.
 */
extern char *link_name(Oid server, LinkOwner owner);

/* Returns NULL if there is no link of that name. */
extern ForeignServer *link_find(const char *name);

/* Returns NULL if the option is not set. */
extern char *link_option(List *options, const char *name);

extern void link_append_keyword(StringInfo address, const char *keyword,
								const char *value);

#endif
