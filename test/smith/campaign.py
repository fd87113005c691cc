"""Runs many queries, shows each fault, and keeps count."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from harness import Database, Installation, ServerOptions, running_cluster

from .generator import Query
from .tables import WORKERS, create_plain, create_sharded
from .trial import Judge, Outcome, Verdict, has_our_scan, reads_workers

# Ordinary errors stay out of the logs, which are searched for crashes.
_SERVER_OPTIONS = ["jit = off", "log_min_messages = log", "temp_file_limit = 1GB"]


@dataclass(frozen=True)
class Lab:
    sharded: Database
    plain: Database
    judge: Judge


@contextmanager
def running_lab(installation: Installation, timeout: str) -> Iterator[Lab]:
    options = ServerOptions(conf=_SERVER_OPTIONS)
    with (
        running_cluster(installation, WORKERS, options) as cluster,
        closing(create_sharded(cluster)) as sharded,
        closing(create_plain(cluster)) as plain,
    ):
        yield Lab(sharded, plain, Judge(cluster, sharded, plain, timeout))


@dataclass
class Tally:
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    on_workers: int = 0  # the queries whose plan reads a worker's table
    with_our_scan: int = 0

    @property
    def faults(self) -> int:
        return sum(n for verdict, n in self.verdicts.items() if verdict.is_fault)

    def add(self, outcome: Outcome) -> None:
        self.verdicts[outcome.verdict] += 1
        self.on_workers += reads_workers(outcome.plan)
        self.with_our_scan += has_our_scan(outcome.plan)

    def summary(self) -> str:
        share = self.with_our_scan / max(self.on_workers, 1)
        return "\n".join(
            [
                f"{self.verdicts.total():8}  queries were generated",
                *(f"{self.verdicts[v]:8}  {v.value}" for v in Verdict),
                f"{self.on_workers:8}  read a worker's table,"
                f" and {share:.0%} of those had a JoinOpt scan",
            ]
        )


def _show(number: int, query: Query, outcome: Outcome) -> None:
    assert outcome.failure is not None
    print(f"\n-- Query {number}: {outcome.verdict.value}")
    for line in f"{outcome.failure.sqlstate} {outcome.failure.report}".splitlines():
        print(f"-- {line.strip()}")
    for name, value in query.settings.items():
        print(f"SET {name} = '{value}';")
    print(f"{query.sql};")


def run_queries(
    judge: Judge,
    queries: Iterable[Query],
    count: int,
    max_faults: int,
    verbose: bool = False,
) -> Tally:
    """Go on until `count` queries have read a worker's table."""
    tally = Tally()
    for number, query in enumerate(queries, 1):
        outcome = judge.try_query(query)
        tally.add(outcome)
        if outcome.verdict.is_fault or (verbose and outcome.failure):
            _show(number, query, outcome)
        if tally.on_workers >= count or tally.faults >= max_faults:
            break
    return tally
