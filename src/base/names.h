/*
 * names.h
 *	  The names that more than one layer must spell alike.
 */
#ifndef JOIN_OPT_NAMES_H
#define JOIN_OPT_NAMES_H

/* The aliases in a stage's SQL: one of these letters, then the number of a step. */
#define ALIAS_STEP 'r'
#define ALIAS_SHARD 's'
#define ALIAS_EXCHANGE 'x'
#define ALIAS_FUNCTION 'f'

/* Followed by the database's OID, since roles are shared by a server's databases. */
#define MOVER_ROLE_PREFIX "join_opt_mover_"

#endif
