"""Tells which writes are left to postgres_fdw, and so may be refused."""

from collections.abc import Iterator

from ..layouts import Leaf, places_of
from ..schema import Schema, Table
from .targets import rules_of
from .write import Write

_UNSUPPORTED = "0A000"

# ON CONFLICT finds no index, or no constraint of that name, on the coordinator.
_NO_ARBITER = ("42P10", "42704")


def workers_can_write(table: Table, plain_workers: int) -> bool:
    """Whether all its rows are on workers with the extension, and need no trigger."""
    places = places_of(table.layout)
    is_there = all(place is not None and place >= plain_workers for place in places)
    return is_there and not rules_of(table).has_trigger


def _allowed(write: Write, table: Table, plain_workers: int) -> Iterator[str]:
    is_lone = isinstance(table.layout, Leaf)
    if is_lone and places_of(table.layout) == {None}:
        return
    if not workers_can_write(table, plain_workers):
        yield from (_UNSUPPORTED, *_NO_ARBITER)
    # These two are PostgreSQL's own rules.  Its parser takes no foreign table as the
    # target of a MERGE, and no upsert may move a row to another partition.
    if is_lone and f"MERGE INTO {table.name} " in write.query.body.text:
        yield _UNSUPPORTED
    if write.moves_on_conflict:
        yield _UNSUPPORTED


def allowed_refusals(write: Write, schema: Schema, plain_workers: int) -> set[str]:
    """The SQLSTATEs with which this write may be refused."""
    # Another table's trigger would have to see what the statement's reads must not.
    if write.beyond_stock and any(
        table.name in write.targets and rules_of(table).has_trigger
        for table in schema.tables
    ):
        return {_UNSUPPORTED, *_NO_ARBITER}
    return {
        sqlstate
        for table in schema.tables
        if table.name in write.beyond_stock
        for sqlstate in _allowed(write, table, plain_workers)
    }
