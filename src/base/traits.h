/*
 * traits.h
 *	  The things, beyond its version, that a worker must share with the coordinator.
 *
 * A trait is a phrase such as "time zone Europe/Berlin" or "extension citext".  Each
 * server can describe its own form of one, and SQL that needs a trait is sent only to
 * workers whose description equals the coordinator's.
 */
#ifndef JOIN_OPT_TRAITS_H
#define JOIN_OPT_TRAITS_H

#include "nodes/pg_list.h"

#define TRAIT_SESSION_ZONE "the session's time zone"
#define TRAIT_ALL_ZONES "the time zone data"
#define TRAIT_ABBREVIATIONS "the time zone abbreviations"
#define TRAIT_NUMBER_FORMATS "the locale for numbers and money"
#define TRAIT_DATE_NAMES "the locale for dates"

/* A name follows each of these. */
#define TRAIT_ZONE "time zone "
#define TRAIT_EXTENSION "extension "
#define TRAIT_COLLATION "collation "

/* The description of what a server lacks.  It matches nothing, not even itself. */
#define TRAIT_MISSING "missing"

/* Returns a list of Strings that has the trait, and leaves the given one as it is. */
extern List *traits_add(List *traits, const char *trait);
extern List *traits_add_collation(List *traits, Oid collation);

/* Returns the trait as another server can look it up, under the present settings. */
extern const char *trait_resolve(const char *trait);

extern char *trait_describe(const char *trait);

#endif
