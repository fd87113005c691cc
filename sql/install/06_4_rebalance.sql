-- Moving shards between workers
--
-- The new shard is made and filled, the old one dropped and the foreign table redirected in one transaction, which
-- commits on all servers or on none.  So a move that stops at any point has not happened.

CREATE TYPE _move AS (relations regclass[], bound text, source text, target text);

-- Evens out each group of colocated tables.  A worker that is leaving gives all of its shards away.
CREATE OR REPLACE FUNCTION _planned_moves(leaving text) RETURNS SETOF _move
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	staying constant text[] := array_remove(join_opt._chosen_servers(NULL), leaving);
	move join_opt._move;
	layout join_opt._placement[];
	owners text[];
	everywhere text[] := ARRAY(SELECT server FROM join_opt._managed_shards());
	place integer;
BEGIN
	FOR move.relations, layout IN
		SELECT array_agg(relation ORDER BY relation), own FROM join_opt.managed_tables, join_opt._layout_of(relation) own
		WHERE own IS NOT NULL GROUP BY own ORDER BY 1
	LOOP
		owners := ARRAY(SELECT server FROM unnest(layout));
		LOOP
			SELECT worker INTO move.target FROM unnest(staying) worker
			ORDER BY cardinality(array_positions(owners, worker)), cardinality(array_positions(everywhere, worker)), worker LIMIT 1;
			SELECT worker INTO move.source FROM unnest(owners) worker
			WHERE CASE WHEN leaving IS NOT NULL THEN worker = leaving
				ELSE cardinality(array_positions(owners, worker)) > cardinality(array_positions(owners, move.target)) + 1 END
			ORDER BY cardinality(array_positions(owners, worker)) DESC, worker LIMIT 1;
			EXIT WHEN move.source IS NULL;
			IF move.target IS NULL THEN
				PERFORM join_opt._raise('55000', format('cannot remove worker "%s": no other could take its shards', leaving),
					'Add a worker, or run join_opt.undistribute_table() first.');
			END IF;
			place := (SELECT max(p) FROM unnest(array_positions(owners, move.source)) p);
			owners[place] := move.target;
			everywhere := everywhere || array_fill(move.target, ARRAY[cardinality(move.relations)]);
			move.bound := layout[place].bound;
			RETURN NEXT move;
		END LOOP;
	END LOOP;
END $$;

CREATE OR REPLACE FUNCTION _shards_of(moves _move[])
RETURNS TABLE (relation regclass, shard regclass, remote_table text, remote text, source text, target text) STABLE
BEGIN ATOMIC
	SELECT relation, shard, remote_table, remote, source, target FROM unnest(moves) m, _managed_shards()
	WHERE relation = ANY (relations) AND _bound(shard) = bound ORDER BY shard;
END;

-- Makes a copy of a shard on the target, as it is on the source.  It becomes a partition once it has its rows, which
-- a NOT VALID check might not let in.
CREATE OR REPLACE FUNCTION _copy_shard(managed regclass, old_shard regclass, scratch regclass, target text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	s record;
	role constant oid := current_user::regrole;
	storage text[];
	indexes jsonb;
	copied bigint;
BEGIN
	SELECT * INTO STRICT s FROM join_opt._managed_shards() WHERE shard = old_shard;
	storage := join_opt._ask(s.server, (role, old_shard), join_opt._storage_query(s.remote))::text[];
	indexes := join_opt._ask(s.server, (role, old_shard), join_opt._index_query(s.remote))::jsonb;
	PERFORM join_opt._provide(managed, target, (role, scratch));
	PERFORM join_opt._run(role, ARRAY[scratch], ARRAY[format('IF to_regclass(%L) IS NULL THEN %s END IF; ', s.remote_table,
			join_opt._providing_schema(quote_ident((parse_ident(s.remote_table))[1]))
				|| join_opt._executing(join_opt._creating_parent(managed, managed, s.remote_table)
					|| join_opt._add_checks(managed, s.remote_table)
					|| join_opt._marking(s.remote_table, join_opt._owner_mark() || 'id ' || s.id))
				|| join_opt._closing(ARRAY[s.remote_table]))
		|| join_opt._executing(format('%s%s (%s)%s; %s', storage[1], s.remote, join_opt._column_definitions(managed), storage[2],
			join_opt._tuning(managed, s.remote)))
		|| join_opt._closing(ARRAY[s.remote]) || join_opt._owning(managed)]);

	copied := join_opt._copy_rows(old_shard, scratch);
	PERFORM join_opt._run(role, ARRAY[scratch], ARRAY[join_opt._executing(concat(join_opt._add_checks(managed, s.remote),
		format('ALTER TABLE %s ATTACH PARTITION %s %s;', s.remote_table, s.remote, join_opt._bound(old_shard)),
		(SELECT string_agg(join_opt._indexing(s.remote, head, tail), '') FROM join_opt._indexes_in(indexes)),
		join_opt._remote_granting(managed, managed, target, ARRAY[s.remote]), 'ANALYZE ', s.remote))]);

	-- The old shard is about to be dropped, so we do not take the copy on trust.
	IF ARRAY[copied, copied]::text[] <> join_opt._in_transaction(role, ARRAY[old_shard, scratch],
		array_fill('SELECT count(*) FROM ' || s.remote, '{2}'), false)
	THEN
		PERFORM join_opt._raise('22000', format('the copy of shard %s on server "%s" has another number of rows', old_shard, target),
			'Look for a trigger on the workers that drops rows.');
	END IF;
	RETURN copied;
END $$;

-- Returns the moves, once their tables and those with a replica to make are locked against writers.
CREATE OR REPLACE FUNCTION _lock_moves(leaving text, lock_mode text) RETURNS _move[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	moves join_opt._move[];
	locked text[] := '{}'::text[];
	wanted text[];
BEGIN
	LOOP
		moves := ARRAY(SELECT join_opt._planned_moves(leaving));
		wanted := ARRAY(
			SELECT format('LOCK TABLE %s IN %s MODE;', coalesce(pg_partition_root(relation), relation),
				CASE WHEN join_opt._is_replicated(relation) THEN 'SHARE ROW EXCLUSIVE' ELSE lock_mode END)
			FROM join_opt.managed_tables
			WHERE relation IN (SELECT unnest(relations) FROM unnest(moves)) OR join_opt._is_replicated(relation)
				AND (moves <> '{}' OR leaving IS NOT NULL OR join_opt._lacking_replica(relation) <> '{}')
			ORDER BY relation);
		EXIT WHEN wanted <@ locked;
		EXECUTE array_to_string(wanted, ' ');
		locked := locked || wanted;
	END LOOP;
	RETURN moves;
END $$;

CREATE OR REPLACE FUNCTION _require_movable(action text, moves _move[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	sources constant text[] := ARRAY(SELECT DISTINCT source FROM unnest(moves));
BEGIN
	PERFORM join_opt._open(unnest(sources));
	PERFORM join_opt._refuse_for(action, ARRAY(
		SELECT (format('on server "%s", of %s, %s', source, remote, loss[1]), join_opt._in_words(loss[2]), '0A000')::join_opt._obstacle
		FROM join_opt._shards_of(moves), join_opt._loss_with(relation, shard, source, remote) loss WHERE loss IS NOT NULL));
	PERFORM join_opt._on_server(unnest(sources), 'ROLLBACK');
	PERFORM join_opt._require_fit(action, array_agg(DISTINCT relation), ARRAY[target]) FROM (
		SELECT relation, target FROM join_opt._shards_of(moves)
		UNION SELECT relation, unnest(join_opt._lacking_replica(relation)) FROM join_opt.managed_tables
		WHERE join_opt._is_replicated(relation)) arrivals
	GROUP BY target;
END $$;

CREATE TYPE _moved AS (relation regclass, shard regclass, source text, target text, rows bigint);

CREATE OR REPLACE FUNCTION _move_shards(action text, leaving text, lock_mode text) RETURNS _moved[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	role constant oid := current_user::regrole;
	moves constant join_opt._move[] := join_opt._lock_moves(leaving, lock_mode);
	total constant bigint := (SELECT count(*) FROM join_opt._shards_of(moves));
	scratches regclass[] := '{}'::regclass[];
	done join_opt._moved[] := '{}'::join_opt._moved[];
	s record;
BEGIN
	PERFORM join_opt._require_movable(action, moves);

	-- The snapshots on the sources must be newer than the locks, also on a second try.
	PERFORM join_opt._restart(role, array_agg(shard)) FROM join_opt._shards_of(moves);
	PERFORM join_opt._require_owned(relation, role) FROM (SELECT DISTINCT relation FROM join_opt._shards_of(moves)) tables;

	FOR s IN SELECT relation, unnest(array_remove(join_opt._lacking_replica(relation), leaving)) AS target
		FROM join_opt.managed_tables WHERE join_opt._is_replicated(relation) ORDER BY 1, 2
	LOOP
		RAISE NOTICE 'copying the replica of % to %', s.relation, s.target;
		PERFORM join_opt._require_owned(s.relation, role) WHERE leaving IS NULL;
		done := done || (s.relation, NULL, NULL, s.target, join_opt._make_replica(s.relation, s.target))::join_opt._moved;
	END LOOP;
	IF moves = '{}' THEN
		RETURN done;
	END IF;

	FOR s IN SELECT * FROM join_opt._shards_of(moves) LOOP
		RAISE NOTICE 'moving shard % of %: % from % to %', cardinality(scratches) + 1, total, s.shard, s.source, s.target;
		scratches := scratches || join_opt._scratch_table(s.relation, s.target, s.remote);
		done := done || (s.relation, s.shard, s.source, s.target,
			join_opt._copy_shard(s.relation, s.shard, scratches[cardinality(scratches)], s.target))::join_opt._moved;
	END LOOP;
	PERFORM join_opt._run(role, array_agg(scratches[place]), array_agg(join_opt._executing(join_opt._tying(fk, shard))))
	FROM join_opt._shards_of(moves) WITH ORDINALITY m(relation, shard, remote_table, remote, source, target, place)
		JOIN join_opt.managed_foreign_keys fk USING (relation);

	RAISE NOTICE 'switching to the new shards';
	PERFORM join_opt._lock_out_readers(ARRAY(SELECT DISTINCT pg_partition_root(relation) FROM join_opt._shards_of(moves)));
	PERFORM join_opt._run(role, array_agg(shard), array_agg(code)) FROM (
		SELECT min(shard::oid)::regclass, join_opt._executing(join_opt._dropping(string_agg(remote, ', ')))
			|| string_agg(DISTINCT format($code$IF NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = %L::regclass) THEN %s END IF;$code$,
				remote_table, join_opt._executing(join_opt._dropping(remote_table))), ' ')
		FROM join_opt._shards_of(moves) GROUP BY source) sources(shard, code);
	PERFORM join_opt._move_shard(m.shard, m.target) FROM unnest(done) m WHERE m.shard IS NOT NULL;
	UPDATE join_opt.managed_tables SET is_rewritten = true WHERE relation IN (SELECT unnest(relations) FROM unnest(moves));
	PERFORM join_opt._unguarded('DROP FOREIGN TABLE ' || array_to_string(scratches, ', '));
	RETURN done;
END $$;

-- It gives way to a deadlock as distribute_tables() does.  One while it takes its first locks costs no copy.
CREATE OR REPLACE FUNCTION _rebalance(action text, leaving text) RETURNS _moved[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM join_opt._require_own_transaction(action);
	PERFORM join_opt._require_unused(action, unnest(join_opt._chosen_servers(NULL)));
	PERFORM set_config('join_opt.atomic_commit', 'on', true);
	FOR attempt IN 1..9 LOOP
		BEGIN
			RETURN join_opt._move_shards(action, leaving, CASE WHEN attempt <= 2 THEN 'EXCLUSIVE' ELSE 'ACCESS EXCLUSIVE' END);
		EXCEPTION WHEN deadlock_detected THEN
			RAISE NOTICE 'giving way to another transaction, and starting again';
		END;
	END LOOP;
	RETURN join_opt._move_shards(action, leaving, 'ACCESS EXCLUSIVE');
END $$;

CREATE OR REPLACE FUNCTION rebalance()
RETURNS TABLE (relation regclass, shard regclass, source text, target text, rows bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	crowded text;
BEGIN
	RETURN QUERY SELECT * FROM unnest(join_opt._rebalance('rebalance', NULL));
	SELECT string_agg(DISTINCT pg_partition_root(t.relation)::text, ', ') INTO crowded FROM join_opt.managed_tables t
	WHERE join_opt._is_sharded(t.relation) AND shard_count BETWEEN 2 AND cardinality(join_opt._chosen_servers(NULL)) - 1;
	IF crowded IS NOT NULL THEN
		RAISE NOTICE 'there are fewer shards than workers in %', crowded USING HINT = 'join_opt.redistribute_table() makes more.';
	END IF;
END $$;

COMMENT ON FUNCTION rebalance IS 'evens out the shards over the workers, and gives each worker its replicas';

-- A worker that is gone for good can be removed if it has only replicas.  They then stay there.
CREATE OR REPLACE FUNCTION remove_worker(name text)
RETURNS TABLE (relation regclass, shard regclass, source text, target text, rows bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	worker text;
	user_table regclass;
BEGIN
	PERFORM join_opt._require_superuser('remove a worker');
	worker := (join_opt._chosen_servers(ARRAY[name]))[1];
	IF worker <> ALL (join_opt._chosen_servers(NULL)) THEN
		PERFORM join_opt._raise('22023', format('server "%s" is not a worker', worker), 'DROP SERVER removes any other.');
	END IF;
	SELECT root INTO user_table FROM join_opt._shards() s
	WHERE server = worker AND s.shard NOT IN (SELECT m.shard FROM join_opt._managed_shards() m) LIMIT 1;
	IF FOUND THEN
		PERFORM join_opt._raise('2BP01', format('cannot remove worker "%s": it has hand-made shards of %s', worker, user_table),
			'Move them with join_opt.redistribute_table(..., servers => ...), or use join_opt.disconnect_workers().');
	END IF;

	RETURN QUERY SELECT * FROM unnest(join_opt._rebalance('remove a worker', worker));
	BEGIN
		PERFORM join_opt._run(current_user::regrole, array_agg(m.shard),
			array_agg(join_opt._owning(m.relation) || join_opt._executing(join_opt._dropping(remote))))
		FROM join_opt._managed_shards() m WHERE server = worker;
	EXCEPTION WHEN sqlclient_unable_to_establish_sqlconnection THEN
		RAISE WARNING 'server "%" is out of reach, and keeps its replicas', worker;
	END;
	PERFORM join_opt._announce_replicas(m.relation) FROM join_opt._managed_shards() m WHERE server = worker;
	DELETE FROM join_opt.replicas WHERE handle IN (SELECT s.shard FROM join_opt._shards() s WHERE server = worker);
	PERFORM join_opt._unguarded('DROP FOREIGN TABLE ' || string_agg(s.shard::text, ', ')) FROM join_opt._shards() s WHERE server = worker;
	PERFORM FROM join_opt.disconnect_workers(ARRAY[worker]);
END $$;

COMMENT ON FUNCTION remove_worker IS 'moves a worker''s shards to the others, and then forgets it';

