"""TPC-H's targets, judged against one run's results."""

from collections.abc import Iterator, Mapping

from . import plans
from .measure import Result
from .report import Results, figure, megabytes
from .systems import CITUS, DUCKDB, JOIN_OPT, ONE_NODE, STOCK, UNFILTERED
from .tpch import QUERIES
from .verdict import Verdict, judge

_TOTAL_LIMIT = 0.67
_DUCKDB_LIMIT = 1.3
_CITUS_GAIN = 3
_PLANNING_MS = 20
_FEWER_BYTES = 3

# One system's results by query; empty unless it was given all the queries.
_Column = Mapping[str, Result]


def _column(results: Results, system: str) -> _Column:
    if all(system in results.get(query, {}) for query in QUERIES):
        return {query: results[query][system] for query in QUERIES}
    return {}


def _seconds(column: _Column) -> float:
    return sum(r.usage.seconds for r in column.values() if r.usage)


def _bytes(column: _Column) -> float:
    return sum(r.usage.network_bytes for r in column.values() if r.usage)


def _unfinished(column: _Column) -> list[str]:
    return [query for query, result in column.items() if not result.usage]


def all_but(exceptions: list[str]) -> str:
    count = f"{len(QUERIES) - len(exceptions)} of {len(QUERIES)}"
    return f"{count}; not {', '.join(exceptions)}" if exceptions else count


def _answers(ours: _Column) -> Verdict:
    target = "TPC-H: every query gives the published answer"
    if all(result.matches_published is None for result in ours.values()):
        return Verdict(target)
    wrong = [query for query, result in ours.items() if not result.matches_published]
    return Verdict(target, all_but(wrong), not wrong)


def _placement(ours: _Column) -> Verdict:
    target = "TPC-H: every join over a sharded table is on the workers"
    if not ours:
        return Verdict(target)
    left = [q for q, r in ours.items() if not r.plan or plans.coordinator_joins(r.plan)]
    return Verdict(target, all_but(left), not left)


def _planning(ours: _Column) -> Verdict:
    target = f"TPC-H: every query plans in under {_PLANNING_MS} ms"
    times = {q: r.planning_ms for q, r in ours.items() if r.planning_ms is not None}
    if not times:
        return Verdict(target)
    slow = [query for query in ours if times.get(query, _PLANNING_MS) >= _PLANNING_MS]
    measured = f"{all_but(slow)}; at most {figure(max(times.values()))} ms"
    return Verdict(target, measured, not slow)


def _against_stock(ours: _Column, stock: _Column) -> Verdict:
    target = f"TPC-H: no query is slower than {STOCK}"
    if not (ours and stock):
        return Verdict(target)
    slower = []
    for query in QUERIES:
        mine, theirs = ours[query].usage, stock[query].usage
        # A stock query that ran out of time is slower than any that finished.
        if mine is None or (theirs and mine.seconds > theirs.seconds):
            slower.append(query)
    return judge(target, all_but(slower), not slower, ours.values())


def _incomparable(target: str, ours: _Column, theirs: _Column) -> Verdict | None:
    """A total means nothing unless both systems finished every query."""
    if not (ours and theirs):
        return Verdict(target)
    if unfinished := _unfinished(ours):
        return Verdict(target, f"unfinished: {', '.join(unfinished)}", False)
    if unfinished := _unfinished(theirs):
        return Verdict(target, f"the baseline left unfinished: {', '.join(unfinished)}")
    return None


def _total_time(target: str, ours: _Column, theirs: _Column, limit: float) -> Verdict:
    if verdict := _incomparable(target, ours, theirs):
        return verdict
    mine, other = _seconds(ours), _seconds(theirs)
    measured = f"{figure(mine / other)}x ({figure(mine)} s against {figure(other)})"
    return judge(target, measured, mine <= other * limit, ours.values())


def _against_citus(ours: _Column, citus: _Column) -> Verdict:
    target = (
        f"TPC-H: at least {_CITUS_GAIN}x faster than {CITUS} on the queries that it"
        " runs"
    )
    ran = {query: result for query, result in citus.items() if result.usage}
    mine = {query: result for query, result in ours.items() if query in ran}
    if verdict := _incomparable(target, mine, ran):
        return verdict
    gain = _seconds(ran) / _seconds(mine)
    return judge(
        target,
        f"{figure(gain)}x on {len(ran)} queries",
        gain >= _CITUS_GAIN,
        mine.values(),
    )


def _total_bytes(ours: _Column, unfiltered: _Column) -> Verdict:
    target = f"TPC-H: at least {_FEWER_BYTES}x fewer bytes than with filters off"
    if verdict := _incomparable(target, ours, unfiltered):
        return verdict
    on, off = _bytes(ours), _bytes(unfiltered)
    measured = f"{figure(off / on)}x ({megabytes(on)} MB against {megabytes(off)})"
    return judge(target, measured, off >= on * _FEWER_BYTES, ours.values())


def verdicts(results: Results) -> Iterator[Verdict]:
    ours, unfiltered = _column(results, JOIN_OPT), _column(results, UNFILTERED)
    yield _answers(ours)
    yield _placement(ours)
    target = f"TPC-H: at most {_TOTAL_LIMIT}x the total time of {ONE_NODE}"
    yield _total_time(target, ours, _column(results, ONE_NODE), _TOTAL_LIMIT)
    target = f"TPC-H: at most {_DUCKDB_LIMIT}x the total time of {DUCKDB}"
    yield _total_time(target, ours, _column(results, DUCKDB), _DUCKDB_LIMIT)
    yield _against_citus(ours, _column(results, CITUS))
    yield _against_stock(ours, _column(results, STOCK))
    yield _planning(ours)
    yield _total_bytes(ours, unfiltered)
    yield _total_time("TPC-H: no slower than with filters off", ours, unfiltered, 1)
