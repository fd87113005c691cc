
-- 0.1.0 used every postgres_fdw server, so somebody may be counting on those that are left.
DO $$
DECLARE
	others constant text[] := ARRAY(
		SELECT DISTINCT server FROM _shards() WHERE server NOT IN (TABLE workers) ORDER BY 1);
BEGIN
	IF cardinality(others) > 0 THEN
		RAISE WARNING 'these servers are not workers, and are now left to postgres_fdw: %',
			array_to_string(others, ', ')
			USING HINT = format('To use them as workers, run SELECT * FROM join_opt.connect_workers(%L).', others);
	END IF;
END $$;
