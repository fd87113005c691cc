-- Copied to every worker, a preserved side would come back once from each.
CREATE TABLE many (id int, k int);
CREATE TABLE few (id int, k int);
INSERT INTO many SELECT n, CASE n WHEN 1 THEN NULL WHEN 2 THEN 9 ELSE n % 4 END FROM generate_series(1, 180) n;
INSERT INTO few VALUES (1, 2), (2, 2), (3, 9), (4, 55), (5, NULL);
-- queries
SELECT f.id, m.id FROM few f LEFT JOIN many m USING (k);
SELECT f.id, count(*), count(m.id) FROM many m RIGHT JOIN few f USING (k) GROUP BY f.id;
SELECT f.id, m.id FROM many m FULL JOIN few f USING (k) WHERE m.id IS NULL OR m.id < 3;
SELECT id FROM few f WHERE EXISTS (SELECT FROM many m WHERE m.k = f.k);
SELECT id FROM few WHERE k IN (SELECT k FROM many);
SELECT id FROM few f WHERE NOT EXISTS (SELECT FROM many m WHERE m.k = f.k);
SELECT f.id FROM few f LEFT JOIN many m USING (k) WHERE m.k IS NULL;
SELECT id FROM few f WHERE EXISTS (SELECT FROM many m WHERE m.k > f.k);
SELECT f.id, count(m.id), count(*) FROM few f LEFT JOIN many m ON m.k > f.k GROUP BY f.id;
SELECT v.k, m.id FROM (VALUES (9), (60)) v (k) LEFT JOIN many m USING (k);
SELECT k, count(*) FROM generate_series(2, 10) k FULL JOIN many USING (k) GROUP BY k;
SELECT f.id, g.id, count(*), count(m.id) FROM few f JOIN few g USING (k) LEFT JOIN many m USING (k) GROUP BY 1, 2;
SELECT f.id, count(*), count(n.id) FROM few f LEFT JOIN (many m JOIN many n ON n.id = m.k) ON m.k = f.k GROUP BY 1;
