"""A coordinator and its workers."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .database import Database
from .installation import Installation
from .lifetime import scratch_directory
from .server import Server, ServerOptions


class Cluster:
    """Running servers, which can hold any number of databases."""

    def __init__(self, coordinator: Server, workers: Sequence[Server]) -> None:
        self.coordinator = coordinator
        self.workers = workers
        self.servers = [coordinator, *workers]
        self._names = (f"db{number}" for number in itertools.count(1))

    def create_database(
        self,
        name: str | None = None,
        *,
        extension: bool = True,
        take_in: bool = True,
        connect_workers: bool = False,
    ) -> Database:
        """An empty database on every server, with foreign servers w1..wN.

        With the `extension` they are workers, unless `take_in` is off.  Their rows
        are relayed, unless `connect_workers` is on.
        """
        name = name or next(self._names)
        self._on_every_server("CREATE DATABASE {}", name)
        database = self.open_database(name)
        if extension:
            database.everywhere("CREATE EXTENSION join_opt")
        if extension and take_in:
            database.take_in()
        if connect_workers:
            database.connect_workers()
        return database

    def open_database(self, name: str) -> Database:
        database = Database(name, self.coordinator, self.workers)
        database.define_servers()
        return database

    def drop_database(self, name: str) -> None:
        self._on_every_server("DROP DATABASE IF EXISTS {} (FORCE)", name)

    def _on_every_server(self, template: str, name: str) -> None:
        for server in self.servers:
            with server.connect() as session:
                session.execute(template.format(session.quote(name)))


@contextmanager
def running_cluster(
    installation: Installation,
    workers: int,
    options: ServerOptions | None = None,
    *,
    worker_options: ServerOptions | None = None,
    directory: Path | None = None,
) -> Iterator[Cluster]:
    """Run a cluster for the length of a `with` block.

    `options` are the workers' too, unless `worker_options` is given.  The data
    outlives the block only in a `directory`, where a later run finds it again.
    """
    with ExitStack() as stack:
        parent = directory or stack.enter_context(scratch_directory())

        def start(name: str, chosen: ServerOptions | None) -> Server:
            return stack.enter_context(Server(installation, parent / name, chosen))

        yield Cluster(
            start("coordinator", options),
            [start(f"w{i + 1}", worker_options or options) for i in range(workers)],
        )
