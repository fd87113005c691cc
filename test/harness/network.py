"""A cluster whose coordinator reaches its workers over one slow link."""

import ctypes
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .cluster import Cluster
from .database import Database
from .installation import Installation
from .lifetime import run_quietly, scratch_directory
from .server import HOST, SUPERUSER, Server, ServerOptions
from .session import Session

_CLONE_NEWNET = 0x40000000
_OWN_NAMESPACE = "/proc/thread-self/ns/net"
_DEVICE = "uplink"

# These exist only in our namespaces, which have no route to anywhere else.
_COORDINATOR_ADDRESS = "10.0.0.1"
_WORKERS_ADDRESS = "10.0.0.2"
_HBA = (
    f"host all {SUPERUSER} samenet trust",
    "host all all samenet scram-sha-256",
)


class NoNetwork(Exception):
    """This account or kernel does not allow namespaces, or shaping."""


def _call_libc(function: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(f"{function}: {os.strerror(ctypes.get_errno())}")


class _Namespace:
    """It has no name, so the kernel removes it with its last process, come what may."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._home = cleanup.enter_context(open(_OWN_NAMESPACE)).fileno()
        _call_libc("unshare", _CLONE_NEWNET)
        try:
            self._handle = cleanup.enter_context(open(_OWN_NAMESPACE)).fileno()
        finally:
            _call_libc("setns", self._home, _CLONE_NEWNET)
        self.path = f"/proc/{os.getpid()}/fd/{self._handle}"

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets and processes that are made meanwhile stay inside."""
        _call_libc("setns", self._handle, _CLONE_NEWNET)
        try:
            yield
        finally:
            _call_libc("setns", self._home, _CLONE_NEWNET)

    def run(self, command: str) -> str:
        with self.entered():
            return run_quietly(command.split())


class _ServerInside(Server):
    """The harness reaches it on the namespace's loopback, so not over the link."""

    def __init__(
        self,
        namespace: _Namespace,
        installation: Installation,
        directory: Path,
        options: ServerOptions,
    ) -> None:
        super().__init__(installation, directory, options)
        self._namespace = namespace

    def start(self) -> None:
        with self._namespace.entered():
            super().start()

    def connect(self, dbname: str = "postgres", **conninfo: Any) -> Session:
        with self._namespace.entered():
            return super().connect(dbname, **conninfo)


@dataclass(frozen=True)
class ShapedCluster:
    _cluster: Cluster
    _coordinator_side: _Namespace

    def create_database(self) -> Database:
        """With the extension, and after connect_workers()."""
        database = self._cluster.create_database()
        for worker in self._cluster.workers:
            database.coordinator.execute(
                f"ALTER SERVER {worker.name} OPTIONS (SET host '{_WORKERS_ADDRESS}')"
            )
        database.connect_workers()
        return database

    def coordinator_sent(self) -> int:
        """Bytes so far, with packet headers."""
        output = self._coordinator_side.run(f"ip -json -stats link show {_DEVICE}")
        return int(json.loads(output)[0]["stats64"]["tx"]["bytes"])


def _link(cleanup: ExitStack, megabits: int) -> tuple[_Namespace, _Namespace]:
    try:
        near, far = _Namespace(cleanup), _Namespace(cleanup)
        near.run(f"ip link add {_DEVICE} type veth peer {_DEVICE} netns {far.path}")
        for side, address in ((near, _COORDINATOR_ADDRESS), (far, _WORKERS_ADDRESS)):
            side.run(f"ip address add {address}/30 dev {_DEVICE}")
            side.run("ip link set lo up")
            side.run(f"ip link set {_DEVICE} up")
            side.run(
                f"tc qdisc add dev {_DEVICE} root"
                f" tbf rate {megabits}mbit burst 32kb latency 400ms"
            )
    except (OSError, RuntimeError) as error:
        raise NoNetwork(" ".join(str(error).split())) from error
    return near, far


@contextmanager
def shaped_cluster(
    installation: Installation,
    workers: int,
    megabits: int,
    options: ServerOptions,
    worker_options: ServerOptions,
) -> Iterator[ShapedCluster]:
    """The workers share a namespace, so nothing slows them among themselves."""
    listen = f"listen_addresses = '{HOST}, {_WORKERS_ADDRESS}'"
    reachable = replace(
        worker_options,
        conf=[*worker_options.conf, listen],
        hba=[*worker_options.hba, *_HBA],
    )
    with ExitStack() as cleanup:
        near, far = _link(cleanup, megabits)
        parent = cleanup.enter_context(scratch_directory())

        def start(side: _Namespace, name: str, chosen: ServerOptions) -> Server:
            server = _ServerInside(side, installation, parent / name, chosen)
            return cleanup.enter_context(server)

        cluster = Cluster(
            start(near, "coordinator", options),
            [start(far, f"w{i + 1}", reachable) for i in range(workers)],
        )
        yield ShapedCluster(cluster, near)
