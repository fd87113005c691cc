"""Generates the queries whose rows are inserted, or are matched with a table's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..datatypes import Can
from ..expressions import Expr
from ..joins import Source, join_condition
from ..layouts import Column, keys_of
from ..rules import NULLS_COLLIDE, SERIAL, STAMP, Unique
from ..schema import ID, Table
from ..sources import Select, select_list
from ..sql import Sql, fill, listed, sql
from .targets import rules_of
from .values import ValueMaker, assignable, required
from .write import DUPLICATE

Key = Sequence[Column]


@dataclass(frozen=True)
class Match:
    """A source, and how it is joined to the target."""

    source: Source
    on: Sql

    # If there are any, `on` only equates these, and no two rows agree on them.
    keys: dict[Column, Expr]


def _order_of(items: Sequence[Expr]) -> str:
    """Sort keys under which the rows that tie look the same."""
    keys = []
    for number, item in enumerate(items):
        name = f"c{number}"
        keys.append(name if item.type.can >= Can.SORT else f"{name} IS NULL")
        if not item.type.exact:
            keys.append(f'concat({name}) COLLATE "C"')
    return ", ".join(keys)


def in_total_order(select: Select) -> Select:
    order = _order_of(select.items)
    ordered = sql("SELECT * FROM (", select.sql, f") o ORDER BY {order}")
    return replace(select, sql=ordered)


def _one_for_each(select: Select, columns: Key, key: Key) -> Select:
    names = ", ".join(f"c{columns.index(column)}" for column in key)
    order = f") d ORDER BY {names}, {_order_of(select.items)}"
    distinct = sql(f"SELECT DISTINCT ON ({names}) * FROM (", select.sql, order)
    return replace(select, sql=distinct)


def _as_stored(column: Column, value: Expr) -> Expr:
    """With the type and the collation by which a unique index compares it."""
    collation = column.type.collation
    tail = f")::{column.type.sql}" + (f" COLLATE {collation}" if collation else "")
    return Expr(sql("(", value.sql, tail), column.type)


def at_risk(table: Table, columns: Key) -> list[Unique]:
    """The unique keys that rows can repeat, if they give values for these columns."""
    return [
        unique
        for unique in rules_of(table).uniques
        if SERIAL in columns or SERIAL not in unique.columns
    ]


class FeedMaker(ValueMaker):
    def _some_tables(self) -> int:
        count = self.dice.weighted({1: 45, 2: 40, 3: 12, 4: 3})
        self.spare_tables = max(0, self.spare_tables - count)
        return count

    def _relative(self, table: Table) -> Table:
        """Often the table itself, or one with the same layout."""
        return self.dice.choices(
            self.schema.tables,
            [1 + 4 * (other.layout == table.layout) for other in self.schema.tables],
        )[0]

    def _any_source(self, table: Table) -> Source:
        kind = self.dice.weighted({"relative": 3, "join": 4, "query": 3})
        if kind == "relative":
            return self._table(self._relative(table))
        return (self._source if kind == "join" else self._subquery)(self._some_tables())

    def _columns(self, table: Table, needed: Key = ()) -> list[Column]:
        """Those that an INSERT gives values for."""
        dice, share = self.dice, self.dice.choice([0.4, 0.8, 1])
        keyed = [c for unique in rules_of(table).uniques for c in unique.columns]
        sure = {*needed, *required(table), *(c for c in keyed if c is not SERIAL)}
        likely = {key: 0.9 for key in keys_of(table.layout)}
        likely[SERIAL] = 0.15
        columns = [
            column
            for column in assignable(table)
            if column in sure or dice.chance(likely.get(column, share))
        ] or [ID]
        if dice.chance(0.5):
            dice.shuffle(columns)
        return columns

    def _feed(
        self,
        table: Table,
        columns: Key,
        distinct: Sequence[Key] = (),
        fresh_ids: bool = False,
        source: Source | None = None,
    ) -> Select:
        """Values for the columns.  No two rows agree on any key of `distinct`."""
        source = source or self._any_source(table)
        keyed = {column for key in distinct for column in key}
        values = {
            c: self._value(table, c, source.columns, c not in keyed) for c in columns
        }
        if source.is_table and distinct and all(ID in key for key in distinct):
            if self.dice.chance(0.8):
                values[ID] = Expr(sql(f"{source.aliases[0]}.id"), ID.type)
                distinct, keyed = (), set()
        if fresh_ids:
            values[ID] = self._fresh_id(values[ID])
        items = [_as_stored(c, v) if c in keyed else v for c, v in values.items()]
        where = self._where(self._conditions(source))
        body = sql("SELECT ", select_list(items), " FROM ", source.sql, where)
        select = Select(body, items, source.rows)
        for key in distinct:
            select = _one_for_each(select, columns, key)
        return select

    def _fresh_id(self, value: Expr) -> Expr:
        return Expr(fill(f"({{0}} + {self.fresh})", value.sql), value.type)

    def _new_rows(self, table: Table, columns: Key) -> Select:
        """Rows whose keys the table lacks, unless a duplicate is invited."""
        uniques = at_risk(table, columns)
        if not uniques or DUPLICATE in self.invited:
            return self._feed(table, columns)
        keys = [unique.columns for unique in uniques]
        if all(ID in key for key in keys) and self.dice.chance(0.6):
            return self._feed(table, columns, keys, fresh_ids=True)
        if any(unique.kind == NULLS_COLLIDE for unique in uniques):
            self.may_raise.add(DUPLICATE)
        select = self._feed(table, columns, keys)
        absent = " AND ".join(
            f"NOT EXISTS (SELECT FROM {table.name} x WHERE "
            + " AND ".join(f"x.{c.name} = f.c{columns.index(c)}" for c in key)
            + ")"
            for key in keys
        )
        return replace(
            select, sql=sql("SELECT * FROM (", select.sql, f") f WHERE {absent}")
        )

    def _match(self, table: Table, target: Source, is_single: bool) -> Match:
        """With `is_single`, a row of the target has one match at most."""
        if not is_single:
            source = self._any_source(table)
            # A MERGE may become a FULL JOIN, which needs an equality.
            needs_key = self.dice.chance(0.8) or self.version >= 17
            on, _ = join_condition(self.make, target, source, needs_key)
            return Match(source, on, {})
        source, keys = self._keyed_table(table) or self._keyed_query(table)
        alias = target.aliases[0]
        equalities = [sql(f"{alias}.{c.name} = ", e.sql) for c, e in keys.items()]
        return Match(source, sql(listed(equalities, " AND ").text), keys)

    def _keyed_table(self, table: Table) -> tuple[Source, dict[Column, Expr]] | None:
        other = self._relative(table)
        if self.dice.chance(0.55) or (other.rules and other.rules.written):
            return None
        source = self._table(other)
        named = dict(zip(other.columns, source.columns))
        keys = [ID, *(keys_of(table.layout) if self.dice.chance(0.5) else ())]
        return source, {key: named[key] for key in keys if key in named}

    def _keyed_query(self, table: Table) -> tuple[Source, dict[Column, Expr]]:
        choices: list[Key] = [[ID], list(dict.fromkeys(keys_of(table.layout))) or [ID]]
        choices += [unique.columns for unique in rules_of(table).uniques] * 2
        key = self.dice.choice(choices)
        # The two sides' now() differ, so it must not reach any other column.
        columns = [c for c in self._columns(table, key) if c is not STAMP] or [ID]
        select = self._feed(table, columns, [key])
        source = self._aliased(sql("(", select.sql, ")"), select)
        return source, {c: source.columns[columns.index(c)] for c in key}
