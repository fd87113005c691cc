-- An enum's OIDs differ from server to server, and its order is not that of its labels.
CREATE TYPE heat AS ENUM ('icy', 'cold', 'mild', 'warm', 'hot');
CREATE TYPE reading AS (h heat, n int);
CREATE DOMAIN comfort AS heat;
CREATE TYPE heat_range AS RANGE (subtype = heat);
CREATE TABLE day (id int, h heat, hs heat[], r reading, c comfort, span heat_range);
CREATE TABLE room (id int, h heat, hs heat[], r reading, c comfort, span heat_range);
INSERT INTO day SELECT n, h, ARRAY[h, 'hot'], (h, n % 3)::reading, h, heat_range(h, NULL) FROM generate_series(1, 48) n, LATERAL (SELECT (enum_range(NULL::heat))[n % 6]) e (h);
INSERT INTO room SELECT * FROM day WHERE id < 20 AND h IS DISTINCT FROM 'mild';
-- queries
SELECT h, count(*) FROM day JOIN room USING (h) GROUP BY h ORDER BY h;
SELECT day.id, room.id, h FROM day FULL JOIN room USING (h);
SELECT day.id, room.id FROM day JOIN room USING (hs); -- stock: the workers have the only key as text
SELECT day.id, room.id FROM day JOIN room USING (r); -- stock: the workers have the only key as text
SELECT day.id, room.id FROM day JOIN room USING (span); -- stock: the workers have the only key as text
SELECT day.id, room.c FROM day JOIN room ON day.h = room.c::heat;
SELECT min(day.h), max(room.h), count(*) FROM day JOIN room USING (h) WHERE room.h BETWEEN 'cold' AND 'warm';
SELECT day.id, room.id FROM day JOIN room ON day.id = room.id + 1 AND day.h > room.h;
SELECT day.id, greatest(day.h, room.h) FROM day JOIN room ON day.id = room.id + 2;
SELECT id FROM day WHERE NOT EXISTS (SELECT FROM room WHERE room.h = day.h);
SELECT day.h, room.id FROM day JOIN room USING (h) ORDER BY day.h, room.id LIMIT 40;
