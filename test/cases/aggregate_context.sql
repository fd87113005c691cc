-- Some transition functions insist on being called by an aggregate node.
CREATE TABLE slots (id int, g int, r int4range);
CREATE TABLE rooms (id int, g int);
INSERT INTO slots SELECT n, n % 3, int4range(-n, 50) FROM generate_series(1, 300) n;
INSERT INTO rooms VALUES (1, 0), (2, 1);
-- queries
SELECT range_intersect_agg(r) FROM slots;
SELECT g, range_intersect_agg(r) FROM slots JOIN rooms USING (g) GROUP BY g;
SELECT g, range_intersect_agg(int4multirange(r)) FROM slots GROUP BY g;
