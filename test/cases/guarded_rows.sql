-- An expression that can fail is not computed for the rows that its guard keeps from it.
CREATE TABLE notes (id int, ref text, v int);
CREATE TABLE items (id int, x int);
CREATE TABLE wanted (id int, x int);
INSERT INTO notes SELECT n, CASE WHEN n % 3 = 0 THEN 'none' ELSE (n % 20)::text END, n % 10 FROM generate_series(1, 45) n;
INSERT INTO items SELECT n, n % 7 FROM generate_series(1, 300) n;
INSERT INTO wanted VALUES (1, 1), (2, 2);
-- queries
SELECT id, CASE WHEN ref <> 'none' THEN (SELECT max(x) FROM items i WHERE i.id = ref::int) END FROM notes; -- stock: a subplan
SELECT id, CASE WHEN v <> 0 THEN (SELECT x FROM items i WHERE i.id = 100 / v) END FROM notes; -- stock: a subplan
SELECT count(*) FROM notes WHERE CASE WHEN ref = 'none' THEN false ELSE EXISTS (SELECT FROM items i WHERE i.id = ref::int) END; -- stock: a subplan
SELECT count(*) FROM notes WHERE CASE WHEN ref <> 'none' THEN ref::int NOT IN (SELECT id FROM items WHERE x = 1) END; -- stock: a subplan
SELECT count(*) FROM notes WHERE ref = 'none' OR ref::int IN (SELECT id FROM items WHERE x = 1); -- stock: a subplan
SELECT id, CASE WHEN v <> 0 THEN (SELECT count(*) FROM items i WHERE i.id = n.id AND 10 / v > 1) END FROM notes n; -- stock: a subplan
SELECT id, CASE WHEN v <> 0 THEN (SELECT max(x) FROM items i WHERE i.id = hidden) END FROM (SELECT *, 100 / v hidden FROM notes) n; -- stock: a subplan
WITH n AS (SELECT *, 100 / v hidden FROM notes) SELECT id, CASE WHEN v <> 0 THEN (SELECT max(x) FROM items i WHERE i.id = hidden) END FROM n; -- stock: a subplan
SELECT id, (SELECT count(*) FROM items i WHERE i.x = n.v AND 10 / i.x > 1) FROM notes n WHERE v <> 0; -- stock: a subplan
SELECT id, CASE WHEN id < 0 THEN (SELECT count(*) FROM items i WHERE 10 / i.x = n.v) END FROM notes n; -- stock: a subplan
SELECT id, CASE WHEN v <> 0 THEN (SELECT max(x) FROM items i WHERE i.id = v AND i.x % 2 = 0) END FROM notes;
SELECT count(DISTINCT 100 / v) FILTER (WHERE v <> 0) FROM notes;
SELECT ref, sum(DISTINCT 100 / v) FILTER (WHERE v <> 0), count(*) FROM notes GROUP BY ref;
SELECT sum(100 / v) FILTER (WHERE v <> 0) FROM notes JOIN items USING (id);
SELECT sum(100 / i.x) FROM items i JOIN wanted w ON w.x = i.x;
SELECT n.id FROM notes n JOIN wanted w ON w.id = ref::int WHERE upper(lower(upper(lower(upper(lower(upper(ref))))))) <> 'NONE';
SELECT n.id FROM notes n JOIN wanted w USING (id) WHERE coalesce(v - 1, 0) <> 0 AND 100 / (v - 1) > 1;
SELECT n.id FROM (SELECT * FROM notes WHERE upper(lower(upper(ref))) <> 'NONE' OFFSET 0) n JOIN items i USING (id) WHERE ref::int > 3;
SELECT CASE WHEN i.x > 9 THEN 1 / zero END FROM (SELECT id, 0 AS zero FROM notes ORDER BY id) n JOIN items i ON i.id = n.id WHERE CASE WHEN i.x > 9 THEN 1 / zero END IS NULL;
SELECT count(*) FROM items LEFT JOIN (SELECT 100 / v k FROM notes GROUP BY 1 LIMIT 0) n ON k = x;
SELECT max(7 % v) FROM notes WHERE (v = 0) IS NOT TRUE; -- stock: one table
SELECT id FROM notes WHERE (v = 0) IS NOT TRUE ORDER BY 700 / v, id LIMIT 3; -- stock: one table
SELECT n.id FROM notes n JOIN wanted w ON n.v = w.x ORDER BY 700 / n.v, n.id LIMIT 3;
