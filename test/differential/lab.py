"""A cluster in which one schema after another is loaded and queried."""

import re
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import psycopg2

from harness import Cluster, Database, ServerOptions, Session

from .catalog import PROBE_DEFINITION, Catalog
from .datatypes import DEFINITIONS
from .ddl import (
    COORDINATOR_DEFINITIONS,
    OPAQUE_COPIES,
    READER,
    READER_DEFINITION,
    create_database,
    scripts_of,
)
from .dice import Dice
from .schema import MAX_WORKERS, Schema
from .settings import draw_worker_settings, join_opt_choices
from .stirring import EAGER, stir, stirs_before

SERVER_OPTIONS = ServerOptions(
    conf=[
        "autovacuum = off",  # statistics decide plans, and a seed should repeat them
        "jit = off",
        "wal_level = minimal",
        "max_wal_senders = 0",
        "full_page_writes = off",
        "log_min_error_statement = panic",
        "TimeZone = UTC",
        "synchronous_commit = on",  # or a vacuum finds new pages not yet all-visible
        *(f"{name} = {value}" for name, value in EAGER.items()),
    ]
)

SERVER_SETUP = f"""\
ALTER SERVER {{0}} OPTIONS (ADD batch_size '500', ADD extensions '');
CREATE USER MAPPING FOR {READER} SERVER {{0}}
    OPTIONS (user '{READER}', password '{READER}', password_required 'false')"""

_CRASH = re.compile(r"(terminated by signal \d+|TRAP:|PANIC:).*")
_DAMAGE = re.compile(r"(runtime error:|WARNING: .*(leak|not closed|problem in)).*")
_RECOVERY_SECONDS = 120

# Autovacuum is off, so the dropped tables of this many schemas are cleared by hand.
_LOADS_PER_VACUUM = 10

# The workers' settings change only after this many draws, since that takes new
# sessions, whose empty caches cost as much as ten queries.
_SESSION = 150


@dataclass(frozen=True)
class Workers:
    """The state of the workers, apart from their tables."""

    settings: Mapping[str, str] = field(default_factory=dict)
    linked: bool = False  # otherwise the coordinator relays their rows
    plain: int = 0  # so many of the first lack the extension
    stirs: int = 0  # so many steps of stirring.py have run on the tables


def draw_workers(seed: int, number: int) -> Workers:
    """Their state for the trial of this number."""
    links_at = Dice(f"{seed} connect").choice([0, 0, _SESSION, _SESSION])
    plain = Dice(f"{seed} plain").choice([0] * 14 + [1, MAX_WORKERS])
    session = Dice(f"{seed} workers {number // _SESSION}")
    return Workers(
        draw_worker_settings(session), number >= links_at, plain, stirs_before(number)
    )


class Lab:
    """`subject` reads the laid-out tables with join_opt; `oracle` the plain ones."""

    subject: Session
    oracle: Session

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._schema: Schema | None = None
        self._stirs = 0
        self._loads: Counter[str] = Counter()  # by the name of the database
        self._log_sizes = {server: 0 for server in cluster.servers}
        # A database's collation is fixed, so the schemas with other ones get a second.
        self._workers: dict[str, Workers] = {}  # by the name of the database
        self._database = self._open_database(other_collations=False)
        self._open_sessions()
        self.choices = join_opt_choices(self.subject)
        self.catalog = Catalog(lambda: self._database.coordinator)

    def close(self) -> None:
        self._database.close()

    def _open_database(self, other_collations: bool) -> Database:
        name = "unlike" if other_collations else "alike"
        if name in self._workers:
            return self._cluster.open_database(name)
        for worker, server in zip([None, 0, 1, 2], self._cluster.servers, strict=True):
            with server.connect() as session:
                session.execute(create_database(name, worker, other_collations))
        database = self._cluster.open_database(name)
        for number, session in enumerate([database.coordinator, *database.workers]):
            session.execute("CREATE EXTENSION join_opt")
            session.execute("SELECT lo_create(0) FROM generate_series(0, %s)", [number])
            session.execute(DEFINITIONS + READER_DEFINITION)
        database.coordinator.execute(COORDINATOR_DEFINITIONS + PROBE_DEFINITION)
        database.coordinator.execute(OPAQUE_COPIES)
        for server in self._cluster.workers:
            database.coordinator.execute(SERVER_SETUP.format(server.name))
        database.take_in()
        self._workers[name] = Workers()
        return database

    def _open_sessions(self) -> None:
        self.oracle = self._database.connect(options="-c search_path=plain,public")
        self._open_subject()

    def _open_subject(self) -> None:
        self.subject = self._database.connect(options="-c search_path=spread,public")
        self.subject.execute("LOAD 'join_opt'; LOAD 'auto_explain'")

    def _reconnect(self) -> None:
        self._database.close()
        self._database = self._cluster.open_database(self._database.name)
        self._open_sessions()

    def prepare(self, schema: Schema, workers: Workers) -> None:
        """Make this the loaded schema, with the workers in this state."""
        if schema is not self._schema or workers.stirs < self._stirs:
            self._schema = None
            self._load(schema, workers)
            self._schema = schema
            self._stirs = 0
        while self._stirs < workers.stirs:
            for worker in self._database.workers:
                stir(worker, self._stirs)
            self._stirs += 1
        if workers != self._workers[self._database.name]:
            self._change_workers(workers)
        if self.subject.connection.closed:
            self._open_subject()

    def forget(self) -> None:
        """Have the tables loaded again, since their rows may have changed."""
        self._schema = None

    def everywhere(self, sql: str) -> None:
        self._database.everywhere(sql)

    def parallel_processes(self) -> set[int]:
        query = "SELECT pid FROM pg_stat_activity WHERE leader_pid IS NOT NULL"
        return {pid for w in self._database.workers for (pid,) in w.execute(query)}

    def _load(self, schema: Schema, workers: Workers) -> None:
        if schema.other_collations != (self._database.name == "unlike"):
            self._database.close()
            self._database = self._open_database(schema.other_collations)
            self._open_sessions()
        database, scripts = self._database, scripts_of(schema)
        database.everywhere("DROP SCHEMA IF EXISTS plain, spread CASCADE")
        self._loads[database.name] += 1
        if self._loads[database.name] % _LOADS_PER_VACUUM == 0:
            database.everywhere("VACUUM")
        # The rows must not depend on the settings that the last schema left.
        self._change_workers(replace(workers, settings={}))
        for number, worker in enumerate(database.workers):
            worker.execute(";".join(scripts.workers[number]))
        for statement in ";".join(scripts.coordinator), *scripts.last:
            database.coordinator.execute(statement)
        for worker in database.workers:
            worker.execute(analyze_statement("spread"))

    def _change_workers(self, wanted: Workers) -> None:
        database, coordinator = self._database, self._database.coordinator
        name, now = database.name, self._workers[database.name]
        if wanted.settings != now.settings:
            statements = [f"ALTER DATABASE {name} RESET {s}" for s in now.settings]
            statements += database_settings(name, wanted.settings)
            for worker in database.workers:
                worker.execute(";".join(statements))
            # A new session gets new connections to the workers, and so their settings.
            self.subject.close()
        if (wanted.linked, wanted.plain) != (now.linked, now.plain):
            if now.linked:
                coordinator.execute("SELECT join_opt.disconnect_workers()")
            for number, worker in enumerate(database.workers):
                if wanted.plain <= number < now.plain:
                    worker.execute("CREATE EXTENSION join_opt")
                elif now.plain <= number < wanted.plain:
                    worker.execute("DROP EXTENSION join_opt")
            database.take_in()
            if wanted.linked:
                database.connect_workers()
        self._workers[name] = wanted

    def damage(self) -> str | None:
        """A crash or leak that was logged since the last call.  Outlasts the crash."""
        logged = ""
        for server, seen in self._log_sizes.items():
            if server.log_file.stat().st_size > seen:
                with server.log_file.open("rb") as log:
                    log.seek(seen)
                    logged += log.read().decode(errors="replace")
                    self._log_sizes[server] = log.tell()
        if crash := _CRASH.search(logged):
            self.recover()
            return f"a backend was {crash[0]}"
        found = _DAMAGE.search(logged)
        return found[0] if found else None

    def recover(self) -> None:
        """Wait for the servers to come back, and replace every session."""
        deadline = time.monotonic() + _RECOVERY_SECONDS
        while time.monotonic() < deadline:
            # A server still answers for a moment after one of its backends has died.
            time.sleep(0.3)
            with suppress(psycopg2.OperationalError):
                return self._reconnect()
        raise TimeoutError("the servers did not recover")


def analyze_statement(schema: str) -> str:
    """A bare ANALYZE would spend most of its time on the catalogs."""
    return f"""\
DO $$ DECLARE t regclass; BEGIN
    FOR t IN SELECT oid FROM pg_class
             WHERE relnamespace = '{schema}'::regnamespace AND relkind = 'r'
    LOOP EXECUTE 'ANALYZE ' || t; END LOOP;
END $$"""


def database_settings(database: str, settings: Mapping[str, str]) -> list[str]:
    return [
        f"ALTER DATABASE {database} SET {name} = '{value}'"
        for name, value in settings.items()
    ]
