-- Internal: a table's columns, and how those of its shards can catch up with them
--
-- ALTER TABLE does not reach the shards.  Their difference from the table does not say what it
-- takes to follow: a column may be new or renamed, and the default that gave the old rows their
-- value may be gone.  So each change is written down while it is made.

-- The query yields NULL if there is no such table.  Otherwise it yields the columns in their
-- order, each as a name and a type, and the rules that the table imposes on its rows.
CREATE OR REPLACE FUNCTION _definition_query(relation text) RETURNS text IMMUTABLE
RETURN format($query$
	SELECT jsonb_build_object(
		'is_ordinary', relkind = 'r' AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
		'columns', (SELECT coalesce(jsonb_agg(ARRAY[attname::text,
				concat(format_type(atttypid, atttypmod),
					' COLLATE ' || nullif(attcollation, typcollation)::regcollation)] ORDER BY attnum), '[]')
			FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
			WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
		'rules', ARRAY(
			SELECT format('NOT NULL on column "%%s"', attname) FROM pg_attribute
			WHERE attrelid = c.oid AND attnum > 0 AND attnotnull AND NOT EXISTS (SELECT FROM pg_constraint
				WHERE conrelid = c.oid AND contype = 'p' AND attnum = ANY (conkey))
			UNION ALL
			SELECT format('column "%%s" generated as %%s', attname, pg_get_expr(adbin, adrelid))
			FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
			WHERE attrelid = c.oid AND attgenerated <> ''
			UNION ALL
			SELECT 'CHECK ' || pg_get_expr(conbin, conrelid) FROM pg_constraint
			WHERE conrelid = c.oid AND contype = 'c'))
	FROM pg_class c WHERE c.oid = to_regclass(%L)
$query$, relation);

CREATE OR REPLACE FUNCTION _definition(relation regclass) RETURNS jsonb
RETURN _here(_definition_query(_name_of(relation)))::jsonb;

CREATE OR REPLACE FUNCTION _columns_in(columns jsonb)
RETURNS TABLE (name text, type text, place bigint) IMMUTABLE
BEGIN ATOMIC
	SELECT c ->> 0, c ->> 1, place FROM jsonb_array_elements(columns) WITH ORDINALITY e(c, place);
END;

-- How the columns of a foreign table differ from those of the table that it leads to.
CREATE OR REPLACE FUNCTION _column_differences(shard regclass, there jsonb)
RETURNS TABLE (name text, declared text, actual text)
BEGIN ATOMIC
	SELECT name, here.type, remote.type
	FROM (SELECT coalesce(_option(attfdwoptions, 'column_name'), c.name), c.type
			FROM _columns_in(_definition(shard) -> 'columns') c
				JOIN pg_attribute ON attrelid = shard AND attname = c.name) here(name, type)
		FULL JOIN _columns_in(there -> 'columns') remote USING (name)
	WHERE here.type IS DISTINCT FROM remote.type;
END;

-- The action that adds a column as it was added here, or NULL.  The filling is the old rows' value.
CREATE OR REPLACE FUNCTION _adding(relation regclass, name text, type text, filling jsonb)
RETURNS text[] STABLE
BEGIN ATOMIC
	SELECT CASE
		WHEN attgenerated <> '' THEN ARRAY[format('%s GENERATED ALWAYS AS (%s)%s', adding,
			pg_get_expr(adbin, adrelid), CASE attgenerated WHEN 's' THEN ' STORED' END)]
		WHEN filling IS NOT NULL THEN ARRAY[format('%s DEFAULT %L', adding, filling #>> '{}'),
			format('ALTER %I DROP DEFAULT', name)] END
	FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum),
		format('ADD %I %s%s', name, type, CASE WHEN attnotnull THEN ' NOT NULL' END) adding
	WHERE attrelid = relation AND attname = name;
END;

-- The action that changes a column's type, or NULL if its result would depend on a setting.
CREATE OR REPLACE FUNCTION _retyping(name text, old_type text, new_type text) RETURNS text[] STABLE
BEGIN ATOMIC
	SELECT ARRAY[format('ALTER %I TYPE %s', name, new_type)]
	FROM pg_type source JOIN pg_proc output ON output.oid = typoutput,
		to_regtype(split_part(new_type, ' COLLATE ', 1)) target
	WHERE source.oid = to_regtype(split_part(old_type, ' COLLATE ', 1))
		AND (source.oid = target OR coalesce(
			(SELECT castmethod = 'b' OR p.provolatile = 'i'
				FROM pg_cast LEFT JOIN pg_proc p ON p.oid = castfunc
				WHERE (castsource, casttarget) = (source.oid, target)),
			output.provolatile = 'i' OR source.typtype = 'e'));
END;

CREATE OR REPLACE FUNCTION _last_columns(id uuid) RETURNS jsonb STABLE
RETURN (SELECT columns FROM column_changes WHERE table_id = id ORDER BY step DESC LIMIT 1);

CREATE OR REPLACE FUNCTION _note_change(id uuid, columns jsonb, actions text[]) RETURNS void
BEGIN ATOMIC
	INSERT INTO column_changes
	SELECT id, coalesce(max(step) + 1, 0), _note_change.columns, _note_change.actions
	FROM column_changes WHERE table_id = id;
END;

-- The names, literals and single other characters that a piece of SQL consists of.
CREATE OR REPLACE FUNCTION _tokens(sql text) RETURNS text[] IMMUTABLE
RETURN ARRAY(SELECT token[1] FROM regexp_matches(sql, $$(?:"[^"]*")+|(?:'[^']*')+|[[:alnum:]_]+|.$$, 'g') token);

CREATE OR REPLACE FUNCTION _note_dropped_column(id uuid, dropped text) RETURNS void
BEGIN ATOMIC
	SELECT _note_change(id, jsonb_agg(ARRAY[name, type] ORDER BY place), ARRAY[format('DROP %I', dropped)])
	FROM _columns_in(_last_columns(id)) WHERE name <> dropped;
	DELETE FROM managed_indexes WHERE table_id = id AND quote_ident(dropped) = ANY (_tokens(tail));
END;

-- Writes down what a command did to a managed table's columns, other than dropping them.
CREATE OR REPLACE FUNCTION _note_columns(relation regclass, id uuid, is_rename boolean, fillings jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	now constant jsonb := join_opt._definition(relation) -> 'columns';
	actions text[] := '{}'::text[];
	action text[];
	c record;
BEGIN
	IF now = join_opt._last_columns(id) THEN
		RETURN;
	END IF;
	FOR c IN SELECT after.name, after.type, before.name AS old_name, before.type AS old_type
		FROM join_opt._columns_in(now) after
			LEFT JOIN join_opt._columns_in(join_opt._last_columns(id)) before USING (place)
		WHERE (after.name, after.type) IS DISTINCT FROM (before.name, before.type) ORDER BY place
	LOOP
		IF c.old_name IS NULL THEN
			action := join_opt._adding(relation, c.name, c.type, fillings -> c.name);
		ELSIF c.old_name = c.name THEN
			action := join_opt._retyping(c.name, c.old_type, c.type);
		ELSIF is_rename THEN
			action := ARRAY[format('RENAME %I TO %I', c.old_name, c.name)];
			UPDATE join_opt.managed_indexes SET tail = array_to_string(
				array_replace(join_opt._tokens(tail), quote_ident(c.old_name), quote_ident(c.name)), '')
			WHERE table_id = id;
		ELSE
			action := NULL;
		END IF;
		actions := CASE WHEN actions IS NOT NULL AND action IS NOT NULL THEN actions || action END;
	END LOOP;
	PERFORM join_opt._note_change(id, now, actions);
	RAISE NOTICE 'the shards of % do not have this change', relation
		USING HINT = 'join_opt.check_cluster() says what to run on the workers.';
END $$;

-- The commands that bring shards with these columns up to date.  It is NULL unless they are at
-- exactly one step of the table's history, and each step since has its actions.
CREATE OR REPLACE FUNCTION _catching_up(id uuid, remote_table text, there jsonb) RETURNS text STABLE
BEGIN ATOMIC
	WITH missed AS (
		SELECT step, actions FROM column_changes WHERE table_id = id AND step > (
			SELECT min(step) FROM column_changes WHERE table_id = id AND columns = there
			HAVING count(*) = 1))
	SELECT 'SET LOCAL search_path = pg_catalog; SET LOCAL intervalstyle = postgres; SET LOCAL array_nulls = on; '
		|| 'SET LOCAL lc_monetary = ''C''; '
		|| string_agg(format('ALTER TABLE %s %s;', remote_table, action), ' ' ORDER BY step, place)
	FROM missed, unnest(actions) WITH ORDINALITY a(action, place)
	WHERE NOT EXISTS (SELECT FROM missed WHERE actions IS NULL);
END;

-- The commands that give shards the declared types back, after a change on the worker alone.  They
-- convert through text, as postgres_fdw has been doing.  It is NULL if anything else differs.
CREATE OR REPLACE FUNCTION _converting_back(id uuid, remote_table text, shard regclass, there jsonb)
RETURNS text
BEGIN ATOMIC
	SELECT string_agg(format('ALTER TABLE %1$s ALTER %2$I TYPE %3$s USING %2$I::text::%4$s;', remote_table,
		d.name, declared, format_type(t.oid, -1)), ' ')
	FROM _column_differences(shard, there) d
		LEFT JOIN pg_type t ON t.oid = to_regtype(split_part(declared, ' COLLATE ', 1))
		LEFT JOIN pg_proc input ON input.oid = typinput
	HAVING every(coalesce(provolatile = 'i' AND actual IS NOT NULL, false)
		AND NOT EXISTS (SELECT FROM column_changes WHERE table_id = id AND step > 0));
END;

