"""Shards move between workers, and no row is lost whenever that stops."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest
from pairs import check, fails, wait_until
from remedies import faults

from harness import explain, find_all

ROWS = 30000
TABLES = f"""
    CREATE TABLE kind (id int PRIMARY KEY); INSERT INTO kind VALUES (0), (1);
    CREATE TABLE a (id int PRIMARY KEY, kind int REFERENCES kind, n int)
        WITH (fillfactor = 80);
    CREATE TABLE b (id int REFERENCES a, note text);
    INSERT INTO a SELECT i, i % 2, 0 FROM generate_series(1, {ROWS}) i;
    INSERT INTO b SELECT id, md5(id::text) FROM a;
    ALTER TABLE b ADD CHECK (id < 0) NOT VALID;
    SELECT join_opt.replicate_table('kind');
    SELECT join_opt.distribute_tables('{{a, b}}', '{{id, id}}')"""
REBALANCE = "SELECT * FROM join_opt.rebalance()"
JOIN = "SELECT count(*), sum(n) FROM a JOIN b USING (id) JOIN kind ON kind.id = kind"


def grown(cluster_or_factory):
    """The tables are on w1 and w2, and w3 is new."""
    db = cluster_or_factory(take_in=False)
    db.coordinator.execute("SELECT join_opt.connect_workers('{w1, w2}')")
    db.coordinator.execute(TABLES)
    db.coordinator.execute("SELECT join_opt.connect_workers('{w3}')")
    return db


def test_a_third_worker_takes_a_third(make_database):
    db = grown(make_database)
    session, reader = db.coordinator, db.connect()
    reader.execute(
        "CREATE FOREIGN TABLE far () SERVER w3"
        " OPTIONS (schema_name 'pg_catalog', table_name 'pg_am')"
    )
    reader.execute("BEGIN; TABLE far")
    session.take_notices()

    moves = session.execute(REBALANCE)
    assert [move[:4] for move in moves] == [
        ("kind", None, None, "w3"),
        ("a", "a_shard_4", "w1", "w3"),
        ("a", "a_shard_5", "w2", "w3"),
        ("b", "b_shard_4", "w1", "w3"),
        ("b", "b_shard_5", "w2", "w3"),
    ]
    assert sum(move[4] for move in moves) == pytest.approx(2 * ROWS / 3, rel=0.05)
    assert sum("moving shard" in notice for notice in session.take_notices()) == 4
    assert db.workers[2].value(
        "SELECT reloptions FROM pg_class WHERE relname = 'a_shard_4'"
    ) == ["fillfactor=80"]
    assert db.workers[0].value("SELECT to_regclass('a_shard_4')") is None
    assert set(find_all(check(session, JOIN), "Join Strategy")) == {"Colocated"}

    # Its snapshot on w3 does not show the rows that have come.
    with fails("40001"):
        reader.execute("SELECT count(*) FROM a")
    reader.execute("ROLLBACK; DROP FOREIGN TABLE far")

    session.execute(
        "CREATE TABLE c AS TABLE b; SELECT join_opt.distribute_table('c', 'id')"
    )
    assert find_all(
        explain(session, "SELECT count(*) FROM b JOIN c USING (id)"), "Join Strategy"
    ) == ["Colocated"]
    assert session.execute(REBALANCE) == []
    assert faults(db, check_rows=True) == []


def test_workers_leave(make_database):
    db = grown(make_database)
    session = db.coordinator
    session.execute("CREATE FOREIGN TABLE own (id int) SERVER w1")
    with fails("2BP01", "hand-made"):
        session.execute("SELECT join_opt.remove_worker('w1')")
    session.execute("DROP FOREIGN TABLE own")
    db.workers[0].execute("ALTER TABLE a_shards ADD extra int")
    with fails("0A000", "extra"):
        session.execute("SELECT join_opt.remove_worker('w1')")
    db.workers[0].execute("ALTER TABLE a_shards DROP extra")

    for name in " W1", "w2":
        session.execute("SELECT join_opt.remove_worker(%s)", [name])
        session.execute(
            f"DROP USER MAPPING FOR CURRENT_USER SERVER {name}; DROP SERVER {name}"
        )
    with fails("55000", "no other"):
        session.execute("SELECT join_opt.remove_worker('w3')")
    assert session.execute(JOIN) == [(ROWS, 0)]
    assert (
        db.workers[0].execute("SELECT FROM pg_tables WHERE schemaname = 'public'") == []
    )
    assert faults(db, check_rows=True) == []


class Load:
    """Adds to the rows, and knows how many additions may have been made."""

    def __init__(self, db):
        self.db, self.sure, self.unsure, self.reads = db, 0, 0, 0
        self.stop = threading.Event()

    def _repeat(self, step):
        while not self.stop.is_set():
            try:
                with self.db.coordinator_server.connect(self.db.name) as session:
                    while not self.stop.wait(0.01):
                        step(session)
            except psycopg2.Error:
                self.stop.wait(0.05)

    def _write(self, session):
        self.unsure += 1
        session.execute(f"UPDATE a SET n = n + 1 WHERE id = {self.unsure + self.sure}")
        self.unsure -= 1
        self.sure += 1

    def _read(self, session):
        assert session.value("SELECT count(*) FROM b") == ROWS
        self.reads += 1

    def start(self, pool):
        return [pool.submit(self._repeat, step) for step in (self._write, self._read)]


# The server on which rebalance() is held up at each step, and the event that holds it.
STEPS = [
    (2, "ddl_command_end", "CREATE TABLE"),
    (2, "ddl_command_end", "ALTER TABLE"),
    (0, "ddl_command_start", "DROP TABLE"),
    (1, "ddl_command_end", "DROP TABLE"),
]
WAITING = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"


def test_a_kill_at_each_step_loses_no_row(make_cluster):
    cluster = make_cluster(3)
    db = grown(cluster.create_database)
    db.everywhere(
        """CREATE FUNCTION hold() RETURNS event_trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); END'"""
    )
    load = Load(db)
    with ThreadPoolExecutor(3) as pool:
        clients = load.start(pool)
        try:
            for number, (worker, event, tag) in enumerate(STEPS):
                gate = db.connect(db.worker_servers[worker])
                gate.execute(
                    f"""CREATE EVENT TRIGGER hold ON {event} WHEN TAG IN ('{tag}')
                        EXECUTE FUNCTION hold();
                    SELECT pg_advisory_lock(1)"""
                )
                mover = db.connect()
                pid = mover.value("SELECT pg_backend_pid()")
                moving = pool.submit(mover.execute, REBALANCE)
                wait_until(lambda: gate.execute(WAITING))
                if tag != "DROP TABLE":
                    reads = load.reads
                    wait_until(lambda: load.reads > reads + 1)
                victim = (
                    db.worker_servers[worker] if number % 2 else db.coordinator_server
                )
                os.kill(gate.value(WAITING) if number % 2 else pid, signal.SIGKILL)
                with pytest.raises(psycopg2.Error):
                    moving.result()
                gate.close()
                # PostgreSQL 18 can hang in a fast shutdown during crash recovery.
                victim.restart("immediate")
                db.connect(db.worker_servers[worker]).execute("DROP EVENT TRIGGER hold")
                writes = load.sure
                wait_until(lambda: load.sure > writes)
            assert len(db.connect().execute(REBALANCE)) == 5
        finally:
            load.stop.set()
        for client in clients:
            client.result()

    db.coordinator = db.connect()
    [(rows, added)] = db.coordinator.execute(JOIN)
    assert rows == ROWS and load.sure <= added <= load.sure + load.unsure
    assert faults(db, check_rows=True) == []
