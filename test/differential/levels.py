"""Generates one SELECT, with any combination of the steps above its joins.

The steps come in SQL's order: grouping, windows, set-returning functions, DISTINCT,
sort and LIMIT.  Each takes its keys from all that the steps before it have determined,
whether that is selected or not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .datatypes import BOOL, INT8, SMALL, TEXT
from .expressions import Expr
from .guarded import GuardedMaker
from .joins import Source
from .sources import Select, select_list
from .sql import NOTHING, Sql, fill, frozen, listed, optional, sql
from .summaries import Rows, grouping, total_order
from .windows import windows

_DISTINCT = {"": 76, "DISTINCT": 16, "DISTINCT ON": 8}

_CUTS = [
    " LIMIT 1",
    " LIMIT {0}",
    " LIMIT {0}",
    " LIMIT 30",
    " LIMIT {0} OFFSET {1}",
    " OFFSET {1}",
    " OFFSET {1} FETCH FIRST 3 ROWS WITH TIES",
    " LIMIT NULL",
    " LIMIT 0",
]

# These need no order, since they keep every row.  The planner cannot know that.
_NO_CUTS = [" LIMIT 9999999", " LIMIT 9999999", " OFFSET 0", " LIMIT ALL"]


@dataclass(frozen=True)
class _Steps:
    grouped: bool
    windowed: bool
    with_sets: bool  # it may have set-returning functions
    distinct: str
    sorted: bool
    limited: bool

    @property
    def computes_every_row(self) -> bool:
        """Otherwise a plan may or may not compute a value that it then drops."""
        return not (self.limited or self.with_sets or self.distinct == "DISTINCT ON")


def _names(items: Sequence[Expr]) -> list[str]:
    return [f"c{i}" for i in range(len(items))]


class LevelMaker(GuardedMaker):
    def _draw_steps(self) -> _Steps:
        dice = self.dice
        # Few steps leave the joins' rows in plain view, and many meet each other.
        share = dice.weighted({0.4: 3, 1: 5, 2: 2})
        is_sorted = dice.chance(0.25 * share)
        return _Steps(
            grouped=dice.chance(min(0.7, 0.42 * share)),
            windowed=dice.chance(0.16 * share),
            with_sets=dice.chance(0.07 * share),
            distinct=dice.weighted({**_DISTINCT, "": _DISTINCT[""] / share}),
            sorted=is_sorted,
            limited=is_sorted and dice.chance(0.7),
        )

    def _level(self, tables: int, outermost: bool) -> Select:
        dice, make, steps = self.dice, self.make, self._draw_steps()
        source = self._source(tables)
        may_fail = outermost and steps.computes_every_row
        conditions, exposed = self._conditions(source), None
        if (may_fail or steps.grouped) and dice.chance(0.14):
            exposed, shield = self._exposed(source, may_fail)
            conditions = [*conditions, *shield]
        tail = sql(" FROM ", source.sql, self._where(conditions))

        rows = Rows(list(source.columns), [], [], grouped=False)
        if source.is_table:
            rows.unique.append(sql(f"{source.aliases[0]}.id"))
        if steps.grouped:
            rows, clauses = grouping(make, source.columns, steps.with_sets, outermost)
            tail = sql(tail, clauses)
        calls: list[Expr] = []
        below_windows = rows.scope
        if steps.windowed:
            rows, calls = windows(make, rows, steps.with_sets)
        items = self._items(source, rows, calls)
        if exposed:
            item = self._exposed_item(exposed, rows, may_fail)
            # By itself it would tell apart the rows that tie for a window's position.
            if not all(column in rows.scope for column in below_windows):
                item = Expr(sql("sum(", item.sql, ") OVER ()::int8"), INT8)
            items.append(item)
        if steps.with_sets and dice.chance(0.7):
            items += [make.set_of(rows.scope) for _ in range(dice.choice([1, 1, 2]))]
            rows = replace(rows, unique=[])
        dice.shuffle(items)

        select = Select(tail, items, source.rows * (1 + steps.with_sets))
        if steps.distinct == "DISTINCT":
            return self._distinct(select, steps)
        if steps.distinct:
            return self._distinct_on(select, rows, steps)
        if steps.sorted:
            return self._sorted(select, rows, steps)
        if dice.chance(0.05):
            select = replace(select, sql=sql(tail, optional(dice.choice(_NO_CUTS))))
        return _headed(select)

    def _items(self, source: Source, rows: Rows, calls: list[Expr]) -> list[Expr]:
        dice, make, scope = self.dice, self.make, rows.scope
        items = [item for item in [*rows.whole, *calls] if dice.chance(0.8)]
        if rows.grouped:
            items += [e for e in scope if e not in calls and dice.chance(0.65)]
            if not items or dice.chance(0.25):
                items.append(make.derive(scope, dice.choice(scope)))
        else:
            items += [make.value(scope) for _ in range(dice.randint(1, 3))]
            items.append(make.column(scope, lambda type_: type_ is SMALL))
            if dice.chance(0.05):
                items += scope
        if dice.chance(0.06):
            items.append(make.constant(dice.choice(scope).type))

        # Above a grouping or a window, a subquery can refer only to plain columns.
        known = {e.sql.text for e in scope}
        columns = tuple(c for c in source.columns if c.sql.text in known)
        if len(columns) == len(source.columns) and not rows.grouped:
            if source.aliases and dice.chance(0.06):
                template = dice.choice(["{}::text", "to_jsonb({})::text"])
                whole_row = template.format(dice.choice(source.aliases))
                items.append(Expr(sql(whole_row), TEXT))
        if columns:
            items += self._subquery_items(replace(source, columns=columns))
        return items

    def _subquery_items(self, outer: Source) -> list[Expr]:
        dice, items = self.dice, []
        if self.spare_tables and dice.chance(0.05):
            items.append(self._scalar(outer))
        if self.spare_tables and dice.chance(0.03):
            items.append(Expr(self._quantified(outer, False), BOOL))
        if dice.chance(0.06):
            items.append(self._guarded_item(outer))
        return items

    def _exposed_item(self, value: Sql, rows: Rows, may_fail: bool) -> Expr:
        if not rows.grouped:
            return Expr(value, SMALL)
        if may_fail and self.dice.chance(0.2):
            # This one fails for the groups of one row, which HAVING may drop.
            return Expr(sql("(12 / (count(*) - 1))"), INT8)
        name = self.dice.choice(["sum", "count", "max", "bit_or"])
        return Expr(sql(f"{name}(", value, ")::int8"), INT8)

    def _comparable(self, items: Sequence[Expr]) -> list[Expr]:
        found = [item for item in items if item.type.groups]
        return found or [self.make.constant(SMALL)]

    def _settled(self, items: Sequence[Expr]) -> list[Expr]:
        return [item.canonical() for item in self._comparable(items)]

    def _hidden_keys(self, rows: Rows, steps: _Steps, least: int) -> list[Expr]:
        """Keys that the select list need not have."""
        dice, make = self.dice, self.make
        keys = [rows.key(make) for _ in range(dice.choice([least, 1, 1, 2]))]
        if steps.with_sets and dice.chance(0.4):
            keys.append(make.set_of(rows.scope))
        return keys

    def _cut(self) -> Sql:
        counts = (sql(self.make.count(n)) for n in (5, 2))
        return optional(fill(self.dice.choice(_CUTS), *counts))

    def _ordered(
        self, select: Select, keys: Sequence[str | Sql], limited: bool, total: bool
    ) -> Select:
        """With `total`, the rows that tie on the keys look the same."""
        limit = NOTHING
        if limited:
            ties = f" FETCH FIRST ({self.make.count(4)}) ROWS WITH TIES"
            limit = self._cut() if total else optional(ties)
        clause = optional(" ORDER BY ", total_order(self.dice, keys), limit)
        names = [n for n in _names(select.items) if total or n in keys]
        return replace(select, sql=sql(select.sql, clause), in_order=tuple(names))

    def _by_outputs(self, select: Select, limited: bool) -> Select:
        """Sort a query whose columns all have one spelling."""
        names = _names(select.items)
        self.dice.shuffle(names)
        keys = names[:1] if self.dice.chance(0.3) else names
        return self._ordered(select, keys, limited, total=keys == names)

    def _sorted(self, select: Select, rows: Rows, steps: _Steps) -> Select:
        dice = self.dice
        hidden = [key.sql for key in self._hidden_keys(rows, steps, least=0)]
        keys: list[str | Sql]
        if rows.unique and not steps.with_sets and dice.chance(0.5):
            keys, total = [*hidden, *rows.unique], True
        elif dice.chance(0.65):
            select = replace(select, items=self._settled(select.items))
            keys, total = [*hidden, *_names(select.items)], True
        else:
            items = list(select.items)
            chosen = [i for i, item in enumerate(items) if item.type.groups][:2]
            for i in chosen:
                items[i] = items[i].canonical()
            select = replace(select, items=items)
            keys = [*hidden, *(f"c{i}" for i in chosen)] or [rows.key(self.make).sql]
            total = False
        dice.shuffle(keys)
        return self._ordered(_headed(select), keys, steps.limited, total)

    def _distinct(self, select: Select, steps: _Steps) -> Select:
        if steps.sorted:
            select = replace(select, items=self._settled(select.items))
            return self._by_outputs(_headed(select, sql("DISTINCT ")), steps.limited)
        select = replace(select, items=self._comparable(select.items))
        return self._settle(_headed(select, optional("DISTINCT ")))

    def _distinct_on(self, select: Select, rows: Rows, steps: _Steps) -> Select:
        dice = self.dice
        keys = self._hidden_keys(rows, steps, least=1)
        keys = [replace(key, sql=frozen(key.sql)) for key in keys]
        on: list[str | Sql] = [key.sql for key in keys]
        if not steps.sorted and dice.chance(0.25):
            # With no order, any row may stand for its group.
            select = replace(select, items=self._settled(dice.some(keys, 1, 2)))
            return _headed(select, frozen(sql("DISTINCT ON (", listed(on), ") ")))
        select = replace(select, items=self._settled(select.items))
        names = _names(select.items)
        if dice.chance(0.4):
            on[0] = names.pop(0)
        head = frozen(sql("DISTINCT ON (", listed(on), ") "))
        dice.shuffle(on)
        further = [key.sql for key in self._hidden_keys(rows, steps, least=0)[:1]]
        order = sql(" ORDER BY ", total_order(dice, [*on, *further, *names]))
        body = sql(
            _headed(select, head).sql, order, self._cut() if steps.limited else ""
        )
        return replace(select, sql=body, in_order=tuple(_names(select.items)))

    def _settle(self, select: Select) -> Select:
        """Give one spelling to values that stand for all of their equals."""
        if all(item.type.exact for item in select.items):
            return select
        inner = self._aliased(sql("(", select.sql, ")"), select)
        items = [column.canonical() for column in inner.columns]
        return _headed(Select(sql(" FROM ", inner.sql), items, select.rows))


def _headed(select: Select, distinct: Sql = NOTHING) -> Select:
    """Complete a query whose text so far starts at FROM."""
    head = sql("SELECT ", distinct, select_list(select.items))
    return replace(select, sql=sql(head, select.sql))
