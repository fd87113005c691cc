-- Advice on one query

CREATE OR REPLACE FUNCTION _outline(query text, any_broadcast boolean) RETURNS jsonb
AS 'MODULE_PATHNAME', 'join_opt_outline' LANGUAGE C;

CREATE TYPE _advice AS (kind text, finding text, remedy text);

-- The two sides of each distributed join.  The key is NULL unless it is one column of a table.
CREATE OR REPLACE FUNCTION _sides(outline jsonb)
RETURNS TABLE (join_id bigint, workers int, is_forced boolean, name text, bytes numeric,
	is_broadcast boolean, is_shuffled boolean, is_table boolean, may_split boolean,
	relation oid, key name, key_type oid, is_hashed_by_key boolean) STABLE
BEGIN ATOMIC
	SELECT join_id, (j ->> 'workers')::int, (j ->> 'is_forced')::boolean, s.name, s.bytes, s.is_broadcast,
		s.is_shuffled, s.is_table, s.may_split, s.relation, attname, atttypid,
		coalesce(_hash_column(s.relation) = s.attnum, false)
	FROM jsonb_array_elements(outline -> 'joins') WITH ORDINALITY joins(j, join_id),
		jsonb_to_recordset(j -> 'sides') s(name text, bytes numeric, is_broadcast boolean,
			is_shuffled boolean, is_table boolean, may_split boolean, relation oid, attnum smallint)
		LEFT JOIN pg_attribute a ON (attrelid, a.attnum) = (s.relation, s.attnum);
END;

CREATE OR REPLACE FUNCTION _tables_of(outline jsonb) RETURNS SETOF oid STABLE
BEGIN ATOMIC
	SELECT DISTINCT coalesce(pg_partition_root(id::oid), id::oid)
	FROM jsonb_array_elements_text(outline -> 'relations') id;
END;

CREATE OR REPLACE FUNCTION _advise_statistics(outline jsonb) RETURNS SETOF _advice
BEGIN ATOMIC
	SELECT 'statistics', format('The statistics of %s are %s.', _name_of(id), state),
		CASE WHEN is_linked THEN format('SELECT join_opt.analyze(%L);', _name_of(id))
			ELSE format('ANALYZE %s;', _name_of(id)) END
	FROM _tables_of(outline) id JOIN pg_class c ON c.oid = id,
		LATERAL (SELECT every(s.is_worker AND s.is_linked) FROM _shards() JOIN _servers() s ON s.name = server
			WHERE root = c.oid) shards(is_linked),
		LATERAL (SELECT CASE WHEN is_linked IS NOT NULL THEN (_table_statistics(id)).statistics
			WHEN relkind IN ('r', 'p', 'm') AND reltuples < 0 THEN 'missing' END) found(state)
	WHERE state IN ('missing', 'stale') ORDER BY 2;
END;

-- The planner's own opinion: is the plan cheaper when the threshold is out of the way?
CREATE OR REPLACE FUNCTION _advise_threshold(outline jsonb, unlimited jsonb) RETURNS SETOF _advice STABLE
BEGIN ATOMIC
	SELECT 'threshold',
		format('Broadcasting %s (%s) would be cheaper, but join_opt.broadcast_threshold is %s.',
			name, pg_size_pretty(bytes), current_setting('join_opt.broadcast_threshold')),
		format('SET join_opt.broadcast_threshold = ''%skB'';', ceil(bytes * 1.25 / 1024))
	FROM _sides(unlimited)
	WHERE is_broadcast AND NOT is_forced
		AND bytes > pg_size_bytes(current_setting('join_opt.broadcast_threshold'))
		AND (unlimited ->> 'cost')::numeric < 0.95 * (outline ->> 'cost')::numeric
	ORDER BY bytes DESC LIMIT 1;
END;

-- A key is hot if its worker gets half as much again as the mean.  One that will be split is not.
CREATE OR REPLACE FUNCTION _advise_skew(outline jsonb) RETURNS SETOF _advice STABLE
BEGIN ATOMIC
	SELECT DISTINCT 'hot key',
		format('%s%% of the rows of %s have %I = %s, and all go to one worker.',
			round(share * 100), _name_of(relation), key, value),
		CASE WHEN may_split THEN format('SET join_opt.skew_join = on; SET join_opt.skew_factor = %s; '
				'SET join_opt.skew_threshold = ''%skB'';', least(factor, 5),
				least(floor(threshold / 1024), floor(hot_bytes / 2048)))
			ELSE '-- This join cannot split it. Join that key in a query of its own.' END
	FROM _sides(outline) JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace,
		LATERAL (SELECT most_common_freqs[1], (most_common_vals::text::text[])[1] FROM pg_stats
			WHERE (schemaname, tablename, attname) = (nspname, relname, key)
			ORDER BY inherited DESC LIMIT 1) commonest(share, value),
		LATERAL (SELECT share * bytes, current_setting('join_opt.skew_factor')::float8,
			pg_size_bytes(current_setting('join_opt.skew_threshold'))) limits(hot_bytes, factor, threshold)
	WHERE is_shuffled AND share * (workers - 1) >= 0.5
		AND NOT (may_split AND current_setting('join_opt.skew_join')::boolean
			AND hot_bytes >= threshold AND factor <= 5);
END;

-- The side that is sharded by the key, or else the larger one, leads; the other follows it.
-- Sharding only one of them anew would gain nothing, so neither is advised unless both can be.
CREATE OR REPLACE FUNCTION _advise_colocation(outline jsonb) RETURNS SETOF _advice
BEGIN ATOMIC
	WITH pairs AS (
		SELECT DISTINCT a.relation AS leader, a.key AS leader_key, a.is_hashed_by_key,
			b.relation AS follower, b.key AS follower_key
		FROM _sides(outline) a JOIN _sides(outline) b USING (join_id)
		WHERE (a.is_hashed_by_key, a.bytes, a.relation) > (b.is_hashed_by_key, b.bytes, b.relation)
			AND a.relation <> b.relation AND a.is_table AND b.is_table AND NOT a.is_forced
			AND (a.is_shuffled OR b.is_shuffled)
			AND (a.key_type = b.key_type
				OR ARRAY[a.key_type, b.key_type]::regtype[] <@ '{smallint, int, bigint}')
			AND (SELECT every(relkind = 'p') FROM pg_class WHERE oid IN (a.relation, b.relation))),
	verdicts AS MATERIALIZED (
		SELECT *, coalesce(
			CASE WHEN NOT is_hashed_by_key THEN _redistribution_obstacle(leader, leader_key, NULL) END,
			_redistribution_obstacle(follower, follower_key, CASE WHEN is_hashed_by_key THEN leader END)
		) AS obstacle FROM pairs)
	SELECT 'colocation',
		format('%s and %s are shuffled for each join on %I, as they are not sharded alike.',
			_name_of(leader), _name_of(follower), leader_key), remedy
	FROM verdicts, LATERAL (
		SELECT 0, _in_words(format('They stay as they are: %s.', obstacle)) WHERE obstacle IS NOT NULL
		UNION ALL
		SELECT 1, format('SELECT join_opt.redistribute_table(%L, %L);', _name_of(leader), leader_key)
		WHERE NOT is_hashed_by_key AND obstacle IS NULL
		UNION ALL
		SELECT 2, format('SELECT join_opt.redistribute_table(%L, %L, colocate_with => %L);',
			_name_of(follower), follower_key, _name_of(leader))
		WHERE obstacle IS NULL) steps(position, remedy)
	ORDER BY leader, follower, position;
END;

-- Lets postgres_fdw send an extension's functions to the workers, which would fail where it is missing.
CREATE OR REPLACE FUNCTION _listing_extension(extension text, workers text[]) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	question constant text := format('SELECT concat_ws('' '', extversion, nspname) FROM pg_extension
		JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = %L', extension);
	worker text;
BEGIN
	FOREACH worker IN ARRAY workers LOOP
		PERFORM join_opt._open(worker);
		IF join_opt._on_server(worker, question) IS DISTINCT FROM join_opt._here(question) THEN
			RETURN join_opt._in_words(format('Create extension "%s" on server "%s", in the version and '
				'the schema that it has here, and ask again.', extension, worker));
		END IF;
		PERFORM join_opt._on_server(worker, 'COMMIT');
	END LOOP;
	RETURN (SELECT string_agg(format('ALTER SERVER %I OPTIONS (%s extensions %L);', name,
			CASE WHEN listed IS NULL THEN 'ADD' ELSE 'SET' END,
			concat_ws(',', nullif(listed, ''), quote_ident(extension))), ' ' ORDER BY name)
		FROM join_opt._servers(), join_opt._option(options, 'extensions') listed WHERE name = ANY (workers));
EXCEPTION WHEN insufficient_privilege OR undefined_object OR connection_exception THEN
	RETURN join_opt._in_words(format('Once the workers have extension "%s", list it in their servers'' '
		'option "extensions".', extension));
END $$;

-- The kinds of reason are those of src/base/reason.h, which also says what the object of each is.
CREATE OR REPLACE FUNCTION _remedy_for_fallback(outline jsonb, kind text, object text) RETURNS text
RETURN CASE
	WHEN kind = 'not_a_worker' THEN _connecting(object || ARRAY(
		-- The reason names only the first of a table's servers that is not one.
		SELECT s.name FROM _shards() shards JOIN _servers() s ON s.name = shards.server
		WHERE NOT is_worker AND root IN (SELECT named.root FROM _shards() named
			WHERE named.server = object INTERSECT SELECT _tables_of(outline))))
	WHEN kind = 'plain_worker' THEN _connecting(ARRAY[object])
		|| ' -- after CREATE EXTENSION join_opt on that server'
	WHEN kind = 'unlisted_extension' THEN _listing_extension(object, ARRAY(
		SELECT DISTINCT s.name FROM _shards() shards JOIN _servers() s ON s.name = shards.server
		WHERE is_worker AND root IN (SELECT _tables_of(outline)) ORDER BY 1))
	WHEN kind = 'missing_extension' THEN _in_words(format('Create extension "%s" on each worker, in the '
		'version and the schema that it has here.', object))
	WHEN kind IN ('user_function', 'user_operator') THEN '-- Write it as a LANGUAGE sql function of one '
		'expression, which is inlined, or put it in an extension that the workers have.'
	WHEN kind = 'mutable_function' THEN '-- Use an immutable form of it, or call it after the join.'
	ELSE '-- No setting changes this. Rewrite that part of the query.' END;

-- A stock plan that is the better one needs no remedy, and _advise_threshold() sees to the threshold.
CREATE OR REPLACE FUNCTION _advise_fallbacks(outline jsonb) RETURNS SETOF _advice
BEGIN ATOMIC
	SELECT CASE WHEN kind IN ('user_function', 'mutable_function', 'unfit_function', 'unlisted_extension',
				'missing_extension')
			THEN 'function' ELSE 'fallback' END,
		format('The %s %s stays off the workers: %s.',
			subject, min(name), detail),
		_remedy_for_fallback(outline, kind, object)
	FROM jsonb_to_recordset(outline -> 'fallbacks')
		f(name text, kind text, detail text, object text, subject text)
	WHERE kind NOT IN ('stock_is_cheaper', 'one_server', 'above_threshold')
	GROUP BY f.kind, detail, object, subject ORDER BY 2;
END;

CREATE OR REPLACE FUNCTION _advise_setup(outline jsonb) RETURNS SETOF _advice STABLE
BEGIN ATOMIC
	SELECT 'setup', 'join_opt.enabled is off.', 'SET join_opt.enabled = on;'
	WHERE NOT current_setting('join_opt.enabled')::boolean
	UNION ALL
	SELECT 'setup', format('Shuffled rows pass through the coordinator, as %s has no link.', min(server)),
		_connecting(array_agg(server))
	FROM _shards() JOIN _servers() s ON s.name = server
	WHERE is_worker AND NOT is_linked
		AND root IN (SELECT relation FROM _sides(outline) WHERE is_shuffled AND is_table)
	HAVING count(*) > 0;
END;

-- pg_stat_statements puts $1 even where the grammar wants a literal: after a type's name, and in extract().
CREATE OR REPLACE FUNCTION _parsable(query text) RETURNS text IMMUTABLE
RETURN regexp_replace(
	regexp_replace(query,
		'\m(date|interval|jsonb?|numeric|text|uuid|time(?:stamp)?(?:tz|\s+with(?:out)?\s+time\s+zone)?)\s+(\$\d+)',
		'CAST(\2 AS \1)', 'gi'),
	'\mextract\s*\(\s*(\$\d+)\s+from\M', 'pg_catalog.extract(\1,', 'gi');

CREATE OR REPLACE FUNCTION advise(query text) RETURNS TABLE (kind text, finding text, remedy text) SET jit = off
BEGIN ATOMIC
	SELECT advice.* FROM _outline(_parsable(query), false) outline, _outline(_parsable(query), true) unlimited,
	LATERAL (
		SELECT * FROM _advise_setup(outline)
		UNION ALL SELECT * FROM _advise_statistics(outline)
		UNION ALL SELECT * FROM _advise_fallbacks(outline)
		UNION ALL SELECT * FROM _advise_threshold(outline, unlimited)
		UNION ALL SELECT * FROM _advise_skew(outline)
		UNION ALL SELECT * FROM _advise_colocation(outline)) advice;
END;

COMMENT ON FUNCTION advise IS 'says what slows a query, and how to mend it, without running it';

