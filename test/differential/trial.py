"""Runs one query on both kinds of table, and judges the difference."""

import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from enum import Enum
from typing import Protocol, TypeVar

import psycopg2

from harness import explain, find_all

from .lab import Lab, Workers
from .queries import Query
from .reach import PLAN_AS_NOTICE, Fate, Reach, reach_in
from .results import Error, Result, difference, run, statements_of
from .schema import Schema
from .settings import OTHER_PLANS, for_oracle, with_real_costs, with_usual_memory

IN_SET_UP = "in set-up: "

ORACLE = {"join_opt.enabled": "off", "statement_timeout": "3s"}
_HANG = "60s"
SUBJECT = {**PLAN_AS_NOTICE, "statement_timeout": _HANG}
TIMED_OUT = "57014"
_NO_PLAN = ("0A000", "XX000")  # PostgreSQL's planner gave up, so no answer is known
_BROADCAST_LIMIT = "join_opt.max_broadcast_size"


class Setup(Protocol):
    """What a trial of a query and one of writes have in common."""

    @property
    def schema(self) -> Schema:
        ...

    @property
    def settings(self) -> Mapping[str, str]:
        ...

    @property
    def workers(self) -> Workers:
        ...


AnyTrial = TypeVar("AnyTrial", bound=Setup)


@dataclass(frozen=True)
class Trial:
    schema: Schema
    query: Query
    settings: Mapping[str, str]
    workers: Workers
    explain_options: str  # if any, it is also run under EXPLAIN
    needs_rows: bool  # it is drawn again if its right answer is empty
    advised: bool = False  # it is also given to advise()


class Verdict(Enum):
    SAME_ROWS = "same rows"
    SAME_WRITES = "same rows written"
    BOTH_EMPTY = "both empty"
    SAME_ERROR = "same error"
    OTHER_ERROR = "another of the errors that it can raise"
    REFUSED = "refused, where postgres_fdw or PostgreSQL has to run it"
    DISCARDED = "drawn again for want of rows, and not counted"
    OPEN_ERROR = "skipped: whether it fails depends on the plan on plain tables too"
    OPEN_ROWS = "skipped: its rows depend on the plan on plain tables too"
    INVALID = "skipped: PostgreSQL rejects it"
    TOO_SLOW = "skipped: too slow on plain tables"
    FAILED = "FAILED"

    @property
    def is_skip(self) -> bool:
        return self.value.startswith("skipped")


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    reach: Reach | None = None
    kind: str = ""  # what stays the same while a failure is shrunk
    detail: str = ""
    writes: tuple[tuple[str, Fate], ...] = ()  # each with its form


def _errors(results: list[Result]) -> list[Error]:
    return [result for result in results if isinstance(result, Error)]


def _timed_out(result: Result) -> bool:
    return isinstance(result, Error) and result.sqlstate == TIMED_OUT


def _agreement(expected: list[Result]) -> Verdict:
    if any(not isinstance(result, Error) and result.rows for result in expected):
        return Verdict.SAME_ROWS
    return Verdict.SAME_ERROR if _errors(expected) else Verdict.BOTH_EMPTY


def lift_limit(settings: dict[str, str], errors: list[Error]) -> bool:
    """Drop a setting that asked for one of the errors, so the answer can be checked."""
    if settings.get(_BROADCAST_LIMIT, "").endswith("kB"):
        if any(_BROADCAST_LIMIT.split(".")[1] in error.message for error in errors):
            del settings[_BROADCAST_LIMIT]
            return True
    return False


def _restarts_processes(lab: Lab, trial: Trial) -> bool:
    """Whether a worker gets on with the query, but starts new processes all along."""
    settings = {**trial.settings, "statement_timeout": "5s"}
    settings.pop(_BROADCAST_LIMIT, None)
    seen: set[int] = set()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, lab.subject, trial.query, settings)
        while wait([running], timeout=0.01).not_done:
            seen |= lab.parallel_processes()
    return len(seen) > 20


def _unhampered(lab: Lab, trial: Trial) -> Trial:
    """Without a setting that is known to make PostgreSQL's own nodes crawl on it."""
    settings, there = trial.settings, trial.workers.settings
    if trial.query.mentions("EXCLUDE"):
        # Such a frame reads its partition again for each row, here from a file.
        settings, there = with_usual_memory(settings), with_usual_memory(there)
    if there != with_real_costs(there) and _restarts_processes(lab, trial):
        there = with_real_costs(there)
    return replace(
        trial, settings=settings, workers=replace(trial.workers, settings=there)
    )


def _run_subject(lab: Lab, trial: Trial) -> list[Result]:
    settings = {**trial.settings, **SUBJECT}
    lab.subject.take_notices()
    actual = run(lab.subject, trial.query, settings)
    if lift_limit(settings, _errors(actual)):
        actual = run(lab.subject, trial.query, settings)
    if any(error.sqlstate[:2] in ("lo", "08") for error in _errors(actual)):
        lab.recover()
    if any(map(_timed_out, actual)) and (eased := _unhampered(lab, trial)) != trial:
        lab.prepare(eased.schema, eased.workers)
        return _run_subject(lab, eased)
    return actual


def _gathers_with_subquery(lab: Lab, trial: Trial) -> bool:
    """Whether the last plan reads local tables in parallel, with a subquery's value.

    PostgreSQL's Gather evaluates the subqueries below it before any row needs them.
    """
    try:
        plan = explain(lab.subject, statements_of(trial.query)[1][-1], options="")
    except psycopg2.Error:
        return False
    return any(find_all(plan, "Params Evaluated"))


def _plain_results(lab: Lab, trial: Trial, number: int) -> Iterator[Result]:
    """What one statement gives on the plain tables under other plans."""
    for settings in trial.settings, *OTHER_PLANS:
        chosen = {**for_oracle(trial.settings), **settings, **ORACLE}
        yield run(lab.oracle, trial.query, chosen)[number]


def _judged(
    lab: Lab, trial: Trial, number: int, actual: Result, expected: Result
) -> Verdict:
    """A difference is a failure, unless PostgreSQL by itself shows the answer open."""
    query, errors = trial.query, _errors([actual, expected])
    if _timed_out(actual):
        # The query's settings, such as a small work_mem, may slow PostgreSQL as much.
        chosen = {**trial.settings, **ORACLE, "statement_timeout": _HANG}
        if _timed_out(run(lab.oracle, query, chosen)[number]):
            return Verdict.TOO_SLOW
    if isinstance(actual, Error) and not actual.is_about_data:
        return Verdict.FAILED
    for other in _plain_results(lab, trial, number):
        if errors and not difference(query, actual, other):
            return Verdict.OPEN_ERROR
        if not _errors([actual, expected, other]) and difference(
            query, other, expected
        ):
            return Verdict.OPEN_ROWS
    return Verdict.FAILED


def _explain_error(lab: Lab, trial: Trial) -> Error | None:
    try:
        statement = statements_of(trial.query)[1][0]
        if trial.explain_options:
            explain(lab.subject, statement, options=trial.explain_options)
        if trial.advised and not trial.query.parameters:
            lab.subject.execute("SELECT FROM join_opt.advise(%s)", [statement])
    except psycopg2.Error as raised:
        return Error.of(raised)
    return None


def _compare(lab: Lab, trial: Trial) -> Outcome:
    query = trial.query
    expected = run(lab.oracle, query, {**for_oracle(trial.settings), **ORACLE})
    for error in _errors(expected):
        if error.sqlstate == TIMED_OUT:
            return Outcome(Verdict.TOO_SLOW, None, error.kind, error.message)
        if error.sqlstate in _NO_PLAN:
            return Outcome(Verdict.INVALID, None, error.kind, error.message)
    if trial.needs_rows and _agreement(expected) is Verdict.BOTH_EMPTY:
        return Outcome(Verdict.DISCARDED)

    actual = _run_subject(lab, trial)
    if len(_errors(actual)) > len(_errors(expected)) and _gathers_with_subquery(
        lab, trial
    ):
        serial = {**trial.settings, "max_parallel_workers_per_gather": "0"}
        actual = _run_subject(lab, replace(trial, settings=serial))
    reach = reach_in(lab.subject.take_notices())
    outcome = Outcome(_agreement(expected), reach)
    for error in _errors(expected):
        if not error.is_about_data:
            # The errors are still compared, but such a query tests little else.
            outcome = Outcome(Verdict.INVALID, None, error.kind, error.message)
    for number, (ours, right) in enumerate(zip(actual, expected)):
        if found := difference(query, ours, right):
            verdict = _judged(lab, trial, number, ours, right)
            outcome = Outcome(verdict, None, found.kind, found.detail)
            if verdict is Verdict.FAILED:
                return outcome
    if (trial.explain_options or trial.advised) and not _errors(actual):
        if fault := _explain_error(lab, trial):
            # A query that just kept to its time may not do so under EXPLAIN ANALYZE.
            if _timed_out(fault) and (eased := _unhampered(lab, trial)) != trial:
                lab.prepare(eased.schema, eased.workers)
                return _compare(lab, eased)
            kind = f"in EXPLAIN or advise(): {fault.kind}"
            return Outcome(Verdict.FAILED, None, kind, fault.message)
    return outcome


def run_trial(lab: Lab, trial: Trial) -> Outcome:
    return supervised(lab, trial, _compare)


def supervised(
    lab: Lab, trial: AnyTrial, compare: Callable[[Lab, AnyTrial], Outcome]
) -> Outcome:
    """Load the tables before the comparison, and read the servers' logs after it."""
    try:
        lab.prepare(trial.schema, trial.workers)
    except psycopg2.Error as raised:
        error = Error.of(raised)
        lab.recover()
        return Outcome(Verdict.FAILED, None, f"{IN_SET_UP}{error.kind}", error.message)
    outcome = compare(lab, trial)
    if lab.subject.connection.closed or lab.oracle.connection.closed:
        lab.recover()
    if damage := lab.damage():
        return Outcome(Verdict.FAILED, None, re.sub(r"\d{3,}", "_", damage), damage)
    return outcome
