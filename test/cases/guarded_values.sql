-- An expression that reads no row fails only if a row reaches it.
CREATE TABLE events (id int, u int);
CREATE TABLE people (id int, u int);
INSERT INTO events SELECT n, n % 5 FROM generate_series(1, 200) n;
INSERT INTO people SELECT n, n FROM generate_series(0, 4) n;
-- queries
SET app.least = '';
SELECT count(*) FROM events e JOIN people p USING (u) WHERE current_setting('app.least') = '' OR e.id + p.id > current_setting('app.least')::int;
SELECT count(*) FROM events e JOIN people p USING (u) WHERE e.id + p.id > 0 OR e.id - p.id > current_setting('app.least')::int;
SELECT count(*) FROM events WHERE id > 0 OR u = (SELECT u FROM people); -- stock: one table
SELECT count(*) FROM events WHERE CASE WHEN id < 0 THEN u = (SELECT max(1 / u) FROM people) END; -- stock: one table
SELECT sum(id + (SELECT u FROM people)) FILTER (WHERE id < 0) FROM events; -- stock: one table
SELECT p.id, (SELECT count(*) FROM events e WHERE e.id > 0 OR e.u = 10 / p.u) FROM people p; -- stock: a subplan
SELECT max(id + (SELECT u FROM people)) FROM events WHERE id < 0; -- stock: one table
SELECT id FROM events WHERE id < 0 AND id + u + (SELECT u FROM people) > 4; -- stock: one table
SELECT m, r FROM (SELECT max(6 / (SELECT min(u) FROM people)) AS m, rank() OVER () AS r FROM events WHERE coalesce(id, 0) < 0) s LEFT JOIN people p ON p.u = m;
SELECT m, r FROM (SELECT bool_and(DISTINCT 6 / (SELECT min(u) FROM people) > 1)::int AS m, rank() OVER () AS r FROM events WHERE coalesce(id, 0) < 0) s LEFT JOIN people p ON p.u = m;
SET plan_cache_mode = force_generic_plan;
PREPARE joined(int) AS SELECT count(*) FROM events e JOIN people p USING (u) WHERE $1 = 0 OR e.id + p.id > 100 / $1;
EXECUTE joined(0);
EXECUTE joined(2);
PREPARE scanned(int) AS SELECT id FROM events WHERE id > 0 OR u > 100 / $1;
EXECUTE scanned(0); -- stock: one table
PREPARE pruned(int) AS SELECT id, CASE WHEN $1 <> 0 THEN (SELECT max(u) FROM events WHERE id = 100 / $1) END, CASE WHEN $1 <> 0 THEN EXISTS (SELECT FROM events e WHERE e.id = 100 / $1 AND e.u = p.u) END FROM people p;
EXECUTE pruned(0); -- stock: a subplan
EXECUTE pruned(3); -- stock: a subplan
PREPARE either(int) AS SELECT id FROM events WHERE $1 = 0 OR id = 100 / $1;
EXECUTE either(0); -- stock: one table
EXECUTE either(4); -- stock: one table
SELECT id FROM events WHERE (SELECT min(u) FROM people) = 0 OR id = 100 / (SELECT min(u) FROM people); -- stock: one table
SELECT id, (SELECT count(*) FROM events e WHERE p.u = 0 OR e.id = 100 / p.u) FROM people p; -- stock: a subplan
SELECT id FROM events WHERE coalesce(id, 0) < 999999 OR id = (SELECT u FROM people); -- stock: one table
