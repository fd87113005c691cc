-- Neither a join nor its filter may pass below LIMIT, DISTINCT ON or a window.
CREATE TABLE run (id int, lane int, score int);
CREATE TABLE pick (id int, lane int);
INSERT INTO run SELECT n, n % 8, n * 29 % 97 FROM generate_series(1, 96) n;
INSERT INTO pick VALUES (1, 2), (2, 5), (3, 11);
-- queries
SELECT r.id FROM (SELECT * FROM run ORDER BY score LIMIT 15) r JOIN pick USING (lane); -- stock: both sides may be on the coordinator
SELECT r.id FROM (SELECT * FROM run ORDER BY score OFFSET 80) r JOIN pick USING (lane); -- stock: both sides may be on the coordinator
SELECT r.id FROM (SELECT * FROM run ORDER BY score / 10 FETCH FIRST 12 ROWS WITH TIES) r JOIN pick USING (lane); -- stock: both sides may be on the coordinator
SELECT r.id, place FROM (SELECT *, rank() OVER (ORDER BY score) AS place FROM run) r JOIN pick p USING (lane) WHERE p.id = 1; -- stock: both sides may be on the coordinator
SELECT r.id, total FROM (SELECT *, sum(score) OVER (PARTITION BY id % 5) AS total FROM run) r JOIN pick USING (lane); -- stock: both sides may be on the coordinator
SELECT r.id FROM (SELECT DISTINCT ON (id / 7) * FROM run ORDER BY id / 7, score) r JOIN pick USING (lane); -- stock: both sides may be on the coordinator
SELECT r.id FROM run r JOIN pick USING (lane) ORDER BY score DESC LIMIT 5 OFFSET 3;
SELECT r.id, row_number() OVER (PARTITION BY p.id ORDER BY score) FROM run r LEFT JOIN pick p USING (lane);
SELECT id FROM run WHERE lane IN (SELECT lane FROM run ORDER BY score LIMIT 2);
SELECT r.id, count(*) OVER () FROM run r JOIN pick USING (lane) ORDER BY 2, 1;
