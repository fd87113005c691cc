/*
 * sql_window.c
 *	  Prints a window function, which ruleutils does only as part of a whole query.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "base/compat.h"
#include "deparse/sql_text.h"

static const char *
frame_bound(int options, int unbounded, int preceding, int following, const char *offset)
{
	if (options & unbounded)
		return unbounded == FRAMEOPTION_START_UNBOUNDED_PRECEDING ? "UNBOUNDED PRECEDING"
																  : "UNBOUNDED FOLLOWING";
	if (options & (preceding | following))
		return psprintf("%s %s", offset, options & preceding ? "PRECEDING" : "FOLLOWING");
	return "CURRENT ROW";
}

char *
sql_window_frame(int options, const char *start, const char *end)
{
	const char *unit = options & FRAMEOPTION_ROWS	  ? "ROWS"
					   : options & FRAMEOPTION_GROUPS ? "GROUPS"
													  : "RANGE";
	const char *excluded = options & FRAMEOPTION_EXCLUDE_CURRENT_ROW
							   ? " EXCLUDE CURRENT ROW"
						   : options & FRAMEOPTION_EXCLUDE_GROUP ? " EXCLUDE GROUP"
						   : options & FRAMEOPTION_EXCLUDE_TIES	 ? " EXCLUDE TIES"
																 : "";

	if (!(options & FRAMEOPTION_NONDEFAULT))
		return "";
	return psprintf(" %s BETWEEN %s AND %s%s", unit,
					frame_bound(options, FRAMEOPTION_START_UNBOUNDED_PRECEDING,
								FRAMEOPTION_START_OFFSET_PRECEDING,
								FRAMEOPTION_START_OFFSET_FOLLOWING, start),
					frame_bound(options, FRAMEOPTION_END_UNBOUNDED_FOLLOWING,
								FRAMEOPTION_END_OFFSET_PRECEDING,
								FRAMEOPTION_END_OFFSET_FOLLOWING, end),
					excluded);
}

char *
sql_window_function(Node *translated, const char *window, List *context)
{
	bool collated = IsA(translated, CollateExpr);
	WindowFunc *function = castNode(
		WindowFunc, collated ? (Node *) ((CollateExpr *) translated)->arg : translated);
	FuncExpr *call = makeFuncExpr(function->winfnoid, function->wintype, function->args,
								  InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	char *text = sql_expression((Node *) call, context);

	if (function->winstar)
		text = psprintf("%.*s*)", (int) strlen(text) - 1, text);
	if (function->aggfilter != NULL)
		text = psprintf("%s FILTER (WHERE %s)", text,
						sql_expression((Node *) function->aggfilter, context));
	return psprintf("%s OVER (%s)%s", text, window,
					collated ? " COLLATE \"default\"" : "");
}
