-- Internal: adding and dropping the foreign keys of sharded tables
--
-- These functions change the catalog.  That changes the table's shape, and the difference reaches the shards.

CREATE OR REPLACE FUNCTION _require_sound_key(fk managed_foreign_keys) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	key constant name := join_opt._shard_key(fk.relation);
	referenced_key constant name := join_opt._shard_key(fk.referenced);
	layout constant join_opt._placement[] := join_opt._layout_of(fk.relation);
	problem text[];
BEGIN
	SELECT ARRAY[cause, hint] INTO problem FROM (VALUES
		(CASE WHEN referenced_key IS NULL AND NOT join_opt._is_replicated(fk.referenced)
			THEN format('%s is on the coordinator alone', fk.referenced) END,
			format('Run join_opt.replicate_table(%L) first.', fk.referenced)),
		(join_opt._pairing_problem(fk, key, referenced_key), 'Between sharded tables, a foreign key must pair their shard keys.'),
		(CASE WHEN layout <> join_opt._layout_of(fk.referenced)
				OR layout IS NOT NULL AND join_opt._hash_family(fk.relation) <> join_opt._hash_family(fk.referenced)
			THEN format('it is not colocated with %s', fk.referenced) END,
			format('Run join_opt.redistribute_table() with colocate_with => %L first.', fk.referenced)),
		(CASE WHEN NOT join_opt._servers_in(layout) <@ ARRAY(SELECT server FROM join_opt._routes(fk.referenced))
			THEN format('a worker has no replica of %s', fk.referenced) END,
			format('Run join_opt.replicate_table(%L) again.', fk.referenced)),
		('on a worker ' || (join_opt._action_problem(fk, key)).problem, 'Do without that action, or without what it conflicts with.')
	) problems(cause, hint) WHERE cause IS NOT NULL LIMIT 1;
	IF problem IS NOT NULL THEN
		PERFORM join_opt._raise('0A000', format('sharded table %s cannot have foreign key "%s": %s', fk.relation, fk.name,
			problem[1]), problem[2]);
	END IF;
END $$;

-- Gives partitions the keys of their parents.  One that has been detached keeps them as its own.
CREATE OR REPLACE FUNCTION _inherit_foreign_keys() RETURNS void
BEGIN ATOMIC
	UPDATE managed_foreign_keys fk SET is_inherited = false WHERE is_inherited AND NOT EXISTS (
		SELECT FROM pg_inherits JOIN managed_foreign_keys above ON above.relation = inhparent
		WHERE inhrelid = fk.relation AND above.name = fk.name);
	INSERT INTO managed_foreign_keys
	SELECT DISTINCT ON (member, fk.name) member, fk.name, columns, referenced, referenced_columns, match_type, on_update,
		on_delete, delete_sets, is_deferrable, is_deferred, is_validated, true
	FROM managed_foreign_keys fk, _downwards(fk.relation) member
	WHERE NOT is_inherited AND member <> fk.relation AND (_is_sharded(member) OR _is_sharded_parent(member))
	ON CONFLICT (relation, name) DO UPDATE SET (columns, referenced, referenced_columns, match_type, on_update, on_delete,
			delete_sets, is_deferrable, is_deferred, is_validated, is_inherited)
		= (excluded.columns, excluded.referenced, excluded.referenced_columns, excluded.match_type, excluded.on_update,
			excluded.on_delete, excluded.delete_sets, excluded.is_deferrable, excluded.is_deferred, excluded.is_validated, true)
		WHERE managed_foreign_keys IS DISTINCT FROM excluded;
END;

CREATE OR REPLACE FUNCTION _has_constraint(owner regclass, wanted name) RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conname) = (owner, wanted))
	OR EXISTS (SELECT FROM managed_foreign_keys WHERE (relation, name) = (owner, wanted));

-- The name may be NULL, and the referenced columns empty, as in SQL.  The workers check the types and the rows.
CREATE OR REPLACE FUNCTION _add_foreign_key(fk managed_foreign_keys, role oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	stem constant text := array_to_string((SELECT relname FROM pg_class WHERE oid = fk.relation) || fk.columns, '_');
	missing name;
BEGIN
	IF fk.referenced_columns = '{}' THEN
		fk.referenced_columns := join_opt._primary_key(fk.referenced);
	END IF;
	SELECT name INTO missing FROM (SELECT fk.relation, unnest(fk.columns || fk.delete_sets)
		UNION ALL SELECT fk.referenced, unnest(fk.referenced_columns)) named(relation, name)
	WHERE NOT EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attname) = (relation, name) AND attnum > 0);

	IF missing IS NOT NULL THEN
		PERFORM join_opt._raise('42703', format('column "%s" referenced in foreign key constraint does not exist', missing), NULL);
	ELSIF fk.referenced_columns IS NULL THEN
		PERFORM join_opt._raise('42704', format('there is no primary key for referenced table %s', fk.referenced), NULL);
	ELSIF EXISTS (SELECT FROM unnest(fk.referenced_columns) name WHERE NOT has_column_privilege(role, fk.referenced, name, 'REFERENCES')) THEN
		PERFORM join_opt._raise('42501', format('permission denied for table %s', fk.referenced), NULL);
	ELSIF join_opt._has_constraint(fk.relation, fk.name) THEN
		PERFORM join_opt._raise('42710', format('constraint "%s" for relation %s already exists', fk.name, fk.relation), NULL);
	END IF;
	fk.name := coalesce(fk.name, (SELECT name FROM generate_series(0, 9999) n,
			LATERAL (SELECT (left(stem, 54 - (octet_length(stem) - length(stem))) || '_fkey' || coalesce(nullif(n, 0)::text, ''))::name) c(name)
		WHERE NOT join_opt._has_constraint(fk.relation, name) LIMIT 1));

	PERFORM join_opt._require_sound_key(fk);
	EXECUTE format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', fk.referenced);
	INSERT INTO join_opt.managed_foreign_keys SELECT (fk).*;
END $$;

-- The action is DROP or VALIDATE.
CREATE OR REPLACE FUNCTION _alter_foreign_key(owner regclass, wanted name, action text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	IF (SELECT is_inherited FROM join_opt.managed_foreign_keys WHERE (relation, name) = (owner, wanted)) THEN
		PERFORM join_opt._raise('42P16', format('cannot change inherited constraint "%s" of relation %s', wanted, owner),
			'Change it on the partitioned table.');
	ELSIF action = 'DROP' THEN
		DELETE FROM join_opt.managed_foreign_keys WHERE name = wanted AND relation IN (SELECT join_opt._downwards(owner));
	ELSE
		UPDATE join_opt.managed_foreign_keys SET is_validated = true WHERE (relation, name) = (owner, wanted);
		IF NOT FOUND THEN
			PERFORM join_opt._raise('42704', format('constraint "%s" of relation %s does not exist', wanted, owner), NULL);
		END IF;
	END IF;
END $$;

-- Shards that are left over must not hold rows of live tables back, nor lose rows by their actions.
CREATE OR REPLACE FUNCTION _untie(managed regclass, role oid) RETURNS void
BEGIN ATOMIC
	SELECT _run_everywhere(managed, role, _untying(remote_table)) FROM managed_tables
	WHERE relation = managed AND EXISTS (SELECT FROM managed_foreign_keys fk WHERE managed IN (fk.relation, referenced));
END;

-- Likewise for tables that have just been dropped.  The way to their workers is through the keys' other tables.
CREATE OR REPLACE FUNCTION _untie_dropped(dropped oid[], cascades boolean, role oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM join_opt._raise('2BP01', format('cannot drop the table that foreign key "%s" of %s refers to', name, relation),
		'Use DROP ... CASCADE to drop the foreign key too.')
	FROM join_opt.managed_foreign_keys WHERE referenced = ANY (dropped) AND relation <> ALL (dropped) AND NOT cascades;

	PERFORM join_opt._run_everywhere(survivor, role, string_agg(DISTINCT join_opt._untying(remote_table), ''))
	FROM join_opt.managed_foreign_keys fk,
		LATERAL (VALUES (fk.relation, referenced), (referenced, fk.relation)) ends(gone, survivor)
		JOIN join_opt.managed_tables t ON t.relation = gone
	WHERE gone = ANY (dropped) AND survivor <> ALL (dropped) GROUP BY survivor;
END $$;

