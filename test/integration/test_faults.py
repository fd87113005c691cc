"""Each fault ends in the right answer or a prompt error, and leaves nothing behind.

A query is held at a phase by a lock on a shard of w2, or by a proxy before w2.
"""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg2
import pytest

from conftest import watching_logs
from harness import by_hash, running_cluster
from harness.lifetime import as_server_account, run_quietly
from harness.proxy import CONTROL, DATA
from pairs import (
    COLUMNS,
    JOIN,
    SOURCE,
    TOTAL,
    assert_direct,
    assert_nothing_left,
    check,
    create_pairs,
    fails,
    proxied,
    relay_reason,
    shuffling,
    spool_files,
    wait_until,
)

SUM = "SELECT count(*), sum(hashtext(a.t || b.t)) FROM"

# The query, and the shard to lock; without one, the transfer is stalled.
PHASES = {
    "first_side": (TOTAL, "a_1"),
    "second_side": (TOTAL, "b_1"),
    "pull": (TOTAL, None),
    "join": (f"{SUM} a JOIN b ON a.id = b.k", "a_1"),
    "upload": (f"{SUM} a JOIN here b ON a.id = b.k", None),
    "gather": ("SELECT a.t FROM wide a JOIN b ON a.id = b.k ORDER BY 1", None),
}
TRANSFERS = {"pull": DATA, "upload": CONTROL, "gather": CONTROL}

# Each worker's half of these rows takes more than one chunk of a transfer.
WIDE = f"""SELECT id, k,
        (SELECT string_agg(md5(t || n), '') FROM generate_series(1, 25) n)
    FROM ({SOURCE}) s(id, k, t)"""
WAITING = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
OURS = """SELECT pid FROM pg_stat_activity
    WHERE application_name = 'postgres_fdw' AND datname = current_database()"""
PROMPT_SECONDS = 25


@pytest.fixture(scope="module")
def own_cluster(installation):
    with running_cluster(installation, workers=2) as cluster, watching_logs(cluster):
        db = create_pairs(cluster.create_database())
        db.create_local("here", COLUMNS, WIDE)
        db.create_sharded("wide", COLUMNS, by_hash("id", 2), WIDE)
        with proxied(db) as proxy:
            db.close()
            yield db, proxy


@pytest.fixture
def db(own_cluster):
    """Its first sessions are closed, since a restart would end them anyway."""
    database, proxy = own_cluster
    yield database
    proxy.restore()
    assert_nothing_left(database)
    assert_direct(shuffling(database.connect()))
    database.close()


@pytest.fixture
def proxy(own_cluster):
    return own_cluster[1]


class Held:
    """A query that has come to a phase, and waits there."""

    def __init__(self, db, proxy, phase, cleanup, timeout=0):
        query, shard = PHASES[phase]
        self.proxy, self.w2 = proxy, db.connect(db.worker_servers[1])
        self.session = shuffling(db.connect())
        self.pid = self.session.value("SELECT pg_backend_pid()")
        check(self.session, query)
        self.answer = self.session.execute(f"PREPARE held AS {query}; EXECUTE held")
        self.locker = db.connect(db.worker_servers[1])

        if shard:
            self.locker.execute(f"BEGIN; LOCK {shard}")
        else:
            proxy.stall(20_000, kind=TRANSFERS[phase])
        self.session.set({"statement_timeout": timeout})
        pool = cleanup.enter_context(ThreadPoolExecutor(1))
        cleanup.callback(self.release)
        self.running = pool.submit(self.session.execute, "EXECUTE held")
        wait_until(
            lambda: self.running.done()
            or (self.w2.execute(WAITING) if shard else proxy.interfered.is_set())
        )
        assert timeout or not self.running.done()

    def release(self):
        self.locker.close()
        self.proxy.restore()

    def result(self):
        return self.running.result(PROMPT_SECONDS)

    def assert_answer_or_named_error(self):
        try:
            assert self.result() == self.answer
        except psycopg2.Error as error:
            assert "w2" in str(error)

    def assert_recovers(self):
        self.release()
        self.session.execute("RESET statement_timeout")
        assert self.session.execute("EXECUTE held") == self.answer


@pytest.fixture
def hold(db, proxy):
    with ExitStack() as cleanup:
        yield lambda phase, **options: Held(db, proxy, phase, cleanup, **options)


@pytest.mark.parametrize("phase", PHASES)
def test_cancel(db, hold, phase):
    held = hold(phase)
    held.session.connection.cancel()
    with fails("57014"):
        held.result()
    assert_nothing_left(db)
    held.assert_recovers()


@pytest.mark.parametrize("phase", PHASES)
def test_statement_timeout(db, hold, phase):
    held = hold(phase, timeout="700ms")
    with fails("57014", "statement timeout"):
        held.result()
    assert_nothing_left(db)
    held.assert_recovers()


@pytest.mark.parametrize("phase", PHASES)
def test_killed_coordinator_backend(db, hold, phase):
    held = hold(phase)
    db.connect().execute("SELECT pg_terminate_backend(%s)", [held.pid])
    with pytest.raises(psycopg2.Error):
        held.result()
    assert_nothing_left(db)


@pytest.mark.parametrize("phase", PHASES)
def test_killed_worker_backend(hold, phase):
    held = hold(phase)
    held.w2.execute(f"SELECT pg_terminate_backend(pid, 10000) FROM ({OURS}) ours")
    held.release()
    held.assert_answer_or_named_error()
    held.assert_recovers()


@pytest.mark.parametrize("mode", ["fast", "immediate"])
@pytest.mark.parametrize("phase", PHASES)
def test_stopped_and_restarted_worker(db, hold, phase, mode):
    held = hold(phase)
    db.worker_servers[1].stop(mode)
    try:
        held.release()
        held.assert_answer_or_named_error()
        with pytest.raises(psycopg2.Error, match="w2"):
            held.session.execute("EXECUTE held")
    finally:
        db.worker_servers[1].start()
    held.assert_recovers()


@pytest.mark.parametrize("phase", PHASES)
def test_frozen_worker_carries_on(hold, phase):
    held = hold(phase)
    backends = [pid for pid, in held.w2.execute(OURS)]
    for pid in backends:
        os.kill(pid, signal.SIGSTOP)
    try:
        held.release()
        with pytest.raises(TimeoutError):
            held.running.result(0.3)
    finally:
        for pid in backends:
            os.kill(pid, signal.SIGCONT)
    assert held.result() == held.answer


def test_silent_peer_is_relayed(db, proxy):
    proxy.stall(20_000)
    assert "did not answer" in relay_reason(shuffling(db.connect()))


@pytest.mark.parametrize("after_bytes", [0, 20_000, 60_000])
def test_cut_data_connection(db, proxy, after_bytes):
    proxy.stall(after_bytes, cut=True)
    assert "w2" in relay_reason(shuffling(db.connect()))
    assert proxy.interfered.is_set()


@pytest.mark.parametrize("phase", ["upload", "gather"])
def test_cut_control_connection(db, proxy, phase):
    session, query = shuffling(db.connect()), PHASES[phase][0]
    check(session, query)
    proxy.stall(60_000, cut=True, kind=CONTROL)
    with fails("08006", "w2"):
        session.execute(query)
    proxy.restore()
    check(session, query)


def test_unreachable_peer(db):
    session = shuffling(db.connect())
    connect = "SELECT join_opt.connect_workers(addresses => %s)"
    session.execute(connect, ['{"w2": "dbname=elsewhere"}'])
    try:
        assert 'server "w1" cannot pull from "w2"' in relay_reason(session)
    finally:
        session.execute(connect, ['{"w2": null}'])


@contextmanager
def altered(db, change, undo):
    w2 = db.connect(db.worker_servers[1])
    role = w2.value("SELECT rolname FROM pg_roles WHERE rolname ~ '^join_opt_mover'")
    w2.execute(change.format(role=role, database=db.name))
    try:
        yield
    finally:
        w2.execute(undo.format(role=role, database=db.name))


def test_no_free_slot_for_data(db):
    limit = "ALTER ROLE {role} CONNECTION LIMIT"
    with altered(db, f"{limit} 0", f"{limit} 25"):
        assert "too many connections" in relay_reason(shuffling(db.connect()))


def test_no_free_slot_at_all(db):
    session = shuffling(db.connect())
    assert_nothing_left(db)
    with db.connect(db.worker_servers[1]) as w2:
        others = "SELECT FROM pg_stat_activity WHERE client_port > 0"
        wait_until(lambda: len(w2.execute(others)) == 1)
        with ExitStack() as crowd:
            with pytest.raises(psycopg2.OperationalError, match="too many clients"):
                while True:
                    crowd.enter_context(db.worker_servers[1].connect())
            with fails("08001", '"w2"'):
                session.execute(TOTAL)
        wait_until(lambda: len(w2.execute(others)) == 1)
    check(session)


@pytest.mark.parametrize("phase", TRANSFERS)
def test_temp_file_limit(db, phase):
    setting = "ALTER DATABASE {database} SET temp_file_limit ="
    with altered(db, f"{setting} '40kB'", f"{setting} DEFAULT"):
        session = shuffling(db.connect())
        with fails("53400", '(?s)temp_file_limit.*server "w2"'):
            session.execute(PHASES[phase][0])
    assert_nothing_left(db)
    check(session, f"SELECT count(*) FROM {JOIN}")


@pytest.mark.parametrize("phase", ["pull", "gather"])
def test_full_disk(db, phase):
    """A limit on the size of files cuts a write short, as a full disk does."""
    session = shuffling(db.connect())
    check(session)
    w2 = db.connect(db.worker_servers[1])
    pid = w2.value(f"{OURS} ORDER BY backend_start DESC LIMIT 1")

    def limit(size):
        run_quietly(as_server_account(["prlimit", f"--pid={pid}", f"--fsize={size}:"]))

    limit(1000)
    with fails("53100", 'server "w2"'):
        session.execute(PHASES[phase][0])
    limit("unlimited")
    assert_nothing_left(db)
    check(session)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "missing": Path.unlink,
    "empty": lambda path: os.truncate(path, 0),
    "short": lambda path: os.truncate(path, path.stat().st_size - 1),
    "corrupt": flip_a_bit,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_block_is_an_error(db, hold, damage):
    held = hold("join")
    for path in spool_files(db.worker_servers[1:]):
        DAMAGE[damage](Path(path))
    held.release()
    with fails("58P01" if damage == "missing" else "XX001", 'server "w[12]"'):
        held.result()
    held.assert_recovers()


def test_broadcast_timeout(db):
    session = db.connect()
    session.set({"join_opt.strategy": "broadcast"})
    session.execute(f"PREPARE held AS {SUM} a LEFT JOIN b USING (k); EXECUTE held")
    with db.connect(db.worker_servers[1]) as locker:
        locker.execute("BEGIN; LOCK b_1")
        with session.settings({"join_opt.broadcast_timeout": "200ms"}):
            with fails("57014", "(?s)broadcast_timeout.*HINT:  Raise"):
                session.execute("EXECUTE held")
        assert_nothing_left(db)
    check(session)


def test_broadcasts_of_a_stage_count_together(db):
    session = db.connect()
    session.set({"join_opt.strategy": "broadcast", "join_collapse_limit": 1})
    session.set({"join_opt.max_broadcast_size": "400kB"})
    one = f"{SUM} a LEFT JOIN b USING (k)"
    check(session, one)
    with fails("53400", "(?s)max_broadcast_size.*HINT:  Raise"):
        session.execute(f"{one} LEFT JOIN here ON here.t = a.t")
