"""Generates tables and their rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from .datatypes import SMALL, TYPES, Type
from .dice import Dice
from .layouts import Column, Layout, LayoutMaker, Leaf, keys_of
from .rules import Rules

MAX_WORKERS = 3

# Every table has both.  id is unique, which bounds the size of a join.
ID = Column("id", SMALL, nullable=False)
K = Column("k", SMALL)

# The workers can compute all but the last.
_POLICIES = [
    "id % 4 <> 1",
    "k IS DISTINCT FROM current_setting('app.number')::int",
    "current_user <> '' AND id > 2",
    "is_odd(id) OR id > 9",
]


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...]
    rows: tuple[Mapping[str, str], ...]  # from column name to SQL
    layout: Layout
    indexes: tuple[Column, ...]
    statistics: str  # on the coordinator: fresh, stale or none
    options: str  # of each foreign table
    rules: Rules | None = None  # only a table that is written to has them
    policy: str = ""  # the rows that a role without the superuser's rights sees


@dataclass(frozen=True)
class Schema:
    tables: tuple[Table, ...]
    ships_citext: bool
    other_collations: bool  # some workers' default is not the coordinator's


def _draw_columns(dice: Dice) -> list[Column]:
    """The tables share these, so that every type has something to be joined with."""
    everything = list(TYPES.values())
    types: list[Type] = dice.some(everything, 3, 3)
    for family in dice.some(["number", "number", "string", "moment"], 2, 2):
        types += dice.some([t for t in everything if t.family == family], 1, 2)
    if dice.chance(0.2):
        types.append(TYPES["heat"])  # enums have much code of their own
    return [
        Column(f"v{i}", type_, nullable=dice.chance(0.8))
        for i, type_ in enumerate(types)
    ]


def _draw_values(dice: Dice, column: Column, count: int) -> list[str]:
    if column is ID:
        first = dice.choice([0, 1, 1, 3])
        return [str(first + i) for i in range(count)]
    type_ = column.type
    pool = list(type_.values)
    if type_.series:
        spread = min(999, dice.choice([count // 4, count // 2, count]))
        pool += [type_.series.format(n) for n in range(spread)]
    hot, heat = dice.choice(pool), dice.choice([0, 0, 0.2, 0.7]) * min(1, 150 / count)
    nulls = dice.weighted({0: 2, 0.1: 6, 0.5: 2, 1: 0.15}) if column.nullable else 0

    def draw() -> str:
        if dice.chance(nulls):
            return "NULL"
        return hot if dice.chance(heat) else dice.choice(pool)

    values = [draw() for _ in range(count)]
    for bulky in type_.bulky:
        if dice.chance(0.4):
            values[dice.randrange(count)] = type_.cast(bulky)
    return values


def _draw_rows(
    dice: Dice, columns: Sequence[Column], count: int
) -> tuple[Mapping[str, str], ...]:
    if count == 0:
        return ()
    values = [_draw_values(dice, column, count) for column in columns]
    names = [column.name for column in columns]
    return tuple(dict(zip(names, row)) for row in zip(*values))


def draw_table(
    dice: Dice, name: str, columns: list[Column], layout: Layout, count: int
) -> Table:
    dice.shuffle(columns)
    indexable = [c for c in columns if c.type.groups and not c.type.bulky]
    options = {"": 12, "async_capable 'true'": 4, "fetch_size '3'": count < 100}
    return Table(
        name,
        tuple(columns),
        _draw_rows(dice, columns, count),
        layout,
        indexes=tuple(c for c in indexable if dice.chance(0.5 if c is ID else 0.15)),
        statistics=dice.weighted({"fresh": 6, "stale": 2, "none": 2}),
        options=dice.weighted({**options, "use_remote_estimate 'true'": 0.2}),
    )


def draw_schema(dice: Dice, is_large: bool = False) -> Schema:
    other_collations = dice.chance(0.15)
    managed_share = 0 if other_collations else dice.choice([0, 0.3, 0.7])
    maker = LayoutMaker(
        dice, dice.weighted({1: 1, 2: 5, MAX_WORKERS: 4}), managed_share
    )
    shared = _draw_columns(dice)
    counts = [
        dice.weighted({0: 0.3, 1: 0.3, 4: 1, 12: 5, 25: 7, 50: 4})
        for _ in range(dice.randint(4, 6))
    ]
    if dice.chance(0.2):
        # Enough to outgrow what travels inline, and a tiny work_mem.
        counts[:2] = [dice.choice([3000, 8000]), dice.choice([300, 2500])]
    if is_large:
        counts[:3] = [dice.choice([20000, 40000]), dice.choice([3000, 10000]), 500]

    tables: list[Table] = []
    for count in counts:
        columns = [ID, K, *dice.some(shared, 3, 5)]
        if tables and dice.chance(0.35):
            layout = dice.choice(tables).layout
            layout = maker.moved(layout) if dice.chance(0.3) else layout
            columns = list(dict.fromkeys([*columns, *keys_of(layout)]))
        elif dice.chance(managed_share / 3):
            layout = Leaf(None, replicated=True)
        else:
            layout = maker.make(columns)
        table = draw_table(dice, f"t{len(tables)}", columns, layout, count)
        policy = dice.choice(_POLICIES) if dice.chance(0.4) else ""
        tables.append(replace(table, policy=policy))
    return Schema(tuple(tables), dice.chance(0.7), other_collations)
