-- Several joins stay on the workers, and rows that are in place do not move again.
SET search_path = three, public;
SET join_opt.strategy = shuffle;
SET join_collapse_limit = 1;

-- One key throughout: each table is shuffled once, and the first join's result not at all.
\set query 'SELECT a.id, b.id, c.id FROM l a JOIN r b ON a.k = b.k JOIN r c ON b.k = c.k'
SELECT * FROM verify(:'query');
SELECT steps(:'query');

-- Another key: the first join's result moves to the shards of the third table.
\set query 'SELECT a.id, b.id, c.t FROM l a JOIN r b ON a.k = b.k JOIN l c ON c.id = b.id'
SELECT * FROM verify(:'query');
SELECT steps(:'query');

-- Padded NULLs sit on every worker, but match nothing, so the placement still serves.
\set query 'SELECT a.id, b.id, c.id FROM l a LEFT JOIN r b ON a.k = b.k LEFT JOIN r c ON b.k = c.k'
SELECT * FROM verify(:'query');
SELECT steps(:'query');

-- By cost: a broadcast leaves the big side where it is, for a colocated join.
RESET join_opt.strategy;
\set query 'SELECT count(*), max(b.t) FROM big a JOIN r ON a.g = r.k JOIN big b ON a.id = b.id'
SELECT * FROM verify(:'query');
SELECT steps(:'query');

-- A star: every dimension is copied, and the facts never move.
\set query 'SELECT count(*), max(big.t) FROM big JOIN r ON big.g = r.k JOIN l ON big.g = l.id JOIN here ON big.g = here.k'
SELECT * FROM verify(:'query');

-- Every pair of outer and inner joins, in whatever order PostgreSQL likes.
RESET join_collapse_limit;
SELECT first, second,
       cardinality(string_to_array(as_broadcast, ',')) AS joins_as_broadcast, as_shuffle ~ '^Shuffle, Shuffle' AS both_shuffled,
       rows, same
FROM unnest('{inner, left, right, full}'::text[]) first,
     unnest('{inner, left, right, full}'::text[]) second,
     verify_forced(format('SELECT a.id, b.id, c.id FROM l a %s JOIN r b ON a.k = b.k %s JOIN l c ON c.k = b.id',
                          first, second))
ORDER BY first, second;

-- Semi and anti joins above a join
SELECT * FROM verify_forced($$
    SELECT a.id, b.id FROM l a JOIN r b USING (k)
    WHERE EXISTS (SELECT FROM r c WHERE c.id = a.id)
      AND NOT EXISTS (SELECT FROM l d WHERE d.k = b.id)$$);

-- With partitionwise planning on, as many users have it
SET enable_partitionwise_join = on;
SET enable_partitionwise_aggregate = on;
SELECT * FROM verify_forced('SELECT a.id, c.t FROM l a JOIN r b USING (id) JOIN r c ON c.k = a.k');
