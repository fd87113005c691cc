-- Internal: what one server calls on another

-- Answers the greeting, by which two releases learn whether they speak the same protocol.
CREATE OR REPLACE FUNCTION serve(server text, request text) RETURNS text
AS 'MODULE_PATHNAME', 'join_opt_serve' LANGUAGE C STRICT VOLATILE;

-- Carries out any request of that protocol.
CREATE OR REPLACE FUNCTION answer(request bytea) RETURNS bytea
AS 'MODULE_PATHNAME', 'join_opt_answer' LANGUAGE C STRICT VOLATILE;

CREATE OR REPLACE FUNCTION _describe(trait text) RETURNS text
AS 'MODULE_PATHNAME', 'join_opt_describe' LANGUAGE C STRICT STABLE;

CREATE OR REPLACE FUNCTION analyze_shard(shard regclass) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_analyze_shard' LANGUAGE C STRICT VOLATILE;

CREATE OR REPLACE FUNCTION fetch_blocks(ticket bytea, extents bytea) RETURNS bytea
AS 'MODULE_PATHNAME', 'join_opt_fetch_blocks' LANGUAGE C STRICT VOLATILE;

-- Internal: what the SQL of a stage is written with

CREATE OR REPLACE FUNCTION exchange() RETURNS SETOF record
AS 'MODULE_PATHNAME', 'join_opt_exchange' LANGUAGE C STABLE PARALLEL SAFE;

CREATE OR REPLACE FUNCTION as_declared_support(internal) RETURNS internal
AS 'MODULE_PATHNAME', 'join_opt_as_declared_support' LANGUAGE C STRICT;

CREATE OR REPLACE FUNCTION as_declared(value anyelement, declared anycompatible)
RETURNS anycompatible
AS 'MODULE_PATHNAME', 'join_opt_as_declared' LANGUAGE C STABLE PARALLEL SAFE
SUPPORT as_declared_support;

CREATE OR REPLACE FUNCTION as_stored(value anyelement, stored anycompatible) RETURNS anycompatible
AS 'MODULE_PATHNAME', 'join_opt_as_stored' LANGUAGE C STABLE PARALLEL SAFE
SUPPORT as_declared_support;

CREATE OR REPLACE FUNCTION in_session(call anyelement) RETURNS anyelement
AS 'MODULE_PATHNAME', 'join_opt_in_session' LANGUAGE C STABLE PARALLEL SAFE;

CREATE OR REPLACE FUNCTION _session_call(internal, template text, VARIADIC arguments "any") RETURNS "any"
AS 'MODULE_PATHNAME', 'join_opt_session_call' LANGUAGE C STABLE PARALLEL SAFE;

CREATE OR REPLACE FUNCTION _labels(value anyenum, less boolean, equal boolean, greater boolean) RETURNS text[]
AS 'MODULE_PATHNAME', 'join_opt_labels' LANGUAGE C STABLE PARALLEL SAFE;

CREATE OR REPLACE FUNCTION has_label_support(internal) RETURNS internal
AS 'MODULE_PATHNAME', 'join_opt_has_label_support' LANGUAGE C STRICT;

CREATE OR REPLACE FUNCTION has_label(value anyelement, labels text[]) RETURNS boolean
AS 'MODULE_PATHNAME', 'join_opt_has_label' LANGUAGE C STRICT STABLE PARALLEL SAFE
SUPPORT has_label_support;

CREATE OR REPLACE FUNCTION shard_of(layout bytea, VARIADIC keys "any") RETURNS oid
AS 'MODULE_PATHNAME', 'join_opt_shard_of' LANGUAGE C STABLE PARALLEL SAFE;

CREATE OR REPLACE FUNCTION next_number(ranges bigint[], increment bigint) RETURNS bigint
AS 'MODULE_PATHNAME', 'join_opt_next_number' LANGUAGE C STRICT;

CREATE OR REPLACE FUNCTION carry(column_number integer, value anyelement) RETURNS boolean
AS 'MODULE_PATHNAME', 'join_opt_carry' LANGUAGE C;

CREATE OR REPLACE FUNCTION carried(column_number integer, model anyelement) RETURNS anyelement
AS 'MODULE_PATHNAME', 'join_opt_carried' LANGUAGE C;

CREATE OR REPLACE FUNCTION _unforeseen_conflict() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	RAISE 'cannot compute ON CONFLICT DO UPDATE for this row' USING ERRCODE = 'feature_not_supported',
		DETAIL = 'The workers cannot compute the clause, and the index has its own idea of which keys are equal.',
		HINT = 'Compute the value in the inserted row and read it from EXCLUDED, or use MERGE.';
END $$;

CREATE OR REPLACE FUNCTION narrow_support(internal) RETURNS internal
AS 'MODULE_PATHNAME', 'join_opt_narrow_support' LANGUAGE C STRICT;

CREATE OR REPLACE FUNCTION narrow(value "any", declared "any", keys bigint[]) RETURNS boolean
AS 'MODULE_PATHNAME', 'join_opt_narrow' LANGUAGE C STABLE PARALLEL SAFE
SUPPORT narrow_support;

CREATE OR REPLACE FUNCTION at_most_one(rows bigint) RETURNS boolean
AS 'MODULE_PATHNAME', 'join_opt_at_most_one' LANGUAGE C STRICT IMMUTABLE PARALLEL SAFE COST 100;

-- Internal: what the coordinator's own plans call

-- A random number that stays the same for one place in one run of a plan.
CREATE OR REPLACE FUNCTION _sample_seed() RETURNS double precision
AS 'MODULE_PATHNAME', 'join_opt_sample_seed' LANGUAGE C STABLE;

-- These stand in for the system columns of a sharded table; see src/managed/system_columns.c.
CREATE OR REPLACE FUNCTION _row_id(shard oid, ctid tid) RETURNS tid
AS 'MODULE_PATHNAME', 'join_opt_row_id' LANGUAGE C STRICT STABLE;

CREATE OR REPLACE FUNCTION _row_header(role oid, attribute smallint, shard oid, ctid tid) RETURNS xid
AS 'MODULE_PATHNAME', 'join_opt_row_header' LANGUAGE C STRICT STABLE COST 10000;

