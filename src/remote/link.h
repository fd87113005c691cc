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

/* A database can be coordinator and worker at once, so each has its own names. */
typedef enum LinkOwner
{
	LINK_OF_COORDINATOR,
	LINK_OF_PEER
} LinkOwner;

/* The connection string by which the coordinator reaches the server, less any user. */
extern char *link_address(Oid server);

/* Follows the address, so that pointing a server elsewhere leaves its links behind. */
extern char *link_name(Oid server, LinkOwner owner);

/* NULL if there is none of that name. */
extern ForeignServer *link_find(const char *name);

/* NULL if it is not set. */
extern char *link_option(List *options, const char *name);

extern void link_append_keyword(StringInfo address, const char *keyword,
								const char *value);

#endif
