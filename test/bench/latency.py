"""How long do small joins take when the workers are far away?

Every connection to a worker, a peer's too, goes through a delaying proxy.  The servers
have default settings, and the options that add_worker() gives them.  No join is on a
shard key, and join_opt chooses its plans freely.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median

from harness import (
    Database,
    Installation,
    ServerOptions,
    Session,
    explain,
    running_cluster,
)
from harness.answer import fetch_text
from harness.delay import DistantNetwork
from harness.server import HOST

from . import plans
from .measure import Result
from .race import check_answer
from .report import figure
from .verdict import Verdict, judge

_WORKERS = 8
_ROUND_TRIP_MS = 5
_ROWS = 1000
_WARM_UPS = 1
_RUNS = 15  # at scale 1; the scale changes nothing else

_TOTALS = "SELECT count(*), sum(a.id + {0}.id), max(a.note || {0}.note) FROM"

# The query, and how many times faster than stock it must be.
_TARGETS = {
    "one join": (f"{_TOTALS.format('b')} a JOIN b ON a.x = b.y", 2),
    "three joins": (
        f"{_TOTALS.format('d')} a JOIN b ON a.x = b.y JOIN c ON b.x = c.y"
        " JOIN d ON c.x = d.y",
        3,
    ),
}


@dataclass
class _Runner:
    """A session, and what each of its runs of one query took."""

    session: Session
    result: Result = field(default_factory=Result)
    seconds: list[float] = field(default_factory=list)
    round_trips: list[int] = field(default_factory=list)

    def run(self, network: DistantNetwork, query: str) -> None:
        before, start = network.round_trips, time.perf_counter()
        self.result.rows = fetch_text(self.session, query)[1]
        self.seconds.append(time.perf_counter() - start)
        self.round_trips.append(network.round_trips - before)

    @property
    def warm_seconds(self) -> float:
        return median(self.seconds[_WARM_UPS:])

    def __str__(self) -> str:
        trips = median(self.round_trips[_WARM_UPS:])
        return f"{figure(self.warm_seconds * 1000)} ms in {trips:g} round trips"


def _load(database: Database, network: DistantNetwork) -> None:
    session = database.coordinator
    for server in database.worker_servers:
        session.execute(f"DROP SERVER {server.name} CASCADE")
        address = f"host={HOST} port={network.port_of(server)}"
        session.execute("SELECT join_opt.add_worker(%s, %s)", [server.name, address])

    # Each of x and y has every value once, so each row has one partner.
    rows = f"""SELECT i, i * 7 % {_ROWS}, i * 13 % {_ROWS}, md5(i::text)
        FROM generate_series(1, {_ROWS}) i"""
    for table in "abcd":
        database.create_local(table, "id int, x int, y int, note text", rows)
        session.execute("SELECT join_opt.distribute_table(%s, 'id')", [table])


def _verdict(
    database: Database, network: DistantNetwork, name: str, runs: int
) -> Verdict:
    query, least = _TARGETS[name]
    with database.connect() as without, database.connect() as session:
        without.set({"join_opt.enabled": "off"})
        stock, ours = _Runner(without), _Runner(session)
        for _ in range(_WARM_UPS + runs):
            for runner in stock, ours:
                runner.run(network, query)
        plan = explain(session, query)

    check_answer(ours.result, stock.result.rows or [])
    if not plans.is_distributed(plan) or plans.coordinator_joins(plan):
        ours.result.faults.append("a join ran on the coordinator")
    print(f"{name:12} {ours}, against {stock}; {plans.movement(plan)}")
    gain = stock.warm_seconds / ours.warm_seconds
    return judge(
        f"{_ROUND_TRIP_MS} ms away: {name} at least {least}x faster than stock",
        f"{figure(gain)}x ({ours})",
        gain >= least,
        [ours.result],
    )


def verdicts(
    installation: Installation, scale: float, conf: Sequence[str]
) -> Iterator[Verdict]:
    print(f"Joining on {_WORKERS} workers, {_ROUND_TRIP_MS} ms away")
    with (
        running_cluster(installation, _WORKERS, ServerOptions(conf)) as cluster,
        DistantNetwork(_ROUND_TRIP_MS / 1000) as network,
    ):
        database = cluster.create_database(take_in=False)
        _load(database, network)
        for name in _TARGETS:
            yield _verdict(database, network, name, math.ceil(_RUNS * scale))
        database.close()
