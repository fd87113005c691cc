-- Finding the deadlocks that span servers, of which each server sees only a part
--
-- The waits of all servers make one graph.  A transaction of this coordinator is one node in it,
-- together with the processes that work for it on the workers.

-- The start of the wait tells it from a later one between the same two.
CREATE TYPE _wait AS (waiter text, holder text, since text, remote_waiter_pid integer);

-- A prepared transaction has no process, so its name stands for it.
CREATE OR REPLACE FUNCTION _waits_query() RETURNS text IMMUTABLE
RETURN $sql$
	SELECT jsonb_agg(waits) FROM (
		SELECT pid AS waiter, holder, gid, concat(virtualtransaction, ' ', to_jsonb(l) ->> 'waitstart') AS since
		FROM pg_locks l LEFT JOIN pg_prepared_xacts ON transaction = transactionid,
			unnest(pg_blocking_pids(pid)) holder
		WHERE NOT granted) waits $sql$;

CREATE OR REPLACE FUNCTION _waits_in(answer text) RETURNS TABLE (waiter integer, holder integer, gid text, since text)
IMMUTABLE
BEGIN ATOMIC
	SELECT * FROM jsonb_to_recordset(answer::jsonb) w(waiter integer, holder integer, gid text, since text);
END;

-- A worker that cannot be asked shows no waits.
CREATE OR REPLACE FUNCTION _ask_for_waits(worker text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	role oid;
BEGIN
	FOREACH role IN ARRAY join_opt._mapped_roles(worker) LOOP
		BEGIN
			PERFORM join_opt._connect_as(worker, role, 10000);
			RETURN join_opt._on_server(worker, join_opt._waits_query());
		EXCEPTION WHEN OTHERS THEN
			CONTINUE;
		END;
	END LOOP;
	RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION _waits() RETURNS SETOF _wait
BEGIN ATOMIC
	WITH remote AS MATERIALIZED (SELECT high AS server, low AS process, pid FROM _signs(19002)),
		committing AS MATERIALIZED (SELECT id, pid FROM _live_commits())
	SELECT waiter::text, holder::text, since, NULL FROM _waits_in(_here(_waits_query()))
	UNION ALL
	SELECT coalesce(a.pid::text, concat(s.oid, ' ', waiter)),
		coalesce(b.pid::text, c.pid::text, concat(s.oid, ' ', holder)), concat(s.oid, ' ', since), a.pid
	FROM (SELECT oid, srvname FROM pg_foreign_server WHERE oid::bigint IN (SELECT server FROM remote) OFFSET 0) s
		CROSS JOIN _waits_in(_ask_for_waits(srvname))
		LEFT JOIN remote a ON (a.server, a.process) = (s.oid::bigint, waiter)
		LEFT JOIN remote b ON (b.server, b.process) = (s.oid::bigint, holder)
		LEFT JOIN committing c ON c.id = _commit_id(gid);
END;

-- Of the transactions that wait on a worker as part of a circle, the one that began last.
CREATE OR REPLACE FUNCTION _youngest_in_circle(waits _wait[]) RETURNS integer
BEGIN ATOMIC
	WITH RECURSIVE behind (pid, holder) AS (
		SELECT remote_waiter_pid, holder FROM unnest(waits) WHERE remote_waiter_pid IS NOT NULL
		UNION
		SELECT pid, w.holder FROM behind JOIN unnest(waits) w ON waiter = behind.holder)
	SELECT pid FROM behind LEFT JOIN pg_stat_activity USING (pid) WHERE holder = pid::text
	ORDER BY xact_start DESC, pid LIMIT 1;
END;

-- The processes to cancel so that no circle is left.
CREATE OR REPLACE FUNCTION _deadlock_victims() RETURNS SETOF integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	waits join_opt._wait[];
	victim integer;
BEGIN
	PERFORM join_opt._require_superuser('look for deadlocks');
	IF NOT EXISTS (SELECT FROM join_opt._signs(19002) JOIN pg_stat_activity USING (pid) WHERE state = 'disabled'
		OR (state = 'active' AND query_start < now() - current_setting('deadlock_timeout')::interval))
	THEN
		RETURN;
	END IF;
	waits := ARRAY(SELECT w FROM join_opt._waits() w);
	IF join_opt._youngest_in_circle(waits) IS NULL THEN
		RETURN;
	END IF;

	-- The servers were asked one after the other.  Waits that a second look finds too did coincide.
	waits := ARRAY(SELECT w FROM join_opt._waits() w WHERE w = ANY (waits));
	LOOP
		victim := join_opt._youngest_in_circle(waits);
		EXIT WHEN victim IS NULL;
		RETURN NEXT victim;
		waits := ARRAY(SELECT w FROM unnest(waits) w WHERE waiter <> victim::text);
	END LOOP;
END $$;

