/*
 * reason.h
 *	  Why something cannot be done on the workers, as a value.
 *
 * A function that may refuse returns a Reason, or NULL if nothing stands in the way.
 * Programs go by its kind, and people read its detail.  So a detail can be reworded, or
 * quote any name, without changing what join_opt.advise() makes of it.
 */
#ifndef JOIN_OPT_BASE_REASON_H
#define JOIN_OPT_BASE_REASON_H

/* Two reasons are of one kind if the user would do the same about them. */
typedef enum ReasonKind
{
	/* The stock plan is the better one. */
	REASON_STOCK_IS_CHEAPER,
	REASON_ONE_SERVER,

	/* Only a broadcast is legal, and we do not risk it unasked. */
	REASON_ABOVE_THRESHOLD,
	REASON_NO_STATISTICS,

	/* A server lacks something. */
	REASON_NOT_A_WORKER,	   /* the object is the server */
	REASON_PLAIN_WORKER,	   /* likewise */
	REASON_UNLISTED_EXTENSION, /* the object is the extension */
	REASON_MISSING_EXTENSION,  /* likewise */
	REASON_UNFIT_WORKER,	   /* its version, encoding, locale, zones or user mapping */

	/* An expression cannot be shipped. */
	REASON_USER_FUNCTION, /* neither built in nor an extension's */
	REASON_USER_OPERATOR, /* likewise */
	REASON_MUTABLE_FUNCTION,
	REASON_UNFIT_FUNCTION,	 /* any other trouble with a function */
	REASON_UNFIT_EXPRESSION, /* a type, a collation or a kind of node */

	/* The statement has a form, or reads a table in a way, that we do not distribute. */
	REASON_STATEMENT
} ReasonKind;

typedef struct Reason
{
	ReasonKind kind;
	const char *detail; /* a clause, such as "it is sampled" */
	const char *object; /* the name that a remedy needs, for the kinds that have one */
} Reason;

/* Allocates the reason in the current memory context. */
extern Reason *reason_make(ReasonKind kind, const char *format, ...)
	pg_attribute_printf(2, 3);

/* Returns the same reason, with these words ahead of its detail. */
extern Reason *reason_with_prefix(const char *prefix, const Reason *reason);

/* Returns the word by which sql/install/09_advise.sql knows the kind. */
extern const char *reason_kind_name(ReasonKind kind);

#endif
