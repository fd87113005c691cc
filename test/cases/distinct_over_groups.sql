-- DISTINCT compares what a grouping or window has finished, and not their hidden keys.
CREATE TABLE hits (id int, who int, page int);
CREATE TABLE pages (id int, page int);
INSERT INTO hits SELECT n, n % 40, n % 7 FROM generate_series(1, 400) n;
INSERT INTO pages SELECT n, n * 2 FROM generate_series(1, 4) n;
-- queries
SELECT DISTINCT count(*) FROM pages GROUP BY page; -- stock: may be local
SELECT DISTINCT count(*) FROM hits GROUP BY id;
SELECT DISTINCT count(*) FROM hits GROUP BY who, page;
SELECT DISTINCT count(*) FROM hits GROUP BY who, page ORDER BY 1 DESC LIMIT 1;
SELECT DISTINCT sum(page) FROM hits GROUP BY who;
SELECT DISTINCT avg(page), min(page) + 1 FROM hits GROUP BY who;
SELECT DISTINCT page, count(*) FROM hits GROUP BY page, id;
SELECT DISTINCT page + 1 FROM hits GROUP BY page, who;
SELECT DISTINCT count(DISTINCT page) FROM hits GROUP BY who;
SELECT DISTINCT 1 FROM hits GROUP BY who;
SELECT DISTINCT count(*) FROM hits;
SELECT count(*) FROM (SELECT DISTINCT who FROM hits GROUP BY who, page HAVING count(*) > 1) q;
SELECT count(*) FROM hits JOIN (SELECT DISTINCT who FROM hits GROUP BY who, page) q USING (who);
SELECT DISTINCT grouping(who, page) FROM hits GROUP BY CUBE (who, page);
SELECT DISTINCT who % 2, count(*) FROM hits GROUP BY ROLLUP (who % 2, page);
SELECT DISTINCT count(*) FROM hits JOIN pages USING (page) GROUP BY who;
SELECT DISTINCT count(*) OVER (PARTITION BY page) FROM hits;
SELECT DISTINCT rank() OVER (PARTITION BY who ORDER BY page) + 1 FROM hits;
SELECT DISTINCT sum(count(*)) OVER (PARTITION BY page) FROM hits GROUP BY page, who;
SELECT sum(n) FROM (SELECT DISTINCT max(id) OVER (PARTITION BY page) n FROM hits) q;
SELECT DISTINCT ON (count(*)) count(*), page FROM hits GROUP BY who, page ORDER BY count(*), page;
