"""A coordinator and its workers."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from .database import Database
from .installation import Installation
from .lifetime import scratch_directory
from .server import Server, ServerOptions

_TEMPLATE = "with_join_opt"


class Cluster:
    """Running servers, which can hold any number of databases."""

    def __init__(self, coordinator: Server, workers: Sequence[Server]) -> None:
        self.coordinator = coordinator
        self.workers = workers
        self.servers = [coordinator, *workers]
        self._names = (f"db{number}" for number in itertools.count(1))
        self._has_template = False

    def keep_template(self) -> None:
        """From now on copy the extension, which is far quicker than creating it."""
        self._on_every_server("CREATE DATABASE {}", _TEMPLATE)
        with closing(Database(_TEMPLATE, self.coordinator, self.workers)) as template:
            # This also gives our objects other OIDs here than on the workers.
            template.coordinator.execute("CREATE EXTENSION postgres_fdw")
            template.everywhere("CREATE EXTENSION join_opt")
        self._on_every_server("ALTER DATABASE {} ALLOW_CONNECTIONS false", _TEMPLATE)
        self._has_template = True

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
        is_copied = extension and self._has_template
        source = f"TEMPLATE {_TEMPLATE} STRATEGY file_copy" if is_copied else ""
        self._on_every_server(f"CREATE DATABASE {{}} {source}", name)
        database = self.open_database(name)
        if is_copied:
            # CREATE EXTENSION loads the library, and draws a secret for the database.
            database.everywhere(
                "LOAD 'join_opt'; REFRESH MATERIALIZED VIEW join_opt._secret"
            )
        elif extension:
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
