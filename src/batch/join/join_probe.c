/*
 * join_probe.c
 *	  Matches a batch of probe rows with a batch join's table, and makes the output.
 *
 * All probe rows walk their chains in step, so that the cache misses of one step overlap.
 * Until the end a match is only a pair of row numbers; columns are fetched last.
 */
#include "postgres.h"

#include "batch/join/join.h"

/* Drops the candidates of probe rows that need no further match. */
static void
drop_matched_candidates(BatchJoin *join)
{
	BatchPairs *candidates = &join->candidates;
	bool keep[BATCH_ROWS];

	for (int i = 0; i < candidates->count; i++)
		keep[i] = !join->matched[candidates->positions[i]];
	batch_pairs_keep(candidates, keep);
}

void
batch_join_start_probe(BatchJoin *join)
{
	JoinInput *probe = &join->inputs[BATCH_PROBE];
	bool once = (join->rules & MATCH_PROBE_ONCE) != 0;

	if (join->table->heads != NULL)
		batch_table_find_dense(join->table, &probe->rows,
							   batch_keys_word_length(join->keys, BATCH_PROBE),
							   &join->candidates);
	else
		batch_table_find(join->table, &probe->rows, probe->hashes, &join->candidates);
	if (once && join->matched_in != NULL)
		drop_matched_candidates(join);

	/* Where one match is enough, the first candidate is usually it. */
	join->depth = once ? 1 : BATCH_ROWS;
}

/* Moves candidates to join->pairs, a step along all chains at a time, while they fit. */
static void
take_candidates(BatchJoin *join)
{
	const BatchTable table = *join->table; /* spares reloading it after each store */
	BatchPairs *candidates = &join->candidates;
	BatchPairs *pairs = &join->pairs;
	int nchains = candidates->count;
	int npairs = 0;

	for (int step = 0;
		 step < join->depth && nchains > 0 && npairs + nchains <= BATCH_ROWS; step++)
	{
		int longer = 0;

		for (int i = 0; i < nchains; i++)
		{
			uint16 position = candidates->positions[i];
			BatchRowId row = candidates->rows[i];
			BatchRowId next = batch_table_row(&table, row)->next;

			pairs->positions[npairs] = position;
			pairs->rows[npairs++] = row;
			candidates->positions[longer] = position;
			candidates->rows[longer] = next;
			longer += next != 0;
		}
		nchains = longer;
		for (int i = 0; i < nchains; i++)
			batch_prefetch(batch_table_row(&table, candidates->rows[i]));
	}
	candidates->count = nchains;
	pairs->count = npairs;
	join->depth = Min(join->depth * 2, BATCH_ROWS);
}

static inline bool
is_matched(const BatchTable *table, BatchRowId row)
{
	return (batch_table_row(table, row)->flags[0] & BATCH_ROW_MATCHED) != 0;
}

/*
 * The same where a build row needs only one match.  Rows that have it are taken out of
 * their chain, and chains are walked one after another.  Otherwise many probe rows with
 * one key would each visit all of its build rows.
 */
static void
take_unmatched_candidates(BatchJoin *join)
{
	const BatchTable *table = join->table;
	BatchPairs *candidates = &join->candidates;
	BatchPairs *pairs = &join->pairs;

	Assert(table->area == NULL);
	pairs->count = 0;
	while (candidates->count > 0 && pairs->count < BATCH_ROWS)
	{
		int last = candidates->count - 1;
		BatchRowId id = candidates->rows[last];
		BatchTableRow *row = batch_table_row(table, id);

		if (!is_matched(table, id))
			batch_pairs_add(pairs, candidates->positions[last], id);
		while (row->next != 0 && is_matched(table, row->next))
			row->next = batch_table_row(table, row->next)->next;
		candidates->rows[last] = row->next;
		candidates->count -= row->next == 0;
	}
}

/* Makes those columns for join->pairs, with NULLs for the side that is absent, if any. */
static Batch *
make_result(BatchJoin *join, const Bitmapset *columns, BatchSide absent)
{
	JoinInput *probe = &join->inputs[BATCH_PROBE];
	BatchPairs *pairs = &join->pairs;
	BatchRows rows = {probe->batch, pairs->positions, pairs->count};

	if (pairs->count == 0)
		return NULL;
	if (memcmp(pairs->positions, batch_identity, pairs->count * sizeof(uint16)) == 0)
		rows.positions = batch_identity;

	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		BatchSide side = i < probe->layout.ncolumns ? BATCH_PROBE : BATCH_BUILD;
		BatchColumn *buffer = &join->buffers->columns[i];
		const BatchColumn *column = buffer;

		if (side == absent)
			batch_column_fill(buffer, (NullableDatum){0, true}, pairs->count);
		else if (side == BATCH_PROBE)
			column = batch_gather(&rows, i, buffer);
		else
		{
			int own = i - probe->layout.ncolumns;

			batch_table_fetch(join->table, pairs, own, buffer);
			buffer->dictionary =
				join->table->layout.types[own].by_value ? 0 : join->dictionary;
		}
		join->result->columns[i] = *column;
	}
	join->result->nrows = pairs->count;
	return join->result;
}

static void
apply_join_qual(BatchJoin *join)
{
	BatchPairs *pairs = &join->pairs;
	Batch *batch = make_result(join, join->filter_columns, BATCH_SIDES);
	BatchRows passed;

	if (batch == NULL)
		return;
	passed = batch_filter_apply(join->filter, batch);
	pairs->count = 0;
	for (int i = 0; i < passed.count; i++)
		batch_pairs_add(pairs, pairs->positions[passed.positions[i]],
						pairs->rows[passed.positions[i]]);
}

/*
 * Notes the matches, and drops those of rows that may match only once and already have.
 */
static void
mark_matches(BatchJoin *join)
{
	BatchPairs *pairs = &join->pairs;
	bool first[BATCH_ROWS];

	if (join->rules & (EMIT_LONE_PROBE | MATCH_PROBE_ONCE))
	{
		bool repeated = false;

		for (int i = 0; i < pairs->count; i++)
		{
			bool *matched = &join->matched[pairs->positions[i]];

			first[i] = !*matched;
			repeated |= *matched;
			*matched = true;
		}
		if (join->rules & MATCH_PROBE_ONCE)
		{
			if (repeated)
				batch_pairs_keep(pairs, first);
			drop_matched_candidates(join);
		}
	}

	if (join->rules & (EMIT_LONE_BUILD | MATCH_BUILD_ONCE))
	{
		for (int i = 0; i < pairs->count; i++)
		{
			BatchTableRow *row = batch_table_row(join->table, pairs->rows[i]);

			first[i] = !(row->flags[0] & BATCH_ROW_MATCHED);
			row->flags[0] |= BATCH_ROW_MATCHED;
		}
		if (join->rules & MATCH_BUILD_ONCE)
			batch_pairs_keep(pairs, first);
	}
}

/* Keeps the pairs whose build row has had no match. */
static void
keep_unmatched_build(BatchJoin *join)
{
	BatchPairs *pairs = &join->pairs;
	bool keep[BATCH_ROWS];

	for (int i = 0; i < pairs->count; i++)
		keep[i] = !is_matched(join->table, pairs->rows[i]);
	batch_pairs_keep(pairs, keep);
}

Batch *
batch_join_match(BatchJoin *join)
{
	if (join->rules & MATCH_BUILD_ONCE)
		take_unmatched_candidates(join);
	else
		take_candidates(join);
	if (join->table->heads == NULL)
		batch_keys_match(join->keys, join->inputs[BATCH_PROBE].batch, join->table,
						 &join->pairs);
	if (join->filter != NULL)
		apply_join_qual(join);
	mark_matches(join);

	if (!(join->rules & EMIT_MATCHES))
		return NULL;
	return make_result(join, join->output_columns, BATCH_SIDES);
}

Batch *
batch_join_lone_probe(BatchJoin *join)
{
	int nrows = join->inputs[BATCH_PROBE].batch->nrows;
	int count = 0;

	for (int i = 0; i < nrows; i++)
	{
		join->pairs.positions[count] = i;
		count += !join->matched[i];
	}
	join->pairs.count = count;
	return make_result(join, join->output_columns, BATCH_BUILD);
}

Batch *
batch_join_lone_build(BatchJoin *join)
{
	batch_table_scan(join->table, &join->cursor, &join->pairs);
	keep_unmatched_build(join);
	return make_result(join, join->output_columns, BATCH_PROBE);
}
