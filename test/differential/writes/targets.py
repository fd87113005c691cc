"""Generates the tables that are written to, beside a seed's other tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..datatypes import TEXT
from ..dice import Dice
from ..layouts import Column, Layout, LayoutMaker, Leaf, Split, keys_of, places_of
from ..rules import (
    FORBIDDEN_K,
    GENERATED,
    INDEX,
    NULLS_COLLIDE,
    SERIAL,
    STAMP,
    Rules,
    Unique,
)
from ..schema import ID, MAX_WORKERS, K, Schema, Table, draw_table

# A value of any type can be assigned to these.
MEMOS = (Column("memo", TEXT), Column("note", TEXT))

_TARGETS = 4


def rules_of(table: Table) -> Rules:
    assert table.rules is not None
    return table.rules


def _is_inherited(layout: Layout) -> bool:
    return isinstance(layout, Split) and not layout.by


def _draw_uniques(dice: Dice, layout: Layout) -> tuple[Unique, ...]:
    if _is_inherited(layout):
        return ()  # nothing could enforce one among the children
    keys, uniques = list(keys_of(layout)), list[Unique]()
    for _ in range(dice.weighted({0: 3, 1: 6, 2: 1})):
        more = dice.weighted({(ID,): 6, (ID, K): 1, (K,): 0.5, (): 3 * bool(keys)})
        columns = list(dict.fromkeys([*keys, *more]))
        dice.shuffle(columns)
        may_be_primary = not uniques and not any(c.nullable for c in columns)
        kinds = {"UNIQUE": 3, INDEX: 2, NULLS_COLLIDE: 1}
        kind = dice.weighted({**kinds, "PRIMARY KEY": 12 * may_be_primary})
        if all(set(columns) != set(other.columns) for other in uniques):
            uniques.append(Unique(kind, tuple(columns)))
    return tuple(uniques)


def _draw_defaults(dice: Dice, columns: Sequence[Column]) -> dict[str, str]:
    defaults = {
        column.name: column.type.cast(dice.choice(column.type.values))
        for column in columns
        if column not in (K, SERIAL, STAMP, GENERATED)
        and dice.chance(0.3 if column.nullable else 0.8)
    }
    if dice.chance(0.4):
        defaults[K.name] = "2"
    if dice.chance(0.2):
        defaults[MEMOS[0].name] = "current_setting('app.number')"
    if dice.chance(0.7):
        defaults[STAMP.name] = "now()"
    return defaults


def _draw_gap(dice: Dice, layout: Layout) -> int | None:
    # Where a serial value decides, it can be open whether a row has a partition.
    if not isinstance(layout, Split) or not layout.by or SERIAL in keys_of(layout):
        return None
    bounds = [bound for bound, _ in layout.children]
    if len(bounds) > 1 and "DEFAULT" not in bounds and dice.chance(0.1):
        return dice.randrange(len(bounds))
    return None


def _allowed_rows(table: Table, rules: Rules) -> tuple[Mapping[str, str], ...]:
    """The loading drops those that repeat a key, or that have no partition."""
    indexed = [column for unique in rules.uniques for column in unique.columns]
    return tuple(
        {**row, SERIAL.name: str(number), STAMP.name: "NULL"}
        for number, row in enumerate(table.rows)
        if not (rules.checks_k and row[K.name] == f"'{FORBIDDEN_K}'")
        and not any(
            row[c.name] == c.type.cast(bulky) for c in indexed for bulky in c.type.bulky
        )
    )


def _draw_target(dice: Dice, name: str, schema: Schema, maker: LayoutMaker) -> Table:
    model = dice.choice(schema.tables)
    shared = [column for column in model.columns if column not in (ID, K)]
    columns = [ID, K, *dice.some(shared, 2, 4)]
    kind = dice.weighted({"colocated": 35, "moved": 10, "own": 45, "serial": 10})
    if kind in ("colocated", "moved"):
        layout = maker.moved(model.layout) if kind == "moved" else model.layout
    else:
        layout = maker.make([SERIAL] if kind == "serial" else columns)
    if None in places_of(layout) and dice.chance(0.6):
        # Only postgres_fdw writes to a table with local rows, so a few suffice.
        return _draw_target(dice, name, schema, maker)
    columns += [*keys_of(layout), *MEMOS]
    columns += [c for c in (SERIAL, STAMP, GENERATED) if dice.chance(0.3)]
    columns = list(dict.fromkeys(columns))

    count = dice.weighted({0: 0.7, 4: 1, 12: 4, 25: 8, 50: 3, 1500: 0.5})
    table = draw_table(dice, name, columns, layout, count)
    rules = Rules(
        _draw_uniques(dice, layout),
        _draw_defaults(dice, columns),
        identity=dice.choice(["", "", "ALWAYS", "BY DEFAULT"]),
        checks_k=dice.chance(0.3),
        dropped_column=dice.chance(0.2),
        has_trigger=dice.chance(0.05) and not _is_inherited(layout),
        gap=_draw_gap(dice, layout),
    )
    has_primary_key = any(unique.kind == "PRIMARY KEY" for unique in rules.uniques)
    if isinstance(layout, Leaf) and not has_primary_key:
        table = replace(table, layout=replace(layout, replicated=False))
    return replace(table, rows=_allowed_rows(table, rules), rules=rules)


def with_targets(dice: Dice, schema: Schema) -> Schema:
    workers = dice.weighted({1: 0.5, 2: 5, MAX_WORKERS: 5})
    maker = LayoutMaker(dice, workers, 0 if schema.other_collations else 0.45)
    targets = [_draw_target(dice, f"g{n}", schema, maker) for n in range(_TARGETS)]
    return replace(schema, tables=(*schema.tables, *targets))
