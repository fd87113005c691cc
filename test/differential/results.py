"""Runs a query's statements, and tells how two results differ."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import psycopg2

from harness import Answer, Session
from harness.answer import fetch_text

from .queries import Query
from .sql import is_ordered

WRONG_ANSWER = "wrong answer"


@dataclass(frozen=True)
class Error:
    sqlstate: str
    message: str

    @classmethod
    def of(cls, error: psycopg2.Error) -> "Error":
        return cls(error.pgcode or "lost", str(error).strip())

    @property
    def kind(self) -> str:
        message = re.sub(r'\d+|"[^"]*"', "_", self.message.partition("\n")[0])
        return f"{self.sqlstate} {message}"

    @property
    def is_about_data(self) -> bool:
        """Whether a value caused it: too many rows, a bad value or a constraint."""
        return self.sqlstate[:2] in ("21", "22", "23")


Result = Answer | Error


@dataclass(frozen=True)
class Difference:
    kind: str  # what stays the same while a failure is shrunk
    detail: str


def statements_of(query: Query) -> tuple[list[str], list[str]]:
    """Those that set the query up, and those that return its rows."""
    setup = [query.views.text] if query.views.text else []
    if not query.parameters:
        return setup, [query.body.text]
    types = ", ".join(type_.sql for type_ in query.parameters)
    setup.append(f"PREPARE q ({types}) AS {query.body.text}")
    return setup, [f"EXECUTE q ({arguments})" for arguments in query.arguments]


def set_statements(settings: Mapping[str, str]) -> list[str]:
    # Some of the settings take a superuser, so the role comes last.
    ordered = sorted(settings.items(), key=lambda setting: setting[0] == "role")
    # In quotes, a search path would be the name of one schema.
    return [
        f"SET {name} = {value}" if name == "search_path" else f"SET {name} = '{value}'"
        for name, value in ordered
    ]


def fetch(session: Session, statement: str) -> Result:
    try:
        # Both sessions are in one database, so type OIDs can be compared.
        description, rows = fetch_text(session, statement)
    except psycopg2.Error as error:
        return Error.of(error)
    return Answer([tuple(column) for column in description], rows)


def run(session: Session, query: Query, settings: Mapping[str, str]) -> list[Result]:
    """A result for each statement that returns rows."""
    setup, statements = statements_of(query)
    reset = ["RESET ROLE; RESET ALL; DEALLOCATE ALL; DISCARD TEMP"]
    reset += set_statements(settings)
    try:
        for statement in ";".join(reset), *setup:
            session.execute(statement)
    except psycopg2.Error as error:
        return [Error.of(error)] * len(statements)
    return [fetch(session, statement) for statement in statements]


def _sequence(query: Query, answer: Answer) -> list[list[str]]:
    """The rows, less the columns in which the rows that tie may differ."""
    kept = [i for i, (name, *_) in enumerate(answer.columns) if name in query.in_order]
    return [[row[i] for i in kept] for row in answer.rows]


def difference(query: Query, actual: Result, expected: Result) -> Difference | None:
    if isinstance(actual, Error):
        if isinstance(expected, Error) and actual.sqlstate == expected.sqlstate:
            return None
        return Difference(actual.kind, actual.message)
    if isinstance(expected, Error):
        return Difference("no error", f"expected {expected.message}")
    if actual == expected:
        return None
    if detail := actual.difference(expected):
        return Difference(WRONG_ANSWER, detail)
    if query.in_order and is_ordered(query.body.text):
        if _sequence(query, actual) != _sequence(query, expected):
            return Difference(WRONG_ANSWER, "the rows are in another order")
    return None
