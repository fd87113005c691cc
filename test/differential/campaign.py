"""Runs the trials of a range of seeds, and counts what came of them."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from harness import Installation, running_cluster

from .dice import Dice
from .lab import SERVER_OPTIONS, Lab
from .queries import draw_query
from .reach import Reach
from .schema import MAX_WORKERS, draw_schema
from .script import script_of
from .settings import Choices, draw_settings, draw_worker_settings
from .shrink import shrink
from .trial import WRONG_ANSWER, Outcome, Trial, Verdict, run_trial, statements_of

# The workers' settings change after this many queries, since that takes new sessions.
_SESSION = 50


@dataclass(frozen=True)
class Options:
    output: Path  # the directory for failures' scripts
    per_seed: int = 200
    only: int | None = None  # the number of the one query to run for each seed
    max_failures: int = 5
    shrink_seconds: float = 60
    ignore: str | None = None
    verbose: bool = False


@dataclass
class Tally:
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    reaches: Counter[Reach] = field(default_factory=Counter)
    ignored: int = 0
    failures: list[str] = field(default_factory=list)
    reported: set[str] = field(default_factory=set)  # kinds not to shrink again

    def add(self, other: "Tally") -> None:
        self.verdicts += other.verdicts
        self.reaches += other.reaches
        self.ignored += other.ignored
        self.failures += other.failures

    def share(self, least: Reach) -> float:
        reached = sum(count for reach, count in self.reaches.items() if reach >= least)
        return reached / max(1, self.reaches.total())

    def summary(self) -> str:
        lines = [
            f"{self.verdicts[v]:8}  {v.value}" for v in Verdict if self.verdicts[v]
        ]
        if self.ignored:
            lines.append(f"{self.ignored:8}  failures that --ignore matched")
        lines.append(
            f"{self.share(Reach.PARTLY):8.1%}  ran on the workers,"
            f" {self.share(Reach.WHOLLY):.1%} with no join left on the coordinator"
        )
        return "\n".join(lines)


def trials_of(seed: int, choices: Choices) -> Iterator[Trial]:
    """Each has dice of its own, so that it does not depend on those before it."""
    schema = draw_schema(Dice(seed))
    connects_at = Dice(f"{seed} connect").choice([0, 0, 40, 120])
    plain = Dice(f"{seed} plain").choice([0] * 14 + [1, MAX_WORKERS])
    for number in itertools.count():
        dice = Dice(f"{seed} {number}")
        query = draw_query(dice, schema)
        explain_options = "ANALYZE, VERBOSE" if dice.chance(0.03) else ""
        # A third of the queries return nothing, and those show few faults.
        needs_rows = dice.chance(0.75)
        sizes = [len(t.rows) for t in schema.tables if query.mentions(t.name)]
        settings = draw_settings(dice, choices, max(sizes, default=0))
        workers = draw_worker_settings(Dice(f"{seed} workers {number // _SESSION}"))
        connected = number >= connects_at
        yield Trial(
            schema,
            query,
            settings,
            workers,
            connected,
            explain_options,
            needs_rows,
            plain,
        )


def _describe(trial: Trial) -> str:
    setup, statements = statements_of(trial.query)
    return "\n".join(
        [
            *setup,
            *statements,
            (
                f"{trial.settings}, workers {trial.worker_settings},"
                f" {trial.plain_workers} plain"
            ),
        ]
    )


def _report(
    lab: Lab, options: Options, name: tuple[int, int], trial: Trial, outcome: Outcome
) -> str:
    trial, outcome = shrink(lab, trial, outcome, options.shrink_seconds)
    seed, number = name
    heading = f"--seed {seed} --only {number}: {outcome.kind}\n{outcome.detail[:1500]}"
    options.output.mkdir(parents=True, exist_ok=True)
    path = options.output / f"{seed}-{number}.sql"
    path.write_text(script_of(trial, heading))
    return f"{heading}\n{_describe(trial)}\n{path}\n"


def _outcomes(
    lab: Lab, options: Options, seed: int
) -> Iterator[tuple[int, Trial, Outcome]]:
    numbered: Iterator[tuple[int, Trial]] = enumerate(trials_of(seed, lab.choices))
    if options.only is not None:
        numbered = itertools.islice(numbered, options.only, options.only + 1)
    outcomes = ((number, trial, run_trial(lab, trial)) for number, trial in numbered)
    kept = (each for each in outcomes if each[2].verdict is not Verdict.DISCARDED)
    return itertools.islice(kept, options.per_seed)


def _run_seed(lab: Lab, options: Options, seed: int, tally: Tally) -> None:
    for number, trial, outcome in _outcomes(lab, options, seed):
        described = f"{outcome.kind}\n{outcome.detail[:1500]}\n{_describe(trial)}"
        failed = outcome.verdict is Verdict.FAILED
        if failed and options.ignore and re.search(options.ignore, described):
            tally.ignored += 1
            continue
        tally.verdicts[outcome.verdict] += 1
        if outcome.reach is not None:
            tally.reaches[outcome.reach] += 1
        if failed and outcome.kind not in tally.reported:
            # An error's text tells its cause; another wrong answer may be a new bug.
            if outcome.kind != WRONG_ANSWER and "signal" not in outcome.kind:
                tally.reported.add(outcome.kind)
            tally.failures.append(_report(lab, options, (seed, number), trial, outcome))
            print(tally.failures[-1], flush=True)
            if len(tally.failures) == options.max_failures:
                return
        elif failed:
            print(f"--seed {seed} --only {number}: again {outcome.kind}\n", flush=True)
        elif options.verbose and outcome.verdict.value.startswith("skipped"):
            print(
                f"--seed {seed} --only {number}: {outcome.verdict.value} {described}\n"
            )


def run_seeds(
    installation: Installation, options: Options, seeds: Iterable[int]
) -> Tally:
    """On a cluster of its own, so that a crash disturbs no other job."""
    tally = Tally()
    with (
        running_cluster(installation, MAX_WORKERS, SERVER_OPTIONS) as cluster,
        closing(Lab(cluster)) as lab,
    ):
        for seed in seeds:
            if len(tally.failures) == options.max_failures:
                break
            _run_seed(lab, options, seed, tally)
    return tally
