-- A column that is only carried must arrive unchanged, whatever its type.
CREATE TYPE way AS ENUM ('in', 'o"ut');
CREATE TYPE trip AS (w way, memo text);
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CREATE TABLE cargo (id int, k int, ov oidvector, iv int2vector, ways way[], t trip, ts trip[], grid int[], memo text, raw bytea, j json, c "char", rt regtype, p positive, at point);
CREATE TABLE ship (id int, k int);
INSERT INTO cargo VALUES (1, 1, '', '', '{in,NULL}', ('o"ut', '(x,"y")'), ARRAY[('in', NULL)::trip, NULL], '[-2:-1]={7,8}', E'a\tb\nc\\N''', '\x005cff', '{"a":1,   "a":2}', '\377', 'way', 1, '(0.1,-0)');
INSERT INTO cargo VALUES (2, 2, '16 17', '1 2', '{}', (NULL, NULL), '{}', '{{1},{2}}', '', '', 'null', '', 'int4', 2, '(NaN,1)');
INSERT INTO cargo (id, k, p) VALUES (3, 3, 3);
INSERT INTO cargo (id, k, p, t, grid, memo) VALUES (4, 4, 4, ('in', 'NULL'), '{NULL}', repeat('long ', 40000)), (5, 0, 5, ('in', ''), '{}', E'\\.');
INSERT INTO cargo (id, k, p, memo) SELECT 6, 5, 6, string_agg(md5(n::text), '') FROM generate_series(1, 3000) n;
INSERT INTO ship SELECT n, n % 8 FROM generate_series(1, 24) n;
-- queries
SELECT s.id, c.* FROM cargo c JOIN ship s USING (k) WHERE s.id < 9;
SELECT s.id, c.* FROM cargo c FULL JOIN ship s USING (k) WHERE s.id < 9 OR c.id IS NULL;
SELECT s.id, md5(memo || s.id), length(memo) FROM cargo JOIN ship s USING (k);
SELECT ov::text, t::text, count(*) FROM ship LEFT JOIN cargo USING (k) GROUP BY 1, 2;
SELECT z.id, ov, ways, ts, p FROM ship s LEFT JOIN cargo c USING (k) JOIN ship z ON z.k = s.id;
SELECT s.id, (t).w, (t).memo, grid[-1], ways[1] FROM cargo JOIN ship s USING (k);
SELECT s.id, r FROM ship s JOIN (SELECT k, (id, ways) AS r FROM cargo OFFSET 0) c USING (k); -- stock: an anonymous record cannot move
