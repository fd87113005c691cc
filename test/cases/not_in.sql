-- One NULL on any worker decides NOT IN for all of them, and so does an empty list.
CREATE TABLE asked (id int, k int, j int);
CREATE TABLE listed (id int, k int, j int);
INSERT INTO asked SELECT n, CASE WHEN n < 15 THEN n END, nullif(n % 4, 1) FROM generate_series(1, 18) n;
INSERT INTO listed VALUES (1, 3, 3), (2, 8, 0), (3, NULL, 2), (4, 9, NULL);
-- queries
SELECT id FROM asked WHERE k NOT IN (SELECT k FROM listed); -- stock: a subplan
SELECT id FROM asked WHERE k NOT IN (SELECT k FROM listed WHERE id < 3); -- stock: a subplan
SELECT id FROM asked WHERE k NOT IN (SELECT k FROM listed WHERE j > 9); -- stock: a subplan
SELECT id FROM asked WHERE (k, j) NOT IN (SELECT k, j FROM listed); -- stock: a subplan
SELECT id FROM asked a WHERE k NOT IN (SELECT k FROM listed l WHERE l.j = a.j); -- stock: a subplan
SELECT id FROM asked WHERE k > ALL (SELECT k FROM listed WHERE id <> 3); -- stock: a subplan
SELECT id FROM asked a WHERE NOT EXISTS (SELECT FROM listed l WHERE l.k = a.k);
SELECT id FROM asked a WHERE NOT EXISTS (SELECT FROM listed l WHERE (l.k = a.k) IS NOT FALSE AND l.id < 3);
SELECT id, k IN (SELECT k FROM listed), k NOT IN (SELECT k FROM listed WHERE id = 1) FROM asked; -- stock: a subplan
SELECT a.id FROM asked a LEFT JOIN listed l USING (k) WHERE l.j NOT IN (SELECT j FROM listed WHERE id = 2); -- partly: a subplan
