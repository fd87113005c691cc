-- Internal: what the functions that are written in SQL share

CREATE OR REPLACE FUNCTION _require_superuser(action text) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_require_superuser' LANGUAGE C STRICT;

-- The connection is in a transaction, and lasts until the exception block or statement ends.
CREATE OR REPLACE FUNCTION _connect(server text) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_connect' LANGUAGE C STRICT;

CREATE OR REPLACE FUNCTION _on_servers(servers text[], statements text[]) RETURNS text[]
AS 'MODULE_PATHNAME', 'join_opt_on_servers' LANGUAGE C STRICT;

CREATE OR REPLACE FUNCTION _on_server(server text, statement text) RETURNS text
RETURN (_on_servers(ARRAY[server], ARRAY[statement]))[1];

CREATE OR REPLACE FUNCTION _find_server(name text) RETURNS text
AS 'MODULE_PATHNAME', 'join_opt_find_server' LANGUAGE C STRICT STABLE;

CREATE OR REPLACE FUNCTION _link_name(server oid, of_peer boolean) RETURNS text
AS 'MODULE_PATHNAME', 'join_opt_link_name' LANGUAGE C STRICT STABLE;

CREATE OR REPLACE FUNCTION _option(options text[], name text) RETURNS text IMMUTABLE
RETURN (SELECT option_value FROM pg_options_to_table(options) WHERE option_name = name);

-- A table's name, quoted, and qualified whatever the search_path is.
CREATE OR REPLACE FUNCTION _name_of(relation oid) RETURNS text STABLE
RETURN (pg_identify_object('pg_class'::regclass, relation, 0)).identity;

CREATE OR REPLACE FUNCTION _servers()
RETURNS TABLE (id oid, name text, options text[], is_linked boolean, is_worker boolean) STABLE
BEGIN ATOMIC
	SELECT s.oid, srvname, srvoptions, is_linked, _is_worker(s.oid)
	FROM pg_foreign_server s
		JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw
		JOIN pg_proc p ON p.oid = fdwhandler AND prosrc = 'postgres_fdw_handler',
		LATERAL (SELECT EXISTS (SELECT FROM pg_foreign_server link
			WHERE link.srvname = _link_name(s.oid, false))) l(is_linked);
END;

-- Each postgres_fdw table, with the table that it is a shard of, or else itself.
CREATE OR REPLACE FUNCTION _shards()
RETURNS TABLE (shard regclass, root regclass, server text, remote_schema name, remote_name name,
	remote text) STABLE
BEGIN ATOMIC
	SELECT c.oid, coalesce(pg_partition_root(c.oid), c.oid), s.name, r.schema, r.name,
		format('%I.%I', r.schema, r.name)
	FROM pg_foreign_table
		JOIN _servers() s ON s.id = ftserver
		JOIN pg_class c ON c.oid = ftrelid
		JOIN pg_namespace n ON n.oid = relnamespace,
		LATERAL (SELECT coalesce(_option(ftoptions, 'schema_name'), nspname),
			coalesce(_option(ftoptions, 'table_name'), relname)) r(schema, name);
END;

-- The column that a table is hashed by, if it is that simple.
CREATE OR REPLACE FUNCTION _hash_column(relation oid) RETURNS smallint STABLE
RETURN (SELECT nullif(partattrs[0], 0) FROM pg_partitioned_table
	WHERE partrelid = relation AND partstrat = 'h' AND partnatts = 1);

