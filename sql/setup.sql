-- Three workers, as databases of this server, and what the other tests share.
SET client_min_messages = warning;
CREATE EXTENSION postgres_fdw;
CREATE EXTENSION dblink;
CREATE EXTENSION join_opt;

-- An interrupted run leaves these behind.
SELECT format('DROP DATABASE IF EXISTS regress_join_opt_w%s (FORCE)', n)
FROM generate_series(1, 3) n \gexec
DROP ROLE IF EXISTS regress_join_opt;

SELECT format('CREATE DATABASE regress_join_opt_w%s TEMPLATE template0 ENCODING UTF8 LOCALE "C"', n)
FROM generate_series(1, 3) n \gexec

-- A role with a password gets in over TCP under any usual pg_hba.conf.
DO $$
DECLARE
    password text := gen_random_uuid();
BEGIN
    EXECUTE format('CREATE ROLE regress_join_opt SUPERUSER LOGIN PASSWORD %L', password);
    FOR n IN 1..3 LOOP
        EXECUTE format(
            'CREATE SERVER w%s FOREIGN DATA WRAPPER postgres_fdw
             OPTIONS (host %L, port %L, dbname %L, batch_size %L)',
            n, '127.0.0.1', current_setting('port'), 'regress_join_opt_w' || n, 1000);
        EXECUTE format(
            'CREATE USER MAPPING FOR CURRENT_USER SERVER w%s OPTIONS (user %L, password %L)',
            n, 'regress_join_opt', password);
    END LOOP;
END $$;
-- Taken in before they have the extension, they are workers without links.
SELECT count(*) FROM join_opt.connect_workers('{w1, w2, w3}') \gset
SELECT dblink_exec('w' || n, 'CREATE EXTENSION join_opt') FROM generate_series(1, 3) n;

--
-- Tables.  Schema "plain" holds ordinary ones: the oracle.  Each other schema is a
-- layout, with the same rows under the same names, so search_path picks the layout.
--
CREATE SCHEMA plain;

-- k has NULLs, duplicates and unmatched values on both sides.
CREATE TABLE plain.l AS
SELECT id, CASE WHEN id % 10 <> 0 THEN id % 200 END AS k, nullif(id % 4, 3) AS g,
       'v' || nullif(id % 50, 0) AS t, (id * 1.25)::numeric(10, 2) AS amount
FROM generate_series(1, 600) id;
CREATE TABLE plain.r AS
SELECT id, CASE WHEN id % 7 <> 0 THEN 100 + id % 150 END AS k, nullif(id % 5, 4) AS g,
       'v' || nullif(id % 70, 1) AS t, (id * 0.5)::numeric(10, 2) AS amount
FROM generate_series(1, 300) id;
CREATE TABLE plain.nothing (LIKE plain.l);

-- The same rows, to be sharded on k rather than id.
CREATE TABLE plain.l_by_k AS TABLE plain.l;
CREATE TABLE plain.r_by_k AS TABLE plain.r;

-- Too large to travel inline, yet ANALYZE reads every row, so plans are stable.
CREATE TABLE plain.big AS
SELECT id, id * 7 % 30011 AS k, id % 250 AS g, repeat(md5(id::text), 2) AS t
FROM generate_series(1, 30000) id;

-- Every layout finds this one on the coordinator.
CREATE TABLE public.here AS SELECT k, 'name ' || k AS name FROM generate_series(150, 220) k;
ANALYZE;

CREATE FUNCTION columns_of(source text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = ('plain.' || source)::regclass AND attnum > 0
$$;

CREATE FUNCTION hash_bounds(shards int) RETURNS text[] LANGUAGE sql AS $$
    SELECT array_agg(format('FOR VALUES WITH (MODULUS %s, REMAINDER %s)', shards, n))
    FROM generate_series(0, shards - 1) n
$$;

-- Copies plain.NAME to LAYOUT.NAME, with shards dealt to the servers in turn.
-- The server "local" makes an ordinary partition.
CREATE PROCEDURE shard(layout text, name text, partition_by text, bounds text[], servers text[])
LANGUAGE plpgsql SET search_path = public SET client_min_messages = warning AS $$
DECLARE
    parent text := format('%I.%I', layout, name);
    part text;
    server text;
BEGIN
    EXECUTE format('CREATE SCHEMA IF NOT EXISTS %I', layout);
    EXECUTE format('CREATE TABLE %s (LIKE plain.%I) PARTITION BY %s', parent, name, partition_by);
    FOR n IN 1..cardinality(bounds) LOOP
        part := format('%s_%s_%s', layout, name, n);
        server := servers[(n - 1) % cardinality(servers) + 1];
        IF server = 'local' THEN
            EXECUTE format('CREATE TABLE %I PARTITION OF %s %s', part, parent, bounds[n]);
        ELSE
            PERFORM dblink_exec(server, format('CREATE TABLE %I (%s)', part, columns_of(name)));
            EXECUTE format('CREATE FOREIGN TABLE %I PARTITION OF %s %s SERVER %I',
                           part, parent, bounds[n], server);
        END IF;
    END LOOP;
    EXECUTE format('INSERT INTO %s TABLE plain.%I; ANALYZE %1$s', parent, name);
END $$;

-- Copies plain.NAME to LAYOUT.NAME, a foreign table that is no partition.
CREATE PROCEDURE lone(layout text, name text, server text)
LANGUAGE plpgsql SET search_path = public SET client_min_messages = warning AS $$
BEGIN
    EXECUTE format('CREATE SCHEMA IF NOT EXISTS %I', layout);
    PERFORM dblink_exec(server, format('CREATE TABLE %s_%s (%s)', layout, name, columns_of(name)));
    EXECUTE format('CREATE FOREIGN TABLE %I.%I (%s) SERVER %I OPTIONS (schema_name %L, table_name %L)',
                   layout, name, columns_of(name), server, 'public', layout || '_' || name);
    EXECUTE format('INSERT INTO %I.%I TABLE plain.%2$I; ANALYZE %1$I.%2$I', layout, name);
END $$;

-- Layouts "one", "two" and "three": four hash shards on that many workers.
DO $$
DECLARE
    layout text;
    name text;
    servers text[] := '{}';
BEGIN
    FOREACH layout IN ARRAY '{one, two, three}'::text[] LOOP
        servers := servers || ('w' || cardinality(servers) + 1);
        FOREACH name IN ARRAY '{l, r, nothing, l_by_k, r_by_k}'::text[] LOOP
            CALL shard(layout, name, CASE WHEN name LIKE '%by_k' THEN 'HASH (k)' ELSE 'HASH (id)' END,
                       hash_bounds(4), servers);
            COMMIT;  -- the workers' snapshots would hide the next shards from ANALYZE
        END LOOP;
    END LOOP;
    CALL shard('three', 'big', 'HASH (id)', hash_bounds(4), servers);
END $$;
SELECT dblink_exec('w' || n, 'ANALYZE') FROM generate_series(1, 3) n;

--
-- Checks.
--
CREATE FUNCTION sorted_rows(query text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    one record;
    found_rows text[] := '{}';
BEGIN
    FOR one IN EXECUTE query LOOP
        found_rows := found_rows || one::text;
    END LOOP;
    RETURN array(SELECT unnest(found_rows) ORDER BY 1);
END $$;

CREATE FUNCTION plan_of(query text, options text DEFAULT 'ANALYZE') RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE format('EXPLAIN (%s, FORMAT JSON) %s', options, query) INTO plan;
    RETURN plan;
END $$;

-- Every value of a key, at any depth, parents first.
CREATE FUNCTION find(plan jsonb, key text) RETURNS text[] LANGUAGE sql AS $$
    SELECT array(SELECT jsonb_path_query(plan, format('strict $.**."%s"', key)::jsonpath) #>> '{}')
$$;

-- The steps of the distributed plans, as an indented tree.  Unlike EXPLAIN's text, it
-- has none of the nodes and figures that change with PostgreSQL's version.
CREATE FUNCTION steps(query text) RETURNS SETOF text LANGUAGE sql AS $$
    WITH RECURSIVE tree(step, path) AS (
        SELECT step, ARRAY[n]
        FROM jsonb_path_query(plan_of(query), 'strict $.**."Distributed Plan"')
             WITH ORDINALITY AS root(step, n)
        UNION ALL
        SELECT input, path || n
        FROM tree, jsonb_array_elements(step -> 'Inputs') WITH ORDINALITY AS i(input, n)
    )
    SELECT repeat('  ', cardinality(path) - 1)
           || concat_ws(': ', step ->> 'Step', step ->> 'Join Strategy')
    FROM tree ORDER BY path
$$;

-- Runs a query in a layout and on plain tables.  "ran" lists the strategy of each join
-- on the workers, then the number of shuffles; "stock" means that nothing ran there.
CREATE FUNCTION verify(query text, layout text DEFAULT 'three', strategy text DEFAULT NULL,
                       OUT ran text, OUT rows int, OUT same boolean)
LANGUAGE plpgsql SET search_path = plain, public AS $$
DECLARE
    expected text[] := sorted_rows(query);
    strategy_before text := current_setting('join_opt.strategy');
    plan jsonb;
    shuffles int;
BEGIN
    PERFORM set_config('search_path', layout || ', public', true),
            set_config('join_opt.strategy', coalesce(strategy, strategy_before), true);
    rows := cardinality(expected);
    same := sorted_rows(query) = expected;
    plan := plan_of(query);
    PERFORM set_config('join_opt.strategy', strategy_before, true);

    shuffles := cardinality(array_positions(find(plan, 'Step'), 'Shuffle'));
    ran := CASE
        WHEN find(plan, 'Distributed Plan') = '{}' THEN 'stock'
        WHEN find(plan, 'Join Strategy') = '{}' THEN 'no join'
        ELSE array_to_string(find(plan, 'Join Strategy'), ', ')
    END || coalesce(' x' || nullif(shuffles, 0), '');
END $$;

-- The same under both strategies that can be forced.
CREATE FUNCTION verify_forced(query text, layout text DEFAULT 'three',
                              OUT as_broadcast text, OUT as_shuffle text,
                              OUT rows int, OUT same boolean)
LANGUAGE sql AS $$
    SELECT b.ran, s.ran, b.rows, b.same AND s.same
    FROM verify(query, layout, 'broadcast') b, verify(query, layout, 'shuffle') s
$$;

-- A join of any type, as one query.
CREATE FUNCTION join_query(type text, left_side text, right_side text,
                           condition text DEFAULT 'a.k = b.k')
RETURNS text LANGUAGE sql AS $$
    SELECT format(CASE type
        WHEN 'semi' THEN 'SELECT a.* FROM %2$s a WHERE EXISTS (SELECT FROM %3$s b WHERE %4$s)'
        WHEN 'anti' THEN 'SELECT a.* FROM %2$s a WHERE NOT EXISTS (SELECT FROM %3$s b WHERE %4$s)'
        ELSE 'SELECT a.*, b.* FROM %2$s a %1$s JOIN %3$s b ON %4$s'
    END, type, left_side, right_side, condition)
$$;
CREATE VIEW join_types AS SELECT unnest('{inner, left, right, full, semi, anti}'::text[]) AS type;

-- The check itself must notice a difference: here a layout that has lost a row.
CREATE SCHEMA lossy CREATE VIEW l AS SELECT * FROM plain.l WHERE id <> 77;
SELECT * FROM verify('TABLE l', 'lossy');
