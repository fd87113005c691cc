-- Whose the shards on a worker are, and which of them are dead
--
-- On each worker, a replica, or the table that holds a table's shards, has a comment: its mark.  The mark
-- names the coordinator that owns it, and the table's ID.  A base backup or a restored dump has the
-- original's catalog, so that cannot say who the owner is.  The owner is therefore named by what a
-- copy does not share: the host, the port, and where and when its data directory was made.
--
-- Shards are dead only if this coordinator owns them, no foreign table leads to them, and either
-- the catalog lists them as left over or the transaction that made them was rolled back.

CREATE OR REPLACE FUNCTION _instance_id() RETURNS text
AS 'MODULE_PATHNAME', 'join_opt_instance_id' LANGUAGE C;

CREATE OR REPLACE FUNCTION _lasting_transaction_id() RETURNS xid8
AS 'MODULE_PATHNAME', 'join_opt_lasting_transaction_id' LANGUAGE C;

-- The start of a mark, which base backups share.  A mark of 0.1.0 goes on with "table" and an OID.
CREATE OR REPLACE FUNCTION _lineage() RETURNS text STABLE
RETURN (SELECT format('join_opt: shards of system %s, database %s, ', system_identifier, d.oid)
	FROM pg_control_system(), pg_database d WHERE datname = current_database());

CREATE OR REPLACE FUNCTION _owner_mark() RETURNS text
RETURN format('%sinstance %s, ', _lineage(), _instance_id());

CREATE OR REPLACE FUNCTION _not_the_owner() RETURNS text IMMUTABLE
RETURN 'This coordinator does not own these shards, and may be a copy of the one that does. '
	'If no other one uses them, run join_opt.claim_shards() and ask again.';

-- The code that raises an error unless this coordinator owns a table's shards on the worker.  A table that is
-- there, but not in the catalog, is newer than the transaction's snapshot.
CREATE OR REPLACE FUNCTION _owning(managed regclass) RETURNS text
BEGIN ATOMIC
	SELECT format($code$
		IF NOT EXISTS (SELECT FROM pg_class WHERE oid = to_regclass(%1$L)) AND to_regclass(%1$L) IS NOT NULL THEN
			RAISE 'could not serialize access due to concurrent distribution of table %%', %3$L
				USING ERRCODE = 'serialization_failure', HINT = 'The transaction might succeed if retried.';
		ELSIF starts_with(obj_description(to_regclass(%1$L), 'pg_class'), %2$L) IS NOT TRUE THEN
			RAISE 'cannot change the shards of %%', %3$L USING ERRCODE = 'object_not_in_prerequisite_state', HINT = %4$L;
		END IF; $code$, remote_table, _owner_mark() || 'id ' || id, _name_of(managed), _not_the_owner())
	FROM managed_tables WHERE relation = managed;
END;

-- Raises that error, and changes nothing.
CREATE OR REPLACE FUNCTION _require_owned(managed regclass, role oid) RETURNS void
BEGIN ATOMIC
	SELECT _in_transaction(role, array_agg(shard), array_agg(_script(_owning(managed))), false) FROM _routes(managed);
END;

-- Runs the same code on each of a table's workers, if this coordinator owns its shards.
CREATE OR REPLACE FUNCTION _run_everywhere(managed regclass, role oid, code text) RETURNS void
BEGIN ATOMIC
	SELECT _run(role, array_agg(shard), array_agg(script)) FROM _routes(managed), concat(_owning(managed), code) script;
END;

-- The marked tables of a worker, to which a connection must be open.  The shards are quoted names.
CREATE OR REPLACE FUNCTION _marked_tables(worker text)
RETURNS TABLE (remote_table text, shards text[], mark text, id uuid, is_ours boolean, leftover_id uuid)
BEGIN ATOMIC
	SELECT format('%I.%I', nspname, relname),
		ARRAY(SELECT format('%I.%I', shard ->> 0, shard ->> 1) FROM jsonb_array_elements(members) shard),
		mark, marked_id, starts_with(mark, _owner_mark()),
		-- A mark of 0.1.0 has no ID.
		(SELECT l.id FROM leftover_shards l WHERE coalesce(l.id = marked_id,
			l.remote_table = format('%I.%I', nspname, relname) AND starts_with(mark, _lineage())) LIMIT 1)
	FROM jsonb_to_recordset(_on_server(worker, $sql$
		SELECT jsonb_agg(marked) FROM (
			SELECT nspname, relname, description AS mark, (
				SELECT jsonb_agg(ARRAY[n.nspname, s.relname]) FROM pg_class s JOIN pg_namespace n ON n.oid = s.relnamespace
				WHERE s.oid IN (SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid
					UNION ALL SELECT c.oid WHERE c.relkind = 'r')) AS members
			FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
				JOIN pg_description ON (classoid, objoid, objsubid) = (c.tableoid, c.oid, 0)
			WHERE relkind IN ('p', 'r') AND starts_with(description, 'join_opt: shards of ')) marked
		$sql$)::jsonb) t(nspname text, relname text, mark text, members jsonb),
		CAST(substring(mark, ', id ([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})') AS uuid) marked_id;
END;

-- The marked tables that this database or a relative of it made, and does not use.  The obstacle says why one
-- may not be dropped.  The source is the table that a call which was rolled back had copied.
CREATE OR REPLACE FUNCTION _unused_tables(worker text)
RETURNS TABLE (remote_table text, source text, obstacle text)
BEGIN ATOMIC
	SELECT m.remote_table, CASE WHEN outcome = 'aborted' THEN made[1] END, CASE
		WHEN is_ours AND (outcome = 'aborted' OR is_left_over) THEN NULL
		WHEN is_left_over THEN _not_the_owner()
		ELSE 'Nothing shows that its rows are dead: another coordinator, or a newer state of this one, '
			'may need them. Remove it on the worker only if you know better.' END
	FROM _marked_tables(worker) m,
		regexp_match(mark, ', source ([0-9]+), transaction ([0-9]{1,18})$') made,
		LATERAL (SELECT CASE WHEN NOT is_ours THEN NULL
			WHEN made[2]::xid8 >= pg_snapshot_xmax(pg_current_snapshot()) THEN 'in progress'
			ELSE pg_xact_status(made[2]::xid8) END) x(outcome),
		LATERAL (SELECT leftover_id IS NOT NULL) l(is_left_over)
	WHERE (is_left_over OR starts_with(mark, _lineage())) AND outcome IS DISTINCT FROM 'in progress'
		-- A foreign table on any server counts, since two servers may lead to one database.
		AND NOT (m.shards || m.remote_table) && ARRAY(SELECT remote FROM _shards())
		AND NOT EXISTS (SELECT FROM managed_tables t WHERE t.id = m.id);
END;

-- Whether the catalogs that the next query sees are current, and cannot be rolled back.
CREATE OR REPLACE FUNCTION _sees_committed_state() RETURNS boolean
RETURN pg_current_xact_id_if_assigned() IS NULL
	AND current_setting('transaction_isolation') NOT IN ('repeatable read', 'serializable');

CREATE OR REPLACE FUNCTION _require_own_transaction(action text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM join_opt._require_superuser(action);
	IF current_setting('transaction_read_only')::boolean THEN
		PERFORM join_opt._raise('25006', format('cannot %s in a read-only transaction', action), NULL);
	ELSIF NOT join_opt._sees_committed_state() THEN
		PERFORM join_opt._raise('25001', format('cannot %s in this transaction', action),
			'Run it in a transaction of its own, at isolation level READ COMMITTED.');
	END IF;
END $$;

CREATE OR REPLACE FUNCTION drop_leftovers()
RETURNS TABLE (server text, remote_table text, dropped boolean, detail text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	-- A table that is dropped meanwhile may be missed on the first workers.
	finished uuid[] := ARRAY(SELECT id FROM join_opt.leftover_shards);
BEGIN
	PERFORM join_opt._require_own_transaction('drop leftover shards');
	FOR server IN SELECT name FROM join_opt._servers() WHERE is_worker ORDER BY 1 LOOP
		PERFORM join_opt._open(server);
		FOR remote_table, detail IN
			SELECT u.remote_table, obstacle FROM join_opt._unused_tables(server) u ORDER BY 1
		LOOP
			dropped := detail IS NULL;
			IF dropped THEN
				PERFORM join_opt._on_server(server, join_opt._script(join_opt._untying(remote_table)) || '; '
					|| join_opt._dropping(remote_table));
			END IF;
			RETURN NEXT;
		END LOOP;
		finished := ARRAY(SELECT unnest(finished) EXCEPT SELECT leftover_id FROM join_opt._marked_tables(server));
		PERFORM join_opt._on_server(server, 'COMMIT');
	END LOOP;
	DELETE FROM join_opt.leftover_shards WHERE id = ANY (finished);
END $$;

COMMENT ON FUNCTION drop_leftovers IS 'drops the shards of dropped or replaced tables from the workers';

-- Enters a table in the catalog, and returns its ID.
CREATE OR REPLACE FUNCTION _manage(sharded regclass, remote_table text) RETURNS uuid
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	result constant uuid := gen_random_uuid();
BEGIN
	INSERT INTO join_opt.managed_tables
	SELECT sharded, result, _manage.remote_table, count(*) FROM pg_inherits WHERE inhparent = sharded;
	PERFORM join_opt._unguarded(concat(join_opt._sealing(sharded)));
	RETURN result;
END $$;

-- Takes tables out of the catalog.  What they have on the workers is left over.
CREATE OR REPLACE FUNCTION _retire(relations oid[]) RETURNS void
BEGIN ATOMIC
	WITH gone AS (DELETE FROM managed_tables WHERE relation = ANY (relations) RETURNING id, remote_table),
	indexes AS (DELETE FROM managed_indexes WHERE table_id IN (SELECT id FROM gone))
	INSERT INTO leftover_shards TABLE gone;
	DELETE FROM sharded_parents WHERE relation = ANY (relations);
	DELETE FROM replicas WHERE relation = ANY (relations);
	DELETE FROM managed_foreign_keys WHERE relation = ANY (relations) OR referenced = ANY (relations);
END;

-- The tables that are not in the catalog, and whose shards are named as distribute_table() does.
CREATE OR REPLACE FUNCTION _lookalikes() RETURNS TABLE (relation regclass, remote_table text) STABLE
BEGIN ATOMIC
	SELECT inhparent, min(parent)
	FROM pg_inherits LEFT JOIN (
		SELECT shard, format('%I.%I', remote_schema, regexp_replace(remote_name, '_[0-9]+$', 's'))
		FROM _shards() WHERE remote_name ~ '_shard_[0-9]+$') s(shard, parent) ON shard = inhrelid
	WHERE _hash_column(inhparent) IS NOT NULL AND inhparent NOT IN (SELECT relation FROM managed_tables)
	GROUP BY inhparent HAVING every(parent IS NOT NULL) AND count(DISTINCT parent) = 1;
END;

-- Whether all that a table has on this worker lies in a marked table.  The connection is open.
CREATE OR REPLACE FUNCTION _is_marked(relation regclass, worker text) RETURNS boolean
RETURN (SELECT every(remote IN (SELECT unnest(shards) FROM _marked_tables(worker)))
	FROM _shards() JOIN pg_inherits ON inhrelid = shard WHERE inhparent = relation AND server = worker);

-- Only the workers know the indexes of a table that was adopted, and 0.1.0 did not give its owner the table that
-- holds the shards.  The connection is open.
CREATE OR REPLACE FUNCTION _complete_adoption(managed regclass, worker text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	t constant join_opt.managed_tables := (SELECT m FROM join_opt.managed_tables m WHERE relation = managed);
	shard constant text := (SELECT remotes[1] FROM join_opt._routes(managed) WHERE server = worker);
	indexes jsonb;
BEGIN
	PERFORM join_opt._on_server(worker, join_opt._script(format($code$
		SELECT format('ALTER TABLE %%s OWNER TO %%s', p.oid::regclass, s.relowner::regrole) INTO found_name
		FROM pg_class p, pg_class s WHERE (p.oid, s.oid) = (%L::regclass, %L::regclass) AND p.relowner <> s.relowner;
		IF FOUND THEN EXECUTE found_name; %s END IF; $code$, t.remote_table, shard,
		join_opt._executing(join_opt._remote_owning(managed, worker, ARRAY[t.remote_table])))));
	IF NOT EXISTS (SELECT FROM join_opt.managed_indexes WHERE table_id = t.id) THEN
		indexes := join_opt._on_server(worker, join_opt._index_query(shard))::jsonb;
		INSERT INTO join_opt.managed_indexes SELECT t.id, * FROM join_opt._indexes_in(indexes);
		PERFORM join_opt._declare_indexes(managed, indexes);
	END IF;
END $$;

CREATE OR REPLACE FUNCTION claim_shards() RETURNS TABLE (server text, remote_table text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	workers constant text[] := ARRAY(SELECT name FROM join_opt._servers() WHERE is_worker ORDER BY 1);
	claimed uuid;
BEGIN
	PERFORM join_opt._require_own_transaction('claim shards');
	PERFORM join_opt._open(worker) FROM unnest(workers) worker;

	-- A dump of only some tables, or one that 0.1.0 made, comes without the catalog.
	PERFORM join_opt._manage(l.relation, l.remote_table) FROM join_opt._lookalikes() l
	WHERE (SELECT every(join_opt._is_marked(l.relation, worker)) FROM unnest(workers) worker)
		AND NOT EXISTS (SELECT FROM join_opt._shards() s JOIN pg_inherits ON inhrelid = shard
			WHERE inhparent = l.relation AND s.server <> ALL (workers));
	PERFORM join_opt._add_loaders(relation) FROM join_opt.managed_tables WHERE join_opt._is_sharded(relation);

	FOREACH server IN ARRAY workers LOOP
		FOR remote_table, claimed IN
			SELECT m.remote_table, coalesce(
				(SELECT s.id FROM join_opt._managed_shards() s
					WHERE s.server = claim_shards.server AND s.remote = ANY (m.shards) ORDER BY 1 LIMIT 1),
				leftover_id)
			FROM join_opt._marked_tables(server) m ORDER BY 1
		LOOP
			CONTINUE WHEN claimed IS NULL;
			PERFORM join_opt._on_server(server,
				join_opt._marking(remote_table, join_opt._owner_mark() || 'id ' || claimed));

			PERFORM join_opt._complete_adoption(t.relation, server) FROM join_opt.managed_tables t WHERE id = claimed;
			RETURN NEXT;
		END LOOP;
		PERFORM join_opt._stamp_replicas(server);
		PERFORM join_opt._on_server(server, 'COMMIT');
	END LOOP;
END $$;

COMMENT ON FUNCTION claim_shards IS 'makes this coordinator the owner of its tables'' shards';

