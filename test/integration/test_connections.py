"""Data connections are opened only where they pay, and only on a granted seat."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from conftest import watching_logs
from harness import ServerOptions, find_all, running_cluster
from pairs import (
    COLUMNS,
    SOURCE,
    TOTAL,
    assert_direct,
    assert_nothing_left,
    check,
    create_pairs,
    fails,
    relay_reason,
    shuffling,
    spool_files,
    wait_until,
)

SLOTS = 40
SEATS = 4  # a tenth of the slots; three of them are lasting
CONF = [f"max_connections = {SLOTS}", "log_connections = on", "log_disconnections = on"]
MOVERS = "SELECT pid FROM pg_stat_activity WHERE usename ~ '^join_opt_mover'"
GRANTS = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock'"
WAITING = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"

# Only b is shuffled, so a lock on a shard of a holds the stage that pulls.
ONE_SIDED = "SELECT count(*), sum(hashtext(a.t || b.t)) FROM a JOIN b ON a.id = b.k"


@pytest.fixture(scope="module")
def pairs(installation):
    with running_cluster(installation, 3, ServerOptions(CONF)) as cluster:
        with watching_logs(cluster):
            yield create_pairs(cluster.create_database(connect_workers=True))


@pytest.fixture
def connect(pairs):
    """Opens sessions that shuffle directly.  Their seats end with them."""
    with ExitStack() as cleanup:
        yield lambda: shuffling(cleanup.enter_context(pairs.connect()))
    assert_nothing_left(pairs)
    for worker in pairs.workers:
        wait_until(lambda: not worker.execute(MOVERS))
        assert not worker.execute("SELECT FROM pg_locks WHERE locktype = 'advisory'")


class Logins:
    """The data connections that a server's log tells of from now on."""

    def __init__(self, server):
        self.server, self.start = server, len(server.log())

    def events(self):
        pattern = r"(connection authorized|disconnection): .*user=join_opt_mover"
        return re.findall(pattern, self.server.log()[self.start :])

    def count(self):
        return self.events().count("connection authorized")

    def most_at_once(self):
        now = most = 0
        for event in self.events():
            now += -1 if event == "disconnection" else 1
            most = max(most, now)
        return most


@contextmanager
def seats(pairs, count):
    def change(statement, shown):
        for worker in pairs.workers:
            worker.execute("LOAD 'join_opt'")
            worker.execute(f"ALTER SYSTEM {statement}")
            worker.execute("SELECT pg_reload_conf()")
            wait_until(lambda: worker.value(f"SHOW {name}") == shown)

    name = "join_opt.max_data_connections"
    change(f"SET {name} = {count}", str(count))
    try:
        yield
    finally:
        change(f"RESET {name}", "-1")


@contextmanager
def held_stage(pairs, session):
    """Runs a query up to the stage that pulls, which waits there with its seats."""
    assert_direct(session, ONE_SIDED)
    session.execute(f"PREPARE held AS {ONE_SIDED}; EXECUTE held")
    with ThreadPoolExecutor(1) as pool, pairs.connect(
        pairs.worker_servers[1]
    ) as locker:
        locker.execute("BEGIN; LOCK a_1")
        running = pool.submit(session.execute, "EXECUTE held")
        wait_until(lambda: pairs.workers[1].execute(WAITING))
        assert len(pairs.workers[0].execute(GRANTS)) == 2
        yield running


def test_small_exchange_opens_no_connection(pairs, connect):
    logins, session = Logins(pairs.worker_servers[0]), connect()
    session.execute("RESET join_opt.direct_threshold")
    plan = check(session)
    assert sum(find_all(plan, "Coordinator Bytes")) > 500_000
    assert set(find_all(plan, "Transport")) == {"Inline"}
    assert logins.count() == 0


def test_threshold_is_for_each_connection_of_a_server(connect):
    """Both sides together move about 400 kB, and each server opens two connections."""
    session = connect()
    session.set({"join_opt.direct_threshold": "150kB"})
    assert_direct(session)
    session.set({"join_opt.direct_threshold": "300kB"})
    assert "Direct" not in find_all(check(session), "Transport")


def test_databases_of_a_server_count_together(pairs, connect):
    """Three workers on one server need six connections there, and share its seats."""
    session, server = connect(), pairs.worker_servers[0]
    for name in "x1", "x2", "x3":
        pairs.workers[0].execute(f"CREATE DATABASE {name}")
        with server.connect(name) as worker:
            worker.execute("CREATE EXTENSION join_opt")
        session.execute(
            "SELECT join_opt.add_worker(%s, %s)",
            [name, f"host=127.0.0.1 port={server.port} dbname={name} user=postgres"],
        )
    for table in "xa", "xb":
        pairs.create_local(table, COLUMNS, SOURCE)
        session.execute(
            "SELECT join_opt.distribute_table(%s, 'id', 3, servers => '{x1,x2,x3}')",
            [table],
        )
    query = TOTAL.replace("a JOIN b", "xa a JOIN xb b")

    logins = Logins(server)
    session.set({"join_opt.direct_threshold": "150kB"})
    assert "Direct" not in find_all(check(session, query), "Transport")
    session.set({"join_opt.direct_threshold": "50kB"})
    assert_direct(session, query)
    assert logins.count() >= 6 and logins.most_at_once() <= SEATS


def test_connections_stay_open_for_the_next_query(pairs, connect):
    session = connect()
    session.execute(f"PREPARE total AS {TOTAL}")
    logins = Logins(pairs.worker_servers[0])
    session.execute("EXECUTE total; EXECUTE total")
    session.execute("EXECUTE total")
    assert logins.count() == 2


def test_small_output_is_one_file(pairs, connect):
    logged = "ALTER DATABASE {} SET log_temp_files = {}"
    pairs.workers[0].execute(logged.format(pairs.name, 0))
    server = pairs.worker_servers[0]
    start = len(server.log())
    try:
        session = connect()
        session.set({"join_opt.shuffle_partitions": 300})
        assert_direct(session)
    finally:
        pairs.workers[0].execute(logged.format(pairs.name, "DEFAULT"))
    wait_until(lambda: not spool_files([server]))

    # The query ran twice.  Each side had a file of its own and one from each peer.
    assert server.log()[start:].count("temporary file: ") == 2 * 2 * 3


def test_one_seat_serves_the_peers_in_turn(pairs, connect):
    with seats(pairs, 1):
        logins = Logins(pairs.worker_servers[0])
        assert_direct(connect())
        assert logins.count() >= 2 and logins.most_at_once() == 1


def test_no_seat_at_all(pairs, connect):
    with seats(pairs, 0):
        logins = Logins(pairs.worker_servers[0])
        assert "max_data_connections is 0" in relay_reason(connect())
        assert logins.count() == 0


def test_many_sessions_share_the_seats(pairs, connect):
    sessions = [connect() for _ in range(8)]
    logins = [Logins(server) for server in pairs.worker_servers]
    with ThreadPoolExecutor(len(sessions)) as pool:
        plans = list(pool.map(check, sessions))
    assert sum("Direct" in find_all(plan, "Transport") for plan in plans) > 2
    assert all(2 <= server.most_at_once() <= SEATS for server in logins)


def test_waiting_stage_does_not_keep_others_from_pulling(pairs, connect):
    """With three seats, it holds both of those that are lasting."""
    query = TOTAL.replace("a JOIN b USING (k)", "b a JOIN b ON a.k = b.k + 1")
    with seats(pairs, 3):
        with held_stage(pairs, connect()) as running:
            assert_direct(connect(), query)
        assert running.result()


def test_session_that_gets_no_seat_in_time_is_relayed(pairs, connect):
    query = TOTAL.replace("a JOIN b USING (k)", "b a JOIN b ON a.k = b.k + 1")
    with held_stage(pairs, connect()), seats(pairs, 2):
        session = connect()
        assert "other sessions use all" in relay_reason(session, query)
        session.set({"statement_timeout": "500ms"})
        with fails("57014"):
            session.execute(query)


def test_seats_end_with_the_query_in_a_transaction(pairs, connect):
    session = connect()
    session.execute("BEGIN")
    assert_direct(session)
    assert not any(worker.execute(GRANTS) for worker in pairs.workers)

    session.execute("SAVEPOINT before")
    with fails("22012"):
        session.execute(TOTAL.replace("count(*)", "sum(1 / (a.k - b.k + a.id - a.id))"))
    session.execute("ROLLBACK TO before")
    assert not any(worker.execute(GRANTS) for worker in pairs.workers)
    assert_direct(session)


@pytest.mark.parametrize("end", ["pg_cancel_backend", "pg_terminate_backend"])
def test_seats_end_with_an_interrupted_query(pairs, connect, end):
    session = connect()
    pid = session.value("SELECT pg_backend_pid()")
    with held_stage(pairs, session) as running:
        pairs.coordinator.execute(f"SELECT {end}(%s)", [pid])
        assert running.exception()
        wait_until(lambda: not any(w.execute(GRANTS) for w in pairs.workers))


def test_last_slots_are_left_to_logins(pairs, connect):
    session, server = connect(), pairs.worker_servers[1]
    session.execute("SELECT count(*) FROM a")
    used = "SELECT count(*) FROM pg_stat_activity WHERE client_port > 0"
    with ExitStack() as crowd:
        while pairs.workers[1].value(used) < SLOTS - 3 - SLOTS // 10:
            crowd.enter_context(server.connect())
        logins = Logins(server)
        assert "kept for ordinary logins" in relay_reason(session)
        assert logins.count() == 0
    wait_until(lambda: pairs.workers[1].value(used) < 10)
    assert_direct(session)


def test_last_slots_of_a_database_are_left_to_logins(pairs, connect):
    limit = f"ALTER DATABASE {pairs.name} CONNECTION LIMIT"
    pairs.workers[1].execute(f"{limit} 3")
    try:
        assert "kept for ordinary logins" in relay_reason(connect())
    finally:
        pairs.workers[1].execute(f"{limit} -1")


def test_refusal_is_remembered_until_the_links_are_made_again(pairs, connect):
    session, server, w2 = connect(), pairs.worker_servers[1], pairs.workers[1]
    role = w2.value("SELECT rolname FROM pg_roles WHERE rolname ~ '^join_opt_mover'")
    start = len(server.log())
    w2.execute(f"ALTER ROLE {role} NOLOGIN")
    try:
        for _ in range(2):
            assert "not permitted to log in" in relay_reason(session)
    finally:
        w2.execute(f"ALTER ROLE {role} LOGIN")
    assert server.log()[start:].count("not permitted to log in") == 2  # w1's and w3's
    assert "a moment ago" in relay_reason(session)

    session.execute("SELECT join_opt.connect_workers()")
    assert_direct(session)
