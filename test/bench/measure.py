"""Times one workload on one system, and checks its answer and its strategy."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from functools import partial

import psycopg2
from psycopg2 import errorcodes, extensions
from psycopg2.errors import QueryCanceled

from harness import Session, explain
from harness.explain import Plan
from harness.session import Row

from . import plans
from .meters import Usage, meter
from .suite import Workload
from .systems import (
    CACHE_OFF,
    CITUS,
    CITUS_TUNED,
    JOIN_OPT,
    STOCK,
    System,
    empty_the_cache,
)

RUNS = 3
_PLANNINGS = 3
ONE_RUN_ABOVE_SECONDS = 5

_AS_TEXT = dict.fromkeys(extensions.string_types, extensions.UNICODE)

# Published averages are doubles.  A cent in the largest sum is still noticed.
_TOLERANCE = Decimal("1e-14")


@dataclass
class Result:
    usage: Usage | None = None  # of a warm run
    unfinished: str = ""  # why there is no usage
    rows: list[Row] | None = None
    plan: Plan = field(default_factory=dict)  # join_opt's only, with ANALYZE
    planning_ms: float | None = None
    matches_published: bool | None = None  # None if no answer is published
    faults: list[str] = field(default_factory=list)  # each fails the whole run
    first: Usage | None = None  # in a new session, with an empty column cache
    second: Usage | None = None  # the run that fills that cache


def _instant(text: str) -> datetime:
    """DuckDB gives no time zone where PostgreSQL gives its default, UTC."""
    value = datetime.fromisoformat(text)
    return value if value.tzinfo else value.replace(tzinfo=UTC)


def _same_value(actual: str | None, expected: str | None, slack: Decimal | int) -> bool:
    if actual is None or expected is None:
        return actual is expected
    try:
        error = abs(Decimal(actual) - Decimal(expected))
        return error <= slack + _TOLERANCE * abs(Decimal(expected))
    except InvalidOperation:
        pass
    try:
        return _instant(actual) == _instant(expected)
    except ValueError:
        return actual.strip() == expected.strip()


def first_difference(
    actual: list[Row],
    expected: list[Row],
    ordered: bool = True,
    slack: Decimal | int = 0,
) -> str | None:
    if not ordered:
        # Millions of rows take far longer to sort than to query.
        # A tuple's own hash is nearly a sum, which rows that swap values leave alone.
        if sum(map(hash, map(str, actual))) == sum(map(hash, map(str, expected))):
            return None
        actual, expected = sorted(actual, key=str), sorted(expected, key=str)
    same = partial(_same_value, slack=slack)
    for ours, theirs in itertools.zip_longest(actual, expected, fillvalue=()):
        if len(ours) != len(theirs) or not all(map(same, ours, theirs)):
            return f"got {ours or 'no row'}, expected {theirs or 'no row'}"
    return None


def median_run(runs: Sequence[Usage]) -> Usage:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def _planning_ms(session: Session, query: str) -> float:
    found = [explain(session, query, options="SUMMARY") for _ in range(_PLANNINGS)]
    return float(statistics.median(plan["Planning Time"] for plan in found))


def run_query(
    system: System, session: Session, query: str, repetitions: int = 1
) -> tuple[Usage, list[Row]]:
    """The clock stops when libpq has the last row, before Python makes objects."""
    with session.connection.cursor() as cursor:
        cursor.string_types = _AS_TEXT
        usage = meter(system.database, lambda: cursor.execute(query), repetitions)
        return usage, cursor.fetchall()


@dataclass
class Runs:
    """One workload's runs on one system, which must all give the same rows."""

    workload: Workload
    execute: Callable[[str, int], tuple[Usage, list[Row]]]
    result: Result

    def run(self, repetitions: int = 1) -> Usage:
        usage, rows = self.execute(self.workload.query, repetitions)
        if self.result.rows is None:
            self.result.rows = rows
        elif found := first_difference(rows, self.result.rows, self.workload.ordered):
            self.result.faults.append(f"two runs differ: {found}")
        return usage

    def warm_up_and_time(self, count: int, fills_cache: bool = False) -> None:
        """The runs after the first.  The column cache is not full before the third."""
        usage = self.result.second = self.run()
        if fills_cache or usage.seconds <= ONE_RUN_ABOVE_SECONDS:
            repetitions = self.workload.repetitions
            usage = median_run([self.run(repetitions) for _ in range(count)])
        self.result.usage = usage


def _time(
    system: System, session: Session, workload: Workload, count: int, result: Result
) -> None:
    runs = Runs(workload, partial(run_query, system, session), result)
    trials, errors = [], []
    for tune in system.tunings:
        tune(session)
        try:
            trials.append((runs.run(), tune))
        except psycopg2.Error as error:
            errors.append(error)
    if not trials:
        raise errors[0]
    result.first = trials[0][0]
    _, best = min(trials, key=lambda trial: trial[0].seconds)
    best(session)
    runs.warm_up_and_time(count, fills_cache=system.name == JOIN_OPT)


def record_error(system: System, error: psycopg2.Error, result: Result) -> None:
    """Citus's own errors are reported as such, but do not fail our run."""
    if system.name in (CITUS, CITUS_TUNED):
        refused = error.pgcode == errorcodes.FEATURE_NOT_SUPPORTED
        word = "refused" if refused else "error"
        result.unfinished = f"{word}: {error.diag.message_primary}"
    else:
        result.unfinished = "failed"
        result.faults.append(" ".join(str(error).split()))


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
        if system.name in (JOIN_OPT, CACHE_OFF):
            session.set(workload.settings)
        if system.name == JOIN_OPT:
            empty_the_cache(system.database)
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
            record_error(system, error, result)
    return result
