"""Generates values and conditions over the columns in scope."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from .calls import failing_call, function_call
from .catalog import Catalog
from .datatypes import BOOL, SMALL, TEXT, TYPES, Can, Type
from .dice import Dice
from .operations import FUNCTIONS
from .risks import Risk, always, guarded_test, guarded_value, risk_of
from .schema import Schema
from .sql import Sql, fill, frozen, listed, sql


@dataclass(slots=True)
class Expr:
    sql: Sql
    type: Type
    distinct: float = 5  # about how many values it has
    favoured: bool = False  # a partition key or an indexed column
    stored: bool = False  # a table's column, which has only its type's listed values

    def canonical(self) -> "Expr":
        assert self.type.canonical is not None
        return Expr(fill(self.type.canonical, self.sql), self.type, self.distinct)


Scope = Sequence[Expr]

# These read no column, so the planner tests them once.
_GATES = [
    "(now() > '2001-01-01')",
    "(current_date < '2001-01-01')",
    "(current_user = session_user)",
    "(random() < 2)",
    "NULL::bool",
]

# Each gives a value of its operands' type.
_CHOICES = ["coalesce({0}, {1})", "CASE WHEN {2} THEN {0} ELSE {1} END"]

# Set-returning functions of a few rows, by the type of their operand.
_SETS = {
    "small": [
        ("generate_series(1, {0} % 3)", "small"),
        ("generate_series({0} % 2, 2)", "small"),
        ("unnest(ARRAY[{0}, {0} % 2, NULL])", "small"),
        ("(generate_series(0, 1) + {0})", "small"),
        ("generate_series(1, generate_series(1, {0} % 3))", "small"),
        ("generate_series(1, 2)", "small"),
    ],
    "int4[]": [("unnest(({0})[1:3])", "int4")],
    "text[]": [("unnest({0})", "text")],
    "heat[]": [("unnest({0})", "heat")],
    "text": [("regexp_split_to_table(left({0}, 2), '')", "text")],
    "int4multirange": [("unnest({0})", "int4range")],
}

# The types of parameters whose arguments are often bad, and are never NULL.
_DIVISOR = replace(SMALL, values=("0", "0", "1", "2", "3"))
COUNT = replace(SMALL, values=("1", "2", "6"))


def stored_column(dice: Dice, scope: Scope, type_: Type) -> Sql | None:
    found = [
        column.sql
        for column in scope
        if column.stored
        and (column.type.sql, column.type.family) == (type_.sql, type_.family)
    ]
    return dice.choice(found) if found else None


def anything(_type: Type) -> bool:
    return True


class Expressions:
    def __init__(self, dice: Dice, schema: Schema, catalog: Catalog) -> None:
        self.dice = dice
        self.schema = schema
        self.catalog = catalog
        self.with_parameters = dice.chance(0.17)
        self.generic_plan = self.with_parameters and dice.chance(0.65)
        self.parameters: list[Type] = []
        self._sets: set[str] = set()
        self._hidden_sets: set[str] = set()

    def _parameter(self, type_: Type) -> Sql:
        self.parameters.append(type_)
        return sql(f"${len(self.parameters)}")

    def constant(self, type_: Type) -> Expr:
        value = "NULL" if self.dice.chance(0.04) else self.dice.choice(type_.values)
        literal = sql(type_.cast(value))
        if self.with_parameters and self.dice.chance(0.6):
            return Expr(self._parameter(type_).or_else(literal), type_, 1)
        return Expr(literal, type_, 1)

    def count(self, usual: int) -> str:
        """A positive number of rows, for LIMIT or a frame."""
        if self.with_parameters and self.dice.chance(0.5):
            return self._parameter(COUNT).text
        return "(SELECT 3)" if self.dice.chance(0.04) else str(usual)

    def risk(self, scope: Scope, own_guard: bool = True) -> Risk:
        """With `own_guard`, the caller puts its `fails` into the same expression."""
        dice, column = self.dice, frozen(self.of_type(scope, SMALL).sql)
        # A custom plan computes what depends only on parameters, unless it finds a
        # guard that does so too.
        may_pass = self.generic_plan or (self.with_parameters and own_guard)
        kinds = {"row": 6, "call": 2, "setting": 1, "subquery": 1}
        kind = dice.weighted({**kinds, "parameter": 12 * may_pass})
        if kind == "call":
            call = failing_call(dice, self.catalog.function(dice), column)
            return call or risk_of(dice, column)
        if kind == "row":
            return risk_of(dice, column)
        if kind == "parameter":
            risk = risk_of(dice, self._parameter(_DIVISOR))
        elif kind == "setting":
            risk = risk_of(dice, sql("current_setting('app.number')::int4"))
        else:
            table, bound = dice.choice(self.schema.tables).name, dice.randint(0, 3)
            count = f"(SELECT count(*)::int4 FROM {table} WHERE id < {bound})"
            risk = risk_of(dice, sql(count))
        if dice.chance(0.5):
            risk = replace(risk, value=fill("({0} + {1})", column, risk.value))
        if kind == "setting" or (kind == "parameter" and not self.generic_plan):
            return replace(risk, estimated=True)
        return replace(risk, fails=always(column)) if dice.chance(0.3) else risk

    def test_of(self, risk: Risk, scope: Scope) -> Sql:
        column, operator = self.of_type(scope, SMALL).sql, self.operator(SMALL)
        if risk.estimated or self.dice.chance(0.5):
            return sql("(", column, " + ", risk.value, f" {operator} 4)")
        return sql("(", column, f" {operator} ", risk.value, ")")

    def call(self, scope: Scope) -> Expr:
        """A call of any of PostgreSQL's functions."""
        dice, selector = self.dice, self.of_type(scope, SMALL).sql
        stored = partial(stored_column, dice, scope)
        return Expr(*function_call(dice, self.catalog.function(dice), selector, stored))

    def set_of(self, scope: Scope, in_from: bool = False) -> Expr:
        """It cannot stand inside CASE, an aggregate or a condition."""
        operand = self.column(scope, lambda type_: type_.name in _SETS)
        forms = _SETS[operand.type.name]
        if in_from:
            # There it must be one call, with no other inside it.
            forms = [f for f in forms if f[0][0] != "(" and f[0].count("series") < 2]
        template, returned = self.dice.choice(forms)
        call = fill(template, frozen(operand.sql))
        if any(hidden in call.text for hidden in self._hidden_sets):
            return Expr(sql("generate_series(3, 4)"), SMALL)
        self._sets.add(call.text)
        return Expr(call, TYPES[returned])

    def hide_sets(self) -> None:
        """SQL would take a later call with the same text for the earlier's value."""
        self._hidden_sets |= self._sets

    def column(self, scope: Scope, fits: Callable[[Type], bool]) -> Expr:
        """A column whose type fits or, if there is none, an integer."""
        found = [column for column in scope if fits(column.type)]
        return self.dice.choice(found) if found else self.constant(SMALL)

    def of_type(self, scope: Scope, type_: Type) -> Expr:
        found = [column for column in scope if column.type is type_]
        return self.dice.choice(found) if found else self.constant(type_)

    def value(self, scope: Scope, fits: Callable[[Type], bool] = anything) -> Expr:
        """A column, or sometimes an expression over one."""
        value = self.column(scope, fits)
        while self.dice.chance(0.22):
            derived = self.derive(scope, value)
            value = derived if fits(derived.type) else value
        null = value.type.cast("NULL")
        return Expr(value.sql.or_else(null), value.type, value.distinct)

    def derive(self, scope: Scope, value: Expr) -> Expr:
        dice, type_ = self.dice, value.type
        if dice.chance(0.17):
            return self.call(scope)
        if dice.chance(0.1):
            return Expr(guarded_value(dice, self.risk(scope)), SMALL)
        other = self.of_type(scope if dice.chance(0.6) else [], type_)
        if FUNCTIONS.get(type_) and dice.chance(0.7):
            template, type_ = dice.choice(FUNCTIONS[type_])
        elif not type_.collation and dice.chance(0.2):
            template, type_ = "{0}::text", TEXT
        elif type_.exact and dice.chance(0.4):
            template = dice.choice(["greatest({0}, {1})", "nullif({0}, {1})"])
        else:
            template = dice.choice(_CHOICES)
        test = self.test(scope) if "{2}" in template else sql()
        result = fill(template, value.sql, other.sql, test)
        return Expr(result.or_else(value.sql) if type_ is value.type else result, type_)

    def operator(self, type_: Type) -> str:
        if type_.can < Can.SORT:
            return "="
        return self.dice.choice(
            ["<", "<=", ">", ">=", ">=", "<>", "<>", "=", *["IS DISTINCT FROM"] * 2]
        )

    def test(self, scope: Scope) -> Sql:
        """One comparison."""
        dice = self.dice
        value = self.value(scope)
        type_ = value.type
        if type_ is BOOL:
            return value.sql
        if type_.can is Can.CARRY or dice.chance(0.15):
            return sql(
                "(", value.sql, dice.choice([" IS NULL)", *[" IS NOT NULL)"] * 3])
            )
        if type_.can >= Can.SORT and dice.chance(0.2):
            items = listed(self.constant(type_).sql for _ in range(dice.randint(2, 4)))
            return sql("(", value.sql, dice.choice([" IN (", " NOT IN ("]), items, "))")
        kin = [
            column
            for column in scope
            if column.type.family == type_.family and column.sql.text != value.sql.text
        ]
        other = dice.choice(kin) if kin and dice.chance(0.3) else self.constant(type_)
        return sql("(", value.sql, f" {self.operator(type_)} ", other.sql, ")")

    def condition(self, scope: Scope, negated: bool = False) -> Sql:
        kinds = {"test": 76, "OR": 12, "AND": 2, "NOT": 4, "gate": 2}
        kind = self.dice.weighted({**kinds, "guarded": 0 if negated else 6})
        if kind == "guarded":
            risk = self.risk(scope)
            return guarded_test(self.dice, risk.fails, self.test_of(risk, scope))
        if kind == "gate":
            return sql(self.dice.choice(_GATES))
        if kind == "test":
            return self.test(scope)
        if kind == "NOT":
            inner = self.condition(scope, negated=True)
            return sql("(NOT ", inner, ")").or_else(inner)
        parts = [self.condition(scope, negated), self.test(scope)]
        return sql("(", listed(parts, f" {kind} "), ")")

    def pair(self, left: Scope, right: Scope, can: Can) -> tuple[Expr, Expr]:
        """A column of each side, such that the two can be compared."""
        pairs = [
            (a, b)
            for a in left
            for b in right
            if a.type.family == b.type.family and min(a.type.can, b.type.can) >= can
        ]
        if not pairs:
            return self._as_integer(left), self._as_integer(right)
        weights = [
            (1 + 2 * a.favoured)
            * (1 + 2 * b.favoured)
            * (1 if a.type.family == "number" else 4)
            * (3 if a.type is b.type else 1)
            for a, b in pairs
        ]
        return self.dice.choices(pairs, weights)[0]

    def _as_integer(self, scope: Scope) -> Expr:
        column = self.dice.choice(scope)
        return Expr(fill("(length({0}::text) % 5)", column.sql), SMALL)

    def key(self, scope: Scope, column: Expr) -> Expr:
        """The column, or sometimes an expression that can be compared like it."""
        derived = self.derive(scope, column) if self.dice.chance(0.12) else column
        # A FULL JOIN needs a key that reads its own side.
        reads_row = any(each.sql.text in derived.sql.text for each in scope)
        alike = derived.type.family == column.type.family
        return derived if alike and reads_row else column
