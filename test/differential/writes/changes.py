"""Generates UPDATE and DELETE."""

from ..expressions import Scope
from ..joins import Source
from ..layouts import keys_of
from ..rules import SERIAL
from ..schema import ID, Table
from ..sql import NOTHING, Sql, listed, optional, sql
from .clauses import ClauseMaker, Rekeying, Statement
from .write import Serials


class ChangeMaker(ClauseMaker):
    def _own_conditions(self, table: Table, target: Source) -> list[Sql]:
        dice, conditions = self.dice, self._conditions(target)
        if table.rows and dice.chance(0.25):
            # As an application finds a row, which prunes all shards but one.
            row, alias = dice.choice(table.rows), target.aliases[0]
            for key in dict.fromkeys(keys_of(table.layout)) or [ID]:
                value = key.type.cast(row[key.name])
                conditions.append(sql(f"{alias}.{key.name} = {value}"))
        elif self.spare_tables and dice.chance(0.5):
            conditions.append(self._predicate(target))
        return conditions

    def _chosen_rows(
        self, table: Table, target: Source, word: str
    ) -> tuple[Sql, Scope, str]:
        """The clauses that choose the rows, the columns of their one match, a form."""
        if self.dice.chance(0.4):
            return self._where(self._own_conditions(table, target)), (), ""
        match = self._match(table, target, is_single=self.dice.chance(0.55))
        source = match.source
        rows = max(target.rows, source.rows)
        more = self._conditions(Source(NOTHING, target.columns + source.columns, rows))
        rest = optional(" AND ", listed(more, " AND ")) if more else NOTHING
        clauses = sql(f" {word} ", source.sql, " WHERE ", match.on, rest)
        return clauses, source.columns if match.keys else (), f" ... {word}"

    def _update(self, table: Table) -> Statement:
        target = self._target(table)
        clauses, others, form = self._chosen_rows(table, target, "FROM")
        may_have_several = bool(form) and not others
        assignments, moves = self._set(
            table, target, others, Rekeying.FRESH_OR_CONSTANT
        )
        self.kinds.add("move" if moves else "update")
        if moves:
            self.beyond_stock.add(table.name)
            form = " of a partition key"
        if SERIAL.name in assignments.text and may_have_several:
            # Each of a row's matches takes a value.
            self._serials_are(Serials.DISTINCT)
        body = sql("UPDATE ", target.sql, assignments, clauses)
        return Statement(body, f"UPDATE{form}", target, others)

    def _delete(self, table: Table) -> Statement:
        target = self._target(table)
        clauses, others, form = self._chosen_rows(table, target, "USING")
        self.kinds.add("delete")
        body = sql("DELETE FROM ", target.sql, clauses)
        return Statement(body, f"DELETE{form}", target, others)
