"""distribute_table() loses no row: not to a kill, and not to a concurrent writer."""

from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest
from pairs import fails, wait_until

from harness import by_hash

DISTRIBUTE = "SELECT join_opt.distribute_table('t', 'id', shard_count => 5)"
TOTAL = "SELECT count(*), sum(id), sum(v) FROM t"
FAULTS = "SELECT * FROM join_opt.check_cluster(true) WHERE NOT ok"
ALL_ROWS = [(4000, 8002000, 8002000)]
OURS = """SELECT pid FROM pg_stat_activity
    WHERE application_name = 'join_opt set-up' AND datname = current_database()"""
WAITING = """SELECT pid FROM pg_stat_activity
    WHERE (wait_event_type = 'Lock' OR wait_event = 'PgSleep')
    AND datname = current_database()"""

# Whoever calls gate() waits for as long as the test holds lock 1.
GATE = """
    CREATE FUNCTION gate() RETURNS boolean LANGUAGE sql
        AS 'SELECT true FROM pg_advisory_xact_lock_shared(1)';
    CREATE FUNCTION gate_row() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM public.gate(); RETURN NULL; END';
    CREATE FUNCTION door() RETURNS boolean RETURN true;
    CREATE FUNCTION let_in(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN public.door(); END';
    CREATE DOMAIN gated AS int CHECK (let_in(VALUE))"""
ON_DDL = """CREATE FUNCTION on_ddl() RETURNS event_trigger LANGUAGE plpgsql
        AS $$ BEGIN {}; END $$;
    CREATE EVENT TRIGGER on_ddl ON ddl_command_end WHEN TAG IN ('{}')
        EXECUTE FUNCTION on_ddl()"""

# For each step: is it held on the last worker, and by what?
STEPS = {
    "lock": (False, "BEGIN; LOCK t IN ROW EXCLUSIVE MODE"),
    "create here": (
        False,
        ON_DDL.format("PERFORM public.gate()", "CREATE FOREIGN TABLE"),
    ),
    "create there": (True, ON_DDL.format("PERFORM public.gate()", "CREATE TABLE")),
    "copy": (True, "CREATE OR REPLACE FUNCTION door() RETURNS bool RETURN gate()"),
    "index": (
        True,
        ON_DDL.format("PERFORM public.gate() FROM public.t_shards", "CREATE INDEX"),
    ),
    "replace": (False, "BEGIN; LOCK t IN ACCESS SHARE MODE"),
    "drop": (False, ON_DDL.format("PERFORM public.gate()", "DROP TABLE")),
    "commit there": (
        True,
        """CREATE TABLE late (); CREATE CONSTRAINT TRIGGER late AFTER INSERT ON late
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION gate_row();"""
        + ON_DDL.format("INSERT INTO public.late DEFAULT VALUES", "COMMENT"),
    ),
    "commit here": (False, "SELECT"),
}


def create_table(db):
    db.everywhere(GATE)
    db.coordinator.execute(
        """CREATE TABLE t (id int, v gated); CREATE INDEX ON t (v);
        INSERT INTO t SELECT i, i FROM generate_series(1, 4000) i"""
    )
    return db


class Held:
    """A distribute_table() that has come to a step, and waits there."""

    def __init__(self, db, pool, step):
        is_on_worker, obstacle = STEPS[step]
        self.server = db.worker_servers[-1] if is_on_worker else db.coordinator_server
        self.holder = db.connect(self.server)
        self.holder.execute(f"SELECT pg_advisory_lock(1); {obstacle}")
        session, watcher = db.connect(), db.connect(self.server)
        self.pid = session.value("SELECT pg_backend_pid()")
        self.running = pool.submit(session.execute, f"{DISTRIBUTE}; SELECT gate()")
        wait_until(lambda: self.running.done() or watcher.execute(WAITING))
        assert not self.running.done(), self.running.result()

    def release(self):
        self.holder.close()


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as threads:
        yield threads


def assert_whole_and_repeatable(db):
    for server in db.worker_servers:
        watcher = db.connect(server)
        wait_until(lambda: not watcher.execute(OURS))
    session = db.connect()
    assert session.value("SELECT relkind FROM pg_class WHERE relname = 't'") == "r"
    assert session.execute(TOTAL) == ALL_ROWS
    assert session.value(DISTRIBUTE) == 4000
    assert session.execute(TOTAL) == ALL_ROWS
    assert session.execute(FAULTS) == []


@pytest.mark.parametrize("function", ["pg_terminate_backend", "pg_cancel_backend"])
@pytest.mark.parametrize("step", STEPS)
def test_killed(db, pool, step, function):
    held = Held(create_table(db), pool, step)
    db.coordinator.execute(f"SELECT {function}({held.pid})")
    with pytest.raises(psycopg2.Error):
        held.running.result()
    held.release()
    assert_whole_and_repeatable(db)


@pytest.mark.parametrize(
    "step", ["create there", "copy", "index", "replace", "commit there"]
)
def test_worker_connection_killed(db, pool, step):
    held = Held(create_table(db), pool, step)
    db.workers[-1].execute(
        f"SELECT pg_terminate_backend(pid, 10000) FROM ({OURS}) ours"
    )
    held.release()
    with pytest.raises(psycopg2.Error, match='server "w3"'):
        held.running.result()
    assert_whole_and_repeatable(db)


@pytest.mark.parametrize("step", ["copy", "commit here"])
def test_coordinator_crashes(make_cluster, pool, step):
    cluster = make_cluster(2)
    db = create_table(cluster.create_database(connect_workers=True))
    held = Held(db, pool, step)
    cluster.coordinator.stop("immediate")
    cluster.coordinator.start()
    held.release()
    assert_whole_and_repeatable(db)


def test_writes_before_and_during(db, pool):
    held = Held(create_table(db), pool, "lock")
    gate = db.connect(db.worker_servers[-1])
    gate.execute(f"SELECT pg_advisory_lock(1); {STEPS['copy'][1]}")
    held.holder.execute("INSERT INTO t VALUES (-1, 0); COMMIT")
    wait_until(lambda: db.workers[-1].execute(WAITING))
    held.release()

    # Now it is copying: readers go on, writers wait, and its progress shows.
    assert db.coordinator.value("SELECT count(*) FROM t") == 4001
    writing = pool.submit(db.connect().execute, "INSERT INTO t VALUES (-2, 0)")
    wait_until(lambda: db.coordinator.execute(WAITING))
    progress = (
        f"SELECT tuples_processed FROM pg_stat_progress_copy WHERE pid = {held.pid}"
    )
    wait_until(lambda: db.coordinator.execute(progress) == [(4001,)])
    gate.close()
    held.running.result()
    writing.result()
    assert db.coordinator.execute(TOTAL) == [(4002, 8001997, 8002000)]


@pytest.mark.parametrize("step", ["copy", "replace"])
def test_gives_way_to_a_reader_that_writes(db, pool, step):
    reader = create_table(db).connect()
    reader.execute(f"BEGIN; {TOTAL}")
    held = Held(db, pool, step)
    writing = pool.submit(reader.execute, "INSERT INTO t VALUES (-1, 0); COMMIT")
    wait_until(lambda: writing.done() or db.coordinator.execute(WAITING))
    held.release()
    writing.result()
    held.running.result()
    assert db.coordinator.value("SELECT count(*) FROM t_shard_0") > 0
    assert db.coordinator.execute(TOTAL) == [(4001, 8001999, 8002000)]
    assert not db.coordinator.execute(FAULTS)


def test_lock_timeout_ends_the_wait_for_readers(db):
    create_table(db).connect().execute(f"BEGIN; {TOTAL}")
    db.coordinator.set({"lock_timeout": "100ms"})
    with fails("55P03"):
        db.coordinator.execute(DISTRIBUTE)


def test_older_snapshot_on_a_worker_sees_the_rows(db):
    create_table(db).create_foreign("other", "i int", "SELECT 1")
    reader = db.connect()
    reader.execute("BEGIN; TABLE other")
    db.coordinator.execute(DISTRIBUTE)
    assert reader.execute(TOTAL) == ALL_ROWS


def test_two_at_once(db, pool):
    held = Held(create_table(db), pool, "copy")
    second = pool.submit(db.connect().execute, DISTRIBUTE)
    wait_until(lambda: db.coordinator.execute(WAITING))
    held.release()
    held.running.result()
    assert second.result() == [(0,)]
    assert db.coordinator.execute(TOTAL) == ALL_ROWS


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_older_snapshot_here_does_not_see_newer_rows(db, level):
    create_table(db).create_sharded("by_hand", "id int", by_hash("id", 3), [(1,)])
    reader = db.connect()
    reader.execute(f"BEGIN ISOLATION LEVEL {level}; SELECT 1")
    db.coordinator.execute("DELETE FROM t WHERE id > 1000")
    db.coordinator.execute(DISTRIBUTE)
    assert reader.execute("TABLE by_hand") == [(1,)]
    for statement in (
        TOTAL,
        f"SET LOCAL join_opt.enabled = off; {TOTAL}",
        "UPDATE t SET v = 0",
        "DROP SERVER w1 CASCADE",
    ):
        with fails("40001", "concurrent distribution"):
            reader.execute(f"SAVEPOINT s; {statement}")
        reader.execute("ROLLBACK TO s")
    reader.execute(f"ROLLBACK; BEGIN ISOLATION LEVEL {level}")
    assert reader.value("SELECT count(*) FROM t") == 1000
