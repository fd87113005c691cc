/*
 * hint_scan.c
 *	  Finds the hint comments of one statement in SQL text.
 *
 * PostgreSQL's lexer drops comments, and would repeat its notices if run again, so this
 * knows just enough of its rules to tell comments from what only looks like them.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "parser/parser.h"
#include "parser/scansup.h"

#include "planner/hints/hint.h"
#include "planner/hints/hint_scan.h"

typedef struct Scanner
{
	const char *text;
	const char *at;
	int depth;
	bool after_select;
	bool in_escape_string; /* a literal that follows continues it */
	List *comments;
	List *open; /* those whose SELECT has not ended */
} Scanner;

static bool
starts_word(char c)
{
	return IS_HIGHBIT_SET(c) || isalpha((unsigned char) c) || c == '_';
}

static const char *
skip_quoted(const char *at, bool backslashes)
{
	char quote = *at++;

	while (*at != '\0' && (at[0] != quote || at[1] == quote))
		at += (*at == quote || (backslashes && *at == '\\' && at[1] != '\0')) ? 2 : 1;
	return *at != '\0' ? at + 1 : at;
}

static const char *
skip_dollar(const char *at)
{
	const char *end = at + 1;
	char *tag;

	while (starts_word(*end) || (end > at + 1 && isdigit((unsigned char) *end)))
		end++;
	if (*end != '$')
		return at + 1;
	tag = pnstrdup(at, end + 1 - at);
	end = strstr(end + 1, tag);
	return end ? end + strlen(tag) : at + strlen(at);
}

/* Comments nest, and the inner ones are no part of the body. */
static char *
read_comment(Scanner *scanner)
{
	const char *at = scanner->at + 2;
	StringInfoData body;

	initStringInfo(&body);
	for (int depth = 1; depth > 0 && *at != '\0'; at++)
	{
		if (strncmp(at, "/*", 2) == 0 || strncmp(at, "*/", 2) == 0)
		{
			depth += *at++ == '/' ? 1 : -1;
			appendStringInfoChar(&body, ' ');
		}
		else if (depth == 1)
			appendStringInfoChar(&body, *at);
	}
	scanner->at = at;
	return body.data;
}

static void
scan_comment(Scanner *scanner)
{
	char *body = read_comment(scanner);
	HintComment *comment;

	if (body[0] != '+')
	{
		pfree(body);
		return;
	}
	comment = palloc(sizeof(HintComment));
	*comment = (HintComment){.body = body + 1, .depth = scanner->depth};
	scanner->comments = lappend(scanner->comments, comment);
	if (scanner->after_select)
	{
		comment->select_start = (int) (scanner->at - scanner->text);
		comment->select_end = PG_INT32_MAX;
		scanner->open = lappend(scanner->open, comment);
	}
}

static void
end_select(Scanner *scanner)
{
	while (scanner->open != NIL &&
		   ((HintComment *) llast(scanner->open))->depth >= scanner->depth)
	{
		((HintComment *) llast(scanner->open))->select_end =
			(int) (scanner->at - scanner->text);
		scanner->open = list_delete_last(scanner->open);
	}
}

static void
scan_token(Scanner *scanner)
{
	const char *start = scanner->at;
	const char *at = start + 1;
	bool escapes = false;
	bool is_select = false;

	if (starts_word(*start))
	{
		while (starts_word(*at) || isdigit((unsigned char) *at) || *at == '$')
			at++;
		escapes = at - start == 1 && (*start == 'e' || *start == 'E') && *at == '\'';
		is_select = at - start == 6 && pg_strncasecmp(start, "select", 6) == 0;
	}
	else if (*start == '\'')
	{
		escapes = scanner->in_escape_string || !standard_conforming_strings;
		at = skip_quoted(start, escapes);
	}
	else if (*start == '"')
		at = skip_quoted(start, false);
	else if (*start == '$')
		at = skip_dollar(start);

	/* Another SELECT at the same depth is the next branch of a set operation. */
	if (is_select || *start == ')')
		end_select(scanner);
	scanner->depth += (*start == '(') - (*start == ')');
	scanner->after_select = is_select;
	scanner->in_escape_string = escapes;
	scanner->at = at;
}

/* Scans up to the next semicolon.  Returns false if there was nothing but comments. */
static bool
scan_statement(Scanner *scanner)
{
	bool has_tokens = false;

	while (*scanner->at != '\0' && *scanner->at != ';')
	{
		if (scanner_isspace(*scanner->at))
			scanner->at++;
		else if (strncmp(scanner->at, "--", 2) == 0)
			scanner->at += strcspn(scanner->at, "\r\n");
		else if (strncmp(scanner->at, "/*", 2) == 0)
			scan_comment(scanner);
		else
		{
			scan_token(scanner);
			has_tokens = true;
		}
	}
	return has_tokens;
}

List *
hint_scan(const char *text, int offset)
{
	List *comments = NIL;
	int nstatements = 0;

	for (const char *at = text; *at != '\0'; at += *at == ';')
	{
		Scanner scanner = {text, at};

		if (scan_statement(&scanner))
		{
			if (offset >= 0 && offset < scanner.at - text)
				return scanner.comments;
			comments = scanner.comments;
			nstatements++;
		}
		at = scanner.at;
	}
	return offset < 0 && nstatements == 1 ? comments : NIL;
}
