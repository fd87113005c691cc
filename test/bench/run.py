"""One run of the benchmark: the workloads that there are, and their order."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness import Installation

from . import (
    adoption,
    cliffs,
    connections,
    estimates,
    everyday,
    filters,
    latency,
    lookup,
    report,
    scaling,
    skew,
    slow_link,
    spill,
    systems,
    tpch_layouts,
    tpch_targets,
)
from .measure import Result, first_difference, measure
from .memory import exchange_peaks
from .star import star_suite
from .suite import Suite, Workload
from .systems import JOIN_OPT, System, Testbed
from .targets import star_verdicts
from .tpch import QUERIES, tpch_suite
from .verdict import Verdict
from .write_suite import all_writes, write_suite
from .write_targets import memory_verdicts, write_verdicts
from .writes import race_write

MEMORY = "memory"
STAR_NAMES = [*(workload.name for workload in star_suite(1).workloads), MEMORY]
WRITE_MEMORY = "write-memory"
WRITE_NAMES = [*(write.name for write in all_writes(1)), WRITE_MEMORY]

# A study compares join_opt with itself.
TPCH_FILTERS, TPCH_LAYOUTS = "tpch-filters", "tpch-layouts"
STAR_STUDIES = {
    "filters": filters.verdicts,
    "statistics": estimates.verdicts,
    "lookup": lookup.verdicts,
    "spill": spill.verdicts,
}
CLUSTER_STUDIES = {
    "skew": skew.verdicts,
    "slow-link": slow_link.verdicts,
    "latency": latency.verdicts,
    "growth": scaling.growth,
    "parallel": scaling.parallel,
    "workers": scaling.workers,
    "clients": connections.clients,
    "many-workers": connections.many_workers,
    "distribute": adoption.distribution,
    "plain-workers": adoption.plain_workers,
    "cliffs": cliffs.verdicts,
}
STUDIES = [*STAR_STUDIES, TPCH_FILTERS, TPCH_LAYOUTS, *CLUSTER_STUDIES]


def _compare(
    workload: Workload, running: list[System], limit: float, runs: int
) -> dict[str, Result]:
    results = {}
    expected = workload.answer
    for system in running:
        print(f"{workload.name:18} {system.name:16} ", end="")
        result = results[system.name] = measure(system, workload, limit, runs)
        note = ""
        if result.rows is not None and expected is None:
            expected, note = result.rows, "the answer to match"
        elif result.rows is not None and expected is not None:
            if difference := first_difference(result.rows, expected):
                result.faults.append(f"wrong answer: {difference}")
            if workload.answer is not None:
                result.matches_published = difference is None
            note = "same answer" if workload.answer is None else "the published answer"
        time = f"{report.figure(result.usage.seconds)} s" if result.usage else ""
        print(f"{time or result.unfinished:12} {'; '.join(result.faults) or note}")
    return results


@dataclass
class Run:
    arguments: argparse.Namespace
    installation: Installation
    data: Path
    by_suite: dict[str, report.Results] = field(default_factory=dict)
    verdicts: list[Verdict] = field(default_factory=list)

    def _wants(self, *names: str) -> bool:
        return not self.arguments.workloads.isdisjoint(names)

    @contextmanager
    def _testbed(self, suite: Suite) -> Iterator[Testbed]:
        citus = Installation.of(self.arguments.citus) if self.arguments.citus else None
        with ExitStack() as cleanup:
            conf = self.arguments.conf
            yield Testbed(suite, self.installation, self.data, cleanup, citus, conf)

    def _compare_all(self, suite: Suite, running: list[System]) -> report.Results:
        self.by_suite[suite.name] = {
            w.name: _compare(w, running, suite.time_limit, self.arguments.runs)
            for w in suite.workloads
            if self._wants(w.name)
        }
        return self.by_suite[suite.name]

    def _tpch_suite(self, scale: float) -> Suite:
        limit, python = self.arguments.time_limit, self.arguments.duckdb_python
        return tpch_suite(scale, limit, self.data, python)

    def star(self) -> None:
        if not self._wants(*STAR_NAMES, *STAR_STUDIES):
            return
        scale, compared = self.arguments.scale, self._wants(*STAR_NAMES)
        with self._testbed(star_suite(scale)) as bed:
            names = self.arguments.systems if compared else [JOIN_OPT]
            running = {name: bed.system(name) for name in names}
            if compared:
                results = self._compare_all(bed.suite, list(running.values()))
                peaks = None
                if self._wants(MEMORY) and JOIN_OPT in running:
                    print("Sampling the exchange's memory")
                    peaks = exchange_peaks(running[JOIN_OPT], scale)
                self.verdicts += star_verdicts(results, peaks)
            for name, study in STAR_STUDIES.items():
                if self._wants(name):
                    self.verdicts += study(
                        running[JOIN_OPT], scale, self.arguments.runs
                    )

    def tpch(self) -> None:
        if self._wants(*QUERIES):
            with self._testbed(self._tpch_suite(self.arguments.scale)) as bed:
                running = {name: bed.system(name) for name in self.arguments.systems}
                if self._wants(TPCH_FILTERS):
                    running[systems.UNFILTERED] = systems.unfiltered(running[JOIN_OPT])
                results = self._compare_all(bed.suite, list(running.values()))
            self.verdicts += tpch_targets.verdicts(results)
        if self._wants(TPCH_LAYOUTS):
            natural = self._tpch_suite(tpch_layouts.SCALE)
            self.verdicts += tpch_layouts.verdicts(natural, self._testbed)

    def everyday(self) -> None:
        if not self._wants(*everyday.QUERIES):
            return
        suite = everyday.everyday_suite(self.arguments.scale)
        citus = (systems.CITUS, systems.CITUS_TUNED)
        with self._testbed(replace(suite, time_limit=self.arguments.time_limit)) as bed:
            names = [name for name in self.arguments.systems if name not in citus]
            running = {name: bed.system(name) for name in names}
            results = self._compare_all(bed.suite, list(running.values()))
            self.verdicts += everyday.verdicts(results)
            if JOIN_OPT in running:
                self.verdicts.append(everyday.policy_verdict(running[JOIN_OPT]))

    def writes(self) -> None:
        if not self._wants(*WRITE_NAMES):
            return
        scale, limit = self.arguments.scale, self.arguments.time_limit
        chosen = [write for write in all_writes(scale) if self._wants(write.name)]
        # Citus has the only dimension as a reference table, tuned or not.
        names = dict.fromkeys(
            systems.CITUS if name == systems.CITUS_TUNED else name
            for name in self.arguments.systems
            if chosen or name == JOIN_OPT
        )
        with self._testbed(write_suite(scale)) as bed:
            running = {name: bed.system(name) for name in names}
            for write in chosen:
                results = race_write(
                    write, list(running.values()), limit, self.arguments.runs
                )
                self.by_suite.setdefault(bed.suite.name, {})[write.name] = {**results}
                self.verdicts += write_verdicts(write, results)
            if self._wants(WRITE_MEMORY) and JOIN_OPT in running:
                print("Sampling the writes' memory")
                self.verdicts += memory_verdicts(running[JOIN_OPT], scale, limit)

    def own_clusters(self) -> None:
        scale, conf = self.arguments.scale, self.arguments.conf
        for name, study in CLUSTER_STUDIES.items():
            if self._wants(name):
                self.verdicts += study(self.installation, scale, conf)

    def faults(self) -> list[str]:
        places = {
            fault: v.target for v in reversed(self.verdicts) for fault in v.faults
        }
        compared = [
            (f"{workload} on {system}", fault)
            for results in self.by_suite.values()
            for workload, by_system in results.items()
            for system, result in by_system.items()
            for fault in result.faults
        ]
        # A target repeats the faults of the results that it rests on.
        for _, fault in compared:
            places.pop(fault, None)
        found = [*compared, *((place, fault) for fault, place in places.items())]
        return [f"FAILED: {place}: {fault}" for place, fault in found]
