-- Statistics

CREATE OR REPLACE FUNCTION "analyze"(relation regclass) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_analyze' LANGUAGE C;

COMMENT ON FUNCTION "analyze" IS
	'analyzes a table''s shards on their workers, and stores the statistics here';

