-- Internal: carrying a change of a managed table's definition to its shards
--
-- The guard notes the table's shape before a command and after it.  The commands for the workers
-- are made from the difference, so it does not matter how the change was written.  They run in
-- the user's own transaction there, and commit with it.
--
-- What a shape does not show comes from src/managed/new_values.c, as "new values".  Its "columns" have, by name,
-- the SQL of a "using" or a "default", or else a "sequence" or "is_filled_here".  Its "settings" are those
-- that the SQL reads, and its "functions" those that it calls.

CREATE OR REPLACE FUNCTION _shape(managed regclass) RETURNS jsonb
RETURN jsonb_build_object('columns', _column_shapes(managed), 'checks', _checks_of(managed), 'indexes', _indexes_of(managed),
	'owner', (SELECT relowner FROM pg_class WHERE oid = managed),
	'schema', (SELECT relnamespace FROM pg_class WHERE oid = managed),
	'tuning', (SELECT jsonb_agg(jsonb_build_array(number, action)) FROM _column_tuning(managed)),
	'foreign_keys', (SELECT coalesce(jsonb_object_agg(name, jsonb_build_object('key', to_jsonb(fk) - 'is_inherited',
			'defaults', (SELECT jsonb_object_agg(column_name, expression) FROM _key_defaults(fk)))), '{}')
		FROM managed_foreign_keys fk WHERE relation = managed),
	'privileges', (SELECT jsonb_object_agg(server, (SELECT coalesce(jsonb_agg(p ORDER BY p), '[]')
		FROM _remote_privileges(managed, managed, server) p)) FROM _routes(managed)));

-- The indexes that only the first shape has.  The shards' have names of their own, so only the definitions count.
-- The last column says which of the equal ones it is.
CREATE OR REPLACE FUNCTION _indexes_beyond(one jsonb, other jsonb)
RETURNS TABLE (is_key boolean, head text, tail text, number bigint) IMMUTABLE
BEGIN ATOMIC
	SELECT is_key, head, tail, row_number() OVER (PARTITION BY head, tail) FROM _indexes_in(one -> 'indexes')
	EXCEPT SELECT is_key, head, tail, row_number() OVER (PARTITION BY head, tail) FROM _indexes_in(other -> 'indexes')
	ORDER BY 4;
END;

CREATE OR REPLACE FUNCTION _foreign_keys_beyond(one jsonb, other jsonb) RETURNS TABLE (name text) IMMUTABLE
BEGIN ATOMIC
	SELECT key FROM jsonb_each(one -> 'foreign_keys') WHERE value IS DISTINCT FROM other -> 'foreign_keys' -> key;
END;

CREATE OR REPLACE FUNCTION _altering(remote text, actions text[]) RETURNS text IMMUTABLE
RETURN _executing('ALTER TABLE ' || remote || ' ' || nullif(array_to_string(actions, ', '), ''));

-- A rename changes the text of the checks and indexes, but not what they do.
CREATE OR REPLACE FUNCTION _renaming(remote_table text, before jsonb, after jsonb) RETURNS text STABLE
BEGIN ATOMIC
	SELECT concat(string_agg(_altering(remote_table, ARRAY[action]), '')) FROM (
		SELECT format('RENAME %I TO %I', was ->> 'name', now ->> 'name') FROM _changed_columns(before, after)
		WHERE was -> 'name' <> now -> 'name'
		UNION ALL
		SELECT format('RENAME CONSTRAINT %I TO %I', gone, made)
		FROM jsonb_object_keys(before -> 'checks') gone, jsonb_object_keys(after -> 'checks') made
		WHERE NOT after -> 'checks' ? gone AND NOT before -> 'checks' ? made) actions(action);
END;

-- The setting in which a worker counts out the values of a new serial column.
CREATE OR REPLACE FUNCTION _counter(number integer) RETURNS text IMMUTABLE
RETURN 'join_opt_change.counter_' || number;

-- The actions that may rewrite the rows.  They are one command, as here, so that each sees the old row.
-- A generated column is dropped before those that it reads.  Columns are added in their order, on which the rows
-- that are sent to a replica rely.
CREATE OR REPLACE FUNCTION _rewriting_actions(managed regclass, before jsonb, after jsonb, new_values jsonb)
RETURNS text[] STABLE
RETURN ARRAY(SELECT format('DROP CONSTRAINT IF EXISTS %I', name) FROM _checks_beyond(before, after))
	|| ARRAY(SELECT format('DROP %I', was ->> 'name') FROM _changed_columns(before, after)
		WHERE now IS NULL ORDER BY was ->> 'generated' IS NULL)
	|| ARRAY(SELECT format(action, now ->> 'name', now ->> 'type', now ->> 'generated', value ->> 'using', value ->> 'default',
			_counter(attnum), seqincrement)
		FROM jsonb_array_elements(after -> 'columns') n(now)
			LEFT JOIN jsonb_array_elements(before -> 'columns') w(was) ON was -> 'number' = now -> 'number'
			JOIN pg_attribute ON (attrelid, attname) = (managed, now ->> 'name')
			CROSS JOIN LATERAL (SELECT new_values -> 'columns' -> (now ->> 'name')) v(value)
			LEFT JOIN pg_sequence ON seqrelid = (value ->> 'sequence')::oid,
			LATERAL (VALUES
				(was IS NULL, 'ADD %1$I %2$s' || CASE
					WHEN attgenerated <> '' THEN ' GENERATED ALWAYS AS (%3$s)' || CASE attgenerated WHEN 's' THEN ' STORED' ELSE '' END
					WHEN value ? 'default' THEN ' DEFAULT (%5$s)'
					WHEN value ? 'sequence' THEN ' DEFAULT set_config(%6$L, (current_setting(%6$L)::numeric + %7$s)::text, true)::bigint'
					ELSE '' END),
				(was ->> 'generated' IS NOT NULL AND attgenerated = '', 'ALTER %1$I DROP EXPRESSION'),
				(was ->> 'generated' <> now ->> 'generated', 'ALTER %1$I SET EXPRESSION AS (%3$s)'),
				(was -> 'not_null' = 'true' AND NOT attnotnull, 'ALTER %1$I DROP NOT NULL'),
				(was -> 'type' <> now -> 'type' OR value ? 'using',
					'ALTER %1$I TYPE %2$s' || CASE WHEN value ? 'using' THEN ' USING %4$s' ELSE '' END)) a(applies, action)
		WHERE applies ORDER BY attnum);

-- The actions for the rows as they then are.  The shards keep no defaults, since the coordinator fills them in.
CREATE OR REPLACE FUNCTION _checking_actions(before jsonb, after jsonb) RETURNS text[] STABLE
RETURN ARRAY(SELECT format(action, now ->> 'name') FROM _changed_columns(before, after), LATERAL (VALUES
			(was IS NULL AND now ->> 'generated' IS NULL, 'ALTER %I DROP DEFAULT'),
			(now -> 'not_null' = 'true' AND was -> 'not_null' IS DISTINCT FROM 'true', 'ALTER %I SET NOT NULL')) a(applies, action)
		WHERE applies)
	|| ARRAY(SELECT format('ADD CONSTRAINT %I %s', name, definition) FROM _checks_beyond(after, before));

-- A shard's NOT NULL is always valid, since a move makes the shard anew and the planner believes the new one.  So this
-- code refuses a NOT NULL that is NOT VALID if it would have to leave nulls.  IS NULL would also find a row of nulls.
CREATE OR REPLACE FUNCTION _refusing_old_nulls(managed regclass, remote_table text, before jsonb, after jsonb) RETURNS text STABLE
BEGIN ATOMIC
	SELECT string_agg(format('EXECUTE %L INTO found_name;
			IF found_name IS NOT NULL THEN RAISE feature_not_supported USING MESSAGE = %L, HINT = %L; END IF; ',
		format('SELECT 1 FROM %s WHERE num_nulls(%I) = 1 LIMIT 1', remote_table, name),
		format('cannot add a NOT VALID not-null constraint to managed table %s: column "%s" contains null values', managed, name),
		format('Add CHECK (%I IS NOT NULL) NOT VALID instead, and SET NOT NULL once those rows have values.', name)), '')
	FROM _changed_columns(before, after) JOIN pg_constraint ON (conrelid, conkey[1]) = (managed, number),
		LATERAL (SELECT now ->> 'name') n(name)
	WHERE contype = 'n' AND NOT convalidated AND was -> 'not_null' IS DISTINCT FROM 'true';
END;

-- Takes a new serial column's values from its sequence, and gives each worker a range of them.  The result is
-- the code that goes before the rewrite there, and that which goes after it.
CREATE OR REPLACE FUNCTION _numbering(managed regclass, new_values jsonb, role oid)
RETURNS TABLE (worker text, starting text, ending text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	c record;
	rows bigint;
	low numeric;
	high numeric;
BEGIN
	FOR c IN SELECT server, shard, remotes, seqrelid, seqincrement, join_opt._counter(attnum) AS counter
		FROM jsonb_each(new_values -> 'columns') JOIN pg_sequence ON seqrelid = (value ->> 'sequence')::oid
			JOIN pg_attribute ON (attrelid, attname) = (managed, key), join_opt._routes(managed)
	LOOP
		rows := join_opt._ask(c.server, (role, c.shard),
			(SELECT 'SELECT ' || string_agg(format('(SELECT count(*) FROM %s)', remote), ' + ') FROM unnest(c.remotes) remote))::bigint;
		SELECT coalesce(min(number), 0), coalesce(max(number), 0) INTO low, high
		FROM (SELECT nextval(c.seqrelid) FROM (SELECT generate_series(1, rows)) draws) numbers(number);
		IF rows > 0 AND high - low <> (rows - 1) * abs(c.seqincrement::numeric) THEN
			PERFORM join_opt._raise('40001', format('another session took values from sequence %s meanwhile', c.seqrelid::regclass),
				'The transaction might succeed if retried.');
		END IF;
		low := CASE WHEN c.seqincrement > 0 THEN low ELSE high END - c.seqincrement;
		worker := c.server;
		starting := format('PERFORM set_config(%L, %L, true); ', c.counter, low);
		ending := format($code$IF current_setting(%L)::numeric <> %s THEN
			RAISE 'could not serialize access due to concurrent update' USING ERRCODE = 'serialization_failure';
			END IF; $code$, c.counter, low + rows * c.seqincrement::numeric);
		RETURN NEXT;
	END LOOP;
END $$;

-- The code that makes an index, unless the shard has it already from CREATE INDEX CONCURRENTLY.
CREATE OR REPLACE FUNCTION _adding_index(remote text, head text, tail text, number bigint) RETURNS text IMMUTABLE
RETURN format('IF %L = ''ALTER TABLE '' OR (SELECT count(*) FILTER (WHERE i ->> ''name'' ~ ''_cc_[0-9a-f]{8}$'') = 0 OR count(*) < %s FROM %s)
	THEN %s END IF; ', head, number, _matching_indexes(remote, head, tail), _executing(_indexing(remote, head, tail)));

-- Only the shards' owner can grant on them; to anybody else PostgreSQL gives a mere warning.
CREATE OR REPLACE FUNCTION _granting(managed regclass, worker text, remotes text[], before jsonb, after jsonb) RETURNS text STABLE
BEGIN ATOMIC
	SELECT format($code$
		IF NOT pg_has_role((SELECT relowner FROM pg_class WHERE oid = %1$L::regclass), 'USAGE') THEN
			RAISE 'must be owner of table %%', %1$L USING ERRCODE = 'insufficient_privilege';
		END IF;
		%2$s
		FOR found_name IN SELECT quote_ident(rolname) FROM pg_roles WHERE rolname = ANY (%3$L) AND rolname IS DISTINCT FROM %4$L LOOP
			EXECUTE %5$L || found_name || ' CASCADE';
		END LOOP;
		%6$s $code$, remotes[1], _executing(_remote_owning(managed, worker, remotes)),
		ARRAY(SELECT DISTINCT p ->> 'remote_user' FROM jsonb_array_elements(before -> 'privileges' -> worker) p),
		_remote_user((after ->> 'owner')::oid, worker), format('REVOKE ALL ON %s FROM ', array_to_string(remotes, ', ')),
		_executing(_remote_granting(managed, managed, worker, remotes)))
	WHERE before -> 'privileges' -> worker <> after -> 'privileges' -> worker
		OR _remote_user((before ->> 'owner')::oid, worker) <> _remote_user((after ->> 'owner')::oid, worker);
END;

-- The code that takes from a worker's shards what stands in the way of their columns' change.
CREATE OR REPLACE FUNCTION _clearing(remotes text[], before jsonb, after jsonb) RETURNS text STABLE
RETURN concat(
	(SELECT string_agg(_untying(remote, name), '') FROM unnest(remotes) remote, _foreign_keys_beyond(before, after)),
	(SELECT string_agg(_dropping_index(remote, is_key, head, tail), ' ') FROM unnest(remotes) remote, _indexes_beyond(before, after)));

-- A new type resets a column's storage, so what is not the default is set again then.
CREATE OR REPLACE FUNCTION _tuning_actions(managed regclass, before jsonb, after jsonb) RETURNS text[] STABLE
RETURN ARRAY(SELECT format('ALTER %I %s', name, action)
	FROM _column_tuning(managed) LEFT JOIN _changed_columns(before, after) changed USING (number)
	WHERE CASE WHEN changed.now IS NOT NULL AND changed.was IS NULL THEN NOT is_default
		ELSE jsonb_build_array(number, action) NOT IN (SELECT jsonb_array_elements(before -> 'tuning'))
			OR changed.now IS NOT NULL AND NOT is_default END);

-- The code for all that follows their change.
CREATE OR REPLACE FUNCTION _completing(managed regclass, worker text, remotes text[], before jsonb, after jsonb) RETURNS text STABLE
RETURN concat(
	(SELECT concat(_refusing_old_nulls(managed, remote_table, before, after), _altering(remote_table, _checking_actions(before, after)))
		FROM managed_tables WHERE relation = managed),
	(SELECT string_agg(_altering(remote, actions), '') FROM _tuning_actions(managed, before, after) actions, unnest(remotes) remote),
	(SELECT string_agg(_adding_index(remote, head, tail, number), '') FROM unnest(remotes) remote, _indexes_beyond(after, before)),
	(SELECT string_agg(_executing(_tying(fk, shard)), '') FROM managed_foreign_keys fk JOIN _managed_shards() USING (relation)
		WHERE relation = managed AND server = worker AND fk.name IN (SELECT name FROM _foreign_keys_beyond(after, before))),
	_granting(managed, worker, remotes, before, after));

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

-- The catalog knows columns by their names, since a dump gives them other numbers.
CREATE OR REPLACE FUNCTION _note_columns(changed regclass, before jsonb, after jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	old_name name;
	new_name name;
BEGIN
	FOR old_name, new_name IN SELECT was ->> 'name', now ->> 'name' FROM join_opt._changed_columns(before, after)
		WHERE was IS NOT NULL AND was -> 'name' IS DISTINCT FROM now -> 'name'
	LOOP
		IF new_name IS NULL THEN
			DELETE FROM join_opt.managed_foreign_keys WHERE relation = changed AND old_name = ANY (columns)
				AND before -> 'foreign_keys' ? name;
			CONTINUE;
		END IF;
		UPDATE join_opt.sharded_parents SET column_name = new_name WHERE (relation, column_name) = (changed, old_name);
		UPDATE join_opt.managed_foreign_keys SET columns = array_replace(columns, old_name, new_name),
			delete_sets = array_replace(delete_sets, old_name, new_name) WHERE relation = changed;
		UPDATE join_opt.managed_foreign_keys SET referenced_columns = array_replace(referenced_columns, old_name, new_name)
		WHERE referenced = changed;
	END LOOP;
END $$;

-- A role with a grant option, or without a user mapping, acts on the workers as the table's owner.
CREATE OR REPLACE FUNCTION _acting_role(managed regclass, role oid, owner oid) RETURNS oid STABLE
RETURN CASE WHEN pg_has_role(role, owner, 'USAGE') AND NOT EXISTS (SELECT FROM _routes(managed)
	WHERE NOT EXISTS (SELECT FROM pg_user_mappings WHERE srvname = server AND umuser IN (role, 0))) THEN role ELSE owner END;

-- Refuses what a command has made of a table, if it could not have been distributed so.
CREATE OR REPLACE FUNCTION _require_sound(managed regclass, has_new_owner boolean) RETURNS void
BEGIN ATOMIC
	SELECT _refuse_for('change table ' || managed, ARRAY(SELECT _trigger_obstacles(managed) WHERE NOT _is_replicated(managed))
		|| ARRAY(SELECT (format('%s has no user mapping for server "%s"', relowner::regrole, server),
				_in_words('Create one for the new owner first.'), '42704')::_obstacle
			FROM _routes(managed), pg_class WHERE oid = managed AND has_new_owner
				AND NOT EXISTS (SELECT FROM pg_user_mappings WHERE srvname = server AND umuser IN (relowner, 0))));
	SELECT _require_sound_key(fk) FROM managed_foreign_keys fk WHERE relation = managed;
END;

CREATE OR REPLACE FUNCTION _change_shards(t managed_tables, before jsonb, after jsonb, new_values jsonb, role oid)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	functions constant oid[] := ARRAY(SELECT jsonb_array_elements_text(new_values -> 'functions')::oid);
	rewriting constant text := join_opt._altering(t.remote_table, join_opt._rewriting_actions(t.relation, before, after, new_values));
	is_filled_here constant boolean := new_values @? '$.columns.*.is_filled_here';
	shards regclass[];
	firsts text[];
	seconds text[];
	answers text[];
BEGIN
	WITH numbering AS MATERIALIZED (SELECT * FROM join_opt._numbering(t.relation, new_values, role)),
	codes AS (
		SELECT shard, join_opt._completing(t.relation, server, remotes, before, after) AS second,
			concat(join_opt._clearing(remotes, before, after), (SELECT string_agg(starting, '') FROM numbering WHERE worker = server),
				format('answer := pg_relation_filenode(%1$L); %2$s answer := answer <> pg_relation_filenode(%1$L)::text;', remotes[1],
					join_opt._under(coalesce(new_values -> 'settings', '{}'), rewriting)),
				(SELECT string_agg(ending, '') FROM numbering WHERE worker = server)) AS first,
			rewriting <> '' OR join_opt._clearing(remotes, before, after) <> '' AS has_first
		FROM join_opt._routes(t.relation))
	SELECT array_agg(shard), array_agg(join_opt._owning(t.relation) || first || CASE WHEN is_filled_here THEN '' ELSE second END),
		array_agg(second)
	INTO shards, firsts, seconds FROM codes WHERE has_first OR second <> '';
	IF shards IS NULL THEN
		RETURN;
	END IF;

	IF rewriting <> '' OR before -> 'checks' <> after -> 'checks' OR before -> 'indexes' <> after -> 'indexes' THEN
		PERFORM join_opt._require_owned(t.relation, role);
		PERFORM join_opt._provide(t.relation, server, (role, shard), functions) FROM join_opt._routes(t.relation);
	END IF;
	answers := join_opt._run(role, shards, firsts);
	IF is_filled_here THEN
		PERFORM join_opt._run_everywhere(t.relation, role, join_opt._storing(t.relation, t.remote_table, rows, true))
		FROM join_opt._as_owner(t.relation, format('SELECT array_agg(m.*::%1$s) FROM ONLY %1$s m', t.relation), NULL::text) rows
		WHERE rows IS NOT NULL;
		PERFORM join_opt._run(role, shards, seconds);
	END IF;
	UPDATE join_opt.managed_tables SET is_rewritten = true WHERE id = t.id AND 'true' = ANY (answers);
END $$;

-- The foreign tables follow their table, or they would keep its old schema from being dropped.
CREATE OR REPLACE FUNCTION _move_along(managed regclass, old_schema oid, new_schema regnamespace) RETURNS void
BEGIN ATOMIC
	SELECT _unguarded(string_agg(format('ALTER FOREIGN TABLE %s SET SCHEMA %s;', _name_of(shard), new_schema), ''))
	FROM _managed_shards() JOIN pg_class ON oid = shard
	WHERE relation = managed AND relnamespace = old_schema AND to_regclass(format('%s.%I', new_schema, relname)) IS NULL;
END;

CREATE OR REPLACE FUNCTION _change_table(changed regclass, before jsonb, is_rename boolean, new_values jsonb, role oid)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	t constant join_opt.managed_tables := (SELECT m FROM join_opt.managed_tables m WHERE relation = changed);
	acting constant oid := join_opt._acting_role(changed, role, (before ->> 'owner')::oid);
	after constant jsonb := join_opt._shape(changed);
BEGIN
	PERFORM join_opt._require_sound(changed, before -> 'owner' <> after -> 'owner');
	IF t.id IS NULL OR after = before AND NOT new_values @? '$.columns.*.using' THEN
		RETURN;
	END IF;
	PERFORM join_opt._note_indexes(t.id, before, after);
	IF is_rename THEN
		PERFORM join_opt._move_along(changed, (before ->> 'schema')::oid, (after ->> 'schema')::oid);
		PERFORM join_opt._run_everywhere(changed, acting, code) FROM join_opt._renaming(t.remote_table, before, after) code
		WHERE code <> '';
	ELSE
		PERFORM join_opt._change_shards(t, before, after, new_values, acting);
	END IF;
END $$;

-- Returns the state that _finish_change() takes.  The update fails a transaction whose snapshot would show a shape
-- as it no longer is.
CREATE OR REPLACE FUNCTION _begin_change(tables oid[], lifts boolean, may_change_objects boolean) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	state jsonb;
BEGIN
	UPDATE join_opt.managed_tables SET shard_count = shard_count WHERE relation = ANY (tables);
	state := jsonb_build_object('objects', CASE WHEN may_change_objects THEN join_opt._object_shapes() ELSE '[]' END,
		'unsteady_checks', CASE WHEN may_change_objects THEN ARRAY(SELECT id::text FROM join_opt._unsteady_checks()) END,
		'shapes', (SELECT coalesce(jsonb_object_agg(relation, join_opt._shape(relation)), '{}') FROM unnest(tables) relation));
	RETURN state || jsonb_build_object('lifted', (SELECT coalesce(jsonb_object_agg(relation, join_opt._lift(relation)), '{}')
		FROM unnest(tables) relation WHERE lifts AND join_opt._is_sharded(relation)));
END $$;

-- This comes before the command's foreign keys are seen to.
CREATE OR REPLACE FUNCTION _settle_change(state jsonb) RETURNS void
BEGIN ATOMIC
	SELECT _seat(key::oid, value) FROM jsonb_each(state -> 'lifted');
	SELECT _note_columns(key::oid, value, jsonb_build_object('columns', _column_shapes(key::oid)))
	FROM jsonb_each(state -> 'shapes') JOIN pg_class ON oid = key::oid;
END;

CREATE OR REPLACE FUNCTION _finish_change(state jsonb, is_rename boolean, new_values jsonb, role oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	-- A table of 0.1.0 may have such a check already, which must not keep it from other changes.
	IF state -> 'unsteady_checks' <> 'null' THEN
		PERFORM join_opt._refuse_for('change a managed table', ARRAY(
			SELECT obstacle FROM join_opt._unsteady_checks() WHERE NOT state -> 'unsteady_checks' ? id::text));
	END IF;
	PERFORM join_opt._change_objects(state -> 'objects', role) WHERE state -> 'objects' <> '[]';
	PERFORM join_opt._inherit_foreign_keys() WHERE state -> 'shapes' <> '{}';
	PERFORM join_opt._change_table(relation, shape, is_rename, new_values, role)
	FROM (SELECT oid, value FROM jsonb_each(state -> 'shapes') JOIN pg_class ON oid = key::oid ORDER BY oid) s(relation, shape);
END $$;

