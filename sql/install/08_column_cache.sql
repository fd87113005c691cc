-- The column cache

CREATE OR REPLACE FUNCTION _cached_tables() RETURNS TABLE (relation oid, bytes bigint, pages bigint, hits bigint)
AS 'MODULE_PATHNAME', 'join_opt_cached_tables' LANGUAGE C;

CREATE OR REPLACE FUNCTION _own_cache_usage()
RETURNS TABLE (relation regclass, remote text, bytes bigint, pages bigint, all_pages bigint, hits bigint)
BEGIN ATOMIC
	SELECT c.oid, format('%I.%I', nspname, relname), bytes, pages,
		pg_relation_size(c.oid) / current_setting('block_size')::int, hits
	FROM _cached_tables() JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace;
END;

-- A shard that the cache lacks counts towards its table's pages all the same.
CREATE OR REPLACE FUNCTION _cache_usage_on(worker text)
RETURNS TABLE (root regclass, bytes bigint, pages bigint, all_pages bigint, hits bigint)
BEGIN ATOMIC
	SELECT _connect(worker);
	WITH copies AS (
		SELECT DISTINCT coalesce(r.relation, root) AS root, remote
		FROM _shards() s LEFT JOIN replicas r ON r.handle = s.shard WHERE s.server = worker)
	SELECT root, bytes, pages, all_pages, hits
	FROM copies JOIN json_to_recordset(_on_server(worker, format($$
			SELECT json_agg(shards) FROM (SELECT remote, bytes, pages, hits,
					pg_relation_size(to_regclass(remote)) / current_setting('block_size')::int AS all_pages
				FROM unnest(%L::text[]) remote LEFT JOIN join_opt._own_cache_usage() USING (remote)) shards$$,
			ARRAY(SELECT DISTINCT remote FROM copies)))::json)
		AS (remote text, bytes bigint, pages bigint, all_pages bigint, hits bigint) USING (remote);
END;

CREATE OR REPLACE VIEW column_cache_usage AS
	SELECT worker, root AS table_name, sum(bytes)::bigint AS bytes,
		round(least(sum(pages) / nullif(sum(all_pages), 0), 1), 2) AS page_share, sum(hits)::bigint AS hits
	FROM (SELECT server::text AS worker, remote.* FROM workers, _cache_usage_on(server) remote
		UNION ALL SELECT NULL, relation, bytes, pages, all_pages, hits FROM _own_cache_usage()) usage
	GROUP BY 1, 2 HAVING sum(bytes) > 0;

COMMENT ON VIEW column_cache_usage IS 'what the column cache holds, by worker and table';

CREATE OR REPLACE FUNCTION _forget_columns() RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_forget_columns' LANGUAGE C;

CREATE OR REPLACE FUNCTION clear_column_cache() RETURNS void
BEGIN ATOMIC
	SELECT _connect(server) FROM workers;
	SELECT _on_server(server, 'SELECT join_opt._forget_columns()') FROM workers;
	SELECT _forget_columns();
END;

COMMENT ON FUNCTION clear_column_cache IS 'empties this database''s column cache, here and on the workers';

CREATE OR REPLACE FUNCTION _await_drop() RETURNS event_trigger
AS 'MODULE_PATHNAME', 'join_opt_await_drop' LANGUAGE C;

-- These can take a table or a column with them.  DROP TABLE and ALTER TABLE load the library by the guard.
CREATE EVENT TRIGGER join_opt_await_drop ON ddl_command_start
WHEN TAG IN ('DROP SCHEMA', 'DROP OWNED', 'DROP MATERIALIZED VIEW', 'DROP TYPE', 'DROP DOMAIN', 'DROP EXTENSION')
EXECUTE FUNCTION _await_drop();

ALTER EVENT TRIGGER join_opt_await_drop ENABLE ALWAYS;
