"""Generates what stands in FROM: tables, joins, subqueries, CTEs and views."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .catalog import Catalog
from .datatypes import SMALL, TYPES
from .dice import Dice
from .expressions import Expr, Expressions
from .joins import Source, join_condition, room_for
from .layouts import Leaf, Managed, keys_of
from .schema import ID, Schema, Table
from .sql import NOTHING, Sql, fill, frozen, listed, sql
from .summaries import aggregate, groups

MAX_TABLES = 6

# The stock plan asks the workers again for each outer row of a correlated subplan.
FEW_ROWS = 30

_LATERAL_CUTS = ["LIMIT 1", "LIMIT 3", "OFFSET 1 LIMIT 2", "FETCH FIRST ROW WITH TIES"]

_STRENGTHS = ["UPDATE", "NO KEY UPDATE", "SHARE", "KEY SHARE"]
LOCKS = f"FOR ({'|'.join(_STRENGTHS)})"

_JOINS = {"JOIN": 46, "LEFT JOIN": 26, "RIGHT JOIN": 9, "FULL JOIN": 15}


@dataclass(frozen=True)
class Select:
    """A query whose columns are c0, c1 and so on."""

    sql: Sql
    items: Sequence[Expr]
    rows: float
    in_order: tuple[str, ...] = ()  # the columns whose sequence is determined


def select_list(items: Sequence[Expr]) -> Sql:
    return listed(sql(item.sql, f" AS c{i}") for i, item in enumerate(items))


class SourceMaker(ABC):
    """Holds what the levels of one statement share."""

    def __init__(self, dice: Dice, schema: Schema, catalog: Catalog) -> None:
        self.dice = dice
        self.schema = schema
        self.make = Expressions(dice, schema, catalog)
        self.wants_no_rows = False  # it is about an input that is empty
        self.spare_tables = MAX_TABLES
        self.aliases: list[str] = []
        self.ctes: list[Sql] = []
        self.views: list[Sql] = []
        self.named: list[tuple[str, Select]] = []
        self.subqueries: list[Sql] = []

    @abstractmethod
    def _select(self, tables: int) -> Select:
        """A query over this many tables."""

    @abstractmethod
    def _predicate(self, outer: Source) -> Sql:
        """A condition that holds a subquery."""

    def _take_tables(self, most: int) -> int:
        count = min(self.spare_tables, self.dice.randint(1, most))
        self.spare_tables -= count
        return count

    def _alias(self) -> str:
        self.aliases.append(f"a{len(self.aliases)}")
        return self.aliases[-1]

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
                stored=True,
            )
            for column in table.columns
        )
        return Source(sql(f"{table.name} {alias}"), columns, rows, (alias,), True)

    def _physical(self, table: Table) -> Source:
        """A table that is sampled, locked, or searched by its rows' places."""
        dice, source, layout = self.dice, self._table(table), table.layout
        name, alias = table.name, self.aliases[-1]
        is_lone = isinstance(layout, Leaf) and layout.worker is not None
        forms = []
        if not is_lone:  # PostgreSQL's parser refuses to sample a foreign table
            # Only these two shares leave nothing to chance.
            method, share = dice.choice(["SYSTEM", "BERNOULLI"]), dice.choice([0, 100])
            seed = dice.choice(["", " REPEATABLE (1)"])
            forms.append(f"{name} {alias} TABLESAMPLE {method} ({share}){seed}")
        if table.rules is None:  # it is open whether a lock sees a row that is written
            lock = dice.choice(_STRENGTHS) + dice.choice(
                ["", " NOWAIT", " SKIP LOCKED"]
            )
            forms.append(f"(SELECT * FROM {name} FOR {lock}) {alias}")
        if isinstance(layout, Leaf | Managed):  # partitions of one's own share ctids
            places = f"SELECT ctid FROM {name} WHERE id % 2 = 0"
            forms.append(f"(SELECT * FROM {name} WHERE ctid IN ({places})) {alias}")
        form = sql(dice.choice(forms)) if forms else source.sql
        return replace(source, sql=form.or_else(source.sql))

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
            inside = type(self)(dice, self.schema, self.make.catalog)
            inside.make.with_parameters = inside.make.generic_plan = False
            inside.spare_tables = 0
            select = inside._select(tables)
            name = f"view{dice.getrandbits(24)}"
            barrier = " WITH (security_barrier)" if dice.chance(0.2) else ""
            ctes = sql("WITH ", listed(inside.ctes), " ") if inside.ctes else NOTHING
            create = sql(f"CREATE TEMP VIEW {name}{barrier} AS ", ctes, select.sql)
            self.views += [*inside.views, create]
        self.named.append((name, select))
        return self._aliased(sql(name), select)

    def _recursion(self) -> Source:
        """A CTE that runs a join again for each of a few steps."""
        name = f"r{len(self.aliases)}"
        source = self._source(1 + self._take_tables(1))
        start, step = (self.make.of_type(source.columns, SMALL).sql for _ in range(2))
        body = fill(
            f"(WITH RECURSIVE {name} (c0) AS (VALUES (1), (3) UNION"
            f" SELECT ({{1}} + 1) % 6 FROM {name}, {{2}} WHERE {{0}} = {name}.c0)"
            f" TABLE {name})",
            start,
            step,
            source.sql,
        )
        return self._aliased(body, Select(body, [Expr(NOTHING, SMALL)], 6))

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
        if tables <= 3 and dice.chance(0.13):
            return (self._subquery if dice.chance(0.7) else self._cte_or_view)(tables)
        if tables > 1:
            return self._join(tables)
        if self.named and dice.chance(0.4):
            name, select = dice.choice(self.named)
            return self._aliased(sql(name), select)
        if dice.chance(0.025):
            return self._local_rows()
        if dice.chance(0.005):
            return self._recursion()
        table = dice.choice(self.schema.tables)
        return self._physical(table) if dice.chance(0.02) else self._table(table)

    def _join(self, tables: int) -> Source:
        dice = self.dice
        on_right = 1 if dice.chance(0.75) else dice.randint(1, tables - 1)
        left = self._source(tables - on_right)
        kind = dice.weighted(_JOINS)
        if left.rows <= FEW_ROWS and dice.chance(0.06):
            return self._lateral(left, on_right)
        if dice.chance(0.02):
            left = self._expanded(left)
        right = self._source(on_right)
        columns = left.columns + right.columns
        fits = left.rows * right.rows <= room_for(left, right)

        if fits and dice.chance(0.05):
            kind, on, rows = "CROSS JOIN", NOTHING, left.rows * right.rows
        elif left.is_table and right.is_table and dice.chance(0.12):
            name, alias = dice.choice(["id", "k"]) if fits else "id", self._alias()
            on, rows = sql(f" USING ({name}) AS {alias}"), max(left.rows, right.rows)
            columns += (Expr(sql(f"{alias}.{name}"), SMALL, favoured=True),)
        else:
            condition, rows = join_condition(self.make, left, right, "FULL" in kind)
            if self.spare_tables and "FULL" not in kind and dice.chance(0.025):
                sides = dice.choice([left, right, Source(NOTHING, columns, 4 * rows)])
                outer = Source(NOTHING, sides.columns, max(sides.rows, rows))
                condition = listed([condition, self._predicate(outer)], " AND ")
            on = sql(" ON ", condition)
        rows = max(rows, left.rows * ("LEFT" in kind or "FULL" in kind))
        rows = max(rows, right.rows * ("RIGHT" in kind or "FULL" in kind))
        word = sql(f" {kind} ").or_else(" JOIN ")
        join = sql("(", left.sql, word, right.sql, on, ")")
        aliases = left.aliases + right.aliases
        return Source(join.or_else(left.sql, right.sql), columns, rows, aliases)

    def _lateral(self, left: Source, tables: int) -> Source:
        inner, tail, rows = self._correlated(left, tables)
        items = [self.make.value(inner.columns + left.columns) for _ in range(2)]
        if self.dice.chance(0.4):
            items = [aggregate(self.make, inner.columns)]
        elif self.dice.chance(0.7):
            items, tail = self._reduced(inner, tail)
        select = Select(sql("(SELECT ", select_list(items), tail, ")"), items, rows)
        right = self._aliased(select.sql, select)
        kind = self.dice.choice([" JOIN", " LEFT JOIN"])
        on = self.make.test(right.columns) if self.dice.chance(0.2) else sql("true")
        join = sql("(", left.sql, kind, " LATERAL ", right.sql, " ON ", on, ")")
        columns = left.columns + right.columns
        return Source(join.or_else(left.sql), columns, max(rows, left.rows))

    def _reduced(self, inner: Source, tail: Sql) -> tuple[list[Expr], Sql]:
        """Its first rows in some order, or its groups."""
        dice = self.dice
        keys = [self.make.column(inner.columns, groups).canonical() for _ in range(2)]
        if dice.chance(0.25):
            items = [keys[0], aggregate(self.make, inner.columns)]
            return items, sql(tail, " GROUP BY 1")
        order = dice.choice(["1, 2", "2 DESC, 1", "1 NULLS FIRST, 2 DESC"])
        cut = dice.choice(_LATERAL_CUTS)
        return keys, frozen(sql(tail, f" ORDER BY {order} {cut}"))

    def _expanded(self, left: Source) -> Source:
        """Each row with the results of a set-returning function of it."""
        dice, alias = self.dice, self._alias()
        call = self.make.set_of(left.columns, in_from=True)
        columns = [Expr(sql(f"{alias}.c0"), call.type)]
        names = f" {alias} (c0)"
        if dice.chance(0.3):
            columns.append(Expr(sql(f"{alias}.c1"), TYPES["int8"]))
            names = f" WITH ORDINALITY {alias} (c0, c1)"
        on = self.make.test(columns) if dice.chance(0.3) else sql("true")
        kind = dice.choice([" JOIN ", " LEFT JOIN "])
        join = sql("(", left.sql, kind, call.sql, names, " ON ", on, ")")
        both = (*left.columns, *columns)
        return Source(join.or_else(left.sql), both, 2 * left.rows, left.aliases)

    def _correlated(self, outer: Source, tables: int) -> tuple[Source, Sql, float]:
        inner = self._source(tables)
        condition, rows = join_condition(self.make, outer, inner)
        if self.spare_tables and self.dice.chance(0.08):
            # This one may refer to both of the levels above it.
            both = Source(NOTHING, inner.columns + outer.columns, 4 * rows)
            condition = listed([condition, self._predicate(both)], " AND ")
        return inner, sql(" FROM ", inner.sql, " WHERE ", condition), rows
