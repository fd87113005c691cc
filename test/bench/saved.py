"""A run's times as a JSON file, from which `make chart` works."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from .measure import Result
from .report import Results


@dataclass(frozen=True)
class Times:
    """Seconds.  A query that is unfinished, or gave a wrong answer, has only a note."""

    first: float | None = None
    second: float | None = None
    warm: float | None = None
    note: str = ""


# By workload, then by system.
SuiteTimes = dict[str, dict[str, Times]]


def _times(result: Result) -> Times:
    if result.faults or result.usage is None:
        return Times(note=result.unfinished.split(":")[0] or "failed")
    first, second = (
        run.seconds if run else None for run in (result.first, result.second)
    )
    return Times(first, second, result.usage.seconds)


def save(by_suite: Mapping[str, Results], scale: float, path: Path) -> None:
    suites = {
        f"{suite}, scale {scale:g}": {
            workload: {system: asdict(_times(r)) for system, r in by_system.items()}
            for workload, by_system in results.items()
        }
        for suite, results in by_suite.items()
        if results
    }
    path.write_text(json.dumps(suites, indent=1))


def load(path: Path) -> dict[str, SuiteTimes]:
    """By title."""
    return {
        title: {
            workload: {system: Times(**times) for system, times in by_system.items()}
            for workload, by_system in suite.items()
        }
        for title, suite in json.loads(path.read_text()).items()
    }
