-- Turning tables into shards
--
-- A table loses its own storage in the caller's transaction, and the workers commit before the function
-- returns.  So whenever it stops, the name leads to all of the rows: at worst the workers keep copies,
-- whose mark names the transaction that was rolled back.
--
-- A transaction that has used a worker would not see the new shards in its snapshot, and may have made types or
-- taken locks there.  So its shards are made through its own connections instead, and commit with it.

CREATE OR REPLACE FUNCTION _copy_to_shards(source regclass, sharded regclass) RETURNS bigint
AS 'MODULE_PATHNAME', 'join_opt_copy_to_shards' LANGUAGE C STRICT;

CREATE OR REPLACE FUNCTION _import_statistics(sharded regclass) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_import_statistics' LANGUAGE C STRICT;

CREATE OR REPLACE FUNCTION _import_own_statistics(sharded regclass) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_import_own_statistics' LANGUAGE C STRICT;

-- The tables that get shards of their own when this one is distributed: itself, or those beneath its range or list.
CREATE OR REPLACE FUNCTION _units(relation regclass) RETURNS SETOF regclass STABLE
BEGIN ATOMIC
	SELECT member FROM _downwards(relation) member JOIN pg_class ON oid = member
	WHERE CASE WHEN _is_sharded_parent(relation) THEN _is_sharded(member)
		WHEN EXISTS (SELECT FROM _shards() WHERE root = relation) THEN member = relation
		ELSE relkind = 'r' END;
END;

CREATE OR REPLACE FUNCTION _hash_family(sharded regclass) RETURNS oid STABLE
RETURN (SELECT opcfamily FROM pg_partitioned_table JOIN pg_opclass ON oid = partclass[0] WHERE partrelid = sharded);

-- Makes and fills new shards over the open connections.
CREATE OR REPLACE FUNCTION _fill_apart(source regclass, staged regclass, indexes jsonb, mark_suffix text, OUT moved bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	servers constant text[] := ARRAY(SELECT r.server FROM join_opt._routes(staged) r);
	storage constant text[] := join_opt._storage_of(source);
	finishing text[] := '{}'::text[];
	server text;
BEGIN
	FOREACH server IN ARRAY servers LOOP
		PERFORM join_opt._on_server(server, join_opt._script(join_opt._making_shards(source, staged, server, storage, mark_suffix)));
		finishing := finishing || join_opt._finishing(source, staged, server, staged::text, indexes);

		-- These commands are rehearsed, so that a missing role or function shows before the long copy.
		PERFORM join_opt._on_server(server, format('SAVEPOINT rehearsal; %s
			ROLLBACK TO rehearsal; RELEASE rehearsal', finishing[cardinality(finishing)]));
	END LOOP;

	moved := join_opt._copy_to_shards(source, staged);
	RAISE NOTICE 'copied % rows; building indexes and statistics', moved;
	PERFORM join_opt._on_servers(servers, finishing);
	PERFORM join_opt._import_statistics(staged);
END $$;

-- Does so in this transaction.  The rows are not frozen, so older snapshots would miss them.
CREATE OR REPLACE FUNCTION _fill_within(source regclass, staged regclass, indexes jsonb, mark_suffix text, OUT moved bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM join_opt._make_shards_within(source, staged, mark_suffix, current_user::regrole);
	moved := join_opt._copy_rows(source, staged);
	PERFORM join_opt._finish_shards_within(source, staged, indexes, current_user::regrole);
	PERFORM join_opt._import_own_statistics(staged);
	UPDATE join_opt.managed_tables SET is_rewritten = true WHERE relation = staged;
END $$;

-- Gives a unit new shards with its rows, and returns the table that stands in for it.
CREATE OR REPLACE FUNCTION _copy_unit(source regclass, key name, layout _placement[], model regclass, indexes jsonb,
	is_within boolean, OUT staged regclass, OUT moved bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	servers constant text[] := join_opt._servers_in(layout);
	mark_suffix text;
BEGIN
	staged := join_opt._stage(source, key, layout, indexes, servers);
	IF join_opt._hash_family(staged) <> join_opt._hash_family(model) THEN
		PERFORM join_opt._refuse(source, format('column "%s" does not hash like the key that it is colocated with', key),
			'Give the two columns the same type.', '42804');
	END IF;
	mark_suffix := format(', source %s, transaction %s', source::oid, join_opt._lasting_transaction_id());
	RAISE NOTICE 'copying % to % shards on %', source, cardinality(layout), array_to_string(servers, ', ')
		USING HINT = 'pg_stat_progress_copy counts the rows.';
	moved := CASE WHEN is_within THEN join_opt._fill_within(source, staged, indexes, mark_suffix)
		ELSE join_opt._fill_apart(source, staged, indexes, mark_suffix) END;
END $$;

-- A transaction that has only read must not fail for want of prepared transactions.
CREATE OR REPLACE FUNCTION _fills_within(servers text[]) RETURNS boolean
RETURN _has_written() OR (SELECT bool_or(_is_in_use(server))
	AND every(_on_server(server, 'SHOW max_prepared_transactions') <> '0') FROM unnest(servers) server);

-- The tables are locked, and have no obstacle.  Old shards may have indexes beyond those that the coordinator shows.
CREATE OR REPLACE FUNCTION _distribute(relations regclass[], keys name[], layout _placement[], colocate_with regclass,
	old_indexes jsonb DEFAULT '{}') RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	servers constant text[] := join_opt._servers_in(layout);
	committing constant text[] := array_fill('COMMIT'::text, ARRAY[cardinality(servers)]);
	role constant oid := current_user::regrole;
	members constant regclass[] := ARRAY(SELECT join_opt._downwards(unnest(relations)));
	foreign_keys constant join_opt.managed_foreign_keys[] :=
		ARRAY(SELECT fk FROM join_opt._foreign_keys() fk WHERE relation = ANY (members));
	is_within constant boolean := join_opt._fills_within(servers);
	units regclass[] := '{}'::regclass[];
	stand_ins regclass[] := '{}'::regclass[];
	parents join_opt.sharded_parents[];
	unit record;
	copied record;
	total bigint := 0;
BEGIN
	-- The search for obstacles has made types on the open connections, which new ones forget.
	PERFORM join_opt._open(unnest(servers)) WHERE is_within;
	PERFORM join_opt._on_server(server, join_opt._dropping(u.remote_table))
	FROM unnest(servers) server, join_opt._unused_tables(server) u
	WHERE u.source = ANY (members::oid[]::text[]) AND obstacle IS NULL;

	parents := ARRAY(SELECT (member, key, cardinality(layout))::join_opt.sharded_parents
		FROM unnest(relations, keys) t(relation, key), join_opt._downwards(relation) member
			JOIN pg_partitioned_table ON partrelid = member
		WHERE partstrat <> 'h' AND relation NOT IN (SELECT join_opt._units(relation)));
	FOR unit IN SELECT source, key, coalesce(old_indexes -> source::oid::text, join_opt._indexes_of(source)) AS indexes
		FROM unnest(relations, keys) t(relation, key), join_opt._units(relation) source
	LOOP
		copied := join_opt._copy_unit(unit.source, unit.key, layout, coalesce(join_opt._model(colocate_with), stand_ins[1]),
			unit.indexes, is_within);
		units := units || unit.source;
		stand_ins := stand_ins || copied.staged;
		total := total + copied.moved;
	END LOOP;

	-- A foreign key may lead to a replica that only this transaction's own connection can see, or lock.
	IF cardinality(foreign_keys) > 0 THEN
		PERFORM join_opt._on_servers(servers, committing);
		PERFORM join_opt._untie(source, role) FROM unnest(units) source;
	END IF;
	PERFORM join_opt._retire(members::oid[]);
	INSERT INTO join_opt.sharded_parents SELECT * FROM unnest(parents);
	INSERT INTO join_opt.managed_foreign_keys
	SELECT (jsonb_populate_record(fk, jsonb_build_object(
		'relation', coalesce(stand_ins[array_position(units, fk.relation)], fk.relation),
		'referenced', coalesce(stand_ins[array_position(units, fk.referenced)], fk.referenced)))).*
	FROM unnest(foreign_keys) fk;
	PERFORM join_opt._run(role, array_agg(shard), array_agg(join_opt._executing(join_opt._tying(fk, shard))))
	FROM join_opt.managed_foreign_keys fk JOIN join_opt._managed_shards() USING (relation) WHERE relation = ANY (stand_ins);

	-- Only an ordinary table can be copied a second time: we would keep our snapshots of old shards.
	IF old_indexes = '{}' THEN
		PERFORM join_opt._lock_out_readers(relations);
	END IF;
	EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', array_to_string(relations, ', '));
	PERFORM join_opt._unguarded(string_agg(format('ALTER TABLE %s DROP CONSTRAINT %I;', conrelid::regclass, conname), ''))
	FROM pg_constraint WHERE contype = 'f' AND conrelid = ANY (members) AND conparentid = 0;
	PERFORM join_opt._replace(source, staged), join_opt._declare_indexes(source, old_indexes -> source::oid::text)
	FROM unnest(units, stand_ins) u(source, staged);
	IF cardinality(foreign_keys) = 0 THEN
		PERFORM join_opt._on_servers(servers, committing);
	END IF;
	RETURN total;
END $$;

-- Writers wait from here on.  In mode EXCLUSIVE, readers go on until the tables are changed.
CREATE OR REPLACE FUNCTION _lock_sources(action text, relations regclass[], lock_mode text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	names constant text := array_to_string(relations, ', ');
BEGIN
	PERFORM join_opt._refuse_for(format('%s table %s', action, relation), ARRAY(SELECT join_opt._kind_obstacles(relation)))
	FROM unnest(relations) relation;
	EXECUTE format('LOCK TABLE %s IN %s MODE', names, lock_mode);

	-- The queries that follow see the catalogs as of their snapshot.
	IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
		PERFORM join_opt._raise('25000', format('cannot %s table %s: this transaction''s snapshot is older than the lock',
			action, names), 'Run it at isolation level READ COMMITTED.');
	ELSIF names <> array_to_string(relations, ', ') THEN
		PERFORM join_opt._raise('40001', format('cannot %s table %s: another session has replaced or renamed it',
			action, names), 'Try again.');
	END IF;
END $$;

CREATE OR REPLACE FUNCTION _require_distributable(relations regclass[], keys name[], layout _placement[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	action constant text := 'distribute table ' || array_to_string(relations, ', ');
	servers constant text[] := join_opt._servers_in(layout);
BEGIN
	PERFORM join_opt._open(server), join_opt._align_money(action, relation, server)
	FROM unnest(relations) relation, unnest(servers) server;
	PERFORM join_opt._refuse_for(action, join_opt._obstacles(relations, keys, servers));
END $$;

-- Whether a call with these arguments asks for what the table has.
CREATE OR REPLACE FUNCTION _is_laid_out(relation regclass, key name, shard_count integer, colocate_with regclass,
	servers text[]) RETURNS boolean
RETURN (SELECT _shard_key(relation) = key AND cardinality(layout) = coalesce(shard_count, cardinality(layout))
	AND CASE WHEN colocate_with IS NULL THEN _servers_in(layout) <@ _chosen_servers(servers)
		ELSE layout = _layout_of(_model(colocate_with)) END
	FROM _layout_of(_model(relation)) layout);

CREATE OR REPLACE FUNCTION _lock_and_distribute(relations regclass[], column_names text[], shard_count integer,
	colocate_with regclass, servers text[], lock_mode text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	keys name[];
	layout join_opt._placement[];
	sharded regclass;
BEGIN
	PERFORM join_opt._lock_sources('distribute', relations, lock_mode);
	keys := ARRAY(SELECT join_opt._find_column(relation, name) FROM unnest(relations, column_names) t(relation, name));
	layout := join_opt._layout(relations[1], shard_count, colocate_with, servers);

	SELECT relation INTO sharded FROM unnest(relations) relation
	WHERE relation IN (SELECT root FROM join_opt._shards()) OR join_opt._is_sharded_parent(relation);
	IF FOUND AND (SELECT every(join_opt._is_laid_out(relation, key, shard_count, colocate_with, servers) IS TRUE)
		FROM unnest(relations, keys) t(relation, key))
	THEN
		RAISE NOTICE '% is already distributed this way', array_to_string(relations, ', ');
		RETURN 0;
	ELSIF sharded IS NOT NULL THEN
		PERFORM join_opt._refuse(sharded, 'it is already sharded in another way', 'Use join_opt.redistribute_table().', '42809');
	END IF;

	PERFORM join_opt._refuse_for('distribute table ' || relation, ARRAY(SELECT join_opt._partition_obstacles(relation)))
	FROM unnest(relations) relation;
	PERFORM join_opt._require_distributable(relations, keys, layout);
	RETURN join_opt._distribute(relations, keys, layout, colocate_with);
END $$;

-- Letting readers go on means taking a stronger lock at the end, which deadlocks with a reader that
-- wants to write.  Its write must not be lost, so all that we can do is to give way and copy again.
CREATE OR REPLACE FUNCTION distribute_tables(relations regclass[], column_names text[], shard_count integer DEFAULT NULL,
	colocate_with regclass DEFAULT NULL, servers text[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM join_opt._require_arguments('distribute a table', relations, column_names);
	RETURN join_opt._lock_and_distribute(relations, column_names, shard_count, colocate_with, servers, 'EXCLUSIVE');
EXCEPTION WHEN deadlock_detected THEN
	RAISE NOTICE 'giving way to another transaction, and starting again'
		USING DETAIL = format('This time the readers of %s wait too.', array_to_string(relations, ', '));
	RETURN join_opt._lock_and_distribute(relations, column_names, shard_count, colocate_with, servers, 'ACCESS EXCLUSIVE');
END $$;

COMMENT ON FUNCTION distribute_tables IS 'shards tables alike, with the foreign keys between them';

CREATE OR REPLACE FUNCTION distribute_table(relation regclass, column_name text, shard_count integer DEFAULT NULL,
	colocate_with regclass DEFAULT NULL, servers text[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	RETURN join_opt.distribute_tables(ARRAY[relation], ARRAY[column_name], shard_count, colocate_with, servers);
END $$;

COMMENT ON FUNCTION distribute_table IS 'turns an ordinary table into hash shards on the workers';

