-- Making a managed table an ordinary one again

-- A sharded table, and those that foreign keys tie it to.  They can have their keys only if all are ordinary.
CREATE OR REPLACE FUNCTION _tied_group(sharded regclass) RETURNS regclass[] STABLE
BEGIN ATOMIC
	WITH RECURSIVE tied(root) AS (
		SELECT sharded UNION
		SELECT unnest(roots) FROM tied, managed_foreign_keys,
			LATERAL (SELECT ARRAY[pg_partition_root(relation), pg_partition_root(referenced)]) r(roots)
		WHERE root = ANY (roots) AND NOT _is_replicated(referenced))
	SELECT array_agg(root ORDER BY root) FROM tied;
END;

CREATE OR REPLACE FUNCTION _unshard(roots regclass[]) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lc_monetary = 'C' AS $$
DECLARE
	members constant regclass[] := ARRAY(SELECT join_opt._downwards(unnest(roots)));
	units constant regclass[] := ARRAY(SELECT member FROM unnest(members) member WHERE join_opt._is_sharded(member));
	role constant oid := current_user::regrole;
	afterwards text;
	heaps regclass[] := '{}'::regclass[];
	unit regclass;
	total bigint := 0;
BEGIN
	FOREACH unit IN ARRAY units LOOP
		IF join_opt._missing_ranges(unit) IS NOT NULL THEN
			PERFORM join_opt._raise('55000', format('cannot undistribute table %s: it has no shard for %s', unit,
				join_opt._missing_ranges(unit)), 'Attach the missing shards first.');
		END IF;
	END LOOP;
	PERFORM join_opt._require_unused('undistribute table ' || roots[1], server)
	FROM (SELECT DISTINCT server FROM join_opt._managed_shards() WHERE relation = ANY (units)) s;

	-- The keys come last, since they may refer to one another.
	afterwards := concat(
		(SELECT string_agg(concat(CASE WHEN storage[1] ~ 'UNLOGGED' THEN format('ALTER TABLE %s SET UNLOGGED;', source) END,
				format('ALTER TABLE %s SET', source) || nullif(substr(storage[2], length(' WITH ')), '') || ';'), '')
			FROM unnest(units) source, join_opt._storage_of(source) storage),
		(SELECT string_agg(format('ALTER TABLE %s ADD CONSTRAINT %I %s;', relation, name, substr(tail, length(' ADD ') + 1)), '')
			FROM join_opt.managed_tables JOIN join_opt.managed_indexes ON table_id = id
			WHERE relation = ANY (units) AND starts_with(tail, ' ADD EXCLUDE ')
				AND NOT EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conname) = (relation, name))),
		(SELECT string_agg(format('ALTER TABLE %s %s;', relation, join_opt._adding_key(fk, referenced::text)), '')
			FROM join_opt.managed_foreign_keys fk WHERE relation = ANY (members) AND NOT is_inherited));

	PERFORM join_opt._use_default_monetary_locale();
	FOREACH unit IN ARRAY units LOOP
		RAISE NOTICE 'copying % from its shards', unit;
		heaps := heaps || join_opt._gather(unit);
		total := total + join_opt._here(format('SELECT count(*) FROM %s', heaps[cardinality(heaps)]))::bigint;
	END LOOP;
	SET LOCAL lc_monetary = 'C';

	EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', array_to_string(roots, ', '));
	PERFORM join_opt._untie(unnest(units), role);
	PERFORM join_opt._retire(members::oid[]);
	PERFORM join_opt._drop_idle_loaders();
	PERFORM join_opt._set_keys_valid(members, true);
	PERFORM join_opt._drop_partitions(relation), join_opt._take_heap(relation, heap) FROM unnest(units, heaps) u(relation, heap);
	PERFORM join_opt._unguarded(afterwards);
	EXECUTE 'ANALYZE ' || array_to_string(roots, ', ');
	RETURN total;
END $$;

CREATE OR REPLACE FUNCTION undistribute_table(relation regclass) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	roots regclass[];
	moved bigint := 0;
BEGIN
	PERFORM join_opt._require_arguments('undistribute a table', ARRAY[relation], '{""}');
	PERFORM join_opt._lock_sources('undistribute', ARRAY[relation], 'EXCLUSIVE');
	IF join_opt._is_replicated(relation) THEN
		PERFORM join_opt._unreplicate(relation);
	ELSIF join_opt._is_sharded(relation) OR join_opt._is_sharded_parent(relation) THEN
		roots := join_opt._tied_group(relation);
		PERFORM join_opt._lock_sources('undistribute', roots, 'EXCLUSIVE');
		IF cardinality(roots) > 1 THEN
			RAISE NOTICE 'foreign keys tie % together, so all become ordinary tables', array_to_string(roots, ', ');
		END IF;
		moved := join_opt._unshard(roots);
	ELSE
		PERFORM join_opt._raise('42809', format('cannot undistribute table %s: it is not a managed table', relation),
			'Copy the rows of hand-made shards with CREATE TABLE AS.');
	END IF;
	RAISE NOTICE 'the old rows are still on the workers' USING HINT = 'After you commit, join_opt.drop_leftovers() removes them.';
	RETURN moved;
END $$;

COMMENT ON FUNCTION undistribute_table IS 'makes a sharded or replicated table an ordinary one again';

