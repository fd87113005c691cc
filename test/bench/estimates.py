"""Does join_opt find a good plan when the coordinator's statistics mislead it?"""

from collections.abc import Iterator
from dataclasses import replace

from .race import Variant, race
from .report import figure
from .star import star_suite
from .suite import Workload
from .systems import System
from .verdict import Verdict, judge

_ERROR = 1000
_TIME_LIMIT = 1.3
_STRATEGIES = ("shuffle", "broadcast")

# A workload that wants a broadcast and one that wants a shuffle; the side that decides.
_SMALLER_SIDES = {"broadcast-sharded": "dim", "one-sided": "payments"}

# The forced runs are in a transaction too, so that all are timed alike.
_TRUE_STATISTICS = ""


def _with_shards(table: str) -> str:
    return f"(SELECT relid FROM pg_partition_tree('{table}'))"


def forget(table: str) -> str:
    return (
        f"DELETE FROM pg_statistic WHERE starelid IN {_with_shards(table)};"
        " UPDATE pg_class SET reltuples = -1, relpages = 0"
        f" WHERE oid IN {_with_shards(table)};"
    )


def distort(table: str, factor: float) -> str:
    return (
        f"UPDATE pg_class SET reltuples = ceil(reltuples * {factor}),"
        f" relpages = CASE WHEN relpages > 0 THEN ceil(relpages * {factor})"
        f" ELSE relpages END WHERE oid IN {_with_shards(table)};"
    )


def _verdicts(system: System, workload: Workload, runs: int) -> Iterator[Verdict]:
    def variant(label: str, premise: str, strategy: str = "auto") -> Variant:
        settings = {**workload.settings, "join_opt.strategy": strategy}
        name = f"{workload.name}, {label}"
        free = replace(workload, name=name, movement=None, settings=settings)
        return Variant(free, premise)

    side = _SMALLER_SIDES[workload.name]
    forced = [variant(name, _TRUE_STATISTICS, name) for name in _STRATEGIES]
    misled = [
        variant("no statistics", forget("orders") + forget(side)),
        variant(f"{side} {_ERROR}x high", distort(side, _ERROR)),
        variant(f"{side} {_ERROR}x low", distort(side, 1 / _ERROR)),
    ]
    finishes = race(system, forced + misled, runs)
    rivals = [finishes[v.workload.name] for v in forced]
    best, strategy = min(zip((f.used.seconds for f in rivals), _STRATEGIES))
    for name in (v.workload.name for v in misled):
        share = finishes[name].used.seconds / best
        yield judge(
            f"{name}: at most {_TIME_LIMIT}x the best forced strategy",
            f"{figure(share)}x a {strategy}",
            share <= _TIME_LIMIT,
            [finishes[name], *rivals],
        )


def verdicts(system: System, scale: float, runs: int) -> Iterator[Verdict]:
    for workload in star_suite(scale).workloads:
        if workload.name in _SMALLER_SIDES:
            yield from _verdicts(system, workload, runs)
