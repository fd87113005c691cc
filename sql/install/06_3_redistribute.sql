-- Sharding a table anew
--
-- The new shards are made from the table's definition on the coordinator.  Whatever the old shards
-- have beyond that would be lost, so it is a reason to refuse.

-- What a shard holds or enforces that its table does not declare, as a cause and a hint, or NULL.
CREATE OR REPLACE FUNCTION _undeclared(relation regclass, shard regclass, worker text, remote text)
RETURNS text[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	there constant jsonb := join_opt._on_server(worker, join_opt._definition_query(remote))::jsonb;
BEGIN
	RETURN (SELECT ARRAY[cause, hint] FROM (
		SELECT 1, format('%s is missing, or is not an ordinary table', remote),
			'Copy the rows into an ordinary table here, and distribute that.'
		WHERE (there ->> 'is_ordinary')::boolean IS NOT TRUE
		UNION ALL
		SELECT 2, format('column "%s" of %s is %s, and here it is %s', name, remote,
			coalesce(actual, 'missing'), coalesce(declared, 'not declared')),
			'Make the table and its shards agree first; see join_opt.check_cluster().'
		FROM join_opt._column_differences(shard, there)
		UNION ALL
		SELECT 3, format('%s has %s, and the table does not', remote, rule),
			'Declare that on the table too, or drop it there.'
		FROM jsonb_array_elements_text(there -> 'rules') rule
		WHERE NOT join_opt._definition(relation) -> 'rules' ? rule
	) found(place, cause, hint) ORDER BY place, cause LIMIT 1);
END $$;

-- A privilege that a hand-made shard withholds from a mapped user, and that new shards would grant.
CREATE OR REPLACE FUNCTION _withheld(relation regclass, worker text, remote text) RETURNS text[]
RETURN _on_server(worker, format($sql$
	SELECT ARRAY[format('user "%%s" lacks %%s on %%s', remote_user, privilege, %1$L),
		'The new shards would get the privileges of the table. Grant it there, or revoke it here.']
	FROM jsonb_to_recordset(%2$L) held(remote_user name, privilege text, column_name name), pg_attribute
	WHERE attrelid = %1$L::regclass AND attnum > 0 AND NOT attisdropped
		AND attname = coalesce(column_name, attname)
		AND NOT CASE WHEN privilege IN ('DELETE', 'TRUNCATE')
			THEN has_table_privilege(remote_user, attrelid, privilege)
			ELSE has_column_privilege(remote_user, attrelid, attnum, privilege) END
	LIMIT 1
$sql$, remote, (SELECT jsonb_agg(held) FROM _mapped_privileges(relation, worker) held)))::text[];

-- Refuses a table that would change by being sharded anew, and returns its shards' indexes.
CREATE OR REPLACE FUNCTION _check_old_shards(relation regclass, key name) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	managed_id constant uuid :=
		(SELECT id FROM join_opt.managed_tables t WHERE t.relation = _check_old_shards.relation);
	worker text;
	old record;
	obstacle text[];
	indexes jsonb := '[]'::jsonb;
BEGIN
	IF (SELECT every(shard IS NOT NULL) FROM pg_partition_tree(relation)
			LEFT JOIN join_opt._shards() ON shard = relid WHERE isleaf) IS NOT TRUE
		OR EXISTS (SELECT FROM pg_partition_tree(relation) JOIN pg_attribute ON attrelid = relid
			WHERE attfdwoptions IS NOT NULL)
		OR pg_partition_root(relation) <> relation
	THEN
		PERFORM join_opt._refuse(relation,
			'not all of its partitions are postgres_fdw tables with the same column names',
			'For an ordinary table, use join_opt.distribute_table().', 'wrong_object_type');
	ELSIF managed_id IS NOT NULL AND join_opt._missing_ranges(relation) IS NOT NULL THEN
		PERFORM join_opt._refuse(relation, 'it has no shard for ' || join_opt._missing_ranges(relation),
			'Attach the missing shards first.', 'object_not_in_prerequisite_state');
	END IF;

	FOR worker IN SELECT DISTINCT server FROM join_opt._shards() WHERE root = relation ORDER BY 1 LOOP
		PERFORM join_opt._open(worker);
		FOR old IN SELECT shard, remote FROM join_opt._shards()
			WHERE root = relation AND server = worker ORDER BY shard
		LOOP
			obstacle := coalesce(
				join_opt._undeclared(relation, old.shard, worker, old.remote),
				join_opt._on_server(worker, join_opt._obstacle_query(old.remote, key))::text[],
				CASE WHEN managed_id IS NULL THEN join_opt._withheld(relation, worker, old.remote) END,
				CASE WHEN join_opt._money_remedy(relation, worker) IS NOT NULL
					THEN ARRAY['money is printed in another way', 'See join_opt.check_cluster().'] END);
			IF obstacle IS NOT NULL THEN
				PERFORM join_opt._refuse(relation, format('on server "%s", %s', worker, obstacle[1]), obstacle[2]);
			END IF;
			indexes := indexes || (
				SELECT coalesce(jsonb_agg(DISTINCT i), '[]')
				FROM join_opt._indexes_in(join_opt._on_server(worker, join_opt._index_query(old.remote))::jsonb) i);
		END LOOP;
		PERFORM join_opt._on_server(worker, 'COMMIT');
	END LOOP;

	-- The new shards get each index that any old one has, but a key would then reject more rows.
	SELECT ARRAY[min(name), btrim(tail)] INTO obstacle FROM join_opt._indexes_in(indexes) WHERE is_key
	GROUP BY head, tail HAVING count(*) < (SELECT count(*) FROM join_opt._shards() WHERE root = relation);
	IF FOUND THEN
		PERFORM join_opt._refuse(relation, format('only some of its shards have a key like "%s"', obstacle[1]),
			'Give it to all of them, or drop it.');
	END IF;
	RETURN (SELECT coalesce(jsonb_agg(merged), '[]') FROM (
		SELECT coalesce(min(known.name), min(i.name)) AS name, i.is_key, head, tail
		FROM join_opt._indexes_in(indexes) i
			LEFT JOIN (SELECT * FROM join_opt.managed_indexes WHERE table_id = managed_id) known
				USING (head, tail)
		GROUP BY i.is_key, head, tail ORDER BY 1) merged);
END $$;

CREATE OR REPLACE FUNCTION redistribute_table(relation regclass, column_name text, shard_count integer DEFAULT NULL,
	colocate_with regclass DEFAULT NULL, servers text[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	key constant pg_attribute := join_opt._lock_source(relation, column_name, 'EXCLUSIVE');
	layout constant join_opt._placement[] :=
		join_opt._layout(relation, shard_count, colocate_with, servers);
	was_managed constant boolean := relation IN (SELECT t.relation FROM join_opt.managed_tables t);
	indexes jsonb;
	moved bigint;
BEGIN
	indexes := join_opt._check_old_shards(relation, key.attname);
	PERFORM join_opt._require_unused(relation, server)
	FROM (SELECT DISTINCT server FROM join_opt._shards() WHERE root = relation) old;

	moved := join_opt._distribute(relation, key, layout, colocate_with, indexes);
	RAISE NOTICE 'the old shards are still on the workers' USING HINT = CASE WHEN was_managed
		THEN 'After you commit, join_opt.drop_leftovers() removes them.'
		ELSE 'join_opt did not make them, and leaves them as they are.' END;
	RETURN moved;
END $$;

COMMENT ON FUNCTION redistribute_table IS 'shards a table anew: by another column, or on other workers';

-- Why redistribute_table() would refuse, or NULL.  It takes no lock, and changes nothing.
CREATE OR REPLACE FUNCTION _redistribution_obstacle(relation regclass, column_name text, colocate_with regclass)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	key pg_attribute;
BEGIN
	PERFORM join_opt._require_superuser('find out whether it can be sharded anew');
	key := join_opt._find_column(relation, column_name);
	PERFORM join_opt._check_old_shards(relation, key.attname);
	PERFORM join_opt._check_table(relation, key);
	PERFORM join_opt._check_servers(relation,
		ARRAY(SELECT DISTINCT server FROM unnest(join_opt._layout(relation, NULL, colocate_with, NULL))));
	RETURN NULL;
EXCEPTION WHEN OTHERS THEN
	RETURN SQLERRM;
END $$;

