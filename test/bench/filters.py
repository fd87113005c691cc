"""What a runtime filter saves at best, and costs at worst."""

from collections.abc import Iterator

from harness import find_all

from . import plans
from .race import Finish, Variant, race
from .report import figure, megabytes
from .star import FORCED_SHUFFLE, SELECTIVE, user_count
from .suite import Workload
from .systems import NO_FILTERS, System
from .verdict import Verdict, judge

_FEWER_BYTES = 10
_SLOWDOWN = 0.05


def _off_and_on(system: System, name: str, query: str, runs: int) -> list[Finish]:
    workloads = [
        Workload(f"{name}, filters off", query, settings=FORCED_SHUFFLE | NO_FILTERS),
        Workload(f"{name}, filters on", query, settings=FORCED_SHUFFLE),
    ]
    finishes = list(race(system, [Variant(w) for w in workloads], runs).values())
    # Which sides move is the planner's to choose.
    for finish in finishes:
        if (movement := plans.movement(finish.plan)).strategies != ("Shuffle",):
            finish.faults.append(f"ran as {movement}, not as a shuffle")
    return finishes


def verdicts(system: System, scale: float, runs: int) -> Iterator[Verdict]:
    off, on = _off_and_on(system, "selective", SELECTIVE, runs)
    without, within = off.used.network_bytes, on.used.network_bytes
    yield judge(
        f"filters: a selective dimension moves at least {_FEWER_BYTES}x fewer bytes",
        f"{figure(without / within)}x"
        f" ({megabytes(within)} MB against {megabytes(without)})",
        without >= within * _FEWER_BYTES,
        [off, on],
    )

    # Every order that is left has its user in dim.
    query = (
        "SELECT count(*), sum(amount) FROM orders JOIN dim USING (user_id)"
        f" WHERE orders.user_id <= {user_count(scale)}"
    )
    off, on = _off_and_on(system, "all match", query, runs)
    if removed := sum(find_all(on.plan, "Rows Removed by Runtime Filter")):
        on.faults.append(f"the filter removed {removed} rows")
    slowdown = on.used.seconds / off.used.seconds - 1
    yield judge(
        f"filters: one that removes nothing is at most {_SLOWDOWN:.0%} slower",
        f"{slowdown:+.1%}",
        slowdown <= _SLOWDOWN,
        [off, on],
    )
