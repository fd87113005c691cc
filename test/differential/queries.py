"""Generates whole queries, each of which has exactly one right answer."""

import re
from dataclasses import dataclass, replace

from .datatypes import BOOL, INT8, SMALL, TEXT, TYPES, Type
from .dice import Dice
from .expressions import Expr, anything
from .joins import Source
from .schema import Schema
from .sources import FEW_ROWS, Select, select_list
from .sql import NOTHING, Sql, fill, listed, optional, sql
from .subqueries import SubqueryMaker
from .summaries import grouping, groups, total_order, windows

_SET_OPERATIONS = {
    "UNION ALL": 5,
    "UNION": 2,
    "INTERSECT": 1,
    "INTERSECT ALL": 1,
    "EXCEPT": 1,
    "EXCEPT ALL": 1,
}

# These fail on some values.  They go only where every row of the result, and no
# other, must be evaluated.
_RISKS = ["(10 / {0})", "({0} * 1000000000)", "({0} - 1)::digit::int4"]


@dataclass(frozen=True)
class Query:
    body: Sql
    views: Sql  # statements that create temporary views
    parameters: tuple[Type, ...]
    arguments: tuple[str, ...]  # one list for each EXECUTE

    def mentions(self, name: str) -> bool:
        text = f"{self.views.text} {self.body.text}"
        return re.search(rf"\b{name}\b", text) is not None


class _QueryMaker(SubqueryMaker):
    def query(self) -> Query:
        dice = self.dice
        tables = dice.weighted({1: 10, 2: 46, 3: 25, 4: 11, 5: 5, 6: 3})
        self.spare_tables -= tables
        body = self._select(tables, outermost=True).sql.or_else(*self.subqueries)
        if self.ctes:
            body = sql(optional("WITH ", listed(self.ctes), " "), body)
        if dice.chance(0.05):
            hint = dice.choice(["BROADCAST", "SHUFFLE_HASH", "MERGE"])
            body = sql(optional(f"/*+ {hint}({dice.choice(self.aliases)}) */ "), body)
        types = self.make.parameters
        arguments = tuple(
            ", ".join(t.cast(dice.choice([*t.values, "NULL"])) for t in types)
            for _ in range(2 if types else 0)
        )
        views = listed(self.views, "; ").or_else(NOTHING)
        return Query(body, views, tuple(types), arguments)

    def _items(self, source: Source, may_fail: bool) -> list[Expr]:
        dice, make, scope = self.dice, self.make, source.columns
        items = [make.value(scope) for _ in range(dice.randint(1, 4))]
        items.append(make.column(scope, lambda type_: type_ is SMALL))
        if dice.chance(0.06):
            items.append(make.constant(dice.choice(scope).type))
        if dice.chance(0.05):
            items += scope
        if source.aliases and dice.chance(0.06):
            template = dice.choice(["{}::text", "to_jsonb({})::text"])
            items.append(Expr(sql(template.format(dice.choice(source.aliases))), TEXT))
        if dice.chance(0.015):
            last = make.of_type(scope, SMALL).sql
            items.append(Expr(fill("generate_series(1, {0} % 3)", last), SMALL))
        if self.spare_tables and dice.chance(0.04):
            items.append(self._scalar(source))
        if self.spare_tables and dice.chance(0.03):
            items.append(Expr(self._quantified(source, False), BOOL))
        if may_fail and dice.chance(0.06):
            items.append(self._risk(source))
        return items

    def _risk(self, source: Source) -> Expr:
        if self.spare_tables and source.rows <= FEW_ROWS and self.dice.chance(0.5):
            inner, tail = self._inner(source, correlated=True)
            value = self.make.value(inner.columns)
            return Expr(sql("(SELECT ", value.sql, tail, ")"), value.type)
        operand = self.make.of_type(source.columns, SMALL)
        return Expr(fill(self.dice.choice(_RISKS), operand.sql), INT8)

    def _select(self, tables: int, outermost: bool = False) -> Select:
        limited = self.dice.chance(0.12)
        if tables > 1 and self.dice.chance(0.07):
            select = self._set_operation(tables, limited)
        else:
            select = self._simple_select(tables, limited, outermost and not limited)
        return self._top(select) if limited else select

    def _simple_select(self, tables: int, limited: bool, may_fail: bool) -> Select:
        dice, make = self.dice, self.make
        source = self._source(tables)
        scope, rows = source.columns, source.rows
        tail = sql(" FROM ", source.sql, self._where(source))
        shape = dice.weighted({"rows": 50, "groups": 36, "distinct": 7, "windows": 7})
        if shape == "distinct":
            items = [make.value(scope, groups) for _ in range(dice.randint(1, 3))]
            return self._distinct(Select(tail, items, rows), limited)
        if shape == "groups":
            items, clauses = grouping(make, scope)
            tail = sql(tail, clauses)
        elif shape == "windows":
            items = windows(make, scope)
        else:
            items = self._items(source, may_fail)
        if limited:
            items = [item.canonical() for item in items if item.type.groups]
            items = items or [make.constant(SMALL)]
        return Select(sql("SELECT ", select_list(items), tail), items, rows)

    def _distinct(self, rest: Select, limited: bool) -> Select:
        if limited or self.dice.chance(0.75):
            head = sql("SELECT ", optional("DISTINCT "), select_list(rest.items))
            return self._settle(replace(rest, sql=sql(head, rest.sql)))
        items = [item.canonical() for item in rest.items]
        order = total_order(self.dice, [f"c{i}" for i in range(len(items))])
        head = sql("SELECT DISTINCT ON (c0) ", select_list(items))
        return Select(sql(head, rest.sql, " ORDER BY ", order), items, rest.rows)

    def _set_operation(self, tables: int, limited: bool) -> Select:
        dice, make = self.dice, self.make
        word = dice.weighted(_SET_OPERATIONS)
        on_left = dice.randint(1, tables - 1)
        left, right = self._source(on_left), self._source(tables - on_left)
        compares = limited or word != "UNION ALL"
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
        arm = sql(
            "SELECT ", select_list(items), " FROM ", source.sql, self._where(source)
        )
        exact = all(i.type.groups and i.type.canonical == "{0}" for i in items)
        if exact and self.dice.chance(0.2):
            positions = ", ".join(str(i + 1) for i in range(len(items)))
            return sql(arm, optional(f" GROUP BY {positions}"))
        return arm

    def _settle(self, select: Select) -> Select:
        """Give one spelling to values that stand for all of their equals."""
        if all(item.type.canonical == "{0}" for item in select.items):
            return select
        inner = self._aliased(sql("(", select.sql, ")"), select)
        items = [column.canonical() for column in inner.columns]
        outer = sql("SELECT ", select_list(items), " FROM ", inner.sql)
        return Select(outer, items, select.rows)

    def _top(self, select: Select) -> Select:
        dice = self.dice
        names = [f"c{i}" for i in range(len(select.items))]
        dice.shuffle(names)
        limit = dice.choice(
            ["", " LIMIT 1", " LIMIT 5", " LIMIT 30", " LIMIT 4 OFFSET 3", " OFFSET 2"]
            + [" FETCH FIRST 3 ROWS WITH TIES", " LIMIT NULL", " LIMIT 0"]
        )
        if dice.chance(0.1):
            # Whichever rows tie, all of them are returned.  Their order is open.
            limit = " FETCH FIRST 4 ROWS WITH TIES"
            tied = sql("(", select.sql, f" ORDER BY {names[0]}{limit})")
            return replace(select, sql=tied.or_else(select.sql))
        if dice.chance(0.1):
            limit = f" LIMIT abs({self.make.constant(SMALL).sql.text})"
        clause = optional(" ORDER BY ", total_order(dice, names), optional(limit))
        return replace(select, sql=sql(select.sql, clause))


def draw_query(dice: Dice, schema: Schema) -> Query:
    return _QueryMaker(dice, schema).query()
