-- Equal keys of different types must meet, and neither may be narrowed to the other.
CREATE TABLE narrow (id int, i2 int2, i4 int4, f4 float4, d date, o oid, nm name, c char(4));
CREATE TABLE broad (id int, i8 int8, n numeric, f8 float8, ts timestamp, t text, v varchar(9));
INSERT INTO narrow SELECT n, n - 12, n - 12, (n - 12) / 20.0, date '2019-12-20' + n, n, 'k' || n, 'k' || n FROM generate_series(1, 26) n;
INSERT INTO broad SELECT n, 14 - n, (14 - n) * 0.250, (14 - n) / 20.0, timestamp '2019-12-20' + n * interval '8 hours', 'k' || n, rpad('k' || n, n % 6) FROM generate_series(1, 34) n;
INSERT INTO broad (id, i8, n, f8, ts) VALUES (35, 4294967298, 1e40, 1e200, 'infinity'), (36, -9223372036854775808, 'NaN', 'NaN', '-infinity'), (37, 65539, 'Infinity', '-0', NULL);
-- queries
SELECT a.id, b.id FROM narrow a JOIN broad b ON i4 = i8;
SELECT a.id, b.id FROM narrow a FULL JOIN broad b ON i8 = i2;
SELECT a.id, b.id FROM narrow a JOIN broad b ON i4 = n;
SELECT a.id, b.id FROM narrow a LEFT JOIN broad b ON f4 = f8;
SELECT a.id, b.id FROM narrow a JOIN broad b ON d = ts;
SELECT a.id, b.id FROM narrow a RIGHT JOIN broad b ON a.id = i8;
SELECT a.id, b.id FROM narrow a JOIN broad b ON i2 = b.id;
SELECT a.id, b.id FROM narrow a JOIN broad b ON o::int = b.id;
SELECT a.id, b.id FROM narrow a JOIN broad b ON o = b.id;
SELECT a.id, b.id FROM narrow a JOIN broad b ON nm = t;
SELECT a.id, b.id FROM narrow a JOIN broad b ON c = v;
SELECT a.id, b.id FROM narrow a JOIN broad b ON c = t;
SELECT id FROM broad WHERE NOT EXISTS (SELECT FROM narrow WHERE narrow.id = i8);
SELECT a.id, b.id, c.id FROM narrow a JOIN broad b ON a.i2 = i8 JOIN narrow c ON c.id = i8;
SELECT a.id, b.id, c.id FROM narrow a JOIN broad b ON a.i4 = i8 JOIN broad c ON c.n = b.i8;
