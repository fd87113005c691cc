-- Turning a table into shards
--
-- The old table is dropped in the caller's transaction, and the workers commit just before
-- the function returns.  So whenever it stops, the name leads to all of the rows: at worst
-- the workers keep copies, whose mark names the transaction that was rolled back.

CREATE OR REPLACE FUNCTION _copy_to_shards(source regclass, sharded regclass) RETURNS bigint
AS 'MODULE_PATHNAME', 'join_opt_copy_to_shards' LANGUAGE C STRICT;

CREATE OR REPLACE FUNCTION _import_statistics(sharded regclass) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_import_statistics' LANGUAGE C STRICT;

-- The start of the new tables' names: the first that is free here and on every worker.
CREATE OR REPLACE FUNCTION _free_stem(source pg_class, servers text[]) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	base text := source.relname;
	stem text;
	question text;
BEGIN
	WHILE octet_length(base) > 47 LOOP
		base := left(base, -1);
	END LOOP;
	FOR attempt IN 1..9999 LOOP
		stem := concat_ws('_', base, nullif(attempt, 1)) || '_shard';
		question := format($sql$
			SELECT EXISTS (SELECT FROM pg_class, pg_namespace n WHERE n.oid = relnamespace
				AND nspname = %L AND starts_with(relname, %L)) $sql$,
			(SELECT nspname FROM pg_namespace WHERE oid = source.relnamespace), stem);
		EXIT WHEN NOT join_opt._here(question)::boolean AND 'f' = ALL (
			join_opt._on_servers(servers, array_fill(question, ARRAY[cardinality(servers)])));
	END LOOP;
	RETURN stem;
END $$;

-- Makes the sharded table, which has a name of its own until it replaces the source.
CREATE OR REPLACE FUNCTION _create_here(source pg_class, key name, layout _placement[], stem text)
RETURNS regclass LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	schema constant name := (SELECT nspname FROM pg_namespace WHERE oid = source.relnamespace);
	sharded constant text := format('%I.%I', schema, stem || 's');
BEGIN
	EXECUTE format('CREATE TABLE %s (LIKE %s INCLUDING ALL EXCLUDING INDEXES EXCLUDING CONSTRAINTS
		EXCLUDING STATISTICS) PARTITION BY HASH (%I)', sharded, source.oid::regclass, key);
	EXECUTE format('ALTER TABLE %s OWNER TO %s', sharded, source.relowner::regrole);
	EXECUTE format('COMMENT ON TABLE %s IS %L', sharded, obj_description(source.oid, 'pg_class'));
	PERFORM join_opt._copy_grants(source.oid, sharded);
	EXECUTE join_opt._creating_foreign_tables(sharded, layout, stem);

	-- The checks come last, as a new partition would inherit a NOT VALID one as valid.
	EXECUTE join_opt._add_checks(source.oid, sharded);
	RETURN sharded;
END $$;

-- Makes a worker's shards, empty and open to nobody but their owner.
CREATE OR REPLACE FUNCTION _create_there(source pg_class, sharded regclass, worker text, mark text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	IF join_opt._on_server(worker,
		format('SELECT to_regnamespace(%L)', source.relnamespace::regnamespace)) IS NULL
	THEN
		PERFORM join_opt._on_server(worker, join_opt._creating_schema(source.relnamespace));
	END IF;
	PERFORM join_opt._on_server(worker, join_opt._creating_shards(source.oid, sharded, worker, sharded::text)
		|| join_opt._marking(sharded::text, mark));

	-- The worker's default privileges would let in users whom the table does not.
	PERFORM join_opt._on_server(worker, concat(join_opt._on_server(worker, join_opt._revoking_query(
		sharded::text || ARRAY(SELECT remote FROM join_opt._shards() WHERE root = sharded AND server = worker)))));
END $$;

-- Waits for the transactions that are reading a table, while we keep its writers out.  If one of them
-- comes to wait for us, we raise the error of that deadlock ourselves.  PostgreSQL would fail the
-- reader instead if it found us in the lock's queue, so this polls.
CREATE OR REPLACE FUNCTION _outwait_readers(source regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	deadline constant timestamptz := clock_timestamp() + nullif(current_setting('lock_timeout')::interval, '0');
	readers text[];
	pids integer[];
BEGIN
	LOOP
		-- Only the first look adds readers, or a busy table would never be free of them.
		SELECT array_agg(virtualtransaction), array_agg(pid) INTO readers, pids FROM pg_locks
		WHERE relation = source AND granted AND pid IS DISTINCT FROM pg_backend_pid()
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
			AND (readers IS NULL OR virtualtransaction = ANY (readers));
		EXIT WHEN readers IS NULL OR clock_timestamp() > deadline;

		IF pg_backend_pid() IN (
			WITH RECURSIVE awaited(pid) AS (
				SELECT unnest(pids) UNION SELECT unnest(pg_blocking_pids(pid)) FROM awaited)
			TABLE awaited)
		THEN
			RAISE 'a transaction that has read % is waiting for this one', source
				USING ERRCODE = 'deadlock_detected', HINT = 'Run it in a transaction of its own.';
		END IF;
		PERFORM pg_sleep(0.02);
	END LOOP;
END $$;

CREATE OR REPLACE FUNCTION _replace(source pg_class, sharded regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	owned record;
	afterwards text;
BEGIN
	-- Only an ordinary table can be copied a second time: we would keep our snapshots of old shards.
	IF source.relkind = 'r' THEN
		PERFORM join_opt._outwait_readers(source.oid);
	END IF;
	EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', source.oid::regclass);
	SELECT string_agg(format('%s; ALTER STATISTICS %s.%I OWNER TO %s;', pg_get_statisticsobjdef(oid),
		stxnamespace::regnamespace, stxname, stxowner::regrole), '')
	INTO afterwards FROM pg_statistic_ext WHERE stxrelid = source.oid;

	FOR owned IN
		SELECT s.oid::regclass AS sequence, s.relname, attname, attidentity <> '' AS is_identity,
			pg_get_serial_sequence(sharded::text, attname)::regclass AS successor
		FROM pg_depend JOIN pg_class s ON (s.tableoid, s.oid, s.relkind) = (classid, objid, 'S')
			JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
		WHERE (refclassid, refobjid) = (s.tableoid, source.oid) AND deptype IN ('a', 'i')
	LOOP
		IF NOT owned.is_identity THEN
			EXECUTE format('ALTER SEQUENCE %s OWNED BY %s.%I', owned.sequence, sharded, owned.attname);
			CONTINUE;
		END IF;
		EXECUTE format('SELECT setval(%L, last_value, is_called) FROM %s', owned.successor, owned.sequence);
		PERFORM join_opt._copy_grants(owned.sequence, owned.successor);
		afterwards := format('%sALTER SEQUENCE %s RENAME TO %I;', afterwards, owned.successor, owned.relname);
	END LOOP;

	EXECUTE format('DROP TABLE %s; ALTER TABLE %s RENAME TO %I; %s',
		source.oid::regclass, sharded, source.relname, afterwards);
END $$;

-- The source is locked.  Its indexes come from the caller, as they may be on a worker.
CREATE OR REPLACE FUNCTION _distribute(relation regclass, key pg_attribute, layout _placement[],
	colocate_with regclass, indexes jsonb) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	source constant pg_class := (SELECT c FROM pg_class c WHERE oid = relation);
	servers constant text[] := ARRAY(SELECT DISTINCT server FROM unnest(layout) ORDER BY 1);
	index_names constant name[] := ARRAY(SELECT relname FROM pg_index JOIN pg_class ON oid = indexrelid
		WHERE indrelid = relation);
	finishing text[] := '{}'::text[];
	sharded regclass;
	server text;
	money_remedy text;
	id uuid;
	mark text;
	moved bigint;
BEGIN
	PERFORM join_opt._check_table(relation, key);
	PERFORM join_opt._check_servers(relation, servers);

	FOREACH server IN ARRAY servers LOOP
		money_remedy := join_opt._money_remedy(relation, server);
		IF money_remedy IS NOT NULL THEN
			PERFORM join_opt._require_unused(relation, server);
			RAISE NOTICE 'server "%" prints money in another way, so its connections get our lc_monetary', server
				USING DETAIL = money_remedy;
			EXECUTE money_remedy;
			PERFORM join_opt._open(server);
		END IF;

		PERFORM join_opt._on_server(server, join_opt._dropping(u.remote_table))
		FROM join_opt._unused_tables(server) u WHERE u.source = relation::oid::text AND obstacle IS NULL;
	END LOOP;

	sharded := join_opt._create_here(source, key.attname, layout, join_opt._free_stem(source, servers));
	IF (SELECT count(DISTINCT opcfamily) FROM pg_partitioned_table JOIN pg_opclass ON oid = partclass[0]
		WHERE partrelid IN (sharded, colocate_with)) > 1
	THEN
		PERFORM join_opt._refuse(relation,
			format('column "%s" does not hash like the key of %s', key.attname, colocate_with),
			'Give the two columns the same type.', 'datatype_mismatch');
	END IF;

	id := join_opt._manage(sharded, sharded::text);
	INSERT INTO join_opt.managed_indexes SELECT id, * FROM join_opt._indexes_in(indexes);
	mark := format('%sid %s, source %s, transaction %s', join_opt._owner_mark(), id, source.oid,
		join_opt._lasting_transaction_id());

	FOREACH server IN ARRAY servers LOOP
		PERFORM join_opt._create_there(source, sharded, server, mark);
		finishing := finishing || join_opt._finishing(relation, sharded, server, sharded::text, indexes);

		-- These commands are rehearsed, so that a missing role or function shows before the long copy.
		PERFORM join_opt._on_server(server, format('SAVEPOINT rehearsal; %s
			ROLLBACK TO rehearsal; RELEASE rehearsal', finishing[cardinality(finishing)]));
	END LOOP;

	RAISE NOTICE 'copying % to % shards on %', relation, cardinality(layout), array_to_string(servers, ', ')
		USING HINT = 'pg_stat_progress_copy counts the rows.';
	moved := join_opt._copy_to_shards(relation, sharded);
	RAISE NOTICE 'copied % rows; building indexes and statistics', moved;
	PERFORM join_opt._on_servers(servers, finishing);
	PERFORM join_opt._import_statistics(sharded);
	PERFORM join_opt._replace(source, sharded);

	-- The indexes of hand-made shards have names that are those of one shard.
	PERFORM join_opt._unguarded(concat(string_agg(join_opt._declaring_index(sharded,
			CASE WHEN name = ANY (index_names) THEN name END, head, tail), '' ORDER BY name <> ALL (index_names))))
	FROM join_opt._indexes_in(indexes);
	PERFORM join_opt._on_servers(servers, array_fill('COMMIT'::text, ARRAY[cardinality(servers)]));
	RETURN moved;
END $$;

-- Writers wait from here on.  In mode EXCLUSIVE, readers go on until the table is replaced.
CREATE OR REPLACE FUNCTION _lock_source(relation regclass, column_name text, lock_mode text)
RETURNS pg_attribute LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	source constant pg_class := (SELECT c FROM pg_class c WHERE oid = relation);
BEGIN
	PERFORM join_opt._require_superuser('distribute a table');
	IF source.oid IS NULL OR column_name IS NULL THEN
		RAISE 'a table and one of its columns are required' USING ERRCODE = 'null_value_not_allowed';
	END IF;
	IF source.relkind NOT IN ('r', 'p') OR source.relpersistence = 't' OR source.oid < 16384
		OR source.reloftype <> 0 OR EXISTS (SELECT FROM pg_inherits
			WHERE inhrelid = relation OR inhparent = relation AND source.relkind = 'r')
	THEN
		PERFORM join_opt._refuse(relation, 'it is not an ordinary table',
			'Views, partitions, and temporary, foreign, typed or inherited tables are not supported.',
			'wrong_object_type');
	END IF;

	EXECUTE format('LOCK TABLE %s IN %s MODE', relation, lock_mode);

	-- The queries that follow see the catalogs as of their snapshot.
	IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
		PERFORM join_opt._refuse(relation, 'this transaction''s snapshot is older than the lock',
			'Run it at isolation level READ COMMITTED.', 'invalid_transaction_state');
	ELSIF NOT EXISTS (SELECT FROM pg_class WHERE (oid, relname, relnamespace)
		= (relation, source.relname, source.relnamespace))
	THEN
		PERFORM join_opt._refuse(relation, 'another session has replaced or renamed it', 'Try again.',
			'serialization_failure');
	END IF;
	RETURN join_opt._find_column(relation, column_name);
END $$;

CREATE OR REPLACE FUNCTION _lock_and_distribute(relation regclass, column_name text, shard_count integer,
	colocate_with regclass, servers text[], lock_mode text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	name constant text := relation;
	key constant pg_attribute := join_opt._lock_source(relation, column_name, lock_mode);
	layout constant join_opt._placement[] :=
		join_opt._layout(relation, shard_count, colocate_with, servers);
BEGIN
	IF EXISTS (SELECT FROM join_opt._shards() WHERE root = relation) THEN
		IF join_opt._hash_column(relation) = key.attnum
			AND lower(join_opt._colocated_layout(relation, relation)::text) = lower(layout::text)
		THEN
			RAISE NOTICE '% is already distributed this way', relation;
			RETURN 0;
		END IF;
		PERFORM join_opt._refuse(relation, 'it is already sharded in another way',
			'Use join_opt.redistribute_table().', 'wrong_object_type');
	ELSIF EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = relation) THEN
		PERFORM join_opt._refuse(relation, 'it is partitioned',
			'Copy its rows into an ordinary table, and distribute that.', 'wrong_object_type');
	END IF;

	RETURN join_opt._distribute(relation, key, layout, colocate_with,
		join_opt._here(join_opt._index_query(name))::jsonb);
END $$;

-- Letting readers go on means taking a stronger lock at the end, which deadlocks with a reader that
-- wants to write.  Its write must not be lost, so all that we can do is to give way and copy again.
CREATE OR REPLACE FUNCTION distribute_table(relation regclass, column_name text, shard_count integer DEFAULT NULL,
	colocate_with regclass DEFAULT NULL, servers text[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	RETURN join_opt._lock_and_distribute(relation, column_name, shard_count, colocate_with, servers,
		'EXCLUSIVE');
EXCEPTION WHEN deadlock_detected THEN
	RAISE NOTICE 'giving way to another transaction, and starting again'
		USING DETAIL = format('This time the readers of %s wait too.', relation);
	RETURN join_opt._lock_and_distribute(relation, column_name, shard_count, colocate_with, servers,
		'ACCESS EXCLUSIVE');
END $$;

COMMENT ON FUNCTION distribute_table IS 'turns an ordinary table into hash shards on the workers';

