"""Runs a transaction on one kind of table, and records what each command left."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import psycopg2

from harness import Answer, Session
from harness.answer import execute_as_text
from harness.session import Row

from ..lab import Lab
from ..reach import wrote_on_workers
from ..results import Error, Result, fetch, set_statements
from ..rules import SERIAL
from ..schema import Table
from .transactions import AUTOCOMMIT, UNDO, Command, Transaction

# Each command's serial values start at its own multiple of this.  So a value tells
# which command took it, and none depends on how far a failed command got.
SERIALS_APART = 10_000_000

# The tables are read the stock way, with every digit of their values.
TO_LOOK = "RESET ALL; SET join_opt.enabled = off; SET statement_timeout = '60s'"

# COPY has no plan that could show where it ran.
_COUNTED_WRITES = "SELECT to_jsonb(s) -> 'writes' FROM join_opt.stat_joins s"

# This runs on each server for the rows that are stored there, and so needs nothing of
# what is tested.  {} is a pattern for the tables' names.
_FOR_EACH_TABLE = """\
DO $$ DECLARE t regclass; copy text; columns text; BEGIN
    SET LOCAL lock_timeout = '20s';
    SET LOCAL session_replication_role = replica;  -- no trigger fires
    FOR t, copy, columns IN
        SELECT c.oid, 'kept_' || c.oid, string_agg(quote_ident(attname), ', ')
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
        WHERE relname ~ '{}' AND relkind = 'r'
          AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
        GROUP BY c.oid
    LOOP EXECUTE format('{}', t, copy, columns); END LOOP;
END $$"""
_KEEP = "CREATE TEMP TABLE %2$s AS SELECT %3$s FROM ONLY %1$s"
_RESTORE = (
    "DELETE FROM ONLY %1$s;"
    " INSERT INTO %1$s (%3$s) OVERRIDING SYSTEM VALUE SELECT %3$s FROM %2$s;"
    " DROP TABLE %2$s"
)

Inputs = Mapping[Sequence[str], bytes]  # what each COPY reads


@dataclass(frozen=True)
class Done:
    tag: str = ""
    returned: Answer | None = None


PASSED_OVER = Done()  # a command after the error that aborted its transaction


@dataclass
class Sight:
    result: Done | Error
    tables: dict[str, Result] = field(default_factory=dict)
    sequences: list[Row] = field(default_factory=list)  # currval() and nextval()
    on_workers: bool = False


def _sequences(tables: Sequence[Table]) -> list[str]:
    return [
        f"pg_get_serial_sequence('{table.name}', '{SERIAL.name}')"
        for table in tables
        if SERIAL in table.columns
    ]


def preamble(
    transaction: Transaction, number: int, settings: Mapping[str, str]
) -> list[str]:
    """What precedes the write that is command `number`."""
    start = (number + 1) * SERIALS_APART
    restarts = [f"SELECT setval({s}, {start})" for s in _sequences(transaction.targets)]
    return ["RESET ALL", *restarts, *set_statements(settings)]


def inputs_of(
    session: Session, transaction: Transaction, settings: Mapping[str, str]
) -> Inputs:
    """Written once, so that both kinds of table get the same bytes."""
    inputs: dict[Sequence[str], bytes] = {}
    for statements in (s.write.inputs for s in transaction.steps if s.write.inputs):
        _begin_session(session, transaction, settings)
        with io.BytesIO() as data, session.connection.cursor() as cursor:
            for statement in statements:
                cursor.copy_expert(statement, data)
            inputs[statements] = data.getvalue()
    return inputs


def _begin_session(
    session: Session, transaction: Transaction, settings: Mapping[str, str]
) -> None:
    reset = [
        "RESET ROLE; RESET ALL; DEALLOCATE ALL; DISCARD TEMP",
        *set_statements(settings),
    ]
    for statement in ";".join(reset), *transaction.views:
        session.execute(statement)


def _execute(session: Session, command: Command, inputs: Inputs) -> Done | Error:
    try:
        with session.connection.cursor() as cursor:
            if command.write and command.write.inputs:
                data = io.BytesIO(inputs[command.write.inputs])
                cursor.copy_expert(command.text, data)
                return Done(f"COPY {cursor.rowcount}")
            rows = execute_as_text(cursor, command.text)
            if command.write and not command.is_bare:
                return Done()
            if cursor.description is None:
                return Done(cursor.statusmessage)
            columns = [tuple(column) for column in cursor.description]
            return Done(cursor.statusmessage, Answer(columns, rows))
    except psycopg2.Error as error:
        return Error.of(error)


def _look(session: Session, transaction: Transaction, sight: Sight) -> None:
    session.execute(TO_LOOK)
    for table in transaction.targets:
        sight.tables[table.name] = fetch(session, f"TABLE {table.name}_rows")
        if isinstance(sight.tables[table.name], Error):
            return


def _write(
    session: Session,
    transaction: Transaction,
    number: int,
    command: Command,
    settings: Mapping[str, str],
    inputs: Inputs,
) -> Sight:
    session.execute(";".join(preamble(transaction, number, settings)))
    is_copy = bool(command.write and command.write.inputs)
    counted = is_copy and session.value(_COUNTED_WRITES)
    session.take_notices()
    sight = Sight(_execute(session, command, inputs))
    if isinstance(sight.result, Done):
        sight.on_workers = wrote_on_workers(session.take_notices())
        if is_copy:
            sight.on_workers = session.value(_COUNTED_WRITES) != counted
        for sequence in _sequences(transaction.targets):
            sight.sequences += session.execute(
                f"SELECT currval({sequence}), nextval({sequence})"
            )
    return sight


def _see(
    session: Session,
    transaction: Transaction,
    settings: Mapping[str, str],
    inputs: Inputs,
) -> Iterator[Sight]:
    commands, is_aborted = transaction.commands(), False
    _begin_session(session, transaction, settings)
    for number, command in enumerate(commands):
        is_last = number == len(commands) - 1
        if is_aborted and not is_last:
            yield Sight(PASSED_OVER)
            continue
        if command.write:
            sight = _write(session, transaction, number, command, settings, inputs)
        else:
            sight = Sight(_execute(session, command, inputs))
        yield sight
        if isinstance(sight.result, Error) and command.guarded:
            session.execute(UNDO)
        elif isinstance(sight.result, Error) and transaction.ending != AUTOCOMMIT:
            is_aborted = True
        if is_last or (command.leaves_rows and not is_aborted):
            _look(session, transaction, sight)


@contextmanager
def _restoring(lab: Lab, transaction: Transaction) -> Iterator[None]:
    if transaction.ending == "ROLLBACK":
        yield
        return
    pattern = f"^({'|'.join(table.name for table in transaction.targets)})(_|$)"
    lab.everywhere(_FOR_EACH_TABLE.format(pattern, _KEEP))
    yield
    try:
        lab.everywhere(_FOR_EACH_TABLE.format(pattern, _RESTORE))
    except psycopg2.Error:
        # A server has crashed, which its log shows.  The copies went with the sessions.
        lab.forget()
        lab.recover()


def sights_of(
    lab: Lab,
    session: Session,
    transaction: Transaction,
    settings: Mapping[str, str],
    inputs: Inputs,
) -> list[Sight]:
    """One for each command, unless the tester's own statements fail first."""
    sights: list[Sight] = []
    with _restoring(lab, transaction):
        try:
            for sight in _see(session, transaction, settings, inputs):
                sights.append(sight)
        except psycopg2.Error as error:
            sights.append(Sight(Error.of(error)))
            if not session.connection.closed:
                session.execute("ROLLBACK")
    return sights
