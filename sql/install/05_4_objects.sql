-- Internal: the types, collations, functions and extensions that a table's shards need, on the workers

-- What these tables' columns, checks and indexes use, and what that uses.  The deepest must be made first.
CREATE OR REPLACE FUNCTION _needed_objects(relations regclass[], functions oid[] DEFAULT '{}')
RETURNS TABLE (class regclass, object oid, depth integer) STABLE
BEGIN ATOMIC
	WITH RECURSIVE needed(class, object, path) AS (
		SELECT *, '{}'::oid[] FROM (
			SELECT 'pg_class'::regclass, unnest(relations)::oid
			UNION SELECT 'pg_class', indexrelid FROM pg_index WHERE indrelid = ANY (relations)
			UNION SELECT 'pg_constraint', oid FROM pg_constraint WHERE conrelid = ANY (relations) AND contype = 'c'
			UNION SELECT 'pg_attrdef', d.oid FROM pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
			WHERE adrelid = ANY (relations) AND attgenerated <> ''
			UNION SELECT 'pg_proc', unnest(functions)) roots
		UNION
		SELECT next.*, path || needed.object FROM needed,
			LATERAL (SELECT min(refobjid) FROM pg_depend
				WHERE (classid, objid, deptype) = (needed.class, needed.object, 'e')) e(extension),
			LATERAL (
				SELECT 'pg_extension'::regclass, extension WHERE cardinality(path) > 0 OR needed.class = 'pg_proc'::regclass
				UNION ALL SELECT refclassid, refobjid FROM pg_depend
				WHERE (classid, objid) = (needed.class, needed.object) AND extension IS NULL
					AND refclassid = ANY ('{pg_type, pg_proc, pg_operator, pg_opclass, pg_am, pg_collation, pg_ts_config}'::regclass[])
				UNION ALL SELECT 'pg_constraint', oid FROM pg_constraint WHERE contypid = needed.object AND extension IS NULL
				UNION ALL SELECT 'pg_class', typrelid FROM pg_type WHERE oid = needed.object AND extension IS NULL
			) next(class, object)
		WHERE next.object >= 16384 AND next.object <> ALL (path))
	SELECT class, object, max(cardinality(path)) FROM needed
	WHERE class = ANY ('{pg_type, pg_collation, pg_proc, pg_extension, pg_ts_config, pg_operator, pg_opclass}'::regclass[]) AND NOT EXISTS (
		SELECT FROM pg_depend WHERE (classid, objid, deptype) = (class, object, 'e'))
	GROUP BY class, object;
END;

-- All that the workers must know of an object, or NULL if it comes with another or we cannot make it.
-- A function that runs with its owner's rights is the administrator's to put there.
CREATE OR REPLACE FUNCTION _object_shape(class regclass, object oid) RETURNS jsonb STABLE
BEGIN ATOMIC
	SELECT jsonb_build_object('kind', CASE typtype WHEN 'd' THEN 'DOMAIN' ELSE 'TYPE' END,
		'schema', typnamespace::regnamespace, 'name', quote_ident(typname), 'owner', typowner,
		'labels', (SELECT coalesce(jsonb_agg(jsonb_build_array(oid, enumlabel) ORDER BY enumsortorder), '[]')
			FROM pg_enum WHERE enumtypid = t.oid),
		'checks', (SELECT coalesce(jsonb_object_agg(conname, pg_get_constraintdef(oid)), '{}')
			FROM pg_constraint WHERE contypid = t.oid AND contype = 'c'),
		'not_null', typnotnull, 'columns', _column_shapes(typrelid),
		'creating', CASE typtype
			WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s);', t.oid::regtype,
				(SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))
			WHEN 'c' THEN format('CREATE TYPE %s AS (%s);', t.oid::regtype,
				(SELECT string_agg(format('%I %s', c ->> 'name', c ->> 'type'), ', ')
					FROM jsonb_array_elements(_column_shapes(typrelid)) c))
			WHEN 'd' THEN concat(format('CREATE DOMAIN %s AS %s', t.oid::regtype, format_type(typbasetype, typtypmod)),
				' COLLATE ' || nullif(typcollation, 0)::regcollation, CASE WHEN typnotnull THEN ' NOT NULL' END, ';',
				(SELECT string_agg(format(' ALTER DOMAIN %s ADD CONSTRAINT %I %s;', t.oid::regtype, conname,
					pg_get_constraintdef(oid)), '') FROM pg_constraint WHERE contypid = t.oid AND contype = 'c'))
			ELSE (SELECT format('CREATE TYPE %s AS RANGE (%s);', t.oid::regtype, concat_ws(', ',
					'subtype = ' || rngsubtype::regtype, 'collation = ' || nullif(rngcollation, 0)::regcollation,
					format('subtype_opclass = %s.%I', opcnamespace::regnamespace, opcname),
					'subtype_diff = ' || (SELECT format('%s.%I', pronamespace::regnamespace, proname)
						FROM pg_proc WHERE oid = rngsubdiff)))
				FROM pg_range JOIN pg_opclass c ON c.oid = rngsubopc WHERE rngtypid = t.oid) END)
	FROM pg_type t WHERE class = 'pg_type'::regclass AND t.oid = object AND typtype IN ('e', 'c', 'd', 'r')
	UNION ALL
	SELECT jsonb_build_object('kind', 'FUNCTION', 'schema', pronamespace::regnamespace, 'name', quote_ident(proname),
		'arguments', format('(%s)', oidvectortypes(proargtypes)), 'owner', proowner,
		'creating', pg_get_functiondef(oid) || ';')
	FROM pg_proc WHERE class = 'pg_proc'::regclass AND oid = object AND prokind = 'f' AND NOT prosecdef
	UNION ALL
	-- The catalog's columns differ between PostgreSQL's versions.
	SELECT jsonb_build_object('kind', 'COLLATION', 'schema', collnamespace::regnamespace, 'name', quote_ident(collname),
		'owner', collowner, 'creating', format('CREATE COLLATION %s.%I (%s);', collnamespace::regnamespace, collname,
			concat_ws(', ', 'provider = ' || CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
				'locale = ' || quote_literal(coalesce(j ->> 'colllocale', j ->> 'colliculocale')),
				'lc_collate = ' || quote_literal(collcollate), 'lc_ctype = ' || quote_literal(collctype),
				'rules = ' || quote_literal(j ->> 'collicurules'), 'deterministic = ' || collisdeterministic)))
	FROM pg_collation c, to_jsonb(c) j WHERE class = 'pg_collation'::regclass AND c.oid = object
	UNION ALL
	SELECT jsonb_build_object('kind', 'EXTENSION', 'schema', extnamespace::regnamespace, 'name', quote_ident(extname),
		'creating', format('CREATE EXTENSION %I SCHEMA %s CASCADE;', extname, extnamespace::regnamespace))
	FROM pg_extension WHERE class = 'pg_extension'::regclass AND oid = object;
END;

CREATE OR REPLACE FUNCTION _object_name(shape jsonb) RETURNS text IMMUTABLE
RETURN concat(shape ->> 'schema', '.', shape ->> 'name', shape ->> 'arguments');

-- The objects that we make have this comment, which lets us replace them once nothing uses them.
CREATE OR REPLACE FUNCTION _object_mark() RETURNS text IMMUTABLE
RETURN 'join_opt: made for shards';

-- The code that makes a schema, given by its quoted name, unless it is there.
CREATE OR REPLACE FUNCTION _providing_schema(schema text) RETURNS text IMMUTABLE
RETURN format('IF to_regnamespace(%L) IS NULL THEN %s END IF; ', schema, _executing('CREATE SCHEMA ' || schema));

-- The code that drops a type of ours which the tables have stopped using, and which may thus be out of date.
CREATE OR REPLACE FUNCTION _clearing_type(name text) RETURNS text IMMUTABLE
RETURN format($code$
	PERFORM FROM pg_type t
	WHERE oid = to_regtype(%L) AND obj_description(oid, 'pg_type') = %L AND pg_has_role(typowner, 'USAGE')
		AND NOT EXISTS (SELECT FROM pg_depend d
			WHERE refclassid = t.tableoid AND refobjid IN (t.oid, typarray) AND deptype = 'n' AND NOT EXISTS (
				SELECT FROM pg_depend WHERE (classid, objid, refobjid, deptype) = (d.classid, d.objid, t.oid, 'i')));
	IF FOUND THEN %s END IF; $code$, name, _object_mark(), _executing('DROP TYPE ' || name));

CREATE OR REPLACE FUNCTION _handing_over(shape jsonb, worker text) RETURNS text STABLE
RETURN (SELECT format('ALTER %s %s OWNER TO %I;', shape ->> 'kind', _object_name(shape), owner)
	FROM _remote_user((shape ->> 'owner')::oid, worker) owner WHERE owner IS NOT NULL);

-- The code that makes those of the needed objects that a worker lacks.
CREATE OR REPLACE FUNCTION _providing(relations regclass[], worker text, functions oid[] DEFAULT '{}') RETURNS text STABLE
BEGIN ATOMIC
	SELECT concat(string_agg(_clearing_type(name), '' ORDER BY depth, object) FILTER (WHERE kind IN ('TYPE', 'DOMAIN')),
		string_agg(format('IF %s THEN %s %s END IF; ', CASE kind
				WHEN 'EXTENSION' THEN format('NOT EXISTS (SELECT FROM pg_extension WHERE quote_ident(extname) = %L)',
					shape ->> 'name')
				WHEN 'FUNCTION' THEN format($code$to_regprocedure(%1$L) IS NULL OR obj_description(to_regprocedure(%1$L), 'pg_proc') = %3$L
					AND pg_get_functiondef(to_regprocedure(%1$L)) || ';' <> %2$L$code$, name, shape ->> 'creating', _object_mark())
				WHEN 'COLLATION' THEN format('to_regcollation(%L) IS NULL', name)
				ELSE format('to_regtype(%L) IS NULL', name) END,
			_providing_schema(shape ->> 'schema'),
			_executing(concat_ws(' ', shape ->> 'creating', CASE WHEN kind <> 'EXTENSION'
				THEN format('COMMENT ON %s %s IS %L; %s', kind, name, _object_mark(), _handing_over(shape, worker)) END))),
			'' ORDER BY depth DESC, object))
	FROM _needed_objects(relations, functions), _object_shape(class, object) shape, _object_name(shape) name,
		LATERAL (SELECT shape ->> 'kind') k(kind)
	WHERE shape IS NOT NULL;
END;

-- Gives a worker what a table needs, in this transaction.  Refuses one that would read the rows in another way.
CREATE OR REPLACE FUNCTION _provide(relation regclass, worker text, via _route, functions oid[] DEFAULT '{}')
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	code constant text := join_opt._providing(ARRAY[relation], worker, functions);
	difference text;
BEGIN
	PERFORM join_opt._refuse_for('change table ' || relation, ARRAY(SELECT obstacle FROM join_opt._zoned_functions(ARRAY[relation], functions)));
	IF code <> '' THEN
		PERFORM join_opt._run(via.role, ARRAY[via.shard], ARRAY[code]);
	END IF;
	difference := join_opt._unlikeness(relation, worker, via, functions);
	IF difference IS NOT NULL THEN
		PERFORM join_opt._raise('55000', format('server "%s" would give other answers, as %s', worker, difference),
			'Make it there what it is here. If only leftover shards use it, run join_opt.drop_leftovers().');
	END IF;
END $$;

