-- What cannot be distributed safely runs the stock way, and log_decisions says why.
SET search_path = three, public;
SET join_opt.strategy = shuffle;

-- Plans the query once with log_decisions on, then checks it with the setting off.
CREATE FUNCTION pg_temp.decided(query text, layout text DEFAULT 'three',
                                OUT ran text, OUT rows int, OUT same boolean)
LANGUAGE plpgsql SET search_path = public AS $$
BEGIN
    PERFORM set_config('search_path', layout || ', public', true),
            set_config('join_opt.log_decisions', 'on', true);
    EXECUTE 'EXPLAIN ' || query;
    SET LOCAL join_opt.log_decisions = off;
    SELECT v.* INTO ran, rows, same FROM verify(query, layout) v;
END $$;

-- Nothing to report: a join that is distributed, and one among local tables.
SELECT * FROM pg_temp.decided('SELECT l.id FROM l JOIN r USING (k)');
SELECT * FROM pg_temp.decided('SELECT a.k FROM here a JOIN here b USING (name)');

-- The workers lack this function.
CREATE FUNCTION public.only_here(int) RETURNS int LANGUAGE plpgsql IMMUTABLE STRICT
    AS 'BEGIN RETURN $1 + 1; END';
SELECT * FROM pg_temp.decided('SELECT l.id, r.id FROM l LEFT JOIN r ON only_here(l.k + r.k) = 300');

-- A volatile condition
SELECT * FROM pg_temp.decided('SELECT l.id, r.id FROM l LEFT JOIN r ON l.k = r.k AND l.id + r.id > random()');

-- Row locks
SELECT * FROM pg_temp.decided('SELECT l.id FROM l JOIN r USING (k) FOR UPDATE');

-- A lateral reference that is no equality
SELECT * FROM pg_temp.decided(
    'SELECT l.id, s.id FROM l, LATERAL (SELECT id FROM r WHERE r.k < l.k ORDER BY id LIMIT 1) s WHERE l.id < 120');

-- A worker without the extension
SELECT dblink_exec('w3', 'DROP EXTENSION join_opt CASCADE');
\connect
SET join_opt.strategy = shuffle;
SET join_opt.log_decisions = on;
SELECT find(plan_of('SELECT l.id FROM three.l FULL JOIN three.r USING (k)'), 'Join Strategy');
RESET join_opt.log_decisions;
SELECT layout, v.*
FROM unnest('{two, three}'::text[]) layout, verify('SELECT l.id FROM l JOIN r USING (k)', layout) v;

SELECT dblink_exec('w3', 'CREATE EXTENSION join_opt');
SELECT * FROM join_opt.connect_workers() ORDER BY server;
SELECT * FROM verify('SELECT l.id FROM l JOIN r USING (k)');
