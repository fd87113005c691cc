"""Enums keep the coordinator's order on the workers, whatever theirs is."""

import pytest
from twins import Twins

from harness import by_hash

STATES = "new paid shipped returned".split()
ROWS = """SELECT i, i % 10,
    (ARRAY['new', 'paid', 'shipped', 'returned', NULL])[1 + i % 5]::public.state,
    (ARRAY['paid', 'new', 'returned'])[1 + i % 3]::public.state
    FROM generate_series(1, 600) i"""


def create(db):
    labels = [f"'{state}'" for state in STATES]
    db.coordinator.execute(f"CREATE TYPE state AS ENUM ({', '.join(labels)})")
    for worker in db.workers:
        worker.execute(f"CREATE TYPE state AS ENUM ({', '.join(sorted(labels))})")
    twins = Twins(db)
    twins.oracle.set({"search_path": "plain, public"})
    twins.create("t", "id int, k int, s state, was state", by_hash("id", 3), ROWS)
    twins.session.set({"join_opt.strategy": "shuffle"})
    return twins


@pytest.fixture(scope="module")
def t(make_module_database):
    return create(make_module_database(connect_workers=True))


@pytest.mark.parametrize(
    "where",
    [
        *(f"a.s {op} 'shipped'" for op in ["<", "<=", "=", "<>", ">=", ">"]),
        "'paid' < a.s",
        "a.s > 'returned'",
        "a.s > (SELECT NULL::state)",
        "a.s IN ('new', NULL, 'returned')",
        "NOT (a.s > 'returned' OR a.k = 1)",
        "a.s < a.was",
        "a.s >= b.was",
        "greatest(a.s, b.was) = 'shipped'",
        "coalesce(a.s, b.was) > 'paid'",
        "CASE WHEN a.k > 4 THEN a.s ELSE 'new' END < 'shipped'",
    ],
)
def test_conditions(t, where):
    query = f"SELECT a.id, b.id FROM t a JOIN t b ON a.k = b.id WHERE {where}"
    t.check(query).assert_on_workers()


@pytest.mark.parametrize(
    "query, step",
    [
        ("SELECT k, min(s), max(s) FROM t GROUP BY 1", "Aggregate"),
        ("SELECT min(s) FILTER (WHERE id < 0), max(was) FROM t", "Aggregate"),
        ("SELECT k FROM t GROUP BY 1 HAVING max(s) > 'paid'", "Aggregate"),
        ("SELECT concat(s, '!'), count(*) FROM t GROUP BY 1", "Aggregate"),
        ("SELECT id, rank() OVER (PARTITION BY k ORDER BY was DESC) FROM t", "Window"),
        ("SELECT DISTINCT ON (k) k, was FROM t ORDER BY k, was DESC", "Distinct On"),
        ("SELECT id, s FROM t ORDER BY s DESC NULLS LAST, id LIMIT 130", "Top Rows"),
    ],
)
def test_steps_that_order(t, query, step):
    run = t.check(query, ordered="LIMIT" in query)
    assert any(label.endswith(step) for label in run.labels)


def test_a_cached_plan_knows_a_new_label(db):
    t = create(db)
    t.both("PREPARE p AS SELECT count(*), min(s) FROM t WHERE s > 'new'")
    assert t.check("EXECUTE p").rows == [("360", "paid")]
    db.everywhere("ALTER TYPE state ADD VALUE 'held' BEFORE 'paid'")
    t.both("INSERT INTO t VALUES (1000, 0, 'held')")
    assert t.check("EXECUTE p").rows == [("361", "held")]


def test_an_index_serves_a_filter(db):
    t = create(db)
    t.session.execute(
        "INSERT INTO t SELECT i, 0, 'new' FROM generate_series(1000, 60000) i"
    )
    db.workers[0].execute("CREATE INDEX ON t_0 (s); ANALYZE t_0")
    t.session.execute(
        """SELECT postgres_fdw_disconnect_all(); BEGIN;
        CREATE FOREIGN TABLE counts (relname name, seq_scan bigint, idx_scan bigint)
        SERVER w1
        OPTIONS (schema_name 'pg_catalog', table_name 'pg_stat_xact_user_tables')"""
    )
    assert t.session.value("SELECT count(*) FROM t WHERE s >= 'shipped'") == 240
    [(_, whole, indexed)] = t.session.execute(
        "SELECT * FROM counts WHERE relname = 't_0'"
    )
    assert whole == 0 and indexed > 0
