/*
 * builtin.h
 *	  What pg_proc does not say about PostgreSQL's own functions.
 */
#ifndef JOIN_OPT_BUILTIN_H
#define JOIN_OPT_BUILTIN_H

typedef struct Builtin
{
	Oid function;
	bool ignores_collation; /* the result is the same under every deterministic one */
	bool ignores_encoding;	/* it works on characters, not on their bytes or codes */
	bool reads_default_collation; /* even if the call has another collation */
	bool reads_setting; /* it is marked immutable, but reads a setting or catalog */
	bool reads_session; /* it reads the settings that stage/session_modes.h has */
	bool outruns_input; /* it makes values whose text its type refuses */
	bool is_polymorphic;
	int zone_argument; /* the position of a time zone's name, or -1 */
	int alike_since;   /* as in Needs */
} Builtin;

/* For a function that is not built in, every flag of the result is false. */
extern const Builtin *builtin_facts(Oid function);

/* Is the name among the words, each of which has a space on either side? */
extern bool builtin_is_listed(const char *name, const char *words);

#endif
