-- What keeps a table from being sharded or replicated, and how to clear it away

-- The remedy is a statement, or else advice from _in_words().  The code is an SQLSTATE.
CREATE TYPE _obstacle AS (cause text, remedy text, code text);

CREATE OR REPLACE FUNCTION _refuse_for(action text, obstacles _obstacle[]) RETURNS void
BEGIN ATOMIC
	SELECT _raise((obstacles[1]).code,
		format('cannot %s: %s', action, (obstacles[1]).cause)
			|| CASE WHEN count(*) > 1 THEN format('; and %s more', count(*) - 1) ELSE '' END,
		CASE WHEN count(*) > 1 THEN 'Run those statements in their order, and try again.'
			WHEN starts_with(min(remedy), '-- ') THEN substr(min(remedy), 4) ELSE 'Run: ' || min(remedy) END,
		CASE WHEN count(*) > 1 THEN string_agg(format(E'%s\n    %s', cause, remedy), E'\n') END)
	FROM unnest(obstacles) HAVING count(*) > 0;
END;

-- The definition of a key or an index, with one more column at the end of its first list.
CREATE OR REPLACE FUNCTION _with_column(definition text, name name) RETURNS text IMMUTABLE
BEGIN ATOMIC
	SELECT array_to_string(tokens[:place - 1] || (', ' || quote_ident(name)) || tokens[place:], '')
	FROM _tokens(definition) tokens, LATERAL (
		SELECT place::integer, token, sum(CASE token WHEN '(' THEN 1 WHEN ')' THEN -1 END) OVER (ORDER BY place) AS depth
		FROM unnest(tokens) WITH ORDINALITY t(token, place)) nesting
	WHERE token = ')' AND depth = 0 ORDER BY place LIMIT 1;
END;

-- The query yields the unique keys and exclusion constraints that a shard could not enforce by itself.
CREATE OR REPLACE FUNCTION _spanning_keys_query(relation text, key name) RETURNS text IMMUTABLE
RETURN format($query$
	SELECT array_agg(indexrelid) FROM pg_index
	WHERE indrelid = %1$L::regclass AND (indisunique OR indisexclusion) AND NOT EXISTS (
		SELECT FROM generate_series(0, indnkeyatts - 1) n
			JOIN pg_attribute ON (attrelid, attnum, attname) = (indrelid, indkey[n], %2$L)
		WHERE NOT EXISTS (SELECT FROM pg_collation
				WHERE oid = indcollation[n] AND oid <> attcollation AND NOT collisdeterministic)
			AND NOT EXISTS (SELECT FROM pg_constraint, pg_operator o
				WHERE conindid = indexrelid AND o.oid = conexclop[n + 1] AND oprname <> '='))
$query$, relation, key);

CREATE OR REPLACE FUNCTION _spanning_keys(relation regclass, key name) RETURNS oid[]
RETURN coalesce(_here(_spanning_keys_query(_name_of(relation), key))::oid[], '{}');

CREATE OR REPLACE FUNCTION _key_obstacles(relation regclass, key name) RETURNS SETOF _obstacle
BEGIN ATOMIC
	SELECT format('%s %s does not include column "%s"',
			CASE WHEN indisexclusion THEN 'exclusion constraint' ELSE 'unique key' END, indexrelid::regclass, key),
		CASE WHEN indisexclusion THEN format('ALTER TABLE %s DROP CONSTRAINT %I;', relation, conname)
			WHEN conname IS NOT NULL THEN format('ALTER TABLE %1$s DROP CONSTRAINT %2$I, ADD CONSTRAINT %2$I %3$s;', relation,
				conname, _with_column(pg_get_constraintdef(k.oid), key))
			ELSE format('DROP INDEX %s; %s;', indexrelid::regclass,
				_with_column(replace(pg_get_indexdef(indexrelid), ' ON ONLY ', ' ON '), key)) END
			|| ' -- each shard checks only its own rows', '0A000'
	FROM unnest(_spanning_keys(relation, key)) spanning JOIN pg_index ON indexrelid = spanning
		LEFT JOIN pg_constraint k ON conindid = indexrelid AND contype IN ('p', 'u', 'x')
	WHERE indexrelid NOT IN (SELECT inhrelid FROM pg_inherits) ORDER BY indexrelid;
END;

CREATE OR REPLACE FUNCTION _trigger_obstacles(relation regclass) RETURNS SETOF _obstacle STABLE
BEGIN ATOMIC
	SELECT format('trigger "%s" of %s %s, which PostgreSQL does not allow over foreign tables', tgname, relation,
			CASE WHEN tgconstraint <> 0 THEN 'is a constraint trigger' ELSE 'has a transition table' END),
		format('DROP TRIGGER %I ON %s;', tgname, relation), '0A000'
	FROM pg_trigger WHERE tgrelid = relation AND NOT tgisinternal AND tgparentid = 0
		AND (tgconstraint <> 0 OR coalesce(tgoldtable, tgnewtable) IS NOT NULL) ORDER BY tgname;
END;

CREATE OR REPLACE FUNCTION _read_beyond_row(condition pg_node_tree) RETURNS text
AS 'MODULE_PATHNAME', 'join_opt_read_beyond_row' LANGUAGE C STRICT STABLE;

-- People declare a function IMMUTABLE that reads the time zone, so as to use it in a key or a generated column.  That holds
-- while all sessions have one zone, but the workers' have UTC.  Only a body in standard SQL shows whether it does.
CREATE OR REPLACE FUNCTION _zoned_functions(relations regclass[], functions oid[] DEFAULT '{}')
RETURNS TABLE (id oid, obstacle _obstacle) STABLE
BEGIN ATOMIC
	SELECT p.oid, (format('function %s may read the time zone, which is UTC on the workers', p.oid::regprocedure),
		format('ALTER FUNCTION %s SET timezone = %L; -- or the zone that your sessions set', p.oid::regprocedure,
			(SELECT reset_val FROM pg_settings WHERE name = 'TimeZone')), '0A000')::_obstacle
	FROM _needed_objects(relations, functions) JOIN pg_proc p ON (p.tableoid, p.oid) = (class, object)
		JOIN pg_language l ON l.oid = prolang
	WHERE lanname NOT IN ('c', 'internal') AND _option(proconfig, 'TimeZone') IS NULL
		AND (prosqlbody IS NULL OR _read_beyond_row(prosqlbody) IS NOT NULL)
		AND (pg_get_functiondef(p.oid) ~* 'with time zone|timestamptz|timetz|tstz|to_timestamp'
			OR EXISTS (SELECT FROM pg_type t WHERE t.oid = ANY (proargtypes) AND typbasetype = 'timestamptz'::regtype));
END;

-- The checks of these tables and of their domains, and the functions, that a worker might judge differently.  A replica has
-- no checks of its own.
CREATE OR REPLACE FUNCTION _unsteady_checks(sharded regclass[], replicated regclass[])
RETURNS TABLE (id oid, obstacle _obstacle) STABLE
BEGIN ATOMIC
	SELECT oid, (format('check "%s" of %s %s, so a worker might accept other rows', conname, name, reading),
		format('ALTER %s %s DROP CONSTRAINT %I; -- ', kind, name, conname)
			|| 'or name a time zone in it, declare a function of your own IMMUTABLE if it is, or use a trigger', '0A000')::_obstacle
	FROM pg_constraint, _read_beyond_row(conbin) reading,
		LATERAL (SELECT 'TABLE', conrelid::regclass::text WHERE contypid = 0
			UNION ALL SELECT 'DOMAIN', contypid::regtype::text WHERE contypid <> 0) o(kind, name)
	WHERE contype = 'c' AND reading IS NOT NULL AND (conrelid = ANY (sharded) AND conislocal
		OR contypid IN (SELECT object FROM _needed_objects(sharded || replicated) WHERE class = 'pg_type'::regclass))
	UNION ALL SELECT * FROM _zoned_functions(sharded || replicated)
	ORDER BY 1;
END;

CREATE OR REPLACE FUNCTION _unsteady_checks() RETURNS TABLE (id oid, obstacle _obstacle) STABLE
BEGIN ATOMIC
	SELECT * FROM _unsteady_checks(
		ARRAY(SELECT relation FROM managed_tables WHERE _is_sharded(relation) UNION ALL SELECT relation FROM sharded_parents),
		ARRAY(SELECT relation FROM replicas));
END;

-- What keeps the rows of a table, or of one partition, from leaving this server.
CREATE OR REPLACE FUNCTION _member_obstacles(relation regclass) RETURNS SETOF _obstacle STABLE
BEGIN ATOMIC
	SELECT cause, remedy, '0A000' FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, LATERAL (
		SELECT cause, remedy FROM _trigger_obstacles(relation)
		UNION ALL
		SELECT (obstacle).cause, (obstacle).remedy FROM _unsteady_checks(ARRAY[relation], '{}')
		UNION ALL
		SELECT format('constraint "%s" of %s is not validated', conname, relation),
			format('ALTER TABLE %s VALIDATE CONSTRAINT %I;', relation, conname)
		FROM pg_constraint WHERE contype = 'n' AND conrelid = c.oid AND NOT convalidated AND conislocal
		UNION ALL
		SELECT format('constraint "%s" of %s is NO INHERIT', conname, relation),
			format('ALTER TABLE %1$s DROP CONSTRAINT %2$I, ADD CONSTRAINT %2$I %3$s;', relation, conname,
				replace(pg_get_constraintdef(oid), ' NO INHERIT', ''))
		FROM pg_constraint WHERE contype IN ('c', 'n') AND conrelid = c.oid AND connoinherit
		UNION ALL
		SELECT format('index %s is invalid', indexrelid::regclass), format('REINDEX INDEX %s;', indexrelid::regclass)
		FROM pg_index WHERE indrelid = c.oid AND NOT indisvalid AND relkind = 'r'
		UNION ALL
		SELECT format('%s is in publication "%s"', relation, pubname),
			format('ALTER PUBLICATION %I DROP TABLE %s; -- logical replication needs local rows', pubname, relation)
		FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = c.oid
		UNION ALL
		SELECT format('%s is in publication "%s"', relation, pubname),
			_in_words('Logical replication needs local rows. Have the publication name its tables, and not this one.')
		FROM pg_publication p WHERE relkind = 'r' AND relpersistence = 'p' AND (puballtables
			OR EXISTS (SELECT FROM pg_publication_namespace WHERE (pnpubid, pnnspid) = (p.oid, n.oid)))
		UNION ALL
		SELECT format('%s is in a subscription', relation), _in_words('Logical replication needs local rows.')
		WHERE c.oid IN (SELECT srrelid FROM pg_subscription_rel)
		UNION ALL
		SELECT format('%s has a security label', relation), format('SECURITY LABEL FOR %I ON TABLE %s IS NULL;', provider, relation)
		FROM pg_seclabel WHERE (classoid, objoid) = (c.tableoid, c.oid)
		UNION ALL
		SELECT format('%s belongs to an extension', relation), _in_words('Distribute a copy of it.')
		FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e')
		UNION ALL
		SELECT format('%s is a typed table', relation), format('ALTER TABLE %s NOT OF;', relation) WHERE reloftype <> 0
		UNION ALL
		SELECT format('%s is replicated', relation), format('SELECT join_opt.undistribute_table(%L);', relation)
		WHERE _is_replicated(relation)
	) obstacles(cause, remedy) WHERE c.oid = relation;
END;

CREATE OR REPLACE FUNCTION _column_obstacles(relation regclass, key name) RETURNS SETOF _obstacle STABLE
BEGIN ATOMIC
	SELECT cause, _in_words(advice), code FROM pg_attribute, LATERAL (
		-- The hash of an enum or a regclass is that of an OID, which differs on a worker.
		SELECT format('type %s does not hash alike on every server', atttypid::regtype),
			'Choose a column of a type such as bigint, text or uuid.', '0A000'
		WHERE EXISTS (
			WITH RECURSIVE parts(id) AS (
				SELECT atttypid UNION
				SELECT unnest(ARRAY[typbasetype, typelem]) FROM parts JOIN pg_type ON oid = id)
			SELECT FROM parts JOIN pg_type ON oid = id
			WHERE oid >= 16384 AND typtype NOT IN ('b', 'd') OR typinput::text LIKE 'reg%in')
		UNION ALL
		SELECT format('column "%s" is generated', key), 'Choose another column.', '0A000' WHERE attgenerated <> ''
	) obstacles(cause, advice, code) WHERE (attrelid, attname) = (relation, key);
END;

-- Why a relation is no table that could be sharded at all, or no row.
CREATE OR REPLACE FUNCTION _kind_obstacles(relation regclass) RETURNS SETOF _obstacle STABLE
BEGIN ATOMIC
	SELECT 'it is not an ordinary table', _in_words(CASE WHEN relispartition
		THEN 'Distribute the table that it is a partition of.'
		ELSE 'Views, and temporary, foreign or inherited tables are not supported. Copy the rows into a table.' END), '42809'
	FROM pg_class WHERE oid = relation AND (relkind NOT IN ('r', 'p') OR relpersistence = 't' OR oid < 16384
		OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = relation OR inhparent = relation AND relkind = 'r'));
END;

-- Why a table with these partitions could not be sharded beneath them.
CREATE OR REPLACE FUNCTION _partition_obstacles(relation regclass) RETURNS SETOF _obstacle STABLE
BEGIN ATOMIC
	SELECT format('%s is %s', member, CASE relkind WHEN 'f' THEN 'a foreign table' ELSE 'partitioned by hash' END),
		_in_words('Copy the rows into a table that is partitioned by range or list, or not at all.'), '42809'
	FROM _downwards(relation) member JOIN pg_class ON oid = member LEFT JOIN pg_partitioned_table ON partrelid = member
	WHERE relkind = 'f' OR partstrat = 'h' LIMIT 1;
END;

-- Whether a table could be sharded by this column along with all that refer to it, and lose no key.
CREATE OR REPLACE FUNCTION _suits_group(root regclass, key name) RETURNS boolean
RETURN _spanning_keys(root, key) = '{}' AND NOT EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = root)
	AND NOT EXISTS (SELECT FROM _foreign_keys() WHERE referenced = root AND CASE WHEN key = ANY (referenced_columns)
		THEN _spanning_keys(relation, columns[array_position(referenced_columns, key)]) <> '{}' ELSE true END);

-- The foreign keys from or to tables that are to be sharded, with the shard key at each end that is among them.  If the
-- other end could be sharded along with them it is the partner, which suits if that would cost it none of its keys.
CREATE OR REPLACE FUNCTION _ties(relations regclass[], keys name[])
RETURNS TABLE (fk managed_foreign_keys, subject text, key name, referenced_key name, partner regclass, partner_key name,
	suits boolean)
BEGIN ATOMIC
	WITH members AS (SELECT member, key FROM unnest(relations, keys) t(relation, key), _downwards(relation) member)
	SELECT fk, format('foreign key "%s" leads from %s to %s', fk.name, fk.relation, fk.referenced), own.key, other.key, p.*
	FROM _foreign_keys() fk
		LEFT JOIN members own ON own.member = fk.relation
		LEFT JOIN members other ON other.member = fk.referenced
		LEFT JOIN LATERAL (
			SELECT root, paired,
				CASE WHEN own.key IS NULL THEN _spanning_keys(root, paired) = '{}' ELSE _suits_group(root, paired) END
			FROM (SELECT fk.relation, fk.columns[array_position(fk.referenced_columns, other.key)] WHERE own.key IS NULL
					UNION ALL
					SELECT fk.referenced, fk.referenced_columns[array_position(fk.columns, own.key)]
					WHERE other.key IS NULL AND NOT _is_replicated(fk.referenced)) outside(relation, paired),
				coalesce(pg_partition_root(outside.relation), outside.relation) root
			WHERE paired IS NOT NULL AND _shard_key(root) IS NULL
				AND _pairing_problem(fk, coalesce(own.key, paired), coalesce(other.key, paired)) IS NULL
				AND NOT EXISTS (SELECT _kind_obstacles(root) UNION ALL SELECT _partition_obstacles(root))) p ON true
	WHERE NOT fk.is_inherited AND coalesce(own.key, other.key) IS NOT NULL
	ORDER BY fk.relation, fk.name;
END;

CREATE OR REPLACE FUNCTION _distributing(relations regclass[], keys name[]) RETURNS text STABLE
RETURN format('SELECT join_opt.distribute_tables(%L, %L);', relations, keys);

-- The foreign keys that stand in the way of sharding these tables, and no others, together.
CREATE OR REPLACE FUNCTION _foreign_key_obstacles(relations regclass[], keys name[]) RETURNS SETOF _obstacle
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	tie record;
	fk join_opt.managed_foreign_keys;
	dropping text;
	alternative text;
	problem text;
	action record;
BEGIN
	FOR tie IN SELECT * FROM join_opt._ties(relations, keys) LOOP
		fk := tie.fk;
		dropping := format('ALTER TABLE %s DROP CONSTRAINT %I;', fk.relation, fk.name);
		alternative := CASE WHEN tie.partner IS NULL THEN '' ELSE ' ' || join_opt._in_words('or shard both: '
			|| join_opt._distributing(relations || tie.partner, keys || tie.partner_key)) END;

		problem := CASE WHEN tie.key IS NOT NULL THEN join_opt._pairing_problem(fk, tie.key, tie.referenced_key) END;
		IF problem IS NOT NULL THEN
			RETURN NEXT (format('%s, and %s', tie.subject, problem), dropping, '0A000'::text);
			CONTINUE;
		ELSIF tie.key IS NULL OR tie.referenced_key IS NULL AND NOT join_opt._is_replicated(fk.referenced) THEN
			IF tie.key IS NULL OR NOT EXISTS (SELECT FROM pg_constraint JOIN pg_class c ON c.oid = conrelid
				WHERE conrelid = fk.referenced AND contype = 'p' AND relkind = 'r' AND NOT relispartition)
			THEN
				RETURN NEXT (tie.subject, dropping || alternative, '0A000'::text);
				CONTINUE;
			END IF;
			RETURN NEXT (tie.subject, format('SELECT join_opt.replicate_table(%L);', fk.referenced) || alternative, '0A000'::text);
		END IF;

		action := join_opt._action_problem(fk, tie.key);
		IF action.problem IS NOT NULL THEN
			RETURN NEXT (format('%s, and on a worker %s', tie.subject, action.problem), format('%s ALTER TABLE %s %s;',
				dropping, fk.relation, action.adding), '0A000'::text);
		END IF;
	END LOOP;
END $$;

-- Leaves a connection open to each of the servers.
CREATE OR REPLACE FUNCTION _server_obstacles(relations regclass[], servers text[]) RETURNS SETOF _obstacle
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	-- Two connections to one database would wait for each other's new tables forever.
	identify constant text := $sql$
		SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
			current_setting('port'), current_database()) $sql$;
	seen text[] := ARRAY[join_opt._here(identify)];
	identity text;
	server text;
BEGIN
	FOREACH server IN ARRAY servers LOOP
		PERFORM join_opt._open(server);
		RETURN QUERY SELECT format('%s has privileges on %s, but no user mapping for server "%s"', role, min(relation::text), server),
			format('CREATE USER MAPPING FOR %s SERVER %I OPTIONS (user %L); -- with a password; or revoke them', role, server,
				CASE WHEN role = 'PUBLIC' THEN 'reader' ELSE (parse_ident(role))[1] END), '42704'
		FROM unnest(relations) relation, join_opt._unmapped_roles(relation, server) role GROUP BY role ORDER BY role;

		identity := join_opt._on_server(server, identify);
		IF identity = ANY (seen) THEN
			PERFORM join_opt._refuse(relations[1],
				format('server "%s" leads to this database, or to that of another server', server),
				'Name the servers to use.', '22023');
		END IF;
		seen := seen || identity;
		IF join_opt._on_server(server, 'SHOW server_encoding') <> getdatabaseencoding()
			OR join_opt._on_server(server, 'SHOW server_version_num')::int < 130000
		THEN
			RETURN NEXT (format('server "%s" has another encoding, or is older than PostgreSQL 13', server),
				join_opt._in_words('See join_opt.check_cluster().'), '55000'::text);
		END IF;
	END LOOP;
END $$;

-- What the tables need, and a server lacks, of those kinds of object that we do not make.
CREATE OR REPLACE FUNCTION _lacking_objects(relations regclass[], servers text[]) RETURNS SETOF _obstacle
BEGIN ATOMIC
	WITH unmade AS MATERIALIZED (
		SELECT class, object FROM _needed_objects(relations)
		WHERE class <> 'pg_type'::regclass AND _object_shape(class, object) IS NULL)
	SELECT format('server "%s" lacks %s %s', server, type, identity), _in_words('Create it there as it is here.'), '42704'
	FROM unmade, pg_identify_object(class, object, 0), unnest(servers) server
	WHERE _on_server(server, format('SELECT count(*) FROM %s o, pg_identify_object(o.tableoid, o.oid, 0) i
		WHERE o.oid >= 16384 AND i.identity = %L', class, identity)) = '0';
END;

-- Gives each server what the tables need, on the open connection, and compares.
CREATE OR REPLACE FUNCTION _likeness_obstacles(relations regclass[], servers text[]) RETURNS SETOF _obstacle
BEGIN ATOMIC
	SELECT _on_server(server, _script(_providing(relations, server)))
	FROM unnest(servers) server;
	SELECT DISTINCT format('server "%s" would give other answers, as %s', server, difference),
		_in_words('Give the worker''s database the coordinator''s locale and definitions, or name other servers.'), '55000'
	FROM unnest(servers) server, unnest(relations) relation, _unlikeness(relation, server) difference
	WHERE difference IS NOT NULL AND NOT (SELECT relispartition FROM pg_class WHERE oid = relation);
END;

-- All of them, each once.  Foreign keys go before the keys that they need.  Tables that are best sharded along with
-- these bring their own obstacles, and the call that shards them all goes last.
CREATE OR REPLACE FUNCTION _obstacles(relations regclass[], keys name[], servers text[]) RETURNS _obstacle[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	tie record;
	ties text;
	members regclass[];
	obstacles join_opt._obstacle[];
	unfit join_opt._obstacle[];
	lacking join_opt._obstacle[];
BEGIN
	LOOP
		SELECT subject, partner, partner_key INTO tie FROM join_opt._ties(relations, keys) WHERE suits LIMIT 1;
		EXIT WHEN NOT FOUND;
		relations := relations || tie.partner;
		keys := keys || tie.partner_key;
		ties := concat_ws(', and ', ties, tie.subject);
	END LOOP;

	members := ARRAY(SELECT join_opt._downwards(unnest(relations)));
	unfit := ARRAY(SELECT join_opt._server_obstacles(members, servers));
	lacking := ARRAY(SELECT join_opt._lacking_objects(members, servers));
	obstacles := ARRAY(SELECT join_opt._foreign_key_obstacles(relations, keys))
		|| ARRAY(SELECT join_opt._column_obstacles(relation, key) FROM unnest(relations, keys) t(relation, key))
		|| ARRAY(SELECT join_opt._key_obstacles(member, key)
			FROM unnest(relations, keys) t(relation, key), join_opt._downwards(relation) member)
		|| ARRAY(SELECT join_opt._member_obstacles(unnest(members))) || unfit || lacking;

	-- After a write, it is _provide() that compares, through the transaction's own connections.
	IF NOT EXISTS (SELECT FROM unnest(unfit) WHERE code = '55000') AND lacking = '{}' AND NOT join_opt._has_written() THEN
		obstacles := obstacles || ARRAY(SELECT join_opt._likeness_obstacles(members, servers));
	END IF;
	IF ties IS NOT NULL THEN
		obstacles := obstacles
			|| (ties, join_opt._distributing(relations, keys) || ' -- this shards them together', '0A000')::join_opt._obstacle;
	END IF;
	RETURN ARRAY(SELECT (cause, remedy, code)::join_opt._obstacle FROM (
			SELECT DISTINCT ON (CASE WHEN starts_with(remedy, '--') THEN cause ELSE remedy END) *
			FROM unnest(obstacles) WITH ORDINALITY o(cause, remedy, code, place)
			ORDER BY CASE WHEN starts_with(remedy, '--') THEN cause ELSE remedy END, place) once
		ORDER BY place);
END $$;

CREATE OR REPLACE FUNCTION check_table(relation regclass, column_name text) RETURNS TABLE (obstacle text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM join_opt._require_arguments('check a table', ARRAY[relation], ARRAY[column_name]);
	RETURN QUERY SELECT cause, o.remedy FROM join_opt._kind_obstacles(relation) o;
	IF FOUND THEN
		RETURN;
	ELSIF EXISTS (SELECT FROM join_opt._shards() WHERE root = relation) OR join_opt._is_sharded_parent(relation) THEN
		RETURN QUERY SELECT 'it is already sharded in another way',
			format('SELECT join_opt.redistribute_table(%L, %L);', relation, key)
		FROM join_opt._find_column(relation, column_name) key WHERE key IS DISTINCT FROM join_opt._shard_key(relation);
		RETURN;
	END IF;

	-- What this makes on the workers goes with its connections, which commit nothing.
	RETURN QUERY SELECT cause, o.remedy FROM unnest(ARRAY(SELECT join_opt._partition_obstacles(relation))
		|| join_opt._obstacles(ARRAY[relation], ARRAY[join_opt._find_column(relation, column_name)],
			join_opt._servers_in(join_opt._layout(relation, NULL, NULL, NULL)))) o;
	PERFORM join_opt._on_server(unnest(join_opt._chosen_servers(NULL)), 'ROLLBACK');
END $$;

COMMENT ON FUNCTION check_table IS 'lists all that keeps a table from being sharded by a column, with a remedy for each';

CREATE OR REPLACE FUNCTION _require_arguments(action text, relations regclass[], column_names text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM join_opt._require_superuser(action);
	IF coalesce(cardinality(relations), 0) = 0 OR EXISTS (SELECT FROM unnest(relations, column_names) t(relation, name)
		WHERE name IS NULL OR NOT EXISTS (SELECT FROM pg_class WHERE oid = relation))
	THEN
		PERFORM join_opt._raise('22004', 'a table and one of its columns are required', 'Give one column for each table.');
	ELSIF cardinality(relations) > (SELECT count(DISTINCT relation) FROM unnest(relations) relation) THEN
		PERFORM join_opt._raise('22023', 'a table is named twice', 'Name each table once.');
	END IF;
END $$;

