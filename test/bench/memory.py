"""Does a statement's memory stay flat when its rows grow tenfold?"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from harness import Session, explain, find_all
from harness.explain import Plan

from .meters import private_memory, processes
from .report import megabytes
from .star import order_count
from .systems import System
from .verdict import Verdict

T = TypeVar("T")

_FLAT_MEMORY_GROWTH = 1.2
_SAMPLE_SECONDS = 0.005

# Every order is shuffled while the hash table stays tiny, so only the exchange grows.
_QUERY = (
    "SELECT count(k), sum(amount) FROM orders LEFT JOIN tiny_a ON k = user_id"
    " WHERE order_id <= {}"
)


@dataclass(frozen=True)
class Peak:
    rows: int
    bytes: int


def new_session_peak(system: System, action: Callable[[Session], T]) -> tuple[T, int]:
    """Its result, and the most private memory of its processes on all servers."""
    servers = [system.database.coordinator_server, *system.database.worker_servers]
    older = set(processes(servers))
    peak = 0
    with system.connect() as session, ThreadPoolExecutor(1) as pool:
        running = pool.submit(action, session)
        while not running.done():
            time.sleep(_SAMPLE_SECONDS)
            peak = max(peak, private_memory(set(processes(servers)) - older))
    return running.result(), peak


def _peak(system: System, rows: int) -> Peak:
    def shuffle(session: Session) -> Plan:
        session.set({"join_opt.strategy": "shuffle"})
        return explain(session, _QUERY.format(rows))

    plan, peak = new_session_peak(system, shuffle)
    exchanged = max(find_all(plan, "Exchange Rows"), default=0)
    if exchanged < rows:
        raise RuntimeError(f"only {exchanged} of {rows} rows went through an exchange")
    return Peak(rows, peak)


def exchange_peaks(system: System, scale: float) -> tuple[Peak, Peak]:
    orders = order_count(scale)
    return _peak(system, orders // 10), _peak(system, orders)


def memory_verdict(what: str, peaks: tuple[Peak, Peak] | None) -> Verdict:
    target = f"{what}: at most {_FLAT_MEMORY_GROWTH}x for 10x the rows"
    if peaks is None:
        return Verdict(target)
    measured = ", ".join(f"{megabytes(p.bytes)} MB for {p.rows:,} rows" for p in peaks)
    few, many = peaks
    return Verdict(target, measured, many.bytes <= few.bytes * _FLAT_MEMORY_GROWTH)
