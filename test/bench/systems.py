"""The systems that are compared: their servers, their loading and their sessions."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from harness import (
    Cluster,
    Database,
    Installation,
    ServerOptions,
    Session,
    by_hash,
    running_cluster,
)

from . import citus
from .suite import SHARDS, WORKERS, Suite, Table

ONE_NODE = "one-node"
STOCK = "postgres_fdw"
REMOTE_ESTIMATE = "remote-estimate"
DUCKDB = "duckdb"
JOIN_OPT = "join_opt"
CACHE_OFF = "cache-off"
UNFILTERED = "no-filters"
CITUS = "citus"
CITUS_TUNED = "citus-tuned"
# In this order the first answer, which the others must match, is another system's.
NAMES = (
    ONE_NODE,
    STOCK,
    REMOTE_ESTIMATE,
    DUCKDB,
    JOIN_OPT,
    CACHE_OFF,
    CITUS,
    CITUS_TUNED,
)

# Every table fits in shared_buffers on every system, and nothing runs unasked.
_CONF = (
    "shared_buffers = 4GB",
    "work_mem = 128MB",
    "maintenance_work_mem = 512MB",
    "jit = off",
    "autovacuum = off",
    "max_wal_size = 8GB",
)
_WORKER_CONF = ("max_parallel_workers_per_gather = 0",)

# postgres_fdw as its users tune it; its defaults would flatter join_opt.
FDW_OPTIONS = {"fetch_size": "10000", "async_capable": "true", "batch_size": "1000"}
_STOCK_SETTINGS = {
    "join_opt.enabled": "off",
    "enable_partitionwise_join": "on",
    "enable_partitionwise_aggregate": "on",
}

NO_FILTERS = {"join_opt.runtime_filters": "off", "join_opt.dynamic_pruning": "off"}

_LOADED = "loaded"  # the comment on a database that has all its tables

Settings = Mapping[str, str]


def server_options(conf: Sequence[str]) -> tuple[ServerOptions, ServerOptions]:
    """The coordinator's and the workers'."""
    return ServerOptions([*_CONF, *conf]), ServerOptions([*_CONF, *_WORKER_CONF, *conf])


@dataclass(frozen=True)
class System:
    """A loaded database, and how to query it."""

    name: str
    database: Database
    settings: Settings = field(default_factory=dict)
    # Each query gets the one that serves it best.
    tunings: Sequence[Callable[[Session], None]] = (lambda _session: None,)
    fdw_options: Settings = field(default_factory=dict)

    def connect(self) -> Session:
        # The postgres_fdw systems share a database, so each sets its own options.
        if self.fdw_options:
            _set_server_options(self.database, self.fdw_options)
        session = self.database.coordinator_server.connect(self.database.name)
        session.set(self.settings)
        return session


def unfiltered(system: System) -> System:
    return replace(system, name=UNFILTERED, settings={**system.settings, **NO_FILTERS})


def uncached(system: System) -> System:
    settings = {**system.settings, "join_opt.column_cache": "off"}
    return replace(system, name=CACHE_OFF, settings=settings)


def empty_the_cache(database: Database) -> None:
    database.everywhere("SELECT join_opt.clear_column_cache()")


def _set_server_options(database: Database, options: Settings) -> None:
    for server, present in database.coordinator.execute(
        "SELECT srvname, array(SELECT option_name FROM pg_options_to_table(srvoptions))"
        " FROM pg_foreign_server WHERE srvname = ANY (%s)",
        [[worker.name for worker in database.worker_servers]],
    ):
        changes = ", ".join(
            f"{'SET' if name in present else 'ADD'} {name} '{value}'"
            for name, value in options.items()
        )
        database.coordinator.execute(f"ALTER SERVER {server} OPTIONS ({changes})")


def _load_local(database: Database, table: Table) -> None:
    database.create_local(table.name, table.columns, table.source)
    for statement in table.index_statements(table.name):
        database.coordinator.execute(statement)


def _load_sharded(database: Database, table: Table) -> None:
    if table.local:
        _load_local(database, table)
        return
    layout = table.layout or by_hash(table.shard_key, SHARDS)
    database.create_sharded(table.name, table.columns, layout, table.source)
    for shard in range(SHARDS):
        for statement in table.index_statements(f"{table.name}_{shard}"):
            database.workers[shard % WORKERS].execute(statement)


def _load_managed(database: Database, table: Table) -> None:
    _load_local(database, table)
    if not table.local:
        database.coordinator.execute(
            "SELECT join_opt.distribute_table(%s, %s, %s)",
            [table.name, table.shard_key, SHARDS],
        )


def _install_join_opt(database: Database) -> None:
    database.everywhere("CREATE EXTENSION join_opt")
    database.connect_workers()


def _sql_digest(installation: Installation) -> str:
    scripts = sorted(installation.sharedir.glob("extension/join_opt*"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in scripts)).hexdigest()


def _load_citus(database: Database, table: Table, tuned: bool) -> None:
    _load_local(database, table)
    citus.distribute(database, table, tuned)


def _prewarm(session: Session) -> None:
    session.execute("CHECKPOINT")
    session.execute(
        "SELECT count(pg_prewarm(oid)) FROM pg_class"
        " WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')"
    )


@dataclass
class Testbed:
    """Starts and loads one suite's systems as they are asked for."""

    suite: Suite
    installation: Installation
    data: Path
    cleanup: ExitStack
    citus_installation: Installation | None = None
    extra_conf: Sequence[str] = ()

    def system(self, name: str) -> System:
        if name == ONE_NODE:
            cluster = self._start(ONE_NODE, self.installation, 0)
            return System(name, self._loaded(cluster, name, _load_local))
        if name in (CITUS, CITUS_TUNED):
            load = partial(_load_citus, tuned=name == CITUS_TUNED)
            database = self._loaded(self._citus_cluster, name, load, citus.add_nodes)
            return System(name, database, citus.SETTINGS, citus.TUNINGS)
        if name == CACHE_OFF:
            return uncached(self.system(JOIN_OPT))

        options = FDW_OPTIONS | {"use_remote_estimate": str(name == REMOTE_ESTIMATE)}
        settings = {"join_opt.enabled": "on"} if name == JOIN_OPT else _STOCK_SETTINGS
        if self.suite.managed:
            return System(name, self._managed, settings, fdw_options=options)
        database = self._shards_with_join_opt if name == JOIN_OPT else self._shards
        return System(name, database, settings, fdw_options=options)

    @cached_property
    def shard_cluster(self) -> Cluster:
        return self._start("shards", self.installation, WORKERS)

    @cached_property
    def _shards_with_join_opt(self) -> Database:
        # Kept data may hold the SQL objects of an older build.
        self._shards.everywhere("DROP EXTENSION IF EXISTS join_opt CASCADE")
        _install_join_opt(self._shards)
        return self._shards

    @cached_property
    def _managed(self) -> Database:
        # The extension cannot be replaced under its tables, so other SQL reloads them.
        mark = f"{_LOADED} with {_sql_digest(self.installation)}"
        database = self._loaded(
            self.shard_cluster, "managed", _load_managed, _install_join_opt, mark
        )
        database.connect_workers()  # their ports may have changed
        return database

    @cached_property
    def _shards(self) -> Database:
        return self._loaded(self.shard_cluster, "shards", _load_sharded)

    @cached_property
    def _citus_cluster(self) -> Cluster:
        assert self.citus_installation is not None
        return self._start(CITUS, self.citus_installation, WORKERS, citus.CONF)

    def _start(
        self,
        name: str,
        installation: Installation,
        workers: int,
        conf: Sequence[str] = (),
    ) -> Cluster:
        options, worker_options = server_options(
            [*conf, *self.suite.conf, *self.extra_conf]
        )
        return self.cleanup.enter_context(
            running_cluster(
                installation,
                workers,
                options,
                worker_options=worker_options,
                directory=self.data / name,
            )
        )

    def _loaded(
        self,
        cluster: Cluster,
        layout: str,
        load: Callable[[Database, Table], None],
        prepare: Callable[[Database], None] | None = None,
        mark: str = _LOADED,
    ) -> Database:
        name = f"{self.suite.name} {self.suite.scale:g} {layout}"
        mark = f"{mark} {self.suite.edition}".strip()
        if _is_marked(cluster, name, mark):
            database = cluster.open_database(name)
        else:
            cluster.drop_database(name)
            database = cluster.create_database(name, extension=False)
            database.everywhere("CREATE EXTENSION pg_prewarm")
            if self.suite.prelude:
                database.everywhere(self.suite.prelude)
            if prepare:
                prepare(database)
            for table in self.suite.tables:
                print(f"Loading {table.name} ({layout})")
                load(database, table)
            database.coordinator.execute(f"COMMENT ON DATABASE \"{name}\" IS '{mark}'")
        if self.suite.disposable:
            database = _copy(cluster, database)
            self.cleanup.callback(cluster.drop_database, database.name)
        self.cleanup.callback(database.close)
        for session in (database.coordinator, *database.workers):
            _prewarm(session)
        return database


def _copy(cluster: Cluster, original: Database) -> Database:
    name = f"{original.name} copy"
    original.close()
    cluster.drop_database(name)
    for server in cluster.servers:
        with server.connect() as session:
            session.execute(
                f"CREATE DATABASE {session.quote(name)}"
                f" TEMPLATE {session.quote(original.name)} STRATEGY file_copy"
            )
    copy = cluster.open_database(name)
    _set_server_options(copy, {"dbname": name})
    return copy


def _is_marked(cluster: Cluster, name: str, mark: str) -> bool:
    with cluster.coordinator.connect() as session:
        comments = session.execute(
            "SELECT shobj_description(oid, 'pg_database') FROM pg_database"
            " WHERE datname = %s",
            [name],
        )
    return comments == [(mark,)]
