-- Checking a cluster

CREATE OR REPLACE FUNCTION _is_preloaded() RETURNS boolean
AS 'MODULE_PATHNAME', 'join_opt_is_preloaded' LANGUAGE C;

-- Why this server cannot open a link's data connection, or NULL.
CREATE OR REPLACE FUNCTION _link_problem(link text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	detail text;
BEGIN
	PERFORM join_opt._connect(link);
	RETURN NULL;
EXCEPTION
	WHEN undefined_object THEN
		RETURN 'it has no link';
	WHEN connection_exception THEN
		GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
		RETURN detail;
END $$;

CREATE TYPE _problem AS (check_name text, detail text, remedy text);

-- Without names, connect_workers() would also ask the servers that are no workers.
CREATE OR REPLACE FUNCTION _connecting(servers text[]) RETURNS text IMMUTABLE
RETURN (SELECT 'SELECT * FROM join_opt.connect_workers(ARRAY['
	|| string_agg(DISTINCT quote_literal(server), ', ') || ']);' FROM unnest(servers) server);

CREATE OR REPLACE FUNCTION _coordinator_problems() RETURNS SETOF _problem
BEGIN ATOMIC
	SELECT 'preload', 'new sessions do not load join_opt, and plan the stock way',
		coalesce(_connecting(ARRAY(SELECT name FROM _servers() WHERE is_worker)),
			_in_words('Take in a worker, with join_opt.add_worker() or join_opt.connect_workers().'))
	WHERE NOT _is_preloaded()
	UNION ALL
	SELECT 'shards', format('%s has no shard for %s', _name_of(partrelid), missing),
		_in_words('Queries miss the rows that belong there. Create or attach the foreign tables again.')
	FROM pg_partitioned_table, _missing_ranges(partrelid) missing
	WHERE missing IS NOT NULL AND (partrelid IN (SELECT relation FROM managed_tables)
		OR pg_partition_root(partrelid) IN (SELECT root FROM _shards() JOIN _servers() ON name = server
			WHERE is_worker))
	UNION ALL
	SELECT DISTINCT 'shards', format('%s has a shard on server "%s", which is not a worker', relation, server),
		_connecting(ARRAY[server])
	FROM _managed_shards() JOIN _servers() ON name = server WHERE NOT is_worker
	UNION ALL
	SELECT 'shards', (obstacle).cause, _in_words((obstacle).remedy) FROM _unsteady_checks()
	UNION ALL
	SELECT 'privileges', format('the foreign tables of %s are open to roles other than its owner', relation),
		sealing
	FROM managed_tables, _sealing(relation) sealing WHERE sealing IS NOT NULL;
END;

-- This one and those that follow need an open connection to the worker.
CREATE OR REPLACE FUNCTION _server_problems(worker text) RETURNS SETOF _problem
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	question constant text := $sql$
		SELECT json_build_object(
			'version', current_setting('server_version_num')::int,
			'extension', (SELECT extversion FROM pg_extension WHERE extname = 'join_opt'),
			'is_superuser', current_setting('is_superuser')::bool,
			'encoding', getdatabaseencoding(),
			'limit', current_setting('max_connections')::int,
			'allowed', current_setting('max_connections')::int
				- current_setting('superuser_reserved_connections')::int,
			'prepared', current_setting('max_prepared_transactions')::int,
			'used', (SELECT sum(numbackends) - 1 FROM pg_stat_database)) $sql$;
	there constant json := join_opt._on_server(worker, question)::json;
	free constant int := (there ->> 'allowed')::int - (there ->> 'used')::int;
	-- Two sessions with a data connection each, and the tenth that those leave free.
	needed constant int := 4 + greatest((there ->> 'limit')::int / 10, 1);
	here constant json := join_opt._here(question)::json;
	collation_difference constant text := CASE WHEN (there ->> 'version')::int >= 130000
		THEN join_opt._collation_difference(worker, '"default"') END;
BEGIN
	RETURN QUERY SELECT name, detail, join_opt._in_words(remedy) FROM (VALUES
		((there ->> 'version')::int < 130000, 'version',
			'it is older than PostgreSQL 13, so its shards are read the stock way', 'Upgrade it.'),
		(there ->> 'extension' IS NULL, 'version',
			'it lacks join_opt, so it takes part in no shuffle',
			'Run CREATE EXTENSION join_opt there, and then here: ' || join_opt._connecting(ARRAY[worker])),
		(there ->> 'extension' <> here ->> 'extension', 'version',
			format('it has join_opt %s, and the coordinator %s', there ->> 'extension', here ->> 'extension'),
			'Install one version on both, and run ALTER EXTENSION join_opt UPDATE.'),
		(there ->> 'encoding' <> here ->> 'encoding', 'encoding',
			format('it has %s, and the coordinator %s', there ->> 'encoding', here ->> 'encoding'),
			'Create its database with the coordinator''s encoding; until then text is joined here.'),
		(collation_difference IS NOT NULL, 'collation', collation_difference,
			'postgres_fdw filters text there, by that locale. Move its shards with text to other workers, '
			'or create its database with the coordinator''s locale.'),
		(free < needed, 'connections',
			format('%s of %s are free, and shuffles need %s', greatest(free, 0),
				there ->> 'allowed', needed),
			'Raise max_connections there, or close idle sessions.'),
		((there ->> 'prepared')::int = 0 AND current_setting('join_opt.atomic_commit')::boolean
			AND worker IN (SELECT server FROM join_opt._managed_shards()), 'commits',
			'it has no prepared transactions, so a write to its shards and to another server is refused',
			'Set max_prepared_transactions to max_connections there, and restart it.')
	) checks(is_wrong, name, detail, remedy) WHERE is_wrong;
	IF there ->> 'extension' IS DISTINCT FROM here ->> 'extension' THEN
		RETURN;
	END IF;

	RETURN QUERY SELECT 'peers', format('%s cannot reach %s: %s', origin, peer, problem),
		join_opt._connecting(ARRAY[worker, peer]) || ' -- after checking pg_hba.conf and the addresses'
	FROM (SELECT 'its peers', name, 'it has no link'
			FROM join_opt._servers() WHERE name = worker AND NOT is_linked
			UNION ALL
			SELECT worker, name, join_opt._on_server(worker,
				format('SELECT join_opt._link_problem(%L)', join_opt._link_name(id, true)))
			FROM join_opt._servers()
			WHERE is_worker AND is_linked AND name <> worker AND (there ->> 'is_superuser')::bool
		) attempts(origin, peer, problem)
	WHERE problem IS NOT NULL;
END $$;

CREATE OR REPLACE FUNCTION _describe_differences(shard regclass, there jsonb, also_undeclared boolean)
RETURNS text
RETURN (SELECT string_agg(format('%s.%I is %s, but %s there', shard, name, coalesce(declared, 'missing'),
		coalesce(actual, 'missing')), '; ' ORDER BY name)
	FROM _column_differences(shard, there) WHERE declared IS NOT NULL OR also_undeclared);

-- Nothing says how a hand-made shard came to differ, so no command is sure to keep its values.
CREATE OR REPLACE FUNCTION _shard_problems(worker text) RETURNS SETOF _problem
BEGIN ATOMIC
	WITH shards AS MATERIALIZED (
		SELECT shard, remote, _on_server(worker, _definition_query(remote))::jsonb AS there
		FROM _shards() WHERE server = worker)
	SELECT 'shards', format('%s, the shard behind %s, is missing', remote, shard),
		_in_words('Restore it there, or give it its name back.')
	FROM shards WHERE there IS NULL
	UNION ALL
	SELECT 'columns', differences, _in_words('Declare the column here as it is there, or repeat there the '
		'ALTER TABLE that changed it here, with the same default.')
	FROM shards, _describe_differences(shard, there, false) differences
	WHERE there IS NOT NULL AND differences IS NOT NULL
		AND shard NOT IN (SELECT m.shard FROM _managed_shards() m)
	UNION ALL
	SELECT DISTINCT 'columns', 'it prints money in another way, so amounts change on their way', remedy
	FROM shards, _money_remedy(shard, worker) remedy WHERE remedy IS NOT NULL
	UNION ALL
	SELECT 'leftovers', format('join_opt made %s, and no foreign table here uses it', remote_table), CASE
		WHEN obstacle IS NOT NULL THEN _in_words(obstacle)
		WHEN NOT _sees_committed_state() THEN _in_words('Ask again outside of this transaction.')
		ELSE _dropping(remote_table) || ' -- on the worker, or join_opt.drop_leftovers() here' END
	FROM _unused_tables(worker);
END;

-- Whether deleting a shard's rows and inserting them into its table would do nothing else.
CREATE OR REPLACE FUNCTION _may_move_rows(shard regclass, root regclass, worker text, remote text)
RETURNS boolean
BEGIN ATOMIC
	SELECT (there ->> 'is_ordinary')::boolean AND NOT EXISTS (SELECT FROM _column_differences(shard, there))
		AND NOT EXISTS (SELECT FROM pg_partition_tree(root) JOIN pg_class ON oid = relid
			WHERE relhastriggers OR relhasrules)
		AND _on_server(worker, format('SELECT NOT (relhastriggers OR relhasrules) FROM pg_class
			WHERE oid = %L::regclass', remote))::boolean
	FROM CAST(_on_server(worker, _definition_query(remote)) AS jsonb) there;
END;

CREATE OR REPLACE FUNCTION _stray_rows(worker text) RETURNS SETOF _problem
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lc_monetary = 'C' AS $$
DECLARE
	s record;
	strays bigint;
BEGIN
	PERFORM join_opt._use_default_monetary_locale();

	-- As a subquery, the bound is neither taken for granted nor sent to the worker.
	FOR s IN SELECT shard, root, remote, format('%s WHERE NOT (SELECT %s)', shard, bound) AS source,
			(SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
				WHERE attrelid = root AND attnum > 0 AND NOT attisdropped AND attgenerated = '') AS columns
		FROM join_opt._shards(), pg_get_partition_constraintdef(shard) bound
		WHERE server = worker AND bound IS NOT NULL
	LOOP
		BEGIN
			EXECUTE 'SELECT count(*) FROM ' || s.source INTO strays;
			RETURN QUERY SELECT 'bounds', format('%s has %s rows outside its bounds', s.shard, strays),
				CASE WHEN join_opt._may_move_rows(s.shard, s.root, worker, s.remote)
					THEN format('WITH strays AS (DELETE FROM %1$s RETURNING %2$s) INSERT INTO %3$s (%2$s) '
						'OVERRIDING SYSTEM VALUE TABLE strays;', s.source, s.columns, s.root)
					ELSE join_opt._in_words('Move them on the workers. Moving them from here would lose what the '
						'foreign table does not declare, or set off a trigger or a foreign key.') END
			WHERE strays > 0;
		EXCEPTION WHEN OTHERS THEN
			RETURN NEXT ('bounds'::text, format('%s cannot be read: %s', s.shard, SQLERRM),
				join_opt._in_words('Mend the other problems first.'));
		END;
	END LOOP;
END $$;

-- A row for each problem, and one for each check that found none.
CREATE OR REPLACE FUNCTION _report(checks text[], problems _problem[])
RETURNS TABLE (check_name text, ok boolean, detail text, remedy text) IMMUTABLE
BEGIN ATOMIC
	SELECT name, p.detail IS NULL, p.detail, p.remedy
	FROM unnest(checks) WITH ORDINALITY c(name, place) LEFT JOIN unnest(problems) p ON p.check_name = name
	ORDER BY place, p.detail;
END;

CREATE OR REPLACE FUNCTION check_cluster(check_rows boolean DEFAULT false)
RETURNS TABLE (server text, check_name text, ok boolean, detail text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	checks constant text[] := '{reachable, version, peers, encoding, collation, connections, shards,
		columns, defaults, constraints, keys, indexes, ranges, replicas, privileges, leftovers, commits}'::text[]
		|| CASE WHEN check_rows THEN '{bounds}'::text[] END;
	problems join_opt._problem[];
	worker text;
	cause text;
BEGIN
	PERFORM join_opt._require_superuser('check the cluster');
	RETURN QUERY SELECT '(coordinator)', * FROM join_opt._report('{preload, shards, privileges}',
		ARRAY(SELECT p FROM join_opt._coordinator_problems() p));

	FOR worker IN SELECT name FROM join_opt._servers() WHERE is_worker ORDER BY 1 LOOP
		BEGIN
			PERFORM join_opt._open(worker);
			problems := ARRAY(SELECT join_opt._server_problems(worker)
				UNION ALL SELECT join_opt._shard_problems(worker)
				UNION ALL SELECT join_opt._managed_problems(worker)
				UNION ALL SELECT join_opt._replica_drift(worker, check_rows)
				UNION ALL SELECT join_opt._commit_problems(worker)
				UNION ALL SELECT join_opt._stray_rows(worker) WHERE check_rows);
			RETURN QUERY SELECT worker, * FROM join_opt._report(checks, problems);
		EXCEPTION WHEN OTHERS THEN
			GET STACKED DIAGNOSTICS cause = PG_EXCEPTION_DETAIL;
			RETURN QUERY SELECT worker, 'reachable', false, concat_ws(': ', SQLERRM, nullif(cause, '')),
				join_opt._in_words('Check that it runs, and its address, your user mapping and its pg_hba.conf.');
		END;
	END LOOP;
END $$;

COMMENT ON FUNCTION check_cluster IS 'checks each worker, and says how to mend what is wrong';

