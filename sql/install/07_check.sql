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

-- This one and the next need an open connection to the worker.
CREATE OR REPLACE FUNCTION _server_problems(worker text) RETURNS SETOF _problem
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	question constant text := $sql$
		SELECT json_build_object(
			'version', current_setting('server_version_num')::int,
			'extension', (SELECT extversion FROM pg_extension WHERE extname = 'join_opt'),
			'is_superuser', current_setting('is_superuser')::bool,
			'encoding', getdatabaseencoding(),
			'collation', (SELECT concat_ws(' ', j ->> 'datlocprovider', datcollate, datctype,
					j ->> 'daticulocale', j ->> 'datlocale', j ->> 'daticurules', j ->> 'datcollversion')
				FROM pg_database d, to_jsonb(d) j WHERE datname = current_database()),
			'allowed', current_setting('max_connections')::int
				- current_setting('superuser_reserved_connections')::int,
			'used', (SELECT sum(numbackends) - 1 FROM pg_stat_database)) $sql$;
	there constant json := join_opt._on_server(worker, question);
	free constant int := (there ->> 'allowed')::int - (there ->> 'used')::int;
	-- A session's own, and a data connection from the coordinator and from each peer.
	per_session constant int := (SELECT count(*) + 1 FROM join_opt._servers() WHERE is_worker);
	here json;
BEGIN
	EXECUTE question INTO here;
	RETURN QUERY SELECT name, detail, remedy FROM (VALUES
		((there ->> 'version')::int < 130000, 'version',
			'it is older than PostgreSQL 13, so its shards are read the stock way', 'Upgrade it.'),
		(there ->> 'extension' IS NULL, 'version',
			'it lacks join_opt, so it takes part in no shuffle',
			'Install join_opt there, run CREATE EXTENSION join_opt, and here join_opt.connect_workers().'),
		(there ->> 'extension' <> here ->> 'extension', 'version',
			format('it has join_opt %s, and the coordinator %s', there ->> 'extension', here ->> 'extension'),
			'Install one version on both, and run ALTER EXTENSION join_opt UPDATE.'),
		(there ->> 'encoding' <> here ->> 'encoding', 'encoding',
			format('it has %s, and the coordinator %s', there ->> 'encoding', here ->> 'encoding'),
			'Create its database with the coordinator''s encoding; until then text is joined here.'),
		(there ->> 'collation' <> here ->> 'collation', 'collation',
			format('it has "%s", and the coordinator "%s"', there ->> 'collation', here ->> 'collation'),
			'Create its database with the coordinator''s locale; until then text is ordered here.'),
		(free < greatest(2 * per_session, (there ->> 'allowed')::int / 10), 'connections',
			format('%s of %s are free, and a session may need %s', greatest(free, 0),
				there ->> 'allowed', per_session),
			'Raise max_connections there, or close idle sessions.')
	) checks(is_wrong, name, detail, remedy) WHERE is_wrong;
	IF there ->> 'extension' IS DISTINCT FROM here ->> 'extension' THEN
		RETURN;
	END IF;

	RETURN QUERY SELECT 'peers', format('%s cannot reach %s: %s', origin, target, problem),
		'SELECT * FROM join_opt.connect_workers(); -- after checking pg_hba.conf and the addresses'
	FROM (SELECT 'the coordinator', name, join_opt._link_problem(join_opt._link_name(id, false))
			FROM join_opt._servers() WHERE name = worker
			UNION ALL
			SELECT worker, name, join_opt._on_server(worker,
				format('SELECT join_opt._link_problem(%L)', join_opt._link_name(id, true)))
			FROM join_opt._servers()
			WHERE is_linked AND name <> worker AND (there ->> 'is_superuser')::bool
		) attempts(origin, target, problem)
	WHERE problem IS NOT NULL;
END $$;

CREATE OR REPLACE FUNCTION _shard_problems(worker text) RETURNS SETOF _problem
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	wanted constant text[] := ARRAY(SELECT remote FROM join_opt._shards() WHERE server = worker);
	tables constant json := join_opt._on_server(worker, format($sql$
		SELECT json_object_agg(name, (SELECT json_object_agg(attname, format_type(atttypid, atttypmod))
			FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped))
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
			format('%%I.%%I', nspname, relname) name
		WHERE name = ANY (%L) $sql$, wanted));
	-- Used by no server at all, since two of them may lead to one database.
	unused constant text[] := join_opt._on_server(worker, format($sql$
		SELECT array_agg(oid::regclass::text) FROM pg_class
		WHERE relkind = 'p' AND starts_with(obj_description(oid, 'pg_class'), %L) AND NOT EXISTS (
			SELECT FROM pg_partition_tree(oid) WHERE relid::text = ANY (%L)) $sql$, join_opt._mark(),
		ARRAY(SELECT remote FROM join_opt._shards())));
BEGIN
	RETURN QUERY SELECT 'shards', format('%s, the shard behind %s, is missing', remote, shard),
		'Create or restore it there, or correct the foreign table''s schema_name and table_name.'
	FROM join_opt._shards() WHERE server = worker AND tables -> remote IS NULL;

	RETURN QUERY SELECT 'columns',
		format('%s.%I is %s, but %s there', shard, attname, declared, coalesce(actual, 'missing')),
		CASE WHEN actual IS NULL
			THEN format('ALTER TABLE %s ADD %I %s; -- on the worker', target, name, declared)
			ELSE format('ALTER TABLE %1$s ALTER %2$I TYPE %3$s USING %2$I::text::%3$s; -- on the worker',
				target, name, declared) END
	FROM join_opt._shards() JOIN pg_attribute ON attrelid = shard AND attnum > 0 AND NOT attisdropped,
		format_type(atttypid, atttypmod) declared,
		coalesce(join_opt._option(attfdwoptions, 'column_name'), attname) name,
		LATERAL (SELECT tables -> remote ->> name) found(actual),
		LATERAL (SELECT join_opt._on_server(worker,
			format('SELECT coalesce(pg_partition_root(%1$L), %1$L)', remote))
			WHERE tables -> remote IS NOT NULL AND actual IS DISTINCT FROM declared) parent(target)
	WHERE server = worker;

	RETURN QUERY SELECT 'leftovers', format('join_opt made %s, and no foreign table here uses it', name),
		format('DROP TABLE %s; -- on the worker, unless it is being distributed now', name)
	FROM unnest(unused) name;
END $$;

CREATE OR REPLACE FUNCTION _stray_rows(worker text) RETURNS SETOF _problem
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	s record;
	strays bigint;
BEGIN
	-- As a subquery, the bound is neither taken for granted nor sent to the worker.
	FOR s IN SELECT shard, root, format('%s WHERE NOT (SELECT %s)', shard, bound) AS source,
			(SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
				WHERE attrelid = root AND attnum > 0 AND NOT attisdropped AND attgenerated = '') AS columns
		FROM join_opt._shards(), pg_get_partition_constraintdef(shard) bound
		WHERE server = worker AND bound IS NOT NULL
	LOOP
		BEGIN
			EXECUTE 'SELECT count(*) FROM ' || s.source INTO strays;
			RETURN QUERY SELECT 'bounds', format('%s has %s rows outside its bounds', s.shard, strays),
				format('WITH strays AS (DELETE FROM %1$s RETURNING %2$s) '
					'INSERT INTO %3$s (%2$s) OVERRIDING SYSTEM VALUE TABLE strays;', s.source, s.columns, s.root)
			WHERE strays > 0;
		EXCEPTION WHEN OTHERS THEN
			RETURN NEXT ('bounds'::text, format('%s cannot be read: %s', s.shard, SQLERRM),
				'Mend the other problems first.'::text);
		END;
	END LOOP;
END $$;

CREATE OR REPLACE FUNCTION check_cluster(check_rows boolean DEFAULT false)
RETURNS TABLE (server text, check_name text, ok boolean, detail text, remedy text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
	checks constant text[] := '{reachable, version, peers, encoding, collation, connections, shards,
		columns, leftovers}'::text[] || CASE WHEN check_rows THEN '{bounds}'::text[] END;
	problems join_opt._problem[];
	worker text;
	cause text;
BEGIN
	PERFORM join_opt._require_superuser('check the cluster');
	RETURN QUERY SELECT '(coordinator)', 'preload', is_set,
		CASE WHEN NOT is_set THEN 'new sessions do not load join_opt, and plan the stock way' END,
		CASE WHEN NOT is_set THEN 'SELECT * FROM join_opt.connect_workers();' END
	FROM join_opt._is_preloaded() is_set;

	FOR worker IN SELECT name FROM join_opt._servers() ORDER BY 1 LOOP
		BEGIN
			PERFORM join_opt._connect(worker);
			problems := ARRAY(SELECT join_opt._server_problems(worker)
				UNION ALL SELECT join_opt._shard_problems(worker)
				UNION ALL SELECT join_opt._stray_rows(worker) WHERE check_rows);
			RETURN QUERY SELECT worker, name, p.detail IS NULL, p.detail, p.remedy
			FROM unnest(checks) WITH ORDINALITY c(name, position)
				LEFT JOIN unnest(problems) p ON p.check_name = name
			ORDER BY position, p.detail;
		EXCEPTION WHEN OTHERS THEN
			GET STACKED DIAGNOSTICS cause = PG_EXCEPTION_DETAIL;
			RETURN QUERY SELECT worker, 'reachable', false, concat_ws(': ', SQLERRM, nullif(cause, '')),
				'Check that it runs, and its address, your user mapping and its pg_hba.conf.';
		END;
	END LOOP;
END $$;

COMMENT ON FUNCTION check_cluster IS 'checks each worker, and says how to mend what is wrong';

