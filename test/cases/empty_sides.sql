-- A side that turns out empty, or to have only NULL keys, must not empty the result.
CREATE TABLE filled (id int, k int);
CREATE TABLE holey (id int, k int);
CREATE TABLE vacant (id int, k int);
INSERT INTO filled SELECT n, n % 6 FROM generate_series(1, 66) n;
INSERT INTO holey SELECT n, CASE WHEN n > 4 THEN n % 6 END FROM generate_series(1, 16) n;
-- queries
SELECT count(*), sum(f.id) FROM filled f JOIN holey h USING (k) WHERE h.id % 40 = 39;
SELECT f.id, v.id FROM filled f LEFT JOIN vacant v USING (k);
SELECT f.id, v.id FROM vacant v FULL JOIN filled f USING (k);
SELECT id FROM filled f WHERE NOT EXISTS (SELECT FROM vacant v WHERE v.k = f.k);
SELECT id FROM filled f WHERE EXISTS (SELECT FROM vacant v WHERE v.k = f.k);
SELECT f.id, h.id FROM filled f FULL JOIN (SELECT * FROM holey WHERE k IS NULL) h USING (k);
SELECT f.id, h.id FROM filled f JOIN vacant v USING (k) RIGHT JOIN holey h USING (k);
SELECT f.id, h.id FROM filled f LEFT JOIN (SELECT * FROM holey WHERE false) h USING (k);
SELECT f.id FROM filled f JOIN (SELECT count(*) AS n FROM vacant) v ON f.k = v.n;
SELECT k, count(*) FROM filled JOIN vacant USING (k) GROUP BY ROLLUP (k);
SELECT count(*), max(f.id) FROM filled f JOIN vacant USING (k) HAVING count(*) = 0;
SELECT count(*) FROM filled JOIN vacant USING (k) GROUP BY k;
