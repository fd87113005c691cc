/*
 * reason.c
 *	  Makes reasons, and names their kinds.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "base/formatting.h"
#include "base/reason.h"

Reason *
reason_make(ReasonKind kind, const char *format, ...)
{
	Reason *reason = palloc(sizeof(Reason));
	StringInfoData detail;

	FORMAT_ARGUMENTS(&detail, format);

	/* A large join search makes thousands of reasons, so the spare room is given back. */
	*reason = (Reason){kind, pstrdup(detail.data)};
	pfree(detail.data);
	return reason;
}

Reason *
reason_with_prefix(const char *prefix, const Reason *reason)
{
	Reason *longer = reason_make(reason->kind, "%s%s", prefix, reason->detail);

	longer->object = reason->object;
	return longer;
}

/* The switch has no default, so that the compiler reports a kind that has no name. */
const char *
reason_kind_name(ReasonKind kind)
{
	switch (kind)
	{
		case REASON_STOCK_IS_CHEAPER:
			return "stock_is_cheaper";
		case REASON_ONE_SERVER:
			return "one_server";
		case REASON_ABOVE_THRESHOLD:
			return "above_threshold";
		case REASON_NO_STATISTICS:
			return "no_statistics";
		case REASON_NOT_A_WORKER:
			return "not_a_worker";
		case REASON_PLAIN_WORKER:
			return "plain_worker";
		case REASON_UNLISTED_EXTENSION:
			return "unlisted_extension";
		case REASON_MISSING_EXTENSION:
			return "missing_extension";
		case REASON_UNFIT_WORKER:
			return "unfit_worker";
		case REASON_USER_FUNCTION:
			return "user_function";
		case REASON_USER_OPERATOR:
			return "user_operator";
		case REASON_MUTABLE_FUNCTION:
			return "mutable_function";
		case REASON_UNFIT_FUNCTION:
			return "unfit_function";
		case REASON_UNFIT_EXPRESSION:
			return "unfit_expression";
		case REASON_STATEMENT:
			return "statement";
	}
	pg_unreachable();
}
