/*
 * hint_parse.c
 *	  Reads the hints in a comment.  It knows nothing of the query, and raises no error:
 *	  what it cannot read becomes a hint with a problem.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "parser/scansup.h"

#include "planner/hints/hint.h"
#include "planner/hints/hint_parse.h"

/* A warning quotes this much of a hint that cannot be read. */
#define MAX_QUOTED_BYTES 60

static const struct
{
	const char *word;
	HintKind kind;
} keywords[] = {
	{"BROADCAST", HINT_BROADCAST},		 {"BROADCASTJOIN", HINT_BROADCAST},
	{"MAPJOIN", HINT_BROADCAST},		 {"SHUFFLE_MERGE", HINT_SHUFFLE_MERGE},
	{"MERGE", HINT_SHUFFLE_MERGE},		 {"MERGEJOIN", HINT_SHUFFLE_MERGE},
	{"SHUFFLE_HASH", HINT_SHUFFLE_HASH}, {"SHUFFLE_REPLICATE_NL", HINT_REPLICATE_NL},
};

/* MergeJoin is in both lists: pg_hint_plan's has no commas between its tables. */
static const char *const pg_hint_plan_keywords[] = {
	"BitmapScan",
	"BitmapScanRegexp",
	"DisableIndex",
	"HashJoin",
	"IndexOnlyScan",
	"IndexOnlyScanRegexp",
	"IndexScan",
	"IndexScanRegexp",
	"Leading",
	"Memoize",
	"MergeJoin",
	"NestLoop",
	"NoBitmapScan",
	"NoHashJoin",
	"NoIndexOnlyScan",
	"NoIndexScan",
	"NoMemoize",
	"NoMergeJoin",
	"NoNestLoop",
	"NoSeqScan",
	"NoTidScan",
	"Parallel",
	"Rows",
	"SeqScan",
	"Set",
	"TidScan",
};

static const char *const missing_comma = "its names must be separated by commas";

static bool
is_quote(char c)
{
	return c == '"' || c == '`' || c == '\'';
}

static bool
is_word_character(char c)
{
	return IS_HIGHBIT_SET(c) || isalnum((unsigned char) c) || c == '_' || c == '$';
}

static char
peek(const char **at)
{
	while (scanner_isspace(**at))
		(*at)++;
	return **at;
}

static bool
take(const char **at, char wanted)
{
	if (peek(at) != wanted)
		return false;
	(*at)++;
	return true;
}

static char *
read_word(const char **at)
{
	const char *start = *at;

	while (is_word_character(**at))
		(*at)++;
	return *at > start ? downcase_identifier(start, (int) (*at - start), false, true)
					   : NULL;
}

/* Reads a quoted name.  Returns NULL if it is empty, or if its quote is never closed. */
static char *
read_quoted(const char **at)
{
	char quote = *(*at)++;
	StringInfoData name;

	initStringInfo(&name);
	while (**at != '\0')
	{
		char c = *(*at)++;

		if (c == quote && **at != quote)
		{
			truncate_identifier(name.data, name.len, false);
			return name.len > 0 ? name.data : NULL;
		}
		*at += c == quote;
		appendStringInfoChar(&name, c);
	}
	return NULL;
}

static char *
read_identifier(const char **at)
{
	return is_quote(peek(at)) ? read_quoted(at) : read_word(at);
}

static const char *
read_names(const char *at, Hint *hint)
{
	if (!take(&at, '(') || peek(&at) == ')')
		return "it names no table";
	do
	{
		HintName *name = palloc0(sizeof(HintName));
		const char *start;

		peek(&at);
		start = at;
		name->name = read_identifier(&at);
		if (name->name != NULL && *at == '.')
		{
			at++;
			name->schema = name->name;
			name->name = read_identifier(&at);
		}
		if (name->name == NULL)
			return "a table's name is expected";
		name->written = pnstrdup(start, at - start);
		hint->names = lappend(hint->names, name);
	} while (take(&at, ','));
	return take(&at, ')') ? NULL : missing_comma;
}

/*
 * Skips a hint's parentheses whatever they hold, so that one bad hint does not spoil the
 * next.  Returns false if they are not closed.
 */
static bool
skip_arguments(const char **at)
{
	int depth = 0;

	if (peek(at) != '(')
		return true;
	do
	{
		if (is_quote(**at))
			read_quoted(at);
		else
		{
			depth += (**at == '(') - (**at == ')');
			(*at)++;
		}
	} while (depth > 0 && **at != '\0');
	return depth == 0;
}

static bool
belongs_to_pg_hint_plan(const char *word)
{
	for (int i = 0; i < lengthof(pg_hint_plan_keywords); i++)
		if (pg_strcasecmp(word, pg_hint_plan_keywords[i]) == 0)
			return true;
	return false;
}

/* Reads one hint.  Returns false if it is pg_hint_plan's. */
static bool
read_hint(const char **at, Hint *hint)
{
	const char *word = read_word(at);
	const char *arguments = *at;

	if (word == NULL)
	{
		*at += strlen(*at);
		hint->problem = "a hint's name is expected";
		return true;
	}

	hint->problem = "there is no such hint";
	for (int i = 0; i < lengthof(keywords); i++)
		if (pg_strcasecmp(word, keywords[i].word) == 0)
		{
			hint->keyword = keywords[i].word;
			hint->kind = keywords[i].kind;
			hint->problem = read_names(arguments, hint);
		}
	if (!skip_arguments(at))
		hint->problem = "a parenthesis or quote is not closed";
	return !belongs_to_pg_hint_plan(word) ||
		   (hint->keyword != NULL && hint->problem != missing_comma);
}

static char *
excerpt(const char *start, const char *end)
{
	int length;

	while (end > start && scanner_isspace(end[-1]))
		end--;
	length = pg_mbcliplen(start, (int) (end - start), MAX_QUOTED_BYTES);
	return psprintf("%s%s", pnstrdup(start, length), start + length < end ? "..." : "");
}

static List *
parse_comment(const HintComment *comment)
{
	const char *at = comment->body;
	List *hints = NIL;

	while (peek(&at) != '\0')
	{
		const char *start = at;
		Hint *hint;

		if (take(&at, ','))
			continue;
		hint = palloc0(sizeof(Hint));
		hint->comment = comment;
		if (!read_hint(&at, hint))
			continue;
		if (hint->problem != NULL)
			*hint = (Hint){.written = excerpt(start, at), .problem = hint->problem};
		hints = lappend(hints, hint);
	}
	return hints;
}

List *
hint_parse(List *comments)
{
	List *hints = NIL;
	ListCell *cell;

	foreach (cell, comments)
		hints = list_concat(hints, parse_comment(lfirst(cell)));
	return hints;
}
