"""Puts what can fail into subqueries, and behind WHERE and joins."""

from dataclasses import replace

from .datatypes import BOOL, SMALL
from .expressions import Expr
from .joins import Source
from .risks import Risk, always, guarded_test, guarded_value, risk_of
from .sql import NOTHING, Sql, fill, frozen, listed, optional, sql
from .subqueries import SubqueryMaker

# The stock plan asks the workers again for each of this many outer rows.
_MOST_OUTER_ROWS = 60


class GuardedMaker(SubqueryMaker):
    def _lookup(self) -> tuple[str, Sql, Sql]:
        """A table with its alias, an integer to look up in it, and one to return."""
        dice, alias = self.dice, self._alias()
        table = dice.choice(self.schema.tables).name
        key, value = (sql(f"{alias}.{dice.choice(['id', 'k'])}") for _ in range(2))
        return f"{table} {alias}", key, value

    def _key_risk(self, outer: Source) -> Risk:
        while (risk := self.make.risk(outer.columns)).estimated:
            pass
        return risk

    def _subquery_risk(self, outer: Source) -> Risk:
        dice, make = self.dice, self.make
        table, key, value = self._lookup()
        column = frozen(make.of_type(outer.columns, SMALL).sql)
        kinds = {"key": 5, "rows": 2, "inside": 2, "uncorrelated": 1}
        kind = (
            dice.weighted(kinds) if outer.rows <= _MOST_OUTER_ROWS else "uncorrelated"
        )
        if kind == "uncorrelated":
            failing = dice.choice([value, sql("max(", risk_of(dice, value).value, ")")])
            return Risk(always(column), sql("(SELECT ", failing, f" FROM {table})"))
        if kind == "key":
            risk = self._key_risk(outer)
            tail = sql(f" FROM {table} WHERE ", key, " = ", risk.value, ")")
            return replace(risk, value=sql("(SELECT max(", value, ")", tail))
        tail = sql(f" FROM {table} WHERE ", key, " = ", column, ")")
        if kind == "rows":
            several = sql("((SELECT count(*)", tail, " > 1)")
            return Risk(several, sql("(SELECT ", value, tail))
        # Only the rows with a bad key fail, and no outer row asks for those.
        inside = risk_of(dice, key)
        fails = sql(inside.fails.text.replace(key.text, column.text))
        return Risk(fails, sql("(SELECT min(", inside.value, ")", tail))

    def _guarded_condition(self, outer: Source) -> Sql:
        dice, make = self.dice, self.make
        if dice.chance(0.35):
            risk = self._subquery_risk(outer)
            return guarded_test(dice, risk.fails, make.test_of(risk, outer.columns))
        table, key, value = self._lookup()
        risk = self._key_risk(outer)
        tests = [
            "({0} IN (SELECT {1} FROM {3}))",
            "({0} NOT IN (SELECT {1} FROM {3} WHERE {2} < 3))",
        ]
        if outer.rows <= _MOST_OUTER_ROWS:
            tests += [
                "EXISTS (SELECT FROM {3} WHERE {1} = {0})",
                "(NOT EXISTS (SELECT FROM {3} WHERE {1} = {0} AND {2} > 1))",
            ]
        test = fill(dice.choice(tests), risk.value, key, value, sql(table))
        return guarded_test(dice, risk.fails, test)

    def _guarded_item(self, outer: Source) -> Expr:
        if self.dice.chance(0.3):
            # A query above may negate it, which would part an OR from its guard.
            return Expr(fill("({0} IS TRUE)", self._guarded_condition(outer)), BOOL)
        return Expr(guarded_value(self.dice, self._subquery_risk(outer)), SMALL)

    def _conditions(self, source: Source) -> list[Sql]:
        dice = self.dice
        count = dice.weighted({0: 62, 1: 33, 2: 5})
        conditions = [self.make.condition(source.columns) for _ in range(count)]
        while self.spare_tables and dice.chance(0.14):
            conditions.append(self._predicate(source))
        if dice.chance(0.04):
            conditions.append(self._guarded_condition(source))
        return conditions

    def _where(self, conditions: list[Sql]) -> Sql:
        if not conditions:
            return NOTHING
        return optional(" WHERE ", listed(conditions, " AND "))

    def _exposed(self, source: Source, may_fail: bool) -> tuple[Sql, list[Sql]]:
        """An unguarded value, and the conditions that keep the bad rows from it.

        With `may_fail` there may be no such condition, and then the answer is an error
        if a bad row gets through the joins.
        """
        dice, make, scope = self.dice, self.make, source.columns
        risk = make.risk(scope, own_guard=False)
        column = frozen(make.of_type(scope, SMALL).sql)
        if may_fail and source.rows <= _MOST_OUTER_ROWS and dice.chance(0.2):
            table, key, value = self._lookup()
            lookup = "(SELECT {0} FROM {1} WHERE {2} = {3})"
            return fill(lookup, value, sql(table), key, column), []
        shields = {
            "({0} IS NOT TRUE)": 2,
            # With a column of another table, only a join can drop the row.
            "({0} IS NOT TRUE OR NOT {1})": 4,
            "({0}::int4 IN (SELECT {2} - {2} FROM {3}))": 2,
            "(NOT {1})": 1.5,
            "": 4 * may_fail,
        }
        shield = dice.weighted(shields)
        self.wants_no_rows |= shield == "(NOT {1})"
        table, key, _ = self._lookup()
        condition = fill(shield, risk.fails, always(column), key, sql(table))
        return risk.value, [condition] if shield else []
