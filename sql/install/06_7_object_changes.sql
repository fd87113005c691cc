-- Internal: carrying a change of a type or a function to the workers whose shards use it
--
-- As for tables, the commands are made from the difference between two shapes.

CREATE OR REPLACE FUNCTION _object_shapes() RETURNS jsonb STABLE
BEGIN ATOMIC
	SELECT coalesce(jsonb_agg(jsonb_build_object('class', class::oid, 'object', object, 'shape', shape)), '[]')
	FROM _needed_objects(ARRAY(SELECT relation FROM managed_tables)), _object_shape(class, object) shape
	WHERE shape IS NOT NULL;
END;

-- The code that gives an object its new schema and name.  A function's arguments have theirs by then.
CREATE OR REPLACE FUNCTION _moving_object(was jsonb, now jsonb) RETURNS text IMMUTABLE
BEGIN ATOMIC
	SELECT concat(CASE WHEN was ->> 'kind' IN ('TYPE', 'DOMAIN') THEN _clearing_type(_object_name(now)) END,
		CASE WHEN was -> 'schema' <> now -> 'schema' THEN _providing_schema(now ->> 'schema')
			|| _executing(format('%s SET SCHEMA %s', altering, now ->> 'schema'))
		ELSE _executing(format('%s RENAME TO %s', altering, now ->> 'name')) END)
	FROM format('ALTER %s %s%s%s', was ->> 'kind', CASE WHEN was ->> 'kind' <> 'EXTENSION' THEN was ->> 'schema' || '.' END,
		was ->> 'name', now ->> 'arguments') altering
	WHERE (was -> 'schema', was -> 'name') <> (now -> 'schema', now -> 'name');
END;

CREATE OR REPLACE FUNCTION _label_actions(was jsonb, now jsonb) RETURNS SETOF text IMMUTABLE
BEGIN ATOMIC
	SELECT CASE WHEN old_label IS NOT NULL THEN format('RENAME VALUE %L TO %L', old_label ->> 1, label ->> 1)
		ELSE concat(format('ADD VALUE IF NOT EXISTS %L', label ->> 1), ' BEFORE ' || quote_literal(now -> 'labels' -> place::integer ->> 1)) END
	FROM jsonb_array_elements(now -> 'labels') WITH ORDINALITY l(label, place)
		LEFT JOIN jsonb_array_elements(was -> 'labels') old_label ON old_label -> 0 = label -> 0
	WHERE old_label IS DISTINCT FROM label ORDER BY place DESC;
END;

-- A session keeps the domains' checks with their SQL functions inlined, even past a rollback, until some constraint
-- changes.  So this code makes one and drops it.  A temporary one would keep the transaction from being prepared.
CREATE OR REPLACE FUNCTION _forgetting_checks(schema text) RETURNS text IMMUTABLE
RETURN _executing(format('CREATE DOMAIN %1$s.join_opt_passing AS boolean CHECK (VALUE); DROP DOMAIN %1$s.join_opt_passing', schema));

-- The code for all other changes.  When another object is renamed, only the text of a definition changes.
CREATE OR REPLACE FUNCTION _changing_object(was jsonb, now jsonb, worker text, is_rename boolean) RETURNS text STABLE
BEGIN ATOMIC
	SELECT concat(string_agg(_executing(format('ALTER %s %s %s', now ->> 'kind', _object_name(now), action)), '' ORDER BY place),
		CASE WHEN was ->> 'kind' = 'FUNCTION' AND was -> 'creating' <> now -> 'creating' AND NOT is_rename
			THEN _executing(now ->> 'creating') || _forgetting_checks(now ->> 'schema') END,
		CASE WHEN was -> 'owner' <> now -> 'owner' THEN _executing(_handing_over(now, worker)) END)
	FROM (
		SELECT 1, _label_actions(was, now)
		UNION ALL SELECT 2, format('DROP CONSTRAINT IF EXISTS %I', name) FROM _checks_beyond(was, now) WHERE NOT is_rename
		UNION ALL SELECT 3, format('ADD CONSTRAINT %I %s', name, definition) FROM _checks_beyond(now, was) WHERE NOT is_rename
		UNION ALL SELECT 4, CASE now -> 'not_null' WHEN 'true' THEN 'SET NOT NULL' ELSE 'DROP NOT NULL' END
		WHERE was -> 'not_null' <> now -> 'not_null'
		UNION ALL SELECT 5 + (c.now IS NOT NULL)::integer, CASE
			WHEN c.now IS NULL THEN format('DROP ATTRIBUTE %I', c.was ->> 'name')
			WHEN c.was IS NULL THEN format('ADD ATTRIBUTE %I %s', c.now ->> 'name', c.now ->> 'type')
			WHEN c.was -> 'name' <> c.now -> 'name' THEN format('RENAME ATTRIBUTE %I TO %I', c.was ->> 'name', c.now ->> 'name')
			ELSE format('ALTER ATTRIBUTE %I TYPE %s', c.now ->> 'name', c.now ->> 'type') END
		FROM _changed_columns(was, now) c
		WHERE c.was -> 'name' IS DISTINCT FROM c.now -> 'name' OR c.was -> 'type' <> c.now -> 'type' AND NOT is_rename
	) actions(place, action);
END;

-- Whether stored values may now break a domain, although PostgreSQL has not looked at them: after a check that is NOT
-- VALID, a new body for a function that a check calls, or a new attribute, which is NULL in the old values.
CREATE OR REPLACE FUNCTION _may_outlaw_values(changed oid, was jsonb, now jsonb) RETURNS boolean STABLE
RETURN CASE was ->> 'kind'
	WHEN 'DOMAIN' THEN EXISTS (SELECT FROM _checks_beyond(now, was) JOIN pg_constraint ON (contypid, conname) = (changed, name)
		WHERE NOT convalidated)
	WHEN 'FUNCTION' THEN was -> 'creating' <> now -> 'creating' AND changed IN (SELECT object FROM _needed_objects('{}', ARRAY(
		SELECT refobjid FROM pg_constraint c JOIN pg_depend ON (classid, objid) = (c.tableoid, c.oid)
		WHERE contypid <> 0 AND refclassid = 'pg_proc'::regclass)))
	ELSE EXISTS (SELECT FROM _changed_columns(was, now) c JOIN pg_attribute ON attnum = number
		JOIN pg_type t ON t.oid = atttypid
		WHERE c.was IS NULL AND attrelid = (SELECT typrelid FROM pg_type WHERE oid = changed) AND t.typtype = 'd') END;

-- A value is held to its domain whenever it goes from one server to another, so one that breaks it could not be read
-- again.  This code refuses a change that leaves such a value in a worker's rows of a table.
CREATE OR REPLACE FUNCTION _refusing_outlaws(managed regclass) RETURNS text STABLE
BEGIN ATOMIC
	SELECT format('BEGIN %s EXCEPTION WHEN integrity_constraint_violation THEN
			RAISE feature_not_supported USING MESSAGE = %L, DETAIL = SQLERRM, HINT = %L; END; ',
		_executing(format('SELECT %s FROM %s', string_agg(format('count(%I::text::%s)', attname, format_type(atttypid, atttypmod)), ', '),
			remote_table)),
		format('managed table %s has values that their domain would no longer accept', managed),
		'Change those values first. Until then, a NOT VALID check on the table can keep new ones out.')
	FROM managed_tables JOIN pg_attribute ON attrelid = relation
	WHERE relation = managed AND attnum > 0 AND atttypid >= 16384 GROUP BY remote_table;
END;

CREATE OR REPLACE FUNCTION _change_objects(before jsonb, role oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	changed constant jsonb := (SELECT jsonb_agg(jsonb_build_object('object', object, 'was', shape, 'now', now))
		FROM jsonb_to_recordset(before) o(class oid, object oid, shape jsonb), join_opt._object_shape(class, object) now
		WHERE now IS DISTINCT FROM shape);
	is_rename constant boolean := EXISTS (SELECT FROM jsonb_to_recordset(changed) c(was jsonb, now jsonb)
		WHERE join_opt._moving_object(was, now) IS NOT NULL OR EXISTS (SELECT FROM join_opt._label_actions(was, now) action
			WHERE starts_with(action, 'RENAME')));
	suspects constant regclass[] := ARRAY(SELECT DISTINCT relation FROM jsonb_to_recordset(changed) c(object oid, was jsonb, now jsonb),
			join_opt.managed_tables
		WHERE NOT is_rename AND join_opt._may_outlaw_values(object, was, now)
			AND object IN (SELECT needed.object FROM join_opt._needed_objects(ARRAY[relation]) needed) ORDER BY relation);
	w record;
BEGIN
	PERFORM join_opt._raise('0A000', format('cannot make function %s, which shards use, SECURITY DEFINER', join_opt._object_name(was)),
		'Create another function for that.')
	FROM jsonb_to_recordset(changed) c(was jsonb, now jsonb) WHERE now IS NULL;
	IF suspects <> '{}' THEN
		EXECUTE format('LOCK TABLE %s IN SHARE MODE', array_to_string(suspects, ', '));
	END IF;

	FOR w IN
		SELECT server, min(shard::oid) AS shard, array_agg(DISTINCT relation) AS users, array_agg(DISTINCT object) AS objects
		FROM jsonb_to_recordset(changed) c(object oid)
			JOIN (SELECT relation, object FROM join_opt.managed_tables, join_opt._needed_objects(ARRAY[relation])) uses USING (object),
			join_opt._routes(relation)
		GROUP BY server ORDER BY server
	LOOP
		PERFORM join_opt._run(role, ARRAY[w.shard::regclass], ARRAY[concat(join_opt._owning(w.users[1]),
			string_agg(join_opt._moving_object(was, now), '' ORDER BY was ->> 'kind' = 'FUNCTION'),
			join_opt._providing(w.users, w.server), string_agg(join_opt._changing_object(was, now, w.server, is_rename), ''),
			(SELECT string_agg(join_opt._refusing_outlaws(managed), '') FROM unnest(suspects) managed WHERE managed = ANY (w.users)))])
		FROM jsonb_to_recordset(changed) c(object oid, was jsonb, now jsonb) WHERE object = ANY (w.objects);

		UPDATE join_opt.managed_indexes known SET tail = i.tail
		FROM join_opt.managed_tables, join_opt._indexes_in(join_opt._indexes_of(relation)) i
		WHERE relation = ANY (w.users) AND (known.table_id, known.name) = (id, i.name) AND known.tail <> i.tail;
	END LOOP;
END $$;

