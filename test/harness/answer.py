"""Compares a query's answer with an oracle's."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from psycopg2 import extensions

from .session import Parameters, Row, Session

# Python's values would hide 1.0 against 1.00, and cannot hold every date.
_AS_BYTES = dict.fromkeys(extensions.string_types, extensions.BYTES)

_ROWS_SHOWN = 10


@dataclass(frozen=True)
class Answer:
    """Each column's name, type and modifier, and the rows as the server spelt them."""

    columns: list[Row]
    rows: list[Row]

    def difference(self, expected: "Answer", ordered: bool = False) -> str | None:
        """How this differs from the expected answer, if it does."""
        if self.columns != expected.columns:
            return f"columns are {self.columns}, expected {expected.columns}"
        actual_rows, expected_rows = Counter(self.rows), Counter(expected.rows)
        if actual_rows != expected_rows:
            missing = list((expected_rows - actual_rows).elements())
            surplus = list((actual_rows - expected_rows).elements())
            return (
                f"{len(missing)} rows missing: {missing[:_ROWS_SHOWN]}\n"
                f"{len(surplus)} rows too many: {surplus[:_ROWS_SHOWN]}"
            )
        if ordered and self.rows != expected.rows:
            return "the rows are in another order"
        return None


def execute_as_text(cursor: Any, sql: str, parameters: Parameters = None) -> list[Row]:
    """Run a statement, and return any rows with each value as the server spelt it.

    A few of PostgreSQL's functions make text that is not valid in its encoding.
    """
    encoding = extensions.encodings[cursor.connection.encoding]
    cursor.string_types = _AS_BYTES
    cursor.execute(sql, parameters)
    return [
        tuple(
            v.decode(encoding, "backslashreplace") if isinstance(v, bytes) else v
            for v in row
        )
        for row in (cursor if cursor.description is not None else [])
    ]


def fetch_text(
    session: Session, query: str, parameters: Parameters = None
) -> tuple[Any, list[Row]]:
    """The cursor's description, and the rows with every value as text."""
    with session.connection.cursor() as cursor:
        rows = execute_as_text(cursor, query, parameters)
        return cursor.description, rows


def fetch_answer(session: Session, query: str, parameters: Parameters = None) -> Answer:
    description, rows = fetch_text(session, query, parameters)
    # By name, since the OID of a user's type differs from server to server.
    type_names = session.value(
        "SELECT %s::oid[]::regtype[]::text[]", [[c.type_code for c in description]]
    )
    columns: list[Row] = [
        (column.name, type_name, column.internal_size, column.scale)
        for column, type_name in zip(description, type_names)
    ]
    return Answer(columns, rows)


def assert_same_answer(
    session: Session,
    query: str,
    parameters: Parameters = None,
    *,
    oracle: Session | None = None,
    ordered: bool = False,
) -> Answer:
    """Check rows and column types, and return the answer.

    The default oracle is the same session with join_opt.enabled = off.
    """
    actual = fetch_answer(session, query, parameters)
    if oracle is not None:
        expected = fetch_answer(oracle, query, parameters)
    else:
        with session.settings({"join_opt.enabled": "off"}):
            expected = fetch_answer(session, query, parameters)
    if difference := actual.difference(expected, ordered):
        raise AssertionError(f"{query}\n{difference}")
    return actual
