"""Generates what several kinds of write have: the target, SET and RETURNING."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from ..datatypes import SMALL, TEXT
from ..expressions import Expr, Scope
from ..joins import Source
from ..layouts import Column, keys_of
from ..rules import SERIAL, STAMP
from ..schema import ID, Table
from ..sources import select_list
from ..sql import NOTHING, Sql, fill, frozen, listed, optional, sql
from .feeds import FeedMaker
from .targets import MEMOS, rules_of
from .values import assignable, readable
from .write import DUPLICATE, Serials


class Rekeying(Enum):
    """How a statement may change unique keys.

    An index is checked row by row.  So if one row could take the key that another
    gives up, the order of the rows would decide whether the statement fails.
    """

    NONE = auto()
    FRESH = auto()  # each row gets an id that no row had
    # Or constants.  A row whose key another takes then keeps it, and they collide.
    FRESH_OR_CONSTANT = auto()


@dataclass(frozen=True)
class Statement:
    """A write, up to its RETURNING."""

    sql: Sql
    form: str
    target: Source
    others: Scope = ()  # the further columns that RETURNING can rely on


class ClauseMaker(FeedMaker):
    def _target(self, table: Table) -> Source:
        alias, rows = self._alias(), len(table.rows)
        columns = tuple(
            replace(column, distinct=rows)
            if column.sql.text.endswith(".id")
            else column
            for column in readable(table, alias)
        )
        return Source(sql(f"{table.name} AS {alias}"), columns, rows, (alias,))

    def _assigned(self, table: Table, rekeying: Rekeying) -> tuple[list[Column], bool]:
        """The columns to set, and whether the ids have to be fresh."""
        dice, keys = self.dice, list(keys_of(table.layout))
        uniques = rules_of(table).uniques
        keyed = {column for unique in uniques for column in unique.columns}
        free = [c for c in assignable(table) if c not in keyed and c not in keys]
        columns = dice.some(free, 1, 3)
        if dice.chance(0.7):
            return columns, False
        chosen = dice.choice(keys or [ID]) if dice.chance(0.8) else ID
        if chosen not in keyed:
            return list(dict.fromkeys([chosen, *columns])), False
        self.may_raise.add(DUPLICATE)
        may_be_fresh = all(ID in unique.columns for unique in uniques)
        if rekeying is Rekeying.FRESH_OR_CONSTANT:
            if not may_be_fresh or dice.chance(0.25):
                return [chosen, *columns], False
        if rekeying is Rekeying.NONE or not may_be_fresh:
            return columns, False
        return list(dict.fromkeys([chosen, ID, *columns])), True

    def _new_value(self, table: Table, column: Column, row: Source) -> Sql:
        dice = self.dice
        has_default = column.nullable or column.name in rules_of(table).defaults
        if column is SERIAL or (has_default and dice.chance(0.08)):
            self._note_errors(table, column)
            self._serials_are(Serials.AS_A_SET)
            return sql("DEFAULT")
        if column in MEMOS and row.columns and self.spare_tables and dice.chance(0.12):
            return self._scalar(row).sql
        # The first of that name is the column itself, which would change nothing.
        own = [e for e in row.columns if e.sql.text.endswith(f".{column.name}")][:1]
        scope = [e for e in row.columns if e not in own or dice.chance(0.1)]
        if own and column.type is SMALL and dice.chance(0.3):
            step = Expr(fill("({0} + 1)", own[0].sql), SMALL)
            return self._tamed(table, column, step).sql
        return self._value(table, column, scope).sql

    def _set(
        self, table: Table, target: Source, others: Scope, rekeying: Rekeying
    ) -> tuple[Sql, bool]:
        """The clause, and whether it assigns to a partition key."""
        columns, has_fresh_ids = self._assigned(table, rekeying)
        keyed = {c for unique in rules_of(table).uniques for c in unique.columns}
        row = replace(target, columns=(*target.columns, *others))
        fixed, free = [], []
        for column in columns:
            if column is ID and has_fresh_ids:
                self._note_errors(table, column)
                fixed.append(sql(f"id = {target.aliases[0]}.id + {self.fresh}"))
            elif column in keyed and not has_fresh_ids:
                value = self._new_value(table, column, replace(row, columns=()))
                free.append((column.name, value))
            else:
                free.append((column.name, self._new_value(table, column, row)))
        moves = not set(columns).isdisjoint(keys_of(table.layout))
        clause = self._assignments(free)
        return sql(" SET ", *(sql(each, ", ") for each in fixed), clause), moves

    def _assignments(self, pairs: Sequence[tuple[str, Sql]]) -> Sql:
        singly = listed(sql(f"{name} = ", value) for name, value in pairs)
        if len(pairs) == 1 or self.dice.chance(0.85):
            return singly
        names = ", ".join(name for name, _ in pairs)
        values = frozen(listed(value for _, value in pairs))
        as_query = "DEFAULT" not in values.text and self.dice.chance(0.5)
        return sql(f"({names}) = (", "SELECT " * as_query, values, ")").or_else(singly)

    def _returned(self, statement: Statement) -> list[Expr]:
        """Values that are determined, whichever row got which serial value."""
        dice, make, target = self.dice, self.make, statement.target
        scope = [*target.columns, *statement.others]
        items = [*dice.some(scope, 1, 4), make.of_type(scope, SMALL)]
        if dice.chance(0.4):
            items.append(make.value(scope))
        if self.spare_tables and dice.chance(0.05):
            items.append(self._scalar(target))
        if statement.form == "MERGE" and dice.chance(0.6):
            items.append(Expr(sql("merge_action()"), TEXT))
        if self.version >= 18 and dice.chance(0.3):
            name = dice.choice(["old", "new"])
            items += [Expr(sql(f"{name}.{c.name}"), c.type) for c in (ID, MEMOS[0])]
        return items

    def _returning(self, table: Table, statement: Statement) -> Sql:
        dice, alias = self.dice, statement.target.aliases[0]
        if dice.chance(0.55) or (statement.form == "MERGE" and self.version < 17):
            return NOTHING
        if dice.chance(0.3):
            return optional(f" RETURNING {alias}.*")
        # The comparison knows these two by their names.
        masked = [c for c in (SERIAL, STAMP) if c in table.columns and dice.chance(0.7)]
        names = [optional(f", {alias}.{column.name}") for column in masked]
        return optional(" RETURNING ", select_list(self._returned(statement)), *names)
