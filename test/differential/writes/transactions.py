"""Generates transactions of a few writes, and spells out their commands."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ..dice import Dice
from ..lab import Lab, Workers, draw_workers
from ..schema import Schema, Table, draw_schema
from ..settings import draw_settings
from .refusals import allowed_refusals
from .statements import draw_write
from .targets import rules_of, with_targets
from .write import Write

SAVEPOINT, RELEASE, UNDO = "SAVEPOINT s", "RELEASE s", "ROLLBACK TO s"
AUTOCOMMIT = ""

# {} is the statement.
BARE = "{}"
EXPLAINED = "EXPLAIN (VERBOSE) {}"
_ADVISED = "SELECT FROM join_opt.advise($query${}$query$)"
_FORMS = {BARE: 92, "EXPLAIN (ANALYZE, VERBOSE) {}": 4, EXPLAINED: 3, _ADVISED: 1}


@dataclass(frozen=True)
class Step:
    write: Write
    prepared: bool = False
    savepoint: str | None = None  # if it has one, the command after it, or ""
    form: str = BARE
    cursor: str = ""  # a query that is declared before the write, and read after it


@dataclass(frozen=True)
class Command:
    text: str
    write: Write | None = None
    is_bare: bool = False  # its tag and its rows are the write's own
    guarded: bool = False  # if it fails, the transaction goes on from a savepoint

    @property
    def leaves_rows(self) -> bool:
        """Whether the tables are compared after it."""
        return self.text == UNDO if self.write is None else self.text[:7] != "PREPARE"


@dataclass(frozen=True)
class Transaction:
    """It starts from the tables' first rows, whatever those before it committed."""

    schema: Schema
    steps: tuple[Step, ...]
    ending: str  # COMMIT, ROLLBACK or AUTOCOMMIT
    settings: Mapping[str, str]
    workers: Workers
    needs_rows: bool = False  # it is drawn again if it changes nothing

    @property
    def targets(self) -> list[Table]:
        names = {name for step in self.steps for name in step.write.targets}
        return [table for table in self.schema.tables if table.name in names]

    @property
    def views(self) -> list[str]:
        return [v for step in self.steps if (v := step.write.query.views.text)]

    def mentions(self, name: str) -> bool:
        return any(
            step.write.query.mentions(name) or f"{name} " in " ".join(step.write.inputs)
            for step in self.steps
        )

    def has_only(self, kinds: frozenset[str]) -> bool:
        return all(step.write.kinds <= kinds for step in self.steps)

    def without_advice(self) -> "Transaction":
        """For the oracle's session, which need not have loaded join_opt."""
        steps = tuple(
            replace(step, form=EXPLAINED) if step.form == _ADVISED else step
            for step in self.steps
        )
        return replace(self, steps=steps)

    def commands(self) -> list[Command]:
        if self.ending == AUTOCOMMIT:
            steps = [replace(step, savepoint=None) for step in self.steps]
            return [c for n, s in enumerate(steps) for c in _commands(s, n, False)]
        inner = [c for n, s in enumerate(self.steps) for c in _commands(s, n, True)]
        return [Command("BEGIN"), *inner, Command(self.ending)]

    def text(self) -> str:
        return "; ".join([*self.views, *(command.text for command in self.commands())])


def _commands(step: Step, number: int, in_block: bool) -> Iterator[Command]:
    if step.cursor and in_block:
        yield Command(f"DECLARE c CURSOR FOR {step.cursor}")
        yield from _commands(replace(step, cursor=""), number, in_block)
        yield Command("FETCH ALL c")
        return
    write, query = step.write, step.write.query
    texts = [query.body.text]
    if step.prepared or query.parameters:
        types = ", ".join(type_.sql for type_ in query.parameters)
        name = f"q{number}"
        yield Command(
            f"PREPARE {name}{f' ({types})' * bool(types)} AS {texts[0]}", write
        )
        texts = [f"EXECUTE {name} ({a})" for a in query.arguments]
        texts = texts or [f"EXECUTE {name}"] * 2

    # A statement is made for the rows that it finds, so only its last run may stay.
    for text in texts[:-1] if in_block else []:
        yield from (Command(SAVEPOINT), Command(text, write, True, True), Command(UNDO))
    guarded = step.savepoint is not None
    if guarded:
        yield Command(SAVEPOINT)
    yield Command(step.form.format(texts[-1]), write, step.form == BARE, guarded)
    if step.savepoint:
        yield Command(step.savepoint)


def _draw_step(dice: Dice, write: Write, savepoint_share: float) -> Step:
    savepoint = None
    if dice.chance(savepoint_share):
        savepoint = dice.choice(["", RELEASE, UNDO])
    if write.inputs:
        return Step(write, savepoint=savepoint)
    prepared, form = dice.chance(0.05), dice.weighted(_FORMS)
    if form == _ADVISED and (prepared or write.query.parameters):
        form = BARE
    return Step(write, prepared, savepoint, form)


def _after(write: Write, schema: Schema) -> Schema:
    tables = tuple(
        replace(table, rules=replace(rules_of(table), written=True))
        if table.name in write.targets
        else table
        for table in schema.tables
    )
    return replace(schema, tables=tables)


def writing_queries_of(seed: int, lab: Lab, first: int = 0) -> Iterator[Transaction]:
    return transactions_of(seed, lab, first, only_queries=True)


def transactions_of(
    seed: int, lab: Lab, first: int = 0, only_queries: bool = False
) -> Iterator[Transaction]:
    """Each has dice of its own, so that it does not depend on those before it."""
    schema = with_targets(Dice(f"{seed} targets"), draw_schema(Dice(seed)))
    version = lab.oracle.connection.server_version // 10000
    for number in itertools.count(first):
        dice, steps, now = Dice(f"{seed} writes {number}"), list[Step](), schema
        count = 1 if only_queries else dice.weighted({1: 72, 2: 17, 3: 8, 4: 3})
        workers = draw_workers(seed, number)
        while len(steps) < count:
            write = draw_write(
                dice, now, lab.catalog, version, len(steps), only_queries
            )
            # A refusal tests little, and ends the comparison of its transaction.
            if allowed_refusals(write, now, workers.plain) and dice.chance(0.75):
                continue
            steps.append(_draw_step(dice, write, 0.1 if count == 1 else 0.55))
            now = _after(write, now)
        # A plain worker shows a cursor the later writes, as postgres_fdw has it.
        if not workers.plain and dice.chance(0.1):
            shown = dice.choice(["k", "count(*)"])
            cursor = f"SELECT {shown} FROM {steps[0].write.targets[0]}"
            steps[0] = replace(steps[0], cursor=cursor)
        ending = dice.weighted({"ROLLBACK": 86, "COMMIT": 8, AUTOCOMMIT: 6})
        drawn = Transaction(schema, tuple(steps), ending, {}, workers)
        sizes = [len(t.rows) for t in schema.tables if drawn.mentions(t.name)]
        settings = draw_settings(dice, lab.choices, max(sizes))
        if any(step.write.query.generic_plan for step in steps):
            settings["plan_cache_mode"] = "force_generic_plan"
        yield replace(drawn, settings=settings, needs_rows=dice.chance(0.75))
