-- Internal: a table's columns, and how those of a shard differ from them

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

