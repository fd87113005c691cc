"""Two small sharded tables, whose join is made to use the data channel."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg2
import pytest

from harness import (
    Database,
    Server,
    Session,
    assert_same_answer,
    by_hash,
    explain,
    find_all,
)
from harness.explain import Plan
from harness.proxy import Proxy

ROWS = 3000
COLUMNS = "id int, k int, t text"
SOURCE = f"""SELECT i, i * 7 % {ROWS} + 1, md5(i::text) || md5((-i)::text)
    || md5((i + 0.5)::text) FROM generate_series(1, {ROWS}) i"""

# Every row of a has one partner in b, and neither is sharded by k.
JOIN = "a JOIN b USING (k)"
TOTAL = f"SELECT count(*), sum(hashtext(a.t || b.t)) FROM {JOIN}"
SHUFFLE = {"join_opt.strategy": "shuffle", "join_opt.direct_threshold": "0"}

_PATIENCE_SECONDS = 60


def create_pairs(db: Database) -> Database:
    for table in "ab":
        db.create_sharded(table, COLUMNS, by_hash("id", len(db.workers)), SOURCE)
    db.coordinator.set(SHUFFLE)
    return db


def shuffling(session: Session) -> Session:
    session.set(SHUFFLE)
    return session


def check(session: Session, query: str = TOTAL) -> Plan:
    """The query gives the stock answer, and joins on the workers."""
    assert_same_answer(session, query)
    plan = explain(session, query)
    assert find_all(plan, "Join Strategy"), f"not distributed: {query}"
    return plan


def is_distributed(session: Session, statement: str) -> bool:
    return bool(find_all(explain(session, statement, options=""), "Join Strategy"))


def assert_direct(session: Session, query: str = TOTAL) -> None:
    """As check(), and the rows went from worker to worker."""
    plan = check(session, query)
    assert find_all(plan, "Relay Reason") == []
    assert "Direct" in find_all(plan, "Transport")


def relay_reason(session: Session, query: str = TOTAL) -> str:
    """As check(), and the coordinator had to relay; returns why."""
    reasons = find_all(check(session, query), "Relay Reason")
    assert reasons
    return "\n".join(reasons)


@contextmanager
def fails(sqlstate: str, message: str | None = None) -> Iterator[Any]:
    with pytest.raises(psycopg2.Error, match=message) as caught:
        yield caught
    assert caught.value.pgcode == sqlstate, caught.value


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def spool_files(servers: Sequence[Server]) -> list[str]:
    pattern = "base/pgsql_tmp/*join_opt*"
    return [str(path) for s in servers for path in s.data_directory.glob(pattern)]


def assert_nothing_left(db: Database) -> None:
    """No file, running statement or open transaction stays on a worker.

    No seat stays granted either, since a grant ends with its transaction.
    """
    busy = """SELECT query FROM pg_stat_activity WHERE state <> 'idle'
        AND datname = current_database()
        AND application_name IN ('postgres_fdw', 'join_opt')"""
    for server in db.worker_servers:
        with server.connect(db.name) as session:
            wait_until(lambda: not session.execute(busy))
    wait_until(lambda: not spool_files([db.coordinator_server, *db.worker_servers]))


@contextmanager
def proxied(db: Database) -> Iterator[Proxy]:
    """From now on everyone reaches w2 through the proxy."""
    with Proxy(db.worker_servers[1]) as proxy:
        db.coordinator.execute(f"ALTER SERVER w2 OPTIONS (SET port '{proxy.port}')")
        db.connect_workers()
        yield proxy
