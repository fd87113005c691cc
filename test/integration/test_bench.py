"""The benchmark runs, and can tell a wrong answer, strategy or figure."""

import subprocess
from dataclasses import replace
from decimal import Decimal

import pytest

from bench import reports, saved, slow_link, tpch_targets
from bench.column_cache import first_runs
from bench.estimates import distort, forget
from bench.measure import Result, first_difference, measure
from bench.meters import Usage, meter
from bench.plans import coordinator_joins
from bench.race import Variant, race
from bench.run import CLUSTER_STUDIES, STAR_STUDIES
from bench.suite import Movement, Workload
from bench.systems import (
    CACHE_OFF,
    CITUS,
    DUCKDB,
    JOIN_OPT,
    ONE_NODE,
    STOCK,
    UNFILTERED,
    System,
)
from bench.targets import report_verdicts, star_verdicts
from bench.tpch import QUERIES
from bench.verdict import print_targets
from bench.write_suite import Write, all_writes
from bench.write_targets import write_verdicts
from bench.writes import Written, race_write
from harness import by_hash, explain
from harness.installation import REPOSITORY, with_assertions

SELF_JOIN = "SELECT count(*) FROM t a JOIN t b USING (k)"


@pytest.fixture
def sharded(db):
    rows = "SELECT i, i % 500, repeat('x', 1000) FROM generate_series(1, 1000) i"
    db.create_sharded("t", "id int, k int, filler text", by_hash("id", 3), rows)
    return db


@pytest.mark.parametrize(
    "actual, expected, same",
    [
        ([("25.5220058532573370", "a ")], [("25.522005853257337", "a")], True),
        ([("56586554400.73",)], [("56586554400.74",)], False),
        ([(None,)], [("0",)], False),
        ([("a",)], [("b",)], False),
        ([("1",)], [("1",), ("1",)], False),
        ([("1", "2")], [("1",)], False),
        ([("2024-03-01 00:00:00",)], [("2024-03-01 00:00:00+00",)], True),
        ([("2024-03-01 00:00:00",)], [("2024-03-01 00:00:00+01",)], False),
        ([("1",), ("2",)], [("2",), ("1",)], False),
    ],
)
def test_answers_are_compared(actual, expected, same):
    assert (first_difference(actual, expected) is None) == same


@pytest.mark.parametrize(
    "actual, slack, same",
    [
        ([("b", "2.505"), ("a", "1")], 0, True),
        ([("b", "2.5050"), ("a", "1.0")], 0, True),
        ([("b", "1"), ("a", "2.505")], 0, False),
        ([("b", "2.50"), ("a", "1")], 0, False),
        ([("b", "2.50"), ("a", "1")], Decimal("0.005"), True),
        ([("b", "2.49"), ("a", "1")], Decimal("0.005"), False),
    ],
)
def test_unordered_answers_are_compared(actual, slack, same):
    expected = [("a", "1"), ("b", "2.505")]
    assert (first_difference(actual, expected, False, slack) is None) == same


def test_every_run_is_checked_and_a_faulty_time_is_not_saved(db, tmp_path):
    db.coordinator.execute("CREATE SEQUENCE s")
    system = System(ONE_NODE, db)
    steady, drifting = (
        measure(system, Workload("w", query), 0, runs=1)
        for query in ("SELECT 1", "SELECT nextval('s') < 3")
    )
    assert drifting.faults == ["two runs differ: got ('f',), expected ('t',)"]

    saved.save({"s": {"w": {"a": steady, "b": drifting}}}, 1, tmp_path / "times")
    assert saved.load(tmp_path / "times")["s, scale 1"]["w"] == {
        "a": saved.Times(
            steady.first.seconds, steady.second.seconds, steady.usage.seconds
        ),
        "b": saved.Times(note="failed"),
    }


@pytest.mark.parametrize(
    "name, code, unfinished, faults",
    [
        (CITUS, "0A000", "refused: no", 0),
        (CITUS, "XX000", "error: no", 0),
        (ONE_NODE, "0A000", "failed", 1),
    ],
)
def test_an_error_is_not_a_refusal(db, name, code, unfinished, faults):
    query = f"DO $$ BEGIN RAISE 'no' USING ERRCODE = '{code}'; END $$"
    result = measure(System(name, db), Workload("w", query), 0)
    assert (result.unfinished, len(result.faults)) == (unfinished, faults)


def taking(seconds):
    return Usage(seconds, 1, 1, 1, 1)


@pytest.mark.parametrize(
    "most, last, met",
    [
        (1.3, 3.9, [True, True]),
        (1.3, 4.1, [True, False]),
        (1.6, 1.6, [False, True]),
        (1.3, None, [None, None]),
    ],
)
def test_reports_are_judged_against_duckdb(most, last, met):
    results = {
        name: {DUCKDB: Result(taking(1)), JOIN_OPT: Result(taking(most))}
        for name in reports.NAMES
    }
    results[reports.NAMES[-1]][JOIN_OPT] = Result(last and taking(last))
    assert [verdict.met for verdict in report_verdicts(results)] == met


@pytest.mark.parametrize("first, met", [(2.3, True), (2.5, False), (None, None)])
def test_first_runs_are_judged_against_those_without_the_cache(first, met):
    by_system = {
        JOIN_OPT: Result(taking(1), first=first and taking(first), second=taking(3)),
        CACHE_OFF: Result(taking(1), first=taking(2), second=taking(1)),
    }
    assert first_runs("s", {"w": by_system}).met is met


def test_the_wrong_strategy_is_a_fault(sharded):
    system = System(JOIN_OPT, sharded)
    shuffle = {"join_opt.strategy": "shuffle"}
    workload = Workload("w", SELF_JOIN, Movement(("Shuffle",), 2), shuffle)
    assert measure(system, workload, 0).faults == []

    for settings in ({"join_opt.strategy": "broadcast"}, {"join_opt.enabled": "off"}):
        assert measure(system, replace(workload, settings=settings), 0).faults


def test_joins_left_on_the_coordinator_are_counted(sharded):
    session = sharded.coordinator
    session.set({"join_opt.strategy": "shuffle"})
    assert coordinator_joins(explain(session, SELF_JOIN)) == 0
    session.set({"join_opt.enabled": "off"})
    assert coordinator_joins(explain(session, SELF_JOIN)) == 1


def test_the_kernel_counts_what_crosses_the_coordinator(sharded):
    session = sharded.coordinator
    session.set({"join_opt.enabled": "off"})
    usage = meter(sharded, lambda: session.execute("SELECT count(filler) FROM t"), 2)
    assert 1_000_000 < usage.coordinator_bytes < 1_100_000
    assert usage.network_bytes > usage.coordinator_bytes


@pytest.mark.parametrize(
    "seconds, faults, verdict",
    [(0.7, [], "met"), (0.8, [], "MISSED"), (0.7, ["wrong answer"], "MISSED")],
)
def test_targets_are_judged(capsys, seconds, faults, verdict):
    by_system = {
        ONE_NODE: Result(Usage(3, 1, 1, 1, 1)),
        JOIN_OPT: Result(Usage(seconds, 1, 1, 1, 1), faults=faults),
    }
    print_targets(star_verdicts({"broadcast": by_system}, None), 1)
    [line] = [
        s
        for s in capsys.readouterr().out.splitlines()
        if "broadcast" in s and ONE_NODE in s
    ]
    assert line.split("|")[-2].strip() == verdict


@pytest.mark.slow
def test_workloads_agree_and_take_their_strategies():
    command = [REPOSITORY / "test/run", "bench", "star", "reports", "everyday"]
    command += ["--scale=0.01", "--runs=1", "--conf=shared_buffers=64MB"]
    command += [f"--systems={ONE_NODE},{STOCK},{JOIN_OPT}"]
    run = subprocess.run(
        command, stdout=subprocess.PIPE, text=True, env=with_assertions()
    )
    assert run.returncode == 0, run.stdout
    assert (
        run.stdout.count("same answer") == 2 * run.stdout.count("answer to match") > 0
    )


def tpch_verdict(words, **q1):
    """The verdict where join_opt wins every query, but for these results of q1."""
    ours = Result(Usage(1, 1, 1, 1, 1), planning_ms=1, matches_published=True)
    theirs = Result(Usage(2, 4, 1, 1, 1))
    systems = {JOIN_OPT: ours, ONE_NODE: theirs, STOCK: theirs, UNFILTERED: theirs}
    systems[DUCKDB] = Result(Usage(0.8, 0, 0, 1, 0))
    results = {query: dict(systems) for query in QUERIES}
    for system, changes in q1.items():
        results["q1"][system] = replace(systems[system], **changes)
    [verdict] = [v for v in tpch_targets.verdicts(results) if words in v.target]
    return verdict.met


@pytest.mark.parametrize(
    "words, q1, met",
    [
        ("published", {}, True),
        ("published", {JOIN_OPT: {"matches_published": None}}, False),
        ("plans in", {}, True),
        ("plans in", {JOIN_OPT: {"planning_ms": 21}}, False),
        ("no query is slower", {STOCK: {"usage": None}}, True),
        ("no query is slower", {STOCK: {"usage": Usage(0.9, 1, 1, 1, 1)}}, False),
        ("no query is slower", {JOIN_OPT: {"usage": None}}, False),
        ("time of one-node", {}, True),
        ("time of one-node", {JOIN_OPT: {"usage": None}}, False),
        ("time of one-node", {ONE_NODE: {"usage": None}}, None),
        ("time of duckdb", {}, True),
        ("time of duckdb", {JOIN_OPT: {"usage": Usage(2, 1, 1, 1, 1)}}, False),
        ("fewer bytes", {}, True),
        ("fewer bytes", {JOIN_OPT: {"usage": Usage(1, 9, 1, 1, 1)}}, False),
    ],
)
def test_tpch_targets_are_judged(words, q1, met):
    assert tpch_verdict(words, **q1) is met


def test_false_statistics_reach_the_planner_and_do_not_last(sharded):
    def estimate(premise):
        variant = Variant(Workload("w", "SELECT id FROM t ORDER BY 1"), premise)
        system = System(STOCK, sharded, {"join_opt.enabled": "off"})
        return race(system, [variant], 1)["w"].plan["Plan"]["Plan Rows"]

    assert estimate(distort("t", 1000)) == 1_000_000
    assert estimate(distort("t", 0.001)) < 10
    assert estimate(forget("t")) != 1000
    assert estimate(None) == 1000


def test_a_link_that_cannot_be_made_is_not_measured(installation, monkeypatch):
    def refuse(*_arguments):
        raise OSError("unshare: Operation not permitted")

    monkeypatch.setattr("harness.network._call_libc", refuse)
    assert [v.met for v in slow_link.verdicts(installation, 0.01, [])] == [None, None]


@pytest.mark.slow
def test_the_studies_give_right_answers():
    command = [REPOSITORY / "test/run", "bench", "--scale=0.01", "--runs=1"]
    command += ["--conf=shared_buffers=64MB", *STAR_STUDIES, *CLUSTER_STUDIES]
    run = subprocess.run(
        command, stdout=subprocess.PIPE, text=True, env=with_assertions()
    )
    assert run.returncode == 0, run.stdout
    for study in (
        "filters:",
        "no statistics:",
        "lookup,",
        "skew,",
        "slow link:",
        "5 ms away:",
        "spill:",
        "growth,",
        "parallel:",
        "8 workers:",
        "clients on 4 workers:",
        "a shuffle on 4 workers,",
        "distribute_table:",
        "plain workers:",
        "cliffs, planning",
    ):
        assert study in run.stdout.partition("## Targets")[2]


@pytest.mark.slow
def test_the_writes_leave_the_same_tables():
    command = [REPOSITORY / "test/run", "bench", "writes", "--scale=0.002", "--runs=1"]
    command += ["--conf=shared_buffers=64MB", f"--systems={ONE_NODE},{STOCK}"]
    run = subprocess.run(
        command, stdout=subprocess.PIPE, text=True, env=with_assertions()
    )
    assert run.returncode == 0, run.stdout
    assert run.stdout.count("the table to match") == len(all_writes(1))
    assert run.stdout.count("same table") == 5  # the upsert and the MERGE are refused


def test_a_wrong_table_and_a_stock_write_are_faults(sharded):
    def faults(name, number):
        first, second = (
            System(n, sharded, {"join_opt.enabled": "off", "app.k": k})
            for n, k in [(ONE_NODE, "1"), (name, number)]
        )
        statement = "UPDATE t SET k = current_setting('app.k')::int WHERE id < 4"
        results = race_write(Write("w", "t", statement, 1), [first, second], 0, 1)
        return " ".join(results[name].faults)

    assert faults(STOCK, "1") == ""
    assert faults(STOCK, "2").startswith("wrong table")
    assert faults(JOIN_OPT, "1") == "ran the stock way"
    assert sharded.coordinator.value("SELECT sum(k) FROM t WHERE id < 4") == 6


@pytest.mark.parametrize(
    "ours, met",
    [
        ({}, [True, True, True]),
        ({"usage": Usage(4.1, 1, 4, 1, 1)}, [False, True, True]),
        ({"usage": Usage(5.1, 1, 4, 1, 1)}, [False, False, True]),
        ({"usage": Usage(3.9, 1, 5, 1, 1)}, [True, True, False]),
        ({"plan": {"Coordinator Bytes": 5}}, [True, True, False]),
        ({"usage": None}, [False, False, False]),
        ({"faults": ["wrong table"]}, [False, False, False]),
    ],
)
def test_the_targets_of_an_insert_are_judged(ours, met):
    results = {
        ONE_NODE: Written(Usage(10, 1, 1, 1, 1)),
        CITUS: Written(Usage(5, 1, 1, 1, 1)),
        JOIN_OPT: replace(Written(Usage(3.9, 1, 4, 1, 1), table_bytes=100), **ours),
    }
    assert [v.met for v in write_verdicts(all_writes(1)[0], results)] == met
