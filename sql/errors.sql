-- A worker's error keeps its SQLSTATE and names the server.
SET search_path = three, public;

CREATE FUNCTION pg_temp.failure(query text, OUT planned text[], OUT state text, OUT message text, OUT servers text[])
LANGUAGE plpgsql AS $$
DECLARE
    context text;
BEGIN
    planned := find(plan_of(query, 'COSTS OFF'), 'Join Strategy');
    PERFORM sorted_rows(query);
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS state = RETURNED_SQLSTATE, message = MESSAGE_TEXT, context = PG_EXCEPTION_CONTEXT;
    servers := array(SELECT DISTINCT (regexp_matches(message || context, '"(w\d)"', 'g'))[1]);
END $$;

-- Only the worker that holds this row fails.
SELECT min(id) AS on_w2 FROM three_l_2 WHERE k BETWEEN 101 AND 199 \gset
\set in_scan 'SELECT l.id FROM l JOIN r USING (k) WHERE 1000 / (l.id - ' :on_w2 ') <> 0'
\set in_join 'SELECT l.id FROM l JOIN r ON l.k = r.k AND r.id + CASE l.id WHEN ' :on_w2 ' THEN 2147483647 END > 0'

SET join_opt.strategy = shuffle;
SELECT * FROM pg_temp.failure(:'in_scan');
SET join_opt.strategy = broadcast;
SELECT * FROM pg_temp.failure(:'in_scan');
SELECT * FROM pg_temp.failure(:'in_join');

-- The stock system's SQLSTATEs
SET join_opt.enabled = off;
SELECT state FROM pg_temp.failure(:'in_scan');
SELECT state FROM pg_temp.failure(:'in_join');
RESET join_opt.enabled;

-- A shard that is missing on its worker
SELECT dblink_exec('w3', 'ALTER TABLE three_r_3 RENAME TO mislaid');
SELECT * FROM pg_temp.failure('SELECT l.id FROM l JOIN r USING (k)');
SELECT dblink_exec('w3', 'ALTER TABLE mislaid RENAME TO three_r_3');

-- statement_timeout ends a join that would run for hours.
\set endless 'SELECT count(*) FROM big a JOIN big b ON a.k <> b.k JOIN big c ON b.k + a.k <> c.k'
SELECT find(plan_of(:'endless', 'COSTS OFF'), 'Join Strategy');
\set VERBOSITY sqlstate
SET statement_timeout = '500ms';
:endless;
RESET statement_timeout;
\set VERBOSITY default

-- The workers have stopped and hold no transaction open, and the session goes on.
SELECT count(*) AS busy_workers FROM pg_stat_activity
WHERE usename = 'regress_join_opt' AND state IN ('active', 'idle in transaction', 'idle in transaction (aborted)')
  AND application_name = 'postgres_fdw';
SELECT * FROM verify_forced('SELECT l.id, r.id FROM l JOIN r USING (k)');
