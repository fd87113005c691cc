-- Internal: what a foreign key of a sharded table is on the workers, and which ones can be
--
-- Each shard refers to the replica, or to the colocated shard with the same bounds.  So the worker checks the key
-- and carries out its actions.

-- The foreign keys of ordinary tables, in the form of those of sharded ones, and those too.
CREATE OR REPLACE FUNCTION _foreign_keys() RETURNS SETOF managed_foreign_keys STABLE
BEGIN ATOMIC
	SELECT conrelid, conname, _column_names(conrelid, conkey), confrelid, _column_names(confrelid, confkey),
		confmatchtype, confupdtype, confdeltype, _column_names(conrelid, confdelsetcols), condeferrable, condeferred,
		convalidated, conparentid <> 0
	FROM pg_constraint k
	-- PostgreSQL has one more for each partition of the referenced table.
	WHERE contype = 'f' AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = k.conparentid AND conrelid = k.conrelid)
	UNION ALL TABLE managed_foreign_keys;
END;

CREATE OR REPLACE FUNCTION _action_name(action "char") RETURNS text IMMUTABLE
RETURN CASE action WHEN 'r' THEN 'RESTRICT' WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL'
	WHEN 'd' THEN 'SET DEFAULT' END;

-- The action of ALTER TABLE that adds the key, with this table as the referenced one.
CREATE OR REPLACE FUNCTION _adding_key(fk managed_foreign_keys, referenced text) RETURNS text IMMUTABLE
RETURN concat(format('ADD CONSTRAINT %I FOREIGN KEY (%s) REFERENCES %s (%s)', (fk).name, _listed((fk).columns),
		referenced, _listed((fk).referenced_columns)),
	CASE WHEN (fk).match_type = 'f' THEN ' MATCH FULL' END, ' ON UPDATE ' || _action_name((fk).on_update),
	' ON DELETE ' || _action_name((fk).on_delete), ' (' || _listed((fk).delete_sets) || ')',
	CASE WHEN (fk).is_deferrable THEN ' DEFERRABLE' END, CASE WHEN (fk).is_deferred THEN ' INITIALLY DEFERRED' END,
	CASE WHEN NOT (fk).is_validated THEN ' NOT VALID' END);

-- The defaults that the key's actions use.  The shards have no others.
CREATE OR REPLACE FUNCTION _key_defaults(fk managed_foreign_keys)
RETURNS TABLE (column_name name, expression text, is_constant boolean) STABLE
BEGIN ATOMIC
	SELECT attname, pg_get_expr(adbin, adrelid), adbin::text !~ 'SQLVALUEFUNCTION|COERCEVIAIO' AND NOT EXISTS (
		SELECT FROM regexp_matches(adbin::text, 'funcid ([0-9]+)', 'g') id JOIN pg_proc ON oid = id[1]::oid
		WHERE provolatile <> 'i')
	FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
	WHERE attrelid = (fk).relation AND attname = ANY ((fk).columns) AND 'd' IN ((fk).on_update, (fk).on_delete);
END;

-- The commands that give one shard the key.  A shard has the same name on whichever worker it is.
CREATE OR REPLACE FUNCTION _tying(fk managed_foreign_keys, tied regclass) RETURNS text STABLE
BEGIN ATOMIC
	SELECT format('ALTER TABLE %s %s%s;', own.remote,
		(SELECT string_agg(format('ALTER %I SET DEFAULT %s, ', column_name, expression), '') FROM _key_defaults(fk)),
		_adding_key(fk, CASE WHEN _is_replicated(t.relation) THEN t.remote_table ELSE (
			SELECT remote FROM _managed_shards() WHERE relation = t.relation AND _bound(shard) = _bound(tied)) END))
	FROM _shards() own, managed_tables t WHERE own.shard = tied AND t.relation = (fk).referenced;
END;

-- The code that drops the foreign key of this name from a worker's table or its shards; or, for NULL, every key from or
-- to them.  The defaults go that no other key needs.  The coordinator's table may be gone.
CREATE OR REPLACE FUNCTION _untying(remote_table text, name text DEFAULT NULL) RETURNS text IMMUTABLE
RETURN format($code$
	FOR found_name IN
		WITH shards(oid) AS (SELECT to_regclass(%1$L) UNION SELECT inhrelid FROM pg_inherits WHERE inhparent = to_regclass(%1$L)),
		doomed AS (SELECT * FROM pg_constraint WHERE contype = 'f'
			AND (conrelid IN (TABLE shards) OR %2$L IS NULL AND confrelid IN (TABLE shards)) AND conname = coalesce(%2$L, conname))
		SELECT format('ALTER TABLE %%s DROP CONSTRAINT %%I', conrelid::regclass, conname) FROM doomed
		UNION ALL
		SELECT format('ALTER TABLE %%s ALTER %%I DROP DEFAULT', conrelid::regclass, attname)
		FROM doomed JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
		WHERE 'd' IN (confupdtype, confdeltype) AND NOT EXISTS (SELECT FROM pg_constraint k WHERE conrelid = attrelid
			AND attnum = ANY (conkey) AND 'd' IN (confupdtype, confdeltype) AND k.oid NOT IN (SELECT oid FROM doomed))
	LOOP
		EXECUTE found_name;
	END LOOP; $code$, remote_table, name);

-- Why the workers could not tell the matching rows of a key, given the shard keys of its two tables.  That of
-- a replicated table is NULL.
CREATE OR REPLACE FUNCTION _pairing_problem(fk managed_foreign_keys, key name, referenced_key name) RETURNS text STABLE
RETURN CASE WHEN referenced_key IS NULL THEN NULL
	WHEN NOT EXISTS (SELECT FROM unnest((fk).columns, (fk).referenced_columns) c(own, other)
		WHERE (own, other) = (key, referenced_key))
	THEN format('it does not lead from column "%s" to column "%s"', key, referenced_key)
	WHEN EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = (fk).referenced AND partstrat <> 'h')
	THEN format('%s is partitioned by range or list', (fk).referenced) END;

-- Why the workers could not carry out a key's actions, and the action of ALTER TABLE that adds it without those.
CREATE OR REPLACE FUNCTION _action_problem(fk managed_foreign_keys, key name, OUT problem text, OUT adding text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	action record;
	found_problem text;
	harmless join_opt.managed_foreign_keys := fk;
BEGIN
	FOR action IN SELECT * FROM (VALUES ('UPDATE', fk.on_update, fk.columns),
		('DELETE', fk.on_delete, coalesce(nullif(fk.delete_sets, '{}'), fk.columns))) a(event, kind, sets)
		WHERE kind IN ('c', 'n', 'd')
	LOOP
		found_problem := format('its ON %s %s ', action.event, join_opt._action_name(action.kind)) || coalesce(
			CASE WHEN action.kind <> 'c' AND key = ANY (action.sets) THEN 'would move rows to another shard' END,
			(SELECT 'needs a default that is not a constant' FROM join_opt._key_defaults(fk)
				WHERE action.kind = 'd' AND NOT is_constant LIMIT 1),
			(SELECT format('would not fire trigger "%s"', min(tgname)) FROM pg_trigger
				WHERE tgrelid IN (SELECT join_opt._downwards(fk.relation)) AND NOT tgisinternal
					AND tgtype & CASE WHEN (action.event, action.kind) = ('DELETE', 'c') THEN 8 ELSE 16 END <> 0
				HAVING count(*) > 0),
			(SELECT format('would not apply rule "%s"', min(rulename)) FROM pg_rewrite
				WHERE ev_class = fk.relation AND ev_type = CASE WHEN (action.event, action.kind) = ('DELETE', 'c') THEN '4' ELSE '2' END::"char"
				HAVING count(*) > 0));
		CONTINUE WHEN found_problem IS NULL;
		problem := coalesce(problem, found_problem);
		IF action.event = 'UPDATE' THEN
			harmless.on_update := 'a';
		ELSE
			harmless.on_delete := 'a';
			harmless.delete_sets := '{}';
		END IF;
	END LOOP;
	adding := join_opt._adding_key(harmless, fk.referenced::text);
END $$;

