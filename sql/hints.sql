-- Hints choose a join's strategy, and never change its rows.
SET search_path = three, public;

-- verify() with the hints that the plan names.  It plans three times, so it is muted.
CREATE FUNCTION public.hinted(query text, layout text DEFAULT 'three', strategy text DEFAULT NULL,
                       OUT ran text, OUT hints text, OUT rows int, OUT same boolean)
LANGUAGE plpgsql SET client_min_messages = error SET search_path = public AS $$
BEGIN
    SELECT * INTO ran, rows, same FROM verify(query, layout, strategy);
    PERFORM set_config('search_path', layout || ', public', true);
    SELECT string_agg(substring(reason FROM '^hint (.*?);'), ', ') INTO hints
    FROM unnest(find(plan_of(query), 'Reason')) reason;
END $$;

-- Every spelling.  Unhinted, this join is colocated.
SELECT hint, h.*
FROM unnest(ARRAY['', 'BROADCAST(a)', 'broadcastjoin(B)', 'MapJoin ( "b" )', 'BROADCAST(`b`)',
                  'BROADCAST(r_by_k)', 'BROADCAST(three.r_by_k)', 'SHUFFLE_HASH(a, b)',
                  'SHUFFLE_MERGE(a)', 'MERGE(b)', 'MERGEJOIN(a, b)', 'SHUFFLE_REPLICATE_NL(b)']) hint,
     hinted(format('SELECT /*+ %s */ a.id, b.id FROM l_by_k a JOIN r_by_k b USING (k)', hint)) h;

-- Every join type.  The setting stands in where the hint is illegal.
SELECT hint, type, h.*
FROM (VALUES ('BROADCAST(a)', 'shuffle'), ('BROADCAST(b)', 'shuffle'),
             ('SHUFFLE_REPLICATE_NL(a)', 'shuffle'), ('SHUFFLE_HASH(b)', 'broadcast'),
             ('MERGE(a)', 'broadcast')) v(hint, strategy),
     LATERAL (SELECT type FROM join_types WHERE hint <> '' OFFSET 0) t,
     hinted(format('/*+ %s */ %s', hint, join_query(type, 'l', 'r')), 'three', strategy) h;

-- Priority, whatever the order; an illegal hint yields to the next.
SELECT hint, type, h.*
FROM (VALUES ('MERGE(a), BROADCAST(b)', 'inner'), ('BROADCAST(b) MERGE(b)', 'inner'),
             ('SHUFFLE_HASH(a) MERGE(b)', 'inner'), ('SHUFFLE_REPLICATE_NL(a) SHUFFLE_HASH(b)', 'inner'),
             ('BROADCAST(a, b)', 'inner'), ('BROADCAST(a) SHUFFLE_HASH(b)', 'left')) v(hint, type),
     hinted(format('/*+ %s */ %s', hint, join_query(type, 'l', 'r'))) h;

-- No broadcast below is chosen by cost.
SET join_opt.broadcast_threshold = -1;

-- What a name can stand for.
CREATE VIEW plain.pairs AS SELECT x.k, y.id FROM plain.r x JOIN plain.r y USING (id);
CREATE VIEW three.pairs AS SELECT x.k, y.id FROM three.r x JOIN three.r y USING (id);
SELECT what, h.* FROM (VALUES
    ('flattened subquery', 'SELECT /*+ BROADCAST(s) */ l.id FROM l JOIN (SELECT k FROM r WHERE g = 1) s USING (k)'),
    ('grouped subquery', 'SELECT /*+ BROADCAST(s) */ l.id, n FROM l JOIN (SELECT k, count(*) n FROM r GROUP BY k) s USING (k)'),
    ('from within it', 'SELECT l.id, n FROM l JOIN (SELECT /*+ BROADCAST(r) */ k, count(*) n FROM r GROUP BY k) s USING (k)'),
    ('UNION ALL', 'SELECT /*+ BROADCAST(s) */ l.id FROM l JOIN (SELECT k FROM r UNION ALL SELECT k FROM r_by_k) s USING (k)'),
    ('view of a join', 'SELECT /*+ BROADCAST(pairs) */ l.id, p.id FROM l JOIN pairs p USING (k)'),
    ('inlined CTE', 'WITH c AS (SELECT k FROM r) SELECT /*+ BROADCAST(c) */ l.id FROM l JOIN c USING (k)'),
    ('materialized CTE', 'WITH c AS MATERIALIZED (SELECT k FROM r) SELECT /*+ BROADCAST(c) */ l.id FROM l JOIN c x USING (k)'),
    ('IN', 'SELECT /*+ BROADCAST(r) */ id FROM l WHERE k IN (SELECT k FROM r)'),
    ('scalar subquery', 'SELECT /*+ BROADCAST(r) */ id, (SELECT max(id) FROM r WHERE r.k = l.k) FROM l'),
    ('local table', 'SELECT /*+ BROADCAST(here) */ id, name FROM l JOIN here USING (k)'),
    ('beside a local table', 'SELECT /*+ BROADCAST(l) */ id, name FROM l JOIN here USING (k)'),
    ('quoted', 'SELECT /*+ BROADCAST("a ""b)") */ l.id FROM l JOIN r "a ""b)" USING (k)'),
    ('nearest', 'SELECT /*+ BROADCAST(a) */ a.id FROM l a JOIN (SELECT DISTINCT a.k FROM r a JOIN r b USING (id)) s USING (k)'),
    ('one branch', 'SELECT /*+ BROADCAST(r) */ l.id FROM l JOIN r USING (id) UNION ALL SELECT l.g FROM l JOIN r USING (id)')
) v(what, query), hinted(query) h;

-- The hinted join is distributed wherever it ends up, and the others stay with cost.
SELECT what, h.* FROM (VALUES
    ('aggregate', 'three', 'SELECT /*+ BROADCAST(big) */ count(*) FROM r JOIN big USING (id)'),
    ('later join', 'three', 'SELECT /*+ BROADCAST(big) */ l.id FROM r JOIN big USING (id) JOIN l USING (id)'),
    ('two hints', 'three', 'SELECT /*+ BROADCAST(x) MERGE(y) */ l.id FROM l JOIN r x ON x.id = l.id JOIN r y ON y.id = l.k'),
    ('unshippable join', 'three', 'SELECT /*+ BROADCAST(big) */ l.id FROM r JOIN big USING (id) LEFT JOIN l ON l.id = r.k AND random() < l.id + r.id')
) v(what, layout, query), hinted(query, layout) h;

-- Nor do postgres_fdw's own joins, or partitionwise ones, get around it.
CALL lone('hinted', 'l', 'w1');
CALL lone('hinted', 'r', 'w1');
SELECT * FROM hinted('SELECT /*+ BROADCAST(r) */ l.id FROM l JOIN r USING (k) ORDER BY 1 LIMIT 5', 'hinted');
SET enable_partitionwise_join = on;
SET enable_partitionwise_aggregate = on;
SELECT * FROM hinted('SELECT /*+ BROADCAST(r) */ id, count(*) FROM l JOIN r USING (id) JOIN l x USING (id) GROUP BY id');
RESET enable_partitionwise_join;
RESET enable_partitionwise_aggregate;
SET geqo_threshold = 2;
SELECT * FROM hinted('SELECT /*+ BROADCAST(r) */ id FROM l JOIN r USING (id) JOIN l x USING (id)');
RESET geqo_threshold;

-- One warning each, and the count of plain.l JOIN plain.r.
\set join 'count(*) FROM l a JOIN r b USING (k)'
\pset tuples_only on
SELECT count(*) FROM plain.l JOIN plain.r USING (k);
SELECT /*+ BROADCAST(nowhere, b, elsewhere) REPARTITION(3) MERGE() BROADCAST */ :join;
SELECT /*+ BROADCAST(a b) BROADCAST(a,) BROADCAST((b */ :join;
SELECT /*+ SHUFFLE_HASH(a) BROADCAST(b) ?! */ :join;
SELECT /*+ BROADCAST(a) */ count(b.id) FROM l a LEFT JOIN r b USING (k);
SELECT /*+ BROADCAST(a, b) */ count(a.id + b.id) FROM l a FULL JOIN r b USING (k);
SELECT /*+ SHUFFLE_HASH(b) */ count(*) FROM l a JOIN r b ON a.k - b.k = 0;
SELECT /*+ BROADCAST(l) */ count(*) FROM l;

-- No warning.
SELECT /*+ SeqScan(a) Leading((a b)) MergeJoin(a b) Set(work_mem "1MB") Rows(a b #10) */ :join;
SELECT /*+ BROADCAST(a, b) */ :join;
SELECT '/*+ x */', E'\'/*+ x */', $q$ $$ /*+ x */ $q$ AS "/*+ x */" /* /*+ x */ */, -- /*+ x */
       /* + x */ /*+ /* x */ */ :join;
SET join_opt.enabled = off;
SELECT /*+ nonsense */ :join;

SET client_min_messages = warning;
DROP SCHEMA hinted CASCADE;
DROP VIEW plain.pairs, three.pairs;
DROP FUNCTION hinted;
