"""Writes calls of the routines that the catalog has tried."""

from collections.abc import Callable, Sequence

from .catalog import Arguments, Routine
from .datatypes import SMALL, TEXT, Type
from .dice import Dice
from .risks import Risk
from .sql import NOTHING, Sql, fill, frozen, listed, sql

# Finds a table's column that can be passed as this type, if one is in scope.
Stored = Callable[[Type], Sql | None]


def _picked(selector: Sql, rows: Sequence[Arguments]) -> list[Sql]:
    """Arguments that take one of the rows, as a small integer chooses.

    So any routine can be called on any table, and only on values that were tried.
    """
    arguments = []
    for *values, last in zip(*rows):
        if all(value == last for value in values):
            arguments.append(sql(last))
            continue
        branches = " ".join(f"WHEN {i} THEN {value}" for i, value in enumerate(values))
        case = f"CASE {selector.text} % {len(rows)} {branches} ELSE {last} END"
        arguments.append(sql(case))
    return arguments


def _arguments(
    dice: Dice, routine: Routine, selector: Sql, stored: Stored
) -> list[Sql]:
    types = routine.signature.types
    arguments = _picked(selector, dice.some(routine.good, 2, 4))
    if routine.total:
        for i, type_ in enumerate(types):
            # A long value makes a slow pattern, and a large integer a long result.
            harmless = type_ is not SMALL and (i == 0 or not type_.bulky)
            if harmless and (column := stored(type_)) and dice.chance(0.8):
                arguments[i] = column
            elif i > 0 and dice.chance(0.4):
                arguments[i] = sql(dice.choice(routine.good)[i])
    return arguments


def _typed(routine: Routine, call: Sql) -> tuple[Sql, Type]:
    return (call, routine.result) if routine.result else (sql(call, "::text"), TEXT)


def function_call(
    dice: Dice, routine: Routine, selector: Sql, stored: Stored
) -> tuple[Sql, Type]:
    arguments = _arguments(dice, routine, selector, stored)
    return _typed(routine, fill(routine.signature.template, *arguments))


def failing_call(dice: Dice, routine: Routine, selector: Sql) -> Risk | None:
    """A call that fails for some values of the selector, if the function can fail."""
    if not routine.bad:
        return None
    rows = [dice.choice(routine.bad), *dice.some(routine.good, 1, 3)]
    arguments = _picked(selector, rows)
    if not all(argument.text.startswith("CASE") for argument in arguments):
        return None  # the planner could fold a constant argument into an error
    call = fill(routine.signature.template, *arguments)
    fails = sql(f"({selector.text} % {len(rows)} = 0)")
    return Risk(fails, fill("({0} IS NULL)::int4", call))


def _spelling(type_: Type) -> str:
    """Sort keys.  A cast to text drops the trailing spaces of a bpchar."""
    length = ", octet_length({0})" if type_.name == "bpchar" else ""
    return '{0}::text COLLATE "C"' + length


def aggregate_call(
    dice: Dice, routine: Routine, selector: Sql, stored: Stored, suffix: Sql
) -> tuple[Sql, Type]:
    """`suffix` holds its FILTER and OVER."""
    signature = routine.signature
    arguments = [frozen(a) for a in _arguments(dice, routine, selector, stored)]
    first, order = signature.types[0], NOTHING
    if signature.kind != "n":
        assert first.canonical is not None
        arguments = [fill(first.canonical, arguments[0])]
    elif "OVER" not in suffix.text:
        if not arguments[1:] and first.exact and dice.chance(0.2):
            order = sql(" ORDER BY ", arguments[0])
            arguments = [sql("DISTINCT ", arguments[0])]
        elif not routine.any_order:
            # Their text tells apart the values that are equal, or have no order.
            keys = (
                a if type_.exact else fill(_spelling(type_), a)
                for a, type_ in zip(arguments, signature.types)
            )
            order = frozen(sql(" ORDER BY ", listed(keys)))
    return _typed(routine, fill(signature.template, *arguments, o=order, f=suffix))
