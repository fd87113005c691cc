-- Internal: carrying a change of a managed table's definition to its shards
--
-- The guard notes the table's shape before a command and after it.  The commands for the workers
-- are made from the difference, so it does not matter how the change was written.  They run in
-- the user's own transaction there, and commit with it.

-- Runs each statement on its shard's server, through the connection that postgres_fdw has for the role.
CREATE OR REPLACE FUNCTION _in_transaction(role oid, shards regclass[], statements text[], writes boolean)
RETURNS text[] AS 'MODULE_PATHNAME', 'join_opt_in_transaction' LANGUAGE C STRICT;

-- Runs DDL that the shards have had already.
CREATE OR REPLACE FUNCTION _unguarded(commands text) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_unguarded' LANGUAGE C STRICT;

CREATE OR REPLACE FUNCTION _shape(relation regclass) RETURNS jsonb
RETURN jsonb_build_object(
	'columns', (SELECT jsonb_agg(jsonb_build_object('number', attnum, 'name', attname,
			'type', concat(format_type(atttypid, atttypmod),
				' COLLATE ' || nullif(attcollation, typcollation)::regcollation),
			'not_null', attnotnull,
			'generated', CASE WHEN attgenerated <> '' THEN pg_get_expr(adbin, adrelid) END))
		FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
			LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
		WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped),
	'checks', (SELECT coalesce(jsonb_object_agg(conname, pg_get_constraintdef(oid)), '{}')
		FROM pg_constraint WHERE conrelid = relation AND contype = 'c'),
	'indexes', _here(_index_query(_name_of(relation)))::jsonb);

-- The update fails a transaction whose snapshot would show the shape as it no longer is.
CREATE OR REPLACE FUNCTION _before_change(managed regclass) RETURNS jsonb
BEGIN ATOMIC
	UPDATE managed_tables SET shard_count = shard_count WHERE relation = managed;
	SELECT _shape(managed);
END;

-- Each column that differs.  One that was added or dropped has NULL on the other side.
CREATE OR REPLACE FUNCTION _changed_columns(before jsonb, after jsonb)
RETURNS TABLE (number integer, was jsonb, now jsonb) IMMUTABLE
BEGIN ATOMIC
	SELECT (coalesce(was, now) ->> 'number')::integer, was, now
	FROM jsonb_array_elements(before -> 'columns') was
		FULL JOIN jsonb_array_elements(after -> 'columns') now ON was -> 'number' = now -> 'number'
	WHERE was IS DISTINCT FROM now;
END;

-- The checks that only the first shape has.
CREATE OR REPLACE FUNCTION _checks_beyond(one jsonb, other jsonb)
RETURNS TABLE (name text, definition text) IMMUTABLE
BEGIN ATOMIC
	SELECT * FROM jsonb_each_text(one -> 'checks') EXCEPT SELECT * FROM jsonb_each_text(other -> 'checks');
END;

-- Likewise.  The shards' indexes have names of their own, so only the definitions count.
CREATE OR REPLACE FUNCTION _indexes_beyond(one jsonb, other jsonb)
RETURNS TABLE (is_key boolean, head text, tail text) IMMUTABLE
BEGIN ATOMIC
	SELECT is_key, head, tail FROM _indexes_in(one -> 'indexes')
	EXCEPT ALL SELECT is_key, head, tail FROM _indexes_in(other -> 'indexes');
END;

-- The actions of ALTER TABLE for a column that is still there.  A NULL among them stands for one that
-- a worker would not carry out as the coordinator would.
CREATE OR REPLACE FUNCTION _column_actions(relation regclass, was jsonb, now jsonb, fillings jsonb)
RETURNS SETOF text STABLE
BEGIN ATOMIC
	SELECT action FROM (
		SELECT 0, unnest(coalesce(_adding(relation, now ->> 'name', now ->> 'type', fillings -> (now ->> 'name')),
			ARRAY[NULL])) WHERE was IS NULL
		UNION ALL SELECT 1, CASE WHEN now ->> 'generated' IS NULL
				THEN format('ALTER %I DROP EXPRESSION', now ->> 'name') END
			WHERE was -> 'generated' <> now -> 'generated'
		UNION ALL SELECT 2, _retyping(now ->> 'name', was ->> 'type', now ->> 'type')
			WHERE was -> 'type' <> now -> 'type'
		UNION ALL SELECT 3, format('ALTER %I %s NOT NULL', now ->> 'name',
				CASE now -> 'not_null' WHEN 'true' THEN 'SET' ELSE 'DROP' END)
			WHERE was -> 'not_null' <> now -> 'not_null') a(place, action)
	ORDER BY place, starts_with(action, 'ALTER');
END;

-- A rename changes the text of the checks and indexes, but not what they do.
CREATE OR REPLACE FUNCTION _renaming_actions(before jsonb, after jsonb) RETURNS text[] STABLE
RETURN ARRAY(
	SELECT format('RENAME %I TO %I', was ->> 'name', now ->> 'name') FROM _changed_columns(before, after)
	WHERE was -> 'name' <> now -> 'name'
	UNION ALL
	SELECT format('RENAME CONSTRAINT %I TO %I', gone, made)
	FROM jsonb_object_keys(before -> 'checks') gone, jsonb_object_keys(after -> 'checks') made
	WHERE NOT after -> 'checks' ? gone AND NOT before -> 'checks' ? made);

-- A generated column is dropped before those that it reads, and added after them.
CREATE OR REPLACE FUNCTION _altering_actions(relation regclass, before jsonb, after jsonb, fillings jsonb)
RETURNS text[] STABLE
RETURN ARRAY(SELECT format('DROP CONSTRAINT IF EXISTS %I', name) FROM _checks_beyond(before, after))
	|| ARRAY(SELECT format('DROP %I', was ->> 'name') FROM _changed_columns(before, after)
		WHERE now IS NULL ORDER BY was ->> 'generated' IS NULL)
	|| ARRAY(SELECT action FROM _changed_columns(before, after),
			_column_actions(relation, was, now, fillings) WITH ORDINALITY a(action, place)
		WHERE now IS NOT NULL ORDER BY now ->> 'generated' IS NOT NULL, number, place)
	|| ARRAY(SELECT format('ADD CONSTRAINT %I %s', name, definition) FROM _checks_beyond(after, before));

-- Raises an error unless this coordinator owns the worker's shards, and the worker understands the new
-- columns as we do.  It looks through a connection of its own, whose snapshot is fresh.
CREATE OR REPLACE FUNCTION _require_changeable(managed regclass, worker text, role oid, has_new_types boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	difference text;
BEGIN
	PERFORM join_opt._open(worker, role);
	IF NOT EXISTS (SELECT FROM join_opt._marked_tables(worker) m JOIN join_opt.managed_tables t USING (id)
		WHERE t.relation = managed AND is_ours)
	THEN
		RAISE 'cannot change the shards of % on server "%"', managed, worker
			USING ERRCODE = 'object_not_in_prerequisite_state', HINT = join_opt._not_the_owner();
	END IF;
	difference := CASE WHEN has_new_types THEN join_opt._unlikeness(managed, worker) END;
	IF difference IS NOT NULL THEN
		RAISE 'server "%" would give other answers, as %', worker, difference
			USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Make it there what it is here.';
	END IF;
END $$;

-- The names, literals and single other characters that a piece of SQL consists of.
CREATE OR REPLACE FUNCTION _tokens(sql text) RETURNS text[] IMMUTABLE
RETURN ARRAY(SELECT token[1] FROM regexp_matches(sql, $$(?:"[^"]*")+|(?:'[^']*')+|[[:alnum:]_]+|.$$, 'g') token);

-- The catalog also has indexes that the coordinator cannot show, such as exclusion constraints.
CREATE OR REPLACE FUNCTION _note_indexes(id uuid, before jsonb, after jsonb) RETURNS void
BEGIN ATOMIC
	DELETE FROM managed_indexes WHERE table_id = id AND (
		(head, tail) IN (SELECT head, tail FROM _indexes_in(before -> 'indexes'))
		OR _tokens(tail) && ARRAY(SELECT quote_ident(was ->> 'name') FROM _changed_columns(before, after)
			WHERE now IS NULL));
	UPDATE managed_indexes SET tail = array_to_string(
		array_replace(_tokens(tail), quote_ident(was ->> 'name'), quote_ident(now ->> 'name')), '')
	FROM _changed_columns(before, after) WHERE table_id = id AND was -> 'name' <> now -> 'name';
	INSERT INTO managed_indexes SELECT id, * FROM _indexes_in(after -> 'indexes');
END;

-- The fillings are the old rows' values for the columns that the command added.
CREATE OR REPLACE FUNCTION _carry_out(managed regclass, before jsonb, is_rename boolean, fillings jsonb, role oid)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	after constant jsonb := join_opt._shape(managed);
	t constant join_opt.managed_tables := (SELECT m FROM join_opt.managed_tables m WHERE relation = managed);
	actions constant text[] := CASE WHEN is_rename THEN join_opt._renaming_actions(before, after)
		ELSE join_opt._altering_actions(managed, before, after, fillings) END;
	indexed constant jsonb := CASE WHEN is_rename THEN before ELSE after END;
	shards regclass[];
	remotes text[];
	scripts text[];
BEGIN
	IF after = before THEN
		RETURN;
	END IF;
	PERFORM join_opt._note_indexes(t.id, before, after);
	IF cardinality(actions) = 0 AND NOT EXISTS (SELECT FROM join_opt._indexes_beyond(before, indexed)
		UNION ALL SELECT FROM join_opt._indexes_beyond(indexed, before))
	THEN
		RETURN;
	END IF;

	SELECT array_agg(first_shard), array_agg(join_opt._definition_query(tables[1])),
		array_agg(join_opt._changing(t.remote_table, tables, array_remove(actions, NULL),
			(SELECT jsonb_agg(i) FROM join_opt._indexes_beyond(before, indexed) i),
			(SELECT jsonb_agg(i) FROM join_opt._indexes_beyond(indexed, before) i)))
	INTO shards, remotes, scripts
	FROM (SELECT min(shard::oid), array_agg(remote ORDER BY shard) FROM join_opt._managed_shards()
		WHERE relation = managed GROUP BY server ORDER BY server) w(first_shard, tables);

	-- This comes first, since postgres_fdw decides whether the role may connect at all.
	IF (SELECT array_position(actions, NULL) IS NOT NULL AND bool_or(NOT coalesce(
			there::jsonb -> 'columns' = join_opt._definition(managed) -> 'columns'
			AND there::jsonb -> 'rules' @> (SELECT coalesce(jsonb_agg(format('column "%s" generated as %s',
					c ->> 'name', c ->> 'generated')), '[]')
				FROM jsonb_array_elements(after -> 'columns') c WHERE c ->> 'generated' IS NOT NULL), false))
		FROM unnest(join_opt._in_transaction(role, shards, remotes, false)) there)
	THEN
		RAISE 'cannot give the rows of % their new values', managed USING ERRCODE = 'feature_not_supported',
			DETAIL = 'A volatile default, a new generation expression or a cast that depends on a setting '
				'is not computed on the workers.',
			HINT = format('Add a plain column, and fill it with UPDATE. Or make the change to %s on each '
				'worker first.', t.remote_table);
	END IF;
	PERFORM join_opt._require_changeable(managed, server, role,
		EXISTS (SELECT FROM join_opt._changed_columns(before, after)
			WHERE now IS NOT NULL AND was -> 'type' IS DISTINCT FROM now -> 'type'))
	FROM join_opt._shards() WHERE shard = ANY (shards);

	IF 't' = ANY (join_opt._in_transaction(role, shards, scripts, true)) THEN
		UPDATE join_opt.managed_tables SET is_rewritten = true WHERE relation = managed;
	END IF;
END $$;
