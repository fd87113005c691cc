"""Generates INSERT, with and without ON CONFLICT."""

from collections.abc import Mapping
from dataclasses import replace

from ..expressions import Expr
from ..joins import Source
from ..layouts import Column, Leaf, Managed
from ..rules import GENERATED, INDEX, SERIAL, STAMP, Unique
from ..schema import ID, K, Table
from ..sources import Select
from ..sql import NOTHING, Sql, fill, frozen, is_ordered, listed, optional, sql
from .clauses import ClauseMaker, Rekeying, Statement
from .feeds import Key, at_risk, in_total_order
from .targets import MEMOS, rules_of
from .values import assignable, readable, required
from .write import CHECK, DUPLICATE, TWICE, Serials


class InsertMaker(ClauseMaker):
    def _column_list(self, table: Table, columns: Key) -> str:
        names = f" ({', '.join(column.name for column in columns)})"
        if tuple(columns) == table.columns and self.dice.chance(0.7):
            names = ""
        overrides = SERIAL in columns and rules_of(table).identity == "ALWAYS"
        return names + " OVERRIDING SYSTEM VALUE" * overrides

    def _head(self, table: Table, target: Source, columns: Key) -> Sql:
        return sql("INSERT INTO ", target.sql, self._column_list(table, columns), " ")

    def _row(self, table: Table, columns: Key, given: Mapping[Column, Expr]) -> Sql:
        """One row of VALUES."""
        dice, rules, values = self.dice, rules_of(table), []
        for column in columns:
            if column in given:
                values.append(self._tamed(table, column, given[column]).sql)
            elif column not in required(table) and dice.chance(0.1):
                self._note_errors(table, column)
                values.append(sql("DEFAULT"))
            elif column in MEMOS and self.spare_tables and dice.chance(0.03):
                _, tail = self._inner(Source(NOTHING, (), 1), correlated=False)
                values.append(sql("(SELECT count(*)", tail, ")"))
            else:
                values.append(self._value(table, column, ()).sql)
        if rules.uniques:
            self.may_raise.add(DUPLICATE)
        return sql("(", *(sql(", " * bool(i), v) for i, v in enumerate(values)), ")")

    def _values(self, table: Table, columns: Key, repeats: float) -> tuple[Sql, str]:
        """A share of the rows have the keys of a row that the table had at first."""
        count = self.dice.weighted({1: 4, 2: 1.5, 4: 1.5, 9: 1, 10: 3, 24: 2})
        keyed = [c for unique in rules_of(table).uniques for c in unique.columns]
        rows = []
        for number in range(count):
            given = {ID: Expr(sql(str(self.fresh + number)), ID.type)}
            if table.rows and self.dice.chance(repeats):
                row = self.dice.choice(table.rows)
                given = {c: Expr(sql(c.type.cast(row[c.name])), c.type) for c in keyed}
            rows.append(self._row(table, columns, given))
        what = "one row" if count == 1 else "2 to 9 rows" if count < 10 else "10+ rows"
        return sql("VALUES ", listed(rows)), what

    def _insert_values(self, table: Table) -> Statement:
        target = self._target(table)
        self.kinds.add("insert")
        if self.dice.chance(0.05) and not required(table):
            self.may_raise |= {DUPLICATE, CHECK}
            body = sql("INSERT INTO ", target.sql, " DEFAULT VALUES")
            return Statement(body, "INSERT of one row", target)
        columns = self._columns(table)
        rows, what = self._values(table, columns, 0.5 * (DUPLICATE in self.invited))
        body = sql(self._head(table, target, columns), rows)
        return Statement(body, f"INSERT of {what}", target)

    def _places(self, table: Table, select: Select) -> list[Column] | None:
        """A column for each of the query's, if the table has such ones."""
        free = [c for c in assignable(table) if c.nullable and c is not STAMP]
        columns = []
        for item in select.items:
            same = [column for column in free if column.type is item.type]
            fitting = same or [c for c in free if self._converts(item.type, c.type)]
            if not fitting:
                return None
            columns.append(self.dice.choice(fitting))
            free.remove(columns[-1])
        return None if required(table) else columns

    def _whole_query(self, table: Table) -> tuple[Key, Sql]:
        """Any query, all of whose values are computed, so that it may also fail."""
        select = self._select(self._some_tables(), outermost=True)
        if columns := self._places(table, select):
            for column in columns:
                self._note_errors(table, column)
            if K in columns and rules_of(table).checks_k:
                self.may_raise.add(CHECK)
            is_total = len(select.in_order) == len(select.items)
            if SERIAL in table.columns and is_total and is_ordered(select.sql.text):
                return columns, frozen(select.sql)
            self._serials_are(Serials.AS_A_SET)
            return columns, select.sql

        self._serials_are(Serials.AS_A_SET)
        source = self._aliased(sql("(", select.sql, ")"), select)
        columns = [c for c in self._columns(table) if c not in (MEMOS[0], SERIAL)]
        texts = [fill("coalesce({0}::text, '-')", e.sql) for e in source.columns]
        values = [self._value(table, c, source.columns).sql for c in columns]
        items = sql(*(sql(v, ", ") for v in values), frozen(listed(texts, " || ")))
        return [*columns, MEMOS[0]], sql("SELECT ", items, " FROM ", source.sql)

    def _insert_select(self, table: Table, source: Source | None = None) -> Statement:
        dice, target = self.dice, self._target(table)
        self.kinds.add("insert")
        columns: Key = self._columns(table)
        may_repeat = not at_risk(table, ()) or DUPLICATE in self.invited
        if source:
            keys = [unique.columns for unique in at_risk(table, columns)]
            fresh_ids = bool(keys) and all(ID in key for key in keys)
            query = self._feed(table, columns, keys, fresh_ids, source).sql
            self.may_raise.add(DUPLICATE)
            self._serials_are(Serials.AS_A_SET)
        elif may_repeat and dice.chance(0.6):
            columns, query = self._whole_query(table)
        elif SERIAL in table.columns and dice.chance(0.25):
            query = in_total_order(self._new_rows(table, columns)).sql
        else:
            query = self._new_rows(table, columns).sql
            self._serials_are(Serials.AS_A_SET)
        body = sql(self._head(table, target, columns), query)
        return Statement(body, "INSERT ... SELECT", target)

    def _arbiter(self, table: Table, unique: Unique) -> str:
        # The constraints of hand-made shards are unknown to the coordinator's parser.
        layout = table.layout
        is_local = isinstance(layout, Leaf) and layout.worker is None
        if unique.kind != INDEX and (is_local or isinstance(layout, Managed)):
            if self.dice.chance(0.3):
                name = rules_of(table).constraint_name(table.name, unique)
                return f" ON CONSTRAINT {name}"
        columns = self.dice.sample(unique.columns, len(unique.columns))
        return f" ({', '.join(column.name for column in columns)})"

    def _do_update(self, table: Table, target: Source, keys_repeat: bool) -> Sql:
        """If keys repeat in an open order, each repetition has to be an error."""
        dice, excluded = self.dice, readable(table, "excluded")
        has_one_key = len(rules_of(table).uniques) == 1
        if has_one_key and dice.chance(0.15):
            names = [c.name for c in table.columns if c not in (SERIAL, GENERATED)]
            clause = sql(" SET ", listed(f"{n} = excluded.{n}" for n in names))
        else:
            may_rekey = has_one_key and not keys_repeat and dice.chance(0.4)
            rekeying = Rekeying.FRESH if may_rekey else Rekeying.NONE
            clause, moves = self._set(table, target, excluded, rekeying)
            self.moves_on_conflict |= moves
        if keys_repeat or dice.chance(0.6):
            return sql(" DO UPDATE", clause)
        row = replace(target, columns=(*target.columns, *excluded))
        conditions = self._conditions(row) or [self.make.condition(row.columns)]
        return sql(
            " DO UPDATE", clause, optional(" WHERE ", listed(conditions, " AND "))
        )

    def _upsert(self, table: Table) -> Statement:
        dice, target, uniques = self.dice, self._target(table), rules_of(table).uniques
        self.kinds.add("upsert")
        updates = bool(uniques) and dice.chance(0.65)
        arbiters, named = list(uniques), ""
        if updates or (uniques and dice.chance(0.6)):
            arbiters = [dice.choice(uniques)]
            named = self._arbiter(table, arbiters[0])
            self.beyond_stock.add(table.name)
        if len(arbiters) < len(uniques):
            self.may_raise.add(DUPLICATE)
        keyed = [column for unique in arbiters for column in unique.columns]
        columns = self._columns(table, keyed if dice.chance(0.8) else ())
        keys = [u.columns for u in at_risk(table, columns) if u in arbiters]

        keys_repeat = False
        if dice.chance(0.3):
            rows, what = self._values(table, columns, repeats=0.6)
            self.may_raise.add(TWICE)
        else:
            source = self._table(table) if dice.chance(0.3) else None
            is_sorted = dice.chance(0.12)
            keys_repeat = updates and TWICE in self.invited
            if keys_repeat or (is_sorted and not updates):
                keys = []
            select = self._feed(table, columns, keys, source=source)
            select = in_total_order(select) if is_sorted else select
            rows, what = select.sql, "a query"
            if not is_sorted:
                self._serials_are(Serials.DISTINCT)
        action = sql(" DO NOTHING")
        if updates:
            action = self._do_update(table, target, keys_repeat)
            if SERIAL.name in action.text:
                self._serials_are(Serials.DISTINCT)
        head = self._head(table, target, columns)
        body = sql(head, rows, f" ON CONFLICT{named}", action)
        return Statement(body, f"upsert of {what}", target)
