"""Times variants of a workload on join_opt in turns, so that drift hits all alike."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from harness import Database, Session, explain
from harness.answer import fetch_text
from harness.session import Row

from . import plans
from .measure import Result, check_plan, first_difference, median_run
from .meters import Usage, meter
from .report import figure, megabytes
from .suite import Workload
from .systems import System


@dataclass(frozen=True)
class Variant:
    workload: Workload
    premise: str | None = None  # SQL that precedes each run, and is rolled back
    system: System | None = None  # if not the race's own


@dataclass
class Finish(Result):
    @property
    def used(self) -> Usage:
        assert self.usage is not None
        return self.usage


def stock_answer(database: Database, query: str) -> list[Row]:
    session = database.coordinator
    with session.settings({"join_opt.enabled": "off"}):
        return fetch_text(session, query)[1]


def check_answer(result: Result, expected: list[Row]) -> None:
    if difference := first_difference(result.rows or [], expected):
        result.faults.append(f"wrong answer: {difference}")


@contextmanager
def _supposing(session: Session, premise: str | None) -> Iterator[None]:
    if premise is not None:
        session.execute(f"BEGIN; {premise}")
    yield
    if premise is not None:
        session.execute("ROLLBACK")


def _run(system: System, session: Session, variant: Variant, finish: Finish) -> Usage:
    def execute() -> None:
        finish.rows = fetch_text(session, variant.workload.query)[1]

    with _supposing(session, variant.premise):
        database = (variant.system or system).database
        return meter(database, execute, variant.workload.repetitions)


def race(
    system: System, variants: Sequence[Variant], runs: int
) -> Mapping[str, Finish]:
    """By workload name.  A variant without an answer must match the first one's."""
    with ExitStack() as cleanup:
        lanes = [
            (cleanup.enter_context((v.system or system).connect()), v, Finish())
            for v in variants
        ]
        # This run also opens the connections and fills the caches.
        for session, variant, finish in lanes:
            session.set(variant.workload.settings)
            with _supposing(session, variant.premise):
                finish.plan = explain(session, variant.workload.query)
        rounds = [[_run(system, *lane) for lane in lanes] for _ in range(runs)]

    first_rows = lanes[0][2].rows or []
    for (_, variant, finish), usages in zip(lanes, zip(*rounds)):
        finish.usage = median_run(usages)
        check_answer(finish, variant.workload.answer or first_rows)
        check_plan(variant.workload, finish)
        print(
            f"{variant.workload.name:35} {figure(finish.used.seconds) + ' s':12}"
            f" {megabytes(finish.used.network_bytes) + ' MB':12}"
            f" {'; '.join(finish.faults) or plans.movement(finish.plan)}"
        )
    return {variant.workload.name: finish for _, variant, finish in lanes}
