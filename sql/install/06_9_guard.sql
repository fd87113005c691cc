-- The event triggers that keep a managed table whole, its shards private and the catalog current

CREATE OR REPLACE FUNCTION _guard() RETURNS event_trigger
AS 'MODULE_PATHNAME', 'join_opt_guard' LANGUAGE C;

-- A restore drops the shards one by one.  Anybody else would leave a table without some of its rows.
CREATE OR REPLACE FUNCTION _count_shards(is_restoring boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	damaged regclass;
BEGIN
	FOR damaged IN
		UPDATE join_opt.managed_tables SET shard_count = (SELECT count(*) FROM pg_inherits WHERE inhparent = relation)
		WHERE shard_count > (SELECT count(*) FROM pg_inherits WHERE inhparent = relation) RETURNING relation
	LOOP
		PERFORM join_opt._raise('2BP01', format('cannot drop a shard of table %s', damaged),
			'Move them with join_opt.remove_worker(), or drop the table first.', 'The table would lose that shard''s rows.')
		WHERE NOT is_restoring;
	END LOOP;
	FOR damaged IN DELETE FROM join_opt.replicas WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = handle) RETURNING relation LOOP
		PERFORM join_opt._raise('2BP01', format('cannot drop the way to a replica of table %s', damaged),
			'Use join_opt.remove_worker() or join_opt.undistribute_table().', 'The replica would fall behind the table.')
		WHERE NOT is_restoring;
		PERFORM join_opt._announce_replicas(damaged);
	END LOOP;
END $$;

-- No write to a replicated table may get past its triggers.  A restore drops them, and may then write.
CREATE OR REPLACE FUNCTION _guard_masters(is_restoring boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	master regclass;
BEGIN
	FOR master IN SELECT DISTINCT relation FROM join_opt.replicas WHERE stamp = join_opt._stamp(relation) LOOP
		PERFORM join_opt._unguarded(string_agg(format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I;', master, tgname), ''))
		FROM join_opt._master_triggers(master) WHERE tgenabled <> 'A';
		IF NOT is_restoring THEN
			PERFORM join_opt._refuse_for('change replicated table ' || master, ARRAY(SELECT join_opt._replica_obstacles(master)));
		END IF;
		CONTINUE WHEN (SELECT count(*) FROM join_opt._master_triggers(master)) >= (SELECT count(*) FROM join_opt._trigger_definitions());
		PERFORM join_opt._raise('2BP01', format('cannot drop a trigger that keeps the replicas of %s current', master),
			'Use join_opt.undistribute_table().') WHERE NOT is_restoring;
		UPDATE join_opt.replicas SET stamp = '' WHERE relation = master;
		PERFORM join_opt._announce_replicas(master);
	END LOOP;
END $$;

-- The followed tables are those whose change will be carried to their shards.
CREATE OR REPLACE FUNCTION _after_drop(is_restoring boolean, followed oid[], role oid, cascades boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	dropped constant oid[] := ARRAY(SELECT objid FROM pg_event_trigger_dropped_objects()
		WHERE classid = 'pg_class'::regclass AND objsubid = 0
			AND objid IN (SELECT relation FROM join_opt.managed_tables UNION ALL SELECT relation FROM join_opt.sharded_parents));
	damaged regclass;
	part text;
BEGIN
	IF dropped <> '{}' THEN
		PERFORM join_opt._untie_dropped(dropped, cascades, role) WHERE NOT is_restoring;
		PERFORM join_opt._unguarded(string_agg(format('DROP FOREIGN TABLE %s;', handle), ''))
		FROM join_opt.replicas JOIN pg_class ON oid = handle WHERE relation = ANY (dropped);
		PERFORM join_opt._retire(dropped);
		PERFORM join_opt._drop_idle_loaders();
		RAISE NOTICE 'the rows of % are still on the workers', (SELECT string_agg(object_identity, ', ')
				FROM pg_event_trigger_dropped_objects() WHERE objid = ANY (dropped) AND objsubid = 0 AND (original OR normal))
			USING HINT = 'After you commit, join_opt.drop_leftovers() removes them.';
	END IF;
	PERFORM join_opt._count_shards(is_restoring)
	WHERE EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE object_type = 'foreign table');
	PERFORM join_opt._guard_masters(is_restoring)
	WHERE EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE object_type = 'trigger' AND original);

	-- A replicated table's foreign keys, which take their triggers along, are the coordinator's alone.
	SELECT relation, object_type || ' ' || object_identity INTO damaged, part
	FROM pg_event_trigger_dropped_objects() d, join_opt.managed_tables JOIN pg_class c ON c.oid = relation
	WHERE normal AND NOT is_restoring AND relation <> ALL (followed)
		AND to_regnamespace(quote_ident(address_names[1])) = relnamespace AND CASE object_type
			WHEN 'table column' THEN address_names[2] = relname
			WHEN 'table constraint' THEN address_names[2] = relname AND NOT EXISTS (
				SELECT FROM pg_event_trigger_dropped_objects() t WHERE t.object_type = 'trigger'
					AND t.address_names[:2] = d.address_names[:2] AND starts_with(t.address_names[3], 'RI_ConstraintTrigger_c'))
			WHEN 'index' THEN EXISTS (SELECT FROM join_opt.managed_indexes WHERE table_id = id AND name = address_names[2]) END;
	IF FOUND THEN
		PERFORM join_opt._raise('2BP01', format('cannot drop %s by a cascade', part), 'Drop it by its name first.',
			format('The shards of %s would keep it.', damaged));
	END IF;
END $$;

-- A configuration may need files on each server, so a change of one is made on the workers first, and only compared here.
CREATE OR REPLACE FUNCTION _require_same_searches(role oid) RETURNS void
BEGIN ATOMIC
	SELECT _raise('55000', format('server "%s" would give other answers for table %s, as %s', server, relation, difference),
		'Make the same change on each worker first.')
	FROM managed_tables JOIN pg_class c ON c.oid = relation, _searches_of(relation), _routes(relation),
		_tool_difference(object, query, server, (_acting_role(relation, role, relowner), shard)) difference
	WHERE difference IS NOT NULL;
END;

CREATE OR REPLACE FUNCTION _after_change(is_restoring boolean, followed oid[], role oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	changed constant oid[] := ARRAY(SELECT coalesce(indrelid, objid) FROM pg_event_trigger_ddl_commands()
		LEFT JOIN pg_index ON indexrelid = objid WHERE classid = 'pg_class'::regclass);
	tags constant text[] := ARRAY(SELECT command_tag FROM pg_event_trigger_ddl_commands());
	t record;
	sealing text;
BEGIN
	-- The command waited for an ordinary table, which became a managed one meanwhile.
	IF NOT is_restoring AND EXISTS (SELECT FROM join_opt.managed_tables
		WHERE relation IN (SELECT join_opt._downwards(unnest(changed))) AND relation <> ALL (followed))
	THEN
		PERFORM join_opt._raise('40001', 'could not serialize access due to concurrent distribution of the table',
			'The transaction might succeed if retried.');
	END IF;

	-- PostgreSQL does not say which tables a GRANT was for.
	FOR t IN SELECT relation, id FROM join_opt.managed_tables
		WHERE relation = ANY (changed) OR 'GRANT' = ANY (tags) OR relation IN (
			SELECT inhparent FROM pg_inherits WHERE inhrelid = ANY (changed)
			UNION ALL SELECT r.relation FROM join_opt.replicas r WHERE handle = ANY (changed))
	LOOP
		UPDATE join_opt.managed_tables SET shard_count = partitions
		FROM (SELECT count(*) FROM pg_inherits WHERE inhparent = t.relation) p(partitions)
		WHERE id = t.id AND shard_count < partitions;

		sealing := join_opt._sealing(t.relation);
		IF sealing IS NOT NULL THEN
			EXECUTE sealing;
			IF t.relation <> ALL (changed) THEN
				RAISE NOTICE 'the shards of % stay with its owner alone', t.relation
					USING HINT = 'Privileges on the table itself are all that a role needs.';
			END IF;
		END IF;
	END LOOP;

	PERFORM join_opt._guard_masters(is_restoring)
	WHERE changed <> '{}' OR tags && '{CREATE TRIGGER, CREATE SUBSCRIPTION, ALTER SUBSCRIPTION}';
	PERFORM join_opt._require_same_searches(role)
	WHERE NOT is_restoring AND tags && '{ALTER TEXT SEARCH CONFIGURATION, ALTER TEXT SEARCH DICTIONARY}';
	PERFORM join_opt._raise('0A000', format('cannot publish sharded table %s', member),
		'Logical replication needs local rows. Publish the shards on the workers.')
	FROM pg_event_trigger_ddl_commands(), pg_publication_rel p, join_opt._downwards(prrelid) member
	WHERE ((p.tableoid, p.oid) = (classid, objid) OR command_tag = 'CREATE PUBLICATION' AND prpubid = objid)
		AND join_opt._is_sharded(member);
	PERFORM join_opt._adopt_partition(inhrelid, inhparent, role)
	FROM pg_inherits JOIN join_opt.sharded_parents ON relation = inhparent WHERE ARRAY[inhrelid, inhparent] && changed;

	-- The command may have attached or detached a sharded table, or have switched its triggers.
	IF NOT is_restoring AND EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = ANY (changed)) THEN
		PERFORM join_opt._add_loaders(member) FROM (SELECT DISTINCT join_opt._downwards(unnest(changed))) m(member)
		WHERE join_opt._is_sharded(member);
		PERFORM join_opt._drop_idle_loaders();
	END IF;
END $$;

-- No event trigger sees TRUNCATE or COMMIT, and a dump has no preload entry.  So a restore adds one with the workers.
CREATE OR REPLACE FUNCTION _preload_if_restoring() RETURNS trigger
AS 'MODULE_PATHNAME', 'join_opt_preload_if_restoring' LANGUAGE C;

CREATE TRIGGER restored AFTER INSERT ON workers FOR EACH ROW EXECUTE FUNCTION _preload_if_restoring();
ALTER TABLE workers ENABLE ALWAYS TRIGGER restored;

CREATE EVENT TRIGGER join_opt_guard_drop ON sql_drop EXECUTE FUNCTION _guard();

-- The commands for views and types can rename a table's column too, and CREATE SCHEMA can hold a GRANT.
DO $$
DECLARE
	tags constant text := $tags$ 'ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER INDEX', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW',
		'ALTER TYPE', 'ALTER DOMAIN', 'ALTER SCHEMA', 'ALTER FUNCTION', 'ALTER ROUTINE', 'CREATE FUNCTION', 'CREATE INDEX',
		'DROP INDEX', 'CREATE TABLE', 'DROP TABLE', 'CREATE FOREIGN TABLE', 'CREATE TRIGGER', 'CREATE RULE', 'GRANT',
		'REVOKE', 'CREATE SCHEMA', 'CREATE SUBSCRIPTION', 'ALTER SUBSCRIPTION', 'CREATE PUBLICATION', 'ALTER PUBLICATION',
		'ALTER EXTENSION', 'ALTER COLLATION', 'CREATE USER MAPPING', 'ALTER USER MAPPING', 'DROP USER MAPPING',
		'DROP OWNED', 'ALTER TEXT SEARCH CONFIGURATION', 'ALTER TEXT SEARCH DICTIONARY' $tags$;
BEGIN
	EXECUTE format('
		CREATE EVENT TRIGGER join_opt_guard_start ON ddl_command_start WHEN TAG IN (%1$s) EXECUTE FUNCTION _guard();
		CREATE EVENT TRIGGER join_opt_guard_end ON ddl_command_end WHEN TAG IN (%1$s) EXECUTE FUNCTION _guard()', tags);
END $$;

ALTER EVENT TRIGGER join_opt_guard_start ENABLE ALWAYS;
ALTER EVENT TRIGGER join_opt_guard_drop ENABLE ALWAYS;
ALTER EVENT TRIGGER join_opt_guard_end ENABLE ALWAYS;

