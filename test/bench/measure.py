"""Times one workload on one system, and checks its answer and its strategy."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation

import psycopg2
from psycopg2 import errorcodes
from psycopg2.errors import QueryCanceled

from harness import Session, explain
from harness.answer import fetch_text
from harness.explain import Plan
from harness.session import Row

from . import plans
from .meters import Usage, meter
from .suite import Workload
from .systems import CITUS, CITUS_TUNED, JOIN_OPT, STOCK, System

RUNS = 3
_PLANNINGS = 3
ONE_RUN_ABOVE_SECONDS = 5

# How Citus says that it has no plan for a query.
CITUS_REFUSALS = (errorcodes.FEATURE_NOT_SUPPORTED, errorcodes.INTERNAL_ERROR)

# Published averages are doubles.  A cent in the largest sum is still noticed.
_TOLERANCE = Decimal("1e-14")


@dataclass
class Result:
    usage: Usage | None = None
    unfinished: str = ""  # why there is no usage
    rows: list[Row] | None = None
    plan: Plan = field(default_factory=dict)  # join_opt's only, with ANALYZE
    planning_ms: float | None = None
    matches_published: bool | None = None  # None if no answer is published
    faults: list[str] = field(default_factory=list)  # each fails the whole run


def _same_value(actual: str | None, expected: str | None) -> bool:
    if actual is None or expected is None:
        return actual is expected
    try:
        error = abs(Decimal(actual) - Decimal(expected))
        return error <= _TOLERANCE * abs(Decimal(expected))
    except InvalidOperation:
        return actual.strip() == expected.strip()


def first_difference(actual: list[Row], expected: list[Row]) -> str | None:
    for ours, theirs in itertools.zip_longest(actual, expected, fillvalue=()):
        if len(ours) != len(theirs) or not all(map(_same_value, ours, theirs)):
            return f"got {ours or 'no row'}, expected {theirs or 'no row'}"
    return None


def median_run(runs: Sequence[Usage]) -> Usage:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def _planning_ms(session: Session, query: str) -> float:
    found = [explain(session, query, options="SUMMARY") for _ in range(_PLANNINGS)]
    return float(statistics.median(plan["Planning Time"] for plan in found))


def _time(
    system: System, session: Session, workload: Workload, runs: int, result: Result
) -> None:
    def execute() -> None:
        result.rows = fetch_text(session, workload.query)[1]

    # These runs also open the connections and fill the caches.
    trials, errors = [], []
    for tune in system.tunings:
        tune(session)
        try:
            trials.append((meter(system.database, execute, 1), tune))
        except psycopg2.Error as error:
            errors.append(error)
    if not trials:
        raise errors[0]
    usage, best = min(trials, key=lambda trial: trial[0].seconds)
    best(session)

    if usage.seconds <= ONE_RUN_ABOVE_SECONDS:
        count = workload.repetitions
        usage = median_run(
            [meter(system.database, execute, count) for _ in range(runs)]
        )
    result.usage = usage


def check_plan(workload: Workload, result: Result) -> None:
    if workload.movement is None:
        return
    actual = plans.movement(result.plan)
    if not plans.is_distributed(result.plan):
        result.faults.append("ran the stock way")
    elif actual != workload.movement:
        result.faults.append(f"ran as {actual}, not as {workload.movement}")


def measure(
    system: System, workload: Workload, time_limit: float, runs: int = RUNS
) -> Result:
    """In a session of its own, so that no query inherits another's troubles."""
    result = Result()
    with system.connect() as session:
        session.set({"statement_timeout": f"{time_limit}s"})
        if system.name == JOIN_OPT:
            session.set(workload.settings)
        try:
            _time(system, session, workload, runs, result)
            if system.name == JOIN_OPT:
                session.set({"statement_timeout": 0})
                result.plan = explain(session, workload.query)
                check_plan(workload, result)
            if system.name in (JOIN_OPT, STOCK):
                result.planning_ms = _planning_ms(session, workload.query)
        except QueryCanceled:
            result.unfinished = f"over {time_limit:g} s"
        except psycopg2.Error as error:
            if system.name in (CITUS, CITUS_TUNED) and error.pgcode in CITUS_REFUSALS:
                result.unfinished = f"refused: {error.diag.message_primary}"
            else:
                result.unfinished = "failed"
                result.faults.append(str(error).strip())
    return result
