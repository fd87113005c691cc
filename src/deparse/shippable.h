/*
 * shippable.h
 *	  Which types, functions and collations mean the same on a worker.
 */
#ifndef JOIN_OPT_SHIPPABLE_H
#define JOIN_OPT_SHIPPABLE_H

#include "nodes/pg_list.h"

typedef enum TypeClass
{
	TYPE_NATIVE,	/* built in: the worker computes with it */
	TYPE_EXTENSION, /* travels as text, and is cast back where it is computed with */
	TYPE_ENUM,		/* travels as its label, which is enough to test equality */
	TYPE_OPAQUE,	/* travels as text, untouched */
	TYPE_IMMOBILE	/* cannot be read back from its text */
} TypeClass;

/* What a piece of SQL asks of the workers that run it. */
typedef struct Needs
{
	bool same_encoding;
	bool same_collation;
	bool library;	  /* a function of join_opt's own */
	List *extensions; /* OIDs; the server's "extensions" option must list them */
} Needs;

/* A domain counts as its base type. */
extern TypeClass type_class(Oid type);

/* The type that values have on the workers. */
extern Oid type_on_worker(Oid type);

/* Is it built in, or an extension's?  In the second case notes the need. */
extern bool object_is_shippable(Oid catalog, Oid object, Needs *needs);

/* Is the function's result the same under every deterministic collation? */
extern bool function_ignores_collation(Oid function);

/* Does the collation sort by bytes, as it does on every server? */
extern bool collation_is_bytewise(Oid collation);

/* Would postgres_fdw evaluate this filter on the shard? */
extern bool stock_ships_filter(Node *filter);

extern void needs_add(Needs *needs, const Needs *more);

#endif
