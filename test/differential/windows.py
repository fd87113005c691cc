"""Generates the window functions of one query level."""

from dataclasses import replace

from .datatypes import INT8, SMALL, TYPES
from .expressions import Expr, Expressions
from .sql import NOTHING, Sql, fill, frozen, listed, optional, sql
from .summaries import Rows, aggregate, direction, groups, total_order

# Peers get the same value from these, so ties in the order do not matter.
_RANKS = [
    ("rank(){f}", INT8),
    ("dense_rank(){f}", INT8),
    ("count(*){f}", INT8),
    ("cume_dist(){f}", TYPES["float8"]),
    ("percent_rank(){f}", TYPES["float8"]),
]
_PEER_FRAMES = [
    "",
    "",
    " GROUPS 1 PRECEDING",
    " RANGE CURRENT ROW EXCLUDE CURRENT ROW",
    " GROUPS BETWEEN 1 PRECEDING AND 2 FOLLOWING EXCLUDE TIES",
    " RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    " RANGE BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE GROUP",
]

# These tell peers apart.  Where no type is given, it is that of {0}.
_POSITIONS = [
    ("row_number(){f}", INT8),
    ("row_number(){f}", INT8),
    ("ntile(3){f}", SMALL),
    ("lag({0}){f}", None),
    ("lead({0}, 2, {0}){f}", None),
    ("first_value({0}){f}", None),
    ("last_value({0}){f}", None),
    ("nth_value({0}, 2){f}", None),
]
_ROW_FRAMES = [
    "",
    " ROWS 2 PRECEDING",
    " ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING",
    " ROWS BETWEEN 2 PRECEDING AND CURRENT ROW EXCLUDE CURRENT ROW",
]


_DURATIONS = ["'1 day'", "'24 hours'", "'1 month'", "'0'"]

# The offsets of a RANGE frame, by the type of a column.  Adding one cannot overflow.
_OFFSETS = {
    **dict.fromkeys(["int2", "int4", "int8"], ["0", "1", "3::int8"]),
    **dict.fromkeys(["numeric", "float4", "float8"], ["0", "0.5", "2"]),
    **dict.fromkeys(["timestamp", "timestamptz", "timestamp(0)"], _DURATIONS),
    **dict.fromkeys(["interval", "time", "timetz"], _DURATIONS),
}


def _over(partition: list[Expr], order: Sql) -> Sql:
    by = optional("PARTITION BY ", listed(key.sql for key in partition))
    return sql(" OVER (", by if partition else NOTHING, order, ")")


def _range_frame(make: Expressions, rows: Rows) -> Sql:
    dice = make.dice
    columns = [c for c in rows.scope if c.stored and c.type.name in _OFFSETS]
    if columns and dice.chance(0.7):
        key = dice.choice(columns)
        offset = dice.choice(_OFFSETS[key.type.name])
    else:
        key, offset = make.of_type(rows.scope, SMALL), make.count(2)
    frame = dice.choice(["{0} PRECEDING", "BETWEEN {0} PRECEDING AND {0} FOLLOWING"])
    order = sql(" ORDER BY ", frozen(key.sql), direction(dice))
    return optional(order, " RANGE ", frame.format(offset))


def _among_peers(make: Expressions, rows: Rows, partition: list[Expr]) -> Expr:
    dice, order = make.dice, NOTHING
    if dice.chance(0.5):
        key = rows.key(make).sql
        order = optional(" ORDER BY ", key, direction(dice), dice.choice(_PEER_FRAMES))
    elif dice.chance(0.6):
        order = _range_frame(make, rows)
    over = _over(partition, order)
    if dice.chance(0.4):
        template, type_ = dice.choice(_RANKS)
        return Expr(fill(template, f=over), type_)
    return aggregate(make, rows.scope, over, may_filter=not rows.grouped)


def _by_position(
    make: Expressions, rows: Rows, partition: list[Expr]
) -> tuple[Rows, list[Expr]]:
    """Which of the rows that tie gets which position is open.

    So later steps see only the values that they tie on.
    """
    dice = make.dice
    keys = [make.value(rows.scope, groups) for _ in range(dice.randint(1, 3))]
    keys = [replace(key, sql=frozen(key.sql)) for key in keys]
    scope = [key.canonical() for key in keys]
    order = sql(" ORDER BY ", total_order(dice, [key.sql for key in keys]))
    over = frozen(_over(partition, sql(order, dice.choice(_ROW_FRAMES))))
    calls = []
    for _ in range(dice.randint(1, 2)):
        operand = dice.choice(scope)
        template, type_ = dice.choice(_POSITIONS)
        call = Expr(fill(template, operand.sql, f=over), type_ or operand.type)
        if dice.chance(0.25):
            call = aggregate(make, scope, over, may_filter=not rows.grouped)
        calls.append(call)
    whole = [key.canonical() for key in partition]
    make.hide_sets()
    return Rows(scope, whole, [], rows.grouped), calls


def windows(make: Expressions, rows: Rows, with_sets: bool) -> tuple[Rows, list[Expr]]:
    """What later steps can use, and the calls among that."""
    dice = make.dice

    def draw_partition() -> list[Expr]:
        return [rows.key(make) for _ in range(dice.weighted({0: 1.5, 1: 6, 2: 2.5}))]

    partition = draw_partition()
    # Above a grouping, PostgreSQL itself fails to plan many queries with such a key.
    if with_sets and dice.chance(0.06 if rows.grouped else 0.35):
        partition.append(make.set_of(rows.scope))
        rows = replace(rows, whole=[*rows.whole, partition[-1]], unique=[])
    calls: list[Expr] = []
    if dice.chance(0.4):
        rows, calls = _by_position(make, rows, partition)
    for _ in range(dice.randint(not calls, 2 - bool(calls))):
        keys = partition if dice.chance(0.6) else draw_partition()
        calls.append(_among_peers(make, rows, keys))
    return replace(rows, scope=[*rows.scope, *calls]), calls
