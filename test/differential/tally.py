"""Counts what came of the trials, and tells whether a run has passed."""

from collections import Counter
from dataclasses import dataclass, field

from .reach import Fate, Reach
from .trial import Verdict

# Each skip is a query that the generator should not have written.  A run fails if
# they are more than this share of its queries, and more than a few.
_SKIP_SHARE = 0.005
_FEW_SKIPS = 3

# Likewise for the writes that may be refused.  One schema with only plain workers can
# account for the few.
_REFUSAL_SHARE = 0.05
_FEW_REFUSALS = 30


@dataclass
class Tally:
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    reaches: Counter[Reach] = field(default_factory=Counter)
    fates: Counter[tuple[str, Fate]] = field(default_factory=Counter)  # by their form
    ignored: int = 0
    failures: list[str] = field(default_factory=list)  # a line for each
    reported: set[str] = field(default_factory=set)  # kinds not to shrink again

    def add(self, other: "Tally") -> None:
        self.verdicts += other.verdicts
        self.reaches += other.reaches
        self.fates += other.fates
        self.ignored += other.ignored
        self.failures += other.failures

    @property
    def queries(self) -> int:
        """Or transactions."""
        return self.verdicts.total() - self.verdicts[Verdict.DISCARDED] + self.ignored

    def _count(self, fate: Fate, form: str | None = None) -> int:
        return sum(
            n for (f, had), n in self.fates.items() if had is fate and form in (None, f)
        )

    @property
    def writes(self) -> int:
        """Those that were compared."""
        return self.fates.total() - self._count(Fate.REFUSED)

    @property
    def skips(self) -> int:
        return sum(count for verdict, count in self.verdicts.items() if verdict.is_skip)

    @property
    def skips_too_many(self) -> bool:
        return self.skips > max(_FEW_SKIPS, _SKIP_SHARE * self.queries)

    @property
    def refuses_too_many(self) -> bool:
        most = max(_FEW_REFUSALS, _REFUSAL_SHARE * self.fates.total())
        return self._count(Fate.REFUSED) > most

    @property
    def passed(self) -> bool:
        return not (self.failures or self.skips_too_many or self.refuses_too_many)

    def share(self, least: Reach) -> float:
        reached = sum(count for reach, count in self.reaches.items() if reach >= least)
        return reached / max(1, self.reaches.total())

    def share_written(self) -> float:
        """Of the writes that could run on the workers, the share that did."""
        there = self._count(Fate.ON_WORKERS)
        return there / max(1, there + self._count(Fate.STOCK))

    def _where_they_ran(self) -> list[str]:
        reads = [
            f"{self.share(Reach.PARTLY):8.1%}  ran on the workers,"
            f" {self.share(Reach.WHOLLY):.1%} with no join left on the coordinator"
        ]
        return (reads if self.reaches else []) + (self._fates() if self.fates else [])

    def _fates(self) -> list[str]:
        rows = [["", *(fate.value for fate in Fate)]]
        for form in *sorted({form for form, _ in self.fates}), None:
            rows.append([form or "all", *(str(self._count(f, form)) for f in Fate)])
        return [
            f"{self.writes:8}  writes compared",
            f"{self.share_written():8.1%}  ran on the workers, of those that could",
            *(f"{name:26}" + "".join(f"{c:>13}" for c in row) for name, *row in rows),
        ]

    def progress(self) -> str:
        done = (
            f"{self.writes} writes" if not self.reaches else f"{self.queries} queries"
        )
        return f"{done}, {self.skips} skipped, {len(self.failures)} failed"

    def summary(self) -> str:
        lines = [
            f"{self.verdicts[v]:8}  {v.value}" for v in Verdict if self.verdicts[v]
        ]
        if self.ignored:
            lines.append(f"{self.ignored:8}  failures that --ignore matched")
        lines += self._where_they_ran()
        if self.skips_too_many:
            lines.append(f"FAILED: more than {_SKIP_SHARE:.1%} of them were skipped")
        if self.refuses_too_many:
            lines.append(f"FAILED: more than {_REFUSAL_SHARE:.0%} of them were refused")
        return "\n".join(lines + self.failures)
