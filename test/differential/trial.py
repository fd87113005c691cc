"""Runs one query on both kinds of table, and judges the difference."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

import psycopg2

from harness import Answer, Session, explain
from harness.answer import fetch_text

from .lab import Lab
from .queries import Query
from .reach import Reach, reach_of
from .schema import Schema
from .settings import SHARED
from .sql import is_ordered

WRONG_ANSWER = "wrong answer"

_ORACLE_TIMEOUT = "2s"
_SUBJECT_TIMEOUT = "60s"  # only a hang should reach it
_TIMED_OUT = "57014"


@dataclass(frozen=True)
class Trial:
    schema: Schema
    query: Query
    settings: Mapping[str, str]
    worker_settings: Mapping[str, str]
    connected: bool  # connect_workers() has run
    explain_options: str
    needs_rows: bool  # it is not worth running if its answer is empty
    plain_workers: int = 0  # so many of the first workers lack the extension


class Verdict(Enum):
    SAME_ROWS = "same rows"
    BOTH_EMPTY = "both empty"
    SAME_ERROR = "same error"
    DISCARDED = "not run"
    OVER_LIMIT = "stopped by a lowered max_broadcast_size"
    INVALID = "skipped: PostgreSQL rejects it"
    TOO_SLOW = "skipped: too slow on plain tables"
    STOCK_DIFFERS = "skipped: the stock system differs too"
    FAILED = "FAILED"


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    reach: Reach | None = None
    kind: str = ""  # what stays the same while a failure is shrunk
    detail: str = ""


@dataclass(frozen=True)
class Error:
    sqlstate: str
    message: str


Result = list[Answer] | Error


def statements_of(query: Query) -> tuple[list[str], list[str]]:
    """Those that set the query up, and those that return its rows."""
    setup = [query.views.text] if query.views.text else []
    if not query.parameters:
        return setup, [query.body.text]
    types = ", ".join(type_.sql for type_ in query.parameters)
    setup.append(f"PREPARE q ({types}) AS {query.body.text}")
    return setup, [f"EXECUTE q ({arguments})" for arguments in query.arguments]


def set_statements(settings: Mapping[str, str]) -> list[str]:
    return [f"SET {name} = '{value}'" for name, value in settings.items()]


def _as_error(error: psycopg2.Error) -> Error:
    return Error(error.pgcode or "lost", str(error).strip())


def _run(session: Session, query: Query, settings: Mapping[str, str]) -> Result:
    setup, statements = statements_of(query)
    try:
        reset = ["RESET ALL", "DEALLOCATE ALL", "DISCARD TEMP"]
        session.execute(";".join(reset + set_statements(settings)))
        for statement in setup:
            session.execute(statement)
        answers = []
        for statement in statements:
            # Both sessions are in one database, so type OIDs can be compared.
            description, rows = fetch_text(session, statement)
            answers.append(Answer([tuple(column) for column in description], rows))
        return answers
    except psycopg2.Error as error:
        return _as_error(error)


def _error_kind(error: Error) -> str:
    message = re.sub(r'\d+|"[^"]*"', "_", error.message.partition("\n")[0])
    return f"{error.sqlstate} {message}"


def _difference(
    query: Query, actual: Result, expected: Result
) -> tuple[str, str] | None:
    """The kind of difference and its description, if there is one."""
    if isinstance(actual, Error):
        if isinstance(expected, Error) and actual.sqlstate == expected.sqlstate:
            return None
        return _error_kind(actual), actual.message
    if isinstance(expected, Error):
        return "no error", f"expected {expected.message}"
    for ours, right in zip(actual, expected):
        if ours != right:
            if difference := ours.difference(right, is_ordered(query.body.text)):
                return WRONG_ANSWER, difference
    return None


def _agreement(expected: Result) -> Verdict:
    if isinstance(expected, Error):
        return Verdict.SAME_ERROR
    return Verdict.SAME_ROWS if any(a.rows for a in expected) else Verdict.BOTH_EMPTY


def _is_over_limit(trial: Trial, actual: Result) -> bool:
    return (
        isinstance(actual, Error)
        and trial.settings.get("join_opt.max_broadcast_size", "").endswith("kB")
        and "max_broadcast_size" in actual.message
    )


def _explained(lab: Lab, trial: Trial, expected: Result) -> Outcome:
    statement = statements_of(trial.query)[1][0]
    try:
        plan = explain(lab.subject, statement, options=trial.explain_options)
    except psycopg2.Error as raised:
        if isinstance(expected, Error):
            return Outcome(Verdict.SAME_ERROR)
        error = _as_error(raised)
        kind = f"in EXPLAIN: {_error_kind(error)}"
        return Outcome(Verdict.FAILED, None, kind, error.message)
    return Outcome(_agreement(expected), reach_of(plan))


def _compare(lab: Lab, trial: Trial) -> Outcome:
    query = trial.query
    shared = {name: value for name, value in trial.settings.items() if name in SHARED}
    plain = {"join_opt.enabled": "off", "statement_timeout": _ORACLE_TIMEOUT}
    expected = _run(lab.oracle, query, shared | plain)
    if isinstance(expected, Error):
        if expected.sqlstate == _TIMED_OUT:
            return Outcome(Verdict.TOO_SLOW)
        if expected.sqlstate[:2] in ("42", "0A"):
            return Outcome(Verdict.INVALID, detail=expected.message)
    if trial.needs_rows and _agreement(expected) is Verdict.BOTH_EMPTY:
        return Outcome(Verdict.DISCARDED)

    settings = {**trial.settings, "statement_timeout": _SUBJECT_TIMEOUT}
    actual = _run(lab.subject, query, settings)
    difference = _difference(query, actual, expected)
    if difference is None:
        return _explained(lab, trial, expected)
    if _is_over_limit(trial, actual):
        return Outcome(Verdict.OVER_LIMIT)
    if isinstance(actual, Error) and actual.sqlstate[:2] in ("lo", "08"):
        lab.recover()

    stock = _run(lab.subject, query, settings | {"join_opt.enabled": "off"})
    if stock_difference := _difference(query, stock, expected):
        return Outcome(Verdict.STOCK_DIFFERS, None, *stock_difference)
    return Outcome(Verdict.FAILED, None, *difference)


def run_trial(lab: Lab, trial: Trial) -> Outcome:
    lab.prepare(
        trial.schema, trial.worker_settings, trial.connected, trial.plain_workers
    )
    outcome = _compare(lab, trial)
    if lab.subject.connection.closed or lab.oracle.connection.closed:
        lab.recover()
    if damage := lab.damage():
        return Outcome(Verdict.FAILED, None, re.sub(r"\d{3,}", "_", damage), damage)
    return outcome
