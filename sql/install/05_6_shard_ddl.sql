-- Internal: the DDL for shards
--
-- The commands that make, complete or drop a shard are written here, whether they are run at once
-- or shown as a remedy.  These functions only read the coordinator's catalogs and return text, so
-- they need no connection and no lock.  C calls them through admin_query().
--
-- "Sharded" is the coordinator's managed table.  A "source" is the table whose definition the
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

-- The query yields how a table is stored, as the text before and the text after its name and columns.
CREATE OR REPLACE FUNCTION _storage_query(relation text) RETURNS text IMMUTABLE
RETURN format($query$
	SELECT ARRAY[CASE relpersistence WHEN 'u' THEN 'CREATE UNLOGGED TABLE ' ELSE 'CREATE TABLE ' END,
		(SELECT concat(' WITH (' || string_agg(format('%%s%%I = %%L', prefix, option_name, option_value), ', ') || ')')
			FROM (SELECT '', c.reloptions UNION ALL SELECT 'toast.', reloptions FROM pg_class WHERE oid = c.reltoastrelid)
				lists(prefix, options), pg_options_to_table(options))]
	FROM pg_class c WHERE oid = %L::regclass
$query$, relation);

-- The command that has a new shard's columns stored and sampled as the source's are, or NULL.
CREATE OR REPLACE FUNCTION _tuning(source regclass, remote text) RETURNS text STABLE
RETURN (SELECT format('ALTER TABLE %s ', remote) || string_agg(format('ALTER %I %s', name, action), ', ') || ';'
	FROM _column_tuning(source) WHERE NOT is_default);

CREATE OR REPLACE FUNCTION _creating_parent(source regclass, sharded regclass, remote_table text) RETURNS text STABLE
RETURN format('CREATE TABLE %s (%s) PARTITION BY %s; ', remote_table, _column_definitions(source),
	pg_get_partkeydef(sharded));

-- The commands that make a worker's shards, empty.  On the worker they are partitions of the
-- remote table, which is what enforces their bounds.
CREATE OR REPLACE FUNCTION _creating_shards(source regclass, sharded regclass, worker text, remote_table text,
	storage text[]) RETURNS text SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
	SELECT _creating_parent(source, sharded, remote_table) || string_agg(format('%s%s PARTITION OF %s %s%s; %s',
		storage[1], remote, remote_table, _bound(shard), storage[2], _tuning(source, remote)), ' ' ORDER BY shard)
	FROM _shards() JOIN pg_inherits ON inhrelid = shard
	WHERE inhparent = sharded AND server = worker;
END;

-- A mark says which coordinator owns the shards; see the file on ownership.
CREATE OR REPLACE FUNCTION _marking(remote_table text, mark text) RETURNS text STABLE
RETURN format('COMMENT ON TABLE %s IS %L;', remote_table, mark);

CREATE OR REPLACE FUNCTION _dropping(remote_table text) RETURNS text STABLE
RETURN format('DROP TABLE %s;', remote_table);

-- Constraints and indexes

CREATE OR REPLACE FUNCTION _add_checks(source oid, target text) RETURNS text STABLE
RETURN (SELECT coalesce(string_agg(format('ALTER TABLE %s ADD CONSTRAINT %I %s;', target, key, value), ''), '')
	FROM jsonb_each_text(_checks_of(source)));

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

-- Shows those of these indexes that the coordinator does not.  A name may be that of one shard's index.
CREATE OR REPLACE FUNCTION _declare_indexes(sharded regclass, indexes jsonb) RETURNS void
BEGIN ATOMIC
	SELECT _unguarded(concat(string_agg(_declaring_index(sharded, NULL, head, tail), '')))
	FROM _indexes_in(indexes)
	WHERE (head, _loosely(tail)) NOT IN (SELECT head, _loosely(tail) FROM _indexes_in(_indexes_of(sharded)));
END;

-- A FROM list and a WHERE clause for a shard's indexes with this definition, each as the JSON object "i".
CREATE OR REPLACE FUNCTION _matching_indexes(remote text, head text, tail text) RETURNS text IMMUTABLE
RETURN format($query$jsonb_array_elements((%s)) i WHERE i ->> 'head' = %L AND %s = %s$query$, _index_query(remote), head,
	_loosening($$i ->> 'tail'$$), _loosening(quote_literal(tail)));

-- The code that drops the shard's index with this definition.  A key must be found, or it might go
-- on rejecting rows.
CREATE OR REPLACE FUNCTION _dropping_index(remote text, is_key boolean, head text, tail text) RETURNS text
STABLE
RETURN format($code$
	SELECT i ->> 'name' INTO found_name FROM %1$s ORDER BY i ->> 'tail' <> %3$L;
	IF found_name IS NULL AND %4$L THEN
		RAISE 'shard %% lacks this key', %5$L USING ERRCODE = 'undefined_object',
			HINT = 'Try again, or run join_opt.check_cluster() on the coordinator.';
	ELSIF %2$L = 'ALTER TABLE ' THEN
		EXECUTE format('ALTER TABLE %%s DROP CONSTRAINT %%I', %5$L, found_name);
	ELSIF found_name IS NOT NULL THEN
		EXECUTE format('DROP INDEX %%I.%%I', (parse_ident(%5$L))[1], found_name);
	END IF;$code$, _matching_indexes(remote, head, tail), head, tail, is_key, remote);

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
			ARRAY(SELECT shard::text FROM join_opt._managed_shards() WHERE relation = managed))),
		(SELECT string_agg(format('ALTER TABLE %s OWNER TO %s;', s.oid::regclass, t.relowner::regrole), ' ')
			FROM join_opt._managed_shards() JOIN pg_class s ON s.oid = shard JOIN pg_class t ON t.oid = relation
			WHERE relation = managed AND s.relowner <> t.relowner)), '');
END $$;

-- The code that takes away what a worker's default privileges gave new tables, which would let in users whom the
-- managed table does not.
CREATE OR REPLACE FUNCTION _closing(remotes text[]) RETURNS text STABLE
RETURN format('EXECUTE concat((%s));', _revoking_query(remotes));

-- The command that grants a privilege on the schema of a worker's table, unless the user has it: few could grant it.
CREATE OR REPLACE FUNCTION _schema_granting(remote text, remote_user text, privilege text, option text) RETURNS text IMMUTABLE
RETURN format('DO %L; ', format('BEGIN IF NOT has_schema_privilege(%L, %L, %L) THEN %s END IF; END', remote_user,
	(parse_ident(remote))[1], privilege || option,
	_executing(format('GRANT %s ON SCHEMA %I TO %I%s', privilege, (parse_ident(remote))[1], remote_user, option))));

-- The commands that give these tables of a worker to the user that the source's owner is mapped to.  With them
-- the owner can change the table, let others use it, and index it if it could here.
CREATE OR REPLACE FUNCTION _remote_owning(source oid, worker text, tables text[]) RETURNS text STABLE
BEGIN ATOMIC
	SELECT concat(_schema_granting(tables[1], owner, 'USAGE', ' WITH GRANT OPTION'),
		CASE WHEN has_schema_privilege(relowner, relnamespace, 'CREATE')
			THEN _schema_granting(tables[1], owner, 'CREATE', ' WITH GRANT OPTION') END,
		(SELECT string_agg(DISTINCT format('ALTER TABLE %s OWNER TO %I;', remote, owner), ' ') FROM unnest(tables) remote))
	FROM pg_class, _remote_user(relowner, worker) owner WHERE oid = source AND owner IS NOT NULL;
END;

-- The commands that give these shards of a worker their owner and their grants.  The first argument is the table
-- whose privileges count.
CREATE OR REPLACE FUNCTION _remote_granting(source oid, sharded regclass, worker text, remotes text[]) RETURNS text
STABLE
BEGIN ATOMIC
	WITH users AS (
		SELECT remote_user, string_agg(privilege || coalesce(' (' || quote_ident(column_name) || ')', ''), ', '
			ORDER BY privilege, column_name) AS privileges
		FROM _remote_privileges(source, sharded, worker) GROUP BY 1)
	SELECT concat_ws(' ',
		_remote_owning(source, worker, remotes || (SELECT remote_table FROM managed_tables WHERE relation = sharded)),
		string_agg(_schema_granting(remotes[1], remote_user, 'USAGE', '')
			|| format('GRANT %s ON %s TO %I;', privileges, array_to_string(remotes, ', '), remote_user), ' ' ORDER BY remote_user))
	FROM users;
END;

-- Likewise, but it first takes all privileges from these users, if there are any.
CREATE OR REPLACE FUNCTION _regranting(sharded regclass, worker text, remotes text[], users text)
RETURNS text STABLE
RETURN concat_ws(' ', 'REVOKE ALL ON ' || array_to_string(remotes, ', ') || ' FROM ' || users || ' CASCADE;',
	_remote_granting(sharded, sharded, worker, remotes));

-- The commands that complete a worker's shards once they have their rows.  The indexes are given as
-- _index_query() yields them.
CREATE OR REPLACE FUNCTION _finishing(source regclass, sharded regclass, worker text, remote_table text,
	indexes jsonb) RETURNS text STABLE SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
	SELECT concat(_add_checks(source, remote_table),
		(SELECT string_agg(_indexing(remote, head, tail), '') FROM unnest(remotes) remote, _indexes_in(indexes)),
		_remote_granting(source, sharded, worker, remotes),
		(SELECT string_agg(format('ANALYZE %s;', remote), '') FROM unnest(remotes) remote))
	FROM _routes(sharded) WHERE server = worker;
END;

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

