-- Internal: giving a table shards, or other shards, while it stays the table that it is
--
-- It keeps its OID, and with it its views, triggers, policies, grants and row type.  See src/managed/in_place.c.

-- Drops the table's storage or its partition key, and gives it the model's key.  It must have no partitions.
CREATE OR REPLACE FUNCTION _partition_like(relation regclass, model regclass) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_partition_like' LANGUAGE C STRICT;

-- Copies a sharded table's rows into a heap with the same physical columns.
CREATE OR REPLACE FUNCTION _gather(sharded regclass) RETURNS regclass
AS 'MODULE_PATHNAME', 'join_opt_gather' LANGUAGE C STRICT;

-- Makes a partitioned table without partitions an ordinary one, whose storage is that heap's.
CREATE OR REPLACE FUNCTION _take_heap(relation regclass, heap regclass) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_take_heap' LANGUAGE C STRICT;

CREATE OR REPLACE FUNCTION _move_shard(shard regclass, server text) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_move_shard' LANGUAGE C STRICT;

-- A column keeps its statistics if it keeps its name and its type.
CREATE OR REPLACE FUNCTION _move_statistics(source regclass, target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	DELETE FROM pg_statistic WHERE starelid = target;
	UPDATE pg_statistic SET starelid = target, staattnum = new_column.attnum
	FROM pg_attribute old_column JOIN pg_attribute new_column USING (attname, atttypid, attcollation)
	WHERE (starelid, staattnum) = (source, old_column.attnum) AND (old_column.attrelid, new_column.attrelid) = (source, target);
	UPDATE pg_class c SET (relpages, reltuples) = (SELECT relpages, reltuples FROM pg_class WHERE oid = source)
	WHERE c.oid = target;
END $$;

-- PostgreSQL calls a unique index invalid unless each partition has one.  pg_dump restores it so, too.
CREATE OR REPLACE FUNCTION _set_keys_valid(relations regclass[], is_valid boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	UPDATE pg_index SET indisvalid = is_valid WHERE indrelid = ANY (relations) AND indisunique AND indisvalid <> is_valid;
END $$;

-- Detaches a table's shards, for a command that PostgreSQL refuses over foreign partitions.  _seat() takes the result.
CREATE OR REPLACE FUNCTION _lift(sharded regclass) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	lifted constant jsonb := (SELECT jsonb_agg(jsonb_build_object('shard', inhrelid, 'bound', join_opt._bound(inhrelid))
		ORDER BY inhrelid) FROM pg_inherits WHERE inhparent = sharded);
BEGIN
	PERFORM join_opt._unguarded(string_agg(format('ALTER TABLE %s DETACH PARTITION %s;', sharded, inhrelid::regclass), ''))
	FROM pg_inherits WHERE inhparent = sharded;
	PERFORM join_opt._set_keys_valid(ARRAY[sharded], true);
	RETURN lifted;
END $$;

-- Makes lifted shards anew as partitions of a table, so that they have its columns, checks and triggers.
CREATE OR REPLACE FUNCTION _seat(sharded regclass, lifted jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	keys constant oid[] := ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = sharded AND indisunique);
	former record;
BEGIN
	-- A table with a unique index takes no foreign partition.
	UPDATE pg_index SET indisunique = false WHERE indexrelid = ANY (keys);
	FOR former IN
		SELECT shard, join_opt._name_of(shard) AS name, bound, srvname,
			(SELECT string_agg(format('%I %L', option_name, option_value), ', ') FROM pg_options_to_table(ftoptions)) AS options
		FROM jsonb_to_recordset(lifted) l(shard oid, bound text) JOIN pg_foreign_table ON ftrelid = shard
			JOIN pg_foreign_server s ON s.oid = ftserver ORDER BY shard
	LOOP
		PERFORM join_opt._unguarded(format('ALTER TABLE %1$s RENAME TO join_opt_%2$s;
			CREATE FOREIGN TABLE %1$s PARTITION OF %3$s %4$s SERVER %5$I OPTIONS (%6$s)',
			former.name, former.shard, sharded, former.bound, former.srvname, former.options));

		-- A new partition inherits a NOT VALID check as valid, and the planner would believe it.
		UPDATE pg_constraint SET convalidated = false WHERE conrelid = former.name::regclass
			AND conname IN (SELECT conname FROM pg_constraint WHERE conrelid = sharded AND NOT convalidated);
		PERFORM join_opt._move_statistics(former.shard, former.name::regclass);
		PERFORM join_opt._unguarded(format('DROP FOREIGN TABLE %s', former.shard::regclass));
	END LOOP;
	UPDATE pg_index SET indisunique = true WHERE indexrelid = ANY (keys);
	PERFORM join_opt._set_keys_valid(ARRAY(SELECT join_opt._upwards(sharded)), false);
	PERFORM join_opt._unguarded(concat(join_opt._sealing(sharded)));
	PERFORM join_opt._add_loaders(sharded);
END $$;

CREATE OR REPLACE FUNCTION _drop_partitions(relation regclass) RETURNS void
BEGIN ATOMIC
	SELECT _unguarded(string_agg(format('DROP %s TABLE %s;', CASE relkind WHEN 'f' THEN 'FOREIGN' END, _name_of(oid)), ''))
	FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = relation;
END;

-- The start of the new tables' names: the first that is free here and on each of these workers.
CREATE OR REPLACE FUNCTION _free_stem(source pg_class, servers text[], suffix text DEFAULT '_shard') RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	base text := source.relname;
	stem text;
	question text;
BEGIN
	WHILE octet_length(base) > 53 - length(suffix) LOOP
		base := left(base, -1);
	END LOOP;
	FOR attempt IN 1..9999 LOOP
		stem := concat_ws('_', base, nullif(attempt, 1)) || suffix;
		question := format($sql$
			SELECT EXISTS (SELECT FROM pg_class, pg_namespace n WHERE n.oid = relnamespace
				AND nspname = %L AND starts_with(relname, %L)) $sql$,
			(SELECT nspname FROM pg_namespace WHERE oid = source.relnamespace), stem);
		CONTINUE WHEN format('%s.%I', source.relnamespace::regnamespace, stem || 's')
			IN (SELECT remote_table FROM join_opt.leftover_shards UNION ALL SELECT remote_table FROM join_opt.managed_tables);
		EXIT WHEN NOT join_opt._here(question)::boolean AND 'f' = ALL (
			join_opt._on_servers(servers, array_fill(question, ARRAY[cardinality(servers)])));
	END LOOP;
	RETURN stem;
END $$;

-- Makes a managed table that stands in for the source while its shards are made and filled.  Its name stays
-- that of the table which holds them on each worker.
CREATE OR REPLACE FUNCTION _stage(source regclass, key name, layout _placement[], indexes jsonb, asked text[])
RETURNS regclass LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	class constant pg_class := (SELECT c FROM pg_class c WHERE oid = source);
	stem constant text := join_opt._free_stem(class, asked);
	staged constant text := format('%s.%I', class.relnamespace::regnamespace, stem || 's');
	id uuid;
BEGIN
	PERFORM join_opt._unguarded(format('CREATE TABLE %1$s (LIKE %2$s INCLUDING GENERATED INCLUDING DEFAULTS) PARTITION BY HASH (%3$I);
		ALTER TABLE %1$s OWNER TO %4$s', staged, source, key, class.relowner::regrole));
	PERFORM join_opt._unguarded(join_opt._creating_foreign_tables(staged::regclass, layout, stem));
	id := join_opt._manage(staged::regclass, staged);
	INSERT INTO join_opt.managed_indexes SELECT id, * FROM join_opt._indexes_in(indexes);
	RETURN staged;
END $$;

-- How a table is stored, as _storage_query() says it.  Only the workers know it of a sharded one, and they must agree.
CREATE OR REPLACE FUNCTION _storage_of(source regclass) RETURNS text[]
RETURN coalesce((SELECT min(answer) FROM unnest((
			SELECT _in_transaction(current_user::regrole, array_agg(shard), array_agg(_storage_query(remotes[1])), false)
			FROM _routes(source))) answer
		HAVING count(DISTINCT answer) = 1),
	_here(_storage_query(source::text)))::text[];

-- The code that makes a worker's shards, empty and open to nobody but their owner.
CREATE OR REPLACE FUNCTION _making_shards(source regclass, staged regclass, worker text, storage text[], mark_suffix text)
RETURNS text
BEGIN ATOMIC
	SELECT _providing_schema(quote_ident((parse_ident(remote_table))[1]))
		|| _executing(_creating_shards(source, staged, worker, remote_table, storage)
			|| _marking(remote_table, concat(_owner_mark(), 'id ', id, mark_suffix)))
		|| _closing(remote_table || remotes)
	FROM managed_tables, _routes(staged) WHERE relation = staged AND server = worker;
END;

-- Makes the shards, empty, in the role's own transaction on the workers.
CREATE OR REPLACE FUNCTION _make_shards_within(source regclass, staged regclass, mark_suffix text, role oid) RETURNS void
BEGIN ATOMIC
	SELECT _provide(source, server, (role, shard)) FROM _routes(staged);
	WITH stored AS MATERIALIZED (SELECT _storage_of(source) AS storage)
	SELECT _run(role, array_agg(shard), array_agg(_making_shards(source, staged, server, storage, mark_suffix)))
	FROM stored, _routes(staged);
END;

CREATE OR REPLACE FUNCTION _finish_shards_within(source regclass, staged regclass, indexes jsonb, role oid) RETURNS void
BEGIN ATOMIC
	SELECT _run(role, array_agg(shard), array_agg(_executing(_finishing(source, staged, server, staged::text, indexes))))
	FROM _routes(staged);
END;

-- Gives the source the shards of the table that stood in for it.  Any shards that it had are left over.
CREATE OR REPLACE FUNCTION _replace(source regclass, staged regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	-- Before version 17 a partitioned table can have none.  The shards do.
	PERFORM join_opt._unguarded(string_agg(format('ALTER TABLE %s DROP CONSTRAINT %I;', source, conname), ''))
	FROM pg_constraint WHERE conrelid = source AND contype = 'x' AND conparentid = 0;
	PERFORM join_opt._drop_partitions(source);
	PERFORM join_opt._partition_like(source, staged);
	UPDATE join_opt.managed_tables SET relation = source WHERE relation = staged;
	UPDATE join_opt.managed_foreign_keys SET relation = source WHERE relation = staged;
	UPDATE join_opt.managed_foreign_keys SET referenced = source WHERE referenced = staged;
	PERFORM join_opt._seat(source, join_opt._lift(staged));
	PERFORM join_opt._move_statistics(staged, source);
	PERFORM join_opt._unguarded(format('DROP TABLE %s', staged));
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

-- Takes the lock that lets us change tables under their readers, without becoming the cause of their deadlock.
CREATE OR REPLACE FUNCTION _lock_out_readers(relations regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM join_opt._outwait_readers(unnest(relations));
	EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', array_to_string(relations, ', '));
END $$;

