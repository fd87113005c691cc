/*
 * fetch.c
 *	  Asks the workers for their shards' sizes and column statistics.
 *
 * The queries read only catalogs, and leave out a shard that is missing or off limits; if
 * a catalog itself is off limits, there is no answer.  Each takes a JSON array of
 * questions and returns a two-dimensional text array, whose rows start with the number of
 * the question that they answer.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "access/table.h"
#include "catalog/pg_type.h"
#include "catalog/pg_user_mapping.h"
#include "miscadmin.h"
#include "parser/parse_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "deparse/sql_text.h"
#include "exchange/column.h"
#include "base/text_modes.h"
#include "remote/handshake.h"
#include "remote/question.h"
#include "statistics/fetch.h"

/*
 * These limit the text of all the arrays of values in a round, and give the least share
 * that one array gets.
 */
#define ROUND_VALUE_BYTES (64 * 1024 * 1024)
#define MIN_VALUE_BYTES 4096

#define QUESTIONS_SQL                                                                    \
	"json_to_recordset($1::json) q(i int, shard text, col name, bytes int, ascii bool)"

/* This avoids to_regclass(), which fails in a schema that the user may not use. */
#define SHARD_SQL                                                                        \
	QUESTIONS_SQL                                                                        \
	", LATERAL (SELECT c.oid, nspname, relname FROM pg_class c, pg_namespace n "         \
	"WHERE n.oid = relnamespace AND nspname = (parse_ident(shard))[1]::name "            \
	"AND relname = (parse_ident(shard))[2]::name LIMIT 1) t"

/*
 * Like the planner, this applies the last known density to the present size; but if most
 * rows have been deleted since, it believes the activity counters.  Measuring a file
 * takes a lock, so one that is locked exclusively keeps its recorded size.
 */
#define SIZES_SQL                                                                          \
	"WITH RECURSIVE tree AS (SELECT i, oid FROM " SHARD_SQL                                \
	" WHERE has_any_column_privilege(oid, 'SELECT') AND NOT row_security_active(oid) "     \
	"UNION SELECT i, inhrelid FROM tree, pg_inherits WHERE inhparent = oid), "             \
	"files AS MATERIALIZED (SELECT i, relkind, CASE WHEN relkind = 'p' THEN 0 "            \
	"WHEN oid IN (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock') "      \
	"THEN relpages ELSE pg_relation_size(oid) / current_setting('block_size')::int "       \
	"END AS pages, CASE WHEN relpages <= 0 OR reltuples < 0 THEN NULL "                    \
	"WHEN pg_stat_get_dead_tuples(oid) > reltuples / 2 "                                   \
	"AND pg_stat_get_mod_since_analyze(oid) > reltuples / 2 "                              \
	"AND pg_stat_get_live_tuples(oid) > 0 THEN pg_stat_get_live_tuples(oid) END AS live, " \
	"CASE WHEN relpages > 0 AND reltuples >= 0 THEN reltuples::float8 / relpages "         \
	"END AS density, CASE WHEN reltoastrelid = 0 OR reltoastrelid IN (SELECT relation "    \
	"FROM pg_locks WHERE mode = 'AccessExclusiveLock') THEN 0 "                            \
	"ELSE pg_relation_size(reltoastrelid) END AS toast "                                   \
	"FROM tree JOIN pg_class USING (oid)) "                                                \
	"SELECT array_agg(answer)::text FROM (SELECT ARRAY[i, sum(pages), "                    \
	"sum(coalesce(live, pages * density)), sum(pages) FILTER (WHERE density IS NULL), "    \
	"sum(toast)] "                                                                         \
	"AS answer FROM files GROUP BY i HAVING every(relkind IN ('r', 'm', 'p'))) answers"

/*
 * Where the encodings differ only ASCII is sent, since a character that the coordinator's
 * encoding lacks would raise an error.
 */
#define VALUES_SQL(array)                                                                \
	"(SELECT v FROM (SELECT " array "::text AS v WHERE bytes > 0 OFFSET 0) vs "          \
	"WHERE octet_length(v) <= bytes AND (NOT ascii OR v COLLATE \"C\" ~ '^[ -~]*$'))"

/*
 * Where ANALYZE has not run, a unique index still tells the number of values.  The last
 * condition is tested first, so that money is printed as the coordinator will read it.
 */
#define COLUMNS_SQL                                                                      \
	"SELECT array_agg(i::text || answer)::text FROM " SHARD_SQL ", LATERAL ("            \
	"(SELECT ARRAY[null_frac::text, avg_width::text, n_distinct::text, "                 \
	"CASE WHEN bytes > 0 THEN most_common_freqs::text END, " COMMON_SQL ", " BOUNDS_SQL  \
	"] AS answer FROM pg_stats WHERE schemaname = nspname AND tablename = relname "      \
	"AND attname = col ORDER BY inherited DESC LIMIT 1) UNION ALL "                      \
	"SELECT ARRAY['0', '0', '-1', NULL, NULL, NULL] FROM pg_index, pg_attribute "        \
	"WHERE indrelid = t.oid AND indisunique AND indisvalid AND indnkeyatts = 1 "         \
	"AND indpred IS NULL AND attrelid = t.oid AND attnum = indkey[0] AND attname = col " \
	"LIMIT 1) answers WHERE (SELECT set_config('lc_monetary', 'C', true)) IS NOT NULL"
#define COMMON_SQL VALUES_SQL("most_common_vals")
#define BOUNDS_SQL VALUES_SQL("histogram_bounds")

/* A column's collation, and its type or the one that its domain is based on. */
#define TEXT_TYPES_SQL                                                                   \
	"WITH RECURSIVE types AS (SELECT i, atttypid AS id, collname FROM " SHARD_SQL        \
	", pg_attribute, pg_collation o WHERE attrelid = t.oid AND attname = col "           \
	"AND o.oid = attcollation UNION ALL SELECT i, typbasetype, collname "                \
	"FROM types, pg_type WHERE oid = id AND typtype = 'd') "                             \
	"SELECT array_agg(ARRAY[i::text, typname::text, collname::text])::text "             \
	"FROM types, pg_type WHERE oid = id AND typtype <> 'd'"

/* Each result is NULL, and so is their maximum. */
#define ANALYZE_SQL                                                                      \
	"SELECT max(nullif(join_opt.analyze_shard(shard::regclass)::text, '')) "             \
	"FROM " QUESTIONS_SQL

typedef enum SizeField
{
	SIZE_PAGES = 1,
	SIZE_ROWS,
	SIZE_UNCOUNTED_PAGES,
	SIZE_TOAST_BYTES,
	SIZE_FIELDS
} SizeField;

typedef enum ColumnField
{
	COLUMN_NULL_FRACTION = 1,
	COLUMN_WIDTH,
	COLUMN_DISTINCT,
	COLUMN_FREQUENCIES,
	COLUMN_COMMON,
	COLUMN_BOUNDS,
	COLUMN_FIELDS
} ColumnField;

typedef enum TextField
{
	TEXT_TYPE = 1,
	TEXT_COLLATION,
	TEXT_FIELDS
} TextField;

typedef struct Question
{
	ShardFacts *shard;
	AttrNumber column; /* or InvalidAttrNumber */
	bool with_values;
	char **answer; /* NULL if there is none */
} Question;

/* The questions for one connection. */
typedef struct Inquiry
{
	const ShardFacts *first;
	StringInfoData json;
	Statement statement;
} Inquiry;

Oid
fetch_find_mapping(Oid server, Oid user)
{
	Oid mapping = GetSysCacheOid2(USERMAPPINGUSERSERVER, Anum_pg_user_mapping_oid,
								  ObjectIdGetDatum(user), ObjectIdGetDatum(server));

	return OidIsValid(mapping) || !OidIsValid(user)
			   ? mapping
			   : fetch_find_mapping(server, InvalidOid);
}

ShardFacts *
fetch_new_facts(Worker worker, Oid mapping)
{
	ShardFacts *facts = palloc(sizeof(ShardFacts));
	Relation table = table_open(worker.table, NoLock);

	*facts = (ShardFacts){worker, mapping, question_ask};
	facts->ncolumns = RelationGetNumberOfAttributes(table);
	facts->columns = palloc0(facts->ncolumns * sizeof(ColumnFacts));
	table_close(table, NoLock);
	return facts;
}

static List *
add_question(List *questions, ShardFacts *shard, int column, bool with_values)
{
	Question *question = palloc(sizeof(Question));

	*question = (Question){shard, (AttrNumber) column, with_values};
	return lappend(questions, question);
}

static Inquiry *
find_inquiry(List **inquiries, const ShardFacts *shard)
{
	Inquiry *inquiry;
	ListCell *cell;

	foreach (cell, *inquiries)
		if (((Inquiry *) lfirst(cell))->first->mapping == shard->mapping)
			return lfirst(cell);
	inquiry = palloc0(sizeof(Inquiry));
	inquiry->first = shard;
	inquiry->statement.worker = &shard->worker;
	initStringInfo(&inquiry->json);
	*inquiries = lappend(*inquiries, inquiry);
	return inquiry;
}

static void
write_question(Inquiry *inquiry, const Question *question, int number, int value_bytes)
{
	StringInfo json = &inquiry->json;
	Oid table = question->shard->worker.table;

	appendStringInfo(json, "%c{\"i\":%d,\"shard\":", json->len > 0 ? ',' : '[', number);
	escape_json(json, sql_shard_name(table));
	if (question->column != InvalidAttrNumber)
	{
		appendStringInfo(
			json, ",\"bytes\":%d,\"ascii\":%s,\"col\":",
			question->with_values ? value_bytes : 0,
			handshake_facts(inquiry->statement.worker)->same_encoding ? "false" : "true");
		escape_json(json,
					sql_shard_column(table, get_attname(table, question->column, false)));
	}
	appendStringInfoChar(json, '}');
}

static void
read_answers(text *result, List *questions, int nfields)
{
	int modes = text_modes_set(MODE_ARRAY_NULLS);
	Datum array = OidInputFunctionCall(F_ARRAY_IN, text_to_cstring(result), TEXTOID, -1);
	Datum *values;
	bool *nulls;
	int count;

	AtEOXact_GUC(true, modes);
	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT,
					  &values, &nulls, &count);
	for (int start = 0; start + nfields <= count; start += nfields)
	{
		char **answer = palloc(nfields * sizeof(char *));
		int number;

		for (int i = 0; i < nfields; i++)
			answer[i] = nulls[start + i] ? NULL : TextDatumGetCString(values[start + i]);
		number = answer[0] ? pg_strtoint32(answer[0]) : -1;
		wire_require(number >= 0 && number < list_length(questions));
		((Question *) list_nth(questions, number))->answer = answer;
	}
}

static void
ask(const char *sql, List *questions, int nfields, bool writes)
{
	int value_bytes =
		Max(ROUND_VALUE_BYTES / 2 / Max(list_length(questions), 1), MIN_VALUE_BYTES);
	List *inquiries = NIL;
	List *workers = NIL;
	List *statements = NIL;
	ListCell *cell;

	foreach (cell, questions)
		(void) find_inquiry(&inquiries, ((Question *) lfirst(cell))->shard);
	foreach (cell, inquiries)
		workers =
			lappend(workers, (Worker *) ((Inquiry *) lfirst(cell))->statement.worker);
	handshake_meet(workers);

	foreach (cell, questions)
		write_question(find_inquiry(&inquiries, ((Question *) lfirst(cell))->shard),
					   lfirst(cell), foreach_current_index(cell), value_bytes);
	foreach (cell, inquiries)
	{
		Inquiry *inquiry = lfirst(cell);

		appendStringInfoChar(&inquiry->json, ']');
		inquiry->statement.sql = sql;
		inquiry->statement.argument = cstring_to_text(inquiry->json.data);
		if (!handshake_facts(inquiry->statement.worker)->is_too_old)
			statements = lappend(statements, &inquiry->statement);
	}
	if (writes)
		round_run(statements);
	else if (inquiries != NIL)
		((Inquiry *) linitial(inquiries))->first->execute(statements);

	foreach (cell, statements)
		if (((Statement *) lfirst(cell))->result != NULL)
			read_answers(((Statement *) lfirst(cell))->result, questions, nfields);
}

/* The catalogs can be edited, so they may hold anything. */
static double
read_number(const char *text, double least, double most)
{
	double number = text ? strtod(text, NULL) : 0;

	return isnan(number) ? 0 : Min(Max(number, least), most);
}

void
fetch_sizes(List *shards)
{
	List *questions = NIL;
	ListCell *cell;

	foreach (cell, shards)
		if (!((ShardFacts *) lfirst(cell))->size_fetched)
			questions = add_question(questions, lfirst(cell), InvalidAttrNumber, false);
	ask(SIZES_SQL, questions, SIZE_FIELDS, false);

	foreach (cell, questions)
	{
		ShardFacts *shard = ((Question *) lfirst(cell))->shard;
		char **answer = ((Question *) lfirst(cell))->answer;

		shard->size_fetched = true;
		shard->has_size = answer != NULL;
		if (answer == NULL)
			continue;
		shard->pages = read_number(answer[SIZE_PAGES], 0, PG_INT32_MAX);
		shard->rows = rint(read_number(answer[SIZE_ROWS], 0, shard->pages * BLCKSZ));
		shard->toast_bytes = read_number(answer[SIZE_TOAST_BYTES], 0, DBL_MAX);
		shard->uncounted_pages =
			read_number(answer[SIZE_UNCOUNTED_PAGES], 0, shard->pages);
	}
}

/* The summary lives as long as the shard's facts. */
static Summary *
read_summary(const Question *question, int resolution)
{
	char **answer = question->answer;
	SummaryText text = {answer[COLUMN_COMMON], answer[COLUMN_FREQUENCIES],
						answer[COLUMN_BOUNDS]};
	ValueType type = summary_column_type(question->shard->worker.table, question->column);
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(question->shard));
	Summary *summary = palloc0(sizeof(Summary));

	summary->null_fraction = read_number(answer[COLUMN_NULL_FRACTION], 0, 1);
	summary->width = type.length > 0 ? type.length
									 : (int) read_number(answer[COLUMN_WIDTH], 0, BLCKSZ);
	summary->distinct = read_number(answer[COLUMN_DISTINCT], -1, FLT_MAX);
	summary_read_values(summary, &text, &type, resolution);
	MemoryContextSwitchTo(caller);
	return summary;
}

void
fetch_columns(List *shards, int resolution)
{
	List *questions = NIL;
	ListCell *cell;
	int settings;

	foreach (cell, shards)
	{
		ShardFacts *shard = lfirst(cell);

		for (int i = 0; i < shard->ncolumns; i++)
			if (shard->columns[i].wanted > shard->columns[i].fetched)
				questions = add_question(questions, shard, i + 1,
										 shard->columns[i].wanted == DETAIL_VALUES);
	}
	if (questions == NIL)
		return;
	ask(COLUMNS_SQL, questions, COLUMN_FIELDS, false);

	settings = column_set_text_modes();
	foreach (cell, questions)
	{
		Question *question = lfirst(cell);
		ColumnFacts *column = &question->shard->columns[question->column - 1];

		CHECK_FOR_INTERRUPTS();
		column->summary = question->answer ? read_summary(question, resolution) : NULL;
		column->fetched = question->with_values ? DETAIL_VALUES : DETAIL_COUNTS;
	}
	AtEOXact_GUC(true, settings);
}

static bool
is_declared_text_type(const Question *question)
{
	ValueType declared =
		summary_column_type(question->shard->worker.table, question->column);
	char **answer = question->answer;
	HeapTuple type;
	bool is_same;

	if (answer == NULL || answer[TEXT_TYPE] == NULL || answer[TEXT_COLLATION] == NULL ||
		strcmp(answer[TEXT_COLLATION], get_collation_name(declared.collation)) != 0)
		return false;
	if (declared.type == TEXTOID || declared.type == VARCHAROID)
		return strcmp(answer[TEXT_TYPE], "text") == 0 ||
			   strcmp(answer[TEXT_TYPE], "varchar") == 0;
	type = typeidType(declared.type);
	is_same = strcmp(answer[TEXT_TYPE], typeTypeName(type)) == 0;
	ReleaseSysCache(type);
	return is_same;
}

void
fetch_text_types(List *shards)
{
	List *questions = NIL;
	ListCell *cell;

	foreach (cell, shards)
	{
		ShardFacts *shard = lfirst(cell);

		if (shard->text_fetched)
			continue;
		shard->text_is_as_declared = true;
		for (int number = 1; number <= shard->ncolumns; number++)
		{
			Oid type = get_atttype(shard->worker.table, (AttrNumber) number);

			if (OidIsValid(type) && type_is_collatable(type))
				questions = add_question(questions, shard, number, false);
		}
	}
	ask(TEXT_TYPES_SQL, questions, TEXT_FIELDS, false);

	foreach (cell, questions)
		((Question *) lfirst(cell))->shard->text_is_as_declared &=
			is_declared_text_type(lfirst(cell));
	foreach (cell, shards)
		((ShardFacts *) lfirst(cell))->text_fetched = true;
}

void
fetch_analyze(List *shards)
{
	List *questions = NIL;
	ListCell *cell;

	foreach (cell, shards)
		questions = add_question(questions, lfirst(cell), InvalidAttrNumber, false);
	ask(ANALYZE_SQL, questions, 1, true);
}
