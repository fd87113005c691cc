/*
 * shippable.h
 *	  Which types, functions and collations mean the same on a worker.
 */
#ifndef JOIN_OPT_SHIPPABLE_H
#define JOIN_OPT_SHIPPABLE_H

#include "access/transam.h"
#include "catalog/objectaddress.h"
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
	List *extensions; /* OIDs; a worker must have them, or its server list them */
	List *traits;	  /* see base/traits.h; whoever adds one also sets "library" */

	/*
	 * All major versions from this one on read the SQL alike; 0 if every one does.  A
	 * worker of the coordinator's own version always qualifies.
	 */
	int alike_since;
	ObjectAddress newest; /* the function or type that alike_since is due to */
} Needs;

/* A domain counts as its base type. */
extern TypeClass type_class(Oid type);

/*
 * Returns the type that values of this one have on the workers: a built-in one, or text.
 */
extern Oid type_on_worker(Oid type);

/*
 * Returns the base type of an array's elements, or of the type itself if it is no array.
 */
extern Oid type_of_elements(Oid type);

/* Only the hand-assigned OIDs are the same in every version and installation. */
#define is_built_in(object) ((object) < FirstGenbkiObjectId)

/* Is the object built in, or part of an extension?  An extension is added to *needs. */
extern bool object_is_shippable(Oid catalog, Oid object, Needs *needs);

/* Would a worker order the type's values as the operator and collation do here? */
extern bool sort_is_shippable(Oid type, Oid collation, Oid sort_operator, Needs *needs);

/* Would it find the same values equal, when it groups or joins by them? */
extern bool equality_is_shippable(Oid type, Oid collation, Oid equality_operator,
								  Needs *needs);

/* Is the operator in a B-tree or hash family that the workers have as well? */
extern bool operator_is_comparison(Oid opno, Needs *needs);

/* Has somebody given this built-in type, or its elements, a default operator class? */
extern bool type_has_local_operator_class(Oid type);

/*
 * Notes what it takes to order or fold text by the collation; false if nothing will do.
 */
extern bool collation_is_shippable(Oid collation, Needs *needs);

/* Does the collation sort by bytes, as it does on every server? */
extern bool collation_is_bytewise(Oid collation);

/* Would postgres_fdw evaluate this filter on the shard? */
extern bool stock_ships_filter(Node *filter);

extern void needs_add(Needs *needs, const Needs *more);

/* Can any worker do it, so that none has to be asked? */
extern bool needs_is_empty(const Needs *needs);

#endif
