-- The catalog of managed tables, and what the functions that manage them share
--
-- A regclass follows a rename and outlasts pg_upgrade, and pg_dump writes it as a name.  Where
-- the rows are is still read from the partitions.

-- A sharded table is partitioned, and a replicated one is an ordinary table.
CREATE TABLE managed_tables (
	relation regclass PRIMARY KEY,
	-- The marks on the workers repeat it, since a name there can be used again.
	id uuid NOT NULL UNIQUE DEFAULT gen_random_uuid(),
	-- The replica on each worker, or the partitioned table that holds the shards; quoted and qualified.
	remote_table text NOT NULL,
	shard_count integer NOT NULL,
	-- Whether a shard was ever rewritten or moved, which hides its rows from older snapshots.
	is_rewritten boolean NOT NULL DEFAULT false);

COMMENT ON TABLE managed_tables IS 'the tables that are sharded or replicated';

CREATE TABLE sharded_parents (relation regclass PRIMARY KEY, column_name name NOT NULL,
	shard_count integer NOT NULL);

COMMENT ON TABLE sharded_parents IS 'the tables that are partitioned by range or list, and sharded beneath that';

CREATE TABLE replicas (
	relation regclass NOT NULL,
	-- A foreign table without columns, by which postgres_fdw connects to the replica's worker.
	handle regclass PRIMARY KEY,
	-- Names the very table of which the replica is known to be a copy; see _stamp().
	stamp text NOT NULL);

COMMENT ON TABLE replicas IS 'the copies that the workers have of replicated tables';

-- PostgreSQL allows no foreign key on a table with foreign partitions.  The columns are as in pg_constraint.
CREATE TABLE managed_foreign_keys (
	relation regclass,
	name name,
	columns name[] NOT NULL,
	referenced regclass NOT NULL,
	referenced_columns name[] NOT NULL,
	match_type "char" NOT NULL,
	on_update "char" NOT NULL,
	on_delete "char" NOT NULL,
	delete_sets name[] NOT NULL,
	is_deferrable boolean NOT NULL,
	is_deferred boolean NOT NULL,
	is_validated boolean NOT NULL,
	is_inherited boolean NOT NULL,
	PRIMARY KEY (relation, name));

COMMENT ON TABLE managed_foreign_keys IS 'the foreign keys of sharded tables, which the workers enforce';

CREATE OR REPLACE FUNCTION _keys_changed() RETURNS trigger
AS 'MODULE_PATHNAME', 'join_opt_keys_changed' LANGUAGE C;

-- The plan of a write depends on the keys that it sets off, whatever session_replication_role says.
CREATE TRIGGER changed AFTER INSERT OR DELETE ON managed_foreign_keys FOR EACH ROW EXECUTE FUNCTION _keys_changed();
ALTER TABLE managed_foreign_keys ENABLE ALWAYS TRIGGER changed;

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

-- A member of pg_write_all_data could otherwise choose what a superuser drops, or is told to run.
CREATE OR REPLACE FUNCTION _check_writer() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM join_opt._require_superuser('change the catalog of join_opt');
	RETURN NULL;
END $$;

-- Whoever may dump the database must be able to read them.
DO $$
DECLARE
	catalog regclass;
BEGIN
	FOREACH catalog IN ARRAY
		'{managed_tables, sharded_parents, replicas, managed_foreign_keys, managed_indexes, leftover_shards}'::regclass[]
	LOOP
		PERFORM pg_extension_config_dump(catalog, '');
		EXECUTE format('GRANT SELECT ON %1$s TO PUBLIC;
			CREATE TRIGGER writer BEFORE INSERT OR UPDATE OR DELETE ON %1$s EXECUTE FUNCTION _check_writer()', catalog);
	END LOOP;
END $$;

-- RAISE, without the lines that say where in our functions it happened.  The last two may be NULL.
CREATE OR REPLACE FUNCTION _raise(code text, message text, hint text, detail text DEFAULT NULL) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_raise' LANGUAGE C;

-- Runs DDL that the shards have had already, or do not need.
CREATE OR REPLACE FUNCTION _unguarded(commands text) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_unguarded' LANGUAGE C STRICT;

-- Runs a query that is kept as text because the workers run it too.
CREATE OR REPLACE FUNCTION _here(query text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	answer text;
BEGIN
	EXECUTE query INTO answer;
	RETURN answer;
END $$;

-- Whether this transaction has changed a worker.  Another connection would not see that, or would wait for it forever.
CREATE OR REPLACE FUNCTION _has_written() RETURNS boolean
AS 'MODULE_PATHNAME', 'join_opt_has_written' LANGUAGE C;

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
		SET LOCAL bytea_output = hex; SET LOCAL xmloption = content; SET LOCAL lc_monetary = ''C'''
		|| CASE WHEN join_opt._has_written() THEN '; SET lock_timeout = ''10s''' ELSE '' END);
END $$;

-- A remedy that is advice in words.  A line break in a name would end the comment.
CREATE OR REPLACE FUNCTION _in_words(advice text) RETURNS text IMMUTABLE
RETURN '-- ' || translate(advice, E'\n\r', '  ');

-- The shards of each managed table, which may itself be a partition of another.  A replica counts as one.
CREATE OR REPLACE FUNCTION _managed_shards()
RETURNS TABLE (relation regclass, id uuid, remote_table text, shard regclass, server text, remote text)
STABLE
BEGIN ATOMIC
	SELECT relation, id, remote_table, shard, server, remote
	FROM managed_tables
		JOIN (SELECT inhparent, inhrelid FROM pg_inherits UNION ALL SELECT relation::oid, handle::oid FROM replicas)
			members ON inhparent = relation
		JOIN _shards() ON shard = inhrelid;
END;

CREATE OR REPLACE FUNCTION _is_sharded(candidate oid) RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM managed_tables JOIN pg_partitioned_table ON partrelid = relation WHERE relation = candidate);

CREATE OR REPLACE FUNCTION _is_replicated(candidate oid) RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM managed_tables JOIN pg_class ON oid = relation WHERE relation = candidate AND relkind = 'r');

CREATE OR REPLACE FUNCTION _is_sharded_parent(candidate oid) RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM sharded_parents WHERE relation = candidate);

-- A table, and those of which it is a partition.
CREATE OR REPLACE FUNCTION _upwards(relation regclass) RETURNS SETOF regclass STABLE ROWS 2
BEGIN ATOMIC
	SELECT relation UNION SELECT relid FROM pg_partition_ancestors(relation);
END;

-- A table and all of its partitions.  Unlike pg_partition_tree() it takes no locks.
CREATE OR REPLACE FUNCTION _downwards(relation regclass) RETURNS SETOF regclass STABLE ROWS 10
BEGIN ATOMIC
	WITH RECURSIVE tree(member) AS (
		SELECT relation UNION ALL
		SELECT inhrelid::regclass FROM tree JOIN pg_inherits ON inhparent = member
			JOIN pg_partitioned_table ON partrelid = member)
	TABLE tree;
END;

CREATE OR REPLACE FUNCTION _column_names(relation oid, numbers smallint[]) RETURNS name[] STABLE
RETURN ARRAY(SELECT attname FROM unnest(numbers) WITH ORDINALITY n(number, place)
	JOIN pg_attribute ON (attrelid, attnum) = (relation, number) ORDER BY place);

CREATE OR REPLACE FUNCTION _listed(names name[]) RETURNS text IMMUTABLE
RETURN (SELECT string_agg(quote_ident(name), ', ') FROM unnest(names) name);

-- The column that a table is sharded by, or NULL.
CREATE OR REPLACE FUNCTION _shard_key(sharded oid) RETURNS name STABLE
RETURN coalesce((SELECT column_name FROM sharded_parents WHERE relation = sharded),
	(_column_names(sharded, ARRAY[_hash_column(sharded)]))[1]);

CREATE OR REPLACE FUNCTION _bound(shard oid) RETURNS text STABLE
RETURN (SELECT pg_get_expr(relpartbound, oid) FROM pg_class WHERE oid = shard);

-- The names, literals and single other characters that a piece of SQL consists of.
CREATE OR REPLACE FUNCTION _tokens(sql text) RETURNS text[] IMMUTABLE
RETURN ARRAY(SELECT token[1] FROM regexp_matches(sql, $$(?:"[^"]*")+|(?:'[^']*')+|[[:alnum:]_]+|.$$, 'g') token);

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

-- A server that reads a printed definition may print it with its casts to text in other places, and moves any cast
-- of an ARRAY to its elements.  This is the SQL for a form of the definition that shows neither.
CREATE OR REPLACE FUNCTION _loosening(definition text) RETURNS text IMMUTABLE
RETURN format($sql$regexp_replace(%1$s, '::' || CASE WHEN strpos(%1$s, 'ARRAY[') = 0 THEN 'text'
	ELSE '("[^"]*"|[a-z0-9_.]|[(][0-9,]+[)]| (?=[a-z]))+' END || '([[]])?|[()]', '', 'g')$sql$, definition);

CREATE OR REPLACE FUNCTION _loosely(definition text) RETURNS text
RETURN _here('SELECT ' || _loosening(quote_literal(definition)));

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

-- Those that the workers must have.  A replica gets no deferrable key, which might not hold between the parts in which a
-- statement's rows reach it.  The master enforces it, and no foreign key can refer to it.
CREATE OR REPLACE FUNCTION _indexes_of(relation regclass) RETURNS jsonb
RETURN (SELECT coalesce(jsonb_agg(i), '[]') FROM jsonb_array_elements(_here(_index_query(_name_of(relation)))::jsonb) i
	WHERE NOT (_is_replicated(relation) AND 'DEFERRABLE' = ANY (_tokens(i ->> 'tail'))));

CREATE OR REPLACE FUNCTION _indexes_in(answer jsonb)
RETURNS TABLE (name name, is_key boolean, head text, tail text) IMMUTABLE
BEGIN ATOMIC
	SELECT * FROM jsonb_to_recordset(answer) i(name name, is_key boolean, head text, tail text);
END;

