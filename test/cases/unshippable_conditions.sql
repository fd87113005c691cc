-- A condition that stays on the coordinator must still apply, and inside its outer join.
CREATE FUNCTION is_odd(int) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 % 2 = 1; END';
CREATE TABLE line (id int, k int, v int);
CREATE TABLE part (id int, k int, flags int[], label text);
INSERT INTO line SELECT n, n % 13, n FROM generate_series(1, 104) n;
INSERT INTO part SELECT n, n, ARRAY[n % 3, n % 2], 'p' || n FROM generate_series(1, 11) n;
-- queries
SELECT p.id, sum(v) FROM line l JOIN part p ON p.k = l.k AND flags[1] = 0 AND flags[2] = 1 GROUP BY p.id;
SELECT l.id, p.id FROM line l LEFT JOIN part p ON p.k = l.k AND concat(label, '/', v % 20) LIKE 'p_/_'; -- stock: the join needs the coordinator
SELECT l.id, p.id FROM line l FULL JOIN part p ON p.k = l.k AND is_odd(v + p.id); -- stock: the join needs the coordinator
SELECT count(*) FROM line JOIN part p USING (k) WHERE to_char(v + p.id, 'FM000') LIKE '02%';
SELECT l.id, p.id FROM line l LEFT JOIN part p USING (k) WHERE is_odd(coalesce(p.id, 0) + v);
SELECT l.id FROM line l JOIN part p USING (k) WHERE v + p.id + 0 * random() > 90 ORDER BY l.id LIMIT 4;
SELECT id FROM line l WHERE NOT EXISTS (SELECT FROM part p WHERE p.k = l.k AND format('%s', v + p.id) LIKE '%6'); -- stock: the join needs the coordinator
SELECT l.id, p.id FROM line l LEFT JOIN part p ON p.k = l.k AND is_odd(p.id);
SELECT l.id, q.id FROM line l JOIN part p ON p.k = l.k AND is_odd(v + p.id) RIGHT JOIN part q ON q.id = l.v; -- partly: the join needs the coordinator
SELECT count(*) FILTER (WHERE is_odd(v)), sum(is_odd(p.id)::int) FROM line JOIN part p USING (k);
