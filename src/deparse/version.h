/*
 * version.h
 *	  What a worker of another major version of PostgreSQL can be sent.
 */
#ifndef JOIN_OPT_VERSION_H
#define JOIN_OPT_VERSION_H

#include "nodes/primnodes.h"

#include "deparse/shippable.h"

#define OWN_MAJOR_VERSION (PG_VERSION_NUM / 10000)

/* Does a worker of this version meet the alike_since of a Needs? */
extern bool version_reads_alike(int version, int alike_since);

/* Returns the alike_since of a built-in function that takes these types. */
extern int version_of_function(Oid function, const Oid *types, int count);

/* Each of these raises the version that is needed, if it must. */
extern void version_note_call(Oid function, List *arguments, Needs *needs);
extern void version_note_subscript(Oid container, Needs *needs);
extern void version_note_search(Oid collation, Needs *needs);
extern void version_note_type(Oid type, Needs *needs);
extern void version_note_constant(const Const *constant, Needs *needs);

/* Takes an expression whose values another server computes, and sends to the worker. */
extern void version_note_arrival(Node *expr, Needs *needs);

#endif
