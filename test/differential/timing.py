"""Times generated queries on large tables, with join_opt and without it."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import replace

from .dice import Dice
from .lab import Lab, Workers
from .queries import draw_query
from .results import Error, run
from .schema import draw_schema
from .settings import draw_settings, for_oracle
from .trial import Outcome, Trial, Verdict, run_trial

TOO_SLOW = "over three times stock's time"

# A few round trips more or less are within the noise.
_FACTOR, _ALLOWANCE = 3, 0.02
_TRIES = 3
_STOCK_LIMIT_MS = 2000


def timed_trials_of(seed: int, lab: Lab, first: int = 0) -> Iterator[Trial]:
    """Under the defaults, but for the settings that bear on the answer."""
    schema = draw_schema(Dice(seed), is_large=True)
    for number in itertools.count(first):
        dice = Dice(f"{seed} {number}")
        query = draw_query(dice, schema, lab.catalog)
        settings = for_oracle(draw_settings(dice, lab.choices, 0))
        if query.generic_plan:
            settings["plan_cache_mode"] = "force_generic_plan"
        yield Trial(schema, query, settings, Workers(linked=True), "", False)


def _seconds(lab: Lab, trial: Trial, enabled: str, limit_ms: float) -> float | None:
    """None if it fails, or is stopped at the limit."""
    settings = {"join_opt.enabled": enabled, "statement_timeout": f"{limit_ms:.0f}"}
    start = time.perf_counter()
    results = run(lab.subject, trial.query, {**trial.settings, **settings})
    seconds = time.perf_counter() - start
    return None if any(isinstance(result, Error) for result in results) else seconds


def run_timed_trial(lab: Lab, trial: Trial) -> Outcome:
    """The answer is checked first, which also warms the caches."""
    start = time.perf_counter()
    outcome = run_trial(lab, trial)
    ours = time.perf_counter() - start
    if outcome.verdict not in (Verdict.SAME_ROWS, Verdict.BOTH_EMPTY):
        return outcome
    for _ in range(_TRIES):
        # Once stock has taken a third of our time, it need not finish.
        limit_ms = min(1000 * ours / _FACTOR + 1, _STOCK_LIMIT_MS)
        stock = _seconds(lab, trial, "off", limit_ms) if ours > _ALLOWANCE else None
        if stock is None:
            return outcome
        ours = min(ours, _seconds(lab, trial, "on", 1000 * ours + 1) or ours)
        if ours <= _FACTOR * stock + _ALLOWANCE:
            return outcome
    detail = f"{ours:.3f} s against {stock:.3f} s"
    return replace(outcome, verdict=Verdict.FAILED, kind=TOO_SLOW, detail=detail)


def as_it_is(
    _lab: Lab, trial: Trial, outcome: Outcome, _seconds: float
) -> tuple[Trial, Outcome]:
    """In the place of shrinking, since smaller tables would take no time."""
    return trial, outcome
