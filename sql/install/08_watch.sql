-- Views

CREATE OR REPLACE FUNCTION _shard_sizes(relation regclass)
RETURNS TABLE (server oid, rows float8, bytes float8, is_missing boolean, is_stale boolean)
AS 'MODULE_PATHNAME', 'join_opt_shard_sizes' LANGUAGE C STRICT;

CREATE OR REPLACE FUNCTION _table_statistics(relation regclass, OUT shards bigint, OUT servers bigint,
	OUT rows bigint, OUT bytes bigint, OUT skew numeric, OUT statistics text) STABLE
BEGIN ATOMIC
	SELECT count(*), count(DISTINCT server),
		CASE WHEN every(rows IS NOT NULL) THEN sum(rows) END,
		CASE WHEN every(bytes IS NOT NULL) THEN sum(bytes) END,
		CASE WHEN every(bytes IS NOT NULL) THEN round((max(bytes) / nullif(avg(bytes), 0))::numeric, 2) END,
		CASE WHEN bool_or(is_missing) OR (SELECT reltuples < 0 FROM pg_class WHERE oid = relation)
				THEN 'missing'
			WHEN bool_or(is_stale) THEN 'stale'
			WHEN every(is_stale IS NOT NULL) THEN 'fresh'
			ELSE 'unknown' END
	FROM _shard_sizes(relation);
END;

CREATE OR REPLACE VIEW table_statistics AS
	SELECT root AS table_name, figures.*
	FROM (SELECT DISTINCT root FROM _shards() WHERE has_table_privilege(root, 'SELECT')
			EXCEPT SELECT handle FROM replicas) tables,
		_table_statistics(root) figures;

COMMENT ON VIEW table_statistics IS 'each sharded table''s size and skew, and the state of its statistics';

CREATE OR REPLACE FUNCTION _stat_joins(OUT scope text, OUT runs bigint, OUT broadcast_joins bigint,
	OUT shuffle_joins bigint, OUT colocated_joins bigint, OUT rows_moved bigint, OUT bytes_moved bigint,
	OUT coordinator_bytes bigint, OUT spills bigint, OUT spilled_bytes bigint,
	OUT peak_memory_bytes bigint, OUT largest_broadcast_bytes bigint, OUT switches bigint,
	OUT timeouts bigint, OUT fallbacks bigint, OUT fallback_reasons jsonb, OUT stats_reset timestamptz,
	OUT writes bigint, OUT rows_written bigint)
AS 'MODULE_PATHNAME', 'join_opt_stat_joins' LANGUAGE C;

CREATE OR REPLACE VIEW stat_joins AS SELECT * FROM _stat_joins();

COMMENT ON VIEW stat_joins IS 'what join_opt has done in this database';

CREATE OR REPLACE FUNCTION stat_joins_reset() RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_stat_joins_reset' LANGUAGE C;

COMMENT ON FUNCTION stat_joins_reset IS 'sets the figures of stat_joins to zero';

GRANT SELECT ON table_statistics, stat_joins TO PUBLIC;

