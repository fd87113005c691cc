-- Sharding a table anew
--
-- The new shards are made from the table's definition on the coordinator.  Whatever the old shards
-- have beyond that would be lost, so it is a reason to refuse.

-- The query yields what would be lost with a shard, here or on its worker, as a cause and a hint; or no row.
-- The foreign keys with these names are known, and are made again.
CREATE OR REPLACE FUNCTION _attachment_query(relation text, known_keys name[]) RETURNS text IMMUTABLE
RETURN format($query$
	SELECT ARRAY[cause, hint] FROM pg_class c, LATERAL (
		SELECT format('foreign key "%%s" leads from %%s to %%s', conname, conrelid::regclass,
			confrelid::regclass), 'Drop it first.'
		FROM pg_constraint WHERE contype = 'f' AND c.oid IN (conrelid, confrelid) AND conname <> ALL (%2$L)
		UNION ALL
		SELECT format('it has trigger "%%s"', tgname), 'Drop it, and create it again afterwards.'
		FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal AND tgparentid = 0
		UNION ALL
		SELECT 'it has row security', 'Disable it and drop its policies first.'
		WHERE relrowsecurity OR EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid)
		UNION ALL
		SELECT format('it has rule "%%s"', rulename), 'Drop it, and create it again afterwards.'
		FROM pg_rewrite WHERE ev_class = c.oid
		UNION ALL
		SELECT 'it is in a publication or a subscription', 'Logical replication needs local rows.'
		WHERE c.oid IN (SELECT prrelid FROM pg_publication_rel
			UNION ALL SELECT srrelid FROM pg_subscription_rel
			UNION ALL SELECT format('%%I.%%I', schemaname, tablename)::regclass FROM pg_publication_tables
				WHERE tablename = c.relname AND has_schema_privilege(schemaname, 'USAGE'))
		UNION ALL
		SELECT 'it has a security label', 'Remove it first.'
		FROM pg_seclabel WHERE (classoid, objoid) = (c.tableoid, c.oid)
		UNION ALL
		SELECT 'it belongs to an extension', 'Distribute a copy of it.'
		FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e')
		UNION ALL
		SELECT coalesce((SELECT pg_describe_object(c.tableoid, ev_class, 0) FROM pg_rewrite r
					WHERE (r.tableoid, r.oid) = (classid, objid)),
				pg_describe_object(classid, objid, objsubid)) || ' depends on it',
			'Drop that, and create it again afterwards.'
		FROM pg_depend d, pg_type t
		WHERE t.oid = reltype AND deptype = 'n' AND classid <> 'pg_constraint'::regclass AND (classid, objid) <> (c.tableoid, c.oid)
			AND (refclassid, refobjid) IN
				((c.tableoid, c.oid), (t.tableoid, t.oid), (t.tableoid, typarray))
			AND NOT EXISTS (SELECT FROM pg_depend own WHERE own.deptype IN ('a', 'i')
				AND (own.classid, own.objid, own.refobjid) = (d.classid, d.objid, c.oid))
	) obstacles(cause, hint)
	WHERE c.oid = %1$L::regclass LIMIT 1
$query$, relation, known_keys);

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
		WHERE join_opt._loosely(rule) NOT IN (
			SELECT join_opt._loosely(jsonb_array_elements_text(join_opt._definition(relation) -> 'rules'))
			UNION ALL SELECT join_opt._loosely(join_opt._checks_of(relation) ->> 'join_opt_partition_bounds')
			WHERE join_opt._checks_of(relation) ? 'join_opt_partition_bounds')
	) found(place, cause, hint) ORDER BY place, cause LIMIT 1);
END $$;

-- Either of the two.  The connection is open.
CREATE OR REPLACE FUNCTION _loss_with(relation regclass, shard regclass, worker text, remote text) RETURNS text[]
RETURN coalesce(_undeclared(relation, shard, worker, remote), _on_server(worker, _attachment_query(remote,
	ARRAY(SELECT name FROM managed_foreign_keys fk WHERE _loss_with.relation IN (fk.relation, referenced))))::text[]);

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
	members constant regclass[] := ARRAY(SELECT join_opt._downwards(relation));
	worker text;
	old record;
	obstacle text[];
	indexes jsonb := '[]'::jsonb;
BEGIN
	IF (SELECT every(shard IS NOT NULL) FROM pg_partition_tree(relation)
			LEFT JOIN join_opt._shards() ON shard = relid WHERE isleaf) IS NOT TRUE
		OR EXISTS (SELECT FROM pg_partition_tree(relation) JOIN pg_attribute ON attrelid = relid
			WHERE attfdwoptions IS NOT NULL)
	THEN
		PERFORM join_opt._refuse(relation,
			'not all of its partitions are postgres_fdw tables with the same column names',
			'For an ordinary table, use join_opt.distribute_table().', '42809');
	ELSIF managed_id IS NOT NULL AND join_opt._missing_ranges(relation) IS NOT NULL THEN
		PERFORM join_opt._refuse(relation, 'it has no shard for ' || join_opt._missing_ranges(relation),
			'Attach the missing shards first.', '55000');
	END IF;
	PERFORM join_opt._refuse(relation, format('of partition %s, %s', member, loss[1]), loss[2])
	FROM unnest(members) member, CAST(join_opt._here(join_opt._attachment_query(member::text, '{}')) AS text[]) loss
	WHERE member <> relation AND loss IS NOT NULL;

	FOR worker IN SELECT DISTINCT server FROM join_opt._shards() WHERE shard = ANY (members) ORDER BY 1 LOOP
		PERFORM join_opt._open(worker);
		FOR old IN SELECT shard, remote FROM join_opt._shards()
			WHERE shard = ANY (members) AND server = worker ORDER BY shard
		LOOP
			obstacle := coalesce(
				join_opt._loss_with(relation, old.shard, worker, old.remote),
				CASE WHEN join_opt._on_server(worker, join_opt._spanning_keys_query(old.remote, key)) IS NOT NULL
					THEN ARRAY[format('a unique key or exclusion constraint of %s does not include column "%s"', old.remote, key),
						'Each shard checks only its own rows. Add the column to the key, or choose another.'] END,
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
	GROUP BY head, tail HAVING count(*) < (SELECT count(*) FROM join_opt._shards() WHERE shard = ANY (members));
	IF FOUND THEN
		PERFORM join_opt._refuse(relation, format('only some of its shards have a key like "%s"', obstacle[1]),
			'Give it to all of them, or drop it.');
	END IF;
	RETURN (SELECT coalesce(jsonb_agg(merged), '[]') FROM (
		SELECT coalesce(min(known.name), min(i.name)) AS name, i.is_key, head, min(tail) AS tail
		FROM join_opt._indexes_in(indexes || join_opt._indexes_of(relation)) i
			LEFT JOIN (SELECT * FROM join_opt.managed_indexes WHERE table_id = managed_id) known
				USING (head, tail)
		GROUP BY i.is_key, head, join_opt._loosely(tail) ORDER BY 1) merged);
END $$;

-- The same for each of a table's units, by their OIDs.
CREATE OR REPLACE FUNCTION _old_indexes(relation regclass, key name) RETURNS jsonb
RETURN (SELECT coalesce(jsonb_object_agg(unit::oid, _check_old_shards(unit, key)), '{}')
	FROM (SELECT _units(relation) WHERE _is_sharded_parent(relation)
		UNION ALL SELECT relation WHERE NOT _is_sharded_parent(relation)) units(unit));

CREATE OR REPLACE FUNCTION redistribute_table(relation regclass, column_name text, shard_count integer DEFAULT NULL,
	colocate_with regclass DEFAULT NULL, servers text[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	was_managed constant boolean := join_opt._is_sharded(relation) OR join_opt._is_sharded_parent(relation);
	key name;
	layout join_opt._placement[];
	indexes jsonb;
	moved bigint;
BEGIN
	PERFORM join_opt._require_arguments('distribute a table', ARRAY[relation], ARRAY[column_name]);
	PERFORM join_opt._lock_sources('distribute', ARRAY[relation], 'EXCLUSIVE');
	key := join_opt._find_column(relation, column_name);
	layout := join_opt._layout(relation, shard_count, colocate_with, servers);
	indexes := join_opt._old_indexes(relation, key);
	PERFORM join_opt._require_unused('distribute table ' || relation, server)
	FROM (SELECT DISTINCT server FROM join_opt._shards() WHERE root = relation) old;
	PERFORM join_opt._require_distributable(ARRAY[relation], ARRAY[key], layout);

	moved := join_opt._distribute(ARRAY[relation], ARRAY[key], layout, colocate_with, indexes);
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
	key name;
	servers text[];
	obstacles join_opt._obstacle[];
BEGIN
	PERFORM join_opt._require_superuser('find out whether it can be sharded anew');
	key := join_opt._find_column(relation, column_name);
	servers := join_opt._servers_in(join_opt._layout(relation, NULL, colocate_with, NULL));
	PERFORM join_opt._old_indexes(relation, key);
	obstacles := ARRAY(SELECT join_opt._kind_obstacles(relation)) || join_opt._obstacles(ARRAY[relation], ARRAY[key], servers);
	PERFORM join_opt._on_server(unnest(servers), 'ROLLBACK');
	PERFORM join_opt._refuse_for('distribute table ' || relation, obstacles);
	RETURN NULL;
EXCEPTION WHEN OTHERS THEN
	RETURN SQLERRM;
END $$;

