-- A join without an equality cannot run shard by shard, wherever its inputs lie.
CREATE TABLE p (id int, k int);
CREATE TABLE q (id int, k int);
CREATE TABLE band (id int, low float8, high float8);
INSERT INTO p SELECT n, n % 11 FROM generate_series(1, 44) n;
INSERT INTO q SELECT n, n % 6 FROM generate_series(1, 17) n;
INSERT INTO band VALUES (1, 0, 12.5), (2, 9, 25), (3, 300, 400), (4, 2, NULL);
-- queries
SELECT p.id, q.id, band.id FROM p JOIN q USING (k), band;
SELECT band.id, count(*), count(p.id) FROM p JOIN q USING (k) RIGHT JOIN band ON p.id BETWEEN low AND high GROUP BY 1;
SELECT p.id, q.id, band.id FROM p FULL JOIN q USING (k) LEFT JOIN band ON p.id + q.id < high;
SELECT p.id, q.id FROM p JOIN q ON p.k = q.k OR p.id = q.id;
SELECT p.id, q.id, band.id FROM p JOIN q USING (k) JOIN band ON low = p.k;
SELECT id FROM band WHERE NOT EXISTS (SELECT FROM p JOIN q USING (k) WHERE p.id > low);
SELECT count(*) FROM (p JOIN q USING (k)) JOIN (p p2 JOIN q q2 USING (k)) ON p.id < q2.id;
SELECT count(*) FROM p, q, band;
SET geqo_threshold = 2;
SELECT p.id, q.id, band.id FROM band JOIN p ON p.id < high JOIN q USING (k);
SELECT p.id, n FROM p JOIN q USING (k) JOIN generate_series(1, 3) n ON n > q.k;
