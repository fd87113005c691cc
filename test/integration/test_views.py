"""join_opt.table_statistics, join_opt.stat_joins and the names of waits."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pairs import ROWS, TOTAL, create_pairs, fails, shuffling, wait_until

from harness import ServerOptions, by_range, explain, find_all
from harness.server import free_port

TABLES = """SELECT table_name::text, shards, servers, rows, bytes > 0, skew > 1.5,
    statistics FROM join_opt.table_statistics"""


def counters(session):
    return session.value("SELECT to_json(s) FROM join_opt.stat_joins s")


def is_17(session):
    return int(session.value("SHOW server_version_num")) >= 170000


def test_table_statistics(db):
    session = db.coordinator
    rows = "SELECT generate_series(1, 9000)"
    db.create_sharded("t", "id int", by_range("id", [100]), rows, analyze=False)
    assert session.execute(TABLES) == [("t", 2, 2, None, True, True, "missing")]
    session.execute("SELECT join_opt.analyze('t')")
    assert session.execute(TABLES) == [("t", 2, 2, 9000, True, True, "fresh")]
    db.workers[1].execute("INSERT INTO t_1 SELECT generate_series(100, 30000)")
    assert session.execute(TABLES)[0][-1] == "stale"
    session.execute(f"ALTER SERVER w2 OPTIONS (SET port '{free_port()}')")
    assert session.execute(TABLES) == [("t", 2, 2, None, None, None, "unknown")]

    session.execute("SET ROLE pg_signal_backend")
    assert session.execute(TABLES) == []
    assert session.execute("SELECT * FROM join_opt._shard_sizes('t')") == []


def test_counts_match_explain(db):
    session = create_pairs(db).coordinator
    session.set({"join_opt.runtime_filters": "off"})
    plans = [explain(session, TOTAL)]
    session.set({"join_opt.strategy": "broadcast"})
    plans.append(explain(session, TOTAL))
    session.set({"join_opt.strategy": "auto"})
    plans.append(explain(session, TOTAL.replace("(k)", "(id)")))

    now = counters(session)
    assert [now[f"{s}_joins"] for s in ("broadcast", "shuffle", "colocated")] == [
        1,
        1,
        1,
    ]
    assert (now["runs"], now["switches"], now["spills"]) == (3, 0, 0)
    assert now["rows_moved"] == sum(find_all(plans, "Exchange Rows")) > 3 * ROWS
    assert now["bytes_moved"] == sum(find_all(plans, "Network Bytes"))
    assert now["coordinator_bytes"] == sum(find_all(plans, "Coordinator Bytes"))
    assert now["peak_memory_bytes"] == max(find_all(plans, "Peak Memory Bytes"))
    assert now["largest_broadcast_bytes"] == max(find_all(plans[1], "Exchange Bytes"))

    session.execute("SELECT join_opt.stat_joins_reset()")
    later = counters(session)
    assert not any(value for value in later.values() if not isinstance(value, str))
    assert later["stats_reset"] > now["stats_reset"]


def test_spills_switches_timeouts_and_fallbacks(db):
    for worker in db.workers:
        worker.execute(f"ALTER DATABASE {db.name} SET work_mem = 64")
    session = create_pairs(db).coordinator
    session.execute("SELECT postgres_fdw_disconnect_all()")
    spilled = sum(find_all(explain(session, TOTAL), "Spilled Bytes"))
    session.set({"join_opt.strategy": "auto", "join_opt.broadcast_threshold": "10kB"})
    plan = explain(session, f"{TOTAL} WHERE b.id + 0 = b.id")
    now = counters(session)
    assert now["spills"] >= 1 and now["spilled_bytes"] >= spilled > 0
    assert now["switches"] == len(find_all(plan, "Planned Strategy")) == 1

    for _ in range(2):
        session.execute("SELECT FROM a JOIN b USING (k) FOR UPDATE LIMIT 0")
    assert counters(session)["fallback_reasons"] == {
        "a is read the stock way, as the statement updates, deletes or locks rows": 2
    }

    session.set(
        {"join_opt.strategy": "broadcast", "join_opt.broadcast_timeout": "50ms"}
    )
    with fails("57014", "broadcast_timeout"):
        session.execute(
            "SELECT count(*) FROM a LEFT JOIN (SELECT 1 k FROM pg_sleep(9)) s USING (k)"
        )
    assert counters(session)["timeouts"] == 1


def test_many_reasons(db):
    session = create_pairs(db).coordinator
    for n in range(40):
        session.execute(f"EXPLAIN SELECT FROM a a{n} JOIN b b{n} USING (k) FOR UPDATE")
    now = counters(session)
    assert now["fallbacks"] == sum(now["fallback_reasons"].values()) == 40
    assert len(now["fallback_reasons"]) == 33


@pytest.mark.parametrize("preloaded", [False, True])
def test_scope(make_cluster, preloaded):
    conf = ["shared_preload_libraries = join_opt"] * preloaded
    cluster = make_cluster(2, ServerOptions(conf))
    db = create_pairs(cluster.create_database(connect_workers=True))
    shuffling(db.connect()).execute(TOTAL)
    now = counters(db.coordinator)
    is_shared = preloaded or is_17(db.coordinator)
    assert (now["scope"], now["runs"]) == (
        ("all sessions", 1) if is_shared else ("this session", 0)
    )
    assert counters(cluster.create_database().coordinator)["runs"] == 0


def test_waits_have_names(db):
    session, holder = db.connect(), db.workers[0]
    waits = f"""SELECT wait_event FROM pg_stat_activity
        WHERE wait_event_type = 'Extension'
        AND pid = {session.value("SELECT pg_backend_pid()")}"""
    holder.execute("SELECT pg_advisory_lock(1)")
    wait = (
        "SELECT join_opt._connect('w1'), join_opt._on_server('w1', 'SELECT"
        " pg_advisory_lock(1)')"
    )
    name = "JoinOptSetup" if is_17(holder) else "Extension"
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(session.execute, wait)
        try:
            wait_until(lambda: db.coordinator.execute(waits) == [(name,)])
        finally:
            holder.close()
    running.result()


def test_reasons_are_shown_only_to_their_role(db):
    session, role = create_pairs(db).coordinator, f"onlooker_{db.name}"
    query = "EXPLAIN SELECT FROM a {} JOIN b USING (k) FOR UPDATE"
    session.execute(f"{query.format('secret')}; {query.format('common')}")
    session.execute(f"BEGIN; CREATE ROLE {role}; GRANT ALL ON a, b TO {role}")
    session.execute(f"SET ROLE {role}; {query.format('common')}")
    reasons = counters(session)["fallback_reasons"]
    assert reasons.pop("other reasons") == 2
    assert [("common" in text, count) for text, count in reasons.items()] == [(True, 1)]

    session.execute(f"RESET ROLE; GRANT pg_read_all_stats TO {role}; SET ROLE {role}")
    reasons = counters(session)["fallback_reasons"]
    assert {"secret" in text: count for text, count in reasons.items()} == {
        True: 1,
        False: 2,
    }
    session.execute("ROLLBACK")
