-- The event triggers that keep a managed table whole, its shards private and the catalog current

CREATE OR REPLACE FUNCTION _guard() RETURNS event_trigger
AS 'MODULE_PATHNAME', 'join_opt_guard' LANGUAGE C;

-- The followed tables are those whose change will be carried to their shards.
CREATE OR REPLACE FUNCTION _after_drop(is_restoring boolean, followed oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	damaged regclass;
	part text;
BEGIN
	WITH gone AS (
		DELETE FROM join_opt.managed_tables WHERE relation::oid IN (
			SELECT objid FROM pg_event_trigger_dropped_objects()
			WHERE classid = 'pg_class'::regclass AND objsubid = 0)
		RETURNING id, remote_table),
	indexes AS (DELETE FROM join_opt.managed_indexes WHERE table_id IN (SELECT id FROM gone))
	INSERT INTO join_opt.leftover_shards TABLE gone;

	IF EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE object_type = 'foreign table') THEN
		FOR damaged IN
			UPDATE join_opt.managed_tables
			SET shard_count = (SELECT count(*) FROM pg_inherits WHERE inhparent = relation)
			WHERE shard_count > (SELECT count(*) FROM pg_inherits WHERE inhparent = relation)
			RETURNING relation
		LOOP
			CONTINUE WHEN is_restoring;
			RAISE 'cannot drop a shard of table %', damaged USING ERRCODE = 'dependent_objects_still_exist',
				DETAIL = 'The table would lose that shard''s rows.',
				HINT = 'Move them with join_opt.redistribute_table(), or drop the table first.';
		END LOOP;
	END IF;

	SELECT relation, object_type || ' ' || object_identity INTO damaged, part
	FROM pg_event_trigger_dropped_objects(), join_opt.managed_tables JOIN pg_class c ON c.oid = relation
	WHERE normal AND NOT is_restoring AND relation <> ALL (followed)
		AND to_regnamespace(quote_ident(address_names[1])) = relnamespace AND CASE
			WHEN object_type IN ('table column', 'table constraint') THEN address_names[2] = relname
			WHEN object_type = 'index' THEN EXISTS (SELECT FROM join_opt.managed_indexes
				WHERE table_id = id AND name = address_names[2]) END;
	IF FOUND THEN
		RAISE 'cannot drop % by a cascade', part USING ERRCODE = 'dependent_objects_still_exist',
			DETAIL = format('The shards of %s would keep it.', damaged), HINT = 'Drop it by its name first.';
	END IF;
END $$;

CREATE OR REPLACE FUNCTION _after_change(is_restoring boolean, followed oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	t record;
	sealing text;
BEGIN
	-- The command waited for an ordinary table, and its name then led to a managed one.
	PERFORM FROM pg_event_trigger_ddl_commands() LEFT JOIN pg_index ON indexrelid = objid
		JOIN join_opt.managed_tables ON relation = coalesce(indrelid, objid)
	WHERE classid = 'pg_class'::regclass AND NOT is_restoring AND relation <> ALL (followed);
	IF FOUND THEN
		RAISE 'could not serialize access due to concurrent distribution of the table'
			USING ERRCODE = 'serialization_failure', HINT = 'The transaction might succeed if retried.';
	END IF;

	-- PostgreSQL does not say which tables a GRANT was for.
	FOR t IN SELECT relation, id, bool_or(objid = relation) AS is_altered
		FROM join_opt.managed_tables, pg_event_trigger_ddl_commands()
		WHERE classid = 'pg_class'::regclass
				AND relation IN (objid, (SELECT min(inhparent) FROM pg_inherits WHERE inhrelid = objid))
			OR command_tag = 'GRANT' AND object_type = 'TABLE'
		GROUP BY relation, id
	LOOP
		UPDATE join_opt.managed_tables SET shard_count = partitions
		FROM (SELECT count(*) FROM pg_inherits WHERE inhparent = t.relation) p(partitions)
		WHERE id = t.id AND shard_count < partitions;

		sealing := join_opt._sealing(t.relation);
		IF sealing IS NOT NULL THEN
			EXECUTE sealing;
			IF t.is_altered IS NOT TRUE THEN
				RAISE NOTICE 'the shards of % stay with its owner alone', t.relation
					USING HINT = 'Privileges on the table itself are all that a role needs.';
			END IF;
		END IF;
	END LOOP;
END $$;

-- The commands for views and types can rename a table's column too.
CREATE EVENT TRIGGER join_opt_guard_start ON ddl_command_start
WHEN TAG IN ('ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER INDEX', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW',
	'ALTER TYPE', 'CREATE INDEX', 'DROP INDEX')
EXECUTE FUNCTION _guard();

CREATE EVENT TRIGGER join_opt_guard_drop ON sql_drop EXECUTE FUNCTION _guard();

-- CREATE SCHEMA can hold a GRANT.
CREATE EVENT TRIGGER join_opt_guard_end ON ddl_command_end
WHEN TAG IN ('ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER INDEX', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW',
	'ALTER TYPE', 'CREATE INDEX', 'DROP INDEX', 'CREATE FOREIGN TABLE', 'GRANT', 'CREATE SCHEMA')
EXECUTE FUNCTION _guard();

ALTER EVENT TRIGGER join_opt_guard_start ENABLE ALWAYS;
ALTER EVENT TRIGGER join_opt_guard_drop ENABLE ALWAYS;
ALTER EVENT TRIGGER join_opt_guard_end ENABLE ALWAYS;

