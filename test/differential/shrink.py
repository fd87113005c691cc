"""Reduces a failing trial for as long as it keeps failing in the same way."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic

from .lab import Lab
from .layouts import keys_of, simpler_layouts
from .queries import Query
from .schema import ID, Table
from .trial import AnyTrial, Outcome, Trial, Verdict, run_trial

Step = Callable[[AnyTrial], Iterator[AnyTrial]]

# A forced strategy keeps the plan steady while the tables shrink, and the query's
# guards rely on the other two.
_KEPT = ("join_opt.strategy", "app.number", "plan_cache_mode")


def _one_less(settings: Mapping[str, str]) -> Iterator[Mapping[str, str]]:
    for dropped in settings:
        yield {name: value for name, value in settings.items() if name != dropped}


def _settings(trial: AnyTrial) -> Iterator[AnyTrial]:
    # Most failures need none of them, which one run shows.
    needed = {n: v for n, v in trial.settings.items() if n in _KEPT}
    if len(trial.settings) > len(needed):
        yield replace(trial, settings=needed)
    if trial.workers.settings:
        yield replace(trial, workers=replace(trial.workers, settings={}))
    for settings in _one_less(trial.settings):
        if needed.keys() <= settings.keys():
            yield replace(trial, settings=settings)
    for settings in _one_less(trial.workers.settings):
        yield replace(trial, workers=replace(trial.workers, settings=settings))
    if trial.workers.linked:
        yield replace(trial, workers=replace(trial.workers, linked=False))


def simpler_queries(query: Query) -> Iterator[Query]:
    if query.parameters and "$" not in query.body.text:
        yield replace(query, parameters=(), arguments=())
    for body in query.body.reductions():
        if len(body.text) < len(query.body.text) or (
            body.text.count("$") < query.body.text.count("$")
        ):
            yield replace(query, body=body)
    for views in query.views.reductions():
        if len(views.text) < len(query.views.text):
            yield replace(query, views=views)


def _query(trial: Trial) -> Iterator[Trial]:
    return (replace(trial, query=query) for query in simpler_queries(trial.query))


def _without_unused(trial: Trial, table: Table) -> Table:
    keys = {ID, *keys_of(table.layout)}
    columns = [c for c in table.columns if c in keys or trial.query.mentions(c.name)]
    indexes = [column for column in table.indexes if column in columns]
    return replace(table, columns=tuple(columns), indexes=tuple(indexes))


def _schema(trial: Trial) -> Iterator[Trial]:
    schema = trial.schema
    used = tuple(table for table in schema.tables if trial.query.mentions(table.name))
    narrow = tuple(_without_unused(trial, table) for table in used)
    bare = tuple(replace(table, indexes=(), options="") for table in used)
    for tables in narrow, used, bare:
        if tables != schema.tables:
            yield replace(trial, schema=replace(schema, tables=tables))
    if schema.other_collations:
        yield replace(trial, schema=replace(schema, other_collations=False))


def _smaller_tables(table: Table) -> Iterator[Table]:
    for layout in simpler_layouts(table.layout):
        yield replace(table, layout=layout)
    count = len(table.rows)
    for size in sorted({-(-count // parts) for parts in (1, 2, 4, 8)} - {0})[::-1]:
        for start in range(0, count, size):
            yield replace(table, rows=table.rows[:start] + table.rows[start + size :])


def _table_step(number: int) -> Step[AnyTrial]:
    def step(trial: AnyTrial) -> Iterator[AnyTrial]:
        tables = list(trial.schema.tables)
        for tables[number] in _smaller_tables(tables[number]):
            yield replace(trial, schema=replace(trial.schema, tables=tuple(tables)))

    return step


@dataclass
class Shrinker(Generic[AnyTrial]):
    run: Callable[[AnyTrial], Outcome]
    trial: AnyTrial
    outcome: Outcome
    deadline: float

    def _improve(self, step: Step[AnyTrial], skipped: int) -> int | None:
        """Adopt the first candidate that still fails, and return its number."""
        for number, candidate in enumerate(step(self.trial)):
            if time.monotonic() > self.deadline:
                break
            if number < skipped:
                continue
            outcome = self.run(candidate)
            if (outcome.verdict, outcome.kind) == (Verdict.FAILED, self.outcome.kind):
                self.trial, self.outcome = candidate, outcome
                return number
        return None

    def exhaust(self, step: Step[AnyTrial], resume: bool) -> None:
        """With `resume`, go on from each success, and start over only at the end."""
        skipped = 0
        while True:
            number = self._improve(step, skipped)
            if number is None and skipped == 0:
                return
            skipped = number if number is not None and resume else 0

    def reduce(self, statement: Step[AnyTrial], schema: Step[AnyTrial]) -> None:
        settings: Step[AnyTrial] = _settings
        # Changing the statement is cheap; changing the schema means loading it again.
        for step in settings, statement, settings, schema:
            self.exhaust(step, resume=True)
        for number in range(len(self.trial.schema.tables)):
            self.exhaust(_table_step(number), resume=False)
        for step in statement, settings, schema:
            self.exhaust(step, resume=True)


def shrink(
    lab: Lab, trial: Trial, outcome: Outcome, seconds: float
) -> tuple[Trial, Outcome]:
    trial, deadline = replace(trial, needs_rows=False), time.monotonic() + seconds
    shrinker = Shrinker(partial(run_trial, lab), trial, outcome, deadline)
    shrinker.reduce(_query, _schema)
    return shrinker.trial, shrinker.outcome
