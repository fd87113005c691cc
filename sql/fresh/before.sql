\echo Use "CREATE EXTENSION join_opt" to load this file. \quit

-- An installation that is updated has these objects already, and PostgreSQL cannot replace them.

GRANT USAGE ON SCHEMA join_opt TO PUBLIC;

CREATE FOREIGN DATA WRAPPER join_opt_link;

COMMENT ON FOREIGN DATA WRAPPER join_opt_link IS
	'holds the addresses of join_opt''s data connections';
