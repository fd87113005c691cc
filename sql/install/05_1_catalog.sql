-- The catalog of managed tables, and what the functions that manage them share
--
-- A regclass follows a rename and outlasts pg_upgrade, and pg_dump writes it as a name.  Where
-- the rows are is still read from the partitions.

CREATE TABLE managed_tables (
	relation regclass PRIMARY KEY,
	-- The marks on the workers repeat it, since a name there can be used again.
	id uuid NOT NULL UNIQUE DEFAULT gen_random_uuid(),
	-- The partitioned table that holds the shards on each worker, quoted and qualified.
	remote_table text NOT NULL,
	shard_count integer NOT NULL,
	-- Whether a change has ever rewritten the shards, which hides their rows from older snapshots.
	is_rewritten boolean NOT NULL DEFAULT false);

COMMENT ON TABLE managed_tables IS 'the tables that distribute_table() made';

CREATE TABLE managed_indexes (
	table_id uuid NOT NULL,
	name name NOT NULL,
	is_key boolean NOT NULL,
	-- The command that makes it, as the text before and the text after a table's name.
	head text NOT NULL,
	tail text NOT NULL);

COMMENT ON TABLE managed_indexes IS 'the indexes that each shard of a managed table has';

CREATE TABLE leftover_shards (id uuid PRIMARY KEY, remote_table text NOT NULL);

COMMENT ON TABLE leftover_shards IS 'the shards of managed tables that were dropped or replaced';

SELECT pg_extension_config_dump('managed_tables', '');
SELECT pg_extension_config_dump('managed_indexes', '');
SELECT pg_extension_config_dump('leftover_shards', '');

-- Whoever may dump the database must be able to read them.
GRANT SELECT ON managed_tables, managed_indexes, leftover_shards TO PUBLIC;

-- A member of pg_write_all_data could otherwise choose what a superuser drops, or is told to run.
CREATE OR REPLACE FUNCTION _check_writer() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM join_opt._require_superuser('change the catalog of join_opt');
	RETURN NULL;
END $$;

CREATE TRIGGER writer BEFORE INSERT OR UPDATE OR DELETE ON managed_tables EXECUTE FUNCTION _check_writer();
CREATE TRIGGER writer BEFORE INSERT OR UPDATE OR DELETE ON managed_indexes EXECUTE FUNCTION _check_writer();
CREATE TRIGGER writer BEFORE INSERT OR UPDATE OR DELETE ON leftover_shards EXECUTE FUNCTION _check_writer();

-- Runs a query that is kept as text because the workers run it too.
CREATE OR REPLACE FUNCTION _here(query text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	answer text;
BEGIN
	EXECUTE query INTO answer;
	RETURN answer;
END $$;

-- Connects to a worker, whose session then prints definitions as this one does.  It goes by the
-- role's user mapping, or the caller's.
CREATE OR REPLACE FUNCTION _open(worker text, role oid DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	IF NOT EXISTS (SELECT FROM join_opt._servers() WHERE name = worker AND is_worker) THEN
		RAISE 'server "%" is not a worker', worker USING ERRCODE = 'invalid_parameter_value',
			HINT = format('Take it in with join_opt.connect_workers(ARRAY[%L]).', worker);
	END IF;
	IF role IS NULL THEN
		PERFORM join_opt._connect(worker);
	ELSE
		PERFORM join_opt._connect_as(worker, role, 0);
	END IF;
	PERFORM join_opt._on_server(worker, 'SET LOCAL quote_all_identifiers = off; SET LOCAL timezone = UTC;
		SET LOCAL bytea_output = hex; SET LOCAL xmloption = content; SET LOCAL lc_monetary = ''C''');
END $$;

-- A remedy that is advice in words.  A line break in a name would end the comment.
CREATE OR REPLACE FUNCTION _in_words(advice text) RETURNS text IMMUTABLE
RETURN '-- ' || translate(advice, E'\n\r', '  ');

-- The shards of each managed table, which may itself have become a partition of another.
CREATE OR REPLACE FUNCTION _managed_shards()
RETURNS TABLE (relation regclass, id uuid, remote_table text, shard regclass, server text, remote text)
STABLE
BEGIN ATOMIC
	SELECT relation, id, remote_table, shard, server, remote
	FROM managed_tables JOIN pg_inherits ON inhparent = relation JOIN _shards() ON shard = inhrelid;
END;

-- The remainders for which a table that is partitioned by hash has no partition, or NULL.
CREATE OR REPLACE FUNCTION _missing_ranges(relation oid) RETURNS text STABLE
BEGIN ATOMIC
	WITH bounds AS (
		SELECT numbers[1]::integer AS modulus, numbers[2]::integer AS remainder
		FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid,
			regexp_match(pg_get_expr(relpartbound, c.oid), 'modulus ([0-9]+), remainder ([0-9]+)') numbers
		WHERE inhparent = relation AND NOT inhdetachpending)
	SELECT format('modulus %s, remainder %s', greatest_modulus, string_agg(n::text, ', ' ORDER BY n))
	FROM (SELECT coalesce(max(modulus), 1) FROM bounds) m(greatest_modulus),
		generate_series(0, greatest_modulus - 1) n
	WHERE EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = relation AND partstrat = 'h')
		AND n NOT IN (SELECT generate_series(remainder, greatest_modulus - 1, modulus) FROM bounds)
	GROUP BY greatest_modulus;
END;

-- The query yields a table's indexes, with the columns of managed_indexes.
CREATE OR REPLACE FUNCTION _index_query(relation text) RETURNS text IMMUTABLE
RETURN format($query$
	SELECT coalesce(jsonb_agg(jsonb_build_object('name', relname, 'is_key', indisunique OR indisexclusion,
		'head', CASE WHEN k.oid IS NOT NULL THEN 'ALTER TABLE '
			WHEN indisunique THEN 'CREATE UNIQUE INDEX ON ' ELSE 'CREATE INDEX ON ' END,
		'tail', coalesce(' ADD ' || pg_get_constraintdef(k.oid),
			substr(definition, strpos(definition, target) + length(target) - length(' USING '))))
		ORDER BY indexrelid), '[]')
	FROM pg_index JOIN pg_class c ON c.oid = indexrelid
		LEFT JOIN pg_constraint k ON conindid = indexrelid AND contype IN ('p', 'u', 'x'),
		pg_get_indexdef(indexrelid) definition, format(' %%s USING ', indrelid::regclass) target
	WHERE indrelid = %L::regclass AND (indisvalid OR relkind = 'I')
$query$, relation);

CREATE OR REPLACE FUNCTION _indexes_in(answer jsonb)
RETURNS TABLE (name name, is_key boolean, head text, tail text) IMMUTABLE
BEGIN ATOMIC
	SELECT * FROM jsonb_to_recordset(answer) i(name name, is_key boolean, head text, tail text);
END;

