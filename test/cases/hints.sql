-- A hint that is malformed, unknown or unsafe is ignored, and ends with its statement.
CREATE TABLE wide (id int, k int);
CREATE TABLE thin (id int, k int);
INSERT INTO wide SELECT n, n % 7 FROM generate_series(1, 63) n;
INSERT INTO thin VALUES (1, 3), (2, 6), (3, 31), (4, NULL);
-- queries
SELECT /*+ BROADCAST(t) */ t.id, w.id FROM thin t LEFT JOIN wide w USING (k);
SELECT /*+ BROADCAST(w, t) */ t.id, w.id FROM wide w FULL JOIN thin t USING (k);
SELECT /*+ BROADCAST(t) */ id FROM thin t WHERE EXISTS (SELECT FROM wide w WHERE w.k = t.k);
SELECT /*+ BROADCAST(t) */ id FROM thin t WHERE NOT EXISTS (SELECT FROM wide w WHERE w.k = t.k);
SELECT /*+ MERGE() BROADCAST(absent) SHUFFLE_HASH(w, w) */ count(*) FROM wide w JOIN thin t USING (k);
SELECT /*+ BROADCAST(((t */ count(*) FROM wide w JOIN thin t USING (k);
SELECT /*+ BROADCAST("t */ count(*) FROM wide w JOIN thin t USING (k);
SELECT /*+ /* BROADCAST(w) */ ) é */ count(*) FROM wide w JOIN thin t USING (k);
SELECT /*+*/ count(*) FROM wide w JOIN thin t USING (k);
SELECT count(*) FROM wide w JOIN thin t USING (k);
SELECT /*+ SHUFFLE_HASH(t) */ count(*) FROM wide w JOIN thin t ON w.k > t.k;
SELECT /*+ MERGE(t) */ count(*), count(w.id) FROM thin t LEFT JOIN wide w ON w.k <> t.k;
SELECT /*+ BROADCAST(w) */ count(*) FROM wide w JOIN (SELECT DISTINCT w.k FROM thin w) t USING (k);
SELECT '/*+ BROADCAST(t', count(*) FROM wide w JOIN thin t USING (k);
SELECT /*+ BROADCAST(w) */ sum(k) FROM wide w;
