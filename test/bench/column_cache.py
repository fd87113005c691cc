"""What the column cache costs when it is empty, too small, outdated or large.

The studies run their queries in turn, as passes, so that they must share the cache.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from harness import Database, Session
from harness.session import Row

from .measure import first_difference, run_query
from .report import Results, figure, megabytes
from .suite import Suite, Workload
from .systems import CACHE_OFF, JOIN_OPT, System, Testbed, empty_the_cache, uncached
from .verdict import Verdict, judge

_FIRST_RUN_LIMIT = 1.2
_TOO_SMALL_LIMIT, _TOO_SMALL_BY = 1.1, 5
_UPDATED_LIMIT = 1.3
_GROWTH_LIMIT, _GROWTH = 6, 5

_FILLING_PASSES = 2
_SIZE = "join_opt.column_cache_size"

_UPDATE = """UPDATE lineitem
    SET l_quantity = l_quantity + 1, l_extendedprice = l_extendedprice + 1
    WHERE hashint8extended(l_orderkey, l_linenumber) % 100 = 0"""


@dataclass(frozen=True)
class Lab:
    """What a study takes from the run."""

    tpch: Callable[[float], Suite]
    testbed: Callable[[Suite], AbstractContextManager[Testbed]]
    scale: float
    runs: int


@dataclass
class _Passes:
    """Runs of some queries in turn.  Each must give the rows of the cache-off pass."""

    system: System
    session: Session
    workloads: Sequence[Workload]
    answers: dict[str, list[Row]] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    @classmethod
    def start(cls, bed: Testbed, workloads: Sequence[Workload]) -> "_Passes":
        system = bed.system(JOIN_OPT)
        passes = cls(system, bed.cleanup.enter_context(system.connect()), workloads)
        passes.learn_answers()
        return passes

    def learn_answers(self) -> None:
        self.answers = {}
        self.run_uncached()

    def run_uncached(self) -> float:
        with self.session.settings(uncached(self.system).settings):
            return self.run("with the cache off")

    def run(self, note: str) -> float:
        seconds = 0.0
        for workload in self.workloads:
            usage, rows = run_query(self.system, self.session, workload.query)
            seconds += usage.seconds
            expected = self.answers.setdefault(workload.name, rows)
            if difference := first_difference(rows, expected):
                self.faults.append(f"wrong answer to {workload.name}: {difference}")
        print(f"A pass of {len(self.workloads)} queries, {note}: {figure(seconds)} s")
        return seconds

    def fill(self) -> None:
        empty_the_cache(self.system.database)
        for _ in range(_FILLING_PASSES):
            self.run("filling the cache")

    def warm_seconds(self, runs: int) -> float:
        self.fill()
        return statistics.median_high(self.run("warm") for _ in range(runs))


def _most_on_a_worker(database: Database, query: str) -> int:
    return max(int(worker.value(query) or 0) for worker in database.workers)


def _bytes_held(database: Database) -> int:
    held = "SELECT sum(bytes) FROM join_opt.column_cache_usage"
    return _most_on_a_worker(database, held)


def _resize(database: Database, size: int) -> None:
    """In postgresql.conf, which each start writes anew, so kept data forgets it."""
    kilobytes = size // 1024
    for server, session in zip(database.worker_servers, database.workers):
        with (server.data_directory / "postgresql.conf").open("a") as conf:
            conf.write(f"{_SIZE} = {kilobytes}kB\n")
        loaded = "SELECT pg_conf_load_time()"
        before = session.value(loaded)
        session.execute("SELECT pg_reload_conf()")
        while session.value(loaded) == before:
            time.sleep(0.01)


def _size(database: Database) -> int:
    return _most_on_a_worker(
        database, f"SELECT pg_size_bytes(current_setting('{_SIZE}'))"
    )


def _hold_everything(database: Database) -> None:
    heaps = """SELECT sum(pg_table_size(oid)) FROM pg_class
        WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'"""
    _resize(database, max(_size(database), _most_on_a_worker(database, heaps)))


def _ratio_verdict(
    target: str, times: tuple[float, float], limit: float, note: str, faults: list[str]
) -> Verdict:
    ours, other = times
    measured = f"{figure(ours / other)}x ({figure(ours)} s against {figure(other)})"
    if faults:
        return Verdict(target, faults[0], False, faults)
    return Verdict(target, f"{measured}; {note}", ours <= limit * other)


def first_runs(title: str, results: Results) -> Verdict:
    target = (
        f"{title}: first runs, with an empty cache, at most {_FIRST_RUN_LIMIT}x those"
        " with the cache off"
    )
    totals = []
    for system in JOIN_OPT, CACHE_OFF:
        times = [
            (result.first.seconds, result.second.seconds)
            for by_system in results.values()
            if (result := by_system.get(system)) and result.first and result.second
        ]
        if len(times) < len(results):
            return Verdict(target)
        totals.append([sum(run) for run in zip(*times)])
    first, second = (ours / off for ours, off in zip(*totals))
    return judge(
        target,
        f"{figure(first)}x; second runs, which fill it, {figure(second)}x",
        first <= _FIRST_RUN_LIMIT,
        [by_system[s] for by_system in results.values() for s in (JOIN_OPT, CACHE_OFF)],
    )


def too_small(lab: Lab) -> Verdict:
    target = (
        f"cache: a table {_TOO_SMALL_BY} times its size, at most {_TOO_SMALL_LIMIT}x"
        " the time with the cache off"
    )
    with lab.testbed(lab.tpch(lab.scale)) as bed:
        # These two read nothing but lineitem.
        scans = [w for w in bed.suite.workloads if w.name in ("q1", "q6")]
        passes = _Passes.start(bed, scans)
        database = passes.system.database
        _hold_everything(database)
        passes.fill()
        needed = _bytes_held(database)
        _resize(database, needed // _TOO_SMALL_BY)
        size = _size(database)
        note = f"{megabytes(needed)} MB of columns in {megabytes(size)} MB"
        if not 0 < size * _TOO_SMALL_BY <= needed:
            return Verdict(target, f"cannot be set up: {note}")
        passes.fill()
        turns = [(passes.run("warm"), passes.run_uncached()) for _ in range(lab.runs)]
    on, off = (statistics.median_high(times) for times in zip(*turns))
    return _ratio_verdict(target, (on, off), _TOO_SMALL_LIMIT, note, passes.faults)


def after_updates(lab: Lab) -> Verdict:
    target = (
        "cache: TPC-H's third run after 1% of lineitem was updated and vacuumed, at"
        f" most {_UPDATED_LIMIT}x the time before"
    )
    with lab.testbed(replace(lab.tpch(lab.scale), disposable=True)) as bed:
        passes = _Passes.start(bed, bed.suite.workloads)
        before, old_answers = passes.warm_seconds(lab.runs), passes.answers
        passes.session.execute(_UPDATE)
        passes.system.database.everywhere("VACUUM")
        passes.system.database.everywhere("CHECKPOINT")
        passes.learn_answers()
        if passes.answers == old_answers:
            passes.faults.append("the update changed no answer")
        first, second, third = (passes.run("after the update") for _ in range(3))
    note = f"the first two {figure(first)} and {figure(second)} s"
    return _ratio_verdict(target, (third, before), _UPDATED_LIMIT, note, passes.faults)


def growth(lab: Lab) -> Verdict:
    target = (
        f"cache: TPC-H at {_GROWTH} times the scale, at most {_GROWTH_LIMIT}x the time"
    )
    seconds, faults = [], []
    for scale in lab.scale, lab.scale * _GROWTH:
        with lab.testbed(lab.tpch(scale)) as bed:
            passes = _Passes.start(bed, bed.suite.workloads)
            _hold_everything(passes.system.database)
            seconds.append(passes.warm_seconds(lab.runs))
            held = _bytes_held(passes.system.database)
            faults += passes.faults
    small, large = seconds
    note = f"a worker's cache holds {megabytes(held)} MB"
    return _ratio_verdict(target, (large, small), _GROWTH_LIMIT, note, faults)
