-- Internal: the commands that a difference of shapes does not cover; see src/managed/utility.c and concurrently.c

-- Takes a lock without standing in its queue for long, where we would hold up all who come after us.
CREATE OR REPLACE FUNCTION _lock_patiently(relation regclass, lock_mode text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	own_limit constant text := current_setting('lock_timeout');
	deadline constant timestamptz := clock_timestamp() + nullif(own_limit::interval, '0');
BEGIN
	LOOP
		BEGIN
			SET LOCAL lock_timeout = '100ms';
			EXECUTE format('LOCK TABLE %s IN %s MODE', relation, lock_mode);
			PERFORM set_config('lock_timeout', own_limit, true);
			RETURN;
		EXCEPTION WHEN lock_not_available THEN
			IF clock_timestamp() > deadline THEN
				RAISE;
			END IF;
			PERFORM pg_sleep(0.4);
		END;
	END LOOP;
END $$;

-- The indexes that a rehearsal of CREATE INDEX has added, and what the workers need for them.
CREATE OR REPLACE FUNCTION _planned_indexes(state jsonb) RETURNS jsonb
BEGIN ATOMIC
	SELECT _refuse_for('build the index', ARRAY(SELECT obstacle
		FROM _zoned_functions(ARRAY(SELECT jsonb_object_keys(state -> 'shapes')::oid::regclass))));
	SELECT coalesce(jsonb_agg(jsonb_build_object('relation', relation::oid, 'server', server, 'remote', remote,
		'head', head, 'tail', tail, 'providing', _providing(ARRAY[relation], server),
		'name', left((parse_ident(remote))[2], 40)::name || '_cc_' || left(gen_random_uuid()::text, 8))), '[]')
	FROM jsonb_each(state -> 'shapes') JOIN _managed_shards() ON relation = key::oid,
		_indexes_beyond(jsonb_build_object('indexes', _indexes_of(relation)), value);
END;

CREATE OR REPLACE FUNCTION _build_concurrently(planned jsonb, role oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	relations constant regclass[] := ARRAY(SELECT DISTINCT (i ->> 'relation')::oid FROM jsonb_array_elements(planned) i);
	acting constant oid := (SELECT join_opt._acting_role(oid, role, relowner) FROM pg_class WHERE oid = relations[1]);
	servers text[];
	preparing text[];
	building text[];
	dropping text[];
BEGIN
	SELECT array_agg(server), array_agg(join_opt._script(providing)),
		array_agg(format('%s CONCURRENTLY %I ON %s%s', left(head, -length(' ON ')), name, remote, tail)),
		array_agg(format('DROP INDEX CONCURRENTLY IF EXISTS %I.%I', (parse_ident(remote))[1], name))
	INTO servers, preparing, building, dropping
	FROM jsonb_to_recordset(planned) i(server text, remote text, head text, tail text, providing text, name text);

	-- The builds would wait for the snapshots that the check has taken.
	PERFORM join_opt._require_unused('build an index concurrently', server) FROM (SELECT DISTINCT unnest(servers)) s(server);
	PERFORM join_opt._require_owned(relation, acting) FROM unnest(relations) relation;
	PERFORM join_opt._restart(acting, array_agg(shard)) FROM unnest(relations) relation, join_opt._routes(relation);
	BEGIN
		PERFORM join_opt._outside_transaction(acting, servers || servers, preparing || building);
	EXCEPTION WHEN OTHERS OR query_canceled THEN
		PERFORM join_opt._outside_transaction(acting, servers, dropping);
		RAISE;
	END;
END $$;

-- It is postgres_fdw that decides whether a role may connect at all.  SHOW takes no snapshot.
CREATE OR REPLACE FUNCTION _require_access(role oid, shards regclass[]) RETURNS text[]
RETURN _in_transaction(role, shards, ARRAY(SELECT 'SHOW port' FROM unnest(shards)), false);

-- Runs VACUUM or ANALYZE, with its options, on the shards of those of these tables that the role may maintain.
CREATE OR REPLACE FUNCTION _maintain(tables oid[], command text, analyzes boolean, role oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	w record;
BEGIN
	FOR w IN
		WITH chosen AS MATERIALIZED (
			SELECT relation, join_opt._acting_role(relation, role, relowner) AS acting
			FROM join_opt.managed_tables JOIN pg_class ON oid = relation WHERE relation = ANY (tables)),
		work AS (
			SELECT acting, server, min(shard::oid)::regclass AS shard, command || ' ' || string_agg(remote, ', ') AS statement
			FROM chosen JOIN join_opt._managed_shards() USING (relation) GROUP BY acting, server)
		SELECT acting, array_agg(server) AS servers, array_agg(shard) AS shards, array_agg(statement) AS statements,
			ARRAY(SELECT relation FROM chosen WHERE chosen.acting = work.acting) AS relations
		FROM work GROUP BY acting
	LOOP
		IF starts_with(command, 'ANALYZE') THEN
			PERFORM join_opt._in_transaction(w.acting, w.shards, w.statements, false);
			CONTINUE;
		END IF;

		PERFORM join_opt._require_access(w.acting, w.shards);
		PERFORM join_opt._outside_transaction(w.acting, w.servers, w.statements);
		PERFORM join_opt._import_statistics(relation) FROM unnest(w.relations) relation WHERE analyzes AND join_opt._is_sharded(relation);
	END LOOP;
END $$;

-- Rebuilds the indexes of these tables' shards: all of them for index 0, or else those that are like that one.
CREATE OR REPLACE FUNCTION _reindex(tables oid[], index oid, is_concurrent boolean, role oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	t record;
BEGIN
	FOR t IN SELECT relation, join_opt._acting_role(relation, role, relowner) AS acting
		FROM join_opt.managed_tables JOIN pg_class ON oid = relation WHERE relation = ANY (tables) ORDER BY relation
	LOOP
		PERFORM join_opt._require_access(t.acting, array_agg(shard)) FROM join_opt._routes(t.relation);
		PERFORM join_opt._open(server, t.acting) FROM join_opt._routes(t.relation) WHERE index <> 0;
		PERFORM join_opt._outside_transaction(t.acting, array_agg(server),
			array_agg(concat_ws(' ', 'REINDEX', kind, CASE WHEN is_concurrent THEN 'CONCURRENTLY' END, target)))
		FROM join_opt._managed_shards(), LATERAL (
			SELECT 'TABLE', remote WHERE index = 0
			UNION ALL
			SELECT 'INDEX', format('%I.%I', (parse_ident(remote))[1], unnest(join_opt._on_server(server,
				$sql$SELECT array_agg(i ->> 'name') FROM $sql$ || join_opt._matching_indexes(remote, head, tail))::text[]))
			FROM pg_index JOIN pg_class ON oid = indexrelid, join_opt._indexes_in(join_opt._indexes_of(indrelid))
			WHERE indexrelid = index AND name = relname) targets(kind, target)
		WHERE relation = t.relation;
	END LOOP;
END $$;

CREATE OR REPLACE FUNCTION _alter_each_shard(managed regclass, action text, role oid) RETURNS void
BEGIN ATOMIC
	SELECT _run(role, array_agg(shard), array_agg(_owning(managed)
		|| (SELECT string_agg(_altering(remote, ARRAY[action]), '') FROM unnest(remotes) remote)))
	FROM _routes(managed);
END;

-- Runs an action of ALTER TABLE from src/managed/storage.c on each shard.  A change of logging rewrites them.
CREATE OR REPLACE FUNCTION _alter_storage(sharded regclass, action text, role oid) RETURNS void
BEGIN ATOMIC
	SELECT _alter_each_shard(sharded, action, _acting_role(sharded, role, relowner)) FROM pg_class WHERE oid = sharded;
	UPDATE managed_tables SET is_rewritten = true WHERE relation = sharded AND action LIKE '%LOGGED';
END;

-- Runs ENABLE or DISABLE TRIGGER ALL on the workers of those of these tables whose foreign keys are enforced there.
CREATE OR REPLACE FUNCTION _switch_key_triggers(tables oid[], action text, role oid) RETURNS void
BEGIN ATOMIC
	SELECT CASE WHEN rolsuper THEN _alter_each_shard(relation, action, role)::text
		ELSE _raise('42501', format('permission denied: the foreign keys of %s are enforced by system triggers', relation),
			'Name the triggers, or use TRIGGER USER.')::text END
	FROM managed_tables t, pg_roles
	WHERE relation = ANY (tables) AND oid = role
		AND EXISTS (SELECT FROM managed_foreign_keys fk WHERE t.relation IN (fk.relation, referenced))
	ORDER BY relation;
END;

-- The sharded tables that a TRUNCATE must empty too, by their foreign keys.
CREATE OR REPLACE FUNCTION _also_truncated(tables oid[], cascades boolean) RETURNS SETOF oid
BEGIN ATOMIC
	WITH RECURSIVE named AS (SELECT _downwards(unnest(tables)) AS member),
	keys AS MATERIALIZED (SELECT relation, referenced FROM _foreign_keys()),
	emptied(member) AS (
		TABLE named UNION SELECT below FROM emptied JOIN keys ON referenced = member, _downwards(relation) below WHERE cascades)
	SELECT DISTINCT relation::oid FROM managed_foreign_keys
	WHERE referenced IN (TABLE emptied) AND relation NOT IN (TABLE named) AND _is_sharded(relation);
END;

CREATE OR REPLACE FUNCTION _after_truncate(tables oid[], role oid) RETURNS void
BEGIN ATOMIC
	SELECT _require_owned(member, role) FROM (SELECT DISTINCT _downwards(unnest(tables))) m(member) WHERE _is_sharded(member);
END;

-- The code that notes a key's mode, or that of all, for src/write/deferrable.c.  Like the mode, the note goes with a rollback.
CREATE OR REPLACE FUNCTION _noting_mode(key text, mode text) RETURNS text IMMUTABLE
RETURN format($code$PERFORM set_config('join_opt_change.deferred', (%s jsonb_build_object(%s, %L::boolean))::text, true); $code$,
	CASE WHEN key IS NOT NULL THEN $$coalesce(nullif(current_setting('join_opt_change.deferred', true), ''), '{}')::jsonb ||$$ END,
	coalesce(key, '''all'''), mode = 'DEFERRED');

-- Repeats SET CONSTRAINTS on the workers of the tables that the role may write to.  NULL stands for ALL.
CREATE OR REPLACE FUNCTION _set_constraints(names name[], mode text, role oid) RETURNS void
BEGIN ATOMIC
	WITH deferrable_ones AS (
		SELECT relation, name, NULL AS head, NULL AS tail FROM managed_foreign_keys WHERE is_deferrable OR names IS NOT NULL
		UNION ALL
		SELECT relation, name, head, tail FROM managed_tables JOIN managed_indexes ON table_id = id
		WHERE 'DEFERRABLE' = ANY (_tokens(tail))),
	codes AS (
		SELECT min(shard::oid)::regclass AS shard, string_agg(DISTINCT CASE
			WHEN names IS NULL THEN _executing('SET CONSTRAINTS ALL ' || mode) || _noting_mode(NULL, mode)
			WHEN head IS NULL THEN _executing(format('SET CONSTRAINTS %I.%I %s', schema, name, mode))
			ELSE format($code$FOR found_name IN SELECT i ->> 'name' FROM %s LOOP
				EXECUTE format('SET CONSTRAINTS %%I.%%I %s', %L, found_name); %s END LOOP; $code$,
				_matching_indexes(remote, head, tail), mode, schema, _noting_mode(format('%L || found_name', schema || '.'), mode)) END, '') AS code
		FROM deferrable_ones JOIN _managed_shards() USING (relation), LATERAL (SELECT (parse_ident(remote))[1]) s(schema)
		WHERE coalesce(name = ANY (names), true) AND EXISTS (SELECT FROM _upwards(relation) named
			WHERE has_table_privilege(role, named, 'DELETE') OR has_any_column_privilege(role, named, 'INSERT, UPDATE'))
		GROUP BY server)
	SELECT _in_transaction(role, array_agg(shard), array_agg(_script(code)), false) FROM codes;
END;

