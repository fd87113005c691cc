"""Tells how two sights of one command differ."""

import re
from collections.abc import Sequence
from dataclasses import replace

from harness import Answer
from harness.session import Row

from ..ddl import IN_PLACE
from ..results import WRONG_ANSWER, Difference, Error
from ..rules import SERIAL, STAMP
from .sights import SERIALS_APART, Done, Sight
from .transactions import Command
from .write import BAD_VALUE, Serials, Write


def _column(answer: Answer, name: str) -> list[str]:
    places = [i for i, column in enumerate(answer.columns) if column[0] == name]
    return [row[i] for i in places for row in answer.rows]


def _taker(serial: str) -> int:
    """The number of the command that took it from the sequence, or -1."""
    return max(0, int(serial) // SERIALS_APART) - 1


def _masked(answer: Answer, commands: Sequence[Command]) -> Answer:
    """Without the times, and the serial values that another row might have got."""
    is_open = {
        number
        for number, command in enumerate(commands)
        if command.write and command.write.serials < Serials.BY_ROW
    }

    def masked(column: Row, value: str | None) -> str | None:
        if value is not None and column[0] == STAMP.name:
            return "a time"
        if value is not None and column[0] == SERIAL.name and _taker(value) in is_open:
            return f"of command {_taker(value)}"
        return value

    rows = [tuple(map(masked, answer.columns, row)) for row in answer.rows]
    return replace(answer, rows=rows)


def _rows_differ(
    commands: Sequence[Command], number: int, actual: Answer, expected: Answer
) -> str | None:
    if found := _masked(actual, commands).difference(_masked(expected, commands)):
        return found
    ours, right = (
        sorted(int(s) for s in _column(answer, SERIAL.name) if _taker(s) == number)
        for answer in (actual, expected)
    )
    write = commands[number].write
    if len(set(ours)) < len(ours):
        return f"serial values repeat: {ours[:20]}"
    if write and write.serials >= Serials.AS_A_SET and ours != right:
        return f"the serial values are {ours[:20]}, expected {right[:20]}"
    return None


def _line(error: Error, table: str) -> str | None:
    lines = re.findall(rf'COPY "?{table}"?, line (\d+)', error.message)
    return lines[-1] if lines else None


def _copy_error_differs(write: Write, actual: Error, expected: Error) -> bool:
    ours, right = (_line(error, write.targets[0]) for error in (actual, expected))
    # The input is parsed in order, but any row that violates a constraint may be first.
    if expected.sqlstate.startswith(BAD_VALUE):
        return ours != right
    return ours is None and right is not None


def _errors_differ(
    write: Write | None, actual: Error, expected: Error
) -> Difference | None:
    if actual.sqlstate != expected.sqlstate:
        if write and actual.sqlstate.startswith(write.may_raise):
            return None
        return Difference(actual.kind, f"{actual.message}\nexpected {expected.message}")
    if write and write.inputs and _copy_error_differs(write, actual, expected):
        detail = f"{actual.message}\nexpected {expected.message}"
        return Difference(f"{WRONG_ANSWER}: the line of COPY's error", detail)
    return None


def _wrong(what: str, detail: str) -> Difference:
    return Difference(f"{WRONG_ANSWER}: {what}", detail)


def _results_differ(
    commands: Sequence[Command], number: int, actual: Done, expected: Done
) -> Difference | None:
    if actual.tag != expected.tag:
        return _wrong("the tag", f"{actual.tag}, expected {expected.tag}")
    ours, right = (done.returned or Answer([], []) for done in (actual, expected))
    if found := _rows_differ(commands, number, ours, right):
        return _wrong("the returned rows", found)
    return None


def tables_differ(
    commands: Sequence[Command], number: int, actual: Sight, expected: Sight
) -> Difference | None:
    for name, right in expected.tables.items():
        ours = actual.tables.get(name, Error("lost", "it could not be read"))
        for result in ours, right:
            if isinstance(result, Error):
                return Difference(f"in reading a table: {result.kind}", result.message)
        assert isinstance(ours, Answer) and isinstance(right, Answer)
        if misplaced := len(ours.rows) - _column(ours, IN_PLACE).count("t"):
            return _wrong("rows in the wrong shard", f"{misplaced} rows of {name}")
        if found := _rows_differ(commands, number, ours, right):
            return _wrong("the table's rows", f"{name}: {found}")
    return None


def difference(
    commands: Sequence[Command], number: int, actual: Sight, expected: Sight
) -> Difference | None:
    write, ours, right = commands[number].write, actual.result, expected.result
    if isinstance(ours, Error) and isinstance(right, Error):
        found = _errors_differ(write, ours, right)
    elif isinstance(ours, Error):
        found = Difference(ours.kind, ours.message)
    elif isinstance(right, Error):
        found = Difference("no error", f"expected {right.message}")
    else:
        found = _results_differ(commands, number, ours, right)
    if found := found or tables_differ(commands, number, actual, expected):
        return found
    if write and write.serials >= Serials.AS_A_SET:
        if actual.sequences != expected.sequences:
            detail = f"{actual.sequences}, expected {expected.sequences}"
            return _wrong("currval() and nextval()", detail)
    return None
