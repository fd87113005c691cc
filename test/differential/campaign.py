"""Runs the trials of a range of seeds, and counts what came of them."""

import itertools
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness import Installation, running_cluster

from .dice import Dice
from .lab import SERVER_OPTIONS, Lab, Workers
from .queries import draw_query
from .reach import Reach
from .results import WRONG_ANSWER, statements_of
from .schema import MAX_WORKERS, draw_schema
from .script import script_of
from .settings import draw_settings, draw_worker_settings
from .shrink import shrink
from .trial import IN_SET_UP, Outcome, Trial, Verdict, run_trial

# The workers' settings change only after this many draws, since that takes new
# sessions, whose empty caches cost as much as ten queries.
_SESSION = 150

_PROGRESS_SECONDS = 60

# Each skip is a query that the generator should not have written.  A run fails if
# they are more than this share of its queries, and more than a few.
_SKIP_SHARE = 0.005
_FEW_SKIPS = 3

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


@dataclass
class Tally:
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    reaches: Counter[Reach] = field(default_factory=Counter)
    ignored: int = 0
    failures: list[str] = field(default_factory=list)  # a line for each
    reported: set[str] = field(default_factory=set)  # kinds not to shrink again

    def add(self, other: "Tally") -> None:
        self.verdicts += other.verdicts
        self.reaches += other.reaches
        self.ignored += other.ignored
        self.failures += other.failures

    @property
    def queries(self) -> int:
        return self.verdicts.total() - self.verdicts[Verdict.DISCARDED] + self.ignored

    @property
    def skips(self) -> int:
        return sum(count for verdict, count in self.verdicts.items() if verdict.is_skip)

    @property
    def skips_too_many(self) -> bool:
        return self.skips > max(_FEW_SKIPS, _SKIP_SHARE * self.queries)

    @property
    def passed(self) -> bool:
        return not self.failures and not self.skips_too_many

    def share(self, least: Reach) -> float:
        reached = sum(count for reach, count in self.reaches.items() if reach >= least)
        return reached / max(1, self.reaches.total())

    def progress(self) -> str:
        failed = len(self.failures)
        return f"{self.queries} queries, {self.skips} skipped, {failed} failed"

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
        if self.skips_too_many:
            lines.append(f"FAILED: more than {_SKIP_SHARE:.1%} of them were skipped")
        return "\n".join(lines + self.failures)


def trials_of(seed: int, lab: Lab, first: int = 0) -> Iterator[Trial]:
    """Each has dice of its own, so that it does not depend on those before it."""
    schema = draw_schema(Dice(seed))
    links_at = Dice(f"{seed} connect").choice([0, 0, _SESSION, _SESSION])
    plain = Dice(f"{seed} plain").choice([0] * 14 + [1, MAX_WORKERS])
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
        session = Dice(f"{seed} workers {number // _SESSION}")
        workers = Workers(draw_worker_settings(session), number >= links_at, plain)
        advised = dice.chance(0.01)
        yield Trial(
            schema, query, settings, workers, explain_options, needs_rows, advised
        )


def _text(trial: Trial) -> str:
    setup, statements = statements_of(trial.query)
    return "; ".join([*setup, *statements])


def _describe(trial: Trial, outcome: Outcome) -> str:
    where = ", with other collations" * trial.schema.other_collations
    settings = f"{trial.settings}, {trial.workers}{where}"
    return f"{outcome.kind}\n{outcome.detail[:1500]}\n{_text(trial)}\n{settings}"


def _report(
    lab: Lab, options: Options, name: tuple[int, int], trial: Trial, outcome: Outcome
) -> Trial:
    """Shrink a failure, print it and write its script."""
    if not outcome.kind.startswith(IN_SET_UP):
        trial, outcome = shrink(lab, trial, outcome, options.shrink_seconds)
        stock = replace(trial, settings={**trial.settings, "join_opt.enabled": "off"})
        if run_trial(lab, stock).kind == outcome.kind:
            detail = f"{outcome.detail[:1400]}\nIt also differs with join_opt off."
            outcome = replace(outcome, detail=detail)
    seed, number = name
    heading = f"--seed {seed} --only {number}: "
    options.output.mkdir(parents=True, exist_ok=True)
    path = options.output / f"{seed}-{number}.sql"
    comment = f"{heading}{outcome.kind}\n{outcome.detail[:1500]}"
    path.write_text(script_of(trial, comment))
    print(f"{heading}{_describe(trial, outcome)}\n{path}\n", flush=True)
    return trial


def _outcomes(
    lab: Lab, options: Options, seed: int
) -> Iterator[tuple[int, Trial, Outcome]]:
    if options.only is not None:
        trial = replace(next(trials_of(seed, lab, options.only)), needs_rows=False)
        yield options.only, trial, run_trial(lab, trial)
        return
    counted = 0
    for number, trial in enumerate(trials_of(seed, lab)):
        outcome = run_trial(lab, trial)
        yield number, trial, outcome
        counted += outcome.verdict is not Verdict.DISCARDED
        if counted == options.per_seed or outcome.kind.startswith(IN_SET_UP):
            return


def _has_enough(options: Options, tally: Tally) -> bool:
    return 0 < options.max_failures <= len(tally.failures)


def _run_seed(lab: Lab, options: Options, seed: int, tally: Tally) -> None:
    for number, trial, outcome in _outcomes(lab, options, seed):
        name = f"--seed {seed} --only {number}"
        failed = outcome.verdict is Verdict.FAILED
        if failed and options.ignore:
            if re.search(options.ignore, _describe(trial, outcome)):
                tally.ignored += 1
                continue
        tally.verdicts[outcome.verdict] += 1
        if outcome.reach is not None:
            tally.reaches[outcome.reach] += 1
        if outcome.verdict.is_skip:
            shown = (
                _describe(trial, outcome) + "\n" if options.verbose else outcome.kind
            )
            print(f"{name}: {outcome.verdict.value}: {shown}", flush=True)
        if not failed:
            continue
        if outcome.kind in tally.reported:
            print(f"{name}: again {outcome.kind}\n", flush=True)
        else:
            trial = _report(lab, options, (seed, number), trial, outcome)
        # An internal error's text tells its cause.  Any other failure may be a new bug.
        if not re.search(rf"{WRONG_ANSWER}|no error|signal|^2[123]", outcome.kind):
            tally.reported.add(outcome.kind)
        place = f"query {tally.queries} of its job"
        tally.failures.append(f"{name} ({place}): {outcome.kind}: {_text(trial)[:300]}")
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
            _run_seed(lab, options, seed, tally)
            if time.monotonic() - shown > _PROGRESS_SECONDS:
                shown = time.monotonic()
                print(f"up to seed {seed} in this job: {tally.progress()}", flush=True)
    return tally
