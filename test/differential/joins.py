"""Generates the conditions that join two sides, with a result of bounded size."""

from dataclasses import dataclass, replace

from .datatypes import SMALL, Can
from .expressions import Expr, Expressions
from .sql import Sql, fill, listed, sql

# A join may return about this many rows, or as many as its larger side has.
_ROOM = 600


@dataclass(frozen=True)
class Source:
    """Something that can stand in FROM."""

    sql: Sql
    columns: tuple[Expr, ...]
    rows: float  # a rough estimate
    aliases: tuple[str, ...] = ()  # of its tables
    is_table: bool = False


def room_for(left: Source, right: Source) -> float:
    return max(_ROOM, 2 * left.rows, 2 * right.rows)


def _equality(
    make: Expressions, left: Source, right: Source, strict: bool
) -> tuple[Sql, float]:
    """A strict one can drive a hash or merge join, as a FULL JOIN demands."""
    a, b = make.pair(left.columns, right.columns, Can.SORT if strict else Can.EQUAL)
    a, b = make.key(left.columns, a), make.key(right.columns, b)
    if strict and a.type.family == "moment" and a.type is not b.type:
        b = replace(b, sql=sql(b.sql, f"::{a.type.sql}"))
    if make.dice.chance(0.5):
        a, b = b, a
    return sql(a.sql, " = ", b.sql), 1 / max(a.distinct, b.distinct, 1)


def _inequality(make: Expressions, left: Source, right: Source) -> tuple[Sql, float]:
    a, b = make.pair(left.columns, right.columns, Can.SORT)
    kind = make.dice.weighted({"compare": 5, "null-safe": 2, "either": 2, "rows": 1})
    if kind == "compare":
        return sql(a.sql, f" {make.operator(a.type)} ", b.sql), 0.6
    if kind == "null-safe":
        return sql(a.sql, " IS NOT DISTINCT FROM ", b.sql), 0.3
    c, d = make.pair(left.columns, right.columns, Can.SORT)
    template = (
        "({0} = {1} OR {2} = {3})" if kind == "either" else "({0}, {2}) < ({1}, {3})"
    )
    return fill(template, a.sql, b.sql, c.sql, d.sql), 0.5


def _narrowest(left: Source, right: Source) -> tuple[Sql, float]:
    """The equality of integers that lets the fewest rows through."""

    def best(source: Source) -> Expr:
        integers = [column for column in source.columns if column.type is SMALL]
        hashed = fill(
            '(hashtext(md5({0}::text) COLLATE "C") % 999)', source.columns[0].sql
        )
        return max(integers, key=lambda c: c.distinct, default=Expr(hashed, SMALL, 999))

    a, b = best(left), best(right)
    return sql(a.sql, " = ", b.sql), 1 / max(a.distinct, b.distinct, 1)


def join_condition(
    make: Expressions, left: Source, right: Source, needs_key: bool = False
) -> tuple[Sql, float]:
    """The condition, and about how many pairs of rows meet it."""
    dice = make.dice
    pairs = left.rows * right.rows
    clauses = []
    if needs_key or dice.chance(0.88):
        count = dice.weighted({1: 80, 2: 17, 3: 3}) if pairs > 250 else 1
        clauses += [_equality(make, left, right, needs_key) for _ in range(count)]
    if not clauses or dice.chance(0.15):
        clauses.append(_inequality(make, left, right))
    for _, share in clauses:
        pairs *= share
    if pairs > room_for(left, right):
        clauses.append(_narrowest(left, right))
        pairs *= clauses[-1][1]

    conditions = [condition for condition, _ in clauses]
    if dice.chance(0.14):
        scope = dice.choice([left.columns, right.columns, left.columns + right.columns])
        conditions.append(make.condition(scope))
    return listed(conditions, " AND ").or_else("true"), pairs
