"""The column cache gives what the heap gives, whatever happens to the table."""

import random
import shutil
import threading

import pytest

from harness import assert_same_answer, by_hash, explain, find_all, running_cluster
from harness.server import ServerOptions
from test_neighbours import standby_of

# Two and a half segments of 512 pages, for the price of few rows.
ROWS = 9000
SPARSE = "fillfactor = 10, autovacuum_enabled = off"

COLUMNS = {
    "id int": "g",
    "k int": "g % 50",
    "same int": "7",
    "nothing text": "NULL",
    "small smallint": "nullif(g % 257, 3) - 100",
    "wide bigint": """CASE g % 9 WHEN 0 THEN NULL WHEN 1 THEN -9223372036854775808
        WHEN 2 THEN 9223372036854775807 WHEN 3 THEN -9223372036854775807
        ELSE g::bigint * 1000003 * g END""",
    "day date": """CASE g WHEN 5 THEN '-infinity' WHEN 8999 THEN 'infinity'
        ELSE date '2020-01-01' + nullif(g / 10, 77) END""",
    "price numeric(9,2)": """CASE g WHEN 4444 THEN 'NaN'
        ELSE nullif(g % 700, 1) / 8.0 END""",
    "ratio float8": "CASE WHEN g % 5 = 0 THEN '-0' ELSE g / -7.0::float8 END",
    "label text": "nullif('L' || g % 11, 'L4')",
}

# So many different values that they get no dictionary, some of them toasted.
DENSE_COLUMNS = {
    "id int": "g",
    "k int": "g % 50",
    "u uuid": "md5(g::text)::uuid",
    "span interval": "nullif(g, 9) * interval '1 day 1 s'",
    "loose numeric": "round(g / 3.0, g % 4)",
    "note text": """CASE g % 500 WHEN 0 THEN NULL WHEN 1 THEN repeat(g::text, 3000)
        WHEN 2 THEN (SELECT string_agg(md5(g || ':' || i), '')
                     FROM generate_series(1, 200) i)
        WHEN 3 THEN repeat('x', 200) || g ELSE g::text END""",
}

ALL = "SELECT t.*, d.name FROM t JOIN d USING (k)"
TOTAL = "SELECT count(*), sum(id), sum(small), min(label) FROM t JOIN d USING (k)"


def create_table(db, columns, rows, storage):
    db.create_sharded("t", ", ".join(columns), by_hash("id", 1))
    db.workers[0].execute(
        f"""ALTER TABLE t_0 SET ({storage});
        INSERT INTO t_0 SELECT {", ".join(columns.values())}
        FROM generate_series(1, {rows}) g"""
    )
    vacuum(db)
    db.coordinator.execute("ANALYZE t")
    db.create_local(
        "d", "k int, name text", "SELECT g, 'n' || g FROM generate_series(0, 49) g"
    )
    db.coordinator.set({"join_opt.strategy": "broadcast"})
    return db


def vacuum(db):
    db.workers[0].execute("VACUUM (ANALYZE, INDEX_CLEANUP on) t_0")


def cached_rows(session, query=TOTAL):
    """Check the answer, and return how many rows came from the cache."""
    assert_same_answer(session, query)
    plan = explain(session, query)
    assert find_all(plan, "Join Strategy")
    return sum(find_all(plan, "Cached Rows"))


def warm(db, query=TOTAL):
    db.coordinator.execute(query)
    return cached_rows(db.coordinator, query)


def folder(server):
    return server.directory / "data/base/pgsql_tmp/pgsql_tmp_columns"


def images(server):
    return sorted(folder(server).glob("*/*.*"))


@pytest.fixture(scope="module")
def own_cluster(installation):
    """Nothing else runs here, since any snapshot keeps pages from being all-visible."""
    options = ServerOptions(conf=["autovacuum = off", "synchronous_commit = on"])
    with running_cluster(installation, 1, options) as cluster:
        yield cluster


@pytest.fixture
def empty(own_cluster):
    db = own_cluster.create_database(connect_workers=True)
    db.workers[0].execute("LOAD 'join_opt'")
    yield db
    db.close()
    own_cluster.drop_database(db.name)
    shutil.rmtree(folder(own_cluster.workers[0]), ignore_errors=True)


@pytest.fixture
def table(empty):
    return create_table(empty, COLUMNS, ROWS, SPARSE)


def test_the_second_statement_fills_it(table):
    session = table.coordinator
    counts = [sum(find_all(explain(session, ALL), "Cached Rows")) for _ in range(2)]
    assert counts == [0, ROWS]
    assert cached_rows(session, ALL) == ROWS
    [(worker, name, size, share, hits)] = session.execute(
        "TABLE join_opt.column_cache_usage"
    )
    assert (worker, name, share, hits) == ("w1", "t", 1, 3 * ROWS)
    assert (
        size >= sum(file.stat().st_size for file in images(table.worker_servers[0])) > 0
    )

    with session.settings({"join_opt.column_cache": "off"}):
        assert cached_rows(session) == 0
    session.execute("SELECT join_opt.clear_column_cache()")
    assert not images(table.worker_servers[0])


def test_values_without_a_dictionary(empty):
    db = create_table(empty, DENSE_COLUMNS, 6000, "fillfactor = 100")
    assert warm(db, ALL) == 6000
    db.coordinator.execute("ALTER TABLE t ADD added text")
    db.workers[0].execute(
        """ALTER TABLE t_0 ADD added text DEFAULT repeat('old', 20);
        INSERT INTO t_0 (id, k, added) SELECT g, 1, g FROM generate_series(1, 5000) g"""
    )
    vacuum(db)
    assert warm(db, ALL + " WHERE note IS NULL OR note LIKE '%1'") == 11000


def test_conditions(table):
    rng = random.Random(1)
    constants = {
        "id": ["0", "1", "4000", "9000", "9001", "4000.5", "5000000000"],
        "same": ["6", "7", "8"],
        "small": ["-100", "-97", "156", "157", "70000", "0::bigint"],
        "wide": ["0", "9223372036854775807", "-9223372036854775807"],
        "day": ["'2021-01-01'", "'infinity'", "timestamp '2020-12-01 12:00'"]
        + ["timestamptz '2020-03-29 00:00+02'", "'-infinity'"],
        "price": ["0", "10.125", "10.13", "87.38", "'NaN'", "1e30", "-1"],
        "ratio": ["0", "-100"],
        "label": ["'L1'", "'L4'"],
    }
    others = ["small IS NULL", "label LIKE '%1%'", "k IN (1, 2, 40)", "id % 3 = k"]
    others += ["(k <> 0 AND 100 / k > 7)", "coalesce(price, 1) < 2", "nothing IS NULL"]

    def comparison():
        column = rng.choice(list(constants))
        operands = rng.sample([column, rng.choice(constants[column])], 2)
        return rng.choice(["<", "<=", "=", ">=", ">", "<>"]).join(
            f" {operand} " for operand in operands
        )

    warm(table, ALL)
    for _ in range(50):
        conditions = [comparison() for _ in range(rng.randint(1, 2))]
        conditions += rng.sample(others, rng.randint(0, 1))
        query = f"{TOTAL} WHERE {' AND '.join(conditions)}"
        assert_same_answer(table.coordinator, query)
        plan = explain(table.coordinator, query)
        # PostgreSQL drops the whole join where the conditions contradict each other.
        assert find_all(plan, "Join Strategy") or find_all(plan, "One-Time Filter") == [
            "false"
        ], query
    assert cached_rows(table.coordinator, f"{TOTAL} WHERE id > 8000") == ROWS


@pytest.mark.parametrize("cache", ["on", "off"])
def test_keys_of_a_join_filter_the_scan(table, cache):
    table.create_local(
        "few", "v bigint", [(v,) for v in (3, 3, 8000, 1000003 * 16, -(2**63), None)]
    )
    table.coordinator.set({"join_opt.column_cache": cache})
    warm(table, ALL)
    for column in "id", "small", "wide":
        for query in (
            f"SELECT t.id, v FROM t JOIN d USING (k) JOIN few ON {column} = v",
            f"SELECT t.id, v FROM t RIGHT JOIN few ON {column} = v",
            f"SELECT count(*), count(v) FROM t LEFT JOIN few ON {column} = v",
            f"SELECT id FROM t WHERE {column} IN (SELECT v FROM few WHERE v > 0)",
        ):
            assert cached_rows(table.coordinator, query) == ROWS * (cache == "on")


def test_writes_by_a_session_without_the_library(table):
    plain = table.connect(table.worker_servers[0])
    assert warm(table) == ROWS

    plain.execute("UPDATE t_0 SET small = small + 1 WHERE id % 400 = 0")
    plain.execute("DELETE FROM t_0 WHERE id = 77")
    few_changed = cached_rows(table.coordinator)
    assert ROWS * 0.9 < few_changed < ROWS - 22

    # The pages are all-visible again, and only their own LSNs give them away.
    vacuum(table)
    assert cached_rows(table.coordinator) == few_changed

    plain.execute("UPDATE t_0 SET label = 'A' WHERE id % 10 = 0")
    vacuum(table)
    assert cached_rows(table.coordinator) == ROWS - 1


def test_a_table_that_shrinks_and_grows(table):
    warm(table)
    table.workers[0].execute("DELETE FROM t_0 WHERE id > 8900")
    vacuum(table)
    table.workers[0].execute(
        "INSERT INTO t_0 (id, k, small) SELECT -g, 1, 1 FROM generate_series(1, 500) g"
    )
    vacuum(table)
    assert cached_rows(table.coordinator) >= 8800


@pytest.mark.parametrize(
    "change",
    [
        "VACUUM FULL t_0",
        "ALTER TABLE t_0 ALTER small TYPE smallint USING small + 1",
        "TRUNCATE t_0; INSERT INTO t_0 SELECT g, 2 FROM generate_series(1, 9000) g",
        "ALTER TABLE t_0 DROP small, ADD small smallint DEFAULT 5",
    ],
)
def test_rewrites(table, change):
    warm(table)
    table.workers[0].execute(change)
    cached_rows(table.coordinator)
    vacuum(table)
    assert warm(table) == ROWS


def test_a_column_whose_addition_was_rolled_back(empty):
    db = create_table(empty, DENSE_COLUMNS, 3000, "fillfactor = 100")
    db.coordinator.execute("ALTER TABLE t ADD added int")
    db.workers[0].execute(
        """CREATE FUNCTION add(n int) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
            EXECUTE 'ALTER TABLE public.t_0 ADD added int DEFAULT ' || n;
            RETURN true; END $$;
        CREATE VIEW add_1 AS SELECT add(1); CREATE VIEW add_2 AS SELECT add(2)"""
    )
    query = "SELECT sum(added) FROM t JOIN d USING (k)"
    for default in 1, 2:
        db.coordinator.execute(
            f"""BEGIN; CREATE FOREIGN TABLE add_{default} (add bool) SERVER w1;
            TABLE add_{default}"""
        )
        assert warm(db, query) == 3000
        assert db.coordinator.value(query) == 3000 * default
        db.coordinator.execute("ROLLBACK")


def test_snapshots(table):
    old = table.connect()
    old.set({"join_opt.strategy": "broadcast"})
    warm(table)
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    before = old.execute(TOTAL)

    table.workers[0].execute("UPDATE t_0 SET small = 1 WHERE id % 20 = 0")
    vacuum(table)
    assert 0 < warm(table) < ROWS
    assert old.execute(TOTAL) == before != table.coordinator.execute(TOTAL)

    old.execute("DELETE FROM t WHERE id = 11")
    assert cached_rows(old) > 0 and old.execute(TOTAL)[0][0] == ROWS - 1
    old.execute("ROLLBACK; BEGIN ISOLATION LEVEL SERIALIZABLE")
    assert cached_rows(old) == 0


def test_an_unlogged_table_is_read_from_the_heap(table):
    table.workers[0].execute("ALTER TABLE t_0 SET UNLOGGED")
    vacuum(table)
    assert warm(table) == 0


def test_row_security_on_the_worker(table):
    warm(table)
    table.workers[0].execute(
        """CREATE ROLE tenant LOGIN PASSWORD 'x'; GRANT SELECT ON t_0 TO tenant;
        ALTER TABLE t_0 ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON t_0 USING (k = 3)"""
    )
    table.coordinator.execute(
        """ALTER USER MAPPING FOR CURRENT_USER SERVER w1
        OPTIONS (SET user 'tenant', ADD password 'x')"""
    )
    assert warm(table) == ROWS
    assert table.coordinator.execute(TOTAL)[0][0] == ROWS / 50


def test_concurrent_writes_and_vacuums(table):
    """Each write keeps the sum, so any stale or doubled page shows."""
    query = "SELECT count(*), sum(same) FROM t JOIN d USING (k)"
    writer = table.connect(table.worker_servers[0])
    table.workers[0].execute(
        f"""ALTER DATABASE {table.name} SET parallel_setup_cost = 0;
        ALTER DATABASE {table.name} SET parallel_tuple_cost = 0;
        ALTER DATABASE {table.name} SET min_parallel_table_scan_size = 0"""
    )
    reader = table.connect()
    reader.set({"join_opt.strategy": "broadcast"})

    def write():
        rng = random.Random(1)
        for _ in range(40):
            a, b = rng.sample(range(1, ROWS - 100), 2)
            writer.execute(
                f"""UPDATE t_0 SET same = same + 1 WHERE id BETWEEN {a} AND {a + 99};
                UPDATE t_0 SET same = same - 1 WHERE id BETWEEN {b} AND {b + 99}"""
            )
            writer.execute("VACUUM (INDEX_CLEANUP on) t_0")

    thread = threading.Thread(target=write)
    thread.start()
    answers = set(reader.execute(query))
    while thread.is_alive():
        answers.update(reader.execute(query))
    assert answers == {(ROWS, 7 * ROWS)}
    assert cached_rows(reader, query) > 0


def test_a_standby(table):
    primary = table.workers[0]
    with standby_of(table.worker_servers[0]) as server, server.connect(
        table.name
    ) as standby:
        table.coordinator.execute(f"ALTER SERVER w1 OPTIONS (SET port '{server.port}')")
        assert warm(table) == ROWS
        for change in (
            "DELETE FROM t_0 WHERE id % 900 = 0",
            "VACUUM (INDEX_CLEANUP on) t_0",
        ):
            primary.execute(change)
            primary.execute("CHECKPOINT")
            lsn = primary.value("SELECT pg_current_wal_flush_lsn()")
            while standby.value("SELECT pg_last_wal_replay_lsn() < %s", [lsn]):
                standby.execute("SELECT pg_sleep(0.01)")
            assert 0 < cached_rows(table.coordinator) < ROWS - 10
            assert table.coordinator.execute(TOTAL)[0][0] == ROWS - 10


@pytest.mark.parametrize(
    "drop",
    [
        "DROP TABLE t_0",
        "DROP SCHEMA public CASCADE",
        "ALTER TABLE t_0 DROP label",
        "DROP EXTENSION join_opt",
    ],
)
def test_dropped_data_does_not_linger(empty, drop):
    warm(create_table(empty, COLUMNS, 300, SPARSE))
    worker = empty.worker_servers[0]
    assert images(worker)
    empty.connect(worker).execute(drop)
    assert not images(worker)


def test_files_may_vanish_or_be_cut(table):
    warm(table)
    first, second, *_ = images(table.worker_servers[0])
    first.unlink()
    second.write_bytes(second.read_bytes()[:-1])
    assert cached_rows(table.coordinator) == ROWS
    shutil.rmtree(folder(table.worker_servers[0]))
    assert warm(table) == ROWS


def test_it_keeps_to_its_size(empty):
    """An image takes 8 kB here, and is made only with room for all of its pages."""
    db = create_table(empty, COLUMNS, 100, SPARSE)
    db.workers[0].execute("INSERT INTO t_0 SELECT * FROM t_0")
    vacuum(db)
    pages = db.workers[0].value("SELECT pg_relation_size('t_0') / 1024")
    worker = db.worker_servers[0]

    def limit(kilobytes):
        db.workers[0].execute(
            f"ALTER SYSTEM SET join_opt.column_cache_size = {kilobytes}"
        )
        db.workers[0].execute("SELECT pg_reload_conf()")
        while db.workers[0].value(
            "SELECT setting FROM pg_settings WHERE name = 'join_opt.column_cache_size'"
        ) != str(kilobytes):
            pass

    def columns():
        return {file.stem for file in images(worker)}

    try:
        limit(pages + 20)
        first = "SELECT sum(id), sum(same), sum(small) FROM t JOIN d USING (k)"
        second = "SELECT max(wide), max(day), max(price) FROM t JOIN d USING (k)"

        # Two reports that take turns do not push each other out.
        for _ in range(3):
            db.coordinator.execute(first)
            db.coordinator.execute(second)
        assert columns() == {"0", "1", "2", "4"}
        assert warm(db, second) == 200
        assert {"1", "5", "6", "7"} < columns() < {"0", "1", "2", "4", "5", "6", "7"}

        limit(0)
        assert warm(db, second) == 0 and not columns()
    finally:
        limit(2 * 1024 * 1024)
