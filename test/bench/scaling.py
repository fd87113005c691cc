"""How does time follow the rows, the processes of a worker, and the workers?"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from harness import Database, Installation, find_all

from .measure import RUNS
from .own_cluster import load_star, own_database, star_workload, time_alone
from .race import Finish, Variant, race, stock_answer
from .report import figure, megabytes
from .suite import WORKERS
from .systems import JOIN_OPT, System
from .verdict import Verdict, judge

_GROWTH_LIMIT = 12
_PARALLEL_GAIN = 1.6
_IMBALANCE = 1.3
_COORDINATOR_SHARE = 0.05
_HASH_MEMORY = """SELECT pg_size_bytes(current_setting('work_mem'))
    * current_setting('hash_mem_multiplier')::float8"""


def _checked(database: Database, scale: float, name: str, note: str) -> Finish:
    workload = star_workload(scale, name)
    answer = stock_answer(database, workload.query)
    return time_alone(
        database, replace(workload, name=f"{name}, {note}", answer=answer)
    )


def growth(
    installation: Installation, scale: float, conf: Sequence[str]
) -> Iterator[Verdict]:
    names = ("broadcast", "one-sided", "two-sided")
    finishes = []
    with own_database(installation, WORKERS, conf) as database:
        bound = database.workers[0].value(_HASH_MEMORY)
        for size in scale / 10, scale:
            load_star(database, size, "orders", "local_dim", "payments", "clicks")
            finishes.append(
                [_checked(database, size, n, f"scale {size:g}") for n in names]
            )
    for name, few, many in zip(names, *finishes):
        ratio = many.used.seconds / few.used.seconds
        peak = max(find_all(many.plan, "Peak Memory Bytes"), default=0)
        yield judge(
            (
                f"growth, {name}: at most {_GROWTH_LIMIT}x the time for 10x the rows,"
                " in its memory"
            ),
            f"{figure(ratio)}x; {megabytes(peak)} MB of {megabytes(bound)}",
            ratio <= _GROWTH_LIMIT and peak <= bound,
            [few, many],
        )


def parallel(
    installation: Installation, scale: float, conf: Sequence[str]
) -> Iterator[Verdict]:
    with own_database(installation, 1, conf) as database:
        load_star(database, scale, "orders", "local_dim")
        workload = star_workload(scale, "broadcast")
        workload = replace(
            workload, movement=None, answer=stock_answer(database, workload.query)
        )
        one, two = (
            time_alone(
                database,
                replace(workload, name=f"broadcast, {helpers + 1} processes"),
                {"max_parallel_workers_per_gather": str(helpers)},
            )
            for helpers in (0, 1)
        )
    gain = one.used.seconds / two.used.seconds
    yield judge(
        f"parallel: two processes at least {_PARALLEL_GAIN}x faster than one",
        f"{figure(gain)}x",
        gain >= _PARALLEL_GAIN,
        [one, two],
    )


def workers(
    installation: Installation, scale: float, conf: Sequence[str]
) -> Iterator[Verdict]:
    workload = replace(star_workload(scale, "two-sided"), repetitions=3)
    systems = {}
    with ExitStack() as cleanup:
        for count in 2, 4, 8:
            database = cleanup.enter_context(own_database(installation, count, conf))
            load_star(database, scale, "orders", "clicks")
            systems[count] = System(JOIN_OPT, database)
        workload = replace(workload, answer=stock_answer(database, workload.query))
        variants = [
            Variant(replace(workload, name=f"two-sided, {n} workers"), system=system)
            for n, system in systems.items()
        ]
        finishes = dict(zip(systems, race(systems[2], variants, RUNS).values()))

    two = finishes.pop(2)
    for count, finish in finishes.items():
        used = finish.used
        load = used.busiest_cpu / max(two.used.busiest_cpu, 0.001) * count / 2
        share = used.coordinator_cpu / max(
            used.coordinator_cpu + used.worker_cpu, 0.001
        )
        yield judge(
            (
                f"{count} workers: the busiest's CPU time at most {_IMBALANCE} x 2/N of"
                " that on two"
            ),
            (
                f"{figure(load)} x 2/N ({figure(used.busiest_cpu)} s against"
                f" {figure(two.used.busiest_cpu)})"
            ),
            load <= _IMBALANCE,
            [two, finish],
        )
        yield judge(
            (
                f"{count} workers: the coordinator under {_COORDINATOR_SHARE:.0%} of"
                " the CPU time"
            ),
            f"{share:.1%}",
            share < _COORDINATOR_SHARE,
            [finish],
        )
