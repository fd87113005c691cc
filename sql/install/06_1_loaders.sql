-- Internal: what loads the library into a session that comes to a sharded table without it
--
-- Such a session was opened before the preload entry was made, or has a preload setting of its own.  It would
-- commit on each worker in turn, and trust postgres_fdw with the table's policies.  PostgreSQL loads a library
-- when it calls one of its functions, so we leave two calls in the session's way:
--
-- - Each shard has a statistics object that is never computed.  The planner evaluates its expression whenever it
--   comes to the shard, before it asks postgres_fdw anything.
-- - INSERT, COPY and TRUNCATE plan no shard.  For them the table, and each table above it, has a trigger.

CREATE OR REPLACE FUNCTION _load() RETURNS boolean
AS 'MODULE_PATHNAME', 'join_opt_load' LANGUAGE C IMMUTABLE PARALLEL SAFE;

CREATE OR REPLACE FUNCTION _load_for_write() RETURNS trigger
AS 'MODULE_PATHNAME', 'join_opt_load_for_write' LANGUAGE C;

CREATE OR REPLACE FUNCTION _loading_triggers() RETURNS SETOF pg_trigger STABLE
BEGIN ATOMIC
	SELECT t.* FROM pg_depend JOIN pg_trigger t ON (t.tableoid, t.oid) = (classid, objid)
	WHERE (refclassid, refobjid) = ('pg_proc'::regclass, '_load_for_write'::regproc);
END;

-- The trigger is an internal one, like those of a foreign key, so no tool takes it for part of the user's schema.
-- pg_dump leaves it out too, and claim_shards() makes it again.
CREATE OR REPLACE FUNCTION _add_loaders(sharded regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	bare regclass;
BEGIN
	FOR bare IN SELECT inhrelid FROM pg_inherits WHERE inhparent = sharded AND NOT EXISTS (
		SELECT FROM pg_statistic_ext WHERE stxrelid = inhrelid AND stxnamespace = 'join_opt'::regnamespace)
	LOOP
		PERFORM join_opt._unguarded(format('CREATE STATISTICS join_opt.%1$I ON (join_opt._load()) FROM %2$s;
			ALTER STATISTICS join_opt.%1$I SET STATISTICS 0; ALTER STATISTICS join_opt.%1$I OWNER TO %3$s',
			'loader_' || replace(gen_random_uuid()::text, '-', ''), bare,
			(SELECT proowner::regrole FROM pg_proc WHERE oid = 'join_opt._load'::regproc)));
	END LOOP;
	FOR bare IN SELECT join_opt._upwards(sharded) EXCEPT SELECT tgrelid FROM join_opt._loading_triggers() LOOP
		PERFORM join_opt._unguarded(format('CREATE TRIGGER join_opt_loader BEFORE INSERT OR TRUNCATE ON %s
			EXECUTE FUNCTION join_opt._load_for_write()', bare));
	END LOOP;
	FOR bare IN UPDATE pg_trigger SET tgisinternal = true
		WHERE oid IN (SELECT oid FROM join_opt._loading_triggers() WHERE NOT tgisinternal) RETURNING tgrelid
	LOOP
		PERFORM join_opt._unguarded(format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER join_opt_loader', bare));
	END LOOP;
END $$;

-- Only a superuser could switch ALL of a table's triggers if one is internal.  _add_loaders() undoes this.
CREATE OR REPLACE FUNCTION _expose_loader(relation oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	UPDATE pg_trigger SET tgisinternal = false WHERE (tgrelid, tgname) = (relation, 'join_opt_loader');
END $$;

-- Takes the trigger from the tables that no longer have a sharded one beneath them.
CREATE OR REPLACE FUNCTION _drop_idle_loaders() RETURNS void
BEGIN ATOMIC
	SELECT _unguarded(string_agg(format('DROP TRIGGER %I ON %s;', tgname, _name_of(tgrelid)), ''))
	FROM _loading_triggers() WHERE tgrelid NOT IN (SELECT _upwards(relation) FROM managed_tables);
END;

