"""Runs one transaction on both kinds of table, and judges the difference."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import psycopg2

from ..lab import Lab
from ..reach import Fate
from ..results import Error
from ..settings import OTHER_PLANS, for_oracle, with_real_costs
from ..trial import ORACLE, SUBJECT, TIMED_OUT, Outcome, Verdict, lift_limit, supervised
from .differences import difference, tables_differ
from .refusals import allowed_refusals, workers_can_write
from .sights import PASSED_OVER, Done, Inputs, Sight, inputs_of, sights_of
from .transactions import EXPLAINED, UNDO, Step, Transaction
from .write import TOO_WIDE, Write

# These print any byte as an escape, and so show nothing about text.
_BYTEA_TYPES = (17, 1001)


def _errors(sights: Sequence[Sight]) -> list[Error]:
    return [sight.result for sight in sights if isinstance(sight.result, Error)]


def _is_about_data(error: Error) -> bool:
    return error.is_about_data or error.sqlstate == TOO_WIDE


def _is_refused(transaction: Transaction, write: Write, sight: Sight) -> bool:
    allowed = allowed_refusals(write, transaction.schema, transaction.workers.plain)
    return isinstance(sight.result, Error) and sight.result.sqlstate in allowed


def _refuses_broken_text(actual: Sight, expected: Sight) -> bool:
    """PostgreSQL can cast a "char" to a string that is no UTF-8, and stores that."""
    if not isinstance(actual.result, Error) or actual.result.sqlstate != "22021":
        return False
    return any(
        re.search(r"\\x[89a-f][0-9a-f](?![0-9a-f])", str(value))
        for table in expected.tables.values()
        if not isinstance(table, Error)
        for row in table.rows
        for value, (_, type_oid, *_) in zip(row, table.columns)
        if type_oid not in _BYTEA_TYPES
    )


def _agreement(transaction: Transaction, expected: Sequence[Sight]) -> Verdict:
    for command, sight in zip(transaction.commands(), expected):
        if command.write and isinstance(sight.result, Done) and sight.tables:
            if not sight.result.tag.endswith(" 0"):
                return Verdict.SAME_WRITES
    return Verdict.SAME_ERROR if _errors(expected) else Verdict.BOTH_EMPTY


def _run_subject(lab: Lab, transaction: Transaction, inputs: Inputs) -> list[Sight]:
    settings = {**transaction.settings, **SUBJECT}
    actual = sights_of(lab, lab.subject, transaction, settings, inputs)
    if lift_limit(settings, _errors(actual)):
        actual = sights_of(lab, lab.subject, transaction, settings, inputs)
    if any(error.sqlstate[:2] in ("lo", "08") for error in _errors(actual)):
        lab.forget()
        lab.recover()

    # Where parallel processes cost nothing, a worker starts some for each subquery.
    workers = transaction.workers
    eased = replace(workers, settings=with_real_costs(workers.settings))
    if eased != workers and any(e.sqlstate == TIMED_OUT for e in _errors(actual)):
        lab.prepare(transaction.schema, eased)
        return _run_subject(lab, replace(transaction, workers=eased), inputs)
    return actual


def _plain_sights(
    lab: Lab, transaction: Transaction, inputs: Inputs, number: int
) -> Iterator[Sight]:
    """What one command leaves on the plain tables under other plans."""
    for settings in transaction.settings, *OTHER_PLANS:
        chosen = {**for_oracle(transaction.settings), **settings, **ORACLE}
        sights = sights_of(
            lab, lab.oracle, transaction.without_advice(), chosen, inputs
        )
        if all(map(_is_about_data, _errors(sights))):
            yield from sights[number : number + 1]


def _fails_when_planned(
    lab: Lab, transaction: Transaction, write: Write | None, error: Error
) -> bool:
    """Whether a constant fails, which no row need have reached.

    An UPDATE keeps all columns of a subquery in its FROM, where a SELECT drops those
    that nothing reads before it folds their constants.
    """
    if write is None or write.inputs:
        return False
    # A step explains only its last run, so each set of arguments gets a step.
    runs: list[tuple[str, ...]] = [(each,) for each in write.query.arguments]
    steps = tuple(
        Step(
            replace(write, query=replace(write.query, arguments=arguments)),
            savepoint=UNDO,
            form=EXPLAINED,
        )
        for arguments in runs or [()]
    )
    explained = replace(transaction, steps=steps, ending="ROLLBACK")
    settings = {**for_oracle(transaction.settings), **ORACLE}
    return error in _errors(sights_of(lab, lab.oracle, explained, settings, {}))


def _judged(
    lab: Lab,
    transaction: Transaction,
    inputs: Inputs,
    number: int,
    pair: tuple[Sight, Sight],
) -> Verdict:
    """A difference is a failure, unless PostgreSQL by itself shows the answer open."""
    commands, (actual, expected) = transaction.commands(), pair
    if not all(map(_is_about_data, _errors([actual]))):
        return Verdict.FAILED
    if isinstance(expected.result, Error) and isinstance(actual.result, Done):
        write = commands[number].write
        if _fails_when_planned(lab, transaction, write, expected.result):
            return Verdict.OPEN_ERROR
    for other in _plain_sights(lab, transaction, inputs, number):
        if _errors(pair) and not difference(commands, number, actual, other):
            return Verdict.OPEN_ERROR
        if not _errors([*pair, other]) and difference(
            commands, number, other, expected
        ):
            return Verdict.OPEN_ROWS
    return Verdict.FAILED


def _fate(transaction: Transaction, write: Write, sight: Sight) -> Fate:
    if isinstance(sight.result, Error):
        return Fate.ERROR
    if sight.on_workers:
        return Fate.ON_WORKERS
    targets = [table for table in transaction.targets if table.name in write.targets]
    could = all(workers_can_write(t, transaction.workers.plain) for t in targets)
    return Fate.STOCK if could else Fate.STOCK_TABLE


def _verdict(
    lab: Lab,
    transaction: Transaction,
    inputs: Inputs,
    actual: Sequence[Sight],
    expected: Sequence[Sight],
) -> Outcome:
    commands, verdict = transaction.commands(), _agreement(transaction, expected)
    fates: list[tuple[str, Fate]] = []
    for number, pair in enumerate(zip(actual, expected)):
        command, write = commands[number], commands[number].write
        if write and (
            _is_refused(transaction, write, pair[0]) or _refuses_broken_text(*pair)
        ):
            return Outcome(Verdict.REFUSED, writes=(*fates, (write.form, Fate.REFUSED)))
        if found := difference(commands, number, *pair):
            verdict = _judged(lab, transaction, inputs, number, pair)
            detail = f"{found.detail}\nat {command.text[:80]}"
            return Outcome(verdict, None, found.kind, detail)
        if len({error.sqlstate for error in _errors(pair)}) > 1:
            verdict = Verdict.OTHER_ERROR
        if write and command.is_bare and pair[0].result is not PASSED_OVER:
            fates.append((write.form, _fate(transaction, write, pair[0])))
    for error in _errors(actual[len(commands) :]):
        return Outcome(Verdict.FAILED, None, error.kind, error.message)
    return Outcome(verdict, writes=tuple(fates))


def _compare(lab: Lab, transaction: Transaction) -> Outcome:
    settings = {**for_oracle(transaction.settings), **ORACLE}
    try:
        inputs = inputs_of(lab.oracle, transaction, settings)
    except psycopg2.Error as raised:
        flaws = [Error.of(raised)]
    else:
        expected = sights_of(
            lab, lab.oracle, transaction.without_advice(), settings, inputs
        )
        flaws = [error for error in _errors(expected) if not _is_about_data(error)]
    for error in flaws:
        verdict = Verdict.TOO_SLOW if error.sqlstate == TIMED_OUT else Verdict.INVALID
        return Outcome(verdict, None, error.kind, error.message)
    if transaction.needs_rows:
        if _agreement(transaction, expected) is Verdict.BOTH_EMPTY:
            return Outcome(Verdict.DISCARDED)

    actual = _run_subject(lab, transaction, inputs)
    outcome = _verdict(lab, transaction, inputs, actual, expected)
    if transaction.ending == "ROLLBACK":
        commands = transaction.commands()
        if found := tables_differ(
            commands, len(commands) - 1, actual[-1], expected[-1]
        ):
            lab.forget()
            if outcome.verdict is not Verdict.FAILED:
                outcome = Outcome(Verdict.FAILED, None, found.kind, found.detail)
    return outcome


def run_transaction(lab: Lab, transaction: Transaction) -> Outcome:
    return supervised(lab, transaction, _compare)
