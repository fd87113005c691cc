"""One private PostgreSQL server on loopback."""

import os
import re
import shlex
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .installation import Installation
from .lifetime import as_server_account, make_server_directory, run_quietly
from .session import Session

HOST = "127.0.0.1"
SUPERUSER = "postgres"

_CONF = (
    f"listen_addresses = '{HOST}'",
    "unix_socket_directories = ''",
    "fsync = off",
    "max_prepared_transactions = 100",
    "log_line_prefix = '%m [%p] %q%u@%d '",
)

# Other roles need their password, as they would on a real cluster.
_HBA = (
    f"host all,replication {SUPERUSER} {HOST}/32 trust",
    f"host all all {HOST}/32 scram-sha-256",
)

_SHUTDOWN_SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}
_PATIENCE_SECONDS = 120
_PORT_ATTEMPTS = 5


def _default_wrapper() -> list[str]:
    return shlex.split(os.environ.get("JOIN_OPT_WRAPPER", ""))


@dataclass(frozen=True)
class ServerOptions:
    """What sets a server apart from the default one."""

    conf: Sequence[str] = ()  # postgresql.conf lines
    hba: Sequence[str] = ()  # pg_hba.conf lines, which precede the default ones
    wrapper: Sequence[str] = field(default_factory=_default_wrapper)  # e.g. valgrind
    initdb: Sequence[str] = ("--encoding=UTF8", "--locale=C.UTF-8")


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def environment_without_libpq() -> dict[str, str]:
    """Ours, less the PG* variables, which would redirect connections."""
    return {k: v for k, v in os.environ.items() if not re.match("PG[A-Z]", k)}


class Server:
    """Runs inside a `with` block.  An existing data directory is used as it is."""

    def __init__(
        self,
        installation: Installation,
        directory: Path,
        options: ServerOptions | None = None,
    ) -> None:
        self.installation = installation
        self.name = directory.name
        self.directory = directory
        self.data_directory = directory / "data"
        self.log_file = directory / "server.log"
        self.options = options or ServerOptions()
        self.port = 0
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Server":
        try:
            self.start()
        except BaseException:
            self.stop("immediate")
            raise
        return self

    def __exit__(self, *_exception: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        """The postmaster's."""
        assert self._process is not None, f"{self.name} is not running"
        return self._process.pid

    def connect(self, dbname: str = "postgres", **conninfo: Any) -> Session:
        defaults = {"host": HOST, "port": self.port, "user": SUPERUSER}
        return Session(dbname=dbname, **{**defaults, **conninfo})

    def client_command(self, program: str, *arguments: str | Path) -> list[str]:
        """One of PostgreSQL's programs, such as pg_dump, aimed at this server."""
        path = self.installation.bindir / program
        login = ["-h", HOST, "-p", str(self.port), "-U", SUPERUSER]
        return [str(path), *login, *map(str, arguments)]

    def psql_command(self, dbname: str) -> list[str]:
        return self.client_command("psql", dbname)

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def start(self) -> None:
        """Start it, on the port that it had before unless that is taken."""
        if not self.data_directory.exists():
            self._initdb()
        self._configure()
        for port in self._candidate_ports():
            self.port = port
            if self._launch():
                return
        raise RuntimeError(f"{self.name} did not start:\n{self.log()[-4000:]}")

    def stop(self, mode: str = "fast") -> None:
        process, self._process = self._process, None
        if process is None:
            return
        try:
            process.send_signal(_SHUTDOWN_SIGNALS[mode])
            process.send_signal(signal.SIGCONT)  # a test may have frozen it
            process.wait(_PATIENCE_SECONDS)
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait()

    def kill(self) -> None:
        """SIGKILL for all of its processes at one instant, as a power cut would do."""
        process, self._process = self._process, None
        assert process is not None
        process.send_signal(signal.SIGSTOP)  # so that it starts no more of them
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        pids = [int(pid) for pid in children.read_text().split()]
        for number in signal.SIGSTOP, signal.SIGKILL:
            for pid in pids:
                os.kill(pid, number)
        # The next postmaster refuses to start while one of them has the shared memory.
        while any(") Z " not in Path(f"/proc/{p}/stat").read_text() for p in pids):
            time.sleep(0.005)
        process.kill()
        process.wait()

    def restart(self, mode: str = "fast") -> None:
        self.stop(mode)
        self.start()

    def _candidate_ports(self) -> Iterator[int]:
        for last_start in self.data_directory.glob("postmaster.opts"):
            yield int(shlex.split(last_start.read_text())[-1])
        # Another process may take a free port before the server binds it.
        for _ in range(_PORT_ATTEMPTS):
            yield free_port()

    def _initdb(self) -> None:
        make_server_directory(self.directory)
        command = [str(self.installation.bindir / "initdb"), "--no-sync"]
        command += ["-U", SUPERUSER, *self.options.initdb, str(self.data_directory)]
        run_quietly(
            as_server_account(command),
            cwd=self.directory,
            env=environment_without_libpq(),
        )

    def _configure(self) -> None:
        files = {
            "postgresql.conf": [*_CONF, *self.options.conf],
            "pg_hba.conf": [*self.options.hba, *_HBA],
        }
        for name, lines in files.items():
            (self.data_directory / name).write_text("\n".join(lines) + "\n")

    def _launch(self) -> bool:
        command = [*self.options.wrapper, str(self.installation.bindir / "postgres")]
        command += ["-D", str(self.data_directory), "-p", str(self.port)]
        with self.log_file.open("ab") as log:
            # In a session of its own, it misses the Ctrl-C meant for psql.
            self._process = subprocess.Popen(
                as_server_account(command),
                cwd=self.directory,
                # libpq looks there for certificates, and gives up if it may not.
                env={**environment_without_libpq(), "HOME": str(self.data_directory)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._process.poll() is None:
            if self._is_ready():
                return True
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.name} is not ready:\n{self.log()[-4000:]}")
            time.sleep(0.02)
        return False

    def _is_ready(self) -> bool:
        # Like pg_ctl, trust the pid file: whoever answers on the port may not be ours.
        try:
            words = (self.data_directory / "postmaster.pid").read_text().split()
        except FileNotFoundError:
            return False
        return words[:1] == [str(self.pid)] and words[-1] in ("ready", "standby")
