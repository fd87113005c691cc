"""Runs the same queries on one node, postgres_fdw, join_opt, DuckDB and Citus."""

import argparse
import sys
from pathlib import Path

from harness import private_installation, scratch_directory

from . import everyday, report, reports, saved, systems
from .duckdb_python import NoDuckDB
from .measure import RUNS
from .run import STAR_NAMES, STUDIES, TPCH_FILTERS, TPCH_STUDIES, WRITE_NAMES, Run
from .systems import JOIN_OPT
from .tpch import QUERIES
from .verdict import print_targets

GROUPS = {
    "star": STAR_NAMES,
    "reports": reports.NAMES,
    "tpch": QUERIES,
    "everyday": list(everyday.QUERIES),
    "writes": WRITE_NAMES,
    "studies": STUDIES,
}


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/run bench", description=__doc__)
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        help=", ".join(
            [*GROUPS, *(name for names in GROUPS.values() for name in names)]
        )
        + " (default: all)",
    )
    add("--scale", type=float, default=1, help="1 is 10M orders, and TPC-H scale 1")
    add(
        "--systems",
        type=lambda text: text.split(","),
        help=f"comma-separated, from: {', '.join(systems.NAMES)}",
    )
    add("--runs", type=int, default=RUNS, help="warm runs, which follow two others")
    add("--citus", metavar="PG_CONFIG", help="of an installation that has Citus")
    add("--data", type=Path, metavar="DIR", help="keep the loaded data for next time")
    add(
        "--time-limit",
        type=float,
        default=30,
        help="seconds for a TPC-H or everyday query, or a write",
    )
    add("--duckdb-python", type=Path, help="an interpreter with DuckDB")
    add("--save", type=Path, metavar="FILE", help="write the times, for make chart")
    add("--conf", action="append", default=[], help="a line for every postgresql.conf")
    arguments = parser.parse_args()

    citus = [systems.CITUS, systems.CITUS_TUNED]
    default = [systems.ONE_NODE, systems.STOCK, systems.DUCKDB]
    default += [JOIN_OPT, systems.CACHE_OFF]
    chosen = arguments.systems or default + (citus if arguments.citus else [])
    everything = [
        "star",
        "reports",
        "tpch",
        "everyday",
        "writes",
        *(["studies"] if JOIN_OPT in chosen else []),
    ]
    named = arguments.workloads or everything
    workloads = {w for name in named for w in GROUPS.get(name, [name])}
    if TPCH_FILTERS in workloads and workloads.isdisjoint(QUERIES):
        workloads.update(QUERIES)
    unknown = workloads.difference(*GROUPS.values())
    if unknown := unknown | set(chosen).difference(systems.NAMES):
        parser.error(f"no such workload or system: {', '.join(sorted(unknown))}")
    if set(chosen).intersection(citus) and not arguments.citus:
        parser.error("the Citus systems need --citus")
    if workloads.intersection(STUDIES) and JOIN_OPT not in chosen:
        parser.error("the studies need the system join_opt")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if arguments.scale < 0.001:
        parser.error("the smallest scale is 0.001")
    arguments.systems = [name for name in systems.NAMES if name in chosen]
    arguments.workloads = workloads
    return arguments


def main() -> int:
    arguments = _parse_arguments()
    print("Building join_opt")
    with (
        private_installation(assertions=False) as installation,
        scratch_directory() as scratch,
    ):
        data = (arguments.data or scratch).resolve()
        data.mkdir(parents=True, exist_ok=True)
        run = Run(arguments, installation, data)
        run.star()
        try:
            run.tpch()
        except NoDuckDB as reason:
            if arguments.workloads <= {*QUERIES, *TPCH_STUDIES}:
                sys.exit(f"Cannot run TPC-H: {reason}")
            print(f"Leaving out TPC-H: {reason}")
        run.everyday()
        run.writes()
        run.own_clusters()

    for name, results in run.by_suite.items():
        if results:
            report.print_usage(f"{name}, scale {arguments.scale:g}", results)
            report.print_totals(results)
            report.print_plans(results)
    print_targets(run.verdicts, arguments.scale)

    faults = run.faults()
    print("", *faults, sep="\n")
    if arguments.save:
        saved.save(run.by_suite, arguments.scale, arguments.save)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
