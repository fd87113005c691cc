-- Internal: whether a worker would compute a table's generated columns, checks and indexes as the coordinator does

-- Each query below yields an object's definition in a form that is the same on every server, or NULL if there is none.
--
-- A body in standard SQL is printed anew, with other column aliases once it has been read back, and in other ways by
-- another version.  So such a function that we made ourselves yields our mark, and is taken on trust.
CREATE OR REPLACE FUNCTION _function_query(signature text) RETURNS text IMMUTABLE
RETURN format($query$SELECT CASE WHEN prosrc = '' AND obj_description(oid, 'pg_proc') = %3$L THEN %3$L
		ELSE concat(proisstrict, regexp_replace(%1$s, '\s', '', 'g')) END
	FROM pg_proc, concat(coalesce(nullif(prosrc, ''), regexp_replace(
		substring(pg_get_functiondef(oid), '\n(?:RETURN |BEGIN ATOMIC).*'), ' AS ("[^"]*"|\w+)', '', 'g'))) body
	WHERE oid = to_regprocedure(%2$L)$query$, _loosening('body'), signature, _object_mark());

CREATE OR REPLACE FUNCTION _search_query(schema name, name name) RETURNS text IMMUTABLE
RETURN format($query$SELECT string_agg(concat_ws(' ', prsname, maptokentype, tmplname, dictinitoption), ';' ORDER BY maptokentype, mapseqno)
	FROM pg_ts_config c JOIN pg_namespace n ON n.oid = cfgnamespace JOIN pg_ts_parser p ON p.oid = cfgparser
		LEFT JOIN (pg_ts_config_map JOIN pg_ts_dict d ON d.oid = mapdict JOIN pg_ts_template t ON t.oid = dicttemplate) ON mapcfg = c.oid
	WHERE (nspname, cfgname) = (%L, %L)$query$, schema, name);

-- The text search configurations that a table's rules name, or the functions that they call.  PostgreSQL records no
-- dependency on the one that is built in, nor any from a function whose body is a string.
CREATE OR REPLACE FUNCTION _searches_of(relation regclass, functions oid[] DEFAULT '{}') RETURNS TABLE (object text, query text) STABLE
BEGIN ATOMIC
	SELECT format('text search configuration %s', c.oid::regconfig), _search_query(nspname, cfgname)
	FROM pg_ts_config c JOIN pg_namespace n ON n.oid = cfgnamespace
	WHERE EXISTS (SELECT FROM (
			SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
			WHERE adrelid = relation AND attgenerated <> ''
			UNION ALL SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = relation AND contype = 'c'
			UNION ALL SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = relation) rules(definition)
		WHERE strpos(definition, quote_literal(c.oid::regconfig) || '::regconfig') > 0)
	OR EXISTS (SELECT FROM _needed_objects(ARRAY[relation], functions), pg_get_functiondef(object) definition
		WHERE class = 'pg_proc'::regclass AND definition ~* 'ts(vector|query)'
			AND (strpos(definition, quote_literal(cfgname)) > 0 OR strpos(definition, '.' || cfgname || '''') > 0));
END;

-- What a worker computes with, for a table's generated columns, checks and indexes.  A cast is printed without its function.
CREATE OR REPLACE FUNCTION _tools_of(relation regclass, functions oid[]) RETURNS TABLE (object text, query text) STABLE
BEGIN ATOMIC
	SELECT tool.* FROM _needed_objects(ARRAY[relation], functions) needed, LATERAL (
		SELECT 'function ' || needed.object::regprocedure, _function_query(needed.object::regprocedure::text)
		WHERE class = 'pg_proc'::regclass
		UNION ALL
		SELECT 'operator ' || needed.object::regoperator,
			format('SELECT oprcode::regprocedure FROM pg_operator WHERE oid = to_regoperator(%L)', needed.object::regoperator)
		WHERE class = 'pg_operator'::regclass
		UNION ALL
		SELECT pg_describe_object(tableoid, oid, 0), format('SELECT castfunc::regprocedure FROM pg_cast
			WHERE (castsource, casttarget) = (to_regtype(%L), to_regtype(%L))', castsource::regtype, casttarget::regtype)
		FROM pg_cast WHERE class = 'pg_proc'::regclass AND castfunc = needed.object) tool
	UNION ALL SELECT * FROM _searches_of(relation, functions);
END;

CREATE OR REPLACE FUNCTION _tool_difference(object text, query text, worker text, via _route) RETURNS text
RETURN (SELECT format('%s %s there', object, CASE WHEN there IS NULL THEN 'does not exist' ELSE 'has another definition' END)
	FROM _ask(worker, via, query) there WHERE there IS DISTINCT FROM _here(query) AND there IS DISTINCT FROM _object_mark());

-- The first thing that makes a worker read or compute a table's rows in another way, or NULL.
CREATE OR REPLACE FUNCTION _unlikeness(relation regclass, worker text, via _route DEFAULT NULL, functions oid[] DEFAULT '{}') RETURNS text
RETURN coalesce(_unlike_values(relation, worker, via),
	(SELECT min(_tool_difference(object, query, worker, via)) FROM _tools_of(relation, functions)));

