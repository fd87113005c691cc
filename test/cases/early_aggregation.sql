-- Aggregating before a join, or on each worker, must keep padded rows and weights.
CREATE TABLE shop (id int, town int, chain text);
CREATE TABLE sale (id int, town int, amount int, price numeric, took interval);
CREATE TABLE tax (id int, town int, rate int);
INSERT INTO shop VALUES (1, 2, 'x'), (2, 2, 'x'), (3, 4, 'y'), (4, 77, 'y'), (5, NULL, 'z'), (6, 88, NULL);
INSERT INTO sale SELECT n, n % 6, nullif(n * n % 13, 3), n * 0.125, n * interval '7 min' FROM generate_series(1, 131) n;
INSERT INTO tax SELECT n, n % 3 * 2, n FROM generate_series(1, 8) n;
-- queries
SELECT chain, count(*), count(sale.id), sum(2), sum(amount), sum(coalesce(amount, 50)) FROM shop LEFT JOIN sale USING (town) GROUP BY chain;
SELECT chain, avg(amount), count(DISTINCT amount), sum(shop.id), count(*) FILTER (WHERE amount IS NULL) FROM shop JOIN sale USING (town) GROUP BY chain;
SELECT chain, avg(price), avg(took), min(price), bool_and(amount > 0), bit_xor(amount) FROM shop FULL JOIN sale USING (town) GROUP BY chain;
SELECT chain, var_samp(amount), stddev_pop(price), array_agg(amount ORDER BY sale.id) FROM shop JOIN sale USING (town) GROUP BY chain;
SELECT chain, count(*) FROM shop WHERE NOT EXISTS (SELECT FROM sale WHERE sale.town = shop.town) GROUP BY chain;
SELECT chain, sum(id) FROM shop WHERE EXISTS (SELECT FROM sale WHERE sale.town = shop.town) GROUP BY chain;
SELECT chain FROM shop JOIN sale USING (town) GROUP BY chain HAVING count(*) > 30;
SELECT chain, sum(amount), sum(rate), count(*) FROM shop LEFT JOIN sale USING (town) LEFT JOIN tax USING (town) GROUP BY chain;
SELECT count(*), sum(amount), avg(amount), max(chain) FROM shop JOIN sale USING (town) WHERE amount > 99;
SELECT id, (SELECT count(*) FROM sale WHERE sale.town = shop.town) FROM shop; -- partly: a subplan
SELECT id, (SELECT coalesce(sum(amount), -1) + count(*) FROM sale WHERE sale.town = shop.town) FROM shop; -- partly: a subplan
