"""A cluster in which one schema after another is loaded and queried."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress

import psycopg2

from harness import Cluster, ServerOptions, Session

from .datatypes import DEFINITIONS
from .ddl import COORDINATOR_DEFINITIONS, scripts_of
from .schema import Schema
from .settings import join_opt_choices

SERVER_OPTIONS = ServerOptions(
    conf=[
        "autovacuum = off",  # statistics decide plans, and a seed should repeat them
        "jit = off",
        "log_min_error_statement = panic",
        "TimeZone = UTC",
    ]
)

SERVER_SETUP = "ALTER SERVER {} OPTIONS (ADD batch_size '500', ADD extensions '')"

_CRASH = re.compile(r"(terminated by signal \d+|TRAP:|PANIC:).*")
_DAMAGE = re.compile(r"(runtime error:|WARNING: .*(leak|not closed|problem in)).*")
_RECOVERY_SECONDS = 120


class Lab:
    """`subject` reads the laid-out tables with join_opt; `oracle` the plain ones."""

    subject: Session
    oracle: Session

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._database = database = cluster.create_database()
        self._schema: Schema | None = None
        self._worker_settings: Mapping[str, str] = {}
        self._connected = False
        self._plain_workers = 0
        self._log_sizes = {server: 0 for server in cluster.servers}
        for number, session in enumerate([database.coordinator, *database.workers]):
            session.execute("SELECT lo_create(0) FROM generate_series(0, %s)", [number])
            session.execute(DEFINITIONS)
        database.coordinator.execute(COORDINATOR_DEFINITIONS)
        for server in cluster.workers:
            database.coordinator.execute(SERVER_SETUP.format(server.name))
        self._open_sessions()
        self.choices = join_opt_choices(self.subject)

    def close(self) -> None:
        self._database.close()

    def _open_sessions(self) -> None:
        connect = self._database.connect
        self.subject = connect(options="-c search_path=spread,public")
        self.oracle = connect(options="-c search_path=plain,public")
        self.subject.execute("LOAD 'join_opt'")

    def _reconnect(self) -> None:
        self._database.close()
        self._database = self._cluster.open_database(self._database.name)
        self._open_sessions()

    def prepare(
        self,
        schema: Schema,
        worker_settings: Mapping[str, str],
        connected: bool,
        plain_workers: int,
    ) -> None:
        """Make this the loaded schema, before or after connect_workers()."""
        if schema is not self._schema:
            self._schema = None
            self._load(schema)
            self._schema = schema
        if worker_settings != self._worker_settings:
            self._configure_workers(worker_settings)
        if plain_workers != self._plain_workers:
            self._remove_extension(plain_workers)
        if connected != self._connected:
            function = "connect_workers" if connected else "disconnect_workers"
            self.subject.execute(f"SELECT join_opt.{function}()")
            self._connected = connected

    def _remove_extension(self, count: int) -> None:
        """From the first workers.  The others get it back."""
        self.subject.execute("RESET ALL; SELECT join_opt.disconnect_workers()")
        self._connected, self._plain_workers = False, count
        for number, worker in enumerate(self._database.workers):
            worker.execute("DROP EXTENSION IF EXISTS join_opt")
            if number >= count:
                worker.execute("CREATE EXTENSION join_opt")

    def _load(self, schema: Schema) -> None:
        database, scripts = self._database, scripts_of(schema)
        database.everywhere("DROP SCHEMA IF EXISTS plain, spread CASCADE")
        for number, worker in enumerate(database.workers):
            worker.execute(";".join(scripts.workers[number]))
        database.coordinator.execute(";".join(scripts.coordinator))
        for worker in database.workers:
            worker.execute(analyze_statement("spread"))

    def _configure_workers(self, settings: Mapping[str, str]) -> None:
        name = self._database.name
        statements = [f"ALTER DATABASE {name} RESET {s}" for s in self._worker_settings]
        statements += database_settings(name, settings)
        for worker in self._database.workers:
            worker.execute(";".join(statements))
        self._worker_settings = settings
        # New sessions get new connections to the workers, and so their settings.
        self.subject.close()
        self.oracle.close()
        self._open_sessions()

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
