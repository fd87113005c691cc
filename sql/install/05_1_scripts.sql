-- Internal: running SQL on the workers, in the user's transaction or outside of any
--
-- "Code" is a piece of PL/pgSQL for a worker.  It needs no extension there.

-- Runs each statement on its shard's server, through the connection that postgres_fdw has for the role.
CREATE OR REPLACE FUNCTION _in_transaction(role oid, shards regclass[], statements text[], writes boolean)
RETURNS text[] AS 'MODULE_PATHNAME', 'join_opt_in_transaction' LANGUAGE C STRICT;

-- Starts those connections' transactions again, which gives up their snapshots.  They must have done nothing else.
CREATE OR REPLACE FUNCTION _restart(role oid, shards regclass[]) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_restart' LANGUAGE C STRICT;

-- Such a connection.  NULL stands for the one that _open() makes.
CREATE TYPE _route AS (role oid, shard regclass);

CREATE OR REPLACE FUNCTION _ask(worker text, via _route, statement text) RETURNS text
RETURN CASE WHEN via IS NULL THEN _on_server(worker, statement)
	ELSE (_in_transaction((via).role, ARRAY[(via).shard], ARRAY[statement], false))[1] END;

-- Each worker of a managed table, with a foreign table that leads there, and the names of the shards that it has.
CREATE OR REPLACE FUNCTION _routes(managed regclass) RETURNS TABLE (server text, shard regclass, remotes text[])
STABLE
BEGIN ATOMIC
	SELECT server, min(shard::oid), array_agg(remote ORDER BY shard) FROM _managed_shards()
	WHERE relation = managed GROUP BY server ORDER BY server;
END;

CREATE OR REPLACE FUNCTION _executing(commands text) RETURNS text IMMUTABLE
RETURN coalesce('EXECUTE ' || quote_literal(nullif(commands, '')) || '; ', '');

-- The code that runs other code under these settings, and then gives the transaction its own back.
CREATE OR REPLACE FUNCTION _under(settings jsonb, code text) RETURNS text IMMUTABLE
RETURN format($code$
	DECLARE
		wanted constant jsonb := %L;
		former constant jsonb := (SELECT jsonb_object_agg(key, current_setting(key)) FROM jsonb_each(wanted));
	BEGIN
		PERFORM set_config(key, value, true) FROM jsonb_each_text(wanted);
		%s
		PERFORM set_config(key, value, true) FROM jsonb_each_text(former);
	END; $code$, settings, code);

-- The statements that run code, with constants read as they were printed here.  They yield the variable "answer".
CREATE OR REPLACE FUNCTION _script(code text) RETURNS text IMMUTABLE
RETURN format('DO %L; SELECT current_setting(''join_opt_change.answer'')', format($code$
	DECLARE
		answer text := '';
		found_name text;
	BEGIN
		%s
		PERFORM set_config('join_opt_change.answer', answer, true);
	END $code$,
	_under('{"array_nulls": "on", "bytea_output": "hex", "lc_monetary": "C", "quote_all_identifiers": "off",
		"xmloption": "content", "standard_conforming_strings": "on", "check_function_bodies": "off"}', code)));

-- Runs each code on its shard's server, as part of this transaction.
CREATE OR REPLACE FUNCTION _run(role oid, shards regclass[], codes text[]) RETURNS text[]
RETURN _in_transaction(role, shards, ARRAY(SELECT _script(code) FROM unnest(codes) code), true);

-- Runs each statement on its server, outside of any transaction.  The servers work at the same time.
CREATE OR REPLACE FUNCTION _outside_transaction(role oid, servers text[], statements text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	turn record;
BEGIN
	PERFORM join_opt._open(server, role), join_opt._on_server(server, 'COMMIT; SET search_path = pg_catalog;
		SET standard_conforming_strings = on; SET array_nulls = on; SET lc_monetary = ''C''; SET xmloption = content')
	FROM (SELECT DISTINCT unnest(servers)) s(server);
	FOR turn IN
		SELECT array_agg(server) AS names, array_agg(statement) AS texts
		FROM (SELECT *, row_number() OVER (PARTITION BY server ORDER BY place) AS number
			FROM unnest(servers, statements) WITH ORDINALITY s(server, statement, place)) numbered
		GROUP BY number ORDER BY number
	LOOP
		PERFORM join_opt._on_servers(turn.names, turn.texts);
	END LOOP;
END $$;

-- postgres_fdw keeps a connection's snapshot and options until the transaction ends.
CREATE OR REPLACE FUNCTION _is_in_use(server text, OUT is_in_use boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = error AS $$
DECLARE
	fdw constant regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'postgres_fdw');
BEGIN
	EXECUTE format('SELECT %s.postgres_fdw_disconnect($1)', fdw) USING server;
	EXECUTE format('SELECT $1 IN (SELECT server_name FROM %s.postgres_fdw_get_connections())', fdw)
		INTO is_in_use USING server;
END $$;

CREATE OR REPLACE FUNCTION _require_unused(action text, server text) RETURNS void
BEGIN ATOMIC
	SELECT _raise('25001', format('cannot %s: this transaction has already used server "%s"', action, server),
		'Run it in a transaction of its own.') WHERE _is_in_use(server);
END;
