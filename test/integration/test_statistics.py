"""The workers' statistics in the coordinator's planner, and join_opt.analyze()."""

import time

import psycopg2
import pytest

from harness import (
    assert_same_answer,
    by_hash,
    by_range,
    explain,
    find_all,
    join_strategies,
)

ROWS = 24000
COLUMNS = "id int, k int, serial int, status text"
JOIN = "SELECT f.id, d.name FROM fact f JOIN dim d ON f.k = d.serial"

OWN = "(from statistics)"
MISSING = "(from the workers' statistics, as the coordinator has none)"
STALE = "(from the workers, as the coordinator's statistics are stale)"
FILES = "(from the workers' file sizes, as ANALYZE has not run)"
GUESS = "(a guess, as ANALYZE has not run)"


def facts(rows=ROWS):
    status = "CASE WHEN i % 10 = 0 THEN NULL WHEN i % 10 = 1 THEN 'new' ELSE 'old' END"
    return f"SELECT i, i % 600, -i, {status} FROM generate_series(1, {rows}) i"


def dims(rows):
    return f"SELECT i, i, repeat('x', 100) FROM generate_series(1, {rows}) i"


def on_workers(db, sql):
    for worker in db.workers:
        worker.execute(sql)


def create_star(db, dim_rows=60, analyze=False):
    db.create_sharded("fact", COLUMNS, by_hash("id", 6), facts(), analyze=analyze)
    columns = "id int, serial int, name text"
    db.create_sharded("dim", columns, by_hash("id", 3), dims(dim_rows), analyze=analyze)
    db.coordinator.set({"join_opt.broadcast_threshold": "50kB"})


def checked_reason(session, strategy, query=JOIN):
    """Check the rows and the strategy that ran, and return the Reason."""
    assert_same_answer(session, query)
    assert join_strategies(session, query) == [strategy]
    [reason] = find_all(explain(session, query, options=""), "Reason")
    return reason


def estimate(session, query):
    return explain(session, query, options="")["Plan"]["Plan Rows"]


def sqlstate(session, sql):
    with pytest.raises(psycopg2.Error) as caught:
        session.execute(sql)
    assert caught.value.diag.message_hint
    return caught.value.pgcode


def workers_connected(session):
    rows = session.execute("SELECT server_name FROM postgres_fdw_get_connections()")
    return sorted(name for (name,) in rows)


@pytest.fixture(scope="module")
def star(make_module_database):
    """Analyzed on the workers only."""
    db = make_module_database(connect_workers=True)
    create_star(db)
    db.create_sharded(
        "ranged", COLUMNS, by_range("id", [1000, 4000, 12000]), facts(), analyze=False
    )
    on_workers(db, "ANALYZE")
    return db


def test_missing_statistics_come_from_the_workers(star):
    reason = checked_reason(star.coordinator, "Broadcast")
    assert f"is {60 * (4 + 101)} bytes {MISSING}" in reason


@pytest.mark.parametrize("table", ["fact", "ranged"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT DISTINCT id FROM {}",
        "SELECT DISTINCT serial FROM {}",
        "SELECT DISTINCT k FROM {}",
        "SELECT DISTINCT id FROM {} WHERE status = 'new'",
        "SELECT DISTINCT id FROM {} WHERE status IS NULL",
        "SELECT DISTINCT id FROM {} WHERE id BETWEEN 3000 AND 5000",
        "SELECT DISTINCT id FROM {} WHERE serial > -2000",
        "SELECT 1 FROM {} f JOIN dim d ON f.k = d.serial",
        "SELECT 1 FROM {} a JOIN fact b ON a.serial = b.serial",
        "SELECT 1 FROM {} a JOIN fact b ON a.k = b.k WHERE a.id < 200",
    ],
)
def test_estimates_are_close(star, table, query):
    query = query.format(table)
    actual = len(assert_same_answer(star.coordinator, query).rows)
    assert estimate(star.coordinator, query) == pytest.approx(actual, rel=0.2)


def test_workers_are_asked_only_when_it_helps(star):
    session = star.connect()
    explain(session, "SELECT * FROM fact", options="")
    explain(session, "SELECT FROM fact, dim WHERE k = dim.id FOR UPDATE", options="")
    with session.settings({"join_opt.enabled": "off"}):
        explain(session, JOIN, options="")
    assert workers_connected(session) == []

    assert estimate(session, "SELECT DISTINCT id FROM ranged WHERE id < 1000") > 900
    assert workers_connected(session) == ["w1"]


def test_never_analyzed_anywhere(db):
    create_star(db)
    assert FILES in checked_reason(db.coordinator, "Broadcast")

    for shard in range(6):
        db.workers[shard % 3].execute(f"CREATE UNIQUE INDEX ON fact_{shard} (serial)")
    query = "SELECT 1 FROM fact a JOIN fact b USING (serial)"
    assert estimate(db.connect(), query) == pytest.approx(ROWS, rel=0.5)


def test_table_that_grew(db):
    create_star(db, dim_rows=30, analyze=True)
    assert OWN in checked_reason(db.coordinator, "Broadcast")
    db.coordinator.execute(f"INSERT INTO dim {dims(30000)} OFFSET 30")
    on_workers(db, "ANALYZE")
    session = db.connect()
    session.set({"join_opt.broadcast_threshold": "50kB"})
    assert STALE in checked_reason(session, "Shuffle")


def test_table_that_shrank(db):
    create_star(db, dim_rows=30000, analyze=True)
    assert STALE not in checked_reason(db.coordinator, "Shuffle")
    db.coordinator.execute("DELETE FROM dim WHERE id > 30")
    on_workers(db, "VACUUM ANALYZE")
    assert STALE in checked_reason(db.connect(), "Broadcast")


def test_cache_ends_with_ddl_and_with_time(db):
    db.create_foreign("t", COLUMNS, facts(1000), analyze=False)
    query = "SELECT DISTINCT id FROM t"

    def resize(rows):
        db.workers[0].execute(f"TRUNCATE t; INSERT INTO t {facts(rows)}; ANALYZE t")

    resize(1000)
    assert estimate(db.coordinator, query) == 1000
    resize(2000)
    assert estimate(db.coordinator, query) == 1000
    for rows, change in [
        (3000, "ALTER FOREIGN TABLE t OPTIONS (table_name 't')"),
        (4000, "ALTER SERVER w1 OPTIONS (fetch_size '50')"),
        (5000, "ANALYZE t"),
    ]:
        resize(rows)
        db.coordinator.execute(change)
        assert estimate(db.coordinator, query) == rows

    resize(20000)
    deadline = time.monotonic() + 120
    while estimate(db.coordinator, query) != 20000:
        assert time.monotonic() < deadline, "the cache never expired"
        time.sleep(0.5)


def test_odd_shards_leave_the_remote_transaction_alive(db):
    db.create_foreign("t", COLUMNS, facts(3000), analyze=False)
    db.workers[0].execute(
        f"""CREATE VIEW a_view AS TABLE t;
        CREATE TABLE "Split" ({COLUMNS}) PARTITION BY HASH (id);
        CREATE TABLE p0 PARTITION OF "Split" FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE p1 PARTITION OF "Split" FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO "Split" TABLE t; CREATE TABLE locked AS TABLE t; ANALYZE"""
    )
    session = db.coordinator
    for name in ("a_view", '"Split"', "locked", "absent"):
        session.execute(f"CREATE FOREIGN TABLE {name} ({COLUMNS}) SERVER w1")
    db.workers[0].execute("BEGIN; LOCK locked")
    session.execute("BEGIN; INSERT INTO t VALUES (0)")
    assert estimate(session, 'SELECT DISTINCT id FROM "Split"') == 3000
    assert estimate(session, "SELECT DISTINCT id FROM locked") == 3000
    assert estimate(session, "SELECT DISTINCT id FROM absent") == 200
    db.workers[0].execute("ROLLBACK")

    db.create_foreign("other", COLUMNS, [], worker=1, analyze=False)
    session.execute("INSERT INTO other VALUES (1, 1)")
    session.set({"join_opt.strategy": "shuffle"})
    query = "SELECT v.id FROM a_view v JOIN other USING (k)"
    assert GUESS in checked_reason(session, "Shuffle", query)
    session.execute("COMMIT")
    assert db.workers[0].value("SELECT count(*) FROM t") == 3001


def test_values_that_do_not_fit_the_declared_type(db):
    db.workers[0].execute(
        """CREATE TABLE t AS SELECT 'word' || i % 50 AS remote, i::text AS digits,
        ARRAY[i % 4] AS list, to_json(i) AS doc FROM generate_series(1, 5000) i;
        ANALYZE t"""
    )
    db.coordinator.execute(
        """CREATE FOREIGN TABLE t (gone int, n int OPTIONS (column_name 'remote'),
        digits int, list int[], doc json, absent date) SERVER w1;
        ALTER TABLE t DROP gone"""
    )
    query = "SELECT row_number() OVER (), doc, absent FROM t WHERE "
    assert estimate(db.coordinator, query + "n = 3") == 100
    assert estimate(db.coordinator, query + "list = '{1}'") == 1250
    assert 1000 < estimate(db.coordinator, query + "digits < 2500") < 4000
    db.coordinator.execute("SELECT join_opt.analyze('t')")
    assert db.coordinator.execute(
        "SELECT n_distinct, most_common_vals FROM pg_stats WHERE attname = 'n'"
    ) == [(50, None)]


@pytest.fixture
def reader(db):
    """The name of a role that exists on every server."""
    name = f"reader_{db.name}"
    db.everywhere(f"CREATE ROLE {name} LOGIN PASSWORD 'secret'")
    yield name
    db.coordinator.execute("RESET ROLE")
    db.everywhere(f"DROP OWNED BY {name}; DROP ROLE {name}")


def test_privileges(db, reader):
    db.create_foreign("t", COLUMNS, facts(3000), analyze=False)
    on_workers(db, "ANALYZE")
    query = "SELECT DISTINCT id FROM t"
    assert estimate(db.coordinator, query) == 3000

    def estimate_after(sql):
        db.coordinator.execute(f"RESET ROLE; {sql}; SET ROLE {reader}")
        return estimate(db.coordinator, query)

    assert estimate_after(f"GRANT SELECT ON t TO {reader}") == 200
    mapping = f"USER MAPPING FOR {reader} SERVER w1 OPTIONS"
    options = f"(user '{reader}', password 'secret')"
    assert estimate_after(f"CREATE {mapping} {options}") == 200
    db.workers[0].execute(f"GRANT SELECT (id) ON t TO {reader}")
    assert estimate_after(f"ALTER {mapping} (SET user '{reader}')") == 3000
    assert estimate(db.coordinator, "SELECT DISTINCT k FROM t") == 200

    assert sqlstate(db.coordinator, "SELECT join_opt.analyze('t')") == "42501"
    db.coordinator.execute(f"RESET ROLE; ALTER TABLE t OWNER TO {reader}")
    assert sqlstate(db.coordinator, "SELECT join_opt.analyze('t')") == "42501"
    db.workers[0].execute(f"ALTER TABLE t OWNER TO {reader}")
    db.coordinator.execute(f"SET ROLE {reader}; SELECT join_opt.analyze('t')")
    assert estimate(db.coordinator, "SELECT * FROM t") == 3000


def test_use_remote_estimate_is_left_alone(db):
    create_star(db)
    on_workers(db, "ANALYZE")
    for server in ("w1", "w2", "w3"):
        db.coordinator.execute(
            f"ALTER SERVER {server} OPTIONS (use_remote_estimate 'true')"
        )
    assert "(from use_remote_estimate)" in checked_reason(db.coordinator, "Broadcast")


def test_analyze_stores_statistics(db):
    create_star(db)
    session = db.coordinator
    session.execute("SELECT join_opt.analyze('fact'), join_opt.analyze('dim')")
    session.execute("SELECT join_opt.analyze('fact')")
    assert OWN in checked_reason(session, "Broadcast")
    assert (
        session.value("SELECT reltuples FROM pg_class WHERE relname = 'fact'") == ROWS
    )
    assert session.execute(
        "SELECT attname, n_distinct, round(null_frac::numeric, 2)::float FROM pg_stats"
        " WHERE tablename = 'fact' AND inherited ORDER BY 1"
    ) == [("id", -1, 0), ("k", 600, 0), ("serial", -1, 0), ("status", 2, 0.1)]

    session.set({"join_opt.enabled": "off"})
    for condition, rows in [("status = 'new'", 2400), ("serial > -6000", 6000)]:
        query = f"SELECT * FROM fact WHERE {condition}"
        assert estimate(session, query) == pytest.approx(rows, rel=0.05)


def test_analyze_mixed_partitions(db):
    db.create_sharded("inner_t", COLUMNS, by_hash("k", 3), facts(999), analyze=False)
    db.create_local("here", COLUMNS, facts(3000) + " OFFSET 999", analyze=False)
    db.coordinator.execute(
        f"""CREATE TABLE t ({COLUMNS}) PARTITION BY RANGE (id);
        ALTER TABLE t ATTACH PARTITION inner_t FOR VALUES FROM (0) TO (1000);
        ALTER TABLE t ATTACH PARTITION here FOR VALUES FROM (1000) TO (9999);
        SELECT join_opt.analyze('t')"""
    )
    assert db.coordinator.execute(
        "SELECT relname, reltuples, n_distinct FROM pg_class, pg_stats"
        " WHERE relname = tablename AND attname = 'id' AND inherited ORDER BY 1"
    ) == [("inner_t", 999, -1), ("t", 3000, -1)]


def test_analyze_refuses_bad_input(db):
    db.create_local("here", "id int")
    db.workers[0].execute("CREATE VIEW a_view AS SELECT 1 AS id")
    db.workers[1].execute("DROP EXTENSION join_opt")
    session = db.coordinator
    session.execute(
        """CREATE FOREIGN TABLE a_view (id int) SERVER w1;
        CREATE FOREIGN TABLE absent (id int) SERVER w1;
        CREATE FOREIGN TABLE bare (id int) SERVER w2"""
    )
    for argument, expected in [
        ("NULL", "22004"),
        ("1", "42P01"),
        ("'here'", "42809"),
        ("'pg_class_oid_index'", "42809"),
        ("'bare'", "55000"),
    ]:
        assert sqlstate(session, f"SELECT join_opt.analyze({argument})") == expected
    with pytest.raises(psycopg2.errors.UndefinedTable):
        session.execute("SELECT join_opt.analyze('absent')")
    session.execute("SELECT join_opt.analyze('a_view')")
    assert 'skipping "a_view"' in session.take_notices()[-1]


def test_a_thousand_shards(db):
    statements = ["CREATE TABLE t (id int, k int) PARTITION BY RANGE (id)"]
    for i in range(1000):
        rows = f"SELECT id, id % 7 k FROM generate_series({i * 50}, {i * 50 + 49}) id"
        db.workers[i % 3].execute(f"CREATE TABLE t_{i} AS {rows}; ANALYZE t_{i}")
        statements.append(
            f"CREATE FOREIGN TABLE t_{i} PARTITION OF t FOR VALUES"
            f" FROM ({i * 50}) TO ({i * 50 + 50}) SERVER w{i % 3 + 1}"
        )
    db.coordinator.execute(";".join(statements))
    query = "SELECT a.id FROM t a JOIN t b ON a.k = b.id"
    assert estimate(db.coordinator, query) == pytest.approx(50000, rel=0.1)
    assert estimate(db.coordinator, "SELECT DISTINCT k FROM t") == 7
    assert MISSING in checked_reason(db.coordinator, "Shuffle", query)
