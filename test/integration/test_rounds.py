"""The workers' transactions open at once, and a plan follows a worker that changes."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness import by_hash, explain, find_all
from pairs import assert_nothing_left, fails, is_distributed, shuffling, wait_until

ROWS = "SELECT n, n * 7 % 60 + 1 FROM generate_series(1, 60) n"
JOIN = "a FULL JOIN b USING (k)"  # this needs a shuffle, and so the extension
COUNT = f"SELECT count(*) FROM {JOIN}"
INSERT = "INSERT INTO a SELECT -n, 0 FROM generate_series(1, 30) n"
BACKEND = """SELECT pid, state, query FROM pg_stat_activity
    WHERE application_name = 'postgres_fdw' AND datname = current_database()
    ORDER BY backend_start DESC LIMIT 1"""


@pytest.fixture(scope="module")
def tables(make_module_database):
    db = make_module_database(connect_workers=True)
    for table in "ab":
        db.create_sharded(table, "id int, k int", by_hash("id", 3), ROWS)
    return db


@pytest.fixture
def session(tables):
    """It has its connections, and a cached plan."""
    with shuffling(tables.connect()) as session:
        session.execute(f"PREPARE total AS {COUNT}")
        assert session.value("EXECUTE total") == 60
        assert is_distributed(session, "EXECUTE total")
        yield session


def backend(worker):
    return worker.execute(BACKEND)[0]


@contextmanager
def frozen(worker):
    pid = backend(worker)[0]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def wait_for_opening(workers, ending):
    def is_open(worker):
        _, state, query = backend(worker)
        return state == "idle in transaction" and query.endswith(ending)

    wait_until(lambda: all(map(is_open, workers)))


OPENINGS = {
    "transaction": ("BEGIN ISOLATION LEVEL SERIALIZABLE", "SERIALIZABLE;"),
    "both": ("BEGIN; SAVEPOINT a", "REPEATABLE READ;SAVEPOINT s2;"),
    "savepoints": (f"BEGIN; {COUNT}; SAVEPOINT a; SAVEPOINT b", "SAVEPOINT s3;"),
}


@pytest.mark.parametrize("query", [COUNT, "EXECUTE total"], ids=["new", "cached"])
@pytest.mark.parametrize("opening", OPENINGS)
@pytest.mark.parametrize("slow", [0, 2])
def test_no_worker_waits_for_another_to_open(tables, session, slow, opening, query):
    start, ending = OPENINGS[opening]
    others = [w for w in tables.workers if w is not tables.workers[slow]]
    session.execute(start)
    with ThreadPoolExecutor(1) as pool, frozen(tables.workers[slow]):
        running = pool.submit(session.value, query)
        wait_for_opening(others, ending)
    assert running.result() == 60
    session.execute("COMMIT")
    assert_nothing_left(tables)


def test_one_message_precedes_the_stages(tables):
    worker, server = tables.workers[0], tables.worker_servers[0]
    worker.execute(f"ALTER DATABASE {tables.name} SET log_statement = 'all'")
    try:
        with shuffling(tables.connect()) as session:
            session.execute(f"PREPARE total AS {COUNT}; EXECUTE total")
            start = len(server.log())
            session.execute("EXECUTE total")
            log = server.log()[start:]
    finally:
        worker.execute(f"ALTER DATABASE {tables.name} RESET log_statement")
    first, *stages, last = re.findall(r"LOG:  (?:statement|execute \S+): (.*)", log)
    assert "START TRANSACTION" in first and last == "COMMIT TRANSACTION"
    assert stages and all("join_opt.answer(request)" in stage for stage in stages)


def test_postgres_fdw_ends_what_was_opened_for_it(tables, session):
    session.execute(f"BEGIN; SAVEPOINT a; EXECUTE total; {INSERT}; SAVEPOINT b")
    session.execute(f"EXECUTE total; {INSERT}; ROLLBACK TO b")
    assert session.value("EXECUTE total") == 90
    session.execute("ROLLBACK TO a")
    assert session.value("EXECUTE total") == 60
    session.execute(f"{INSERT}; COMMIT")
    assert tables.coordinator.value(COUNT) == 90
    session.execute("BEGIN; EXECUTE total; DELETE FROM a; ROLLBACK")
    session.execute("BEGIN; EXECUTE total; DELETE FROM a WHERE id < 0; COMMIT")
    assert tables.coordinator.value(COUNT) == 60

    # Here no connection is borrowed after the opening.
    session.execute(f"EXPLAIN {COUNT}")
    assert_nothing_left(tables)


def test_cancel_while_opening(tables, session):
    with ThreadPoolExecutor(1) as pool, frozen(tables.workers[1]):
        running = pool.submit(session.execute, "EXECUTE total")
        wait_for_opening(tables.workers[::2], "REPEATABLE READ;")
        session.connection.cancel()
        with fails("57014"):
            running.result()
    assert_nothing_left(tables)
    assert session.value("EXECUTE total") == 60


def end_backend(worker):
    worker.execute("SELECT pg_terminate_backend(%s, 10000)", [backend(worker)[0]])


def test_stale_connections_are_replaced(tables, session):
    for count in 1, 3:
        for worker in tables.workers[:count]:
            end_backend(worker)
        assert session.value("EXECUTE total") == 60


def test_a_lost_transaction_is_not_replaced(tables, session):
    session.execute(f"BEGIN; EXECUTE total; {INSERT}; SAVEPOINT a")
    end_backend(tables.workers[1])
    with fails("57P01", 'server "w2"'):
        session.execute("EXECUTE total")
    session.execute("ROLLBACK TO a")
    with fails("08000", '"w2"'):
        session.execute("EXECUTE total")
    session.execute("ROLLBACK")
    assert session.value("EXECUTE total") == 60


@contextmanager
def without_extension(db):
    db.workers[1].execute("DROP EXTENSION join_opt")
    try:
        yield
    finally:
        db.workers[1].execute("CREATE EXTENSION join_opt")
        db.connect_workers()


SOME = f"SELECT count(*) FROM {JOIN} WHERE coalesce(a.id, 0) <= $1"
FUNCTIONS = f"""
    CREATE FUNCTION pg_temp.counted(int) RETURNS bigint LANGUAGE plpgsql
        AS $$ BEGIN RETURN ({SOME}); END $$;
    CREATE FUNCTION pg_temp.scrolled(int) RETURNS bigint LANGUAGE plpgsql AS $$
    DECLARE
        pairs SCROLL CURSOR FOR SELECT k FROM {JOIN} ORDER BY k;
        found_k int;
    BEGIN
        OPEN pairs;
        MOVE LAST IN pairs;
        FETCH ABSOLUTE $1 FROM pairs INTO found_k;
        CLOSE pairs;
        RETURN found_k;
    END $$"""


@pytest.mark.parametrize(
    "start", ["SELECT", f"BEGIN; {INSERT}; DELETE FROM a WHERE k = 0"]
)
@pytest.mark.parametrize(
    "statement",
    ["EXECUTE few(7)", "SELECT pg_temp.counted(7)", "SELECT pg_temp.scrolled(7)"],
)
def test_cached_plan_outlives_the_extension(tables, session, statement, start):
    session.set({"plan_cache_mode": "force_generic_plan"})
    session.execute(f"{FUNCTIONS}; PREPARE few(int) AS {SOME}")
    assert session.value(statement) == 7
    with without_extension(tables):
        session.execute(start)
        assert session.value(statement) == 7
        assert not is_distributed(session, "EXECUTE few(7)")
        session.execute("ROLLBACK")


def test_statement_that_is_planned_again_runs_once(tables, session):
    session.execute(
        f"""CREATE TEMP TABLE log (number serial, k int);
        PREPARE logged AS WITH first AS (INSERT INTO log (k) VALUES (0) RETURNING k)
            INSERT INTO log (k) SELECT k FROM first UNION ALL SELECT k FROM {JOIN}"""
    )
    assert find_all(explain(session, "EXECUTE logged"), "Join Strategy") == ["Shuffle"]
    with without_extension(tables):
        assert find_all(explain(session, "EXECUTE logged"), "Join Strategy") == []
    assert session.execute("SELECT count(*), max(number) FROM log") == [(124, 124)]


@pytest.mark.icu
def test_cached_plan_outlives_a_workers_collation(make_database):
    db = make_database(connect_workers=True)
    words = (
        "SELECT n, (ARRAY['a', 'B', 'c', 'D'])[n % 4 + 1] FROM generate_series(1, 40) n"
    )
    db.create_sharded("t", "id int, v text", by_hash("id", 2), words, workers=[0, 1])
    session = shuffling(db.connect())
    session.execute(
        """PREPARE less AS
        SELECT count(b.id) FROM t a LEFT JOIN t b ON a.id = b.id + 1 AND a.v < b.v"""
    )
    answer = session.value("EXECUTE less")
    assert is_distributed(session, "EXECUTE less")

    # The worker is restored into a new database, and the coordinator is not told.
    rows = db.workers[1].value("SELECT json_agg(t_1)::text FROM t_1")
    with db.worker_servers[1].connect() as admin:
        admin.execute(f"DROP DATABASE {db.name} (FORCE)")
        admin.execute(
            f"""CREATE DATABASE {db.name} TEMPLATE template0
            LOCALE_PROVIDER icu ICU_LOCALE 'sv'"""
        )
    db.connect(db.worker_servers[1]).execute(
        """CREATE EXTENSION join_opt; CREATE TABLE t_1 AS
        SELECT * FROM json_to_recordset(%s) r(id int, v text)""",
        [rows],
    )
    assert session.value("EXECUTE less") == answer
    assert not is_distributed(session, "EXECUTE less")
