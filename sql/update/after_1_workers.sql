
ALTER EVENT TRIGGER join_opt_before_drop ENABLE ALWAYS;

-- In 0.1.0 a worker was a server that had a link, or the comment below.  A link held the name of
-- the worker's database, and then those of the server's options that are listed here.
DO $$
DECLARE
	old_comment constant text := 'join_opt worker';
	commented text;
BEGIN
	INSERT INTO workers
	SELECT name FROM _servers() s
	WHERE obj_description(id, 'pg_foreign_server') = old_comment OR (
		SELECT concat(string_agg(format(' %s=''%s''', keyword,
			regexp_replace(option_value, E'[''\\\\]', E'\\\\\\&', 'g')), '' ORDER BY position))
		FROM unnest('{service, host, hostaddr, port, dbname, sslmode, sslrootcert, sslcrl, sslcrldir,
				sslsni, sslnegotiation, ssl_min_protocol_version, channel_binding, gssencmode}'::text[])
				WITH ORDINALITY k(keyword, position)
			JOIN pg_options_to_table(s.options) ON option_name = keyword
	) IN (
		SELECT rtrim(regexp_replace(_option(srvoptions, 'address'), E'^dbname=''([^''\\\\]|\\\\.)*''', ''))
		FROM pg_foreign_server JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw
		WHERE fdwname = 'join_opt_link' AND starts_with(srvname, 'join_opt_worker_'));

	FOR commented IN
		SELECT name FROM _servers() WHERE obj_description(id, 'pg_foreign_server') = old_comment
	LOOP
		EXECUTE format('COMMENT ON SERVER %I IS NULL', commented);
	END LOOP;
END $$;

