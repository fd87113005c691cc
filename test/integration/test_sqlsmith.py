"""A short run of SQLsmith, and checks that its faults are noticed."""

import os
import re
import signal
import time
from contextlib import closing, contextmanager
from itertools import islice

import pytest

from smith.campaign import run_queries, running_lab
from smith.generator import Query, generate
from smith.trial import Verdict

JOIN = "SELECT a.label FROM hashed a JOIN ranged b USING (big)"


@pytest.fixture(scope="module")
def lab(installation):
    with running_lab(installation, timeout="2s") as running:
        yield running


def campaign(lab, count):
    with closing(generate(lab.plain, seed=1)) as queries:
        return run_queries(lab.judge, queries, count, max_faults=1)


def verdict(lab, sql):
    return lab.judge.try_query(Query(sql, {"join_opt.strategy": "shuffle"})).verdict


@contextmanager
def on_first_worker(lab, damage, repair):
    def execute(sql):
        with lab.sharded.connect(lab.sharded.worker_servers[0]) as session:
            session.execute(sql)

    execute(damage)
    try:
        yield
    finally:
        execute(repair)


def hashed_shard_as_view(lab, condition):
    return on_first_worker(
        lab,
        "ALTER TABLE hashed_0 RENAME TO real;"
        f" CREATE VIEW hashed_0 AS SELECT * FROM real WHERE {condition}",
        "DROP VIEW hashed_0; ALTER TABLE real RENAME TO hashed_0",
    )


def wait_for_log(server, text):
    deadline = time.monotonic() + 60
    while text not in server.log():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_fixed_seed_finds_no_fault(lab):
    tally = campaign(lab, 150)
    assert not tally.faults
    # Queries that fail, read nothing or fall back would pass unnoticed.
    assert tally.on_workers > 0.45 * tally.verdicts.total(), tally.summary()
    assert tally.verdicts[Verdict.ANSWERED] > 120, tally.summary()
    assert tally.with_our_scan > 40, tally.summary()


def test_a_seed_repeats_and_calls_nothing_that_has_effects(lab):
    def first_queries():
        with closing(generate(lab.plain, seed=2)) as queries:
            return list(islice(queries, 200))

    queries = first_queries()
    assert queries == first_queries()
    called = {n for q in queries for n in re.findall(r"pg_catalog\.(\w+)\(", q.sql)}
    with lab.plain.connect() as session:
        volatile = session.value(
            "SELECT array_agg(proname::text) FROM pg_proc WHERE provolatile = 'v'"
        )
    assert len(called) > 50
    # Some of these have a volatile namesake, which takes other types.
    assert called & set(volatile) <= {"random", "ts_rewrite"}


def test_sql_that_a_worker_rejects_is_shown_with_its_query(lab, capsys):
    with on_first_worker(
        lab,
        "ALTER TABLE hashed_0 RENAME TO hidden",
        "ALTER TABLE hidden RENAME TO hashed_0",
    ):
        assert campaign(lab, 150).verdicts[Verdict.ERROR] == 1
    shown = capsys.readouterr().out
    assert "42P01" in shown and "public.hashed" in shown.partition("\nSET ")[2]


def test_an_internal_error_is_a_fault_unless_plain_tables_raise_it(lab):
    internal = "acldefault(letter, 0) IS NULL"
    assert verdict(lab, f"SELECT {internal} FROM hashed") == Verdict.OWN_ERROR
    with hashed_shard_as_view(lab, internal):
        assert verdict(lab, JOIN) == Verdict.ERROR
        # Another internal error on plain tables is no excuse.
        other = 'SELECT "interval"(max(span), min(id) % 2 * 2 + 1) FROM hashed'
        assert verdict(lab, other) == Verdict.ERROR
    assert verdict(lab, other) == Verdict.OWN_ERROR


def test_an_error_that_the_order_of_rows_decides_is_no_fault(lab):
    def fails_for(rows, offset):
        row = f"(SELECT id FROM {rows} OFFSET {offset} LIMIT 1)"
        query = f"SELECT (id || 'x')::int FROM lone WHERE {row} = 2"
        return verdict(lab, query)

    assert {fails_for("hashed", n) for n in range(12)} == {
        Verdict.ANSWERED,
        Verdict.OWN_ERROR,
    }


def test_a_crash_is_a_fault_and_the_run_goes_on(lab):
    assert verdict(lab, JOIN) == Verdict.ANSWERED
    with lab.sharded.connect(lab.sharded.worker_servers[0]) as session:
        pid = session.value(
            "SELECT min(pid) FROM pg_stat_activity"
            " WHERE application_name = 'postgres_fdw'"
        )
    os.kill(pid, signal.SIGKILL)
    # postgres_fdw may connect again in time, and then only the log tells.
    wait_for_log(lab.sharded.worker_servers[0], "terminated by signal")
    assert verdict(lab, JOIN) == Verdict.CRASH
    assert verdict(lab, JOIN) == Verdict.ANSWERED
