"""What does it cost when a join's table is ten times its memory?"""

from collections.abc import Iterator
from dataclasses import replace

from harness import find_all

from .own_cluster import star_workload, time_alone
from .race import check_answer, stock_answer
from .report import figure, megabytes
from .systems import System
from .verdict import Verdict, judge

_EXCESS = 10
_TIME_LIMIT = 2
_LEAST_WORK_MEM_KB = 64


def verdicts(system: System, scale: float, _runs: int) -> Iterator[Verdict]:
    workload = star_workload(scale, "one-sided")
    ample = time_alone(
        system, replace(workload, name="one-sided, in memory"), {"work_mem": "1GB"}
    )
    needed = max(find_all(ample.plan, "Peak Memory Bytes"))
    allowed = max(needed // _EXCESS // 1024, _LEAST_WORK_MEM_KB)
    scarce = time_alone(
        system,
        replace(workload, name=f"one-sided, in {allowed} kB"),
        {"work_mem": f"{allowed}kB", "hash_mem_multiplier": "1"},
    )
    answer = stock_answer(system.database, workload.query)
    for finish, spills in (ample, False), (scarce, True):
        check_answer(finish, answer)
        if any(find_all(finish.plan, "Spilled Bytes")) != spills:
            finish.faults.append("it did not spill" if spills else "it spilled")

    ratio = scarce.used.seconds / ample.used.seconds
    peak = max(find_all(scarce.plan, "Peak Memory Bytes"))
    yield judge(
        (
            f"spill: a build side {_EXCESS}x its memory takes at most {_TIME_LIMIT}x"
            " the time"
        ),
        f"{figure(ratio)}x ({megabytes(peak)} MB against {megabytes(needed)})",
        ratio <= _TIME_LIMIT,
        [ample, scarce],
    )
