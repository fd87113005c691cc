-- Internal: the arguments of distribute_table(), and where they put the shards

CREATE OR REPLACE FUNCTION _refuse(relation regclass, cause text, hint text, code text DEFAULT '0A000') RETURNS void
RETURN _raise(code, format('cannot distribute table %s: %s', relation, cause), hint);

-- Takes the name as it is stored, or as it would be typed in SQL.
CREATE OR REPLACE FUNCTION _find_column(relation regclass, typed text) RETURNS name
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	spellings text[] := ARRAY[typed];
	result name;
BEGIN
	BEGIN
		spellings := spellings || array_to_string(parse_ident(typed), '.');
	EXCEPTION WHEN invalid_parameter_value THEN
		spellings := spellings || btrim(typed);
	END;
	SELECT attname INTO result FROM pg_attribute
	WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND attname = ANY (spellings)
	ORDER BY attname <> typed LIMIT 1;
	IF NOT FOUND THEN
		PERFORM join_opt._refuse(relation, format('it has no column "%s"', typed),
			'Name the column that most joins use.', '42703');
	END IF;
	RETURN result;
END $$;

CREATE TYPE _placement AS (server text, bound text);

-- NULL unless the table is partitioned by the hash of one column, into postgres_fdw tables.
CREATE OR REPLACE FUNCTION _layout_of(sharded oid) RETURNS _placement[] STABLE
BEGIN ATOMIC
	SELECT array_agg((server, bound)::_placement ORDER BY length(bound), bound)
	FROM pg_inherits LEFT JOIN _shards() ON shard = inhrelid, _bound(inhrelid) bound
	WHERE inhparent = sharded AND _hash_column(sharded) IS NOT NULL
	HAVING every(server IS NOT NULL);
END;

CREATE OR REPLACE FUNCTION _servers_in(layout _placement[]) RETURNS text[] IMMUTABLE
RETURN ARRAY(SELECT server FROM unnest(layout) GROUP BY server ORDER BY server COLLATE "C");

-- The sharded table itself, or one of those beneath a sharded parent.
CREATE OR REPLACE FUNCTION _model(relation regclass) RETURNS regclass STABLE
RETURN coalesce((SELECT min(member::oid) FROM _downwards(relation) member
	WHERE _is_sharded_parent(relation) AND _is_sharded(member)), relation);

CREATE OR REPLACE FUNCTION _colocated_layout(relation regclass, other regclass) RETURNS _placement[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	layout constant join_opt._placement[] := join_opt._layout_of(join_opt._model(other));
	missing constant text := join_opt._missing_ranges(join_opt._model(other));
BEGIN
	IF layout IS NULL THEN
		PERFORM join_opt._refuse(relation, format('%s is not sharded by the hash of one column', other),
			'Colocate with a table whose hash partitions are all postgres_fdw tables.', '42809');
	ELSIF missing IS NOT NULL THEN
		PERFORM join_opt._refuse(relation, format('%s has no shard for %s', other, missing),
			'Attach the missing shards first.', '55000');
	END IF;
	RETURN layout;
END $$;

-- The servers that a user names, or else all workers, in the order of their names.
CREATE OR REPLACE FUNCTION _chosen_servers(typed_names text[]) RETURNS text[] STABLE
RETURN ARRAY(SELECT name FROM _servers()
	WHERE CASE WHEN typed_names IS NULL THEN is_worker
		ELSE name IN (SELECT _find_server(coalesce(typed, '')) FROM unnest(typed_names) typed) END
	ORDER BY name COLLATE "C");

CREATE OR REPLACE FUNCTION _layout(relation regclass, shard_count integer, colocate_with regclass,
	servers text[]) RETURNS _placement[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	layout join_opt._placement[];
BEGIN
	IF colocate_with IS NOT NULL AND num_nonnulls(shard_count, servers) > 0 THEN
		PERFORM join_opt._refuse(relation, 'colocate_with decides its shard count and servers',
			'Leave those arguments out.', '22023');
	ELSIF colocate_with IS NOT NULL THEN
		RETURN join_opt._colocated_layout(relation, colocate_with);
	END IF;

	servers := join_opt._chosen_servers(servers);
	IF cardinality(servers) = 0 THEN
		PERFORM join_opt._refuse(relation, 'there is no worker',
			'Call join_opt.add_worker() or join_opt.connect_workers().', '55000');
	ELSIF shard_count NOT BETWEEN 1 AND 1024 THEN
		PERFORM join_opt._refuse(relation, 'shard_count must be between 1 and 1024',
			'A few shards for each worker leave room to grow.', '22023');
	END IF;

	-- Tables with as many shards are colocated unasked, also once rebalance() has moved some.
	SELECT model INTO layout FROM join_opt.managed_tables t, join_opt._layout_of(t.relation) model
	WHERE coalesce(t.shard_count = _layout.shard_count, t.shard_count IN (2 * cardinality(servers), 3 * cardinality(servers)))
		AND join_opt._servers_in(model) = servers AND join_opt._missing_ranges(t.relation) IS NULL
		AND (SELECT max(n) - min(n) <= 1 FROM (SELECT count(*) FROM unnest(model) GROUP BY server) shards(n))
	ORDER BY t.relation LIMIT 1;

	-- Each shard costs a little in every query.  Three for each worker let a third worker take its third from two.
	shard_count := coalesce(shard_count, least(3 * cardinality(servers), 1024));
	RETURN coalesce(layout, ARRAY(
		SELECT (servers[n % cardinality(servers) + 1],
			format('FOR VALUES WITH (modulus %s, remainder %s)', shard_count, n))::join_opt._placement
		FROM generate_series(0, shard_count - 1) n));
END $$;

