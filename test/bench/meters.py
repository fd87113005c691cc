"""What the kernel counts: bytes, CPU time and memory.  No system reports its own."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from harness import Database, Server
from harness.lifetime import run_quietly


@dataclass(frozen=True)
class Usage:
    """Of one execution."""

    seconds: float
    network_bytes: float
    coordinator_bytes: float
    coordinator_cpu: float
    worker_cpu: float
    busiest_cpu: float = 0  # of one worker


def processes(servers: Iterable[Server]) -> list[psutil.Process]:
    postmasters = [psutil.Process(server.pid) for server in servers]
    return [p for parent in postmasters for p in (parent, *parent.children())]


def _cpu_seconds(servers: Iterable[Server]) -> float:
    """A process that has ended is counted in its postmaster's children's time."""
    while True:
        with suppress(psutil.NoSuchProcess):  # one ended meanwhile: count again
            times = [process.cpu_times() for process in processes(servers)]
            return float(sum(sum(counters[:4]) for counters in times))


def _loopback_bytes() -> int:
    return int(psutil.net_io_counters(pernic=True)["lo"].bytes_sent)


def _socket_bytes(server: Server) -> dict[str, int]:
    """Payload sent and received so far on each of a server's open TCP sockets."""
    pids = {str(process.pid) for process in processes([server])}
    command = ["ss", "--tcp", "--info", "--processes", "--numeric", "--oneline"]
    sockets = {}
    for line in run_quietly(command).splitlines():
        if pids.intersection(re.findall(r"pid=(\d+)", line)):
            endpoints = " ".join(line.split()[3:5])
            counts = re.findall(r"bytes_(?:sent|received):(\d+)", line)
            sockets[endpoints] = sum(map(int, counts))
    return sockets


def meter(database: Database, action: Callable[[], object], repetitions: int) -> Usage:
    """The mean usage of an action; the counters are read outside the timed part."""
    coordinator, workers = database.coordinator_server, database.worker_servers

    def counters() -> list[float]:
        return [
            _loopback_bytes(),
            *(_cpu_seconds([s]) for s in (coordinator, *workers)),
        ]

    sockets_before, before = _socket_bytes(coordinator), counters()
    start = time.perf_counter()
    for _ in range(repetitions):
        action()
    seconds = time.perf_counter() - start
    network, coordinator_cpu, *worker_cpus = (a - b for a, b in zip(counters(), before))
    through_coordinator = sum(
        count - sockets_before.get(endpoints, 0)
        for endpoints, count in _socket_bytes(coordinator).items()
    )
    totals = (
        seconds,
        network,
        through_coordinator,
        coordinator_cpu,
        sum(worker_cpus),
        max(worker_cpus, default=0),
    )
    return Usage(*(total / repetitions for total in totals))


def private_memory(chosen: Iterable[psutil.Process]) -> int:
    """Resident bytes, less shared buffers and mapped files."""
    total = 0
    for process in chosen:
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            total += memory.rss - memory.shared
    return total
