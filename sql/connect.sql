-- How blocks travel between workers without links, and with them.
-- This test runs first, and leaves the workers connected for the others.
LOAD 'join_opt';

CREATE VIEW transport AS
SELECT ran, same,
       array(SELECT jsonb_path_query(plan, 'strict $.** ? (@.Step == "Shuffle").Transport') #>> '{}')
           AS shuffled_by,
       (find(plan, 'Coordinator Bytes'))[1]::numeric / (find(plan, 'Network Bytes'))[1]::numeric
           < 0.05 AS coordinator_spared
FROM (VALUES ('SELECT count(*), max(a.t || b.t) FROM big a JOIN big b USING (k)')) q(query),
     verify(query), plan_of(query) plan;

SET search_path = three, public;
SET join_opt.strategy = shuffle;
SET join_opt.direct_threshold = 0;

-- The coordinator relays.
TABLE transport;

-- Small payloads ride on the control channel either way.
SELECT DISTINCT unnest(find(plan_of('SELECT count(*) FROM l JOIN r USING (k)'), 'Transport'));

SELECT * FROM join_opt.connect_workers() ORDER BY server;
TABLE transport;

-- A new session needs no LOAD.
\connect
SET search_path = three, public;
SET join_opt.strategy = shuffle;
SET join_opt.direct_threshold = 0;
TABLE transport;

-- It can be run again.
SELECT * FROM join_opt.connect_workers() ORDER BY server;
TABLE transport;

SELECT * FROM join_opt.disconnect_workers() ORDER BY server;
TABLE join_opt.workers;
SELECT ran, same FROM transport;

-- With only some workers connected, blocks to and from the others are relayed.
INSERT INTO join_opt.workers VALUES ('w3');  -- as a restored dump does
SELECT * FROM join_opt.connect_workers('{w1, w2}') ORDER BY server;
SELECT ran, same, shuffled_by FROM transport;

SELECT * FROM join_opt.connect_workers('{nowhere}');

CREATE ROLE regress_join_opt_user;
SET ROLE regress_join_opt_user;
\set VERBOSITY sqlstate
SELECT * FROM join_opt.connect_workers();
SELECT * FROM join_opt.disconnect_workers();
\set VERBOSITY default
RESET ROLE;
DROP ROLE regress_join_opt_user;

SELECT * FROM join_opt.connect_workers() ORDER BY server;
TABLE transport;
