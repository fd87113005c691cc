-- The schema
--
-- Superusers call the functions here, and those call one another by name.  Whoever else could
-- put a function into the schema would thus have it run as a superuser.  This file comes first,
-- and looks in no schema but pg_catalog until it has ruled that out.

SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
DECLARE
	schema constant pg_namespace := (SELECT n FROM pg_namespace n WHERE nspname = 'join_opt');
	stranger text;
BEGIN
	IF NOT (SELECT rolsuper FROM pg_roles WHERE oid = schema.nspowner) THEN
		RAISE 'schema "join_opt" belongs to role %, which is not a superuser', schema.nspowner::regrole
			USING ERRCODE = 'insufficient_privilege',
				HINT = 'Drop the schema, or run ALTER SCHEMA join_opt OWNER TO CURRENT_USER.';
	END IF;

	SELECT min(pg_describe_object(classid, objid, 0)) INTO stranger FROM pg_depend d
	WHERE (refclassid, refobjid, deptype) = ('pg_namespace'::regclass, schema.oid, 'n')
		AND NOT EXISTS (SELECT FROM pg_extension e WHERE extname = 'join_opt' AND (
			(d.classid, d.objid) = (e.tableoid, e.oid) OR EXISTS (SELECT FROM pg_depend member
				WHERE (member.classid, member.objid, member.refobjid, member.deptype)
					= (d.classid, d.objid, e.oid, 'e'))));
	IF stranger IS NOT NULL THEN
		RAISE 'schema "join_opt" holds %, which is not part of the extension', stranger
			USING ERRCODE = 'object_not_in_prerequisite_state',
				HINT = 'Drop it, or move it to another schema.';
	END IF;

	-- Default privileges can grant this, even on a schema that CREATE EXTENSION has just made.
	EXECUTE (SELECT concat(string_agg(format('REVOKE CREATE ON SCHEMA join_opt FROM %s CASCADE',
			CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END), ';'))
		FROM aclexplode(schema.nspacl) WHERE privilege_type = 'CREATE' AND grantee <> schema.nspowner);
END $$;

SET LOCAL search_path = join_opt, pg_temp;

