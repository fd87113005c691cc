-- The strategy that cost chooses, with nothing forced.
SET search_path = three, public;

-- All of big is 2MB.
SET join_opt.broadcast_threshold = '1MB';

-- Both sides are sharded on the key: nothing moves.
\set query 'SELECT count(*), max(b.t) FROM big a JOIN big b USING (id)'
SELECT * FROM verify(:'query');
SELECT steps(:'query');

-- A small side is copied to every worker.
\set query 'SELECT count(*), max(big.t) FROM big JOIN r ON big.g = r.k'
SELECT * FROM verify(:'query');
SELECT steps(:'query');

-- One side is sharded on the key: only the other moves.
\set query 'SELECT count(*), max(a.t), max(b.g) FROM big a JOIN big b ON a.id = b.k'
SELECT * FROM verify(:'query');
SELECT steps(:'query');

-- Neither is, and both are above the threshold: both move.
\set query 'SELECT count(*), max(a.t || b.t) FROM big a JOIN big b USING (k)'
SELECT * FROM verify(:'query');
SELECT steps(:'query');

-- Size is what remains after the filters...
SELECT * FROM verify('SELECT count(*), max(a.t || b.t) FROM big a JOIN big b USING (k) WHERE b.g = 1');

-- ...of the columns that are needed.
SET join_opt.broadcast_threshold = '100kB';
SELECT b_column, v.*
FROM unnest('{g, t}'::text[]) b_column,
     verify(format('SELECT max(a.t), max(b.%s) FROM big a JOIN big b USING (k) WHERE b.g < 25', b_column)) v;

-- A preserved side is never the one copied, however small; big.k, which has no duplicates, is above the threshold.
SELECT type, v.*
FROM join_types,
     verify(format('SELECT count(*) FROM (%s) j', join_query(type, 'r', 'big'))) v;
