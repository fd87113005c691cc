"""Writes a transaction as a psql script that needs only one server with join_opt."""

from collections.abc import Iterator

from ..results import set_statements
from ..script import ended, setup_lines
from .sights import TO_LOOK, preamble
from .transactions import UNDO, Command, Transaction

# psql writes these to its current directory.
_INPUT_FILE = "join_opt_case_{}.copy"


def _inputs(transaction: Transaction) -> Iterator[str]:
    for number, command in enumerate(transaction.commands()):
        if command.write and command.write.inputs:
            yield f"\\out {_INPUT_FILE.format(number)}"
            yield from ended(command.write.inputs)
            yield "\\out"


def _write(number: int, command: Command, is_explained: bool) -> Iterator[str]:
    if command.write and command.write.inputs:
        source = f"FROM '{_INPUT_FILE.format(number)}'"
        text = "\\copy" + command.text.removeprefix("COPY").replace(
            "FROM STDIN", source
        )
    else:
        text = f"{command.text};"
        if is_explained and command.is_bare:
            yield f"EXPLAIN (COSTS OFF) {text}"
    yield from ("\\set QUIET off", text, "\\set QUIET on")
    if command.guarded:
        yield from ("\\if :ERROR", f"{UNDO};", "\\endif")


def _side(transaction: Transaction, schema: str) -> Iterator[str]:
    path = f"SET search_path = {schema}, public"
    yield from (f"\\echo {schema}", f"{path};", "DEALLOCATE ALL; DISCARD TEMP;")
    yield from ended([*set_statements(transaction.settings), *transaction.views])
    if schema == "plain":
        yield from _inputs(transaction)
    commands = transaction.commands()
    for number, command in enumerate(commands):
        if command.write:
            reset, *rest = preamble(transaction, number, transaction.settings)
            yield "; ".join([reset, path, "SET TimeZone = UTC", *rest]) + ";"
            yield from _write(number, command, is_explained=schema == "spread")
        else:
            yield f"{command.text};"
        if command.leaves_rows or number == len(commands) - 1:
            yield f"{TO_LOOK}; {path}; SET TimeZone = UTC;"
            for table in transaction.targets:
                yield f"SELECT * FROM {table.name}_rows r ORDER BY id, r::text;"


def script_of_transaction(transaction: Transaction, comment: str) -> str:
    """What matters is at the end."""
    lines = [*setup_lines(transaction, comment), "", "-- The writes"]
    for schema in "plain", "spread":
        lines += _side(transaction, schema)
    return "\n".join(lines) + "\n"
