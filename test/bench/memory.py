"""Does the exchange's memory stay flat when its rows grow tenfold?"""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness import explain, find_all

from .meters import private_memory, processes
from .star import order_count
from .systems import System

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


def _peak(system: System, rows: int) -> Peak:
    """The most private memory that a new session's processes hold, on all servers."""
    servers = [system.database.coordinator_server, *system.database.worker_servers]
    older = set(processes(servers))
    peak = 0
    with system.connect() as session, ThreadPoolExecutor(1) as pool:
        session.set({"join_opt.strategy": "shuffle"})
        running = pool.submit(explain, session, _QUERY.format(rows))
        while not running.done():
            time.sleep(_SAMPLE_SECONDS)
            peak = max(peak, private_memory(set(processes(servers)) - older))
    exchanged = max(find_all(running.result(), "Exchange Rows"), default=0)
    if exchanged < rows:
        raise RuntimeError(f"only {exchanged} of {rows} rows went through an exchange")
    return Peak(rows, peak)


def exchange_peaks(system: System, scale: float) -> tuple[Peak, Peak]:
    orders = order_count(scale)
    return _peak(system, orders // 10), _peak(system, orders)
