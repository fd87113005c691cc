"""Do many clients, or many workers, open more connections than they can pay for?

Both studies leave every setting of PostgreSQL and of join_opt at its default.
"""

import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import psycopg2

from harness import (
    Cluster,
    Database,
    Installation,
    Server,
    ServerOptions,
    Session,
    explain,
    running_cluster,
)
from harness.answer import fetch_text
from harness.server import HOST, SUPERUSER
from harness.session import Row

from . import plans
from .measure import RUNS, Result, check_plan
from .race import check_answer
from .report import figure
from .suite import Movement, Workload
from .systems import FDW_OPTIONS, JOIN_OPT, STOCK, System
from .verdict import Verdict, judge

_SERVERS = 4
_CLIENTS = 85
_CLIENT_ROWS = 20_000
_SECONDS = 15
_WORKERS = 32
_WORKER_ROWS = 300_000
_VISITOR = "visitor"

# Every row has one partner, and neither table is sharded by k.
_QUERY = "SELECT count(*), sum(hashtext(a.t || b.t)) FROM a JOIN b USING (k)"


def _scaled(count: int, scale: float, least: int) -> int:
    """A trial run is also smaller in clients, seconds and workers; none is larger."""
    return max(round(count * min(scale, 1)), least)


def _load(database: Database, rows: int) -> list[Row]:
    """Returns the answer, as found before the tables are distributed."""
    for table, step in ("a", 7), ("b", 11):
        source = f"""SELECT i, i * {step} % {rows}, md5('{table}' || i)
            FROM generate_series(1, {rows}) i"""
        database.create_local(table, "id int, k int, t text", source)
    answer = fetch_text(database.coordinator, _QUERY)[1]
    shards = database.coordinator.value("SELECT count(*) FROM join_opt.workers")
    for table in "ab":
        database.coordinator.execute(
            "SELECT join_opt.distribute_table(%s, 'id', %s::int)", [table, shards]
        )
    return answer


def _systems(database: Database) -> list[System]:
    stock = System(STOCK, database, {"join_opt.enabled": "off"})
    return [stock, System(JOIN_OPT, database)]


def _spread(cluster: Cluster, workers: int) -> Database:
    """The coordinator of so many workers, which are databases of the servers."""
    with cluster.coordinator.connect() as session:
        session.execute("CREATE DATABASE spread")
    database = Database("spread", cluster.coordinator, [])
    execute = database.coordinator.execute
    execute("CREATE EXTENSION postgres_fdw; CREATE EXTENSION join_opt")
    options = ", ".join(f"{name} '{value}'" for name, value in FDW_OPTIONS.items())
    for number in range(workers):
        server, name = cluster.workers[number % len(cluster.workers)], f"w{number + 1}"
        with server.connect() as session:
            session.execute(f"CREATE DATABASE {name}")
        with server.connect(name) as session:
            session.execute("CREATE EXTENSION join_opt")
        execute(
            f"""CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw OPTIONS
                (host '{HOST}', port '{server.port}', dbname '{name}', {options});
            CREATE USER MAPPING FOR CURRENT_USER SERVER {name}
                OPTIONS (user '{SUPERUSER}')"""
        )
    execute("SELECT join_opt.connect_workers()")
    return database


@dataclass
class _Crowd:
    """What the clients met with, and a visitor who keeps logging in to each server."""

    clients: int
    seconds: int
    result: Result = field(default_factory=Result)
    latencies: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    logins: list[bool] = field(default_factory=list)  # whether each succeeded
    per_second: float = 0


def _client(
    session: Session, first: float, end: float, answer: list[Row], crowd: _Crowd
) -> None:
    """Starts a query each second, or as soon after that as its last one has ended."""
    for second in range(crowd.seconds):
        time.sleep(max(first + second - time.monotonic(), 0))
        if (start := time.monotonic()) > end:
            return
        try:
            crowd.result.rows = fetch_text(session, _QUERY)[1]
        except psycopg2.Error as error:
            crowd.failures.append(str(error).strip())
            continue
        crowd.latencies.append(time.monotonic() - start)
        if not crowd.result.faults:
            check_answer(crowd.result, answer)


def _visit(server: Server, done: threading.Event, crowd: _Crowd) -> None:
    while not done.wait(0.25):
        try:
            server.connect(user=_VISITOR).close()
            crowd.logins.append(True)
        except psycopg2.OperationalError:
            crowd.logins.append(False)


def _run_crowd(
    cluster: Cluster, system: System, answer: list[Row], scale: float
) -> _Crowd:
    count, seconds = _scaled(_CLIENTS, scale, 2), _scaled(_SECONDS, scale, 1)
    crowd, done = _Crowd(count, seconds), threading.Event()
    with ExitStack() as cleanup:
        sessions = [cleanup.enter_context(system.connect()) for _ in range(count)]
        pool = cleanup.enter_context(ThreadPoolExecutor(count + len(cluster.servers)))
        cleanup.callback(done.set)
        visits = [pool.submit(_visit, s, done, crowd) for s in cluster.servers]
        start = time.monotonic()
        end = start + seconds
        for client in [
            pool.submit(_client, session, start + n / count, end, answer, crowd)
            for n, session in enumerate(sessions)
        ]:
            client.result()
        crowd.per_second = len(crowd.latencies) / max(time.monotonic() - start, seconds)
        done.set()
        for visit in visits:
            visit.result()
        if system.name == JOIN_OPT:
            if not plans.is_distributed(explain(sessions[0], _QUERY)):
                crowd.result.faults.append("ran the stock way")
    print(f"clients {system.name:16} {figure(crowd.per_second)} queries a second")
    return crowd


def clients(
    installation: Installation, scale: float, conf: Sequence[str]
) -> Iterator[Verdict]:
    options = ServerOptions(conf, hba=[f"host all {_VISITOR} {HOST}/32 trust"])
    crowds = []
    with running_cluster(installation, _SERVERS, options) as cluster:
        database = _spread(cluster, _SERVERS)
        answer = _load(database, round(_CLIENT_ROWS * scale))
        database.close()
        for system in _systems(database):
            # The last crowd's backends must not take the slots of this one's.
            for server in cluster.servers:
                server.restart()
                with server.connect() as session:
                    session.execute(f"DROP ROLE IF EXISTS {_VISITOR}")
                    session.execute(f"CREATE ROLE {_VISITOR} LOGIN")
            crowds.append(_run_crowd(cluster, system, answer, scale))

    stock, ours = crowds
    title = f"{ours.clients} clients on {_SERVERS} workers"
    basis = [stock.result, ours.result]
    queries = len(ours.failures) + len(ours.latencies)
    yield judge(
        f"{title}: no query fails",
        "; ".join([f"{len(ours.failures)} of {queries}", *ours.failures[:1]]),
        not ours.failures,
        basis,
    )
    yield judge(
        f"{title}: no ordinary login is refused",
        f"{ours.logins.count(False)} of {len(ours.logins)}",
        set(ours.logins) == {True},
        basis,
    )
    ours_s, stock_s = (statistics.median(c.latencies or [0]) for c in (ours, stock))
    yield judge(
        f"{title}: at least stock's throughput",
        (
            f"{figure(ours.per_second)} a second against {figure(stock.per_second)};"
            f" median {figure(ours_s)} s against {figure(stock_s)}"
        ),
        ours.per_second >= stock.per_second,
        basis,
    )


def _first_and_second(
    system: System, workload: Workload, result: Result
) -> list[float]:
    """The seconds of a new session's first two runs."""
    seconds = []
    with system.connect() as session:
        for _ in range(2):
            start = time.monotonic()
            result.rows = fetch_text(session, workload.query)[1]
            seconds.append(time.monotonic() - start)
            check_answer(result, workload.answer or [])
        if system.name == JOIN_OPT:
            result.plan = explain(session, workload.query)
            check_plan(workload, result)
    return seconds


def many_workers(
    installation: Installation, scale: float, conf: Sequence[str]
) -> Iterator[Verdict]:
    # A smaller join may rightly run another way.
    movement = Movement(("Shuffle",), 2) if scale >= 1 else None
    workload = Workload("many-workers", _QUERY, movement)
    workers, result = _scaled(_WORKERS, scale, _SERVERS), Result()
    with running_cluster(installation, _SERVERS, ServerOptions(conf)) as cluster:
        database = _spread(cluster, workers)
        workload = replace(
            workload, answer=_load(database, round(_WORKER_ROWS * scale))
        )
        database.close()
        turns = [
            [
                _first_and_second(system, workload, result)
                for system in _systems(database)
            ]
            for _ in range(RUNS)
        ]
    for run, name in enumerate(["first run", "second run"]):
        stock, ours = (
            statistics.median(t[side][run] for t in turns) for side in (0, 1)
        )
        yield judge(
            f"a shuffle on {workers} workers, {name}: no slower than stock",
            f"{figure(ours / stock)}x ({figure(ours)} s against {figure(stock)})",
            ours <= stock,
            [result],
        )
