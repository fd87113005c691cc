-- A subquery inside a join must see all of its table, while the join's rows move.
CREATE TABLE x (id int, k int);
CREATE TABLE y (id int, k int);
CREATE TABLE z (id int, v int);
INSERT INTO x SELECT n, n % 16 FROM generate_series(1, 48) n;
INSERT INTO y SELECT n, n + 7 FROM generate_series(1, 12) n;
INSERT INTO z SELECT n, n * 4 + 1 FROM generate_series(1, 13) n;
-- queries
SELECT x.id, y.id FROM x LEFT JOIN y ON x.k = y.k AND (y.id = 3 OR EXISTS (SELECT FROM z WHERE v = x.id + y.id)); -- stock: a subplan
SELECT x.id, y.id FROM x JOIN y ON x.k = y.k AND (y.id = 3 OR x.id + y.id IN (SELECT v FROM z)); -- partly: a subplan
SELECT x.id, y.id, (SELECT count(*) FROM z WHERE v > x.id + y.id) FROM y LEFT JOIN x USING (k) WHERE y.id > 6; -- partly: a subplan
SELECT x.id, y.id FROM x JOIN y ON x.k = y.k AND x.id + y.id > (SELECT avg(v) FROM z);
SELECT x.id, y.id FROM x FULL JOIN y ON x.k = y.k AND x.id + y.id > (SELECT max(v) / 2 FROM z JOIN y ON y.k = z.id);
SELECT x.id, y.id FROM x JOIN y ON x.k = (SELECT min(v) FROM z WHERE z.id > y.id - 9); -- partly: a subplan
SELECT y.id, sum(x.id) FROM x JOIN y USING (k) GROUP BY y.id HAVING sum(x.id) > (SELECT max(v) + 30 FROM z);
WITH n AS MATERIALIZED (SELECT count(*) AS c FROM x GROUP BY k) SELECT count(*) FROM n;
SELECT id FROM x WHERE k NOT IN (SELECT y.k FROM z FULL JOIN y ON z.v <> 5 WHERE y.id = x.id - 7); -- stock: a subplan
SELECT id, (SELECT count(*) FROM z FULL JOIN y ON z.v < y.k WHERE y.id = x.k) FROM x; -- stock: a subplan
