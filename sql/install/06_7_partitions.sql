-- Internal: sharding the new partitions of a table that is partitioned by range or list

-- The layout of the other partitions, or else that of a table which the parent refers to.
CREATE OR REPLACE FUNCTION _layout_beneath(parent regclass) RETURNS _placement[]
RETURN coalesce(_layout_of(_model(pg_partition_root(parent))),
	(SELECT _layout_of(referenced) FROM managed_foreign_keys WHERE relation = parent AND _is_sharded(referenced) LIMIT 1),
	(SELECT _layout(parent, shard_count, NULL, NULL) FROM sharded_parents WHERE relation = parent));

-- Unlike distribute_table(), this runs in the user's transaction on the workers, as the user.
CREATE OR REPLACE FUNCTION _shard_partition(leaf regclass, parent regclass, role oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	key constant name := join_opt._shard_key(parent);
	indexes constant jsonb := join_opt._indexes_of(leaf);
	staged regclass;
	acting oid;
BEGIN
	PERFORM join_opt._refuse_for(format('make %s a partition of sharded table %s', leaf, parent),
		ARRAY(SELECT ('it has rows on the coordinator'::text, format(
				'SELECT join_opt.distribute_table(%L, %L, colocate_with => %L); -- and then attach it', leaf, key, parent),
				'0A000'::text)::join_opt._obstacle WHERE pg_relation_size(leaf) > 0)
			|| ARRAY(SELECT (format('it has foreign key "%s"', conname), join_opt._in_words('Add that afterwards.'), '0A000')::join_opt._obstacle
				FROM pg_constraint WHERE contype = 'f' AND leaf IN (conrelid, confrelid))
			|| ARRAY(SELECT join_opt._key_obstacles(leaf, key)) || ARRAY(SELECT join_opt._member_obstacles(leaf)));

	-- A copy of the coordinator adds nothing to the workers of the original.
	PERFORM join_opt._require_owned(sibling, join_opt._acting_role(sibling, role, relowner))
	FROM join_opt._model(pg_partition_root(parent)) sibling, pg_class WHERE oid = sibling AND join_opt._is_sharded(sibling);

	staged := join_opt._stage(leaf, key, join_opt._layout_beneath(parent), indexes, '{}');
	acting := join_opt._acting_role(staged, role, (SELECT relowner FROM pg_class WHERE oid = leaf));
	PERFORM join_opt._make_shards_within(leaf, staged, NULL, acting);
	PERFORM join_opt._finish_shards_within(leaf, staged, indexes, acting);
	PERFORM join_opt._replace(leaf, staged);

	PERFORM join_opt._inherit_foreign_keys();
	PERFORM join_opt._require_sound(leaf, false);
	PERFORM join_opt._run(acting, array_agg(shard), array_agg(join_opt._executing(join_opt._tying(fk, shard))))
	FROM join_opt.managed_foreign_keys fk JOIN join_opt._managed_shards() USING (relation) WHERE relation = leaf;
END $$;

-- Sees to a table that has become a partition of a sharded parent, and to its own partitions.
CREATE OR REPLACE FUNCTION _adopt_partition(child regclass, parent regclass, role oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	IF join_opt._is_sharded(child) OR join_opt._is_sharded_parent(child) THEN
		RETURN;
	ELSIF (SELECT relkind FROM pg_class WHERE oid = child) = 'r' THEN
		PERFORM join_opt._shard_partition(child, parent, role);
		RETURN;
	END IF;
	PERFORM join_opt._refuse_for(format('make %s a partition of sharded table %s', child, parent),
		ARRAY(SELECT join_opt._partition_obstacles(child)));
	INSERT INTO join_opt.sharded_parents SELECT child, column_name, shard_count FROM join_opt.sharded_parents WHERE relation = parent;
	PERFORM join_opt._inherit_foreign_keys();
	PERFORM join_opt._adopt_partition(inhrelid, child, role) FROM pg_inherits WHERE inhparent = child;
END $$;

