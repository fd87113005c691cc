-- Each setting has its effect, and none changes the answer.
SET search_path = three, public;

SELECT name, current_setting(name) AS default_value, context
FROM pg_settings WHERE name LIKE 'join\_opt.%' ORDER BY name;

\set small 'SELECT count(*), max(big.t) FROM big JOIN r ON big.g = r.k'
\set large 'SELECT count(*), max(a.t || b.t) FROM big a JOIN big b USING (k)'

-- enabled, which beats strategy
SET join_opt.enabled = off;
SELECT * FROM verify_forced(:'small');
RESET join_opt.enabled;

-- strategy, whatever the sizes
SET join_opt.broadcast_threshold = '1MB';
SELECT strategy, small.ran AS small, large.ran AS large, small.same AND large.same AS same
FROM unnest('{auto, broadcast, shuffle}'::text[]) strategy,
     verify(:'small', 'three', strategy) small, verify(:'large', 'three', strategy) large;
SET join_opt.strategy = sideways;

-- broadcast_threshold
SET join_opt.broadcast_threshold = '64kB';
SELECT * FROM verify(:'small');
SET join_opt.broadcast_threshold = '1kB';
SELECT * FROM verify(:'small');
SET join_opt.broadcast_threshold = -1;
SELECT * FROM verify(:'small');
SELECT * FROM verify(:'small', 'three', 'broadcast');
RESET join_opt.broadcast_threshold;

-- join_method
CREATE TEMP VIEW methods AS
SELECT type, find(plan_of(query), 'Join Method') AS method, v.*
FROM join_types, join_query(type, 'l', 'r') query, verify(query) v;
SET join_opt.strategy = shuffle;
SET join_opt.join_method = hash;
TABLE methods;
SET join_opt.join_method = merge;
TABLE methods;
-- PostgreSQL has no nested loop for FULL, nor any other method without an equality.
SET join_opt.join_method = nested_loop;
SELECT type, method = '{"Nested Loop"}' AS nested_loop, ran, same FROM methods;
SET join_opt.join_method = hash;
\set query 'SELECT count(*) FROM l JOIN r ON l.k > r.k'
SELECT find(plan_of(:'query'), 'Join Method'), * FROM verify(:'query');
RESET join_opt.join_method;

-- shuffle_partitions: fewer buckets than workers, and many more
SET join_opt.shuffle_partitions = 1;
SELECT find(plan_of(:'large', 'COSTS'), 'Buckets'), * FROM verify(:'large');
SET join_opt.shuffle_partitions = 7;
SELECT find(plan_of(:'large', 'COSTS'), 'Buckets'), * FROM verify(:'large');
SET join_opt.shuffle_partitions = 1000;
SELECT find(plan_of(:'large', 'COSTS'), 'Buckets'), * FROM verify(:'large');
SET join_opt.shuffle_partitions = -1;
RESET join_opt.shuffle_partitions;

-- compression: each value of t repeats itself
SET join_opt.compression = off;
SELECT (find(plan_of(:'large'), 'Network Bytes'))[1] AS raw_bytes \gset
SELECT * FROM verify(:'large');
SET join_opt.compression = lz4;
SELECT (find(plan_of(:'large'), 'Network Bytes'))[1]::bigint < 0.8 * :raw_bytes AS smaller, *
FROM verify(:'large');
RESET join_opt.compression;

-- batch_execution
SET join_opt.batch_execution = off;
TABLE methods;
RESET join_opt.batch_execution;

-- max_broadcast_size
SET join_opt.max_broadcast_size = '100kB';
SELECT * FROM verify(:'small', 'three', 'broadcast');
\set VERBOSITY terse
SELECT * FROM verify(:'large', 'three', 'broadcast');
RESET join_opt.max_broadcast_size;

-- A changed setting replans a prepared statement.
PREPARE cached AS SELECT count(*) FROM l JOIN r USING (k);
SELECT find(plan_of('EXECUTE cached'), 'Join Strategy');
SET join_opt.strategy = broadcast;
SELECT find(plan_of('EXECUTE cached'), 'Join Strategy');
SET join_opt.enabled = off;
SELECT find(plan_of('EXECUTE cached'), 'Join Strategy');

-- Only the batch join reports that it spilled, so this shows which join ran.
-- The work_mem that counts is the workers'.
ALTER ROLE regress_join_opt SET work_mem = '64kB';
\connect
SET search_path = three, public;
SET join_opt.strategy = shuffle;
CREATE TEMP VIEW spilling AS
SELECT NOT find(plan_of(:'large'), 'Spilled Bytes') <@ '{0}' AS spilled, * FROM verify(:'large');
TABLE spilling;
SET join_opt.batch_execution = off;
TABLE spilling;
ALTER ROLE regress_join_opt RESET work_mem;

-- log_decisions is tested with the fallbacks.
