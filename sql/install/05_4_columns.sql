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

-- What the workers must have of a table's or a composite type's columns.
CREATE OR REPLACE FUNCTION _column_shapes(relation oid) RETURNS jsonb STABLE
BEGIN ATOMIC
	SELECT coalesce(jsonb_agg(jsonb_build_object('number', attnum, 'name', attname,
			'type', concat(format_type(atttypid, atttypmod),
				' COLLATE ' || nullif(attcollation, typcollation)::regcollation),
			'not_null', attnotnull,
			'generated', CASE WHEN attgenerated <> '' THEN pg_get_expr(adbin, adrelid) END) ORDER BY attnum), '[]')
	FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
		LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
	WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped;
END;

-- The actions of ALTER TABLE, each for ALTER COLUMN, that say how a table's columns are stored and sampled.  The
-- last column says whether a new column is so already.
CREATE OR REPLACE FUNCTION _column_tuning(relation oid)
RETURNS TABLE (number smallint, name name, action text, is_default boolean) STABLE
BEGIN ATOMIC
	SELECT attnum, attname, tuning.* FROM pg_attribute JOIN pg_type t ON t.oid = atttypid, LATERAL (VALUES
		('SET STORAGE ' || CASE attstorage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN'
			ELSE 'EXTENDED' END, attstorage = typstorage),
		('SET COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' ELSE 'default' END,
			attcompression = ''),
		('SET STATISTICS ' || coalesce(attstattarget, -1), coalesce(attstattarget, -1) = -1)) tuning
	WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v';
END;

-- Each column that differs between two shapes.  One that was added or dropped has NULL on the other side.
CREATE OR REPLACE FUNCTION _changed_columns(before jsonb, after jsonb)
RETURNS TABLE (number integer, was jsonb, now jsonb) IMMUTABLE
BEGIN ATOMIC
	SELECT (coalesce(was, now) ->> 'number')::integer, was, now
	FROM jsonb_array_elements(before -> 'columns') was
		FULL JOIN jsonb_array_elements(after -> 'columns') now ON was -> 'number' = now -> 'number'
	WHERE was IS DISTINCT FROM now;
END;

-- The checks that only the first shape has.
CREATE OR REPLACE FUNCTION _checks_beyond(one jsonb, other jsonb)
RETURNS TABLE (name text, definition text) IMMUTABLE
BEGIN ATOMIC
	SELECT * FROM jsonb_each_text(one -> 'checks') EXCEPT SELECT * FROM jsonb_each_text(other -> 'checks');
END;

-- A table's checks by name.  The bounds of a partition are one more, since nothing else would keep an UPDATE on a
-- worker within them.  Those of a hash partition name a table by its OID here.  A replica gets none: the
-- master has checked its rows, and an old row that a NOT VALID check would reject must still reach it.
CREATE OR REPLACE FUNCTION _checks_of(relation regclass) RETURNS jsonb STABLE
BEGIN ATOMIC
	SELECT coalesce(jsonb_object_agg(name, definition), '{}') FROM (
		SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = relation AND contype = 'c'
		UNION ALL
		SELECT 'join_opt_partition_bounds', format('CHECK (%s)', bounds) FROM pg_get_partition_constraintdef(relation) bounds
		WHERE NOT 'satisfies_hash_partition' = ANY (_tokens(bounds)) AND bounds IS NOT NULL) checks(name, definition)
	WHERE NOT _is_replicated(relation);
END;

