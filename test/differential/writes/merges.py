"""Generates MERGE, with the clauses that the server's version has."""

from dataclasses import replace

from ..expressions import Scope
from ..joins import Source
from ..rules import NULLS_COLLIDE
from ..schema import ID, Table
from ..sql import NOTHING, Sql, frozen, listed, sql
from .clauses import Rekeying, Statement
from .feeds import Match
from .inserts import InsertMaker
from .targets import rules_of
from .write import DUPLICATE, TWICE, Serials

_MATCHED, _NO_TARGET, _NO_SOURCE = "MATCHED", "NOT MATCHED", "NOT MATCHED BY SOURCE"


def _inserts_new_keys(table: Table, match: Match) -> bool:
    """Whether a row without a match differs from the table's in every unique key."""
    return all(
        match.keys and match.keys.keys() <= set(u.columns) and u.kind != NULLS_COLLIDE
        for u in rules_of(table).uniques
    )


class MergeMaker(InsertMaker):
    def _merge_insert(self, table: Table, match: Match, fresh_ids: bool) -> Sql:
        scope, columns = match.source.columns, self._columns(table, list(match.keys))
        values = {
            column: self._tamed(table, column, match.keys[column])
            if column in match.keys
            else self._value(table, column, scope)
            for column in columns
        }
        if fresh_ids:
            values[ID] = self._fresh_id(values[ID])
        row = frozen(listed(value.sql for value in values.values()))
        return sql("INSERT", self._column_list(table, columns), " VALUES (", row, ")")

    def _when(self, when: str, row: Source, is_last: bool) -> Sql:
        """Only the last clause of a kind can do without a condition."""
        if when == _NO_TARGET and self.version >= 17 and self.dice.chance(0.3):
            when += " BY TARGET"
        if is_last and self.dice.chance(0.7):
            return sql(f"WHEN {when} THEN ")
        if self.spare_tables and self.dice.chance(0.1):
            return sql(f"WHEN {when} AND ", self._predicate(row), " THEN ")
        return sql(f"WHEN {when} AND ", self.make.condition(row.columns), " THEN ")

    def _merge(self, table: Table) -> Statement:
        dice, target, uniques = self.dice, self._target(table), rules_of(table).uniques
        match = self._match(table, target, is_single=dice.chance(0.85))
        source = match.source
        kinds = [_MATCHED] * dice.weighted({0: 1, 1: 6, 2: 3, 3: 1})
        kinds += [_NO_TARGET] * dice.weighted({0: 3 * bool(kinds), 1: 6, 2: 1})
        if self.version >= 17:
            kinds += [_NO_SOURCE] * dice.weighted({0: 6, 1: 3, 2: 1})
        dice.shuffle(kinds)

        is_safe = _NO_TARGET not in kinds or _inserts_new_keys(table, match)
        fresh_ids = not is_safe and all(ID in unique.columns for unique in uniques)
        # Otherwise an inserted row may have the key that another clause frees.
        may_free_keys = is_safe or fresh_ids
        rekeying = Rekeying.FRESH if may_free_keys else Rekeying.NONE
        self.may_raise |= {DUPLICATE} if not is_safe else set()
        self.may_raise |= {TWICE} if not match.keys else set()
        self._serials_are(Serials.AS_A_SET)
        self.kinds.add("merge")
        self.beyond_stock.add(table.name)

        clauses = []
        for number, kind in enumerate(kinds):
            others: Scope = source.columns if kind == _MATCHED else ()
            row = replace(target, columns=(*target.columns, *others))
            if dice.chance(0.1):
                action = sql("DO NOTHING")
            elif kind == _NO_TARGET:
                action = self._merge_insert(table, match, fresh_ids)
            elif may_free_keys and dice.chance(0.3):
                action = sql("DELETE")
            else:
                action = sql("UPDATE", self._set(table, target, others, rekeying)[0])
            if kind == _NO_TARGET:
                row = Source(NOTHING, source.columns, source.rows)
            when = self._when(kind, row, is_last=kind not in kinds[number + 1 :])
            clauses.append(sql(when, action))
        using = sql(" USING ", source.sql, " ON ", match.on, " ")
        body = sql("MERGE INTO ", target.sql, using, listed(clauses, " "))
        return Statement(body, "MERGE", target, source.columns)
