-- Internal: the DDL for shards
--
-- Every command that makes, changes or drops a shard is written here, whether it is run at once
-- or shown as a remedy.  These functions only read the coordinator's catalogs and return text, so
-- they need no connection and no lock.  C calls them through admin_query().
--
-- "Sharded" is the coordinator's partitioned table.  A "source" is the table whose definition the
-- shards are to have: the one that is being distributed, or else the sharded table itself.
-- Names that are passed as text are quoted and qualified.

-- Making and dropping

CREATE OR REPLACE FUNCTION _creating_foreign_tables(sharded regclass, layout _placement[], stem text)
RETURNS text STABLE
BEGIN ATOMIC
	SELECT string_agg(format('CREATE FOREIGN TABLE %1$I.%2$I PARTITION OF %3$s %4$s SERVER %5$I '
			'OPTIONS (schema_name %1$L, table_name %2$L);',
		nspname, stem || '_' || place - 1, _name_of(sharded), bound, server), ' ' ORDER BY place)
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
		unnest(layout) WITH ORDINALITY shards(server, bound, place)
	WHERE c.oid = sharded;
END;

CREATE OR REPLACE FUNCTION _creating_schema(schema regnamespace) RETURNS text STABLE
RETURN format('CREATE SCHEMA %s;', schema);

CREATE OR REPLACE FUNCTION _column_definitions(source regclass) RETURNS text STABLE
BEGIN ATOMIC
	SELECT string_agg(concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
			'COLLATE ' || nullif(attcollation, typcollation)::regcollation,
			CASE WHEN attnotnull THEN 'NOT NULL' END,
			CASE WHEN attgenerated <> '' THEN format('GENERATED ALWAYS AS (%s) %s',
				pg_get_expr(adbin, adrelid), CASE attgenerated WHEN 's' THEN 'STORED' END) END),
		', ' ORDER BY attnum)
	FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
		LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
	WHERE attrelid = source AND attnum > 0 AND NOT attisdropped;
END;

-- The commands that make a worker's shards, empty.  On the worker they are partitions of the
-- remote table, which is what enforces their bounds.
CREATE OR REPLACE FUNCTION _creating_shards(source regclass, sharded regclass, worker text, remote_table text)
RETURNS text STABLE SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
	SELECT format('CREATE TABLE %s (%s) PARTITION BY %s; ', remote_table, _column_definitions(source),
			pg_get_partkeydef(sharded))
		|| string_agg(format('CREATE %s TABLE %s PARTITION OF %s %s %s;',
			CASE model.relpersistence WHEN 'u' THEN 'UNLOGGED' END, remote, remote_table,
			pg_get_expr(c.relpartbound, c.oid),
			(SELECT 'WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
				FROM pg_options_to_table(model.reloptions))), ' ' ORDER BY shard)
	FROM _shards() JOIN pg_class c ON c.oid = shard JOIN pg_inherits ON inhrelid = shard, pg_class model
	WHERE inhparent = sharded AND server = worker AND model.oid = source;
END;

-- A mark says which coordinator owns the shards; see the file on ownership.
CREATE OR REPLACE FUNCTION _marking(remote_table text, mark text) RETURNS text STABLE
RETURN format('COMMENT ON TABLE %s IS %L;', remote_table, mark);

CREATE OR REPLACE FUNCTION _dropping(remote_table text) RETURNS text STABLE
RETURN format('DROP TABLE %s;', remote_table);

-- Constraints and indexes

CREATE OR REPLACE FUNCTION _add_checks(source oid, target text) RETURNS text STABLE
RETURN (SELECT coalesce(string_agg(format('ALTER TABLE %s ADD CONSTRAINT %I %s;', target, conname,
		pg_get_constraintdef(oid)), '' ORDER BY oid), '')
	FROM pg_constraint WHERE conrelid = source AND contype = 'c');

-- The head and the tail are those of a row of managed_indexes.
CREATE OR REPLACE FUNCTION _indexing(remote text, head text, tail text) RETURNS text IMMUTABLE
RETURN head || remote || tail || ';';

-- The command that shows an index on the coordinator, where it stays empty.  PostgreSQL allows a
-- key only under ONLY, and no exclusion constraint.  A NULL name gets the default.
CREATE OR REPLACE FUNCTION _declaring_index(sharded regclass, name name, head text, tail text) RETURNS text
STABLE
RETURN CASE
	WHEN head <> 'ALTER TABLE ' THEN format('%s %s ON %s %s%s;', left(head, -length(' ON ')), quote_ident(name),
		CASE WHEN head ~ 'UNIQUE' THEN 'ONLY' END, _name_of(sharded), tail)
	WHEN tail ~ '^ ADD (PRIMARY KEY|UNIQUE) ' THEN format('ALTER TABLE ONLY %s ADD %s %s;', _name_of(sharded),
		'CONSTRAINT ' || quote_ident(name), substr(tail, length(' ADD ') + 1)) END;

-- The PL/pgSQL that drops the shard's index with this definition.  A key must be found, or it might go
-- on rejecting rows.
CREATE OR REPLACE FUNCTION _dropping_index(remote text, is_key boolean, head text, tail text) RETURNS text
STABLE
RETURN format($code$
	SELECT i ->> 'name' INTO found_name FROM jsonb_array_elements((%1$s)) i
	WHERE (i ->> 'head', i ->> 'tail') = (%2$L, %3$L);
	IF found_name IS NULL AND %4$L THEN
		RAISE 'shard %% lacks this key', %5$L USING ERRCODE = 'undefined_object',
			HINT = 'Try again, or run join_opt.check_cluster() on the coordinator.';
	ELSIF %2$L = 'ALTER TABLE ' THEN
		EXECUTE format('ALTER TABLE %%s DROP CONSTRAINT %%I', %5$L, found_name);
	ELSIF found_name IS NOT NULL THEN
		EXECUTE format('DROP INDEX %%I.%%I', (parse_ident(%5$L))[1], found_name);
	END IF;$code$, _index_query(remote), head, tail, is_key, remote);

-- Privileges

-- The query yields the commands that leave these tables to their owners alone, or NULL.
CREATE OR REPLACE FUNCTION _revoking_query(relations text[]) RETURNS text STABLE
RETURN format($query$
	SELECT string_agg(DISTINCT format('REVOKE ALL ON %%s FROM %%s CASCADE;', c.oid::regclass,
		CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END), ' ')
	FROM pg_class c, LATERAL (SELECT relacl UNION ALL
			SELECT attacl FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped) lists(acl),
		aclexplode(acl)
	WHERE c.oid = ANY (%L::regclass[]) AND grantee <> relowner
$query$, relations);

-- The commands that give a managed table's foreign tables to its owner and nobody else, or NULL.
CREATE OR REPLACE FUNCTION _sealing(managed regclass) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	RETURN nullif(concat_ws(' ',
		join_opt._here(join_opt._revoking_query(
			ARRAY(SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = managed))),
		(SELECT string_agg(format('ALTER TABLE %s OWNER TO %s;', s.oid::regclass, t.relowner::regrole), ' ')
			FROM pg_inherits JOIN pg_class s ON s.oid = inhrelid JOIN pg_class t ON t.oid = inhparent
			WHERE inhparent = managed AND s.relowner <> t.relowner)), '');
END $$;

-- The commands that give a worker's shards their owner and their grants.  The first argument is
-- the table whose privileges count.
CREATE OR REPLACE FUNCTION _remote_granting(source oid, sharded regclass, worker text) RETURNS text
STABLE
BEGIN ATOMIC
	WITH tables AS (
		SELECT remote_schema, remote FROM _shards() JOIN pg_inherits ON inhrelid = shard
		WHERE inhparent = sharded AND server = worker),
	needed AS (SELECT * FROM _remote_privileges(source, sharded, worker))
	SELECT concat_ws(' ',
		(SELECT string_agg(format('ALTER TABLE %s OWNER TO %I;', remote, owner), ' ')
			FROM tables, pg_class, _remote_user(relowner, worker) owner
			WHERE oid = source AND owner IS NOT NULL),
		-- With these the owner can change the table, and index it if it could here.
		(SELECT concat(format('ALTER TABLE %s OWNER TO %I;', remote_table, owner),
				CASE WHEN has_schema_privilege(relowner, relnamespace, 'CREATE')
					THEN format(' GRANT CREATE ON SCHEMA %I TO %I;', (parse_ident(remote_table))[1], owner) END)
			FROM managed_tables, pg_class, _remote_user(relowner, worker) owner
			WHERE relation = sharded AND oid = source AND owner IS NOT NULL),
		(SELECT string_agg(DISTINCT format('GRANT USAGE ON SCHEMA %I TO %I;', remote_schema, remote_user), ' ')
			FROM tables, needed),
		(SELECT string_agg(format('GRANT %s ON %s TO %I;', privileges,
				(SELECT string_agg(remote, ', ') FROM tables), remote_user), ' ')
			FROM (SELECT remote_user,
					string_agg(privilege || coalesce(' (' || quote_ident(column_name) || ')', ''), ', ')
				FROM needed GROUP BY 1) users(remote_user, privileges)));
END;

-- Likewise, but it first takes all privileges from these users, if there are any.
CREATE OR REPLACE FUNCTION _regranting(sharded regclass, worker text, remotes text[], users text)
RETURNS text STABLE
RETURN concat_ws(' ', 'REVOKE ALL ON ' || array_to_string(remotes, ', ') || ' FROM ' || users || ' CASCADE;',
	_remote_granting(sharded, sharded, worker));

-- The commands that complete a worker's shards once they have their rows.  The indexes are given as
-- _index_query() yields them.
CREATE OR REPLACE FUNCTION _finishing(source regclass, sharded regclass, worker text, remote_table text,
	indexes jsonb) RETURNS text STABLE SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
	WITH tables AS (
		SELECT remote FROM _shards() JOIN pg_inherits ON inhrelid = shard
		WHERE inhparent = sharded AND server = worker)
	SELECT concat(_add_checks(source, remote_table),
		(SELECT string_agg(_indexing(remote, head, tail), '') FROM tables, _indexes_in(indexes)),
		_remote_granting(source, sharded, worker),
		(SELECT string_agg(format('ANALYZE %s;', remote), '') FROM tables));
END;

-- Columns.  An action is what follows the table's name in ALTER TABLE.

-- The action that adds a column as it was added here, or NULL.  The filling is the old rows' value.
CREATE OR REPLACE FUNCTION _adding(relation regclass, name text, type text, filling jsonb)
RETURNS text[] STABLE
BEGIN ATOMIC
	SELECT CASE
		WHEN attgenerated <> '' THEN ARRAY[format('%s GENERATED ALWAYS AS (%s)%s', adding,
			pg_get_expr(adbin, adrelid), CASE attgenerated WHEN 's' THEN ' STORED' END)]
		WHEN filling IS NOT NULL THEN ARRAY[format('%s DEFAULT %L', adding, filling #>> '{}'),
			format('ALTER %I DROP DEFAULT', name)] END
	FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum),
		format('ADD %I %s%s', name, type, CASE WHEN attnotnull THEN ' NOT NULL' END) adding
	WHERE attrelid = relation AND attname = name;
END;

-- The action that changes a column's type, or NULL if its result would depend on a setting.
CREATE OR REPLACE FUNCTION _retyping(name text, old_type text, new_type text) RETURNS text STABLE
BEGIN ATOMIC
	SELECT format('ALTER %I TYPE %s', name, new_type)
	FROM pg_type source JOIN pg_proc output ON output.oid = typoutput,
		to_regtype(split_part(new_type, ' COLLATE ', 1)) target
	WHERE source.oid = to_regtype(split_part(old_type, ' COLLATE ', 1))
		AND (source.oid = target OR coalesce(
			(SELECT castmethod = 'b' OR p.provolatile = 'i'
				FROM pg_cast LEFT JOIN pg_proc p ON p.oid = castfunc
				WHERE (castsource, casttarget) = (source.oid, target)),
			output.provolatile = 'i' OR source.typtype = 'e'));
END;

-- The script that changes a worker's shards, and says whether that rewrote them.  Constants are read
-- as they were printed here, and the transaction then has its own settings back.
CREATE OR REPLACE FUNCTION _changing(remote_table text, remotes text[], actions text[], dropped_indexes jsonb,
	added_indexes jsonb) RETURNS text STABLE
RETURN format('DO %L; SELECT current_setting(''join_opt_change.rewrote'')::boolean', format($code$
	DECLARE
		modes constant jsonb := '{"array_nulls": "on", "bytea_output": "hex", "lc_monetary": "C",
			"quote_all_identifiers": "off", "xmloption": "content"}';
		former constant jsonb := (SELECT jsonb_object_agg(key, current_setting(key)) FROM jsonb_each(modes));
		file constant oid := pg_relation_filenode(%1$L);
		found_name text;
	BEGIN
		PERFORM set_config(key, value, true) FROM jsonb_each_text(modes);
		%2$s %3$s %4$s
		PERFORM set_config(key, value, true) FROM jsonb_each_text(former);
		PERFORM set_config('join_opt_change.rewrote', (file <> pg_relation_filenode(%1$L))::text, true);
	END $code$, remotes[1],
	(SELECT string_agg(_dropping_index(remote, is_key, head, tail), ' ')
		FROM unnest(remotes) remote, _indexes_in(dropped_indexes)),
	(SELECT string_agg(format('EXECUTE %L;', format('ALTER TABLE %s %s', remote_table, action)), ' ' ORDER BY place)
		FROM unnest(actions) WITH ORDINALITY a(action, place)),
	(SELECT string_agg(format('EXECUTE %L;', _indexing(remote, head, tail)), ' ')
		FROM unnest(remotes) remote, _indexes_in(added_indexes))));

-- The commands that give shards the declared types back, after a change on the worker alone.  They
-- convert through text, as postgres_fdw has been doing.  It is NULL if anything else differs.
CREATE OR REPLACE FUNCTION _converting_back(remote_table text, shard regclass, there jsonb)
RETURNS text
BEGIN ATOMIC
	SELECT string_agg(format('ALTER TABLE %1$s ALTER %2$I TYPE %3$s USING %2$I::text::%4$s;', remote_table,
		d.name, declared, format_type(t.oid, -1)), ' ')
	FROM _column_differences(shard, there) d
		LEFT JOIN pg_type t ON t.oid = to_regtype(split_part(declared, ' COLLATE ', 1))
		LEFT JOIN pg_proc input ON input.oid = typinput
	HAVING every(coalesce(provolatile = 'i' AND actual IS NOT NULL, false));
END;

