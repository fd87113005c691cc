-- A condition that reads no joined column still applies, at its own level of the join.
CREATE TABLE item (id int, k int);
CREATE TABLE kind (id int, k int);
CREATE TABLE switch (id int, closed boolean);
INSERT INTO item SELECT n, n % 9 FROM generate_series(1, 54) n;
INSERT INTO kind VALUES (1, 2), (2, 8), (3, 64);
INSERT INTO switch VALUES (1, true), (2, NULL);
-- queries
SELECT i.id FROM item i JOIN kind USING (k) WHERE EXISTS (SELECT FROM switch WHERE NOT closed); -- stock: a gate hides its join before PostgreSQL 17
SELECT d.id, i.id FROM kind d LEFT JOIN item i USING (k) WHERE EXISTS (SELECT FROM switch WHERE closed); -- stock: a gate hides its join before PostgreSQL 17
SELECT i.id, d.id FROM item i FULL JOIN kind d USING (k) WHERE (SELECT count(*) FROM switch) = 2; -- stock: a gate hides its join before PostgreSQL 17
SELECT i.id, d.id FROM item i LEFT JOIN kind d ON i.k = d.k AND (SELECT closed FROM switch WHERE id = 2);
SELECT count(*) FROM item JOIN kind ON item.k = kind.k AND session_user <> session_user; -- stock: a gate hides its join before PostgreSQL 17
SELECT i.id, d.id FROM item i LEFT JOIN (SELECT * FROM kind WHERE now() < '2001-01-01') d USING (k);
SELECT i.id, s.id FROM item i LEFT JOIN (kind d JOIN item s ON s.k = d.k AND now() < '2001-01-01') ON s.id = i.k; -- partly: a gate hides its join before PostgreSQL 17
SELECT id FROM item i WHERE NOT EXISTS (SELECT FROM kind d WHERE d.k = i.k AND now() < '2001-01-01');
SELECT count(*) FROM item WHERE now() < '2001-01-01';
SELECT i.id, d.id FROM item i FULL JOIN kind d ON false;
SELECT i.id, d.id FROM item i FULL JOIN kind d ON true;
