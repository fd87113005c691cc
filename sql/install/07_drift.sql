-- Internal: how the shards of managed tables differ from those tables, for check_cluster()
--
-- Each function here needs an open connection to the worker.

CREATE OR REPLACE FUNCTION _column_drift(managed regclass, worker text, parent text, shard regclass,
	there jsonb) RETURNS SETOF _problem
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	differences text := join_opt._describe_differences(shard, there, true);
	commands text;
BEGIN
	IF differences IS NULL THEN
		RETURN QUERY SELECT 'columns', format('%s gives other answers, as %s', managed, difference),
			join_opt._in_words('Make it there what it is here.')
		FROM join_opt._unlikeness(managed, worker) difference WHERE difference IS NOT NULL;
		RETURN;
	END IF;

	commands := join_opt._converting_back(parent, shard, there);
	IF EXISTS (SELECT FROM join_opt._types_within(managed) WHERE collation_id = 'default'::regcollation)
		AND join_opt._collation_difference(worker, '"default"') IS NOT NULL
	THEN
		commands := NULL;
	END IF;
	RETURN NEXT ('columns'::text, differences, coalesce('BEGIN; ' || commands || ' COMMIT;', join_opt._in_words(
		'No command is sure to give the old rows their values. Make the columns there by hand what they are '
		'here; restore a column that was dropped on the worker from a backup.')));
END $$;

-- The query yields the rules that a worker's table imposes on its rows, and its place among the shards.
CREATE OR REPLACE FUNCTION _rules_query(relation text) RETURNS text IMMUTABLE
RETURN format($query$
	SELECT jsonb_build_object('bound', pg_get_expr(relpartbound, c.oid),
		'parent', (SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = c.oid),
		'key', (SELECT pg_get_partkeydef(inhparent) FROM pg_inherits WHERE inhrelid = c.oid),
		'columns', (SELECT jsonb_object_agg(attname, jsonb_build_object('not_null', attnotnull,
				'is_generated', attgenerated <> '', 'expression', pg_get_expr(adbin, adrelid)))
			FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
			WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
		'constraints', (SELECT coalesce(jsonb_agg(jsonb_build_object('name', conname, 'kind', contype,
				'is_own', conislocal, 'definition', pg_get_constraintdef(oid))), '[]')
			FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('c', 'f')))
	FROM pg_class c WHERE c.oid = %L::regclass
$query$, relation);

CREATE OR REPLACE FUNCTION _bound_drift(managed regclass, parent text, shard regclass, remote text, there jsonb)
RETURNS SETOF _problem
BEGIN ATOMIC
	SELECT 'ranges', format('%s holds %s, and here %s', remote,
			coalesce(concat_ws(' ', there ->> 'key', there ->> 'bound') || ' of ' || (there ->> 'parent'), 'any row'),
			concat_ws(' ', pg_get_partkeydef(managed), _bound(shard), 'of', parent)),
		CASE WHEN there ->> 'key' <> pg_get_partkeydef(managed) THEN _in_words('Restore the shards of this very table there.')
			ELSE concat('BEGIN; ', 'ALTER TABLE ' || (there ->> 'parent') || ' DETACH PARTITION ' || remote || '; ',
				format('ALTER TABLE %s ATTACH PARTITION %s %s; COMMIT;', parent, remote, _bound(shard))) END
	WHERE _is_sharded(managed) AND (there ->> 'parent', there ->> 'key', there ->> 'bound')
		IS DISTINCT FROM (parent, pg_get_partkeydef(managed), _bound(shard));
END;

-- A shard has no defaults but those that a foreign key's action uses.
CREATE OR REPLACE FUNCTION _column_rule_drift(managed regclass, parent text, there jsonb) RETURNS SETOF _problem
BEGIN ATOMIC
	SELECT check_name, format('column "%s" of %s %s', name, parent, detail),
		coalesce(format('ALTER TABLE %s ALTER %I ', parent, name) || action || ';', _in_words('Make it there what it is here.'))
	FROM jsonb_to_recordset(_column_shapes(managed)) c(name text, not_null boolean, generated text),
		jsonb_to_record(there -> 'columns' -> name) r(not_null boolean, is_generated boolean, expression text),
		LATERAL (SELECT coalesce(generated, (SELECT min(d.expression) FROM managed_foreign_keys fk, _key_defaults(fk) d
			WHERE relation = managed AND column_name = c.name))) e(expected),
		LATERAL (VALUES
			(c.not_null <> r.not_null, 'constraints', CASE WHEN c.not_null THEN 'lacks NOT NULL' ELSE 'is NOT NULL there alone' END,
				CASE WHEN c.not_null THEN 'SET NOT NULL' ELSE 'DROP NOT NULL' END),
			(r.is_generated <> (generated IS NOT NULL) OR (CASE WHEN coalesce(expected, r.expression) IS NOT NULL
					THEN _loosely(concat(expected)) <> _loosely(concat(r.expression)) END), 'defaults',
				format('gets %s there, and should get %s', coalesce(r.expression, 'no value'), coalesce(expected, 'none')),
				CASE WHEN generated IS NOT NULL THEN NULL WHEN r.is_generated THEN 'DROP EXPRESSION'
					ELSE coalesce('SET DEFAULT ' || expected, 'DROP DEFAULT') END)) p(differs, check_name, detail, action)
	WHERE differs;
END;

-- A check is the parent's, and a foreign key each shard's own.  The text of a foreign key is made by us here, and by
-- PostgreSQL there, with other spaces.
CREATE OR REPLACE FUNCTION _constraint_drift(managed regclass, parent text, shard regclass, remote text, there jsonb)
RETURNS SETOF _problem
BEGIN ATOMIC
	WITH here(name, kind, definition, adding) AS (
		SELECT key, 'c', value, format('ALTER TABLE %s ADD CONSTRAINT %I %s;', parent, key, value)
		FROM jsonb_each_text(_checks_of(managed))
		UNION ALL
		SELECT name, 'f', substring(tying, 'FOREIGN KEY .*(?=;$)'), tying FROM managed_foreign_keys fk, _tying(fk, shard) tying
		WHERE relation = managed)
	SELECT 'constraints', format('%s %s constraint "%s"', holder, CASE WHEN r.definition IS NULL THEN 'lacks'
			WHEN here.definition IS NULL THEN 'alone has' ELSE 'has another' END, name),
		concat_ws(' ', CASE WHEN r.definition IS NOT NULL THEN format('ALTER TABLE %s DROP CONSTRAINT %I;', holder, name) END, adding)
	FROM here FULL JOIN jsonb_to_recordset(there -> 'constraints') r(name text, kind text, is_own boolean, definition text)
			USING (name, kind),
		LATERAL (SELECT CASE WHEN kind = 'f' OR is_own THEN remote ELSE parent END) h(holder)
	-- A new partition takes its parent's NOT VALID check for valid.
	WHERE replace(_loosely(concat(here.definition)), ' ', '') NOT IN
		(replace(_loosely(concat(r.definition)), ' ', ''), replace(_loosely(concat(r.definition, 'NOT VALID')), ' ', ''));
END;

-- A shard without one of its table's keys lets in rows that the table would reject, and one with a key of its own
-- rejects rows that the table would let in.
CREATE OR REPLACE FUNCTION _index_drift(managed regclass, id uuid, worker text, remote text) RETURNS SETOF _problem
BEGIN ATOMIC
	WITH here AS (
		SELECT DISTINCT ON (head, loose) name, is_key, head, tail, _loosely(tail) AS loose FROM (
			SELECT name, is_key, head, tail FROM managed_indexes WHERE table_id = id
			UNION ALL SELECT * FROM _indexes_in(_indexes_of(managed))) known),
	there AS (SELECT *, _loosely(tail) AS loose FROM _indexes_in(_on_server(worker, _index_query(remote))::jsonb))
	SELECT CASE WHEN is_key THEN 'keys' ELSE 'indexes' END,
		format('%s %s the %s "%s"', remote, CASE WHEN there.name IS NULL THEN 'lacks' ELSE 'alone has' END,
			CASE WHEN is_key THEN 'key' ELSE 'index' END, coalesce(here.name, there.name)),
		CASE WHEN there.name IS NULL THEN _indexing(remote, head, here.tail)
			WHEN head = 'ALTER TABLE ' THEN format('ALTER TABLE %s DROP CONSTRAINT %I;', remote, there.name)
			ELSE format('DROP INDEX %I.%I;', (parse_ident(remote))[1], there.name) END
	FROM here FULL JOIN there USING (is_key, head, loose) WHERE here.name IS NULL OR there.name IS NULL
	UNION ALL
	SELECT 'indexes', format('index %s is left from a build that failed', name), format('DROP INDEX %s;', name)
	FROM unnest(_on_server(worker, format('SELECT array_agg(indexrelid::regclass) FROM pg_index
		WHERE indrelid = %L::regclass AND NOT indisvalid', remote))::text[]) name;
END;

-- Rows reach a replica as the text of its row type.  Columns that differ in other ways are reported elsewhere.
CREATE OR REPLACE FUNCTION _order_differs(master regclass, worker text, replica text) RETURNS boolean
RETURN EXISTS (SELECT FROM _columns_in(_definition(master) -> 'columns') here
	JOIN _columns_in(_on_server(worker, _definition_query(replica))::jsonb -> 'columns') there USING (name)
	WHERE here.place <> there.place);

CREATE OR REPLACE FUNCTION _replica_drift(worker text, check_rows boolean) RETURNS SETOF _problem
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	t record;
BEGIN
	FOR t IN SELECT relation, remote_table, format('SELECT join_opt.replicate_table(%L);', relation) AS remedy,
			format('UPDATE join_opt.replicas SET stamp = %2$L WHERE relation = %1$L::regclass; SELECT join_opt.replicate_table(%1$L);',
				relation, '') AS remaking
		FROM join_opt.managed_tables WHERE join_opt._is_replicated(relation) ORDER BY relation
	LOOP
		IF worker NOT IN (SELECT server FROM join_opt._routes(t.relation)) THEN
			RETURN NEXT ('replicas'::text, format('it has no replica of %s', t.relation), t.remedy);
		ELSIF worker = ANY (join_opt._lacking_replica(t.relation)) THEN
			RETURN NEXT ('replicas'::text, format('its replica of %s is not known to be current', t.relation),
				join_opt._in_words(join_opt._not_the_owner() || ' If it stays so, run ' || t.remedy));
		ELSIF join_opt._order_differs(t.relation, worker, t.remote_table) THEN
			RETURN NEXT ('replicas'::text, format('its replica of %s has the columns in another order', t.relation), t.remaking);
		ELSIF check_rows THEN
			EXECUTE format('LOCK TABLE %s IN SHARE MODE', t.relation);
			RETURN QUERY SELECT 'replicas', format('its replica of %s has other rows than the table', t.relation), t.remaking
			WHERE NOT join_opt._replica_matches(t.relation, worker, t.remote_table);
		END IF;
	END LOOP;
END $$;

-- Only the users that roles are mapped to count.  Any other is the worker's own affair.
CREATE OR REPLACE FUNCTION _privilege_drift(managed regclass, worker text, remotes text[])
RETURNS SETOF _problem LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	drift constant jsonb := join_opt._on_server(worker, format($sql$
		WITH shards AS (SELECT oid, relowner, relacl FROM pg_class WHERE oid = ANY (%L::regclass[])),
		users AS (SELECT oid, rolname FROM pg_roles WHERE rolname = ANY (%L) AND NOT rolsuper),
		needed AS (SELECT * FROM jsonb_to_recordset(%L) n(remote_user name, privilege text, column_name name))
		SELECT jsonb_build_object(
			'lacking', (SELECT jsonb_agg(DISTINCT remote_user) FROM shards, needed
				LEFT JOIN pg_roles r ON rolname = remote_user
				WHERE CASE WHEN column_name IS NULL THEN has_table_privilege(r.oid, shards.oid, privilege)
					ELSE has_column_privilege(r.oid, shards.oid, column_name, privilege) END IS NOT TRUE),
			'keeping', (SELECT jsonb_agg(DISTINCT rolname) FROM shards, users
				WHERE CASE WHEN users.oid = relowner THEN rolname <> %L ELSE EXISTS (
					SELECT FROM (SELECT NULL, relacl UNION ALL SELECT attname, attacl FROM pg_attribute
						WHERE attrelid = shards.oid AND NOT attisdropped) lists(name, acl), aclexplode(acl)
					WHERE grantee = users.oid AND NOT EXISTS (SELECT FROM needed
						WHERE (remote_user, privilege) = (rolname, privilege_type)
							AND (column_name IS NULL OR column_name = name))) END))
		$sql$, remotes,
		ARRAY(SELECT join_opt._option(umoptions, 'user') FROM pg_user_mappings WHERE srvname = worker),
		(SELECT jsonb_agg(p) FROM join_opt._remote_privileges(managed, managed, worker) p),
		(SELECT join_opt._remote_user(relowner, worker) FROM pg_class WHERE oid = managed)))::jsonb;
	lacking constant text := (SELECT string_agg(quote_ident(name), ', ')
		FROM jsonb_array_elements_text(nullif(drift -> 'lacking', 'null')) name);
	keeping constant text := (SELECT string_agg(quote_ident(name), ', ')
		FROM jsonb_array_elements_text(nullif(drift -> 'keeping', 'null')) name);
BEGIN
	RETURN QUERY SELECT 'privileges',
		format('the shards of %s give %s', managed, concat_ws(', and ',
			'less than the table does to ' || lacking, 'more than the table does to ' || keeping)),
		format('BEGIN; %s COMMIT;', join_opt._regranting(managed, worker, remotes, keeping))
	WHERE coalesce(lacking, keeping) IS NOT NULL;
END $$;

CREATE OR REPLACE FUNCTION _managed_problems(worker text) RETURNS SETOF _problem
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	t record;
	there jsonb;
	problems join_opt._problem[];
BEGIN
	FOR t IN
		WITH marked AS MATERIALIZED (SELECT * FROM join_opt._marked_tables(worker))
		SELECT relation, s.id, coalesce(min(m.remote_table), min(s.remote_table)) AS parent,
			bool_or(is_ours IS TRUE) AS is_ours, min(shard::oid) AS first_shard,
			array_agg(remote ORDER BY shard) AS remotes
		FROM join_opt._managed_shards() s LEFT JOIN marked m ON remote = ANY (m.shards) OR m.id = s.id
		WHERE server = worker GROUP BY relation, s.id
	LOOP
		-- A missing shard is reported elsewhere.  The others are partitions, so their columns agree.
		CONTINUE WHEN join_opt._on_server(worker, format(
			'SELECT bool_or(to_regclass(name) IS NULL) FROM unnest(%L::text[]) name', t.remotes))::boolean;
		there := join_opt._on_server(worker, join_opt._definition_query(t.remotes[1]))::jsonb;
		problems := ARRAY(SELECT join_opt._column_drift(t.relation, worker, t.parent,
			CASE WHEN join_opt._is_replicated(t.relation) THEN t.relation ELSE t.first_shard END, there));

		-- All else names columns, so it can be compared only once the columns agree.
		IF cardinality(problems) = 0 THEN
			problems := ARRAY(
				SELECT DISTINCT p::join_opt._problem FROM join_opt._managed_shards(),
					CAST(join_opt._on_server(worker, join_opt._rules_query(remote)) AS jsonb) rules,
					LATERAL (SELECT * FROM join_opt._bound_drift(relation, t.parent, shard, remote, rules)
						UNION ALL SELECT * FROM join_opt._column_rule_drift(relation, t.parent, rules)
						UNION ALL SELECT * FROM join_opt._constraint_drift(relation, t.parent, shard, remote, rules)
						UNION ALL SELECT * FROM join_opt._index_drift(relation, id, worker, remote)) p
				WHERE relation = t.relation AND server = worker
				UNION ALL SELECT join_opt._privilege_drift(t.relation, worker, t.remotes));
		END IF;
		RETURN QUERY SELECT check_name, detail, CASE WHEN starts_with(remedy, '--') THEN remedy
			WHEN t.is_ours THEN remedy || ' -- on the worker'
			ELSE join_opt._in_words(join_opt._not_the_owner()) END
		FROM unnest(problems);
	END LOOP;
END $$;

