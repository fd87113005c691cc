-- Settling the prepared transactions that a commit left behind
--
-- A prepared transaction's name is the coordinator's prefix, the commit's ID and a number.  Once
-- the session has let go of the commit, its outcome is final: it has committed if this table has
-- a row with its ID, and otherwise it never will.  See src/commit/commit.c.

CREATE TABLE commits (id bigint, server name, PRIMARY KEY (id, server));

COMMENT ON TABLE commits IS 'the committed transactions that a worker may still hold as prepared';

SELECT pg_extension_config_dump('commits', '');

-- Whoever may dump the database must be able to read it.
GRANT SELECT ON commits TO PUBLIC;

CREATE TRIGGER writer BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON commits EXECUTE FUNCTION _check_writer();

CREATE OR REPLACE FUNCTION _commit_prefix() RETURNS text
AS 'MODULE_PATHNAME', 'join_opt_commit_prefix' LANGUAGE C;

CREATE OR REPLACE FUNCTION _connect_as(server text, role oid, silence_limit_ms integer) RETURNS void
AS 'MODULE_PATHNAME', 'join_opt_connect_as' LANGUAGE C STRICT;

-- The roles that have a user mapping for the worker, with the superusers first.  0 is PUBLIC.
CREATE OR REPLACE FUNCTION _mapped_roles(worker text) RETURNS oid[] STABLE
RETURN ARRAY(SELECT umuser FROM pg_user_mappings LEFT JOIN pg_roles r ON r.oid = umuser
	WHERE srvname = worker ORDER BY rolsuper DESC NULLS LAST, umuser);

-- The signs of src/commit/signs.h that are held in this database.
CREATE OR REPLACE FUNCTION _signs(kind integer) RETURNS TABLE (high bigint, low bigint, pid integer)
BEGIN ATOMIC
	SELECT classid::bigint, objid::bigint, pid FROM pg_locks
	WHERE locktype = 'advisory' AND objsubid = kind
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
END;

-- The commits that their sessions have not let go of.
CREATE OR REPLACE FUNCTION _live_commits() RETURNS TABLE (id bigint, pid integer)
BEGIN ATOMIC
	SELECT high << 32 | low, pid FROM _signs(19001);
END;

CREATE OR REPLACE FUNCTION _commit_id(name text) RETURNS bigint IMMUTABLE
RETURN substring(name, '^join_opt_[0-9a-f]{16}_[0-9]+_([0-9]{1,19})_[0-9]+$')::numeric % 9223372036854775808;

-- What any coordinator has prepared on a worker, to which a connection must be open.  The session
-- of a coordinator that died may still be preparing, so those are looked for first.
CREATE OR REPLACE FUNCTION _prepared(worker text)
RETURNS TABLE (name text, id bigint, is_ours boolean, may_settle boolean, seconds integer)
BEGIN ATOMIC
	SELECT DISTINCT ON (gid) gid, _commit_id(gid), starts_with(gid, _commit_prefix()), may_settle, seconds
	FROM jsonb_to_recordset(_on_server(worker, $sql$
		SELECT jsonb_agg(found) FROM (
			SELECT substring(query, '^PREPARE TRANSACTION ''(\w+)') AS gid, false AS may_settle, 0 AS seconds
			FROM pg_stat_activity WHERE state = 'active' AND datname = current_database()
			UNION ALL
			SELECT gid, owner = current_user OR current_setting('is_superuser')::boolean,
				extract(epoch FROM now() - prepared)::integer
			FROM pg_prepared_xacts WHERE database = current_database()) found
		$sql$)::jsonb) p(gid text, may_settle boolean, seconds integer)
	WHERE _commit_id(gid) IS NOT NULL ORDER BY gid, may_settle DESC;
END;

-- Settles what one role's mapping may.  The problem says what is left, if anything is.
CREATE OR REPLACE FUNCTION _settle_as(worker text, role oid, OUT settled integer, OUT problem text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	-- These had prepared everywhere before we look, so what we do not find of them is finished.
	finished bigint[] := ARRAY(SELECT id FROM join_opt.commits WHERE server = worker);
	p record;
	cause text;
BEGIN
	settled := 0;
	BEGIN
		PERFORM join_opt._connect_as(worker, role, 10000);
		FOR p IN SELECT * FROM join_opt._prepared(worker) LOOP
			IF NOT p.is_ours OR p.id IN (SELECT id FROM join_opt._live_commits()) THEN
				finished := array_remove(finished, p.id);
			ELSIF NOT p.may_settle THEN
				finished := array_remove(finished, p.id);
				problem := format('Transaction %L is still being prepared, or no user mapping may finish it.', p.name);
			ELSE
				-- Only now is it safe to read the outcome.  Neither command runs in a transaction.
				IF settled = 0 THEN
					PERFORM join_opt._on_server(worker, 'SET synchronous_commit = on; COMMIT');
				END IF;
				PERFORM join_opt._on_server(worker, format('%s PREPARED %L',
					CASE WHEN p.id IN (SELECT id FROM join_opt.commits) THEN 'COMMIT' ELSE 'ROLLBACK' END, p.name));
				settled := settled + 1;
			END IF;
		END LOOP;
	EXCEPTION WHEN OTHERS THEN
		GET STACKED DIAGNOSTICS cause = PG_EXCEPTION_DETAIL;
		problem := concat_ws(': ', SQLERRM, nullif(cause, ''));
		RETURN;
	END;
	DELETE FROM join_opt.commits WHERE server = worker AND id IN (SELECT unnest(finished));
END $$;

CREATE OR REPLACE FUNCTION _settle() RETURNS TABLE (worker text, settled integer, problem text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	role oid;
BEGIN
	-- This keeps out other recoveries, and no commit.
	LOCK TABLE join_opt.commits IN SHARE UPDATE EXCLUSIVE MODE;
	FOR worker IN SELECT name FROM join_opt._servers()
		WHERE is_worker OR name IN (SELECT server FROM join_opt.commits) ORDER BY 1
	LOOP
		settled := 0;
		problem := NULL;
		FOREACH role IN ARRAY join_opt._mapped_roles(worker) LOOP
			SELECT _settle.settled + s.settled, s.problem INTO settled, problem
			FROM join_opt._settle_as(worker, role) s;
			EXIT WHEN problem IS NULL;
		END LOOP;
		RETURN NEXT;
	END LOOP;
END $$;

CREATE OR REPLACE FUNCTION recover_transactions() RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	total integer := 0;
	s record;
BEGIN
	PERFORM join_opt._require_own_transaction('recover transactions');
	FOR s IN SELECT * FROM join_opt._settle() LOOP
		total := total + s.settled;
		IF s.problem IS NOT NULL THEN
			RAISE WARNING 'server "%" may still have transactions in doubt', s.worker USING DETAIL = s.problem;
		END IF;
	END LOOP;
	RETURN total;
END $$;

COMMENT ON FUNCTION recover_transactions IS 'commits or rolls back the prepared transactions that a crash left on the workers';

-- Another coordinator's commits are given a few seconds, since we cannot see whether they are live.
CREATE OR REPLACE FUNCTION _commit_problems(worker text) RETURNS SETOF _problem
BEGIN ATOMIC
	SELECT 'commits', format('transaction %L is in doubt, and holds its locks', name), CASE
		WHEN is_ours THEN 'SELECT join_opt.recover_transactions();'
		ELSE _in_words(format('Another coordinator prepared it, and settles it if it runs. If this one has taken its '
			'place for good and has all of its commits, run %s PREPARED %L on the worker.',
			CASE WHEN id IN (SELECT id FROM commits) THEN 'COMMIT' ELSE 'ROLLBACK' END, name)) END
	FROM _prepared(worker) WHERE CASE WHEN is_ours THEN id NOT IN (SELECT id FROM _live_commits()) ELSE seconds >= 3 END;
END;

