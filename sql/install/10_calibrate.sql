-- Finding the broadcast threshold

CREATE OR REPLACE FUNCTION _measure(query text, runs integer) RETURNS jsonb
AS 'MODULE_PATHNAME', 'join_opt_measure' LANGUAGE C;

CREATE OR REPLACE FUNCTION _figures_in(plan jsonb, path jsonpath) RETURNS SETOF bigint IMMUTABLE
BEGIN ATOMIC
	SELECT jsonb_path_query(plan, path, silent => true)::bigint;
END;

-- The best time of a strategy's runs.  NULL if no join took it, as under a hint.
CREATE OR REPLACE FUNCTION _figures(runs jsonb, strategy text, OUT size_bytes bigint, OUT ms numeric,
	OUT bytes bigint, OUT memory bigint) IMMUTABLE
BEGIN ATOMIC
	SELECT max((SELECT max(n) FROM _figures_in(plan,
			'strict $.** ? (@.Step == "Broadcast")."Exchange Bytes"') n)),
		min((plan -> 0 ->> 'Execution Time')::numeric),
		max((SELECT sum(n) FROM _figures_in(plan,
			'strict $.** ? (exists(@."Network Bytes"))."Network Bytes"') n)),
		max((SELECT max(n) FROM _figures_in(plan,
			'strict $.** ? (exists(@."Peak Memory Bytes"))."Peak Memory Bytes"') n))
	FROM jsonb_to_recordset(runs) run(strategy text, plan jsonb)
	WHERE run.strategy = _figures.strategy AND jsonb_path_exists(plan,
		'strict $.** ? (@."Join Strategy" == $name)', jsonb_build_object('name', initcap(run.strategy)));
END;

-- Of all thresholds, the one that wastes the least time decides, so one odd result does not.
-- Between the sizes on either side of it, shuffle's lead is taken to grow linearly.
CREATE OR REPLACE FUNCTION _crossover(sizes bigint[], shuffle_leads numeric[], OUT crossover_bytes bigint,
	OUT recommendation text) IMMUTABLE
BEGIN ATOMIC
	WITH points AS (
		SELECT size, avg(lead) AS lead FROM unnest(sizes, shuffle_leads) p(size, lead)
		WHERE size IS NOT NULL AND lead IS NOT NULL GROUP BY size),
	cuts AS (
		SELECT size AS below, lead, sum(lead) OVER w AS waste,
			lead(size) OVER w AS above, lead(lead) OVER w AS next_lead
		FROM points WINDOW w AS (ORDER BY size)
		UNION ALL
		SELECT NULL, NULL, 0, min(size), NULL FROM points)
	SELECT bytes, CASE
		WHEN bytes IS NOT NULL THEN format('SET join_opt.broadcast_threshold = ''%skB'';',
			floor(bytes * 0.7 / 1024))
		WHEN below IS NOT NULL THEN format('-- The queries do not span the crossover: broadcast wins '
			'up to %s. Add some with a larger small side.', pg_size_pretty(below))
		WHEN above IS NOT NULL THEN format('-- The queries do not span the crossover: shuffle wins '
			'from %s on. Add some with a smaller side.', pg_size_pretty(above))
		ELSE '-- The queries do not span the crossover: none ran both as a broadcast and as a shuffle.' END
	FROM cuts, LATERAL (SELECT (below + (above - below) * lead / nullif(lead - next_lead, 0))::bigint) c(bytes)
	ORDER BY waste, below NULLS FIRST LIMIT 1;
END;

CREATE OR REPLACE FUNCTION _baseline(kept regclass) RETURNS TABLE (query text, best_ms numeric)
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	FOR query, best_ms IN EXECUTE format('SELECT query, min(least(broadcast_ms, shuffle_ms)) FROM %s GROUP BY 1', kept)
	LOOP
		RETURN NEXT;
	END LOOP;
EXCEPTION WHEN undefined_column THEN
	RAISE '% does not hold the results of join_opt.calibrate()', kept USING ERRCODE = 'undefined_column',
		HINT = 'Keep them with CREATE TABLE ... AS SELECT * FROM join_opt.calibrate(...).';
END $$;

CREATE OR REPLACE FUNCTION calibrate(queries text[], runs integer DEFAULT 3, baseline regclass DEFAULT NULL)
RETURNS TABLE (query text, size_bytes bigint, broadcast_ms numeric, shuffle_ms numeric,
	broadcast_bytes bigint, shuffle_bytes bigint, broadcast_memory bigint, shuffle_memory bigint,
	baseline_ms numeric, regressed boolean, crossover_bytes bigint, recommendation text)
BEGIN ATOMIC
	WITH results AS MATERIALIZED (
		SELECT query, position, b.size_bytes, b.ms AS broadcast_ms, s.ms AS shuffle_ms,
			b.bytes AS broadcast_bytes, s.bytes AS shuffle_bytes,
			b.memory AS broadcast_memory, s.memory AS shuffle_memory
		FROM unnest(queries) WITH ORDINALITY q(query, position), _measure(query, runs) plans,
			_figures(plans, 'broadcast') b, _figures(plans, 'shuffle') s)
	SELECT query, size_bytes, broadcast_ms, shuffle_ms, broadcast_bytes, shuffle_bytes,
		broadcast_memory, shuffle_memory, best_ms,
		least(broadcast_ms, shuffle_ms) > greatest(best_ms * 1.3, best_ms + 5), verdict.*
	FROM results LEFT JOIN _baseline(baseline) USING (query),
		(SELECT (_crossover(array_agg(size_bytes), array_agg(broadcast_ms - shuffle_ms))).*
			FROM results) verdict
	ORDER BY size_bytes, position;
END;

COMMENT ON FUNCTION calibrate IS 'times queries as broadcasts and as shuffles, and recommends a threshold';

