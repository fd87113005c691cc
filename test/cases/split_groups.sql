-- A step above GROUP BY may ask for a column that only a key's expression reads.
CREATE TABLE visits (id int, k int, day date);
INSERT INTO visits SELECT n, n % 7, date '2020-01-01' + n * 40 FROM generate_series(1, 60) n;
CREATE TABLE spots (id int, k int);
INSERT INTO spots SELECT n, n % 7 FROM generate_series(1, 20) n;
-- queries
SELECT extract(year FROM a.day) + 1, rank() OVER (ORDER BY count(*)) FROM visits a JOIN spots b USING (k) GROUP BY extract(year FROM a.day);
SELECT a.k % 2 + 1, sum(count(DISTINCT b.k % 3)) OVER () FROM visits a JOIN spots b USING (k) GROUP BY a.k % 2;
SELECT a.k % 2 + generate_series(1, 2), count(*) FROM visits a JOIN spots b USING (k) GROUP BY a.k % 2;
SELECT a.id % 3 + 1, percentile_disc(0.5) WITHIN GROUP (ORDER BY b.id), row_number() OVER (ORDER BY a.id % 3) FROM visits a JOIN spots b USING (k) GROUP BY a.id % 3;
