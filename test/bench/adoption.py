"""The way in: distribute_table(), and workers without the extension."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import median

from harness import Database, Installation

from .measure import RUNS
from .meters import private_memory, processes
from .own_cluster import load_star, own_database, star_workload
from .race import Variant, race
from .report import figure, megabytes
from .star import star_suite
from .suite import WORKERS
from .systems import FDW_OPTIONS, JOIN_OPT, System
from .verdict import Verdict, judge

_COPY_LIMIT = 3
_FLAT_MEMORY_GROWTH = 1.2
_PLAIN_GAIN = 4
_PLAIN_FEWER_BYTES = 100
_SAMPLE_SECONDS = 0.05
_TOTAL = "SELECT count(*), sum(amount), sum(user_id) FROM {}"


def _timed(database: Database, sql: str) -> tuple[float, int]:
    """The seconds, and the most private memory of a new session on the coordinator."""
    database.everywhere("CHECKPOINT")
    older, peak = set(processes([database.coordinator_server])), 0

    def run() -> float:
        with database.connect() as session:
            start = time.perf_counter()
            session.execute(sql)
            return time.perf_counter() - start

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        while not running.done():
            newer = set(processes([database.coordinator_server])) - older
            peak = max(peak, private_memory(newer))
            time.sleep(_SAMPLE_SECONDS)
    return running.result(), peak


def _copy_and_distribute(database: Database, scale: float) -> tuple[float, float, int]:
    session, orders = database.coordinator, star_suite(scale).tables[0]
    database.create_local("orders", orders.columns, orders.source)
    trials = []
    for _ in range(RUNS):
        copy, _ = _timed(database, "CREATE TABLE t AS TABLE orders")
        session.execute("VACUUM t")  # as any table that is worth sharding has been
        move, peak = _timed(
            database, "SELECT join_opt.distribute_table('t', 'order_id')"
        )
        if session.execute(_TOTAL.format("t")) != session.execute(
            _TOTAL.format("orders")
        ):
            raise RuntimeError("the distributed table has other rows")
        session.execute("DROP TABLE t")
        session.execute("SELECT join_opt.drop_leftovers()")
        print(
            f"scale {scale:g}: copied in {figure(copy)} s, distributed in"
            f" {figure(move)} s"
        )
        trials.append((copy, move, peak))
    session.execute("DROP TABLE orders")
    copies, moves, peaks = zip(*trials)
    return median(copies), median(moves), max(peaks)


def distribution(
    installation: Installation, scale: float, conf: Sequence[str]
) -> Iterator[Verdict]:
    with own_database(installation, WORKERS, conf) as database:
        *_, small_peak = _copy_and_distribute(database, scale / 10)
        copy, move, peak = _copy_and_distribute(database, scale)
    yield Verdict(
        f"distribute_table: at most {_COPY_LIMIT}x the time of CREATE TABLE AS",
        f"{figure(move / copy)}x ({figure(move)} s against {figure(copy)})",
        move <= copy * _COPY_LIMIT,
    )
    yield Verdict(
        f"distribute_table: at most {_FLAT_MEMORY_GROWTH}x the memory for 10x the rows",
        f"{megabytes(peak)} MB against {megabytes(small_peak)}",
        peak <= small_peak * _FLAT_MEMORY_GROWTH,
    )


def plain_workers(
    installation: Installation, scale: float, conf: Sequence[str]
) -> Iterator[Verdict]:
    with own_database(installation, WORKERS, conf) as database:
        load_star(database, scale / 10, "orders", "local_dim")
        for worker in database.workers:
            worker.execute("DROP EXTENSION join_opt")
        ours = replace(
            star_workload(scale, "selective"),
            name="selective, plain workers",
            query=(
                "SELECT count(*), sum(amount) FROM orders JOIN local_dim USING"
                " (user_id) WHERE user_level = 7"
            ),
            repetitions=5,
        )
        off = {"join_opt.enabled": "off"}
        stock = replace(ours, name="selective, stock", movement=None, settings=off)
        system = System(JOIN_OPT, database, fdw_options=FDW_OPTIONS)
        slow, fast = race(system, [Variant(stock), Variant(ours)], RUNS).values()

    for what, gain, least in (
        ("faster", slow.used.seconds / fast.used.seconds, _PLAIN_GAIN),
        (
            "fewer bytes",
            slow.used.network_bytes / fast.used.network_bytes,
            _PLAIN_FEWER_BYTES,
        ),
    ):
        target = f"plain workers: at least {least}x {what} than stock"
        yield judge(target, f"{figure(gain)}x", gain >= least, [slow, fast])
