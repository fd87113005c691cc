-- Internal: who may use a managed table's shards, here and on the workers
--
-- PostgreSQL checks only the table that a query names.  So the foreign tables need no grants,
-- and any that they had would outlast a REVOKE on the table, and get around its policies.

-- A table's privileges, and its columns'.  PUBLIC is role 0.
CREATE OR REPLACE FUNCTION _grants(relation oid)
RETURNS TABLE (grantee oid, privilege text, columns text, is_grantable boolean) STABLE
BEGIN ATOMIC
	SELECT grantee, privilege_type, columns, is_grantable
	FROM (SELECT coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char",
				relowner)), ''
			FROM pg_class WHERE oid = relation
			UNION ALL
			SELECT attacl, format('(%I)', attname) FROM pg_attribute
			WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped) lists(acl, columns),
		aclexplode(acl);
END;

CREATE OR REPLACE FUNCTION _role_name(role oid) RETURNS text STABLE
RETURN CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END;

-- The roles that may use the table, and that postgres_fdw could not connect to this server for.
CREATE OR REPLACE FUNCTION _unmapped_roles(relation oid, server text) RETURNS SETOF text STABLE
BEGIN ATOMIC
	SELECT _role_name(holder)
	FROM (SELECT relowner FROM pg_class WHERE oid = relation
			UNION SELECT grantee FROM _grants(relation)
			UNION SELECT r.oid FROM _grants(relation), pg_roles r
			WHERE rolcanlogin AND NOT rolsuper AND grantee <> 0 AND pg_has_role(r.oid, grantee, 'USAGE')
		) h(holder)
	WHERE NOT EXISTS (SELECT FROM pg_user_mappings WHERE srvname = server AND umuser IN (holder, 0))
	ORDER BY holder;
END;

CREATE OR REPLACE FUNCTION _remote_user(role oid, server text) RETURNS text STABLE
RETURN (SELECT _option(umoptions, 'user') FROM pg_user_mappings
	WHERE srvname = server AND umuser IN (role, 0) ORDER BY umuser DESC LIMIT 1);

-- What the roles that are mapped to each user of a server may do with a table, also through those that it is a
-- partition of.  The column is NULL for the whole table.  A superuser who is mapped to a shared user does not
-- lend it rights.
CREATE OR REPLACE FUNCTION _mapped_privileges(relation oid, server text)
RETURNS TABLE (remote_user text, privilege text, column_name name) STABLE
BEGIN ATOMIC
	SELECT DISTINCT remote_user, privilege, column_name
	FROM _upwards(relation) named, LATERAL (
			SELECT role, remote_user
			FROM (SELECT oid, rolname FROM pg_roles WHERE NOT rolsuper AND NOT starts_with(rolname, 'pg_')
						OR oid = (SELECT relowner FROM pg_class WHERE oid = named)
					UNION ALL SELECT 0, 'public') roles(id, role),
				_remote_user(id, server) remote_user
			WHERE remote_user IS NOT NULL OFFSET 0) mapped,
		unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE', 'TRUNCATE', 'REFERENCES']) privilege,
		LATERAL (SELECT NULL::name WHERE has_table_privilege(role, named, privilege)
			UNION ALL
			SELECT attname FROM pg_attribute
			WHERE attrelid = named AND attnum > 0 AND NOT attisdropped AND CASE
				WHEN privilege IN ('DELETE', 'TRUNCATE') OR has_table_privilege(role, named, privilege)
				THEN false ELSE has_column_privilege(role, named, attnum, privilege) END
		) c(column_name);
END;

-- What those users need on the shards of the table that has, or will get, the relation's privileges.
-- That is more, because of the SQL that we and postgres_fdw send.
CREATE OR REPLACE FUNCTION _remote_privileges(relation oid, sharded oid, server text)
RETURNS TABLE (remote_user text, privilege text, column_name name) STABLE
BEGIN ATOMIC
	SELECT DISTINCT held.remote_user, needed.*
	FROM _mapped_privileges(relation, server) held, LATERAL (
		-- An INSERT names every column.
		SELECT held.privilege, CASE WHEN held.privilege <> 'INSERT' THEN held.column_name END
		UNION ALL
		-- An UPDATE that cannot be sent whole fetches the old row first, with all of its columns.
		SELECT 'SELECT', NULL WHERE held.privilege = 'UPDATE'
		UNION ALL
		-- It also sets each generated column to its default.
		SELECT 'UPDATE', attname FROM pg_attribute
		WHERE held.privilege = 'UPDATE' AND held.column_name IS NOT NULL
			AND attrelid = relation AND attgenerated <> '' AND NOT attisdropped
		UNION ALL
		-- A row whose key changes leaves one shard, and enters another.
		SELECT unnest(ARRAY['DELETE', 'INSERT']), NULL
		FROM pg_partitioned_table JOIN pg_attribute ON attrelid = partrelid AND (attnum = ANY (partattrs) OR partexprs IS NOT NULL)
		WHERE held.privilege = 'UPDATE' AND partrelid IN (SELECT sharded UNION ALL SELECT up FROM _upwards(relation) up)
			AND attname = coalesce(held.column_name, attname)
		UNION ALL
		-- A row trigger is shown whole rows, and may change any column.
		SELECT unnest(ARRAY['SELECT', held.privilege]), NULL
		WHERE held.privilege IN ('INSERT', 'UPDATE', 'DELETE')
			AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND NOT tgisinternal AND tgtype & 1 = 1)
		UNION ALL
		-- Any write to a replicated table makes the replica's rows what the table's are.
		SELECT unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']), NULL
		WHERE held.privilege IN ('INSERT', 'UPDATE', 'DELETE') AND _is_replicated(sharded)
		UNION ALL
		-- A DELETE that cannot be sent whole begins with SELECT ctid FOR UPDATE, which takes the right
		-- to update any column.
		SELECT 'SELECT', 'ctid' WHERE held.privilege = 'DELETE'
		UNION ALL
		(SELECT 'UPDATE', attname FROM pg_attribute
			WHERE held.privilege = 'DELETE' AND attrelid = relation AND attnum > 0 AND NOT attisdropped
			ORDER BY attnum LIMIT 1)) needed;
END;

