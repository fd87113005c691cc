"""Generates subqueries in expressions."""

from dataclasses import replace

from .datatypes import TEXT, Can
from .expressions import Expr
from .joins import Source
from .sources import FEW_ROWS, SourceMaker
from .sql import Sql, fill, listed, optional, sql
from .summaries import aggregate, groups


class SubqueryMaker(SourceMaker):
    def _inner(self, outer: Source, correlated: bool) -> tuple[Source, Sql]:
        """A subquery's tables, and its text from FROM on."""
        tables = self._take_tables(self.dice.choice([1, 1, 2]))
        if correlated:
            return self._correlated(outer, tables)[:2]
        inner = self._source(tables)
        where = optional(" WHERE ", self.make.condition(inner.columns))
        return inner, sql(" FROM ", inner.sql, where if self.dice.chance(0.5) else "")

    def _quantified(self, outer: Source, becomes_join: bool) -> Sql:
        dice, few = self.dice, outer.rows <= FEW_ROWS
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
        if dice.chance(0.15):
            tail = sql(tail, optional(" GROUP BY ", right, " HAVING count(*) < 4"))
        return sql("((", left, f") {operator} (SELECT ", right, tail, "))")

    def _scalar(self, outer: Source) -> Expr:
        dice = self.dice
        inner, tail = self._inner(outer, outer.rows <= FEW_ROWS and dice.chance(0.65))
        kind = dice.weighted({"aggregate": 12, "having": 2, "first": 4, "array": 1})
        if kind in ("first", "array"):
            value = self.make.value(inner.columns, groups).canonical()
            ordered = sql("(SELECT ", value.sql, tail, " ORDER BY 1")
            if kind == "first":
                return replace(value, sql=sql(ordered, " LIMIT 1)"))
            texts = fill("(SELECT to_jsonb({0})", value.sql)
            return Expr(sql("md5(ARRAY", texts, tail, " ORDER BY 1)::text)"), TEXT)
        value = aggregate(self.make, inner.columns)
        if kind == "having":
            tail = sql(tail, optional(f" HAVING count(*) {dice.choice('<=>')} 1"))
        elif dice.chance(0.3):
            around = outer.columns if outer.rows <= FEW_ROWS else ()
            derived = self.make.derive([value, *around], value)
            # Without its aggregate the subquery would have many rows, and no guard.
            value = derived if value.sql.text in derived.sql.text else value
        return replace(value, sql=sql("(SELECT ", value.sql, tail, ")"))

    def _predicate(self, outer: Source) -> Sql:
        dice, make = self.dice, self.make
        kind = dice.weighted({"join": 6, "either": 1.5, "scalar": 2.5})
        if kind == "scalar":
            value = self._scalar(outer)
            if value.type.can is Can.CARRY:
                return sql(value.sql, " IS NOT NULL")
            kin = [c for c in outer.columns if c.type.family == value.type.family]
            other = dice.choice(kin) if kin else make.constant(value.type)
            return sql(other.sql, f" {make.operator(value.type)} ", value.sql)
        test = self._quantified(outer, kind == "join")
        if kind == "either":
            return sql("(", listed([test, make.test(outer.columns)], " OR "), ")")
        return test
