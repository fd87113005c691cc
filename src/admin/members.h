/*
 * members.h
 *	  The postgres_fdw servers that a set-up function deals with.
 */
#ifndef JOIN_OPT_MEMBERS_H
#define JOIN_OPT_MEMBERS_H

#include "utils/array.h"

#include "remote/control.h"

typedef struct Member
{
	char *name;
	Worker worker;
	bool chosen;		/* the caller named it, or named none */
	bool named;			/* the caller named it */
	bool connected;		/* it is a worker, and an earlier call gave it a link */
	char *peer_address; /* overrides the server's options for its peers */

	/* Set by members_reach(). */
	bool is_reached;
	const char *problem; /* why it can have no links */
	bool is_plain;
	bool is_self; /* it leads back to this database */
	Hello hello;
	struct Member *speaker; /* the first member that leads to the same database */

	char *role;
	Secret password;
} Member;

/* Every postgres_fdw server; those named are chosen, or all if names is NULL. */
extern List *members_list(ArrayType *names);

/* Takes the name as it is stored, or as it would be typed in SQL. */
extern Member *members_find(List *members, const char *name);

/* Greets the members that are connected, and the chosen ones too if asked. */
extern void members_reach(List *members, bool also_chosen);
extern void members_release(List *members);

#endif
