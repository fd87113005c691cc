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

-- A shard without one of its table's keys lets in rows that the table would have rejected.
CREATE OR REPLACE FUNCTION _key_drift(id uuid, worker text, remote text) RETURNS SETOF _problem
BEGIN ATOMIC
	SELECT 'keys', format('%s lacks the key "%s"', remote, name), _indexing(remote, head, tail)
	FROM managed_indexes
	WHERE table_id = id AND is_key AND (head, tail) NOT IN (
		SELECT head, tail FROM _indexes_in(_on_server(worker, _index_query(remote))::jsonb));
END;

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
			every(is_ours IS TRUE) AS is_ours, min(shard::oid) AS first_shard,
			array_agg(remote ORDER BY shard) AS remotes
		FROM join_opt._managed_shards() s LEFT JOIN marked m ON remote = ANY (m.shards)
		WHERE server = worker GROUP BY relation, s.id
	LOOP
		-- A missing shard is reported elsewhere.  The others are partitions, so their columns agree.
		CONTINUE WHEN join_opt._on_server(worker, format(
			'SELECT bool_or(to_regclass(name) IS NULL) FROM unnest(%L::text[]) name', t.remotes))::boolean;
		there := join_opt._on_server(worker, join_opt._definition_query(t.remotes[1]))::jsonb;
		problems := ARRAY(
			SELECT join_opt._column_drift(t.relation, worker, t.parent, t.first_shard, there));

		-- Keys and privileges name columns, so they can be compared only once the columns agree.
		IF cardinality(problems) = 0 THEN
			problems := ARRAY(SELECT join_opt._key_drift(t.id, worker, unnest(t.remotes))
				UNION ALL SELECT join_opt._privilege_drift(t.relation, worker, t.remotes));
		END IF;
		RETURN QUERY SELECT check_name, detail, CASE WHEN starts_with(remedy, '--') THEN remedy
			WHEN t.is_ours THEN remedy || ' -- on the worker'
			ELSE join_opt._in_words(join_opt._not_the_owner()) END
		FROM unnest(problems);
	END LOOP;
END $$;

