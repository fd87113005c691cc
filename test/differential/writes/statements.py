"""Generates whole writes, each of which has exactly one right answer."""

from collections.abc import Callable

from ..catalog import Catalog
from ..dice import Dice
from ..joins import Source, join_condition
from ..queries import Query
from ..schema import Schema, Table
from ..sources import Select, select_list
from ..sql import NOTHING, Sql, listed, sql
from .changes import ChangeMaker
from .clauses import Statement
from .copies import CopyMaker
from .merges import MergeMaker
from .write import BAD_VALUE, CHECK, DUPLICATE, NOT_NULL, TWICE, Write

_INVITED = {NOT_NULL: 0.04, CHECK: 0.08, DUPLICATE: 0.06, TWICE: 0.08, BAD_VALUE: 0.1}

# The ids of the first rows are below this, and each statement doubles the bound.
_FIRST_FRESH_ID = 20_000


class _WriteMaker(MergeMaker, ChangeMaker, CopyMaker):
    def write(self, version: int, number: int, is_query: bool) -> Write:
        dice = self.dice
        self.version, self.fresh = version, _FIRST_FRESH_ID << number
        self.invited = {state for state, p in _INVITED.items() if dice.chance(p)}
        self.may_raise = set(self.invited)
        if self.invited & {NOT_NULL, BAD_VALUE}:
            self.may_raise.add(CHECK)  # of a domain, or for want of a partition
        self.spare_tables = 4
        tables = dice.some([table for table in self.schema.tables if table.rules], 2, 2)

        inputs: tuple[str, ...] = ()
        form = dice.weighted({"alone": 77, "COPY": 12, "writable CTE": 11})
        form = "writable CTE" if is_query else form
        if form == "COPY":
            body, inputs = self._copy(tables[0])
            query = Query(body, listed(self.views, "; "), (), ())
        elif form == "writable CTE":
            query = self._finished(
                self._with_write(tables[0], None if is_query else tables[1])
            )
        else:
            statement = self._statement(tables[0], may_merge=True)
            body = sql(statement.sql, self._returning(tables[0], statement))
            query, form = self._finished(body), statement.form
        is_second_written = f"INSERT INTO {tables[1].name} " in query.body.text
        return Write(
            query,
            form,
            tuple(table.name for table in tables[: 1 + is_second_written]),
            frozenset(self.kinds),
            tuple(sorted(self.may_raise)),
            self.serials,
            tuple(sorted(self.beyond_stock)),
            self.moves_on_conflict,
            inputs,
        )

    def _statement(self, table: Table, may_merge: bool) -> Statement:
        has_key = bool(table.rules and table.rules.uniques)
        makers: dict[Callable[[Table], Statement], float] = {
            self._insert_select: 22,
            self._insert_values: 8,
            self._upsert: 22 if has_key else 2,
            self._update: 24,
            self._delete: 12,
            self._merge: 18 * may_merge,
        }
        return self.dice.weighted(makers)(table)

    def _with_write(self, table: Table, second: Table | None) -> Sql:
        """The rest of the statement must see the table as it was before."""
        dice = self.dice
        self.kinds.add("cte")
        statement = self._statement(table, may_merge=self.version >= 17)
        if dice.chance(0.12):
            self.ctes.append(sql("w AS (", statement.sql, ")"))
            return self._select(self._some_tables()).sql
        items = self._returned(statement)
        body = sql(statement.sql, " RETURNING ", select_list(items))
        self.ctes.append(sql("w AS (", body, ")"))
        source = self._aliased(sql("w"), Select(body, items, len(table.rows) + 20))
        if dice.chance(0.4):
            source = self._joined(source, self._table(self._relative(table)))
        if second and dice.chance(0.4):
            insert = self._insert_select(second, source)
            return sql(insert.sql, self._returning(second, insert))
        if dice.chance(0.3):
            return sql("SELECT count(*) FROM ", source.sql)
        columns = select_list(dice.some(source.columns, 1, 5))
        # The CTE runs to its end even if none of its rows is read.
        limit = sql(" LIMIT 0") if dice.chance(0.1) else NOTHING
        return sql("SELECT ", columns, " FROM ", source.sql, limit)

    def _joined(self, left: Source, right: Source) -> Source:
        on, rows = join_condition(self.make, left, right)
        word = self.dice.choice([" JOIN ", " LEFT JOIN "])
        join = sql("(", left.sql, word, right.sql, " ON ", on, ")")
        return Source(join, left.columns + right.columns, max(rows, left.rows))


def draw_write(
    dice: Dice,
    schema: Schema,
    catalog: Catalog,
    version: int,
    number: int,
    is_query: bool,
) -> Write:
    """For a server of this major version, as statement `number` of its transaction.

    A query is a SELECT that writes in its WITH.
    """
    return _WriteMaker(dice, schema, catalog).write(version, number, is_query)
