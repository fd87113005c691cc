"""Generates aggregates and groupings with a determined answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from .calls import aggregate_call
from .datatypes import BOOL, INT8, SMALL, TEXT, Can, Type
from .dice import Dice
from .expressions import Expr, Expressions, Scope, stored_column
from .operations import AGGREGATES, SORTING_AGGREGATES, Operation
from .sql import NOTHING, Sql, fill, frozen, listed, optional, sql

# By the number of keys.
_GROUPING_SETS = {
    0: ["()", "GROUPING SETS ((), ())"],
    1: ["ROLLUP ({0})", "GROUPING SETS (({0}), ({0}))", "GROUPING SETS (({0}))"],
    2: [
        "ROLLUP ({0}, {1})",
        "CUBE ({0}, {1})",
        "GROUPING SETS (({0}), ({1}))",
        "GROUPING SETS (({0}, {1}), ({0}), ({0}), ())",
        "{0}, ROLLUP ({1})",
        "DISTINCT ROLLUP ({0}, {1}), ROLLUP ({0})",
    ],
    3: [
        "{0}, CUBE ({1}, {2})",
        "ROLLUP ({0}, ({1}, {2}))",
        "GROUPING SETS (({0}, {1}), ({1}, {2}))",
    ],
}


@dataclass(frozen=True)
class Rows:
    """What is determined about the rows that the steps of a level have left so far."""

    scope: list[Expr]
    whole: list[Expr]  # these can be selected or be keys, but be no operands
    unique: list[Sql]  # no two rows agree on all of these; empty if that is unknown
    grouped: bool

    def key(self, make: Expressions) -> Expr:
        if self.whole and make.dice.chance(0.3):
            return make.dice.choice(self.whole)
        return make.value(self.scope, groups)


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
    found = [("count({0}){f}", INT8), *AGGREGATES.get(type_, []) * 2]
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
    return found + SORTING_AGGREGATES.get(type_, [])


def _settled(type_: Type, template: str) -> str:
    assert type_.canonical is not None
    return type_.canonical.replace("{0}", template)


def catalog_aggregate(
    make: Expressions, scope: Scope, suffix: Sql = NOTHING, over: Sql = NOTHING
) -> Expr:
    dice, routine = make.dice, make.catalog.aggregate(make.dice)
    # A window function can have no ORDER BY of its own.
    while over.text and not (routine.any_order and routine.signature.kind == "n"):
        routine = make.catalog.aggregate(dice)
    selector = make.of_type(scope, SMALL).sql
    stored = partial(stored_column, dice, scope)
    return Expr(*aggregate_call(dice, routine, selector, stored, suffix))


def aggregate(
    make: Expressions, scope: Scope, over: Sql = NOTHING, may_filter: bool = True
) -> Expr:
    dice = make.dice
    kinds = {"count": 20, "listed": 52, "catalog": 24, "guarded": 4 * may_filter}
    kind, suffix = dice.weighted(kinds), over
    if kind == "guarded":
        risk, name = make.risk(scope, own_guard=False), dice.choice(["sum", "max"])
        template = name + "({1}) FILTER (WHERE NOT {0}){f}::int8"
        return Expr(fill(template, risk.fails, risk.value, f=over), INT8)
    if may_filter and dice.chance(0.15):
        suffix = sql(optional(" FILTER (WHERE ", make.condition(scope), ")"), over)
    count = sql("count(*)", suffix)
    if kind == "count":
        return Expr(count, INT8)
    if kind == "catalog":
        found = catalog_aggregate(make, scope, suffix, over)
        return replace(found, sql=found.sql.or_else(count))
    value = make.value(scope)
    template, type_ = dice.choice(_operations(value.type, over is not NOTHING))
    call = fill(template, value.sql, make.of_type(scope, value.type).sql, f=suffix)
    return Expr(call.or_else(count), type_)


def _is_column(key: Expr) -> bool:
    return re.fullmatch(r"\w+\.\w+", key.sql.text) is not None


def grouping(
    make: Expressions, scope: Scope, with_sets: bool, outermost: bool
) -> tuple[Rows, Sql]:
    """The groups, and the GROUP BY and HAVING that make them."""
    dice = make.dice
    count = dice.weighted({0: 2.5, 1: 5, 2: 3.5, 3: 1})
    keys = [make.value(scope, groups) for _ in range(count)]
    in_sets = dice.chance(0.22 if keys else 0.05)
    values, whole = [], []
    for key in keys:
        if in_sets and key.type is BOOL and not _is_column(key):
            # Before version 18, PostgreSQL may merge a key such as "a AND b" into a
            # condition around it, and then tests an arbitrary row in the sets that lack
            # the key.  A cast keeps the two apart.
            values.append(Expr(fill("{0}::int4", key.sql), SMALL))
            whole += [key] * outermost
        else:
            values.append(key.canonical())
    if with_sets and count < 3 and dice.chance(0.4):
        keys.append(make.set_of(scope))
        whole.append(keys[-1])
    dice.shuffle(keys)
    values += [aggregate(make, scope) for _ in range(dice.randint(not values, 3))]

    group_by = listed(key.sql for key in keys)
    if in_sets:
        sets = fill(dice.choice(_GROUPING_SETS[len(keys)]), *(k.sql for k in keys))
        group_by = sets.or_else(group_by)
        asked = [key.sql for key in dice.some(keys, 1, 2) if key not in whole]
        if asked and dice.chance(0.5):
            values.append(Expr(sql("GROUPING(", listed(asked), ")"), SMALL))
    clauses = [optional(" GROUP BY ", group_by)] if group_by.text else []
    if dice.chance(0.22):
        condition = make.condition([aggregate(make, scope), *dice.some(values, 1, 2)])
        clauses.append(optional(" HAVING ", condition))
    unique = [] if in_sets else [frozen(key.sql) for key in keys]
    return Rows(values, whole, unique, grouped=True), sql(*clauses)
