-- Keeping a copy of a small table on every worker
--
-- The coordinator's table stays the master.  Its statement triggers make the replicas' rows what its own are, in the
-- writer's transaction.  They send states and not changes, since a trigger's own writes can overtake a statement's.

CREATE OR REPLACE FUNCTION _follow_master() RETURNS trigger
AS 'MODULE_PATHNAME', 'join_opt_follow_master' LANGUAGE C;

-- A copy of the coordinator has another one, and so has a table that a dump has put back.
CREATE OR REPLACE FUNCTION _stamp(master regclass) RETURNS text
AS 'MODULE_PATHNAME', 'join_opt_stamp' LANGUAGE C STRICT;

-- Has the plans that read a table's replicas made again, and the transactions that are under way do without them.
CREATE OR REPLACE FUNCTION _announce_replicas(master regclass) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_announce_replicas' LANGUAGE C STRICT;

-- Runs a query of one value as the table's owner, since planning it can call the owner's functions.  The rows are its $1.
CREATE OR REPLACE FUNCTION _as_owner(relation regclass, query text, rows anyelement) RETURNS text
AS 'MODULE_PATHNAME', 'join_opt_as_owner' LANGUAGE C;

CREATE OR REPLACE FUNCTION _stored_columns(relation regclass) RETURNS name[] STABLE
RETURN ARRAY(SELECT attname FROM pg_attribute
	WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum);

-- A foreign table for the length of a call, by which we reach a worker or write to one of its tables.
CREATE OR REPLACE FUNCTION _scratch_table(model regclass, worker text, remote text) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	name constant text := format('%s.%I', (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = model),
		'join_opt_' || gen_random_uuid());
BEGIN
	PERFORM join_opt._unguarded(format('CREATE FOREIGN TABLE %s (%s) SERVER %I OPTIONS (schema_name %L, table_name %L)', name,
		(SELECT string_agg(format('%I %s', c ->> 'name', c ->> 'type'), ', ')
			FROM jsonb_array_elements(join_opt._column_shapes(model)) c WHERE c ->> 'generated' IS NULL),
		worker, (parse_ident(remote))[1], (parse_ident(remote))[2]));
	RETURN name;
END $$;

-- The rows go in bulk, and from worker to worker if the source is a shard.
CREATE OR REPLACE FUNCTION _copy_rows(source regclass, target regclass) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lc_monetary = 'C' SET join_opt.enabled = on AS $$
DECLARE
	copied bigint;
BEGIN
	PERFORM join_opt._use_default_monetary_locale();
	EXECUTE format('INSERT INTO %1$s (%2$s) SELECT %2$s FROM %3$s', target, join_opt._listed(join_opt._stored_columns(target)), source);
	GET DIAGNOSTICS copied = ROW_COUNT;
	RETURN copied;
END $$;

CREATE OR REPLACE FUNCTION _replica_obstacles(master regclass) RETURNS SETOF _obstacle STABLE
BEGIN ATOMIC
	SELECT cause, remedy, '0A000' FROM pg_class c, LATERAL (
		SELECT 'it needs a primary key that is not deferrable',
			_in_words('A replica finds its rows by that key. Add one.')
		WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = master AND contype = 'p' AND NOT condeferrable
			AND _column_names(master, conkey) <@ _stored_columns(master))
		UNION ALL SELECT 'it cannot have partitions, children or a parent', _in_words('Writes through those would miss the replicas.')
		WHERE relkind <> 'r' OR EXISTS (SELECT FROM pg_inherits WHERE master IN (inhrelid, inhparent))
		UNION ALL SELECT 'it cannot be unlogged', format('ALTER TABLE %s SET LOGGED;', master) WHERE relpersistence = 'u'
		UNION ALL SELECT 'it cannot be a typed table', format('ALTER TABLE %s NOT OF;', master) WHERE reloftype <> 0
		UNION ALL SELECT 'it cannot be in a subscription', _in_words('The subscription''s writes would miss the replicas.')
		WHERE master IN (SELECT srrelid FROM pg_subscription_rel)) obstacles(cause, remedy)
	WHERE c.oid = master;
END;

-- Makes a worker's replica, or makes it anew.  The shards there get their foreign keys to it back.
CREATE OR REPLACE FUNCTION _make_replica(master regclass, worker text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	t constant join_opt.managed_tables := (SELECT m FROM join_opt.managed_tables m WHERE relation = master);
	parts constant text[] := parse_ident(t.remote_table);
	role constant oid := current_user::regrole;
	own_handle regclass := (SELECT shard FROM join_opt._routes(master) WHERE server = worker);
	scratch constant regclass := join_opt._scratch_table(master, worker, t.remote_table);
	name text;
	copied bigint;
BEGIN
	IF own_handle IS NOT NULL THEN
		PERFORM join_opt._run(role, ARRAY[own_handle], ARRAY[format('IF to_regclass(%L) IS NOT NULL THEN %s END IF;', t.remote_table,
			join_opt._owning(master) || join_opt._untying(t.remote_table) || join_opt._executing(join_opt._dropping(t.remote_table)))]);
	ELSE
		SELECT candidate INTO name FROM generate_series(0, 9999) n, format('%s.%I',
			(SELECT relnamespace::regnamespace FROM pg_class WHERE oid = master), left(parts[2], -1) || '_' || n) candidate
		WHERE to_regclass(candidate) IS NULL LIMIT 1;
		PERFORM join_opt._unguarded(format('CREATE FOREIGN TABLE %s () SERVER %I OPTIONS (schema_name %L, table_name %L)',
			name, worker, parts[1], parts[2]));
		own_handle := name;
	END IF;
	INSERT INTO join_opt.replicas VALUES (master, own_handle, join_opt._stamp(master))
	ON CONFLICT (handle) DO UPDATE SET stamp = excluded.stamp;
	PERFORM join_opt._unguarded(concat(join_opt._sealing(master)));

	PERFORM join_opt._provide(master, worker, (role, own_handle));
	PERFORM join_opt._run(role, ARRAY[own_handle], ARRAY[join_opt._providing_schema(quote_ident(parts[1]))
		|| join_opt._executing(format('CREATE TABLE %s (%s); %s %s', t.remote_table, join_opt._column_definitions(master),
			join_opt._tuning(master, t.remote_table), join_opt._marking(t.remote_table, join_opt._owner_mark() || 'id ' || t.id)))
		|| join_opt._closing(ARRAY[t.remote_table])]);
	copied := join_opt._copy_rows(master, scratch);
	PERFORM join_opt._unguarded(format('DROP FOREIGN TABLE %s', scratch));
	PERFORM join_opt._run(role, ARRAY[own_handle], ARRAY[join_opt._executing(concat(
		join_opt._finishing(master, master, worker, t.remote_table, join_opt._indexes_of(master)),
		(SELECT string_agg(join_opt._tying(fk, shard), '') FROM join_opt.managed_foreign_keys fk
			JOIN join_opt._managed_shards() USING (relation) WHERE referenced = master AND server = worker)))]);
	PERFORM join_opt._announce_replicas(master);
	RETURN copied;
END $$;

-- The workers that lack a replica of the table which is known to be right.
CREATE OR REPLACE FUNCTION _lacking_replica(master regclass) RETURNS text[]
RETURN ARRAY(SELECT worker FROM unnest(_chosen_servers(NULL)) worker WHERE worker NOT IN (
	SELECT server FROM replicas JOIN _shards() ON shard = handle WHERE relation = master AND stamp = _stamp(master)));

-- Refuses servers that cannot take these tables.  It leaves no transaction open there that could hold up ours.
CREATE OR REPLACE FUNCTION _require_fit(action text, relations regclass[], servers text[], known _obstacle[] DEFAULT '{}')
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM join_opt._refuse_for(action, known || ARRAY(SELECT join_opt._server_obstacles(relations, servers)));
	PERFORM join_opt._align_money(action, relation, server) FROM unnest(relations) relation, unnest(servers) server;
	PERFORM join_opt._on_server(unnest(servers), 'ROLLBACK');
END $$;

CREATE OR REPLACE FUNCTION _master_triggers(master regclass) RETURNS SETOF pg_trigger STABLE
BEGIN ATOMIC
	SELECT * FROM pg_trigger WHERE tgrelid = master AND tgfoid = '_follow_master'::regproc;
END;

CREATE OR REPLACE FUNCTION _trigger_definitions() RETURNS TABLE (name text, event text, transitions text) IMMUTABLE
BEGIN ATOMIC
	VALUES ('join_opt_replica_write', 'BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE', ''),
		('join_opt_replica_insert', 'AFTER INSERT', 'REFERENCING NEW TABLE new_rows'),
		('join_opt_replica_update', 'AFTER UPDATE', 'REFERENCING OLD TABLE old_rows NEW TABLE new_rows'),
		('join_opt_replica_delete', 'AFTER DELETE', 'REFERENCING OLD TABLE old_rows'),
		('join_opt_replica_truncate', 'AFTER TRUNCATE', '');
END;

CREATE OR REPLACE FUNCTION replicate_table(relation regclass) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	class constant pg_class := (SELECT c FROM pg_class c WHERE oid = relation);
	servers text[];
	id uuid;
	copied bigint;
BEGIN
	PERFORM join_opt._require_arguments('replicate a table', ARRAY[relation], '{""}');
	PERFORM join_opt._lock_sources('replicate', ARRAY[relation], 'SHARE ROW EXCLUSIVE');
	servers := join_opt._lacking_replica(relation);
	IF join_opt._is_replicated(relation) AND servers = '{}' THEN
		RAISE NOTICE '% is already replicated', relation;
		RETURN 0;
	ELSIF servers = '{}' THEN
		PERFORM join_opt._raise('55000', format('cannot replicate table %s: there is no worker', relation),
			'Call join_opt.add_worker() or join_opt.connect_workers().');
	END IF;
	PERFORM join_opt._require_fit('replicate table ' || relation, ARRAY[relation], servers,
		ARRAY(SELECT join_opt._replica_obstacles(relation))
			|| ARRAY(SELECT obstacle FROM join_opt._unsteady_checks('{}', ARRAY[relation])));

	IF NOT join_opt._is_replicated(relation) THEN
		id := join_opt._manage(relation, format('%s.%I', class.relnamespace::regnamespace,
			join_opt._free_stem(class, servers, '_replica') || 's'));
		INSERT INTO join_opt.managed_indexes SELECT id, * FROM join_opt._indexes_in(join_opt._indexes_of(relation));
	END IF;
	PERFORM join_opt._unguarded(string_agg(format('CREATE OR REPLACE TRIGGER %1$I %2$s ON %3$s %4$s
		EXECUTE FUNCTION join_opt._follow_master(); ALTER TABLE %3$s ENABLE ALWAYS TRIGGER %1$I;',
		name, event, relation, transitions), '')) FROM join_opt._trigger_definitions();
	SELECT max(join_opt._make_replica(relation, server)) INTO copied FROM unnest(servers) server;
	RETURN copied;
END $$;

COMMENT ON FUNCTION replicate_table IS 'keeps a current copy of a small table on every worker';

CREATE OR REPLACE FUNCTION _unreplicate(master regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM join_opt._refuse_for('undistribute table ' || master, ARRAY(
		SELECT (format('foreign key "%s" of sharded table %s needs its replicas', name, relation),
			format('ALTER TABLE %s DROP CONSTRAINT %I; -- or undistribute that table first', relation, name),
			'2BP01')::join_opt._obstacle
		FROM join_opt.managed_foreign_keys WHERE referenced = master AND NOT is_inherited));
	PERFORM join_opt._unguarded(concat(
		(SELECT string_agg(format('DROP TRIGGER %I ON %s;', tgname, master), '') FROM join_opt._master_triggers(master)),
		(SELECT string_agg(format('DROP FOREIGN TABLE %s;', handle), '') FROM join_opt.replicas WHERE relation = master)));
	PERFORM join_opt._retire(ARRAY[master::oid]);
END $$;

-- The query yields a sum over a table's rows that is the same for equal ones.
CREATE OR REPLACE FUNCTION _digest_query(relation text) RETURNS text IMMUTABLE
RETURN format($query$
	SELECT concat(count(*), ' ', sum(('x' || left(md5(format('%%s', "join_opt row")), 16))::bit(64)::bigint))
	FROM ONLY %s "join_opt row"
$query$, relation);

-- The connection is open, and the master locked against writers.
CREATE OR REPLACE FUNCTION _replica_matches(master regclass, worker text, remote text) RETURNS boolean
RETURN _on_server(worker, _digest_query(remote)) = _as_owner(master, _digest_query(_name_of(master)), NULL::text);

-- A coordinator that takes over may hold an older state of a table than its replicas do.  The connection is open.
CREATE OR REPLACE FUNCTION _stamp_replicas(worker text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	r record;
BEGIN
	FOR r IN SELECT relation, handle, remote FROM join_opt.replicas JOIN join_opt._shards() ON shard = handle
		WHERE server = worker AND stamp <> join_opt._stamp(relation)
	LOOP
		EXECUTE format('LOCK TABLE %s IN SHARE MODE', r.relation);
		IF join_opt._replica_matches(r.relation, worker, r.remote) THEN
			UPDATE join_opt.replicas SET stamp = join_opt._stamp(relation) WHERE handle = r.handle;
			PERFORM join_opt._announce_replicas(r.relation);
		ELSE
			RAISE WARNING 'the replica of % on server "%" has other rows than the table', r.relation, worker
				USING HINT = format('Until join_opt.replicate_table(%L) makes it anew, the table cannot be written to.', r.relation);
		END IF;
	END LOOP;
END $$;

-- The condition that two rows have the same primary key, by the operators of its index.
CREATE OR REPLACE FUNCTION _same_key(master regclass, one text, other text) RETURNS text STABLE
BEGIN ATOMIC
	SELECT string_agg(format('%1$s.%3$I OPERATOR(%4$s.%5$s) %2$s.%3$I', one, other, attname, oprnamespace::regnamespace,
		oprname), ' AND ')
	FROM pg_index, generate_series(0, indnkeyatts - 1) n, pg_attribute, pg_opclass class, pg_amop, pg_operator o
	WHERE indrelid = master AND indisprimary AND (attrelid, attnum) = (master, indkey[n]) AND class.oid = indclass[n]
		AND (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3) AND o.oid = amopopr;
END;

CREATE OR REPLACE FUNCTION _primary_key(master regclass) RETURNS name[] STABLE
RETURN (SELECT _column_names(master, conkey) FROM pg_constraint WHERE conrelid = master AND contype = 'p');

CREATE OR REPLACE FUNCTION _setting(columns name[], source text) RETURNS text IMMUTABLE
RETURN (SELECT string_agg(format('%1$I = %2$s.%1$I', name, source), ', ') FROM unnest(columns) name);

-- The code that stores rows, given as the text of an array.  Either action fails with 40001 on a row that is newer
-- than the worker's snapshot, which an UPDATE or a DELETE would pass over.
CREATE OR REPLACE FUNCTION _storing(master regclass, replica text, rows text, overwrites boolean) RETURNS text STABLE
RETURN _executing(format('INSERT INTO %1$s (%2$s) SELECT %2$s FROM unnest(%3$L::%1$s[]) ON CONFLICT (%4$s) DO %5$s',
	replica, _listed(_stored_columns(master)), rows, _listed(_primary_key(master)),
	CASE WHEN overwrites THEN 'UPDATE SET ' || _setting(_stored_columns(master), 'excluded') ELSE 'NOTHING' END));

-- Brings the replicas up to date for some rows of a statement; any of the arrays may be NULL.  Old rows without
-- new ones were deleted, and with them were updated.  Those two are repeated as they happened, so that the
-- shards' foreign keys act.  Then the keys of the touched rows get what the master has for them now.
CREATE OR REPLACE FUNCTION _sync_replicas(master regclass, role oid, old_rows anyarray, new_rows anyarray, touched anyarray)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	replica constant text := (SELECT remote_table FROM join_opt.managed_tables WHERE relation = master);
	deleting constant text := format('DELETE FROM %1$s r USING unnest(%%L::%1$s[]) o WHERE %2$s',
		replace(replica, '%', '%%'), replace(join_opt._same_key(master, 'r', 'o'), '%', '%%'));
	code text := '';
	rows text;
BEGIN
	IF cardinality(old_rows) > 0 THEN
		-- A trigger's DELETE can overtake the UPDATE that fired it, whose keys must act first.
		code := join_opt._storing(master, replica, format('%s', old_rows), coalesce(cardinality(new_rows), 0) = 0)
			|| CASE WHEN cardinality(new_rows) > 0
			THEN format($code$
				DECLARE
					olds constant %1$s[] := %2$L;
					news constant %1$s[] := %3$L;
					o %1$s;
					n %1$s;
				BEGIN
					FOR i IN 1..cardinality(olds) LOOP
						o := olds[i];
						n := news[i];
						IF (%4$s) IS NOT TRUE THEN EXECUTE %5$L USING o, n; END IF;
					END LOOP;
				END; $code$, replica, old_rows, new_rows, join_opt._same_key(master, 'o', 'n'),
				format('UPDATE %s r SET %s WHERE %s', replica, join_opt._setting(join_opt._stored_columns(master), '($2)'),
					join_opt._same_key(master, 'r', '($1)')))
			ELSE join_opt._executing(format(deleting, old_rows)) END;
	END IF;

	IF cardinality(touched) > 0 THEN
		rows := join_opt._as_owner(master, format('SELECT array_agg(o.*::%1$s) FROM unnest($1) o
			WHERE NOT EXISTS (SELECT FROM ONLY %1$s m WHERE %2$s)', master, join_opt._same_key(master, 'm', 'o')), touched);
		code := code || CASE WHEN rows IS NULL THEN '' ELSE join_opt._executing(format(deleting, rows)) END;
		rows := join_opt._as_owner(master, format('SELECT array_agg(current ORDER BY place) FROM (
			SELECT DISTINCT ON (m.ctid) m.*::%1$s, place FROM generate_subscripts($1, 1) place
			JOIN ONLY %1$s m ON %2$s ORDER BY m.ctid, place) rows(current, place)',
			master, join_opt._same_key(master, 'm', '($1[place])')), touched);
		code := code || CASE WHEN rows IS NULL THEN '' ELSE join_opt._storing(master, replica, rows, true) END;
	END IF;
	PERFORM join_opt._run_everywhere(master, role, code);
END $$;

-- With the hook in utility.c at work, the shards that refer to the replicas have been emptied already.
CREATE OR REPLACE FUNCTION _truncate_replicas(master regclass, role oid, cascades boolean) RETURNS void
BEGIN ATOMIC
	SELECT _run_everywhere(master, role, _executing(format('TRUNCATE %s %s', remote_table, CASE WHEN cascades THEN 'CASCADE' END)))
	FROM managed_tables WHERE relation = master;
END;

