-- What EXPLAIN shows, in every format.
SET search_path = three, public;
\set query 'SELECT l.id, r.t, name FROM l JOIN r USING (k) LEFT JOIN here ON here.k = l.id'
\set simple 'SELECT l.id, r.t FROM l JOIN r USING (k)'

SET join_opt.strategy = broadcast;
EXPLAIN (COSTS OFF) :query;
SET join_opt.strategy = shuffle;
EXPLAIN (COSTS OFF) :simple;
SELECT jsonb_pretty(plan_of(:'simple', 'COSTS OFF') #> '{0, Plan, Distributed Plan, Inputs, 0, Inputs, 0}');

-- Filters and projections run at the shards.
SELECT sql ~ '\mamount\M' AS reads_amount, sql ~ '\mg\M' AS reads_g, sql ~ 'amount.* > .*700' AS filters
FROM unnest(find(plan_of(:'simple' || ' WHERE l.amount > 700', 'VERBOSE'), 'Remote SQL')) sql
WHERE sql LIKE '%three_l_%';

CREATE FUNCTION pg_temp.explained(options text, query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    line text;
    whole text := '';
BEGIN
    FOR line IN EXECUTE format('EXPLAIN (%s) %s', options, query) LOOP
        whole := whole || line || E'\n';
    END LOOP;
    RETURN whole;
END $$;

-- How often each key appears.  XML spells a space as a hyphen.
CREATE TEMP TABLE documents AS
SELECT format, options, pg_temp.explained(options || ', FORMAT ' || format, :'simple') AS document
FROM unnest('{text, json, xml, yaml}'::text[]) format, unnest('{COSTS, VERBOSE, ANALYZE}'::text[]) options;

SELECT key, options,
       sum(n) FILTER (WHERE format = 'text') AS text, sum(n) FILTER (WHERE format = 'json') AS json,
       sum(n) FILTER (WHERE format = 'xml') AS xml, sum(n) FILTER (WHERE format = 'yaml') AS yaml
FROM unnest('{Join Strategy, Reason, Join Method, Exchange Rows, Exchange Bytes, Transport,
              Network Bytes, Coordinator Bytes, Remote SQL}'::text[]) key,
     documents,
     regexp_count(document, CASE format WHEN 'xml' THEN '<' || replace(key, ' ', '-') || '>'
                                        ELSE key || '"?:' END) n
GROUP BY key, options HAVING sum(n) > 0 ORDER BY key, options;

-- The figures are the real ones.
SELECT step ->> 'Step' AS step, step -> 'Exchange Rows' AS rows, (step -> 'Exchange Bytes')::bigint > 0 AS has_bytes
FROM jsonb_path_query(plan_of('SELECT l.id, r.t FROM l FULL JOIN r USING (k)'),
                      'strict $.** ? (exists(@."Exchange Rows"))') step
ORDER BY 1, 2;
SELECT count(*) AS gathered FROM plain.l FULL JOIN plain.r USING (k);

-- The reason for a choice made by cost
RESET join_opt.strategy;
SELECT unnest(find(plan_of('SELECT count(*) FROM big JOIN r ON big.g = r.k', 'COSTS'), 'Reason'));

-- Without ANALYZE nothing runs: this would divide by zero.
SELECT find(plan_of('SELECT count(*) FROM big JOIN r ON big.g = r.k WHERE 1 / (r.id - r.id) = 1', 'COSTS'), 'Join Strategy');
