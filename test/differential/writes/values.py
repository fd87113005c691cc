"""Generates the values that are stored, which mostly satisfy the table's rules."""

import re
from dataclasses import replace

from ..catalog import Catalog
from ..datatypes import SMALL, TEXT, Type
from ..dice import Dice
from ..expressions import Expr, Scope
from ..joins import Source
from ..layouts import Column, keys_of
from ..queries import QueryMaker
from ..rules import FORBIDDEN_K, GENERATED, SERIAL, STAMP
from ..schema import K, Schema, Table
from ..sql import Sql, fill, sql
from .targets import rules_of
from .write import BAD_VALUE, CHECK, NOT_NULL, TOO_WIDE, TWICE, Serials

_INTEGERS = ("small", "int2", "int4", "int8", "digit")
_WIDER_THAN_SMALL = ("int4", "int8", "numeric", "float4", "float8")

# About how many rows an earlier statement has added.
_ADDED_ROWS = 20


def assignable(table: Table) -> list[Column]:
    return [column for column in table.columns if column is not GENERATED]


def required(table: Table) -> list[Column]:
    """The columns that an INSERT cannot leave out."""
    optional = {*rules_of(table).defaults, SERIAL.name}
    return [c for c in table.columns if not c.nullable and c.name not in optional]


def readable(table: Table, alias: str) -> tuple[Expr, ...]:
    """The columns whose values are determined after any write."""
    keys = set(keys_of(table.layout))
    return tuple(
        Expr(sql(f"{alias}.{column.name}"), column.type, favoured=column in keys)
        for column in table.columns
        if column not in (SERIAL, STAMP)
    )


class ValueMaker(QueryMaker):
    def __init__(self, dice: Dice, schema: Schema, catalog: Catalog) -> None:
        super().__init__(dice, schema, catalog)
        self.version = 0  # the server's major one
        self.fresh = 0  # no id is as high before this statement
        self.invited: set[str] = set()  # the errors that nothing is to prevent

        # These become the fields of the same names in a Write.
        self.kinds: set[str] = set()
        self.may_raise: set[str] = set()
        self.serials = Serials.BY_ROW
        self.beyond_stock: set[str] = set()
        self.moves_on_conflict = False

    def _table(self, table: Table) -> Source:
        if not (table.rules and table.rules.written):
            return super()._table(table)
        # Its ids may repeat by now, and its columns may hold any value of their types.
        alias = self._alias()
        rows = len(table.rows) + _ADDED_ROWS
        return Source(sql(f"{table.name} {alias}"), readable(table, alias), rows)

    def _exposed(self, source: Source, may_fail: bool) -> tuple[Sql, list[Sql]]:
        if may_fail:
            self.may_raise |= {TWICE, BAD_VALUE, CHECK}
        return super()._exposed(source, may_fail)

    def _serials_are(self, determined: Serials) -> None:
        self.serials = min(self.serials, determined)

    def _converts(self, source: Type, target: Type) -> bool:
        """Whether there is an assignment cast, which fails only if that is invited."""
        if source is target or target is SMALL:
            return False
        if target.sql == "text":
            return True
        if source is SMALL and target.name in _WIDER_THAN_SMALL:
            return True
        if target.name in _INTEGERS and source.name not in _INTEGERS:
            return False  # NaN would raise 0A000, which passes for a refusal
        alike = source.family == target.family in ("number", "string", "moment")
        return alike and BAD_VALUE in self.invited

    def _picked(self, type_: Type, scope: Scope) -> Expr:
        """One of three constants, by the row."""
        selector = self.make.of_type(scope, SMALL).sql
        first, *others = (self.make.constant(type_).sql for _ in range(3))
        template = "CASE {0} % 3 WHEN 0 THEN {1} WHEN 1 THEN {2} ELSE {3} END"
        return Expr(fill(template, selector, first, *others).or_else(first), type_)

    def _any_value(self, column: Column, scope: Scope, casts: bool) -> Expr:
        dice, type_ = self.dice, column.type
        if column is STAMP:
            now = dice.choice(["now()", "current_timestamp", "NULL::timestamptz"])
            return Expr(sql(now), type_)
        same = [each for each in scope if each.type is type_]
        namesakes = [each for each in same if each.sql.text.endswith(f".{column.name}")]
        others = [e for e in scope if casts and self._converts(e.type, type_)]
        kind = dice.weighted(
            {
                "namesake": 14 * bool(namesakes),
                "same": 5 * bool(same),
                "cast": 3 * bool(others),
                "picked": 1.5 * bool(scope),
                "constant": 1,
            }
        )
        if kind == "namesake":
            return dice.choice(namesakes)
        if kind == "same":
            return self.make.value(scope, lambda other: other is type_)
        if kind == "cast":
            return self.make.value(scope, lambda other: self._converts(other, type_))
        if kind == "picked":
            return self._picked(type_, scope)
        return self.make.constant(type_)

    def _note_errors(self, table: Table, column: Column) -> None:
        """Those that any value of the column can cause."""
        rules = rules_of(table)
        if rules.gap is not None:
            self.may_raise.add(CHECK)
        if column.type.bulky and any(column in u.columns for u in rules.uniques):
            self.may_raise.add(TOO_WIDE)

    def _tamed(self, table: Table, column: Column, value: Expr) -> Expr:
        """Keep it from violating NOT NULL and CHECK, unless that is invited."""
        self._note_errors(table, column)
        type_ = column.type
        if column is SERIAL:
            value = replace(value, sql=fill("({0} % 60)", value.sql))
        if column is K and rules_of(table).checks_k and CHECK not in self.invited:
            return Expr(fill(f"nullif({{0}}, {FORBIDDEN_K})", value.sql), SMALL)
        is_literal = re.fullmatch(r"\d+|'[^']*'::\w+", value.sql.text)
        if column.nullable or is_literal or NOT_NULL in self.invited:
            return value
        if type_.sql == "text" and value.type is not type_:
            value = Expr(fill("({0})::text", value.sql), TEXT)
        other = sql(type_.cast(self.dice.choice(type_.values)))
        return Expr(fill("coalesce({0}, {1})", value.sql, other), value.type)

    def _value(
        self, table: Table, column: Column, scope: Scope, casts: bool = True
    ) -> Expr:
        """With `casts` it may be of another type than the column."""
        value = self._any_value(column, scope, casts)
        # A column that is NOT NULL in one table is so in all.  Without coalesce() the
        # planner can see that a row is placed by its key already.
        is_plain = value.stored and value.sql.text.endswith(f".{column.name}")
        if is_plain and not column.nullable and column is not SERIAL:
            if self.dice.chance(0.7):
                self._note_errors(table, column)
                self.may_raise |= {NOT_NULL, CHECK}  # an outer join may supply a NULL
                return value
        return self._tamed(table, column, value)
