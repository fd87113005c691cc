"""Groupings, subqueries, windows and top rows run on the workers."""

import psycopg2
import pytest
from twins import Twins

from harness import by_hash, find_all

COLUMNS = "id int, k int, g int, t text, amount numeric"


def rows(count, key):
    return f"""SELECT id, {key}, nullif(id % 7, 3), md5(id::text), id % 90 * 1.25
        FROM generate_series(1, {count}) id"""


@pytest.fixture(scope="module")
def twins(make_module_database):
    twins = Twins(make_module_database(connect_workers=True))
    by_id = by_hash("id", 3)
    twins.create("a", COLUMNS, by_id, rows(6000, "nullif(id / 3, 5)"))
    twins.create("b", COLUMNS, by_id, rows(2000, "nullif(id * 7 % 1500, 70)"))
    twins.create("s", COLUMNS, by_id, rows(300, "nullif(id * 11 % 2500, 22)"))
    twins.create("big", COLUMNS, by_id, rows(30000, "id / 2"))
    twins.oracle.execute("CREATE INDEX ON a (k); CREATE INDEX ON b (k)")
    twins.both("CREATE VIEW totals AS SELECT k, sum(amount) v FROM a GROUP BY k")
    return twins


@pytest.fixture(params=["broadcast", "shuffle"])
def forced(twins, request):
    with twins.settings(strategy=request.param):
        yield twins


def gathered(run):
    return run.steps("Gather")[0]["Exchange Rows"]


# Groupings


def test_parts_of_the_calendar_are_few_groups(twins):
    times = "SELECT i, to_timestamp(i * 999) FROM generate_series(1, 30000) i"
    twins.create("times", "id int, at timestamptz", by_hash("id", 3), times)
    for key in "extract(hour FROM at)::int", "date_trunc('month', at)":
        run = twins.check(f"SELECT {key}, count(*) FROM times GROUP BY 1")
        assert run.labels == ["Gather", "Partial Aggregate", "Shard Scan"]


def test_many_groups_are_finished_on_the_workers(twins):
    run = twins.check("SELECT k, sum(amount) FROM big GROUP BY k HAVING max(t) < '1'")
    assert run.labels[:3] == ["Gather", "Aggregate", "Shuffle"]
    assert gathered(run) == len(run.rows)


def test_few_groups_need_no_shuffle(twins):
    run = twins.check("SELECT g, sum(amount) FROM big GROUP BY g")
    assert "Shuffle" not in run.labels
    assert gathered(run) <= 3 * len(run.rows)


@pytest.mark.parametrize(
    "query, shuffles",
    [
        ("SELECT id, count(DISTINCT g) FROM a GROUP BY id", 0),
        ("SELECT k, count(DISTINCT b.g) FROM a JOIN b USING (k) GROUP BY k", 2),
        (
            "SELECT a.id, max(b.t) OVER (PARTITION BY k) FROM a JOIN b USING (k)",
            2,
        ),
    ],
)
def test_no_shuffle_where_the_placement_fits(twins, query, shuffles):
    run = twins.check(query, strategy="shuffle")
    run.assert_on_workers()
    assert run.labels[1] in ("Aggregate", "Window")
    assert run.labels.count("Shuffle") == shuffles


GROUPINGS = {
    "distinct": "SELECT DISTINCT a.g, b.g FROM {}",
    "count distinct": "SELECT count(DISTINCT a.t) FROM {}",
    "two distincts": """SELECT a.g, count(DISTINCT b.t), sum(DISTINCT a.amount),
        count(*) FROM {} GROUP BY 1""",
    "filter": """SELECT a.g, count(*) FILTER (WHERE b.g > 2),
        count(DISTINCT k) FILTER (WHERE b.g IS NULL) FROM {} GROUP BY 1""",
    "ordered": """SELECT b.g, array_agg(a.id ORDER BY a.t, b.t),
        percentile_disc(0.3) WITHIN GROUP (ORDER BY a.amount) FROM {} GROUP BY 1""",
    "statistical": """SELECT b.g, stddev(a.amount), var_pop(a.id),
        round(corr(a.id, b.id)::numeric, 6) FROM {} GROUP BY 1""",
    "rollup": """SELECT a.g, b.g, GROUPING(a.g, b.g), count(*), avg(a.amount)
        FROM {} GROUP BY ROLLUP (a.g, b.g)""",
    "sets": """SELECT a.g, b.g, sum(b.amount)
        FROM {} GROUP BY GROUPING SETS (a.g, b.g, (), ())""",
    "rollup of nothing": """SELECT a.g, count(*)
        FROM {} WHERE a.id + 0 < 0 GROUP BY ROLLUP (a.g)""",
}


@pytest.mark.parametrize("name", GROUPINGS)
def test_grouping(forced, name):
    run = forced.check(GROUPINGS[name].format("a LEFT JOIN b USING (k)"))
    run.assert_on_workers()
    assert {"Aggregate", "Partial Aggregate"} & set(run.labels)
    assert gathered(run) <= 3 * len(run.rows)


def test_a_constant_having_skips_grouping_sets_only_where_postgresql_does(forced):
    query = """SELECT g, sum(100 / (id - {})) FROM s GROUP BY ROLLUP (g, k)
        HAVING current_date {} '2001-01-01'"""
    assert forced.check(query.format(-1, ">")).steps("Aggregate")
    assert forced.check(query.format(-1, "<")).rows == []

    def outcome(session):
        try:
            return session.execute(query.format(7, "<"))
        except psycopg2.errors.DivisionByZero as error:
            return error.pgcode

    assert outcome(forced.session) == outcome(forced.oracle)


@pytest.mark.parametrize("kind", ["JOIN", "RIGHT JOIN"])
def test_side_is_aggregated_before_it_moves(twins, kind):
    query = f"""SELECT s.t, sum(big.amount), count(big.id)
        FROM big {kind} s ON big.g = s.k GROUP BY 1"""
    run = twins.check(query, strategy="shuffle")
    exchange = run.exchange_of("big")
    assert "Partial Aggregate" in find_all(exchange, "Step")
    assert exchange["Exchange Rows"] <= 3 * 7


def test_padded_rows_still_count(twins):
    query = "SELECT s.g, count(*) FROM s LEFT JOIN big ON big.g = s.id GROUP BY 1"
    assert twins.check(query, strategy="shuffle").strategies == ["Shuffle"]


# Subqueries that feed a join

SOURCES = {
    "subquery": "(SELECT k, count(*) v FROM a GROUP BY k)",
    "view": "totals",
    "distinct": "(SELECT DISTINCT k, g v FROM a)",
    "window": "(SELECT k, rank() OVER (PARTITION BY g ORDER BY t) v FROM a)",
    "top rows": "(SELECT k, t v FROM a ORDER BY t LIMIT 500)",
    **{
        operation: f"(SELECT k, g v FROM a {operation} SELECT k, g FROM b)"
        for name in ("UNION", "INTERSECT", "EXCEPT")
        for operation in (name, f"{name} ALL")
    },
}


@pytest.mark.parametrize("name", SOURCES)
def test_subquery_feeds_a_join(forced, name):
    run = forced.check(f"SELECT s.id, x.v FROM {SOURCES[name]} x JOIN s USING (k)")
    run.assert_on_workers()
    assert run.rows and len(run.strategies) == 1


def test_inlined_cte_feeds_a_join(forced):
    query = "WITH x AS (TABLE totals) SELECT s.id, v FROM x JOIN s USING (k)"
    forced.check(query).assert_on_workers()


def test_materialized_cte_is_computed_once(forced):
    run = forced.check(
        """WITH x AS MATERIALIZED (SELECT k, max(id) v, min(t) t FROM big GROUP BY k)
        SELECT sum(hashtext(x.t || y.t)) FROM x JOIN x y ON x.v = y.k"""
    )
    assert run.all("Source").count("big") == 1
    assert run.labels.count("CTE Scan") == 2
    assert "Coordinator Input" not in run.labels
    assert run.total("Coordinator Bytes") < 0.1 * run.total("Network Bytes")


@pytest.mark.parametrize(
    "source",
    [
        "(SELECT k FROM a GROUP BY k)",
        "(SELECT k FROM s UNION SELECT k FROM a)",
        "(WITH x AS MATERIALIZED (SELECT k FROM a) TABLE x)",
        "(SELECT k FROM s WHERE id > (SELECT count(*) FROM a WHERE a.k = s.k))",
    ],
    ids=["subquery", "union", "cte", "correlated"],
)
def test_privileges_inside_a_subquery(forced, source):
    session = forced.session
    query = f"SELECT count(*) FROM {source} x JOIN s USING (k)"
    session.execute(
        "BEGIN; CREATE ROLE analyst SUPERUSER; GRANT SELECT ON s TO analyst"
    )
    try:
        for server in forced.db.worker_servers:
            session.execute(
                f"""CREATE USER MAPPING FOR analyst SERVER {server.name}
                OPTIONS (user %s, password_required 'false')""",
                [session.value("SELECT current_user")],
            )
        session.execute("ALTER ROLE analyst NOSUPERUSER")
        session.execute("GRANT SELECT (k) ON a TO analyst; SET ROLE analyst")
        run = forced.check(query)
        assert run.strategies and "a" in run.all("Source")

        session.execute("RESET ROLE; REVOKE ALL ON a FROM analyst; SET ROLE analyst")
        with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="table a"):
            session.execute(query)
    finally:
        session.execute("ROLLBACK")


def test_ddl_inside_a_subquery_replans(forced):
    session = forced.session
    query = "SELECT s.id, v FROM totals JOIN s USING (k)"
    forced.both(f"DEALLOCATE ALL; PREPARE cached AS {query}")
    before = forced.check("EXECUTE cached")
    before.assert_on_workers()

    # Only the shard is altered, which the query does not name.
    session.execute("BEGIN")
    try:
        session.execute("ALTER FOREIGN TABLE a_0 OPTIONS (table_name 'b_0')")
        after = sorted(session.execute("EXECUTE cached"), key=str)
        with forced.settings(enabled="off"):
            assert after == sorted(session.execute(query), key=str)
    finally:
        session.execute("ROLLBACK")
    assert after != sorted(session.execute("EXECUTE cached"), key=str)


# Windows and top rows


@pytest.mark.parametrize(
    "windows",
    [
        "row_number() OVER (PARTITION BY a.g ORDER BY a.t, b.t)",
        "sum(b.amount) OVER (PARTITION BY b.g ORDER BY a.t, b.t ROWS 2 PRECEDING)",
        "count(*) OVER (PARTITION BY b.k)",
        "rank() OVER (PARTITION BY a.g ORDER BY k), max(a.t) OVER (PARTITION BY b.g)",
    ],
    ids=["number", "frame", "padded key", "two partitionings"],
)
def test_window(forced, windows):
    run = forced.check(f"SELECT a.id, b.id, {windows} FROM b RIGHT JOIN a USING (k)")
    run.assert_on_workers()
    assert "Shuffle" in run.labels[run.labels.index("Window") :]


@pytest.mark.parametrize(
    "tail, most",
    [
        ("ORDER BY a.t, b.t LIMIT 10", 10),
        ("ORDER BY b.g DESC NULLS LAST, a.t DESC, b.t LIMIT 5 OFFSET 20", 25),
    ],
)
def test_top_rows(forced, tail, most):
    run = forced.check(
        f"SELECT a.id, b.id FROM a JOIN b USING (k) {tail}", ordered=True
    )
    run.assert_on_workers()
    assert "Top Rows" in run.labels
    assert gathered(run) <= 3 * most


def test_top_rows_with_ties(forced):
    query = """SELECT a.id, b.id FROM a JOIN b USING (k)
        ORDER BY a.g FETCH FIRST 3 ROWS WITH TIES"""
    forced.check(query).assert_on_workers()


# Correlated subqueries

CORRELATED = {
    "aggregate": """SELECT id FROM s
        WHERE amount > (SELECT avg(amount) FROM b WHERE k = s.k)""",
    "count of no rows": """SELECT id FROM s
        WHERE (SELECT count(*) FROM b WHERE k = s.k) = 0""",
    "count in the list": "SELECT id, (SELECT count(g) + 1 FROM b WHERE k = s.k) FROM s",
    "single row": "SELECT id, (SELECT t FROM b WHERE id = s.k) FROM s",
    "exists under or": """SELECT id FROM s
        WHERE g = 1 OR EXISTS (SELECT FROM b WHERE k = s.k)""",
    "exists in the list": "SELECT id, NOT EXISTS (SELECT FROM b WHERE k = s.k) FROM s",
    "in under or": "SELECT id FROM s WHERE g = 1 OR k IN (SELECT k FROM b)",
    "in in the list": "SELECT id, k IN (SELECT k FROM b) FROM s",
    "correlated in": "SELECT id, g IN (SELECT g FROM b WHERE k = s.k) FROM s",
    "not in": "SELECT id FROM s WHERE k NOT IN (SELECT k FROM b WHERE k > 0)",
    "not in a null": "SELECT id FROM s WHERE k NOT IN (SELECT k FROM b)",
    "not in nothing": "SELECT id FROM s WHERE k NOT IN (SELECT k FROM b WHERE id < 0)",
}


@pytest.mark.parametrize("name", CORRELATED)
def test_subquery_becomes_a_join(forced, name):
    run = forced.check(CORRELATED[name])
    assert run.strategies
    assert "SubPlan" not in run.all("Parent Relationship")


def test_second_row_is_an_error_only_where_it_is_asked_for(forced):
    query = "SELECT id, (SELECT t FROM b WHERE k = s.k) FROM s"
    once = forced.oracle.value(
        "SELECT array_agg(id) FROM s WHERE (SELECT count(*) FROM b WHERE k = s.k) < 2"
    )
    assert forced.check(f"{query} WHERE id = ANY (ARRAY{once})").strategies
    for session in (forced.oracle, forced.session):
        with pytest.raises(psycopg2.errors.CardinalityViolation):
            session.execute(query)


def test_uncorrelated_subquery_is_a_parameter(forced):
    run = forced.check(
        """SELECT a.id, s.id FROM a JOIN s USING (k)
        WHERE a.amount > (SELECT avg(amount) FROM b)"""
    )
    assert run.all("Parent Relationship").count("InitPlan") == 1
    assert len(run.strategies) == 1
    assert len(run.rows) in [step["Exchange Rows"] for step in run.steps("Gather")]


# Lookups


@pytest.mark.parametrize("strategy", ["auto", "shuffle"])
@pytest.mark.parametrize("kind", ["JOIN", "LEFT JOIN"])
def test_lookup_reads_only_the_matching_rows(twins, kind, strategy):
    for n, worker in enumerate(twins.db.workers):
        worker.execute(f"CREATE INDEX IF NOT EXISTS big_k ON big_{n} (k)")
    query = f"SELECT s.id, big.t FROM s {kind} big USING (k) WHERE s.id <= 10"

    # The counts of the open transaction need no wait for the statistics to be flushed.
    for n, worker in enumerate(twins.db.workers):
        worker.execute(
            f"""CREATE OR REPLACE VIEW reads AS SELECT seq_tup_read + idx_tup_fetch n
            FROM pg_stat_xact_user_tables WHERE relname = 'big_{n}'"""
        )
        twins.session.execute(
            f"""CREATE FOREIGN TABLE IF NOT EXISTS reads_{n} (n bigint)
            SERVER w{n + 1} OPTIONS (table_name 'reads')"""
        )
    reads = "SELECT (TABLE reads_0) + (TABLE reads_1) + (TABLE reads_2)"
    twins.session.execute("BEGIN")
    try:
        before = twins.session.value(reads)
        run = twins.check(query, strategy=strategy)
        assert 0 < twins.session.value(reads) - before < 100
    finally:
        twins.session.execute("ROLLBACK")
    # A broadcast needs no list of keys: the worker's own join probes the index.
    assert "Lookup" in run.labels or run.strategies == ["Broadcast"]


# Large searches


def chain(tables):
    joins = [f"JOIN a t{n} ON t{n}.id = t{n - 1}.k + 100" for n in range(1, tables)]
    return f"SELECT count(*), sum(t{tables - 1}.k) FROM a t0 {' '.join(joins)}"


@pytest.mark.parametrize(
    "tables, settings",
    [(5, {"geqo_threshold": 2}), (12, {}), (12, {"join_collapse_limit": 12})],
    ids=["geqo", "past the collapse limit", "twelve under geqo"],
)
def test_many_tables(twins, tables, settings):
    with twins.session.settings(settings):
        run = twins.check(chain(tables))
    run.assert_on_workers()
    assert len(run.strategies) == tables - 1


def test_geqo_with_an_input_from_the_coordinator(forced):
    query = """SELECT a.id, b.id FROM a JOIN b USING (k)
        JOIN generate_series(1, 50) n ON n = b.id"""
    with forced.session.settings({"geqo_threshold": 2}):
        run = forced.check(query)
    assert len(run.strategies) == 2 and "Coordinator Input" in run.labels


def test_thousand_shards(twins):
    shards = range(1000)
    twins.oracle.execute("CREATE VIEW many AS SELECT id, k FROM a WHERE id < 1000")
    for n, worker in enumerate(twins.db.workers):
        worker.execute(
            "".join(
                f"""CREATE VIEW many_{i} AS
                SELECT {i} id, nullif({i} / 3, 5) k WHERE {i} > 0;"""
                for i in shards[n::3]
            )
        )
    twins.session.execute(
        "CREATE TABLE many (id int, k int) PARTITION BY LIST (id);"
        + "".join(
            f"""CREATE FOREIGN TABLE many_{i} PARTITION OF many
            FOR VALUES IN ({i}) SERVER w{i % 3 + 1};"""
            for i in shards
        )
    )
    run = twins.check("SELECT many.id, b.id FROM many JOIN b USING (k)")
    run.assert_on_workers()
    assert len(shards) in run.all("Shards")


def test_no_cross_product_for_a_condition_that_stays(forced):
    query = """SELECT a.id, s.id FROM a JOIN b ON b.id = a.k JOIN s ON s.id = b.k
        JOIN big ON big.id = s.k WHERE format('%s', a.id + s.id) NOT LIKE '%7'"""
    run = forced.check(query)
    assert len(run.strategies) == 3 and max(run.all("Exchange Rows")) <= 30000


def test_no_cross_product_for_an_equality_that_stays(forced):
    query = """SELECT a.id FROM a JOIN s
        ON quote_ident(a.k::text) = quote_ident(s.k::text)"""
    forced.session.take_notices()
    assert forced.check(query, log_decisions="on").strategies == []
    assert "cannot be shipped" in "".join(forced.session.take_notices())
    assert forced.check(f"{query} AND a.g = s.g").strategies
