"""Draws the next statements for the tables as they now are.  Many are meant to fail."""

from collections.abc import Callable

from ..dice import Dice
from .state import Column, State, Table

_NUMBERS = ("integer", "bigint", "smallint", "numeric(9,2)", "numeric")
_TEXTS = ("text", "character varying(12)", "character varying(3)")
_TIMES = ("timestamp without time zone", "timestamp with time zone", "date")
_ACTIONS = ("NO ACTION", "RESTRICT", "CASCADE", "SET NULL", "SET DEFAULT")
_MONTHS = 4

# Stands between the actions of one ALTER TABLE.
AND_ALSO = ",\n    "


class Drawer:
    def __init__(self, dice: Dice, state: State) -> None:
        self.dice, self.state = dice, state
        self.table = dice.choice(state.tables)

    def name(self, stem: str) -> str:
        number = self.dice.randrange(400)
        return f"{stem}{number}" if number % 8 else f'"{stem} it\'s {number}%"'

    def column(self, table: Table | None = None) -> Column:
        columns = (table or self.table).columns
        return self.dice.choice(
            columns if self.dice.chance(0.1) else columns[1:] or columns
        )

    def type(self) -> str:
        own = (self.state.enum, self.state.domain, "boolean")
        return self.dice.choice(_NUMBERS + _TEXTS + _TIMES + own)

    def value(self, type_name: str, number: str) -> str:
        """A value of the type that depends on this expression for an integer."""
        if type_name in _TIMES:
            return f"(timestamp '2024-03-09' + ({number}) * interval '5h')::{type_name}"
        if type_name == self.state.enum:
            first, second = (
                f"{self.dice.choice(self.state.labels)}::{type_name}" for _ in range(2)
            )
            return f"(CASE WHEN ({number}) % 2 = 0 THEN {first} ELSE {second} END)"
        if type_name == "boolean":
            return f"({number}) % 3 = 0"
        return f"(({number}) % {self.dice.choice((7, 20, 1000))})::{type_name}"

    def constant(self, type_name: str) -> str:
        return f"({self.value(type_name, str(self.dice.randrange(20)))})"

    def condition(self) -> str:
        column = self.column()
        one, other = self.constant(column.type), self.constant(column.type)
        forms = (f"<> {one}", f"NOT IN ({one}, {other})", f">= {one}", "IS NOT NULL")
        return f"{column.name} {self.dice.choice(forms)}"

    def key(self) -> str:
        names = [column.name for column in self.dice.some(self.table.columns, 1, 3)]
        if self.dice.chance(0.8):
            names = [c.name for c in self.table.columns[:2]] + names
        return ", ".join(dict.fromkeys(names))

    def add_column(self) -> str:
        type_name, key = self.type(), self.table.columns[0].name
        rest = self.dice.choice(
            (
                "",
                f"DEFAULT {self.constant(type_name)}",
                f"NOT NULL DEFAULT {self.constant(type_name)}",
                f"DEFAULT ({self.value(type_name, '3 + 0 * random()::int')})",
                f"GENERATED ALWAYS AS ({self.value(type_name, key)}) STORED",
                "NOT NULL",
            )
        )
        return f"ADD {self.name('c')} {type_name} {rest}"

    def retype(self) -> str:
        column, type_name = self.column(), self.type()
        using = self.dice.choice(
            (
                "",
                f"USING {column.name}::text::{type_name}",
                f"USING {self.value(type_name, f'length({self.column().name}::text)')}",
                f"USING {self.value(type_name, self.table.columns[0].name)}",
            )
        )
        return f"ALTER {column.name} TYPE {type_name} {using}"

    def foreign_key(self) -> str:
        target = self.dice.choice(self.state.tables[:2])
        column = self.table.columns[0] if self.dice.chance(0.4) else self.column()
        return (
            f"ADD CONSTRAINT {self.name('f')} FOREIGN KEY ({column.name})"
            f" REFERENCES {target.name} ON DELETE {self.dice.choice(_ACTIONS)}"
            + self.dice.choice(("", "", " DEFERRABLE INITIALLY DEFERRED"))
        )

    def action(self) -> str:
        dice, column = self.dice, self.column()
        constraint = dice.choice(self.table.constraints or ["nope"])
        choices: dict[Callable[[], str], float] = {
            self.add_column: 5 if len(self.table.columns) < 9 else 0,
            self.retype: 4,
            self.foreign_key: 1.5,
            lambda: f"DROP {column.name}": 3 if len(self.table.columns) > 3 else 0,
            lambda: f"ALTER {column.name} {dice.choice(('SET', 'DROP'))} NOT NULL": 2,
            lambda: f"ALTER {column.name} SET DEFAULT {self.constant(column.type)}": 1,
            lambda: f"ALTER {column.name} DROP "
            + dice.choice(("DEFAULT", "EXPRESSION")): 1,
            lambda: f"ADD CONSTRAINT {self.name('k')} CHECK ({self.condition()})"
            + dice.choice(("", " NOT VALID")): 2,
            lambda: f"ADD {dice.choice(('UNIQUE', 'PRIMARY KEY'))} ({self.key()})": 1.5,
            lambda: f"DROP CONSTRAINT {constraint}": 3,
            lambda: f"VALIDATE CONSTRAINT {constraint}": 0.5,
        }
        return dice.weighted(choices)()

    def alter(self) -> list[str]:
        count = self.dice.weighted({1: 6, 2: 2, 3: 1})
        actions = AND_ALSO.join(self.action() for _ in range(count))
        return [f"ALTER TABLE {self.table.name} {actions}"]

    def number_rows(self) -> list[str]:
        """Which row gets which number is left open, so the column is soon dropped."""
        table, name = self.table.name, self.name("serial")
        kind = self.dice.choice(
            ("serial", "bigint GENERATED ALWAYS AS IDENTITY (INCREMENT -3)")
        )
        return [
            f"""ALTER TABLE {table} ADD {name} {kind};
            CREATE TEMP TABLE numbers AS SELECT {name} FROM {table};
            ALTER TABLE {table} DROP {name}""",
            "TABLE numbers",
            "DROP TABLE IF EXISTS numbers",
        ]

    def rename(self) -> list[str]:
        dice, table = self.dice, self.table
        action = dice.choice(
            (
                f"RENAME {dice.choice(table.columns).name} TO {self.name('c')}",
                f"RENAME {self.column().name} TO {self.name('c')}",
                f"RENAME CONSTRAINT {dice.choice(table.constraints or ['nope'])}"
                f" TO {self.name('k')}",
                f"RENAME TO {self.name('t')}",
                f"SET SCHEMA {dice.choice(('public', 'other'))}",
            )
        )
        return [f"ALTER TABLE {table.name} {action}"]

    def index(self) -> list[str]:
        dice, table = self.dice, self.table
        manner = "CONCURRENTLY" if dice.chance(0.2) and not table.is_partitioned else ""
        if table.indexes and dice.chance(0.45):
            index = dice.choice(table.indexes)
            return [
                dice.choice(
                    (
                        f"DROP INDEX {index}",
                        f"ALTER INDEX {index} RENAME TO {self.name('i')}",
                    )
                )
            ]
        where = f"WHERE {self.condition()}" if dice.chance(0.3) else ""
        unique = "UNIQUE" if dice.chance(0.3) and not manner else ""
        return [
            f"CREATE {unique} INDEX {manner} {self.name('i')}"
            f" ON {table.name} ({self.key()}) {where}"
        ]

    def change_type(self) -> list[str]:
        dice, state = self.dice, self.state
        label, number = dice.choice(state.labels), dice.randrange(400)
        enum, domain = f"ALTER TYPE {state.enum}", f"ALTER DOMAIN {state.domain}"
        choices = (
            f"{enum} ADD VALUE 'v{number}' {dice.choice(('BEFORE', 'AFTER'))} {label}",
            f"{enum} RENAME VALUE {label} TO 'it''s {number}'",
            f"{enum} RENAME TO mood{number % 3}",
            f"{domain} SET SCHEMA {dice.choice(('public', 'other'))}",
            f"{domain} {dice.choice(('SET', 'DROP', 'DROP'))} NOT NULL",
            f"{domain} ADD CONSTRAINT k{number} CHECK (VALUE < {number * 5})",
            f"{domain} DROP CONSTRAINT {dice.choice(state.domain_checks or ['nope'])}",
        )
        return [dice.choice(choices)]

    def partition(self) -> list[str]:
        dice, tables = self.dice, self.state.tables
        parent = next(table for table in tables if table.is_partitioned)
        start = 10 * dice.randrange(_MONTHS)
        bound = (
            "DEFAULT"
            if dice.chance(0.2)
            else f"FOR VALUES FROM ({start}) TO ({start + 10})"
        )
        choices = [
            f"CREATE TABLE {self.name('p')} PARTITION OF {parent.name} {bound}"
        ] * 2
        for month in dice.some(tables[4:], 1, 1):
            move = (
                f"DETACH PARTITION {month.name}"
                if month.parent
                else f"ATTACH PARTITION {month.name} {bound}"
            )
            choices += [
                f"DROP TABLE {month.name}",
                *[f"ALTER TABLE {parent.name} {move}"] * 2,
            ]
        return [dice.choice(choices)]

    def maintain(self) -> list[str]:
        commands = ("VACUUM", "VACUUM FULL", "VACUUM ANALYZE", "ANALYZE", "TRUNCATE")
        return [f"{self.dice.choice(commands)} {self.table.name}"]

    def ddl(self) -> list[str]:
        kinds = {
            self.alter: 12,
            self.rename: 2,
            self.index: 3,
            self.change_type: 2,
            self.partition: 2,
            self.maintain: 0.7,
            self.number_rows: 0.4,
        }
        return self.dice.weighted(kinds)()

    def write(self) -> str:
        dice, table = self.dice, self.table
        key, column = table.columns[0].name, self.column()
        chosen = f"{key} % 11 = {dice.randrange(11)}"
        if dice.chance(0.15):
            return f"DELETE FROM {table.name} WHERE {chosen} AND {key} > 3"
        if dice.chance(0.4) and column != table.columns[0]:
            value = self.value(column.type, key)
            return f"UPDATE {table.name} SET {column.name} = {value} WHERE {chosen}"
        filled = [
            c for c in table.columns[1:] if not c.is_generated and dice.chance(0.9)
        ]
        start = dice.randrange(120)
        names = ", ".join([key, *(c.name for c in filled)])
        return f"""INSERT INTO {table.name} ({names})
            SELECT {', '.join(['i', *(self.value(c.type, 'i') for c in filled)])}
            FROM generate_series({start}, {start + dice.choice((0, 3, 15))}) i"""

    def query(self) -> str:
        other = self.dice.choice(self.state.tables)
        own = self.table.columns[0] if self.dice.chance(0.7) else self.column()
        return f"""SELECT a.{self.column().name}::text, count(*),
                count(b.{self.column(other).name})
            FROM (SELECT * FROM {self.table.name} WHERE {self.condition()}) a
            {self.dice.choice(('', 'LEFT'))} JOIN {other.name} b
                ON b.{other.columns[0].name} = a.{own.name}
            GROUP BY 1"""
