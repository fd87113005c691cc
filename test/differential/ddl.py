"""Turns a schema into SQL for each server.

The coordinator has every table twice: ordinary in schema `plain`, and laid out in
schema `spread`.  search_path decides which of them a query reads.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from .layouts import Layout, Leaf, Managed, Split
from .rules import FORBIDDEN_K, GENERATED, SERIAL, STAMP, Rules
from .schema import MAX_WORKERS, Schema, Table

IN_PLACE = "in_place"

# A role that policies apply to.  Each server has it, and its name is its password.
READER = "join_opt_case_reader"
READER_DEFINITION = f"""\
DO $$ BEGIN
    CREATE ROLE {READER} LOGIN PASSWORD '{READER}' IN ROLE pg_read_all_data;
EXCEPTION WHEN duplicate_object THEN END $$;"""

# The workers lack these, so they cannot be shipped.
COORDINATOR_DEFINITIONS = """\
CREATE FUNCTION is_odd(int) RETURNS bool IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN $1 % 2 = 1; END';
CREATE FUNCTION sign_row() RETURNS trigger LANGUAGE plpgsql
    AS $$BEGIN NEW.note := coalesce(TG_ARGV[0], TG_TABLE_NAME); RETURN NEW; END$$;"""

# Copies of each =, with the same functions, from which the planner can infer nothing.
# Likewise of min() and max(), whose search for one row computes a constant up front.
OPAQUE_COPIES = """
CREATE SCHEMA opaque;
DO $$ BEGIN EXECUTE (
    SELECT string_agg(format(
        'CREATE OPERATOR opaque.= (FUNCTION = %I, LEFTARG = %s, RIGHTARG = %s)',
        proname, oprleft::regtype, oprright::regtype), ';')
    FROM pg_operator JOIN pg_proc p ON p.oid = oprcode WHERE oprname = '=');
EXECUTE (
    SELECT string_agg(format('CREATE AGGREGATE opaque.%I(%s) (SFUNC = %s, STYPE = %s)',
        proname, proargtypes[0]::regtype, aggtransfn, aggtranstype::regtype), ';')
    FROM pg_aggregate JOIN pg_proc p ON p.oid = aggfnoid
    WHERE aggsortop <> 0
      AND aggtranstype::regtype::text NOT IN ('anyenum', 'record'));
END $$;"""

# By the number of the worker.  The coordinator's default is C.UTF-8.
_OTHER_COLLATIONS = {0: "LOCALE_PROVIDER icu ICU_LOCALE 'en'", 2: "LOCALE 'C'"}


def create_database(name: str, worker: int | None, other_collations: bool) -> str:
    if other_collations and worker in _OTHER_COLLATIONS:
        return f"CREATE DATABASE {name} TEMPLATE template0 {_OTHER_COLLATIONS[worker]}"
    return f"CREATE DATABASE {name}"


@dataclass
class Scripts:
    """The workers' statements run first, and each of `last` alone."""

    coordinator: list[str] = field(default_factory=list)
    last: list[str] = field(default_factory=list)
    workers: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))


def _definition(
    table: Table,
    name: str,
    reordered: bool = False,
    is_named: bool = False,
    kind: str = "TABLE",
    tail: str = "",
) -> list[str]:
    rules = table.rules or Rules()
    parts = [
        f"{column.name} {rules.definition(column, is_named)}"
        for column in (table.columns[::-1] if reordered else table.columns)
    ]
    if rules.checks_k:
        parts.append(f"CONSTRAINT k_allowed CHECK (k <> {FORBIDDEN_K})")
    if not (rules.dropped_column and is_named):
        return [f"CREATE {kind} {name} ({', '.join(parts)}){tail}"]
    return [
        f"CREATE {kind} {name} (gone int, {', '.join(parts)}){tail}",
        f"ALTER {kind} {name} DROP gone",
    ]


def _ordinary(
    table: Table, name: str, reordered: bool = False, is_named: bool = False
) -> list[str]:
    return [
        *_definition(table, name, reordered, is_named),
        *(f"CREATE INDEX ON {name} ({column.name})" for column in table.indexes),
        *(table.rules.unique_statements(name) if table.rules else []),
    ]


def _create_leaf(scripts: Scripts, table: Table, name: str, leaf: Leaf) -> None:
    # The table that a query names must have the columns of the plain one, in order.
    is_named = leaf is table.layout
    here, there = leaf.reordered and not is_named, leaf.reordered and is_named
    if leaf.worker is None:
        scripts.coordinator += _ordinary(table, name, here, is_named)
        if leaf.replicated and table.rules is None:
            scripts.coordinator.append(f"ALTER TABLE {name} ADD PRIMARY KEY (id)")
        if leaf.replicated:
            scripts.last.append(f"SELECT join_opt.replicate_table('{name}')")
        return
    scripts.workers[leaf.worker] += _ordinary(table, name, there)
    tail = f" SERVER w{leaf.worker + 1}"
    tail += f" OPTIONS ({table.options})" if table.options else ""
    scripts.coordinator += _definition(
        table, name, here, is_named, "FOREIGN TABLE", tail
    )


def _create(scripts: Scripts, table: Table, name: str, layout: Layout) -> None:
    if isinstance(layout, Leaf):
        _create_leaf(scripts, table, name, layout)
        return
    if isinstance(layout, Managed):
        scripts.coordinator += _ordinary(table, name, is_named=True)
        servers = ",".join(f"w{worker + 1}" for worker in layout.workers)
        scripts.last.append(
            f"SELECT join_opt.distribute_table('{name}', '{layout.key.name}',"
            f" {layout.shards or 'NULL'}, servers => '{{{servers}}}')"
        )
        return
    by = f" PARTITION BY {layout.by}" if layout.by else ""
    is_named = layout is table.layout
    scripts.coordinator += _definition(table, name, is_named=is_named, tail=by)
    for i, (bound, child) in enumerate(layout.children):
        _create(scripts, table, f"{name}_{i}", child)
        scripts.coordinator.append(
            f"ALTER TABLE {name} ATTACH PARTITION {name}_{i} {bound}"
            if layout.by
            else f"ALTER TABLE {name}_{i} INHERIT {name}"
        )


def _open_gap(table: Table) -> list[str]:
    """A row with no partition has the SQLSTATE of one that violates a CHECK."""
    name, gap = table.name, table.rules.gap if table.rules else None
    if gap is None or not isinstance(table.layout, Split):
        return []
    return [
        f"""\
DO $$ DECLARE
    inside text := pg_get_partition_constraintdef('spread.{name}_{gap}'::regclass);
BEGIN
    EXECUTE 'DELETE FROM plain.{name} WHERE ' || inside;
    EXECUTE format('ALTER TABLE plain.{name} ADD CHECK ((%s) IS NOT TRUE)', inside);
    ALTER TABLE spread.{name} DETACH PARTITION spread.{name}_{gap};
END $$"""
    ]


def _fill(table: Table) -> list[str]:
    if not table.rows:
        return _open_gap(table)
    names = [column.name for column in table.columns if column is not GENERATED]
    rows = ", ".join(f"({', '.join(row[n] for n in names)})" for row in table.rows)
    listed = ", ".join(names)
    into = f"({listed})" + " OVERRIDING SYSTEM VALUE" * (SERIAL in table.columns)
    copy = f"{into} SELECT {listed} FROM plain.{table.name}"
    insert = f"INSERT INTO plain.{table.name} {into} VALUES {rows}"
    if table.rules:
        insert += " ON CONFLICT DO NOTHING"
    statements = [insert, *_open_gap(table)]
    if isinstance(table.layout, Split) and not table.layout.by:
        count = len(table.layout.children)
        return statements + [
            f"INSERT INTO spread.{table.name}_{i} {copy} WHERE id % {count} = {i}"
            for i in range(count)
        ]
    return statements + [f"INSERT INTO spread.{table.name} {copy}"]


def _contents_view(table: Table, schema: str) -> str:
    """The rows, each with whether the bounds of the partition that holds it allow it.

    The test is in the select list, where no plan can take it for granted.
    """
    name = f"{schema}.{table.name}"
    is_now = f", {STAMP.name} = now() AS is_now" * (STAMP in table.columns)
    return f"""\
DO $$ BEGIN EXECUTE (
    SELECT format('CREATE VIEW {name}_rows AS SELECT *{is_now},
                   CASE tableoid WHEN 0 THEN false %s ELSE true END AS {IN_PLACE}
                   FROM {name}', string_agg(
        format('WHEN %s THEN %s', relid::oid,
               coalesce(pg_get_partition_constraintdef(relid), 'true')), ' '))
    FROM pg_partition_tree('{name}') WHERE isleaf);
END $$"""


def scripts_of(schema: Schema) -> Scripts:
    scripts = Scripts(["CREATE SCHEMA plain", "CREATE SCHEMA spread"])
    for worker in range(MAX_WORKERS):
        scripts.workers[worker].append("CREATE SCHEMA spread")
        listed = "citext" if schema.ships_citext else ""
        scripts.coordinator.append(
            f"ALTER SERVER w{worker + 1} OPTIONS (SET extensions '{listed}')"
        )
    for table in schema.tables:
        scripts.coordinator += _ordinary(table, f"plain.{table.name}", is_named=True)
        _create(scripts, table, f"spread.{table.name}", table.layout)
        if table.statistics == "stale":
            scripts.coordinator.append(f"ANALYZE spread.{table.name}")
        scripts.coordinator += _fill(table)
        scripts.coordinator.append(f"ANALYZE plain.{table.name}")
        if table.statistics == "fresh":
            scripts.coordinator.append(f"ANALYZE spread.{table.name}")
        is_foreign = isinstance(table.layout, Leaf) and table.layout.worker is not None
        if table.policy and not is_foreign:
            scripts.coordinator += [
                f"ALTER TABLE {side}.{table.name} ENABLE ROW LEVEL SECURITY;"
                f" CREATE POLICY seen ON {side}.{table.name} USING ({table.policy})"
                for side in ("plain", "spread")
            ]
        if table.rules:
            scripts.last += [_contents_view(table, s) for s in ("plain", "spread")]
        if table.rules and table.rules.has_trigger:
            # On partitions that were made by hand, the name is rightly a partition's.
            note = "" if isinstance(table.layout, Managed) else "signed"
            scripts.last += [
                f"CREATE TRIGGER signs BEFORE INSERT OR UPDATE ON {side}.{table.name}"
                f" FOR EACH ROW EXECUTE FUNCTION sign_row({note})"
                for side in ("plain", "spread")
            ]
    return scripts
