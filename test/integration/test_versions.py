"""A worker of another major version is sent only what it reads as the coordinator does.

JOIN_OPT_OTHER_PG_CONFIGS names the other installations, with colons between them.
"""

import os
from contextlib import ExitStack

import psycopg2
import pytest

from builtin_walk import Walk, errors_of
from conftest import watching_logs
from harness import (
    Cluster,
    Installation,
    Server,
    by_hash,
    explain,
    fetch_answer,
    find_all,
    private_installation,
    scratch_directory,
)
from harness.lifetime import run_quietly

OTHERS = list(filter(None, os.environ.get("JOIN_OPT_OTHER_PG_CONFIGS", "").split(":")))
OLDEST_WITH_EXTENSION = 15

pytestmark = pytest.mark.skipif(
    not OTHERS, reason="JOIN_OPT_OTHER_PG_CONFIGS is not set"
)


def major_version(session):
    return int(session.value("SHOW server_version_num")) // 10000


def version_of(pg_config):
    return run_quietly([pg_config, "--version"]).split()[1][:2]


@pytest.fixture(scope="module", params=OTHERS, ids=list(map(version_of, OTHERS)))
def mixed(request, cluster):
    """A database with one worker, which has the extension if its version can."""
    is_plain = int(version_of(request.param)) < OLDEST_WITH_EXTENSION
    with ExitStack() as stack:
        if is_plain:
            other = Installation.of(request.param)
        else:
            other = stack.enter_context(private_installation(request.param))
        directory = stack.enter_context(scratch_directory())
        servers = Cluster(
            cluster.coordinator, [stack.enter_context(Server(other, directory / "w1"))]
        )
        stack.enter_context(watching_logs(servers))
        db = servers.create_database("mixed", extension=False)
        stack.callback(servers.drop_database, db.name)
        stack.callback(db.close)
        for session in [db.coordinator] if is_plain else [db.coordinator, *db.workers]:
            session.execute("CREATE EXTENSION join_opt")
        db.take_in()
        yield db


def test_every_shipped_call_is_read_alike(mixed):
    walk = Walk(mixed, workers=[0])
    walk.try_calls(walk.calls)
    parsed = [call for call in walk.calls if not walk.errors[call][0].startswith("42")]
    shipped = walk.shipped(parsed)

    # The queries below leave out the rows that fail, so those are compared directly.
    there = errors_of(mixed.workers[0], shipped)
    alike = [call for call in shipped if there[call] == walk.errors[call]]
    wrong = [
        f"{c.sql}: {there[c]}, not {walk.errors[c]}" for c in {*shipped} - {*alike}
    ]
    wrong += walk.differences([call for call in alike if "" in there[call]])
    assert not wrong, "\n".join(sorted(wrong))

    everyday = (
        "int4pl numeric_mul date_pl_interval textlike text_lt sum avg rank".split()
    )
    assert {*everyday, "substring", "date_trunc"} <= {call.name for call in shipped}


@pytest.fixture(scope="module")
def spans(mixed):
    """Table t has shards, and `whole` has its rows."""
    columns = "id int, word text, bytes bytea, span interval, amount numeric"
    rows = """SELECT n, CASE WHEN n % 2 = 0 THEN '1_003' ELSE '7' END, n::text::bytea,
        n * interval '1 hour', n FROM generate_series(1, 3000) n"""
    mixed.create_sharded("t", columns, by_hash("id", 2), rows)
    mixed.create_local("whole", columns, rows)
    mixed.coordinator.set(
        {"join_opt.strategy": "broadcast", "join_opt.log_decisions": "on"}
    )
    return mixed


def outcome(session, query):
    try:
        return fetch_answer(session, query)
    except psycopg2.Error as error:
        return error.pgcode


def check(db, query, since, subject):
    """It is right, and distributed unless one server is older than `since`."""
    session = db.coordinator
    expected = outcome(session, query.format("whole"))
    assert outcome(session, query.format("t")) == expected
    session.take_notices()
    plan = explain(session, query.format("t"), options="")
    notices = "".join(session.take_notices())
    here, there = major_version(session), major_version(db.workers[0])
    if here == there or min(here, there) >= since:
        assert find_all(plan, "Join Strategy") == ["Broadcast"], notices
    else:
        assert not find_all(plan, "Join Strategy")
        assert f'"w1" runs PostgreSQL {there}, where {subject}' in notices


INFINITIES = [("interval", "span", 17), ("numeric", "amount", 14)]
JOINED = "SELECT count(l.id), sum(r.id) FROM {} r LEFT JOIN few l ON l.id = r.id AND "


@pytest.fixture(scope="module")
def few(spans):
    """A small local table, with the infinities that the coordinator has."""
    span = "infinity" if major_version(spans.coordinator) >= 17 else "1 year"
    rows = [(1, span, "Infinity"), (2, "0", 0), (3, "1 day", 9), (4, span, "-Infinity")]
    spans.create_local("few", "id int, span interval, amount numeric", rows)
    return spans


@pytest.mark.parametrize("type_, column, since", INFINITIES)
def test_infinity_in_a_moved_row(few, type_, column, since):
    check(few, f"{JOINED} l.{column} > r.{column}", since, f"type {type_}")


@pytest.mark.parametrize("type_, column, since", INFINITIES)
def test_infinity_in_a_parameter(few, type_, column, since):
    value = f"(SELECT max({column}) FROM few)"
    condition = f"(l.id = 2 OR r.{column} < {value})"
    check(few, JOINED + condition, since, f"type {type_}")


@pytest.mark.parametrize("type_, column, since", INFINITIES)
def test_infinity_as_a_constant(few, type_, column, since):
    check(few, f"{JOINED} (l.id = 2 OR r.{column} < '5')", 0, "")
    if major_version(few.coordinator) >= since:
        for value in "'infinity'", "ANY ('{{5, infinity}}')":
            condition = f"(l.id = 2 OR r.{column} < {value})"
            check(few, JOINED + condition, since, f"type {type_}")


def test_digits_with_underscores(few):
    check(few, f"{JOINED} l.id < r.word::int", 16, "function int4in")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT min(bytes) FROM {}",
        "SELECT bit_xor(id) FROM {}",
        "SELECT count(*) FROM {} WHERE word::int > 7",
        "SELECT count(*) FROM {} WHERE span < 'infinity' AND isfinite(span)",
        "SELECT sum(extract(epoch FROM span) / 7) FROM {}",
        "SELECT count(*) FROM {} WHERE (extract(epoch FROM span) / 7)::text LIKE '%57'",
    ],
)
def test_on_one_table(spans, query):
    """postgres_fdw would send these by itself."""
    expected = outcome(spans.coordinator, query.format("whole"))
    assert outcome(spans.coordinator, query.format("t")) == expected
