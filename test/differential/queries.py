"""Generates whole queries, each of which has exactly one right answer."""

import re
from dataclasses import dataclass

from .catalog import Catalog
from .datatypes import INT8, SMALL, TYPES, Type
from .dice import Dice
from .expressions import COUNT, Expr, anything
from .joins import Source
from .levels import LevelMaker
from .schema import Schema
from .sources import Select, select_list
from .sql import NOTHING, Sql, listed, optional, sql
from .summaries import catalog_aggregate, groups

_SET_OPERATIONS = {
    "UNION ALL": 5,
    "UNION": 2,
    "INTERSECT": 1,
    "INTERSECT ALL": 1,
    "EXCEPT": 1,
    "EXCEPT ALL": 1,
}


@dataclass(frozen=True)
class Query:
    body: Sql
    views: Sql  # statements that create temporary views
    parameters: tuple[Type, ...]
    arguments: tuple[str, ...]  # one list for each EXECUTE
    in_order: tuple[str, ...] = ()  # the columns whose sequence is determined
    generic_plan: bool = False
    wants_no_rows: bool = False  # it is about an input that is empty

    def mentions(self, name: str) -> bool:
        text = f"{self.views.text} {self.body.text}"
        return re.search(rf"\b{name}\b", text) is not None


class QueryMaker(LevelMaker):
    def query(self) -> Query:
        dice = self.dice
        tables = dice.weighted({1: 17, 2: 46, 3: 22, 4: 9, 5: 4, 6: 2})
        self.spare_tables -= tables
        if tables <= 2 and dice.chance(0.2):
            select = self._lone_aggregate(tables)
        else:
            select = self._select(tables, outermost=True)
        return self._finished(select.sql.or_else(*self.subqueries), select.in_order)

    def _with_ctes(self, body: Sql) -> Sql:
        if not self.ctes:
            return body
        return sql(optional("WITH ", listed(self.ctes), " "), body)

    def _finished(self, body: Sql, in_order: tuple[str, ...] = ()) -> Query:
        dice, body = self.dice, self._with_ctes(body)
        if dice.chance(0.05) and self.aliases:
            hint = dice.choice(["BROADCAST", "SHUFFLE_HASH", "MERGE"])
            body = sql(optional(f"/*+ {hint}({dice.choice(self.aliases)}) */ "), body)
        types = self.make.parameters
        arguments = tuple(
            ", ".join(map(self._argument, types)) for _ in range(2 if types else 0)
        )
        return Query(
            body,
            listed(self.views, "; ").or_else(NOTHING),
            tuple(types),
            arguments,
            in_order,
            self.make.generic_plan,
            self.wants_no_rows,
        )

    def _lone_aggregate(self, tables: int) -> Select:
        """A query with one of the catalog's aggregates, and little else.

        An aggregate is split, or runs in a batch node, only if all of its neighbours
        can too.  Among others, most aggregates would seldom get that far.
        """
        dice, make, source = self.dice, self.make, self._source(tables)
        keys = [make.column(source.columns, groups) for _ in range(dice.randint(0, 1))]
        items = [key.canonical() for key in keys]
        items.append(catalog_aggregate(make, source.columns))
        where = self._where(self._conditions(source) if dice.chance(0.3) else [])
        group_by = sql(" GROUP BY ", keys[0].sql) if keys else NOTHING
        body = sql("SELECT ", select_list(items), " FROM ", source.sql, where, group_by)
        return Select(body, items, source.rows)

    def _argument(self, type_: Type) -> str:
        null = type_ is not COUNT and self.dice.chance(0.08)
        return type_.cast("NULL" if null else self.dice.choice(type_.values))

    def _select(self, tables: int, outermost: bool = False) -> Select:
        dice = self.dice
        if tables == 1 or dice.chance(0.93):
            return self._level(tables, outermost)
        is_sorted = dice.chance(0.2)
        select = self._set_operation(tables, is_sorted)
        return self._by_outputs(select, dice.chance(0.7)) if is_sorted else select

    def _set_operation(self, tables: int, is_sorted: bool) -> Select:
        dice, make = self.dice, self.make
        word = dice.weighted(_SET_OPERATIONS)
        on_left = dice.randint(1, tables - 1)
        left, right = self._source(on_left), self._source(tables - on_left)
        compares = is_sorted or word != "UNION ALL"
        items = [make.column(left.columns, lambda type_: type_ is SMALL)]
        for _ in range(dice.randint(0, 2)):
            items.append(make.value(left.columns, groups if compares else anything))
        others = [make.of_type(right.columns, item.type) for item in items]
        if dice.chance(0.2):
            # The other arm's column is then cast to this one's type.
            wider = TYPES[dice.choice(["int8", "numeric(9,2)"])]
            others[0] = Expr(sql(others[0].sql, f"::{wider.sql}"), wider)
        arms = [self._arm(items, left), self._arm(others, right)]
        if others[0].type is not SMALL:
            items[0] = Expr(
                NOTHING, INT8 if others[0].type is INT8 else TYPES["numeric"]
            )
        both = sql(arms[0], f" {word} ", arms[1]).or_else(*arms)
        if dice.chance(0.15):
            row = sql("SELECT ", select_list([make.constant(i.type) for i in items]))
            both = sql(both, optional(" UNION ALL ", row))
        select = Select(both, items, left.rows + right.rows)
        return self._settle(select) if compares else select

    def _arm(self, items: list[Expr], source: Source) -> Sql:
        where = self._where(self._conditions(source))
        arm = sql("SELECT ", select_list(items), " FROM ", source.sql, where)
        exact = all(item.type.exact for item in items)
        if exact and self.dice.chance(0.2):
            positions = ", ".join(str(i + 1) for i in range(len(items)))
            return sql(arm, optional(f" GROUP BY {positions}"))
        return arm


def draw_query(dice: Dice, schema: Schema, catalog: Catalog) -> Query:
    return QueryMaker(dice, schema, catalog).query()
