# A distributed join sees what postgres_fdw would: no uncommitted row, and one
# snapshot of each worker for the whole transaction.

setup
{
  CREATE EXTENSION IF NOT EXISTS dblink;
  SELECT dblink_exec(w, 'CREATE TABLE shard (id int, k int)') FROM unnest(ARRAY['w1', 'w2']) w;
  CREATE TABLE t (id int, k int) PARTITION BY RANGE (id);
  CREATE FOREIGN TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (10)
    SERVER w1 OPTIONS (table_name 'shard');
  CREATE FOREIGN TABLE t_high PARTITION OF t FOR VALUES FROM (10) TO (20)
    SERVER w2 OPTIONS (table_name 'shard');
  INSERT INTO t VALUES (1, 7), (11, 7);

  CREATE FUNCTION pairs(OUT strategy jsonb, OUT pairs bigint) LANGUAGE plpgsql AS $$
  DECLARE
    query text := 'SELECT count(*) FROM t a JOIN t b USING (k)';
  BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO strategy;
    strategy := jsonb_path_query_array(strategy, 'strict $.**."Join Strategy"');
    EXECUTE query INTO pairs;
  END $$;
}

teardown
{
  DROP FUNCTION pairs;
  DROP TABLE t;
  SELECT dblink_exec(w, 'DROP TABLE shard') FROM unnest(ARRAY['w1', 'w2']) w;
}

session reader
setup { SET join_opt.strategy = shuffle; }
step begin_reading { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step read { SELECT * FROM pairs(); }
step end_reading { COMMIT; }

session writer
setup { SET join_opt.strategy = shuffle; }
step write { BEGIN; INSERT INTO t VALUES (2, 7), (12, 7); }
step read_own { SELECT * FROM pairs(); }
step commit_write { COMMIT; }

permutation write read_own read commit_write read
permutation begin_reading read write commit_write read end_reading read
