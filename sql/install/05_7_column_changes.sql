-- Internal: the history of a managed table's columns, by which its shards can catch up
--
-- ALTER TABLE does not reach the shards.  Their difference from the table does not say what it
-- takes to follow: a column may be new or renamed, and the default that gave the old rows their
-- value may be gone.  So each change is written down while it is made.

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
	SELECT _note_change(id, jsonb_agg(ARRAY[name, type] ORDER BY place), _dropping_column(dropped))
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
			action := join_opt._renaming(c.old_name, c.name);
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

