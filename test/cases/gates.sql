-- A condition that reads no joined column still applies, at its own level of the join.
CREATE TABLE item (id int, k int);
CREATE TABLE kind (id int, k int);
CREATE TABLE switch (id int, closed boolean);
INSERT INTO item SELECT n, n % 9 FROM generate_series(1, 54) n;
INSERT INTO kind VALUES (1, 2), (2, 8), (3, 64);
INSERT INTO switch VALUES (1, true), (2, NULL);
-- queries
SELECT i.id FROM item i JOIN kind USING (k) WHERE EXISTS (SELECT FROM switch WHERE NOT closed);
SELECT d.id, i.id FROM kind d LEFT JOIN item i USING (k) WHERE EXISTS (SELECT FROM switch WHERE closed);
SELECT i.id, d.id FROM item i FULL JOIN kind d USING (k) WHERE (SELECT count(*) FROM switch) = 2;
SELECT i.id, d.id FROM item i LEFT JOIN kind d ON i.k = d.k AND (SELECT closed FROM switch WHERE id = 2);
SELECT count(*) FROM item JOIN kind ON item.k = kind.k AND session_user <> session_user;
SELECT i.id, d.id FROM item i LEFT JOIN (SELECT * FROM kind WHERE now() < '2001-01-01') d USING (k);
SELECT i.id, s.id FROM item i LEFT JOIN (kind d JOIN item s ON s.k = d.k AND now() < '2001-01-01') ON s.id = i.k;
SELECT id FROM item i WHERE NOT EXISTS (SELECT FROM kind d WHERE d.k = i.k AND now() < '2001-01-01');
SELECT count(*) FROM item WHERE now() < '2001-01-01';
SELECT i.id, d.id FROM item i FULL JOIN kind d ON false;
SELECT i.id, d.id FROM item i FULL JOIN kind d ON true;
SELECT count(*) FROM item i JOIN kind d USING (k) WHERE (SELECT count(*) FROM switch) = 2 AND now() > '2001-01-01';
SELECT count(*) FROM item i JOIN kind d USING (k) WHERE 1 / (i.k - i.k) = 1 AND now() < '2001-01-01';
SELECT s.id, (SELECT count(*) FROM item i JOIN kind d USING (k) WHERE s.closed) FROM switch s; -- partly: the subquery runs for each row
SET geqo_threshold = 2;
SELECT count(*) FROM item i JOIN kind d USING (k) JOIN switch s ON s.id = d.id WHERE now() < '2001-01-01';
SELECT count(*) FROM item i JOIN kind d USING (k) JOIN switch s ON s.id = d.id WHERE now() > '2001-01-01';
