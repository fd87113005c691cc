-- What depends on the session's settings must not be computed under a worker's.
CREATE TABLE tick (id int, at timestamptz, gap interval, raw bytea);
CREATE TABLE diary (id int, d date, ts timestamp, said text);
INSERT INTO tick SELECT n, timestamptz '2023-03-09 00:00+00' + n * interval '1 hour', n * interval '1 day', int4send(n) FROM generate_series(1, 120) n;
INSERT INTO diary SELECT n, date '2023-03-08' + n, timestamp '2023-03-08 09:00' + n * interval '1 day', to_char(8 + n, 'FM00') || '/03/2023' FROM generate_series(1, 6) n;
-- queries
SET TimeZone = 'America/St_Johns';
SELECT t.id, d.id FROM tick t JOIN diary d ON at::date = d.d; -- stock: the only key depends on the session's settings
SELECT t.id, d.id FROM tick t JOIN diary d ON at + interval '30 min' = ts;
SELECT t.id, d.id FROM diary d LEFT JOIN tick t ON at < d.d; -- stock: the join needs the coordinator
SELECT date_trunc('day', at), extract(hour FROM at), count(*) FROM tick t JOIN diary d ON t.id = d.id * 19 GROUP BY 1, 2;
SELECT max(at + gap), min(ts::timestamptz) FROM tick t JOIN diary d ON t.id = d.id + 1;
SET DateStyle = 'SQL, DMY';
SELECT t.id, d.id FROM tick t JOIN diary d ON at::date = said::date; -- stock: the only key depends on the session's settings
SELECT t.id, d.id FROM tick t JOIN diary d ON at::date::text = said; -- stock: the only key depends on the session's settings
SELECT t.id, d.d, at FROM tick t JOIN diary d ON t.id = d.id + 1 AND d.d + t.id > '12/03/2023';
SET IntervalStyle = sql_standard;
SELECT gap::text, count(*) FROM tick t JOIN diary d ON t.id = d.id + 1 AND gap * d.id > interval '-1 day +200 hours' GROUP BY 1;
SET bytea_output = escape;
SELECT max(raw::text) FROM tick t JOIN diary d ON t.id = d.id + 1;
SELECT count(*) FROM tick t LEFT JOIN (SELECT id, timestamptz '2023-03-09 02:00+00' AS at FROM diary) d ON true WHERE extract(day FROM d.at) <> 9;
SELECT t.id, d.id FROM tick t LEFT JOIN (SELECT id, timestamptz '2023-03-09 02:00+00' AS at FROM diary) d ON d.id = t.id WHERE d.at < date '2023-03-09';
