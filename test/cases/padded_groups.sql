-- An outer join leaves NULL keys on every worker, so their group is not in one place.
CREATE TABLE early (id int, k int);
CREATE TABLE late (id int, k int);
INSERT INTO early SELECT n, n FROM generate_series(1, 36) n;
INSERT INTO late SELECT n, n FROM generate_series(33, 52) n;
-- queries
SELECT l.id, count(*) FROM early e LEFT JOIN late l USING (id) GROUP BY l.id;
SELECT l.k, count(DISTINCT e.k % 5) FROM early e LEFT JOIN late l USING (k) GROUP BY l.k;
SELECT DISTINCT l.k FROM early e LEFT JOIN late l USING (k);
SELECT e.k, count(*) FROM early e FULL JOIN late l USING (k) GROUP BY e.k HAVING count(*) > 1;
SELECT k, count(*) FROM early e FULL JOIN late l USING (k) GROUP BY k;
SELECT e.id, count(*) OVER (PARTITION BY l.id) FROM early e LEFT JOIN late l USING (id);
SELECT l.id FROM early e LEFT JOIN late l USING (id) UNION SELECT id FROM late WHERE id > 50;
SELECT e.id, l.id, m.id FROM early e FULL JOIN late l USING (k) FULL JOIN late m USING (k);
SELECT m.id, count(*) FROM early e LEFT JOIN late l USING (id) LEFT JOIN late m ON m.id = l.id GROUP BY m.id;
SELECT e.id, m.id FROM early e LEFT JOIN late l USING (id) JOIN late m ON m.id = coalesce(l.id, 40);
SELECT GROUPING(l.k % 3), l.k % 3, count(*) FROM early e LEFT JOIN late l USING (k) GROUP BY ROLLUP (l.k % 3, e.k % 2);
