-- Set-up

CREATE OR REPLACE FUNCTION add_worker(name text, connection_string text) RETURNS text
AS 'MODULE_PATHNAME', 'join_opt_add_worker' LANGUAGE C;

COMMENT ON FUNCTION add_worker IS
	'makes a postgres_fdw server and a user mapping, and connects the worker to its peers';

CREATE OR REPLACE FUNCTION connect_workers(servers text[] DEFAULT NULL, addresses jsonb DEFAULT '{}')
RETURNS TABLE (server text, status text)
AS 'MODULE_PATHNAME', 'join_opt_connect_workers' LANGUAGE C;

COMMENT ON FUNCTION connect_workers IS
	'lets the workers send rows to each other, and preloads join_opt in this database';

CREATE OR REPLACE FUNCTION disconnect_workers(servers text[] DEFAULT NULL)
RETURNS TABLE (server text, status text)
AS 'MODULE_PATHNAME', 'join_opt_disconnect_workers' LANGUAGE C;

COMMENT ON FUNCTION disconnect_workers IS 'undoes connect_workers';

CREATE OR REPLACE FUNCTION before_drop() RETURNS event_trigger
AS 'MODULE_PATHNAME', 'join_opt_before_drop' LANGUAGE C;
-- This database's own secret, from which it derives its keys and the block-moving role's password.
-- Unlike a table, it is in no publication FOR ALL TABLES.  pg_dump leaves it out.
CREATE MATERIALIZED VIEW _secret AS
SELECT sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())) AS bytes;

