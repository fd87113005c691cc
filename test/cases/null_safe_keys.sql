-- Where NULL may match NULL, no filter or routing may drop it.
CREATE TABLE lots (id int, k int, j int);
CREATE TABLE handful (id int, k int, j int);
INSERT INTO lots SELECT n, nullif(n % 7, 6), nullif(n % 4, 0) FROM generate_series(1, 112) n;
INSERT INTO handful VALUES (1, 3, NULL), (2, 4, 1), (3, NULL, NULL), (4, NULL, 2);
-- queries
SELECT l.id, s.id FROM lots l JOIN handful s ON l.k = s.k AND l.j IS NOT DISTINCT FROM s.j;
SELECT l.id FROM lots l JOIN handful s ON l.j IS NOT DISTINCT FROM s.j WHERE s.id = 3;
SELECT l.id, s.id FROM lots l LEFT JOIN handful s ON l.k = s.k OR l.k IS NULL AND s.k IS NULL;
SELECT l.id, s.id FROM lots l JOIN handful s ON ARRAY[l.k, l.j] = ARRAY[s.k, s.j];
SELECT l.id, s.id FROM lots l FULL JOIN handful s ON coalesce(l.k, -1) = coalesce(s.k, -1);
SELECT l.id, s.id FROM lots l JOIN handful s ON (l.k, l.j) IS NOT DISTINCT FROM (s.k, s.j);
SELECT id FROM lots l WHERE NOT EXISTS (SELECT FROM handful s WHERE s.k IS NOT DISTINCT FROM l.k);
SELECT k, j FROM lots INTERSECT SELECT k, j FROM handful; -- stock: a set operation
SELECT k, j FROM lots EXCEPT ALL SELECT k, j FROM handful; -- stock: a set operation
