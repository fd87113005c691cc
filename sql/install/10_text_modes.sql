-- These functions write SQL, and compare definitions and values with a worker's as text.  So that
-- neither depends on the caller's settings, they run with those that _open() gives a worker.

DO $$
DECLARE
	target regproc;
BEGIN
	FOREACH target IN ARRAY '{distribute_tables, redistribute_table, replicate_table, undistribute_table, check_table,
		rebalance, remove_worker, drop_leftovers, claim_shards, check_cluster, _after_drop, _after_change,
		_redistribution_obstacle, _creating_shards, _finishing, _begin_change, _settle_change, _finish_change,
		_planned_indexes, _sync_replicas}'::regproc[]
	LOOP
		EXECUTE pg_catalog.format('ALTER FUNCTION %s SET datestyle = ISO SET intervalstyle = postgres
			SET timezone = UTC SET extra_float_digits = 3 SET bytea_output = hex SET xmloption = content
			SET lc_monetary = ''C'' SET array_nulls = on SET standard_conforming_strings = on
			SET quote_all_identifiers = off SET jit = off', target);
	END LOOP;
END $$;

