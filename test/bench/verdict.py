"""The table of targets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .measure import Result
from .report import print_table


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: str = ""
    met: bool | None = None  # None if this run did not measure it
    faults: Sequence[str] = ()  # each fails the whole run


def judge(target: str, measured: str, met: bool, basis: Iterable[Result]) -> Verdict:
    """A figure from a wrong answer or the wrong strategy meets nothing."""
    faults = [fault for result in basis for fault in result.faults]
    return Verdict(
        target, faults[0] if faults else measured, met and not faults, faults
    )


def print_targets(verdicts: Sequence[Verdict], scale: float) -> None:
    words = {True: "met", False: "MISSED", None: "not measured"}
    title = "Targets" if scale == 1 else f"Targets (set for scale 1, run at {scale:g})"
    rows = [[v.target, v.measured, words[v.met]] for v in verdicts]
    print_table(title, ["Target", "Measured", "Verdict"], rows)
