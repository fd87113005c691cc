-- Internal: what one server calls on another

-- VOLATILE, or it would run when its cursor is declared, one worker after another.
CREATE FUNCTION serve(server text, request text) RETURNS text
AS 'MODULE_PATHNAME', 'join_opt_serve' LANGUAGE C STRICT VOLATILE;

CREATE FUNCTION analyze_shard(shard regclass) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_analyze_shard' LANGUAGE C STRICT VOLATILE;

CREATE FUNCTION fetch_blocks(ticket bytea, extents bytea) RETURNS bytea
AS 'MODULE_PATHNAME', 'join_opt_fetch_blocks' LANGUAGE C STRICT VOLATILE;

CREATE FUNCTION deliver_blocks(ticket bytea, blocks bytea, start bigint) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_deliver_blocks' LANGUAGE C STRICT VOLATILE;

-- Internal: what the SQL of a stage is written with

CREATE FUNCTION exchange() RETURNS SETOF record
AS 'MODULE_PATHNAME', 'join_opt_exchange' LANGUAGE C STABLE PARALLEL SAFE;

CREATE FUNCTION as_declared_support(internal) RETURNS internal
AS 'MODULE_PATHNAME', 'join_opt_as_declared_support' LANGUAGE C STRICT;

CREATE FUNCTION as_declared(value anyelement, declared anycompatible)
RETURNS anycompatible
AS 'MODULE_PATHNAME', 'join_opt_as_declared' LANGUAGE C STABLE PARALLEL SAFE
SUPPORT as_declared_support;

CREATE FUNCTION narrow_support(internal) RETURNS internal
AS 'MODULE_PATHNAME', 'join_opt_narrow_support' LANGUAGE C STRICT;

CREATE FUNCTION narrow(value "any", declared "any", keys bigint[]) RETURNS boolean
AS 'MODULE_PATHNAME', 'join_opt_narrow' LANGUAGE C STABLE PARALLEL SAFE
SUPPORT narrow_support;

CREATE FUNCTION at_most_one(rows bigint) RETURNS boolean
AS 'MODULE_PATHNAME', 'join_opt_at_most_one' LANGUAGE C STRICT IMMUTABLE PARALLEL SAFE COST 100;

