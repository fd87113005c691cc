-- Some calls are marked immutable, and yet read a setting or the default collation.
CREATE TABLE visits (id int, u int, at timestamptz, span interval, doc jsonb, name text);
CREATE TABLE guests (id int, u int);
INSERT INTO visits SELECT n, n % 5, timestamptz '2024-01-01 00:00+00' + n * interval '1 month' - interval '2 hours', n * interval '25 hours', jsonb_build_object('n', CASE WHEN n % 2 = 0 THEN 'a' ELSE 'B' END || n), (ARRAY['a', 'B', 'é', 'Émile'])[n % 4 + 1] FROM generate_series(1, 200) n;
INSERT INTO guests SELECT n, n FROM generate_series(0, 4) n;
-- queries
SET timezone = 'Asia/Tokyo';
SELECT u, jsonb_object_agg(v.id, at) -> (u + 5)::text FROM visits v JOIN guests USING (u) GROUP BY u;
SELECT u, jsonb_object_agg(id, at) FROM visits WHERE id < 9 GROUP BY u; -- stock: one table
SELECT sum(date_part('day', age(at, timestamptz '2023-01-31 20:00+00'))) FROM visits JOIN guests USING (u);
SELECT id FROM visits WHERE abs(interval_hash(age(at, timestamptz '2023-01-31 20:00+00')) % 9) = 3; -- stock: one table
SELECT id FROM visits ORDER BY abs(interval_hash(age(at, timestamptz '2023-01-31 20:00+00')) % 9), id LIMIT 20; -- stock: one table
SELECT v.id FROM visits v LEFT JOIN guests g ON g.u = abs(interval_hash(age(at, timestamptz '2023-01-31 20:00+00')) % 9) WHERE g.id IS NULL; -- stock: a setting
SET intervalstyle = iso_8601;
SELECT u, jsonb_object_agg(v.id, span) -> (u + 5)::text FROM visits v JOIN guests USING (u) GROUP BY u;
SET timezone_abbreviations = 'India';
SELECT max(at AT TIME ZONE 'IST') FROM visits JOIN guests USING (u);
SELECT count(*) FILTER (WHERE doc -> 'n' < '"a"') FROM visits JOIN guests USING (u);
SELECT doc -> 'n' FROM visits JOIN guests USING (u) ORDER BY doc -> 'n' DESC LIMIT 8;
SELECT doc FROM visits ORDER BY doc; -- stock: one table
SELECT id, rank() OVER (ORDER BY doc) FROM visits; -- stock: one table
SELECT id FROM visits WHERE doc < '{"n": "a"}'; -- stock: one table
SELECT id FROM visits WHERE name < 'a'; -- stock: one table
SELECT name, id FROM visits ORDER BY name, id; -- stock: one table
SELECT min(name), max(name) FROM visits;
SELECT name, count(*) FROM visits GROUP BY name ORDER BY name LIMIT 2;
SELECT count(*) FROM visits a JOIN visits b ON a.u = b.u AND a.name < b.name;
SET timezone = 'America/New_York';
SELECT v.id, count(*) OVER (PARTITION BY u ORDER BY at RANGE interval '5 months' PRECEDING) FROM visits v JOIN guests USING (u);
