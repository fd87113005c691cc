-- A shard that is asked to sort by a set-returning function multiplies its rows.
CREATE TABLE posts (id int, g int, tags int[]);
CREATE TABLE picks (id int, g int);
INSERT INTO posts SELECT n, n % 3, ARRAY[n % 3, n % 2] FROM generate_series(1, 300) n;
INSERT INTO picks VALUES (1, 1), (2, 2), (4, 2);
-- queries
SELECT unnest(tags), count(*) FROM posts GROUP BY 1; -- stock: a set
SELECT DISTINCT unnest(tags) FROM posts ORDER BY 1; -- stock: a set
SELECT id, unnest(tags) FROM posts ORDER BY 1, 2; -- stock: a set
SELECT generate_series(1, g) FROM picks ORDER BY 1; -- stock: a set
SELECT generate_series(1, g) + 1, count(*) FROM picks GROUP BY 1; -- stock: a set
SELECT a.id, generate_series(1, b.g) FROM posts a JOIN picks b USING (id) ORDER BY 1, 2 LIMIT 7;
SELECT g, generate_series(1, count(*)) FROM picks GROUP BY g ORDER BY 1, 2; -- stock: may be local
SELECT DISTINCT ON (unnest(tags)) unnest(tags), id FROM posts ORDER BY unnest(tags), id; -- stock: a set
SELECT id, count(*) OVER (PARTITION BY unnest(tags)) FROM posts WHERE id < 9; -- stock: a set
