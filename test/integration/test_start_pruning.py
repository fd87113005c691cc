"""Parameters and stable expressions prune shards, and spare their workers."""

import pytest
from twins import Twins

from harness import by_hash, explain, fetch_answer, find_all

ROWS = "SELECT i % 30, i, 'n' || i % 7 FROM generate_series(1, 3000) i"
QUERIES = [
    "SELECT count(*) FROM t WHERE tenant = {}",
    "SELECT id FROM t WHERE tenant = {} AND name ILIKE 'N1' ORDER BY name, id LIMIT 9",
    "SELECT name, count(DISTINCT id), array_agg(id ORDER BY id) FROM t"
    " WHERE tenant = {} GROUP BY 1",
    "SELECT a.id, b.id, l.x FROM t a JOIN t b USING (name) JOIN l ON l.x = b.id"
    " WHERE a.tenant = {0} AND b.tenant = {0}",
    "SELECT l.x, to_char(now() + id * interval '1 day', 'D'), count(*) FROM l"
    " LEFT JOIN t ON t.id = l.x AND tenant = {} GROUP BY 1, 2",
]


def create(db):
    twins = Twins(db)
    twins.create("t", "tenant int, id int, name text", by_hash("tenant", 6), ROWS)
    twins.create("l", "x int", None, "SELECT generate_series(1, 100)")
    return twins


@pytest.mark.parametrize("strategy", ["auto", "broadcast", "shuffle"])
def test_a_generic_plan_reads_one_shard(db, strategy):
    t = create(db)
    t.both("SET plan_cache_mode = force_generic_plan")
    t.session.set({"join_opt.strategy": strategy})
    for query in QUERIES:
        t.both(f"DEALLOCATE ALL; PREPARE p(int) AS {query.format('$1')}")
        for tenant in "NULL", 1, 2, 3:
            run = t.check(f"EXECUTE p({tenant})")
        if strategy != "auto":
            assert set(run.all("Shards")) == {1} and 5 in run.all("Shards Pruned")


def test_a_worker_that_is_pruned_may_be_down(make_cluster):
    cluster = make_cluster(3)
    db = cluster.create_database(connect_workers=True)
    t = create(db)
    tenant = db.workers[2].value("SELECT min(tenant) FROM t_2")
    for server in cluster.workers[:2]:
        server.stop()

    for strategy in "auto", "shuffle":
        for query in QUERIES:
            expected = fetch_answer(t.oracle, query.format(tenant)).rows
            with db.connect() as session:
                session.set({"join_opt.strategy": strategy, "app.tenant": tenant})
                session.execute(f"PREPARE p(int) AS {query.format('$1')}")
                session.set({"plan_cache_mode": "force_generic_plan"})
                stable = query.format("current_setting('app.tenant')::int")
                for statement in f"EXECUTE p({tenant})", stable:
                    rows = fetch_answer(session, statement).rows
                    assert sorted(rows, key=str) == sorted(expected, key=str)
                assert strategy == "auto" or find_all(explain(session, stable), "Step")


def test_a_worker_that_was_presumed_wrongly(db):
    t = create(db)
    db.workers[2].execute("DROP EXTENSION join_opt")
    t.session.execute("SELECT postgres_fdw_disconnect_all()")
    with db.connect() as session:
        session.set({"join_opt.strategy": "shuffle"})
        for tenant in range(6):
            session.set({"app.tenant": tenant})
            for query in QUERIES:
                stable = query.format("current_setting('app.tenant')::int")
                assert sorted(session.execute(stable), key=str) == sorted(
                    t.oracle.execute(query.format(tenant)), key=str
                )
