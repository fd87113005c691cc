-- Internal: whether a worker would read, print and compare a table's values as the coordinator does
--
-- postgres_fdw takes that for granted.  Each function here that names a worker needs an open
-- connection to it, or a route.

-- The types of a table's columns and of all that they contain, each with its collation.
CREATE OR REPLACE FUNCTION _types_within(relation oid) RETURNS TABLE (type_id oid, collation_id oid) STABLE
BEGIN ATOMIC
	WITH RECURSIVE parts(type_id, collation_id) AS (
		SELECT atttypid, attcollation FROM pg_attribute
		WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
		UNION
		SELECT part.* FROM parts JOIN pg_type t ON t.oid = parts.type_id, LATERAL (
			SELECT unnest(ARRAY[typbasetype, typelem]), parts.collation_id
			UNION ALL
			SELECT atttypid, attcollation FROM pg_attribute
			WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped
			UNION ALL
			SELECT rngsubtype, rngcollation FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
		) part(type_id, collation_id)
		WHERE part.type_id <> 0)
	-- jsonb has no collation of its own, and compares its strings by the default one.
	SELECT type_id, CASE WHEN type_id = 'jsonb'::regtype THEN 'default'::regcollation::oid
		ELSE collation_id END
	FROM parts;
END;

-- The query yields what a type is made of, in a form that is the same on every server.
CREATE OR REPLACE FUNCTION _type_query(type text) RETURNS text IMMUTABLE
RETURN format($query$
	SELECT concat_ws(' ', typtype, format_type(nullif(typbasetype, 0), typtypmod),
		nullif(typcollation, 0)::regcollation, typnotnull,
		(SELECT jsonb_agg(rule ORDER BY rule COLLATE "C") FROM pg_constraint, LATERAL (SELECT %2$s) r(rule)
			WHERE contypid = t.oid AND contype = 'c'),
		(SELECT jsonb_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
		(SELECT jsonb_agg(ARRAY[attname::text, format_type(atttypid, atttypmod)] ORDER BY attnum)
			FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped),
		(SELECT rngsubtype::regtype FROM pg_range WHERE rngtypid = t.oid))
	FROM pg_type t WHERE t.oid = %1$L::regtype
$query$, type, _loosening('pg_get_expr(conbin, 0)'));

-- The query yields a collation's locale and, if the server knows it, the version that is installed.
-- It reads the catalogs through JSON, since their columns differ between PostgreSQL's versions.
CREATE OR REPLACE FUNCTION _collation_query(name text, server_version integer) RETURNS text IMMUTABLE
RETURN format($query$
	WITH source(provider, libc_order, libc_classes, locale, rules, is_deterministic, version) AS (
		SELECT coalesce(j ->> 'datlocprovider', 'c'), datcollate::text, datctype::text,
			coalesce(j ->> 'datlocale', j ->> 'daticulocale'), j ->> 'daticurules', true, %2$s
		FROM pg_database d, to_jsonb(d) j
		WHERE datname = current_database() AND %1$L::regcollation = 'default'::regcollation
		UNION ALL
		SELECT collprovider::text, collcollate::text, collctype::text,
			coalesce(j ->> 'colllocale', j ->> 'colliculocale', collcollate::text), j ->> 'collicurules',
			collisdeterministic, pg_collation_actual_version(c.oid)
		FROM pg_collation c, to_jsonb(c) j WHERE c.oid = %1$L::regcollation AND collprovider <> 'd')
	SELECT jsonb_build_object('locale', concat_ws(' ', CASE
			WHEN provider = 'c' AND ARRAY[libc_order, libc_classes] <@ ARRAY['C', 'POSIX']
				OR provider = 'b' AND locale = 'C' THEN 'C'
			WHEN provider = 'c' THEN
				regexp_replace(concat_ws(' ', 'libc', libc_order, libc_classes), '[.]utf-?8', '.UTF-8', 'gi')
			ELSE CASE provider WHEN 'i' THEN 'icu ' ELSE 'builtin ' END || locale END,
			rules, CASE WHEN NOT is_deterministic THEN 'nondeterministic' END),
		'version', CASE WHEN provider <> 'b' THEN nullif(version, '') WHEN locale <> 'C' THEN %3$s END)
	FROM source
$query$, name,
	CASE WHEN server_version >= 150000 THEN 'pg_database_collation_actual_version(d.oid)' ELSE
		'(SELECT max(pg_collation_actual_version(c.oid)) FROM pg_collation c
			WHERE collprovider = ''c'' AND collcollate = datcollate AND datcollate NOT LIKE ''C.%'')' END,
	CASE WHEN server_version >= 170000 THEN 'unicode_version()' ELSE 'NULL' END);

-- How a collation differs on a worker, or NULL.
CREATE OR REPLACE FUNCTION _collation_difference(worker text, name text, via _route DEFAULT NULL) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	here constant jsonb :=
		join_opt._here(join_opt._collation_query(name, current_setting('server_version_num')::integer))::jsonb;
	there constant jsonb := join_opt._ask(worker, via,
		join_opt._collation_query(name, join_opt._ask(worker, via, 'SHOW server_version_num')::integer))::jsonb;
BEGIN
	IF here ->> 'locale' <> there ->> 'locale' OR here ->> 'version' <> there ->> 'version' THEN
		RETURN format('collation %s is "%s" there, and "%s" here', name,
			concat_ws(' ', there ->> 'locale', there ->> 'version'),
			concat_ws(' ', here ->> 'locale', here ->> 'version'));
	END IF;
	RETURN NULL;
END $$;

-- The first of a table's types and collations that means something else on a worker, or NULL.
CREATE OR REPLACE FUNCTION _unlike_values(relation regclass, worker text, via _route) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	name text;
	difference text;
BEGIN
	FOR name IN SELECT DISTINCT type_id::regtype::text FROM join_opt._types_within(relation)
		WHERE type_id >= 16384 ORDER BY 1
	LOOP
		IF join_opt._ask(worker, via, join_opt._type_query(name)) <> join_opt._here(join_opt._type_query(name))
		THEN
			RETURN format('type %s has another definition there', name);
		END IF;
	END LOOP;
	FOR name IN SELECT DISTINCT collation_id::regcollation::text FROM join_opt._types_within(relation)
		WHERE collation_id <> 0 ORDER BY 1
	LOOP
		difference := join_opt._collation_difference(worker, name, via);
		IF difference IS NOT NULL THEN
			RETURN difference;
		END IF;
	END LOOP;
	RETURN NULL;
END $$;

-- What counts is the setting that sessions start with.  The caller must have lc_monetary among its
-- own settings, so that the change ends when it returns.
CREATE OR REPLACE FUNCTION _use_default_monetary_locale() RETURNS text
RETURN (SELECT set_config(name, reset_val, true) FROM pg_settings WHERE name = 'lc_monetary');

-- postgres_fdw passes money as text, which each side prints and reads by its own lc_monetary.  If
-- that would change the table's values, returns the command that gives its connections ours.
CREATE OR REPLACE FUNCTION _money_remedy(relation regclass, worker text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lc_monetary = 'C' AS $$
DECLARE
	sample constant text := 'SELECT concat_ws('' '', 1234567.891::money, (-1234567.891)::money)';
	there text;
BEGIN
	IF NOT EXISTS (SELECT FROM join_opt._types_within(relation) WHERE type_id = 'money'::regtype) THEN
		RETURN NULL;
	END IF;
	there := join_opt._on_server(worker, 'SET LOCAL lc_monetary TO DEFAULT; ' || sample);
	PERFORM join_opt._on_server(worker, 'SET LOCAL lc_monetary = ''C''');
	PERFORM join_opt._use_default_monetary_locale();
	IF there = join_opt._here(sample) THEN
		RETURN NULL;
	END IF;
	RETURN (SELECT format('ALTER SERVER %I OPTIONS (%s options %L);', name,
			CASE WHEN others IS NULL THEN 'ADD' ELSE 'SET' END,
			concat_ws(' ', others, '-c lc_monetary=' || replace(current_setting('lc_monetary'), ' ', '\ ')))
		FROM join_opt._servers(), join_opt._option(options, 'options') others WHERE name = worker);
END $$;

-- Runs that command, if there is one.
CREATE OR REPLACE FUNCTION _align_money(action text, relation regclass, worker text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	remedy constant text := join_opt._money_remedy(relation, worker);
BEGIN
	IF remedy IS NOT NULL THEN
		PERFORM join_opt._require_unused(action, worker);
		RAISE NOTICE 'server "%" prints money in another way, so its connections get our lc_monetary', worker
			USING DETAIL = remedy;
		EXECUTE remedy;
		PERFORM join_opt._open(worker);
	END IF;
END $$;

