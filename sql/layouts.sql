-- Hash, range and list shards, and foreign tables that are no shards.
-- In each layout l_by_k and r_by_k are laid out on k as its name says.

-- The bounds leave out no row, but only a DEFAULT or a NULL list takes NULL keys.
\set ranges '{"FOR VALUES FROM (MINVALUE) TO (120)", "FOR VALUES FROM (120) TO (160)", "FOR VALUES FROM (160) TO (210)", DEFAULT}'
CALL shard('ranges', 'l_by_k', 'RANGE (k)', :'ranges', '{w1, w2, w3}');
CALL shard('ranges', 'r_by_k', 'RANGE (k)', :'ranges', '{w1, w2, w3}');

\set lists '{"FOR VALUES IN (101, 102, 103, NULL)", "FOR VALUES IN (5, 151, 199, 249)", DEFAULT}'
CALL shard('lists', 'l_by_k', 'LIST (k)', :'lists', '{w1, w2, w3}');
CALL shard('lists', 'r_by_k', 'LIST (k)', :'lists', '{w1, w2, w3}');

\set moduli '{"FOR VALUES WITH (MODULUS 2, REMAINDER 0)", "FOR VALUES WITH (MODULUS 4, REMAINDER 1)", "FOR VALUES WITH (MODULUS 4, REMAINDER 3)"}'
CALL shard('mixed_moduli', 'l_by_k', 'HASH (k)', :'moduli', '{w1, w2, w3}');
CALL shard('mixed_moduli', 'r_by_k', 'HASH (k)', :'moduli', '{w1, w2, w3}');

-- In these the two tables do not line up, so Colocated would lose rows.
CALL shard('other_servers', 'l_by_k', 'HASH (k)', hash_bounds(3), '{w1, w2, w3}');
CALL shard('other_servers', 'r_by_k', 'HASH (k)', hash_bounds(3), '{w2, w3, w1}');
CALL shard('other_modulus', 'l_by_k', 'HASH (k)', hash_bounds(3), '{w1, w2, w3}');
CALL shard('other_modulus', 'r_by_k', 'HASH (k)', hash_bounds(5), '{w1, w2, w3}');
CALL shard('other_method', 'l_by_k', 'RANGE (k)', :'ranges', '{w1, w2}');
CALL shard('other_method', 'r_by_k', 'LIST (k)', :'lists', '{w2, w3}');

CALL shard('lone_and_shards', 'l_by_k', 'HASH (k)', hash_bounds(2), '{w1, w2}');
CALL lone('lone_and_shards', 'r_by_k', 'w3');
CALL lone('lone_apart', 'l_by_k', 'w1');
CALL lone('lone_apart', 'r_by_k', 'w2');

CREATE TEMP VIEW layouts AS
SELECT unnest('{ranges, lists, mixed_moduli, other_servers, other_modulus, other_method,
                lone_and_shards, lone_apart}'::text[]) AS layout;

-- By cost, on the shard key.  The tables are so small that the stock way must be made dear.
BEGIN;
ALTER SERVER w2 OPTIONS (ADD fdw_startup_cost '10000');
SET LOCAL join_opt.broadcast_threshold = -1;
SELECT layout, v.*
FROM layouts, verify('SELECT count(*), sum(a.id * b.id) FROM l_by_k a JOIN r_by_k b USING (k)', layout) v;
ROLLBACK;

-- Every join type, on the shard key of both sides, of one and of neither.
-- Routing b.id by the bounds of k also meets values that no shard holds.
SELECT layout, condition,
       string_agg(DISTINCT as_broadcast, ' or ') FILTER (WHERE type <> 'full') AS as_broadcast,
       string_agg(DISTINCT as_shuffle, ' or ') AS as_shuffle,
       count(*) FILTER (WHERE same) || ' of ' || count(*) AS same
FROM layouts, unnest(ARRAY['a.k = b.k', 'a.k = b.id', 'a.id = b.id']) condition, join_types,
     verify_forced(join_query(type, 'l_by_k', 'r_by_k', condition), layout)
GROUP BY layout, condition ORDER BY layout, condition;

-- Rows whose key is outside every bound, or in a pruned shard, are still preserved.
CALL shard('gaps', 'r', 'RANGE (id)',
           '{"FOR VALUES FROM (1) TO (100)", "FOR VALUES FROM (100) TO (200)", "FOR VALUES FROM (200) TO (301)"}',
           '{w1, w2, w3}');
CALL shard('gaps', 'l', 'HASH (id)', hash_bounds(3), '{w1, w2, w3}');
SELECT type, v.*
FROM join_types,
     verify(join_query(type, 'l', '(SELECT * FROM r WHERE id >= 100)', 'a.id - 50 = b.id'), 'gaps', 'shuffle') v;

-- Remote names come from the options.
SELECT dblink_exec('w2', $$CREATE SCHEMA "Odd Schema" CREATE VIEW "r's" AS
                           SELECT id AS "The Id", k FROM public.lone_apart_r_by_k$$);
CREATE FOREIGN TABLE three.renamed (id int OPTIONS (column_name 'The Id'), k int)
    SERVER w2 OPTIONS (schema_name 'Odd Schema', table_name 'r''s');
CREATE VIEW plain.renamed AS SELECT id, k FROM plain.r;
ANALYZE three.renamed;
SELECT * FROM verify_forced('SELECT l.id, renamed.id FROM l JOIN renamed USING (k)');
