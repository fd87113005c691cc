-- Aggregates are computed in part on the workers.
SET search_path = three, public;

CREATE FUNCTION pg_temp.aggregated(query text, OUT ran text, OUT partial boolean, OUT rows int, OUT same boolean)
LANGUAGE sql AS $$
    SELECT ran, 'Partial Aggregate' = ANY (find(plan_of(query), 'Step')), rows, same FROM verify(query)
$$;

-- Over a lone sharded table
\set query 'SELECT g, count(*), sum(k), avg(k), min(t), max(id) FROM big GROUP BY g'
SELECT * FROM pg_temp.aggregated(:'query');
SELECT steps(:'query');

SELECT what, a.*
FROM (VALUES
    ('no groups', 'SELECT count(*), count(k), sum(amount), avg(amount), min(t), max(k) FROM l'),
    ('no rows', 'SELECT count(*), sum(k), avg(k), min(t) FROM big WHERE id + 0 < 0'),
    ('no rows, grouped', 'SELECT g, count(*) FROM big WHERE id + 0 < 0 GROUP BY g'),
    ('only NULLs', 'SELECT count(nullif(g, g)), sum(nullif(g, g)), avg(nullif(g, g)) FROM big'),
    ('NULL group', 'SELECT nullif(g % 3, 0), count(*) FROM big GROUP BY 1'),
    ('having', 'SELECT g, sum(id) FROM big GROUP BY g HAVING avg(k) > 15000 AND count(*) > 1'),
    ('integer widths', 'SELECT sum(g::int2), sum(k), sum(id::int8), avg(g::int2), avg(k), avg(id::int8) FROM big'),
    ('exact floats', 'SELECT sum(k::float8), avg(k::float8), max(k::float4) FROM big'),
    ('filter', 'SELECT count(*) FILTER (WHERE g < 7), avg(k) FILTER (WHERE g > 200) FROM big'),
    ('expressions', 'SELECT g / 100 + 1, sum(k) / count(*), max(k) - min(k) FROM big GROUP BY g / 100')
) cases(what, query), pg_temp.aggregated(query) a;

-- Over each kind of join.  The padded rows of all workers make one NULL group.
CREATE TEMP VIEW over_joins AS
SELECT type, a.*
FROM unnest('{inner, left, right, full}'::text[]) type,
     pg_temp.aggregated(format(
         'SELECT b.g, count(*), count(a.id), sum(a.amount), avg(b.amount), min(a.t), max(b.t)
          FROM l a %s JOIN r b USING (k) GROUP BY b.g HAVING count(*) > 5', type)) a;
SET join_opt.strategy = broadcast;
TABLE over_joins;
SET join_opt.strategy = shuffle;
TABLE over_joins;

-- So they do when the groups are the very key that the rows were shuffled by.
\set query 'SELECT r.k, count(*) FROM l LEFT JOIN r USING (k) GROUP BY r.k'
SELECT * FROM verify(:'query');

-- These cannot simply be split, so one more shuffle brings each group's rows together.
SELECT what, a.*
FROM (VALUES
    ('distinct', 'SELECT count(DISTINCT l.g) FROM l JOIN r USING (k)'),
    ('ordered', 'SELECT string_agg(r.t, '','' ORDER BY r.t) FROM l JOIN r USING (k)'),
    ('median', 'SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY l.id) FROM l JOIN r USING (k)'),
    ('rollup', 'SELECT l.g, r.g, count(*) FROM l JOIN r USING (k) GROUP BY ROLLUP (l.g, r.g)')
) cases(what, query), pg_temp.aggregated(query) a;
