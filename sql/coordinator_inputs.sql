-- Any coordinator plan can be joined to a sharded table on the workers.
SET search_path = three, public;

-- By cost, a small local table goes to the big sharded one.
\set query 'SELECT name, count(*) FROM big JOIN here ON big.g = here.k GROUP BY name'
SELECT * FROM verify(:'query');
SELECT steps(:'query');

-- A local table, on either side of every join type
SELECT a, b, type, v.*
FROM (VALUES ('l', 'here'), ('here', 'l')) sides(a, b), join_types,
     verify_forced(join_query(type, a, b)) v
ORDER BY a, type;

CREATE FUNCTION public.every_third() RETURNS TABLE (k int) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT generate_series(0, 300, 3);
END $$;

SELECT input, v.*
FROM (VALUES
    ('values', $$SELECT l.id, x FROM l JOIN (VALUES (1, 'a'), (1, 'b'), (NULL, 'c'), (7, NULL)) v(k, x) USING (k)$$),
    ('built-in function', 'SELECT l.id FROM l JOIN generate_series(1, 50) k USING (k)'),
    ('local function', 'SELECT l.id, f.k FROM l LEFT JOIN every_third() f ON l.k = f.k'),
    ('cte', 'WITH c AS MATERIALIZED (SELECT * FROM here WHERE k % 2 = 1) SELECT l.id, name FROM l JOIN c USING (k)'),
    ('subquery', 'SELECT l.id, n FROM l JOIN (SELECT k / 2 AS k, count(*) n FROM here GROUP BY 1) s USING (k)'),
    ('local join', 'SELECT l.id, h.name FROM l LEFT JOIN (here JOIN here h USING (k)) USING (k)'),
    ('empty', $$SELECT l.id, name FROM l LEFT JOIN here ON l.k = here.k AND name LIKE '%none'$$)
) inputs(input, query), verify_forced(query) v;

-- A table with a local partition among its shards
CALL shard('partly_local', 'l', 'HASH (id)', hash_bounds(3), '{w1, local, w2}');
CALL shard('partly_local', 'r', 'HASH (id)', hash_bounds(3), '{w1, w2, w3}');
SELECT type, v.* FROM join_types, verify_forced(join_query(type, 'l', 'r'), 'partly_local') v;

-- The input runs once, however many workers receive it.
CREATE SEQUENCE public.calls;
CREATE FUNCTION public.counted() RETURNS TABLE (k int) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM nextval('public.calls');
    RETURN QUERY SELECT generate_series(1, 20);
END $$;
SET join_opt.strategy = broadcast;
SELECT find(plan_of('SELECT l.id FROM l JOIN counted() USING (k)'), 'Join Strategy');
SELECT currval('public.calls');
