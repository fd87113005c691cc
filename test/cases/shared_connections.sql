-- Scans that are open at once, or abandoned early, share each worker's one connection.
CREATE TABLE fact (id int, k int);
CREATE TABLE dim (id int, k int);
INSERT INTO fact SELECT n, n % 10 FROM generate_series(1, 6000) n;
INSERT INTO dim SELECT n, n % 14 FROM generate_series(1, 42) n;
-- queries
SELECT count(*), sum(id) FROM (SELECT f.id FROM fact f JOIN dim USING (k) UNION ALL SELECT d.id FROM fact f JOIN dim d ON d.id = f.k UNION ALL SELECT id FROM fact) u;
SELECT (SELECT count(*) FROM (SELECT f.id FROM fact f JOIN dim USING (k) LIMIT 2) s), (SELECT count(*) FROM fact JOIN dim USING (k));
SELECT count(*) FROM (SELECT f.id FROM fact f JOIN dim USING (k) OFFSET 0) j WHERE j.id % 2500 > 0 OR (SELECT count(*) FROM fact g JOIN dim USING (k) WHERE g.id < j.id) > 9000; -- partly: a subplan
WITH j AS MATERIALIZED (SELECT f.id, d.k FROM fact f JOIN dim d USING (k)) SELECT (SELECT count(*) FROM (SELECT FROM j LIMIT 1) s), (SELECT max(id) FROM dim), (SELECT sum(id) FROM j);
SELECT n, (SELECT f.id FROM fact f JOIN dim d USING (k) WHERE d.id = n ORDER BY f.id LIMIT 1) FROM generate_series(8, 12) n; -- partly: a subplan
SELECT n, EXISTS (SELECT FROM fact f JOIN dim d USING (k) WHERE d.id + f.id > n * 1000) FROM generate_series(4, 8) n; -- partly: a subplan
WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT d.k + 1 FROM r JOIN dim d ON d.id = n JOIN fact f ON f.id = d.k) SELECT n FROM r;
