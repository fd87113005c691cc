-- Every join type under every strategy, on one, two and three workers.
-- The keys have NULLs and duplicates, and each side is also tried empty.

-- A filter empties a side without the planner knowing, and keeps its layout.
CREATE TEMP TABLE outcome AS
SELECT shape, type, layout, left_filter = '' AND right_filter = '' AS both_filled, v.*
FROM (VALUES ('colocated', 'l_by_k', 'r_by_k', 'auto'),
             ('broadcast', 'l', 'r', 'broadcast'),
             ('shuffle left', 'l', 'r_by_k', 'shuffle'),
             ('shuffle right', 'l_by_k', 'r', 'shuffle'),
             ('shuffle both', 'l', 'r', 'shuffle')) shapes(shape, l, r, strategy),
     join_types,
     unnest('{one, two, three}'::text[]) layout,
     unnest(ARRAY['', 'WHERE id + 0 < 0']) left_filter,
     unnest(ARRAY['', 'WHERE id + 0 < 0']) right_filter,
     verify(join_query(type, format('(SELECT * FROM %s %s)', l, left_filter),
                             format('(SELECT * FROM %s %s)', r, right_filter)),
            layout, strategy) v;

-- FULL preserves both sides, so neither can be broadcast.
SELECT shape, type,
       string_agg(DISTINCT ran, ' or ') FILTER (WHERE layout = 'one') AS one_worker,
       string_agg(DISTINCT ran, ' or ') FILTER (WHERE layout = 'two') AS two_workers,
       string_agg(DISTINCT ran, ' or ') FILTER (WHERE layout = 'three') AS three_workers,
       max(rows) FILTER (WHERE both_filled) AS rows,
       count(*) FILTER (WHERE same) || ' of ' || count(*) AS same
FROM outcome GROUP BY shape, type ORDER BY shape, type;

-- Shards that have no rows at all.
SELECT a, b, type, v.*
FROM (VALUES ('l', 'nothing'), ('nothing', 'r')) sides(a, b), join_types,
     verify_forced(join_query(type, a, b)) v
ORDER BY a, type;

-- Text keys.
SELECT type, v.* FROM join_types, verify_forced(join_query(type, 'l', 'r', 'a.t = b.t')) v;

-- IN lets the planner make the inner side unique and swap the sides.
SELECT * FROM verify_forced('SELECT id FROM l WHERE k IN (SELECT k FROM r)');
SELECT * FROM verify_forced('SELECT id FROM big WHERE g IN (SELECT k FROM r)');
