-- The catalog of workers

CREATE TABLE workers (server name PRIMARY KEY);

COMMENT ON TABLE workers IS 'the servers that add_worker() or connect_workers() took in';

SELECT pg_extension_config_dump('workers', '');

-- Whoever may dump the database must be able to read it.  The servers' names are public anyway.
GRANT SELECT ON workers TO PUBLIC;

CREATE OR REPLACE FUNCTION _is_worker(server oid) RETURNS boolean
AS 'MODULE_PATHNAME', 'join_opt_is_worker' LANGUAGE C STRICT STABLE;

CREATE OR REPLACE FUNCTION _workers_changed() RETURNS trigger
AS 'MODULE_PATHNAME', 'join_opt_workers_changed' LANGUAGE C;

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON workers
EXECUTE FUNCTION _workers_changed();

CREATE OR REPLACE FUNCTION _follow_servers() RETURNS event_trigger
AS 'MODULE_PATHNAME', 'join_opt_follow_servers' LANGUAGE C;

-- Many commands can drop a server, but only these two can give its name to another.
CREATE EVENT TRIGGER join_opt_before_naming_server ON ddl_command_start
WHEN TAG IN ('CREATE SERVER', 'ALTER SERVER') EXECUTE FUNCTION _follow_servers();

CREATE EVENT TRIGGER join_opt_follow_server ON ddl_command_end
WHEN TAG IN ('ALTER SERVER', 'DROP SERVER') EXECUTE FUNCTION _follow_servers();

-- They must fire whatever session_replication_role says.
ALTER TABLE workers ENABLE ALWAYS TRIGGER changed;
ALTER EVENT TRIGGER join_opt_before_naming_server ENABLE ALWAYS;
ALTER EVENT TRIGGER join_opt_follow_server ENABLE ALWAYS;

