"""The star workloads' targets, judged against one run's results."""

import statistics
from collections.abc import Iterator

from harness import find_all

from . import reports
from .memory import Peak, memory_verdict
from .report import Results, figure, usage_of
from .systems import CITUS, CITUS_TUNED, DUCKDB, JOIN_OPT, ONE_NODE, STOCK
from .verdict import Verdict, judge

# Workload, baseline, and the most time join_opt may take as a share of the baseline's.
_TIME_LIMITS = (
    ("broadcast", ONE_NODE, 1 / 4),
    ("broadcast", CITUS_TUNED, 1 / 5),
    *(
        (workload, baseline, 1 / 2.5)
        for workload in ("one-sided", "two-sided")
        for baseline in (ONE_NODE, CITUS, CITUS_TUNED)
    ),
    ("full", STOCK, 1 / 3),
    ("scan", ONE_NODE, 1.5),
    ("tiny", STOCK, 1.5),
    ("tiny-shuffle", STOCK, 5),
)
_COORDINATOR_CPU_SHARE = 0.10
_COORDINATOR_BYTE_SHARE = 0.05
_REPORTS_MEAN_LIMIT, _REPORTS_EACH_LIMIT = 1.5, 4


def _judge(
    target: str, results: Results, workload: str, measured: str, met: bool
) -> Verdict:
    return judge(target, measured, met, [results[workload][JOIN_OPT]])


def _time_verdicts(results: Results) -> Iterator[Verdict]:
    for workload, baseline, limit in _TIME_LIMITS:
        if limit < 1:
            target = f"{workload}: at least {1 / limit:g}x faster than {baseline}"
        else:
            target = f"{workload}: at most {limit:g}x the time of {baseline}"
        ours = usage_of(results.get(workload, {}), JOIN_OPT)
        theirs = usage_of(results.get(workload, {}), baseline)
        if ours and theirs:
            share = ours.seconds / theirs.seconds
            measured = f"{figure(1 / share if limit < 1 else share)}x"
            yield _judge(target, results, workload, measured, share <= limit)
        else:
            yield Verdict(target)


def _coordinator_verdicts(results: Results) -> Iterator[Verdict]:
    by_system = results.get("two-sided", {})
    ours, stock = usage_of(by_system, JOIN_OPT), usage_of(by_system, STOCK)
    cpu_share = byte_share = None
    if ours and stock and stock.coordinator_cpu:
        cpu_share = ours.coordinator_cpu / stock.coordinator_cpu
    if ours:
        # The kernel forgets a socket once it is closed, so ask EXPLAIN as well.
        reported = sum(find_all(by_system[JOIN_OPT].plan, "Coordinator Bytes"))
        byte_share = max(ours.coordinator_bytes, reported) / ours.network_bytes

    for what, share, limit in (
        ("its stock CPU time", cpu_share, _COORDINATOR_CPU_SHARE),
        ("the bytes", byte_share, _COORDINATOR_BYTE_SHARE),
    ):
        target = f"two-sided: coordinator under {limit:.0%} of {what}"
        if share is None:
            yield Verdict(target)
        else:
            yield _judge(target, results, "two-sided", f"{share:.1%}", share < limit)


def star_verdicts(results: Results, peaks: tuple[Peak, Peak] | None) -> list[Verdict]:
    verdicts = [*_time_verdicts(results), *_coordinator_verdicts(results)]
    return [*verdicts, memory_verdict("exchange memory", peaks)]


def report_verdicts(results: Results) -> list[Verdict]:
    mean = (
        f"reports: a geometric mean of at most {_REPORTS_MEAN_LIMIT}x {DUCKDB}'s time"
    )
    each = f"reports: no query above {_REPORTS_EACH_LIMIT}x {DUCKDB}'s time"
    ratios = {
        name: ours.seconds / theirs.seconds
        for name, by_system in results.items()
        if (ours := usage_of(by_system, JOIN_OPT))
        and (theirs := usage_of(by_system, DUCKDB))
    }
    if len(ratios) < len(reports.NAMES):
        return [Verdict(mean), Verdict(each)]
    basis = [by_system[JOIN_OPT] for by_system in results.values()]
    ratio = statistics.geometric_mean(ratios.values())
    worst = max(ratios, key=ratios.__getitem__)
    return [
        judge(mean, f"{figure(ratio)}x", ratio <= _REPORTS_MEAN_LIMIT, basis),
        judge(
            each,
            f"{figure(ratios[worst])}x in {worst}",
            ratios[worst] <= _REPORTS_EACH_LIMIT,
            basis,
        ),
    ]
