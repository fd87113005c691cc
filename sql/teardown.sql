-- Leave the server as it was found.
SELECT * FROM join_opt.disconnect_workers() ORDER BY server;

SELECT count(*) AS mover_roles_left
FROM pg_roles JOIN pg_database d ON rolname = 'join_opt_mover_' || d.oid
WHERE datname LIKE 'regress\_join\_opt\_w_' OR datname = current_database();

-- A stale preload entry would block every login once the library is uninstalled.
DROP EXTENSION join_opt;
SELECT count(*) AS preload_entries_left
FROM pg_db_role_setting JOIN pg_database d ON setdatabase = d.oid
WHERE datname = current_database() AND setconfig::text LIKE '%join_opt%';

SELECT format('DROP DATABASE regress_join_opt_w%s (FORCE)', n)
FROM generate_series(1, 3) n \gexec
DROP ROLE regress_join_opt;
