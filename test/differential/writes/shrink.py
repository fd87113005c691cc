"""Reduces a failing transaction for as long as it keeps failing in the same way."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..lab import Lab
from ..shrink import Shrinker, simpler_queries
from ..trial import Outcome
from .judge import run_transaction
from .transactions import BARE, Step, Transaction


def _simpler_steps(step: Step) -> Iterator[Step]:
    if step.prepared:
        yield replace(step, prepared=False)
    if step.savepoint is not None:
        yield replace(step, savepoint=None)
    if step.form != BARE:
        yield replace(step, form=BARE)
    for query in simpler_queries(step.write.query):
        yield replace(step, write=replace(step.write, query=query))


def _statements(transaction: Transaction) -> Iterator[Transaction]:
    steps = transaction.steps
    for i in range(len(steps)) if len(steps) > 1 else ():
        yield replace(transaction, steps=steps[:i] + steps[i + 1 :])
    if transaction.ending != "ROLLBACK":
        yield replace(transaction, ending="ROLLBACK")
    for i, step in enumerate(steps):
        for simpler in _simpler_steps(step):
            yield replace(transaction, steps=(*steps[:i], simpler, *steps[i + 1 :]))


def _schema(transaction: Transaction) -> Iterator[Transaction]:
    schema = transaction.schema
    used = tuple(table for table in schema.tables if transaction.mentions(table.name))
    bare = tuple(replace(table, indexes=(), options="") for table in used)
    for tables in bare, used:
        if tables != schema.tables:
            yield replace(transaction, schema=replace(schema, tables=tables))
    if schema.other_collations:
        yield replace(transaction, schema=replace(schema, other_collations=False))


def shrink_transaction(
    lab: Lab, transaction: Transaction, outcome: Outcome, seconds: float
) -> tuple[Transaction, Outcome]:
    start, deadline = replace(transaction, needs_rows=False), time.monotonic() + seconds
    shrinker = Shrinker(partial(run_transaction, lab), start, outcome, deadline)
    shrinker.reduce(_statements, _schema)
    return shrinker.trial, shrinker.outcome
