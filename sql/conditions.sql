-- Join conditions other than one plain equality, for every join type.
CREATE FUNCTION pg_temp.every_type(condition text)
RETURNS TABLE (type text, as_broadcast text, as_shuffle text, rows int, same boolean)
LANGUAGE sql AS $$
    -- PostgreSQL itself has no FULL join without an equality.
    SELECT type, v.*
    FROM (SELECT * FROM join_types WHERE type <> 'full' OR condition LIKE '% = %' OFFSET 0) types,
         verify_forced(join_query(type, 'l', 'r', condition)) v
$$;

-- Composite keys, with NULLs in either part
SELECT * FROM pg_temp.every_type('a.k = b.k AND a.g = b.g');
SELECT * FROM pg_temp.every_type('a.t = b.t AND a.g = b.g');

-- Expression keys
SELECT * FROM pg_temp.every_type('a.k + 1 = b.id * 2');
SELECT * FROM pg_temp.every_type('upper(a.t) = ''V'' || b.g');

-- Keys of different types, and equal numerics of different scales
SELECT * FROM pg_temp.every_type('a.id = b.k::bigint');
SELECT * FROM pg_temp.every_type('a.amount = b.k::numeric');

-- Extra conditions: on both sides, and on each alone, which must drop no preserved row
SELECT * FROM pg_temp.every_type('a.k = b.k AND a.amount > b.amount * 3');
SELECT * FROM pg_temp.every_type('a.k = b.k AND a.g > 0 AND b.g < 3');

-- No equality: only a broadcast will do.
SELECT * FROM pg_temp.every_type('a.k > b.k + 90');
SELECT * FROM pg_temp.every_type('a.k BETWEEN b.k - 1 AND b.k OR a.id + b.id < 5');

-- Cross join
SELECT * FROM verify_forced('SELECT l.id, r.t FROM l CROSS JOIN r WHERE r.id < 6');

-- WHERE applies after the padding, unlike ON.
SELECT * FROM verify_forced('SELECT l.id, r.id FROM l LEFT JOIN r USING (k) WHERE r.g IS DISTINCT FROM 1');
SELECT * FROM verify_forced('SELECT l.id, r.id FROM l FULL JOIN r USING (k) WHERE coalesce(l.g, r.g, 0) = 0');

-- A join from which no column is needed
SELECT * FROM verify_forced('SELECT 1 FROM l JOIN r USING (k)');

-- The coordinator evaluates a stable expression for the workers.
SET regress.wanted = 2;
SELECT * FROM verify_forced($$SELECT l.id, r.id FROM l JOIN r USING (k)
                              WHERE l.g = current_setting('regress.wanted')::int$$);
