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
    column_cache,
    connections,
    estimates,
    everyday,
    filters,
    latency,
    lookup,
    report,
    reports,
    scaling,
    skew,
    slow_link,
    spill,
    systems,
    tpch_layouts,
    tpch_targets,
)
from .duckdb_peer import DuckDB, running_duckdb
from .duckdb_python import NoDuckDB
from .measure import Result, first_difference, measure
from .memory import exchange_peaks
from .star import report_suite, star_suite
from .suite import Suite, Workload
from .systems import CACHE_OFF, DUCKDB, JOIN_OPT, System, Testbed
from .targets import report_verdicts, star_verdicts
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
CACHE_STUDIES = {
    "cache-small": column_cache.too_small,
    "cache-updates": column_cache.after_updates,
    "cache-growth": column_cache.growth,
}
TPCH_STUDIES = [TPCH_FILTERS, TPCH_LAYOUTS, *CACHE_STUDIES]
STUDIES = [*STAR_STUDIES, *TPCH_STUDIES, *CLUSTER_STUDIES]

# By name.
Running = dict[str, System | DuckDB]


def _compare(
    workload: Workload, running: Running, limit: float, runs: int
) -> dict[str, Result]:
    results = {}
    expected, source = workload.answer, None
    for name, system in running.items():
        print(f"{workload.name:18} {name:16} ", end="")
        if isinstance(system, DuckDB):
            result = results[name] = system.measure(workload, runs)
        else:
            result = results[name] = measure(system, workload, limit, runs)
        note = ""
        if result.rows is not None and expected is None:
            expected, source, note = result.rows, name, "the answer to match"
        elif result.rows is not None and expected is not None:
            slack = workload.duckdb_slack if DUCKDB in (name, source) else 0
            difference = first_difference(
                result.rows, expected, workload.ordered, slack
            )
            if difference:
                result.faults.append(f"wrong answer: {difference}")
            if workload.answer is not None:
                result.matches_published = difference is None
            note = "same answer" if workload.answer is None else "the published answer"
        time = f"{report.figure(result.usage.seconds)} s" if result.usage else ""
        print(f"{time or result.unfinished:12} {'; '.join(result.faults) or note}")
        result.rows = None  # there may be millions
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

    def _start_systems(self, bed: Testbed) -> Running:
        running: Running = {}
        for name in self.arguments.systems:
            if name != DUCKDB:
                running[name] = bed.system(name)
                continue
            try:
                peer = running_duckdb(bed, self.arguments.duckdb_python)
                running[name] = bed.cleanup.enter_context(peer)
            except NoDuckDB as reason:
                print(f"Leaving out {DUCKDB}: {reason}")
        return running

    def _compare_all(self, suite: Suite, running: Running) -> report.Results:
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
        if not self._wants(*STAR_NAMES, *reports.NAMES, *STAR_STUDIES):
            return
        scale, compared = self.arguments.scale, self._wants(*STAR_NAMES, *reports.NAMES)
        with self._testbed(star_suite(scale)) as bed:
            running = self._start_systems(bed) if compared else {}
            if self._wants(*STAR_NAMES):
                results = self._compare_all(bed.suite, running)
                peaks = None
                if self._wants(MEMORY) and JOIN_OPT in running:
                    print("Sampling the exchange's memory")
                    peaks = exchange_peaks(bed.system(JOIN_OPT), scale)
                self.verdicts += star_verdicts(results, peaks)
            if self._wants(*reports.NAMES):
                results = self._compare_all(report_suite(scale), running)
                self.verdicts += report_verdicts(results)
                self.verdicts.append(column_cache.first_runs("reports", results))
            for name, study in STAR_STUDIES.items():
                if self._wants(name):
                    self.verdicts += study(
                        bed.system(JOIN_OPT), scale, self.arguments.runs
                    )

    def tpch(self) -> None:
        if self._wants(*QUERIES):
            with self._testbed(self._tpch_suite(self.arguments.scale)) as bed:
                running = self._start_systems(bed)
                if self._wants(TPCH_FILTERS):
                    running[systems.UNFILTERED] = systems.unfiltered(
                        bed.system(JOIN_OPT)
                    )
                results = self._compare_all(bed.suite, running)
            self.verdicts += tpch_targets.verdicts(results)
            self.verdicts.append(column_cache.first_runs("TPC-H", results))
        lab = column_cache.Lab(
            self._tpch_suite, self._testbed, self.arguments.scale, self.arguments.runs
        )
        for name, study in CACHE_STUDIES.items():
            if self._wants(name):
                self.verdicts.append(study(lab))
        if self._wants(TPCH_LAYOUTS):
            natural = self._tpch_suite(tpch_layouts.SCALE)
            self.verdicts += tpch_layouts.verdicts(natural, self._testbed)

    def everyday(self) -> None:
        if not self._wants(*everyday.QUERIES):
            return
        suite = everyday.everyday_suite(self.arguments.scale)
        unable = (systems.CITUS, systems.CITUS_TUNED, DUCKDB)
        with self._testbed(replace(suite, time_limit=self.arguments.time_limit)) as bed:
            names = [name for name in self.arguments.systems if name not in unable]
            results = self._compare_all(bed.suite, {n: bed.system(n) for n in names})
            self.verdicts += everyday.verdicts(results)
            if JOIN_OPT in names:
                self.verdicts.append(everyday.policy_verdict(bed.system(JOIN_OPT)))

    def writes(self) -> None:
        if not self._wants(*WRITE_NAMES):
            return
        scale, limit = self.arguments.scale, self.arguments.time_limit
        chosen = [write for write in all_writes(scale) if self._wants(write.name)]
        # Citus has the only dimension as a reference table, tuned or not.
        names = dict.fromkeys(
            systems.CITUS if name == systems.CITUS_TUNED else name
            for name in self.arguments.systems
            if name == JOIN_OPT or (chosen and name not in (DUCKDB, CACHE_OFF))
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
