"""Runs the trials of a range of seeds, and reports their failures."""

import itertools
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic

from harness import Installation, running_cluster

from .ddl import READER
from .dice import Dice
from .lab import SERVER_OPTIONS, Lab, draw_workers
from .queries import draw_query
from .reach import Fate
from .results import WRONG_ANSWER, statements_of
from .schema import MAX_WORKERS, draw_schema
from .script import script_of
from .settings import draw_settings
from .shrink import shrink
from .sources import LOCKS
from .tally import Tally
from .timing import TOO_SLOW, as_it_is, run_timed_trial, timed_trials_of
from .trial import IN_SET_UP, AnyTrial, Outcome, Trial, Verdict, run_trial
from .writes.judge import run_transaction
from .writes.script import script_of_transaction
from .writes.shrink import shrink_transaction
from .writes.transactions import Transaction, transactions_of, writing_queries_of
from .writes.write import KINDS

_PROGRESS_SECONDS = 60

_EXPLAIN_OPTIONS = {"": 92, "VERBOSE": 4, "ANALYZE, VERBOSE": 4}


@dataclass(frozen=True)
class Options:
    output: Path  # the directory for failures' scripts
    per_seed: int = 200
    only: int | None = None  # the number of the one query to run for each seed
    max_failures: int = 5  # 0 is no limit
    shrink_seconds: float = 60
    ignore: str | None = None
    verbose: bool = False
    writes: bool = False
    timed: bool = False
    kinds: frozenset[str] = frozenset(KINDS)  # of the writes to run


def trials_of(seed: int, lab: Lab, first: int = 0) -> Iterator[Trial]:
    """Each has dice of its own, so that it does not depend on those before it."""
    schema = draw_schema(Dice(seed))
    for number in itertools.count(first):
        dice = Dice(f"{seed} {number}")
        query = draw_query(dice, schema, lab.catalog)
        explain_options = dice.weighted(_EXPLAIN_OPTIONS)
        # A quarter of the queries return nothing, and those show few faults.
        needs_rows = dice.chance(0.75) and not query.wants_no_rows
        sizes = [len(t.rows) for t in schema.tables if query.mentions(t.name)]
        settings = draw_settings(dice, lab.choices, max(sizes, default=0))
        if query.generic_plan:
            settings["plan_cache_mode"] = "force_generic_plan"
        # In a row, since the role has connections of its own.  It may lock no rows.
        if number % 25 < 4 and not query.mentions(LOCKS):
            settings["role"] = READER
        workers = draw_workers(seed, number)
        advised = dice.chance(0.01)
        yield Trial(
            schema, query, settings, workers, explain_options, needs_rows, advised
        )


def _text(trial: Trial) -> str:
    setup, statements = statements_of(trial.query)
    return "; ".join([*setup, *statements])


@dataclass(frozen=True)
class _Method(Generic[AnyTrial]):
    """How one kind of trial is made, run and reported."""

    option: str  # on the command line
    trials_of: Callable[[int, Lab, int], Iterator[AnyTrial]]
    run: Callable[[Lab, AnyTrial], Outcome]
    shrink: Callable[[Lab, AnyTrial, Outcome, float], tuple[AnyTrial, Outcome]]
    text: Callable[[AnyTrial], str]
    script: Callable[[AnyTrial, str], str]
    is_wanted: Callable[[AnyTrial, frozenset[str]], bool] = lambda _trial, _kinds: True


_QUERIES = _Method("", trials_of, run_trial, shrink, _text, script_of)
_TIMED = _Method(
    "--timed ", timed_trials_of, run_timed_trial, as_it_is, _text, script_of
)
_WRITES = _Method(
    "--writes ",
    transactions_of,
    run_transaction,
    shrink_transaction,
    Transaction.text,
    script_of_transaction,
    Transaction.has_only,
)

# A query may also write, in its WITH.  That takes other tables, and so its own seed.
_WRITING_SEEDS = 20
_WRITING_QUERIES = replace(_WRITES, option="", trials_of=writing_queries_of)


def _describe(method: _Method[AnyTrial], trial: AnyTrial, outcome: Outcome) -> str:
    where = ", with other collations" * trial.schema.other_collations
    settings = f"{trial.settings}, {trial.workers}{where}"
    return f"{outcome.kind}\n{outcome.detail[:1500]}\n{method.text(trial)}\n{settings}"


def _report(
    method: _Method[AnyTrial],
    lab: Lab,
    options: Options,
    name: tuple[int, int],
    trial: AnyTrial,
    outcome: Outcome,
) -> AnyTrial:
    """Shrink a failure, print it and write its script."""
    if not outcome.kind.startswith(IN_SET_UP):
        trial, outcome = method.shrink(lab, trial, outcome, options.shrink_seconds)
        stock = replace(trial, settings={**trial.settings, "join_opt.enabled": "off"})
        if method.run(lab, stock).kind == outcome.kind:
            detail = f"{outcome.detail[:1400]}\nIt also differs with join_opt off."
            outcome = replace(outcome, detail=detail)
    seed, number = name
    heading = f"{method.option}--seed {seed} --only {number}: "
    options.output.mkdir(parents=True, exist_ok=True)
    path = options.output / f"{seed}-{number}.sql"
    comment = f"{heading}{outcome.kind}\n{outcome.detail[:1500]}"
    path.write_text(method.script(trial, comment))
    print(f"{heading}{_describe(method, trial, outcome)}\n{path}\n", flush=True)
    return trial


def _weight(options: Options, outcome: Outcome) -> int:
    """How many queries or writes it counts for."""
    if options.writes and outcome.writes:
        return sum(fate is not Fate.REFUSED for _, fate in outcome.writes)
    return outcome.verdict is not Verdict.DISCARDED


def _outcomes(
    method: _Method[AnyTrial], lab: Lab, options: Options, seed: int
) -> Iterator[tuple[int, AnyTrial, Outcome]]:
    if options.only is not None:
        trial = replace(
            next(method.trials_of(seed, lab, options.only)), needs_rows=False
        )
        yield options.only, trial, method.run(lab, trial)
        return
    counted = 0
    for number, trial in enumerate(method.trials_of(seed, lab, 0)):
        if not method.is_wanted(trial, options.kinds):
            continue
        outcome = method.run(lab, trial)
        yield number, trial, outcome
        counted += _weight(options, outcome)
        if counted >= options.per_seed or outcome.kind.startswith(IN_SET_UP):
            return


def _has_enough(options: Options, tally: Tally) -> bool:
    return 0 < options.max_failures <= len(tally.failures)


def _run_seed(
    method: _Method[AnyTrial], lab: Lab, options: Options, seed: int, tally: Tally
) -> None:
    for number, trial, outcome in _outcomes(method, lab, options, seed):
        name = f"{method.option}--seed {seed} --only {number}"
        failed = outcome.verdict is Verdict.FAILED
        if failed and options.ignore:
            if re.search(options.ignore, _describe(method, trial, outcome)):
                tally.ignored += 1
                continue
        tally.verdicts[outcome.verdict] += 1
        if outcome.reach is not None:
            tally.reaches[outcome.reach] += 1
        tally.fates.update(outcome.writes)
        if outcome.verdict.is_skip:
            shown = (
                _describe(method, trial, outcome) + "\n"
                if options.verbose
                else outcome.kind
            )
            print(f"{name}: {outcome.verdict.value}: {shown}", flush=True)
        if not failed:
            continue
        if outcome.kind in tally.reported:
            print(f"{name}: again {outcome.kind}\n", flush=True)
        else:
            trial = _report(method, lab, options, (seed, number), trial, outcome)
        # An internal error's text tells its cause.  Any other failure may be a new bug.
        if not re.search(
            rf"{WRONG_ANSWER}|{TOO_SLOW}|no error|signal|^2[123]", outcome.kind
        ):
            tally.reported.add(outcome.kind)
        place = f"number {tally.queries} of its job"
        text = method.text(trial)[:300]
        tally.failures.append(f"{name} ({place}): {outcome.kind}: {text}")
        if _has_enough(options, tally):
            return


def run_seeds(
    installation: Installation, options: Options, seeds: Iterable[int]
) -> Tally:
    """On a cluster of its own, so that a crash disturbs no other job."""
    tally, shown = Tally(), time.monotonic()
    with (
        running_cluster(installation, MAX_WORKERS, SERVER_OPTIONS) as cluster,
        closing(Lab(cluster)) as lab,
    ):
        for seed in seeds:
            if _has_enough(options, tally):
                break
            if options.writes:
                _run_seed(_WRITES, lab, options, seed, tally)
            elif options.timed:
                _run_seed(_TIMED, lab, options, seed, tally)
            elif (seed + 1) % _WRITING_SEEDS == 0:
                _run_seed(_WRITING_QUERIES, lab, options, seed, tally)
            else:
                _run_seed(_QUERIES, lab, options, seed, tally)
            if time.monotonic() - shown > _PROGRESS_SECONDS:
                shown = time.monotonic()
                print(f"up to seed {seed} in this job: {tally.progress()}", flush=True)
    return tally
