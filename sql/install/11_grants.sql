-- Anyone may call the functions, whatever the default privileges of the role that installs them.
-- Those that need a superuser check for one, and the others run with the caller's rights.
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA join_opt TO PUBLIC;
REVOKE EXECUTE ON FUNCTION stat_joins_reset, _cached_tables, _forget_columns FROM PUBLIC;

-- Default privileges must not let anyone change the catalog, or read the secret.
DO $$
BEGIN
	EXECUTE (SELECT concat(string_agg(format('REVOKE %s ON %s FROM %s CASCADE', privilege_type, oid::regclass,
			CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END), ';'))
		FROM pg_class, aclexplode(relacl)
		WHERE relnamespace = 'join_opt'::regnamespace AND grantee <> relowner
			AND (privilege_type <> 'SELECT' OR relname = '_secret'));
END $$;
