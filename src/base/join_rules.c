/*
 * join_rules.c
 *	  The one table of what is legal for each type of join.
 *
 * A distributed join lets each worker join the rows that it has, and adds up the
 * results.  When a side is copied to every worker, each pair of rows still meets exactly
 * once.  But each worker now sees only some of the matches of a copied row, while it
 * sees all matches of a row that was not copied.  So a side may be copied exactly if the
 * join never asks of one of its rows whether it has any match at all.
 *
 * That is a stricter test than "is not preserved", and the semi join is where they
 * differ.  The rows of a side that is not preserved may be dropped early if they cannot
 * match, as runtime filters and lookups do, and as a shuffle does with NULL keys.
 */
#include "postgres.h"

#include "base/join_rules.h"

typedef struct SideRules
{
	bool is_preserved;
	bool is_padded;
	bool is_shown;
	bool may_copy;
} SideRules;

static const SideRules rules[][2] = {
	/* Each matching pair yields a row, whatever else its two rows match. */
	[JOIN_INNER][0] = {.is_shown = true, .may_copy = true},
	[JOIN_INNER][1] = {.is_shown = true, .may_copy = true},

	/*
	 * An outer row without a match is padded.  A copy of it would also be padded on each
	 * worker that lacks its matches.  Inner rows appear only in matching pairs.
	 */
	[JOIN_LEFT][0] = {.is_preserved = true, .is_shown = true},
	[JOIN_LEFT][1] = {.is_padded = true, .is_shown = true, .may_copy = true},

	/* Each side is to the other what the outer side of a left join is. */
	[JOIN_FULL][0] = {.is_preserved = true, .is_padded = true, .is_shown = true},
	[JOIN_FULL][1] = {.is_preserved = true, .is_padded = true, .is_shown = true},

	/*
	 * An outer row without a match is dropped, so that side is not preserved.  It still
	 * cannot be copied: a row must appear once, and a copy would appear on each worker
	 * that has a match for it.
	 */
	[JOIN_SEMI][0] = {.is_shown = true},
	[JOIN_SEMI][1] = {.may_copy = true},

	/*
	 * The result is the outer rows without a match, and a copy would appear on each
	 * worker that lacks its matches.  PostgreSQL makes an anti join out of a left join
	 * with an IS NULL test, so the query may still read inner columns, which are NULL.
	 */
	[JOIN_ANTI][0] = {.is_preserved = true, .is_shown = true},
	[JOIN_ANTI][1] = {.is_padded = true, .may_copy = true},
};

bool
join_is_known(JoinType type)
{
	/* Every join shows its outer side, and the gaps of the table show nothing. */
	return type < lengthof(rules) && rules[type][0].is_shown;
}

static const SideRules *
rules_of(JoinType type, int side)
{
	Assert(join_is_known(type));
	Assert(side == 0 || side == 1);
	return &rules[type][side];
}

bool
join_preserves(JoinType type, int side)
{
	return rules_of(type, side)->is_preserved;
}

bool
join_pads(JoinType type, int side)
{
	return rules_of(type, side)->is_padded;
}

bool
join_shows(JoinType type, int side)
{
	return rules_of(type, side)->is_shown;
}

bool
join_may_copy(JoinType type, int side)
{
	return rules_of(type, side)->may_copy;
}

bool
join_is_symmetric(JoinType type)
{
	return join_preserves(type, 0) == join_preserves(type, 1) &&
		   join_shows(type, 0) == join_shows(type, 1);
}

/*
 * The result must be just the matching pairs, with the columns of both sides.  Otherwise
 * the condition also decides which rows count as having no match.
 */
bool
join_may_defer_conditions(JoinType type)
{
	return !join_preserves(type, 0) && !join_preserves(type, 1) && join_shows(type, 1);
}
