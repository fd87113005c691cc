"""One database across a coordinator and its workers: servers, shards and rows."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from psycopg2.extras import execute_values

from .layout import Layout
from .server import HOST, SUPERUSER, Server
from .session import Row, Session

# A query to run on the coordinator, a CSV file that it can read, or the rows.
Source = str | Path | Iterable[Row]


class Database:
    """`coordinator` and `workers` are superuser sessions, open until close()."""

    def __init__(self, name: str, coordinator: Server, workers: Sequence[Server]):
        self.name = name
        self.coordinator_server = coordinator
        self.worker_servers = workers
        self._sessions: list[Session] = []
        self.coordinator = self.connect()
        self.workers = [self.connect(worker) for worker in workers]

    def connect(self, server: Server | None = None, **conninfo: Any) -> Session:
        """Another session, by default on the coordinator.  close() closes it."""
        session = (server or self.coordinator_server).connect(self.name, **conninfo)
        self._sessions.append(session)
        return session

    def close(self) -> None:
        for session in self._sessions:
            session.close()

    def everywhere(self, sql: str) -> None:
        for session in (self.coordinator, *self.workers):
            session.execute(sql)

    def define_servers(self) -> None:
        """Make w1..wN point at the workers, whose ports may change from run to run."""
        self.coordinator.execute("CREATE EXTENSION IF NOT EXISTS postgres_fdw")
        for worker in self.worker_servers:
            self.coordinator.execute(
                f"""
                CREATE SERVER IF NOT EXISTS {worker.name}
                    FOREIGN DATA WRAPPER postgres_fdw
                    OPTIONS (host '{HOST}', port '0', dbname %s);
                ALTER SERVER {worker.name} OPTIONS (SET port '{worker.port}');
                CREATE USER MAPPING IF NOT EXISTS FOR CURRENT_USER
                    SERVER {worker.name} OPTIONS (user '{SUPERUSER}')
                """,
                [self.name],
            )

    def take_in(self, *servers: str) -> None:
        """Make workers of these servers, or of w1..wN, but give them no links.

        That is how a restored dump leaves them.  One without the extension is plain.
        """
        self.coordinator.execute(
            """INSERT INTO join_opt.workers SELECT unnest(%s::text[])
            ON CONFLICT DO NOTHING""",
            [list(servers) or [worker.name for worker in self.worker_servers]],
        )

    def connect_workers(self) -> list[Row]:
        """Make workers of w1..wN, and link every server that has the extension."""
        self.take_in()
        return self.coordinator.execute("SELECT * FROM join_opt.connect_workers()")

    def create_sharded(
        self,
        table: str,
        columns: str,
        layout: Layout,
        source: Source = (),
        *,
        workers: Sequence[int] | None = None,
        analyze: bool = True,
    ) -> None:
        """Create and fill a partitioned table whose partitions are foreign tables.

        The shards, TABLE_0 and up, go round robin to `workers` (indexes into
        self.workers; all of them by default).  Names are given unquoted.
        """
        quote, execute = self.coordinator.quote, self.coordinator.execute
        owners = workers or range(len(self.workers))
        definition = f"({columns}) PARTITION BY {layout.partition_by}"
        execute(f"CREATE TABLE {quote(table)} {definition}")

        # Routing rows locally and copying them is far quicker than postgres_fdw.
        execute(f"CREATE TEMP TABLE staging {definition}")
        for i, bound in enumerate(layout.bounds):
            execute(f"CREATE TEMP TABLE staging_{i} PARTITION OF staging {bound}")
        _fill(self.coordinator, "staging", source)
        for i, bound in enumerate(layout.bounds):
            shard, owner = quote(f"{table}_{i}"), owners[i % len(owners)]
            self._create_remote(owner, shard, columns, f"staging_{i}", analyze)
            execute(
                f"CREATE FOREIGN TABLE {shard} PARTITION OF {quote(table)} {bound}"
                f" SERVER {self.worker_servers[owner].name}"
            )
        execute("DROP TABLE staging")
        if analyze:
            execute(f"ANALYZE {quote(table)}")

    def create_foreign(
        self,
        table: str,
        columns: str,
        source: Source = (),
        *,
        worker: int = 0,
        analyze: bool = True,
    ) -> None:
        """Create and fill a lone foreign table."""
        name, execute = self.coordinator.quote(table), self.coordinator.execute
        execute(f"CREATE TEMP TABLE staging ({columns})")
        _fill(self.coordinator, "staging", source)
        self._create_remote(worker, name, columns, "staging", analyze)
        server = self.worker_servers[worker].name
        execute("DROP TABLE staging")
        execute(f"CREATE FOREIGN TABLE {name} ({columns}) SERVER {server}")
        if analyze:
            execute(f"ANALYZE {name}")

    def create_local(
        self, table: str, columns: str, source: Source = (), *, analyze: bool = True
    ) -> None:
        """Create and fill an ordinary table on the coordinator."""
        name = self.coordinator.quote(table)
        self.coordinator.execute(f"CREATE TABLE {name} ({columns})")
        _fill(self.coordinator, name, source)
        if analyze:
            self.coordinator.execute(f"VACUUM ANALYZE {name}")

    def _create_remote(
        self, worker: int, name: str, columns: str, staged: str, analyze: bool
    ) -> None:
        # Text, since the binary form of some types holds OIDs, which differ by server.
        transfer = self.coordinator_server.directory / f"{self.name}.copy"
        session = self.workers[worker]
        self.coordinator.execute(f"COPY {staged} TO %s", [str(transfer)])
        session.execute(f"CREATE TABLE {name} ({columns})")
        session.execute(f"COPY {name} FROM %s", [str(transfer)])
        transfer.unlink()
        if analyze:
            session.execute(f"VACUUM ANALYZE {name}")


def _fill(session: Session, name: str, source: Source) -> None:
    if isinstance(source, str):
        session.execute(f"INSERT INTO {name} {source}")
    elif isinstance(source, Path):
        session.execute(f"COPY {name} FROM %s (FORMAT csv)", [str(source)])
    else:
        with session.connection.cursor() as cursor:
            execute_values(cursor, f"INSERT INTO {name} VALUES %s", source)
