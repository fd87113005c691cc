-- Zero equals minus zero, NaN equals NaN, and no digit may be lost on the way.
CREATE TABLE gauge (id int, f float8, r float4);
CREATE TABLE mark (id int, f float8);
INSERT INTO gauge SELECT row_number() OVER (), v::float8, v::float4 FROM unnest('{0,-0,NaN,Infinity,-Infinity,NULL,0.1,0.10000000000000002,1.5}'::text[]) v;
INSERT INTO gauge SELECT n, n, n FROM generate_series(10, 80) n;
INSERT INTO gauge VALUES (81, '4.9e-324', '1.4e-45');
INSERT INTO mark VALUES (1, '-0'), (2, 'NaN'), (3, 'Infinity'), (4, '0.10000000000000002'), (5, 33), (6, '4.9e-324'), (7, 1.5);
-- queries
SELECT g.f, m.f FROM gauge g JOIN mark m USING (f);
SELECT g.r, m.f FROM gauge g FULL JOIN mark m ON g.r = m.f;
SELECT g.id, m.id FROM gauge g JOIN mark m ON -g.f = m.f;
SELECT g.id, m.id FROM gauge g JOIN mark m ON ARRAY[g.f] = ARRAY[m.f];
SELECT g.id FROM gauge g JOIN mark m USING (f) WHERE m.id = 2;
SELECT g.id FROM gauge g JOIN mark m USING (f) WHERE m.id = 1;
SELECT id FROM gauge g WHERE NOT EXISTS (SELECT FROM mark m WHERE m.f = g.f);
SELECT max(g.f), min(g.r), count(*) FROM gauge g JOIN mark m ON g.f >= m.f;
SET extra_float_digits = -5;
SELECT g.id, m.id FROM gauge g JOIN mark m USING (f);
SELECT g.id, m.id FROM gauge g JOIN mark m ON g.f + m.f * 0 = '0.10000000000000002';
SELECT g.id, m.id FROM gauge g JOIN mark m ON g.f::text = m.f::text; -- stock: the only key depends on the session's settings
