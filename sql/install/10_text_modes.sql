-- These functions write SQL, and compare definitions and values with a worker's as text.  So that
-- neither depends on the caller's settings, they run with those that _open() gives a worker.

DO $$
DECLARE
	target regproc;
BEGIN
	FOREACH target IN ARRAY '{join_opt.distribute_table, join_opt.redistribute_table,
		join_opt.drop_leftovers, join_opt.claim_shards, join_opt.check_cluster, join_opt._after_drop,
		join_opt._after_change, join_opt._redistribution_obstacle, join_opt._creating_shards,
		join_opt._finishing, join_opt._before_change, join_opt._carry_out}'::regproc[]
	LOOP
		EXECUTE pg_catalog.format('ALTER FUNCTION %s SET datestyle = ISO SET intervalstyle = postgres
			SET timezone = UTC SET extra_float_digits = 3 SET bytea_output = hex SET xmloption = content
			SET lc_monetary = ''C'' SET array_nulls = on SET standard_conforming_strings = on
			SET quote_all_identifiers = off SET jit = off', target);
	END LOOP;
END $$;

