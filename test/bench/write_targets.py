"""The targets of the writes, judged against one run's results."""

from collections.abc import Iterator, Mapping

from psycopg2.errors import QueryCanceled

from harness import find_all

from .memory import memory_verdict
from .report import figure, megabytes
from .systems import CITUS, JOIN_OPT, ONE_NODE, System
from .verdict import Verdict, judge
from .write_suite import INSERT_OTHER_KEY, INSERT_SAME_KEY, Write, bulk_writes
from .writes import Written, write_peak

_COORDINATOR_BYTE_SHARE = 0.05


def _time_verdict(
    target: str, ours: Written, theirs: Written | None, limit: float
) -> Verdict:
    if theirs is None or theirs.usage is None:
        return Verdict(target, theirs.unfinished.split(":")[0] if theirs else "")
    if ours.usage is None:
        return judge(target, ours.unfinished, False, [ours])
    share = ours.usage.seconds / theirs.usage.seconds
    seconds = f"{figure(ours.usage.seconds)} s against {figure(theirs.usage.seconds)}"
    return judge(target, f"{figure(share)}x ({seconds})", share <= limit, [ours])


def _bytes_verdict(write: Write, ours: Written) -> Verdict:
    limit = _COORDINATOR_BYTE_SHARE
    target = f"{write.name}: coordinator under {limit:.0%} of the rows' bytes"
    if ours.usage is None:
        return judge(target, ours.unfinished, False, [ours])
    # The kernel forgets a socket once it is closed, so ask EXPLAIN as well.
    reported = sum(find_all(ours.plan, "Coordinator Bytes"))
    carried = max(ours.usage.coordinator_bytes, reported)
    share = carried / ours.table_bytes if ours.table_bytes else 1
    amounts = f"{megabytes(carried)} MB of {megabytes(ours.table_bytes)}"
    return judge(target, f"{share:.1%} ({amounts})", share < limit, [ours])


def write_verdicts(write: Write, results: Mapping[str, Written]) -> Iterator[Verdict]:
    if (ours := results.get(JOIN_OPT)) is None:
        return
    target = f"{write.name}: at most {write.limit:g}x the time of {ONE_NODE}"
    yield _time_verdict(target, ours, results.get(ONE_NODE), write.limit)
    target = f"{write.name}: faster than {CITUS}"
    yield _time_verdict(target, ours, results.get(CITUS), 1)
    if write.name in (INSERT_SAME_KEY, INSERT_OTHER_KEY):
        yield _bytes_verdict(write, ours)


def memory_verdicts(
    system: System, scale: float, time_limit: float
) -> Iterator[Verdict]:
    for few, many in zip(bulk_writes(scale, 0.1), bulk_writes(scale)):
        what = f"{many.name} memory"
        try:
            small, large = (write_peak(system, w, time_limit) for w in (few, many))
        except QueryCanceled:
            target = memory_verdict(what, None).target
            yield Verdict(target, f"over {time_limit:g} s", False)
        else:
            yield memory_verdict(what, (small, large))
