"""Expressions that can fail, and the guards that PostgreSQL honours.

A plan may test conditions in any order, and below or above a join, so whether a
condition sees a bad row is open.  It is not open whether CASE, COALESCE, OR or FILTER
goes on to its later part, nor which rows an aggregate or the outermost select list
sees.  The generator puts a risk only in those places.
"""

from dataclasses import dataclass

from .dice import Dice
from .sql import Sql, fill, frozen


@dataclass(frozen=True)
class Risk:
    fails: Sql  # a condition that is true wherever the value would fail
    value: Sql  # a small integer

    # The planner computes a stable expression that a column is compared with, for its
    # estimates and whatever guards it.
    estimated: bool = False


# {0} is a small integer.  Each raises one SQLSTATE only.
_RISKS = [
    ("({0} = 0)", "(12 / {0})"),
    ("({0} = 0)", "(7 % {0})"),
    ("({0} = 1)", "(12 / ({0} - 1))"),
    ("({0} % 3 = 0)", "(6 / ({0} % 3))"),
    ("({0} = 2)", "(6.0 / ({0} - 2))::int4"),
    ("({0} NOT BETWEEN -2 AND 2)", "({0} * 1000000000 % 7)"),
    ("({0} NOT BETWEEN -3 AND 3)", "({0} * 10000)::int2::int4 / 10000"),
    ("({0} NOT BETWEEN 1 AND 10)", "({0} - 1)::digit::int4"),
    ("({0} < 2)", "sqrt({0} - 2)::int4"),
    ("({0}::text LIKE '%0%')", "replace({0}::text, '0', 'x')::int4"),
    ("({0} < 1)", "length(substr('abc', 1, {0} - 1))"),
]

# {0} says that {1} would fail.
_GUARDS = [
    "CASE WHEN {0} THEN 7 ELSE {1} END",
    "CASE WHEN NOT {0} THEN {1} END",
    "CASE {0} WHEN false THEN {1} ELSE 0 END",
    "CASE WHEN {0} THEN 0 WHEN {1} > 2 THEN 1 END",
    "coalesce(CASE WHEN {0} THEN 1 END, {1})",
    "coalesce(nullif({0}, false)::int4, {1})",
    "({0} OR {1} > 2)::int4",
    "(NOT {0} AND {1} < 3)::int4",
]


def risk_of(dice: Dice, operand: Sql) -> Risk:
    # If a failure were shrunk in the guard alone, the guard would no longer hold.
    operand = frozen(operand)
    fails, value = dice.choice(_RISKS)
    return Risk(fill(fails, operand), fill(f"({value})", operand))


def always(column: Sql) -> Sql:
    """A condition on a small integer that is true, though no planner can tell."""
    return fill("(coalesce({0}, 0) < 999999999)", frozen(column))


def guarded_value(dice: Dice, risk: Risk) -> Sql:
    return fill(dice.choice(_GUARDS), risk.fails, risk.value).or_else("1::int4")


def guarded_test(dice: Dice, fails: Sql, test: Sql) -> Sql:
    """It must not stand below NOT, which makes an OR two separate conditions."""
    guard = dice.weighted(
        {
            "({0} OR {1})": 2,
            "CASE WHEN {0} THEN false ELSE {1} END": 1,
            "CASE WHEN NOT {0} THEN {1} END": 1,
        }
    )
    return fill(guard, fails, test)
