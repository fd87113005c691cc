"""A cluster for one study, loaded with some of the star schema."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from harness import Database, Installation, running_cluster

from .measure import RUNS
from .race import Finish, Variant, race
from .star import star_suite
from .suite import SHARDS, Workload
from .systems import JOIN_OPT, System, server_options


@contextmanager
def own_database(
    installation: Installation, workers: int, conf: Sequence[str]
) -> Iterator[Database]:
    options, worker_options = server_options(conf)
    with running_cluster(
        installation, workers, options, worker_options=worker_options
    ) as cluster:
        yield cluster.create_database(connect_workers=True)


def load_star(database: Database, scale: float, *names: str) -> None:
    """Replaces the tables of these names."""
    shards = max(SHARDS, len(database.workers))
    for table in star_suite(scale).tables:
        if table.name not in names:
            continue
        database.coordinator.execute(f"DROP TABLE IF EXISTS {table.name}")
        database.create_local(table.name, table.columns, table.source)
        if not table.local:
            database.coordinator.execute(
                "SELECT join_opt.distribute_table(%s, %s, %s)",
                [table.name, table.shard_key, shards],
            )
    database.everywhere("CHECKPOINT")
    for worker in database.workers:
        worker.execute(
            """CREATE EXTENSION IF NOT EXISTS pg_prewarm;
            SELECT pg_prewarm(oid) FROM pg_class
            WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'"""
        )


def star_workload(scale: float, name: str) -> Workload:
    [workload] = [w for w in star_suite(scale).workloads if w.name == name]
    return workload


def time_alone(
    system: System | Database, workload: Workload, on_workers: Mapping[str, str] = {}
) -> Finish:
    """With these settings on the workers, which only new connections take."""
    if isinstance(system, Database):
        system = System(JOIN_OPT, system)
    workers = system.database.workers
    alter = f"ALTER DATABASE {workers[0].quote(system.database.name)}"
    try:
        for worker in workers:
            for name, value in on_workers.items():
                worker.execute(f"{alter} SET {name} = %s", [value])
        return race(system, [Variant(workload)], RUNS)[workload.name]
    finally:
        for worker in workers:
            for name in on_workers:
                worker.execute(f"{alter} RESET {name}")
