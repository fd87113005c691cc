-- Internal: what distribute_table() finds out before it changes anything

CREATE OR REPLACE FUNCTION _refuse(relation regclass, cause text, hint text,
	code text DEFAULT 'feature_not_supported') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	RAISE 'cannot distribute table %: %', relation, cause USING HINT = hint, ERRCODE = code;
END $$;

-- Takes the name as it is stored, or as it would be typed in SQL.
CREATE OR REPLACE FUNCTION _find_column(relation regclass, typed text) RETURNS pg_attribute
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	spellings text[] := ARRAY[typed];
	result pg_attribute;
BEGIN
	BEGIN
		spellings := spellings || array_to_string(parse_ident(typed), '.');
	EXCEPTION WHEN invalid_parameter_value THEN
		spellings := spellings || btrim(typed);
	END;
	SELECT * INTO result FROM pg_attribute
	WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND attname = ANY (spellings)
	ORDER BY attname <> typed LIMIT 1;
	IF NOT FOUND THEN
		PERFORM join_opt._refuse(relation, format('it has no column "%s"', typed),
			'Name the column that most joins use.', 'undefined_column');
	END IF;
	RETURN result;
END $$;

-- The query is kept as text, since it also runs on the workers.  It yields a cause and a hint, or no row.
CREATE OR REPLACE FUNCTION _obstacle_query(relation text, key name) RETURNS text IMMUTABLE
RETURN format($query$
	SELECT ARRAY[cause, hint] FROM pg_class c, LATERAL (
		SELECT format('its %%s %%s does not include column "%%s"',
				CASE WHEN indisexclusion THEN 'exclusion constraint' ELSE 'unique key' END,
				indexrelid::regclass, %2$L),
			'Each shard checks only its own rows. Add the column to the key, or choose another.'
		FROM pg_index WHERE indrelid = c.oid AND (indisunique OR indisexclusion) AND NOT EXISTS (
			SELECT FROM generate_series(0, indnkeyatts - 1) n
				JOIN pg_attribute ON (attrelid, attnum, attname) = (c.oid, indkey[n], %2$L)
			WHERE NOT EXISTS (SELECT FROM pg_collation
					WHERE oid = indcollation[n] AND oid <> attcollation AND NOT collisdeterministic)
				AND NOT EXISTS (SELECT FROM pg_constraint, pg_operator o
					WHERE conindid = indexrelid AND o.oid = conexclop[n + 1] AND oprname <> '='))
		UNION ALL
		SELECT format('foreign key "%%s" leads from %%s to %%s', conname, conrelid::regclass,
			confrelid::regclass), 'Foreign keys do not work across servers. Drop it first.'
		FROM pg_constraint WHERE contype = 'f' AND c.oid IN (conrelid, confrelid)
		UNION ALL
		SELECT format('constraint "%%s" is not validated', conname), 'Validate or drop it first.'
		FROM pg_constraint WHERE contype = 'n' AND conrelid = c.oid AND NOT convalidated
		UNION ALL
		SELECT format('it has trigger "%%s"', tgname), 'Drop it, and create it again afterwards.'
		FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal
		UNION ALL
		SELECT 'it has row security', 'Disable it and drop its policies first.'
		WHERE relrowsecurity OR EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid)
		UNION ALL
		SELECT format('it has rule "%%s"', rulename), 'Drop it, and create it again afterwards.'
		FROM pg_rewrite WHERE ev_class = c.oid
		UNION ALL
		SELECT 'it is in a publication or a subscription', 'Logical replication needs local rows.'
		WHERE c.oid IN (SELECT prrelid FROM pg_publication_rel
			UNION ALL SELECT srrelid FROM pg_subscription_rel
			UNION ALL SELECT format('%%I.%%I', schemaname, tablename)::regclass FROM pg_publication_tables
				WHERE tablename = c.relname AND has_schema_privilege(schemaname, 'USAGE'))
		UNION ALL
		SELECT 'it has a security label', 'Remove it first.'
		FROM pg_seclabel WHERE (classoid, objoid) = (c.tableoid, c.oid)
		UNION ALL
		SELECT 'it belongs to an extension', 'Distribute a copy of it.'
		FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e')
		UNION ALL
		SELECT coalesce((SELECT pg_describe_object(c.tableoid, ev_class, 0) FROM pg_rewrite r
					WHERE (r.tableoid, r.oid) = (classid, objid)),
				pg_describe_object(classid, objid, objsubid)) || ' depends on it',
			'Drop that, and create it again afterwards.'
		FROM pg_depend d, pg_type t
		WHERE t.oid = reltype AND deptype = 'n' AND (classid, objid) <> (c.tableoid, c.oid)
			AND (refclassid, refobjid) IN
				((c.tableoid, c.oid), (t.tableoid, t.oid), (t.tableoid, typarray))
			AND NOT EXISTS (SELECT FROM pg_depend own WHERE own.deptype IN ('a', 'i')
				AND (own.classid, own.objid, own.refobjid) = (d.classid, d.objid, c.oid))
	) obstacles(cause, hint)
	WHERE c.oid = %1$L::regclass LIMIT 1
$query$, relation, key);

CREATE OR REPLACE FUNCTION _check_table(relation regclass, key pg_attribute) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	member regclass;
	obstacle text[];
BEGIN
	FOR member IN SELECT relation UNION SELECT relid FROM pg_partition_tree(relation) LOOP
		EXECUTE join_opt._obstacle_query(member::text, key.attname) INTO obstacle;
		IF obstacle IS NOT NULL THEN
			PERFORM join_opt._refuse(relation, obstacle[1], obstacle[2]);
		END IF;
	END LOOP;

	-- The hash of an enum or a regclass is that of an OID, which differs on a worker.
	IF EXISTS (
		WITH RECURSIVE parts(id) AS (
			SELECT key.atttypid UNION
			SELECT unnest(ARRAY[typbasetype, typelem]) FROM parts JOIN pg_type ON oid = id)
		SELECT FROM parts JOIN pg_type ON oid = id
		WHERE oid >= 16384 AND typtype NOT IN ('b', 'd') OR typinput::text LIKE 'reg%in')
	THEN
		PERFORM join_opt._refuse(relation,
			format('type %s does not hash alike on every server', key.atttypid::regtype),
			'Choose a column of a type such as bigint, text or uuid.');
	END IF;
	IF key.attgenerated <> '' THEN
		PERFORM join_opt._refuse(relation, format('column "%s" is generated', key.attname),
			'Choose another column.');
	END IF;
END $$;

CREATE TYPE _placement AS (server text, bound text);

CREATE OR REPLACE FUNCTION _colocated_layout(relation regclass, other regclass) RETURNS _placement[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	layout join_opt._placement[];
BEGIN
	SELECT array_agg((server, bound)::join_opt._placement ORDER BY length(bound), bound) INTO layout
	FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
		LEFT JOIN join_opt._shards() ON shard = c.oid,
		pg_get_expr(relpartbound, c.oid) bound
	WHERE inhparent = other AND join_opt._hash_column(other) IS NOT NULL
	HAVING every(server IS NOT NULL);
	IF layout IS NULL THEN
		PERFORM join_opt._refuse(relation,
			format('%s is not sharded by the hash of one column', other),
			'Colocate with a table whose hash partitions are all postgres_fdw tables.',
			'wrong_object_type');
	ELSIF join_opt._missing_ranges(other) IS NOT NULL THEN
		PERFORM join_opt._refuse(relation,
			format('%s has no shard for %s', other, join_opt._missing_ranges(other)),
			'Attach the missing shards first.', 'object_not_in_prerequisite_state');
	END IF;
	RETURN layout;
END $$;

CREATE OR REPLACE FUNCTION _layout(relation regclass, shard_count integer, colocate_with regclass,
	servers text[]) RETURNS _placement[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	IF colocate_with IS NOT NULL AND num_nonnulls(shard_count, servers) > 0 THEN
		PERFORM join_opt._refuse(relation, 'colocate_with decides its shard count and servers',
			'Leave those arguments out.', 'invalid_parameter_value');
	ELSIF colocate_with IS NOT NULL THEN
		RETURN join_opt._colocated_layout(relation, colocate_with);
	END IF;

	-- The servers are sorted by name, so that two tables with as many shards are colocated unasked.
	servers := ARRAY(
		SELECT name FROM join_opt._servers()
		WHERE CASE WHEN servers IS NULL THEN is_worker
			ELSE name IN (SELECT join_opt._find_server(coalesce(typed, '')) FROM unnest(servers) typed) END
		ORDER BY name COLLATE "C");
	IF cardinality(servers) = 0 THEN
		PERFORM join_opt._refuse(relation, 'there is no worker',
			'Call join_opt.add_worker() or join_opt.connect_workers().',
			'object_not_in_prerequisite_state');
	END IF;
	shard_count := coalesce(shard_count, cardinality(servers));
	IF shard_count NOT BETWEEN 1 AND 1024 THEN
		PERFORM join_opt._refuse(relation, 'shard_count must be between 1 and 1024',
			'One shard for each worker is enough for joins.', 'invalid_parameter_value');
	END IF;
	RETURN ARRAY(
		SELECT (servers[n % cardinality(servers) + 1],
			format('FOR VALUES WITH (MODULUS %s, REMAINDER %s)', shard_count, n))::join_opt._placement
		FROM generate_series(0, shard_count - 1) n);
END $$;

-- Refuses servers that cannot take the table, and leaves a connection open to each of them.
CREATE OR REPLACE FUNCTION _check_servers(relation regclass, servers text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	-- Two connections to one database would wait for each other's new tables forever.
	identify constant text := $sql$
		SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
			current_setting('port'), current_database()) $sql$;
	seen text[] := ARRAY[join_opt._here(identify)];
	identity text;
	server text;
	unmapped text;
	difference text;
BEGIN
	FOREACH server IN ARRAY servers LOOP
		PERFORM join_opt._open(server);
		unmapped := join_opt._unmapped_role(relation, server);
		IF unmapped IS NOT NULL THEN
			PERFORM join_opt._refuse(relation,
				format('%s has privileges on it, but no user mapping for server "%s"', unmapped, server),
				format('Run CREATE USER MAPPING FOR %s SERVER %I, or revoke them.', unmapped, server),
				'undefined_object');
		END IF;

		identity := join_opt._on_server(server, identify);
		IF identity = ANY (seen) THEN
			PERFORM join_opt._refuse(relation,
				format('server "%s" leads to this database, or to that of another server', server),
				'Name the servers to use.', 'invalid_parameter_value');
		END IF;
		seen := seen || identity;
		IF join_opt._on_server(server, 'SHOW server_encoding') <> getdatabaseencoding()
			OR join_opt._on_server(server, 'SHOW server_version_num')::int < 130000
		THEN
			PERFORM join_opt._refuse(relation,
				format('server "%s" has another encoding, or is older than PostgreSQL 13', server),
				'See join_opt.check_cluster().', 'object_not_in_prerequisite_state');
		END IF;

		difference := join_opt._unlikeness(relation, server);
		IF difference IS NOT NULL THEN
			PERFORM join_opt._refuse(relation,
				format('server "%s" would give other answers, as %s', server, difference),
				'Give the worker''s database the coordinator''s locale and types, or name other servers.',
				'object_not_in_prerequisite_state');
		END IF;
	END LOOP;
END $$;

-- postgres_fdw keeps a connection's snapshot and options until the transaction ends.
CREATE OR REPLACE FUNCTION _require_unused(relation regclass, server text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = error AS $$
DECLARE
	fdw constant regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'postgres_fdw');
	is_in_use boolean;
BEGIN
	EXECUTE format('SELECT %s.postgres_fdw_disconnect($1)', fdw) USING server;
	EXECUTE format('SELECT $1 IN (SELECT server_name FROM %s.postgres_fdw_get_connections())', fdw)
		INTO is_in_use USING server;
	IF is_in_use THEN
		PERFORM join_opt._refuse(relation, format('this transaction has already used server "%s"', server),
			'Run it in a transaction of its own.', 'active_sql_transaction');
	END IF;
END $$;

