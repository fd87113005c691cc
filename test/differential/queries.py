"""Generates whole queries, each of which has exactly one right answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .datatypes import BOOL, INT8, SMALL, TEXT, Can, Type
from .dice import Dice
from .expressions import Expr, Expressions, anything
from .joins import Source, join_condition, room_for
from .layouts import keys_of
from .schema import ID, Schema, Table
from .sql import NOTHING, Sql, fill, listed, optional, sql
from .summaries import aggregate, grouping, groups, total_order, windows

MAX_TABLES = 6

# The stock plan asks the workers again for each outer row of a correlated subplan.
_FEW_ROWS = 30

_JOINS = {"JOIN": 46, "LEFT JOIN": 26, "RIGHT JOIN": 9, "FULL JOIN": 15}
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


@dataclass(frozen=True)
class Select:
    """A query whose columns are c0, c1 and so on."""

    sql: Sql
    items: Sequence[Expr]
    rows: float


def _select_list(items: Sequence[Expr]) -> Sql:
    return listed(sql(item.sql, f" AS c{i}") for i, item in enumerate(items))


class _QueryMaker:
    def __init__(self, dice: Dice, schema: Schema) -> None:
        self.dice = dice
        self.schema = schema
        self.make = Expressions(dice, with_parameters=dice.chance(0.15))
        self.spare_tables = MAX_TABLES
        self.aliases: list[str] = []
        self.ctes: list[Sql] = []
        self.views: list[Sql] = []
        self.named: list[tuple[str, Select]] = []
        self.subqueries: list[Sql] = []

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

    def _take_tables(self, most: int) -> int:
        count = min(self.spare_tables, self.dice.randint(1, most))
        self.spare_tables -= count
        return count

    def _alias(self) -> str:
        self.aliases.append(f"a{len(self.aliases)}")
        return self.aliases[-1]

    # FROM

    def _table(self, table: Table) -> Source:
        alias, rows = self._alias(), len(table.rows)
        favoured = {*keys_of(table.layout), *table.indexes}
        columns = tuple(
            Expr(
                sql(f"{alias}.{column.name}"),
                column.type,
                rows
                if column is ID
                else 4 + bool(column.type.series) * min(rows / 9, 99),
                column in favoured,
            )
            for column in table.columns
        )
        return Source(sql(f"{table.name} {alias}"), columns, rows, alias)

    def _aliased(self, relation: Sql, select: Select) -> Source:
        alias = self._alias()
        columns = tuple(
            Expr(sql(f"{alias}.c{i}"), item.type, item.distinct)
            for i, item in enumerate(select.items)
        )
        return Source(sql(relation, f" {alias}"), columns, select.rows)

    def _subquery(self, tables: int) -> Source:
        select = self._select(tables)
        self.subqueries.append(select.sql)
        return self._aliased(sql("(", select.sql, ")"), select)

    def _cte_or_view(self, tables: int) -> Source:
        dice = self.dice
        if dice.chance(0.6):
            select = self._select(tables)
            name = f"n{len(self.named)}"
            how = dice.choice(["", "MATERIALIZED ", "NOT MATERIALIZED "])
            self.ctes.append(sql(f"{name} AS {how}(", select.sql, ")"))
        else:
            # A view can see neither the statement's parameters nor its CTEs.
            inside = _QueryMaker(dice, self.schema)
            inside.make.with_parameters, inside.spare_tables = False, 0
            select = inside._select(tables)
            name = f"view{dice.getrandbits(24)}"
            barrier = " WITH (security_barrier)" if dice.chance(0.2) else ""
            ctes = sql("WITH ", listed(inside.ctes), " ") if inside.ctes else NOTHING
            create = sql(f"CREATE TEMP VIEW {name}{barrier} AS ", ctes, select.sql)
            self.views += [*inside.views, create]
        self.named.append((name, select))
        return self._aliased(sql(name), select)

    def _local_rows(self) -> Source:
        if self.dice.chance(0.4):
            series = sql("(SELECT generate_series(0, 6) AS c0)")
            return self._aliased(series, Select(series, [Expr(NOTHING, SMALL)], 7))
        columns = self.dice.choice(self.schema.tables).columns
        types = [SMALL, self.dice.choice(columns).type]
        rows = [[self.make.constant(type_) for type_ in types] for _ in range(4)]
        values = listed(fill("({0}, {1})", a.sql, b.sql) for a, b in rows)
        relation = sql("(SELECT * FROM (VALUES ", values, ") v (c0, c1))")
        return self._aliased(relation, Select(relation, rows[0], 4))

    def _source(self, tables: int) -> Source:
        dice = self.dice
        if tables <= 3 and dice.chance(0.09):
            return (self._subquery if dice.chance(0.6) else self._cte_or_view)(tables)
        if tables > 1:
            return self._join(tables)
        if self.named and dice.chance(0.4):
            name, select = dice.choice(self.named)
            return self._aliased(sql(name), select)
        if dice.chance(0.025):
            return self._local_rows()
        return self._table(dice.choice(self.schema.tables))

    def _join(self, tables: int) -> Source:
        dice = self.dice
        on_right = 1 if dice.chance(0.75) else dice.randint(1, tables - 1)
        left = self._source(tables - on_right)
        kind = dice.weighted(_JOINS)
        if left.rows <= _FEW_ROWS and dice.chance(0.02):
            return self._lateral(left, on_right)
        right = self._source(on_right)
        columns = left.columns + right.columns
        fits = left.rows * right.rows <= room_for(left, right)

        if fits and dice.chance(0.05):
            kind, on, rows = "CROSS JOIN", NOTHING, left.rows * right.rows
        elif left.alias and right.alias and dice.chance(0.12):
            name, alias = dice.choice(["id", "k"]) if fits else "id", self._alias()
            on, rows = sql(f" USING ({name}) AS {alias}"), max(left.rows, right.rows)
            columns += (Expr(sql(f"{alias}.{name}"), SMALL, favoured=True),)
        else:
            condition, rows = join_condition(self.make, left, right, "FULL" in kind)
            on = sql(" ON ", condition)
        rows = max(rows, left.rows * ("LEFT" in kind or "FULL" in kind))
        rows = max(rows, right.rows * ("RIGHT" in kind or "FULL" in kind))
        word = sql(f" {kind} ").or_else(" JOIN ")
        join = sql("(", left.sql, word, right.sql, on, ")")
        return Source(join.or_else(left.sql, right.sql), columns, rows)

    def _lateral(self, left: Source, tables: int) -> Source:
        inner, tail, rows = self._correlated(left, tables)
        items = [self.make.value(inner.columns + left.columns) for _ in range(2)]
        if self.dice.chance(0.4):
            items = [aggregate(self.make, inner.columns)]
        select = Select(sql("(SELECT ", _select_list(items), tail, ")"), items, rows)
        right = self._aliased(select.sql, select)
        kind = self.dice.choice([" JOIN", " LEFT JOIN"])
        join = sql("(", left.sql, kind, " LATERAL ", right.sql, " ON true)")
        columns = left.columns + right.columns
        return Source(join.or_else(left.sql), columns, max(rows, left.rows))

    # Subqueries in expressions

    def _correlated(self, outer: Source, tables: int) -> tuple[Source, Sql, float]:
        inner = self._source(tables)
        condition, rows = join_condition(self.make, outer, inner)
        return inner, sql(" FROM ", inner.sql, " WHERE ", condition), rows

    def _inner(self, outer: Source, correlated: bool) -> tuple[Source, Sql]:
        """A subquery's tables, and its text from FROM on."""
        tables = self._take_tables(self.dice.choice([1, 1, 2]))
        if correlated:
            return self._correlated(outer, tables)[:2]
        inner = self._source(tables)
        where = optional(" WHERE ", self.make.condition(inner.columns))
        return inner, sql(" FROM ", inner.sql, where if self.dice.chance(0.5) else "")

    def _quantified(self, outer: Source, becomes_join: bool) -> Sql:
        dice, few = self.dice, outer.rows <= _FEW_ROWS
        if (becomes_join or few) and dice.chance(0.55):
            _, tail = self._inner(outer, correlated=True)
            return sql(dice.choice(["", "NOT "]), "EXISTS (SELECT 1", tail, ")")
        inner, tail = self._inner(outer, few and dice.chance(0.15))
        count = dice.weighted({1: 6, 2: 1})
        pairs = [
            self.make.pair(outer.columns, inner.columns, Can.SORT) for _ in range(count)
        ]
        operator = dice.weighted({"IN": 6, "NOT IN": 3, "< ANY": few, ">= ALL": few})
        left, right = (listed(pair[side].sql for pair in pairs) for side in (0, 1))
        return sql("((", left, f") {operator} (SELECT ", right, tail, "))")

    def _scalar(self, outer: Source) -> Expr:
        inner, tail = self._inner(
            outer, outer.rows <= _FEW_ROWS and self.dice.chance(0.6)
        )
        value = aggregate(self.make, inner.columns)
        return Expr(sql("(SELECT ", value.sql, tail, ")"), value.type)

    def _where(self, source: Source) -> Sql:
        dice, make = self.dice, self.make
        count = dice.weighted({0: 62, 1: 33, 2: 5})
        conditions = [make.condition(source.columns) for _ in range(count)]
        while self.spare_tables and dice.chance(0.16):
            kind = dice.weighted({"join": 7, "either": 1, "scalar": 2})
            if kind == "scalar":
                value = self._scalar(source)
                kin = [c for c in source.columns if c.type.family == value.type.family]
                other = dice.choice(kin) if kin else make.constant(value.type)
                test = sql(other.sql, f" {make.operator(value.type)} ", value.sql)
            else:
                test = self._quantified(source, kind == "join")
            if kind == "either":
                test = sql("(", listed([test, make.test(source.columns)], " OR "), ")")
            conditions.append(test)
        return (
            optional(" WHERE ", listed(conditions, " AND ")) if conditions else NOTHING
        )

    # SELECT

    def _items(self, source: Source, may_fail: bool) -> list[Expr]:
        dice, make, scope = self.dice, self.make, source.columns
        items = [make.value(scope) for _ in range(dice.randint(1, 4))]
        items.append(make.column(scope, lambda type_: type_ is SMALL))
        if dice.chance(0.06):
            items.append(make.constant(dice.choice(scope).type))
        if dice.chance(0.05):
            items += scope
        if source.alias and dice.chance(0.05):
            items.append(Expr(sql(f"{source.alias}::text"), TEXT))
        if self.spare_tables and dice.chance(0.04):
            items.append(self._scalar(source))
        if self.spare_tables and dice.chance(0.03):
            items.append(Expr(self._quantified(source, False), BOOL))
        if may_fail and dice.chance(0.06):
            items.append(self._risk(source))
        return items

    def _risk(self, source: Source) -> Expr:
        if self.spare_tables and source.rows <= _FEW_ROWS and self.dice.chance(0.5):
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
        return Select(sql("SELECT ", _select_list(items), tail), items, rows)

    def _distinct(self, rest: Select, limited: bool) -> Select:
        if limited or self.dice.chance(0.75):
            head = sql("SELECT ", optional("DISTINCT "), _select_list(rest.items))
            return self._settle(replace(rest, sql=sql(head, rest.sql)))
        items = [item.canonical() for item in rest.items]
        order = total_order(self.dice, [f"c{i}" for i in range(len(items))])
        head = sql("SELECT DISTINCT ON (c0) ", _select_list(items))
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
        arms = [
            sql("SELECT ", _select_list(chosen), " FROM ", side.sql, self._where(side))
            for chosen, side in ((items, left), (others, right))
        ]
        both = sql(arms[0], f" {word} ", arms[1]).or_else(*arms)
        select = Select(both, items, left.rows + right.rows)
        return self._settle(select) if compares else select

    def _settle(self, select: Select) -> Select:
        """Give one spelling to values that stand for all of their equals."""
        if all(item.type.canonical == "{0}" for item in select.items):
            return select
        inner = self._aliased(sql("(", select.sql, ")"), select)
        items = [column.canonical() for column in inner.columns]
        outer = sql("SELECT ", _select_list(items), " FROM ", inner.sql)
        return Select(outer, items, select.rows)

    def _top(self, select: Select) -> Select:
        dice = self.dice
        names = [f"c{i}" for i in range(len(select.items))]
        dice.shuffle(names)
        limit = dice.choice(
            ["", " LIMIT 1", " LIMIT 5", " LIMIT 30", " LIMIT 4 OFFSET 3", " OFFSET 2"]
            + [" FETCH FIRST 3 ROWS WITH TIES"]
        )
        clause = optional(" ORDER BY ", total_order(dice, names), optional(limit))
        return replace(select, sql=sql(select.sql, clause))


def draw_query(dice: Dice, schema: Schema) -> Query:
    return _QueryMaker(dice, schema).query()
