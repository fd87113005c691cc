-- Values that are equal must meet, however differently they are stored or printed.
CREATE TABLE terse (id int, n numeric, ns numeric[], i interval, j jsonb, m money, c bpchar, r numrange, a inet);
CREATE TABLE wordy (id int, n numeric, ns numeric[], i interval, j jsonb, m money, c bpchar, r numrange, a inet);
INSERT INTO terse SELECT n, n, ARRAY[0.1, n], n * interval '1 mon', jsonb_build_array(n), n, n, numrange(0, n), ('10.0.0.' || n)::inet FROM generate_series(1, 18) n;
INSERT INTO wordy SELECT 30 - n, n * 1.00, ARRAY[0.100, n * 1.0], n * interval '30 days', jsonb_build_array(n * 1.000), n, n || '  ', numrange(0.0, n * 1.0), ('10.0.0.' || n || '/32')::inet FROM generate_series(3, 24) n;
-- queries
SELECT t.n, w.n FROM terse t JOIN wordy w USING (n);
SELECT t.ns, w.ns FROM terse t JOIN wordy w USING (ns);
SELECT t.i, w.i FROM terse t FULL JOIN wordy w USING (i);
SELECT t.j, w.j FROM terse t LEFT JOIN wordy w USING (j);
SELECT t.id, w.id FROM terse t JOIN wordy w USING (m);
SELECT t.id, w.id FROM terse t FULL JOIN wordy w USING (m);
SELECT t.c, w.c FROM terse t JOIN wordy w USING (c);
SELECT t.r, w.r FROM terse t JOIN wordy w USING (r);
SELECT t.id, w.id FROM terse t JOIN wordy w USING (a, n, i);
SELECT t.n::text, w.n::text FROM terse t JOIN wordy w USING (n) WHERE w.id > 20;
SELECT n FROM wordy WHERE n IN (SELECT n FROM terse);
SELECT count(*) FROM terse t, wordy w WHERE t.id = w.id GROUP BY CASE WHEN t.id % 2 = 0 THEN 1.0 ELSE 1.00 END * (w.id / w.id);
