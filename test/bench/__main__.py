"""Runs the same queries on one node, stock postgres_fdw, join_opt and Citus."""

import argparse
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from harness import Installation, private_installation, scratch_directory

from . import report, systems
from .measure import Result, first_difference, measure
from .memory import Peak, exchange_peaks
from .star import star_suite
from .suite import Suite, Workload
from .systems import JOIN_OPT, System, Testbed
from .targets import print_targets
from .tpch import NoGenerator, tpch_suite

MEMORY = "memory"
STAR_NAMES = [*(workload.name for workload in star_suite(1).workloads), MEMORY]
TPCH_NAMES = [f"q{number}" for number in range(1, 23)]
GROUPS = {"star": STAR_NAMES, "tpch": TPCH_NAMES}


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/run bench", description=__doc__)
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        default=list(GROUPS),
        help=f"star, tpch, q1 to q22, {', '.join(STAR_NAMES)} (default: all)",
    )
    add("--scale", type=float, default=1, help="1 is 10M orders, and TPC-H scale 1")
    add(
        "--systems",
        type=lambda text: text.split(","),
        help=f"comma-separated, from: {', '.join(systems.NAMES)}",
    )
    add("--citus", metavar="PG_CONFIG", help="of an installation that has Citus")
    add("--data", type=Path, metavar="DIR", help="keep the loaded data for next time")
    add("--time-limit", type=float, default=30, help="seconds for a TPC-H query")
    add("--duckdb-python", type=Path, help="an interpreter with DuckDB 1.1.3")
    add("--conf", action="append", default=[], help="a line for every postgresql.conf")
    arguments = parser.parse_args()

    citus = [systems.CITUS, systems.CITUS_TUNED]
    default = [systems.ONE_NODE, systems.STOCK, JOIN_OPT]
    chosen = arguments.systems or default + (citus if arguments.citus else [])
    workloads = {w for name in arguments.workloads for w in GROUPS.get(name, [name])}
    unknown = workloads.difference(STAR_NAMES, TPCH_NAMES)
    if unknown := unknown | set(chosen).difference(systems.NAMES):
        parser.error(f"no such workload or system: {', '.join(sorted(unknown))}")
    if set(chosen).intersection(citus) and not arguments.citus:
        parser.error("the Citus systems need --citus")
    if arguments.scale < 0.001:
        parser.error("the smallest scale is 0.001")
    # In this order the first answer, which the others must match, is never ours.
    arguments.systems = [name for name in systems.NAMES if name in chosen]
    arguments.workloads = workloads
    return arguments


def _suites(arguments: argparse.Namespace, data: Path) -> list[Suite]:
    suites = []
    if arguments.workloads.intersection(STAR_NAMES):
        suites.append(star_suite(arguments.scale))
    if arguments.workloads.intersection(TPCH_NAMES):
        try:
            limit, python = arguments.time_limit, arguments.duckdb_python
            suites.append(tpch_suite(arguments.scale, limit, data, python))
        except NoGenerator as reason:
            if not suites:
                sys.exit(f"Cannot run TPC-H: {reason}")
            print(f"Leaving out TPC-H: {reason}")
    return [
        replace(s, workloads=[w for w in s.workloads if w.name in arguments.workloads])
        for s in suites
    ]


def _compare(
    workload: Workload, running: list[System], limit: float
) -> dict[str, Result]:
    results = {}
    expected = workload.answer
    for system in running:
        print(f"{workload.name:18} {system.name:16} ", end="")
        result = results[system.name] = measure(system, workload, limit)
        note = ""
        if result.rows is not None and expected is None:
            expected, note = result.rows, "the answer to match"
        elif result.rows is not None and expected is not None:
            if difference := first_difference(result.rows, expected):
                result.faults.append(f"wrong answer: {difference}")
            note = "same answer" if workload.answer is None else "the published answer"
        time = f"{report.figure(result.usage.seconds)} s" if result.usage else ""
        print(f"{time or result.unfinished:12} {'; '.join(result.faults) or note}")
    return results


def main() -> int:
    arguments = _parse_arguments()
    by_suite: dict[str, report.Results] = {}
    peaks: tuple[Peak, Peak] | None = None
    citus = Installation.of(arguments.citus) if arguments.citus else None

    print("Building join_opt")
    with private_installation() as installation, scratch_directory() as scratch:
        data = (arguments.data or scratch).resolve()
        data.mkdir(parents=True, exist_ok=True)
        for suite in _suites(arguments, data):
            with ExitStack() as cleanup:
                bed = Testbed(suite, installation, data, cleanup, citus, arguments.conf)
                running = {name: bed.system(name) for name in arguments.systems}
                by_suite[suite.name] = {
                    w.name: _compare(w, list(running.values()), suite.time_limit)
                    for w in suite.workloads
                }
                wanted = suite.name == "star" and MEMORY in arguments.workloads
                if wanted and JOIN_OPT in running:
                    print("Sampling the exchange's memory")
                    peaks = exchange_peaks(running[JOIN_OPT], suite.scale)

    everything: report.Results = {}
    for name, results in by_suite.items():
        if results:
            report.print_usage(f"{name}, scale {arguments.scale:g}", results)
            report.print_totals(results)
            report.print_plans(results)
        everything |= results
    print_targets(everything, peaks, arguments.scale)

    faults = [
        f"FAILED: {workload} on {system}: {fault}"
        for workload, by_system in everything.items()
        for system, result in by_system.items()
        for fault in result.faults
    ]
    print("", *faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
