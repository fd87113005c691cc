"""Generates aggregates, groupings and window functions with a determined answer."""

from collections.abc import Sequence

from .datatypes import INT8, SMALL, TEXT, Can, Type
from .dice import Dice
from .expressions import Expr, Expressions, Scope
from .operations import AGGREGATES, SORTING_AGGREGATES, Operation
from .sql import NOTHING, Sql, fill, listed, optional, sql

_GROUPING_SETS = [
    "ROLLUP ({0}, {1})",
    "CUBE ({0}, {1})",
    "GROUPING SETS (({0}), ({1}))",
    "GROUPING SETS (({0}, {1}), ({0}), ({0}), ())",
    "{0}, ROLLUP ({1})",
]

# Peers get the same value from these, so ties in the order do not matter.
_RANKS = ["rank(){f}", "dense_rank(){f}", "count(*){f}", "(cume_dist(){f} * 9)::int8"]
_FRAMES = [
    "",
    "",
    " GROUPS 1 PRECEDING",
    " RANGE CURRENT ROW EXCLUDE CURRENT ROW",
    " GROUPS BETWEEN 1 PRECEDING AND 2 FOLLOWING EXCLUDE TIES",
    " RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
]


def groups(type_: Type) -> bool:
    return type_.groups


def direction(dice: Dice) -> str:
    return dice.choice(["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"])


def total_order(dice: Dice, keys: Sequence[str | Sql]) -> Sql:
    """Not a list, since the answer would be open without any one of its keys."""
    parts: list[str | Sql] = []
    for key in keys:
        parts += [", ", key, direction(dice)]
    return sql(*parts[1:])


def _operations(type_: Type, in_window: bool) -> list[Operation]:
    found = [("count({0}){f}", INT8), *AGGREGATES[type_] * 2]
    if type_.groups and type_.extremes:
        found += [(_settled(type_, f"{m}({{0}}){{f}}"), type_) for m in ("min", "max")]
    if in_window:
        return found
    if type_.can >= Can.SORT:
        found.append(("count(DISTINCT {0}){f}", INT8))
    if type_.groups:
        call = "percentile_disc(0.3) WITHIN GROUP (ORDER BY {0}){f}"
        found.append((_settled(type_, call), type_))
        call = "jsonb_agg(" + _settled(type_, "{0}") + " ORDER BY {0} DESC){f}"
        found.append((f"md5({call}::text)", TEXT))
    return found + SORTING_AGGREGATES[type_]


def _settled(type_: Type, template: str) -> str:
    assert type_.canonical is not None
    return type_.canonical.replace("{0}", template)


def aggregate(make: Expressions, scope: Scope, over: Sql = NOTHING) -> Expr:
    dice = make.dice
    suffix = over
    if dice.chance(0.15):
        suffix = sql(optional(" FILTER (WHERE ", make.condition(scope), ")"), over)
    count = sql("count(*)", suffix)
    if dice.chance(0.2):
        return Expr(count, INT8)
    value = make.value(scope)
    template, type_ = dice.choice(_operations(value.type, over is not NOTHING))
    call = fill(template, value.sql, make.of_type(scope, value.type).sql, f=suffix)
    return Expr(call.or_else(count), type_)


def grouping(make: Expressions, scope: Scope) -> tuple[list[Expr], Sql]:
    """A select list, and the GROUP BY and HAVING that go with it."""
    dice = make.dice
    count = dice.weighted({0: 3, 1: 5, 2: 3, 3: 0.5})
    keys = [make.value(scope, groups) for _ in range(count)]
    items = [key.canonical() for key in keys if dice.chance(0.9)]
    items += [aggregate(make, scope) for _ in range(dice.randint(not items, 3))]

    if dice.chance(0.15):
        items.append(make.derive(items, dice.choice(items)))
    if dice.chance(0.05):
        rank = "rank() OVER (ORDER BY count(*) DESC)"
        items.append(Expr(sql(rank), INT8))

    group_by = listed(key.sql for key in keys)
    # Before version 18, PostgreSQL may rewrite a boolean key in HAVING, and then
    # tests an arbitrary row of the sets that lack it.
    may_omit = all(key.type.name != "bool" for key in keys)
    if count == 2 and dice.chance(0.4) and may_omit:
        sets = fill(dice.choice(_GROUPING_SETS), keys[0].sql, keys[1].sql)
        group_by = sets.or_else(group_by)
        if dice.chance(0.5):
            items.append(Expr(fill("GROUPING({0})", keys[0].sql), SMALL))
    elif count == 1 and dice.chance(0.1) and may_omit:
        group_by = sql("ROLLUP (", group_by, ")").or_else(group_by)
    clauses = [optional(" GROUP BY ", group_by)] if keys else []
    if dice.chance(0.2):
        tested = [aggregate(make, scope), *(key.canonical() for key in keys[:1])]
        clauses.append(optional(" HAVING ", make.condition(tested)))
    return items, sql(*clauses)


def windows(make: Expressions, scope: Scope) -> list[Expr]:
    """A select list with window functions."""
    dice = make.dice
    keys = [make.value(scope, groups) for _ in range(dice.randint(2, 3))]
    items = [key.canonical() for key in keys]

    def over(order: Sql) -> Sql:
        partition = listed(key.sql for key in dice.some(keys, 1, 2))
        by = optional("PARTITION BY ", partition) if dice.chance(0.85) else NOTHING
        return sql(" OVER (", by, order, ")")

    if dice.chance(0.4):
        # Rows that tie here look the same in the result, whichever gets which number.
        order = sql(" ORDER BY ", total_order(dice, [key.sql for key in keys]))
        template, type_ = dice.choice(
            [("row_number(){f}", INT8), ("lag({0}){f}", items[0].type)]
        )
        return [*items, Expr(fill(template, items[0].sql, f=over(order)), type_)]

    for _ in range(dice.randint(1, 2)):
        order = NOTHING
        if dice.chance(0.6):
            key = make.value(scope, groups).sql
            order = optional(" ORDER BY ", key, direction(dice), dice.choice(_FRAMES))
        elif dice.chance(0.3):
            key = make.of_type(scope, SMALL).sql
            order = optional(" ORDER BY ", key, direction(dice), " RANGE 2 PRECEDING")
        if dice.chance(0.4):
            items.append(Expr(fill(dice.choice(_RANKS), f=over(order)), INT8))
        else:
            items.append(aggregate(make, scope, over(order)))
    return items
