-- Adopts the tables that 0.1.0 distributed, which takes back the grants on their foreign tables.
--
-- The marks on the workers tell them from hand-made tables with the same kind of names.  Where no
-- worker answers, the explicit privileges that 0.1.0 gave each foreign table do.  The marks stay as
-- they are, since this database may be a copy on which somebody is trying the update.
DO $$
DECLARE
	made_by_us regclass[] := '{}'::regclass[];
	hand_made regclass[] := '{}'::regclass[];
	worker text;
	t record;
	shard regclass;
BEGIN
	PERFORM pg_catalog.set_config('quote_all_identifiers', 'off', true);
	FOR worker IN SELECT DISTINCT server FROM _lookalikes() JOIN pg_inherits ON inhparent = relation
		JOIN _shards() s ON s.shard = inhrelid JOIN _servers() ON name = server WHERE is_worker
	LOOP
		BEGIN
			PERFORM _open(worker);
			SELECT made_by_us || array_agg(relation) FILTER (WHERE is_marked),
				hand_made || array_agg(relation) FILTER (WHERE NOT is_marked)
			INTO made_by_us, hand_made FROM _lookalikes(), _is_marked(relation, worker) is_marked;
		EXCEPTION WHEN OTHERS THEN
			-- Another worker may answer.
			NULL;
		END;
	END LOOP;

	FOR t IN SELECT * FROM _lookalikes() WHERE relation = ANY (made_by_us) OR relation <> ALL (hand_made) LOOP
		IF t.relation <> ALL (made_by_us) AND NOT (
			SELECT every(relacl IS NOT NULL AND ftoptions::text LIKE '{%schema_name=%table_name=%')
			FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid JOIN pg_foreign_table ON ftrelid = c.oid
			WHERE inhparent = t.relation)
		THEN
			RAISE WARNING 'no worker could say whether join_opt made table %', t.relation
				USING HINT = 'If it did, run join_opt.claim_shards() once they are back.';
			CONTINUE;
		END IF;
		PERFORM _manage(t.relation, t.remote_table);
		PERFORM _add_loaders(t.relation);

		-- A REVOKE in this script is recorded as an object's initial privileges, which would mislead
		-- pg_dump.  Leaving the extension removes that record.
		FOR shard IN SELECT inhrelid FROM pg_inherits WHERE inhparent = t.relation LOOP
			EXECUTE format('ALTER EXTENSION join_opt ADD FOREIGN TABLE %1$s;
				ALTER EXTENSION join_opt DROP FOREIGN TABLE %1$s', shard);
		END LOOP;
	END LOOP;

	-- 0.1.0 put shards on any server that was named.
	INSERT INTO workers SELECT DISTINCT server FROM _managed_shards() ON CONFLICT DO NOTHING;
END $$;

