"""Turns a schema into SQL for each server.

The coordinator has every table twice: ordinary in schema `plain`, and laid out in
schema `spread`.  search_path decides which of them a query reads.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from .layouts import Layout, Leaf, Managed, Split
from .schema import MAX_WORKERS, Schema, Table

# The workers lack it, so it cannot be shipped.
COORDINATOR_DEFINITIONS = """\
CREATE FUNCTION is_odd(int) RETURNS bool IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN $1 % 2 = 1; END';"""

# Copies of each =, with the same functions, from which the planner can infer nothing.
OPAQUE_EQUALITIES = """
CREATE SCHEMA opaque;
DO $$ BEGIN EXECUTE (
    SELECT string_agg(format(
        'CREATE OPERATOR opaque.= (FUNCTION = %I, LEFTARG = %s, RIGHTARG = %s)',
        proname, oprleft::regtype, oprright::regtype), ';')
    FROM pg_operator JOIN pg_proc p ON p.oid = oprcode WHERE oprname = '=');
END $$;"""

# By the number of the worker.  The coordinator's default is C.UTF-8.
_OTHER_COLLATIONS = {0: "LOCALE_PROVIDER icu ICU_LOCALE 'en'", 2: "LOCALE 'C'"}


def create_database(name: str, worker: int | None, other_collations: bool) -> str:
    if other_collations and worker in _OTHER_COLLATIONS:
        return f"CREATE DATABASE {name} TEMPLATE template0 {_OTHER_COLLATIONS[worker]}"
    return f"CREATE DATABASE {name}"


@dataclass
class Scripts:
    """The workers' statements run first, and each of `distributions` last and alone."""

    coordinator: list[str] = field(default_factory=list)
    distributions: list[str] = field(default_factory=list)
    workers: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))


def _columns(table: Table, reordered: bool = False) -> str:
    return ", ".join(
        f"{c.name} {c.type.declaration}{'' if c.nullable else ' NOT NULL'}"
        for c in (table.columns[::-1] if reordered else table.columns)
    )


def _ordinary(table: Table, name: str, reordered: bool = False) -> list[str]:
    return [f"CREATE TABLE {name} ({_columns(table, reordered)})"] + [
        f"CREATE INDEX ON {name} ({column.name})" for column in table.indexes
    ]


def _create_leaf(scripts: Scripts, table: Table, name: str, leaf: Leaf) -> None:
    # The table that a query names must have the columns of the plain one, in order.
    is_named = leaf is table.layout
    here, there = leaf.reordered and not is_named, leaf.reordered and is_named
    if leaf.worker is None:
        scripts.coordinator += _ordinary(table, name, here)
        return
    scripts.workers[leaf.worker] += _ordinary(table, name, there)
    scripts.coordinator.append(
        f"CREATE FOREIGN TABLE {name} ({_columns(table, here)})"
        f" SERVER w{leaf.worker + 1}"
        + (f" OPTIONS ({table.options})" if table.options else "")
    )


def _create(scripts: Scripts, table: Table, name: str, layout: Layout) -> None:
    if isinstance(layout, Leaf):
        _create_leaf(scripts, table, name, layout)
        return
    if isinstance(layout, Managed):
        scripts.coordinator += _ordinary(table, name)
        arguments = f"'{name}', '{layout.key.name}', {layout.arguments}"
        scripts.distributions.append(f"SELECT join_opt.distribute_table({arguments})")
        return
    by = f" PARTITION BY {layout.by}" if layout.by else ""
    scripts.coordinator.append(f"CREATE TABLE {name} ({_columns(table)}){by}")
    for i, (bound, child) in enumerate(layout.children):
        _create(scripts, table, f"{name}_{i}", child)
        scripts.coordinator.append(
            f"ALTER TABLE {name} ATTACH PARTITION {name}_{i} {bound}"
            if layout.by
            else f"ALTER TABLE {name}_{i} INHERIT {name}"
        )


def _fill(table: Table) -> list[str]:
    if not table.rows:
        return []
    names = [column.name for column in table.columns]
    rows = ", ".join(f"({', '.join(row[n] for n in names)})" for row in table.rows)
    listed = ", ".join(names)
    copy = f"({listed}) SELECT {listed} FROM plain.{table.name}"
    statements = [f"INSERT INTO plain.{table.name} VALUES {rows}"]
    if isinstance(table.layout, Split) and not table.layout.by:
        count = len(table.layout.children)
        return statements + [
            f"INSERT INTO spread.{table.name}_{i} {copy} WHERE id % {count} = {i}"
            for i in range(count)
        ]
    return statements + [f"INSERT INTO spread.{table.name} {copy}"]


def scripts_of(schema: Schema) -> Scripts:
    scripts = Scripts(["CREATE SCHEMA plain", "CREATE SCHEMA spread"])
    for worker in range(MAX_WORKERS):
        scripts.workers[worker].append("CREATE SCHEMA spread")
        listed = "citext" if schema.ships_citext else ""
        scripts.coordinator.append(
            f"ALTER SERVER w{worker + 1} OPTIONS (SET extensions '{listed}')"
        )
    for table in schema.tables:
        scripts.coordinator += _ordinary(table, f"plain.{table.name}")
        _create(scripts, table, f"spread.{table.name}", table.layout)
        if table.statistics == "stale":
            scripts.coordinator.append(f"ANALYZE spread.{table.name}")
        scripts.coordinator += _fill(table)
        scripts.coordinator.append(f"ANALYZE plain.{table.name}")
        if table.statistics == "fresh":
            scripts.coordinator.append(f"ANALYZE spread.{table.name}")
    return scripts
