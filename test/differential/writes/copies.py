"""Generates COPY FROM STDIN.  PostgreSQL's own COPY TO writes its input."""

from ..expressions import Expr
from ..rules import SERIAL, STAMP
from ..schema import ID, Table
from ..sql import NOTHING, Sql, optional, sql
from .feeds import FeedMaker, Key
from .values import assignable
from .write import BAD_VALUE, CHECK, DUPLICATE, NOT_NULL

# Options that both directions take, by the format.
_SHARED: dict[str, list[str]] = {
    "text": ["DELIMITER '|'", "NULL '~'", "ENCODING 'GB18030'"],
    "csv": ["DELIMITER ';'", "NULL '~'", "QUOTE '`'", "ESCAPE '^'", "ENCODING 'UTF8'"],
    "binary": [],
}


class CopyMaker(FeedMaker):
    def _good_rows(self, table: Table, columns: Key) -> str:
        select = self._new_rows(table, columns)
        casts = ", ".join(
            f"c{number}::{column.type.sql} AS {column.name}"
            for number, column in enumerate(columns)
        )
        return self._with_ctes(sql(f"SELECT {casts} FROM (", select.sql, ") s")).text

    def _bad_row(self, table: Table, columns: Key) -> str:
        values = {c.name: self._value(table, c, ()).sql.text for c in columns}
        flaw = self.dice.choice(["junk", "null", "extra", "missing"])
        if flaw == "extra":
            values["extra"] = "1"
        elif flaw == "missing" and len(values) > 1:
            values.popitem()
        else:
            values[ID.name] = "NULL" if flaw == "null" else "'junk'"
        self.may_raise |= {NOT_NULL, CHECK, DUPLICATE}
        return "SELECT " + ", ".join(f"{v} AS {name}" for name, v in values.items())

    def _reading_options(self, format_: str, columns: Key) -> list[str]:
        dice, options = self.dice, []
        texts = [column.name for column in columns if column.type.sql == "text"]
        for option in "FORCE_NOT_NULL", "FORCE_NULL":
            if format_ == "csv" and texts and dice.chance(0.15):
                options.append(f"{option} ({dice.choice(texts)})")
                self.may_raise |= {NOT_NULL, CHECK, DUPLICATE}
        if format_ != "binary" and self.version >= 16 and dice.chance(0.08):
            options.append("DEFAULT 'k1'")
            self.may_raise.add(DUPLICATE)
        if format_ != "binary" and self.version >= 17 and dice.chance(0.2):
            options.append("ON_ERROR ignore")
        return options

    def _filter(self, table: Table) -> Sql:
        if self.dice.chance(0.85):
            return NOTHING
        scope = [
            Expr(sql(column.name), column.type)
            for column in assignable(table)
            if column not in (SERIAL, STAMP)
        ]
        while "SELECT" in (test := self.make.test(scope)).text:
            pass
        return optional(" WHERE ", test)

    def _copy(self, table: Table) -> tuple[Sql, tuple[str, ...]]:
        """The statement, and those that write its input."""
        dice = self.dice
        self.kinds.add("copy")
        self.make.with_parameters = self.make.generic_plan = False
        # A cast would fail in writing the input, and a date may fail in reading it.
        self.invited.discard(BAD_VALUE)
        self.may_raise.add(BAD_VALUE)
        columns = self._columns(table, [ID])
        has_binary = all(column.type.sql != "aclitem" for column in columns)
        format_ = dice.weighted({"text": 4, "csv": 4, "binary": 3 * has_binary})
        shared = [f"FORMAT {format_}"]
        shared += [option for option in _SHARED[format_] if dice.chance(0.25)]
        options = shared + self._reading_options(format_, columns)

        queries = [self._good_rows(table, columns)]
        if table.rules and table.rules.written:
            self.may_raise.add(DUPLICATE)  # the input comes from the first rows
        has_header = format_ != "binary" and dice.chance(0.25)
        if has_header:
            options.append(dice.choice(["HEADER", "HEADER MATCH"]))
        if dice.chance(0.15):
            queries.insert(dice.choice([0, 1, 1]), self._bad_row(table, columns))
        if format_ == "binary":
            del queries[:-1]  # its trailer allows nothing after it
        inputs = tuple(
            f"COPY ({query}) TO STDOUT"
            f" ({', '.join(shared + ['HEADER'] * (has_header and number == 0))})"
            for number, query in enumerate(queries)
        )
        names = f" ({', '.join(column.name for column in columns)})"
        if columns == assignable(table) and dice.chance(0.7):
            names = ""
        head = f"COPY {table.name}{names} FROM STDIN ({', '.join(options)})"
        return sql(head, self._filter(table)), inputs
