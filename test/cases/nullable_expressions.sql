-- Whatever the nullable side computes must be NULL in a padded row.
CREATE TABLE head (id int, k int);
CREATE TABLE tail (id int, k int, v int);
INSERT INTO head SELECT n, n * 2 FROM generate_series(1, 9) n;
INSERT INTO tail VALUES (1, 4, NULL), (2, 6, 60), (3, 7, 70), (4, NULL, NULL);
-- queries
SELECT h.id, t.* FROM head h LEFT JOIN (SELECT k, 'here' AS tag, coalesce(v, 0) AS v FROM tail) t USING (k);
SELECT h.*, t.* FROM (SELECT k, true AS l FROM head) h FULL JOIN (SELECT k, v IS NULL AS r FROM tail) t USING (k);
SELECT h.id, s.five FROM head h LEFT JOIN (SELECT t.k, 5 AS five FROM tail t JOIN head g ON g.id = t.k) s USING (k);
SELECT h.id, g.id FROM head h LEFT JOIN (SELECT k, coalesce(v, 2) AS v FROM tail) t USING (k) LEFT JOIN head g ON g.k = t.v;
SELECT t.tag, count(*), count(t.tag) FROM head h LEFT JOIN (SELECT k, 1 AS tag FROM tail) t USING (k) GROUP BY t.tag;
SELECT h.id FROM head h LEFT JOIN (SELECT k, coalesce(v, 0) AS v FROM tail) t USING (k) WHERE t.v IS NULL;
SELECT h.id, t::text, to_jsonb(t), t IS NULL FROM head h LEFT JOIN tail t USING (k);
SELECT h.id, t.ctid IS NULL, t.tableoid IS NULL FROM head h LEFT JOIN tail t USING (k);
SELECT h.id, t.ten FROM head h LEFT JOIN LATERAL (SELECT k, h.id * 10 AS ten FROM tail) t USING (k); -- stock: a lateral reference
