"""Generates values and conditions over the columns in scope."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .datatypes import BOOL, SMALL, TEXT, Can, Type
from .dice import Dice
from .operations import FUNCTIONS
from .sql import Sql, fill, listed, sql


@dataclass(frozen=True)
class Expr:
    sql: Sql
    type: Type
    distinct: float = 5  # about how many values it has
    favoured: bool = False  # a partition key or an indexed column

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


def anything(_type: Type) -> bool:
    return True


class Expressions:
    def __init__(self, dice: Dice, with_parameters: bool) -> None:
        self.dice = dice
        self.with_parameters = with_parameters
        self.parameters: list[Type] = []

    def constant(self, type_: Type) -> Expr:
        value = "NULL" if self.dice.chance(0.04) else self.dice.choice(type_.values)
        literal = sql(type_.cast(value))
        if self.with_parameters and self.dice.chance(0.6):
            self.parameters.append(type_)
            return Expr(sql(f"${len(self.parameters)}").or_else(literal), type_, 1)
        return Expr(literal, type_, 1)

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
        other = self.of_type(scope if dice.chance(0.6) else [], type_)
        if FUNCTIONS[type_] and dice.chance(0.7):
            template, type_ = dice.choice(FUNCTIONS[type_])
        elif not type_.collation and dice.chance(0.2):
            template, type_ = "{0}::text", TEXT
        elif type_.groups and type_.canonical == "{0}" and dice.chance(0.4):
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

    def condition(self, scope: Scope) -> Sql:
        kind = self.dice.weighted({"test": 80, "OR": 12, "AND": 2, "NOT": 4, "gate": 2})
        if kind == "gate":
            return sql(self.dice.choice(_GATES))
        if kind == "test":
            return self.test(scope)
        if kind == "NOT":
            inner = self.condition(scope)
            return sql("(NOT ", inner, ")").or_else(inner)
        return sql(
            "(", listed([self.condition(scope), self.test(scope)], f" {kind} "), ")"
        )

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
        return derived if derived.type.family == column.type.family else column
