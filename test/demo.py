"""Shows a broadcast join and a shuffle join, with the extension off and on."""

import argparse
import signal
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from dataclasses import replace

from bench.measure import Result, first_difference, measure
from bench.report import figure, megabytes, print_table
from bench.star import order_count, star_suite
from bench.suite import SHARDS, WORKERS, Workload
from bench.systems import JOIN_OPT, STOCK, System, Testbed
from harness import find_all, private_installation, scratch_directory

# Large enough that payments is shuffled under the default settings.
SCALE = 0.2
SMALLEST_SCALE = 0.001

STORIES = {
    "broadcast": "A broadcast: the coordinator's small table is copied to each worker.",
    "one-sided": "A shuffle: each payment travels to the worker that has its order.",
}
LABELS = {STOCK: "join_opt off", JOIN_OPT: "join_opt on"}


def _show_plan(system: System, workload: Workload) -> None:
    with system.connect() as session:
        session.set(workload.settings)
        plan = session.execute(f"EXPLAIN (COSTS OFF) {workload.query}")
    print(f"\nThe plan with {LABELS[system.name]}:\n")
    print(textwrap.indent("\n".join(line for (line,) in plan), "    "))


def _summary(name: str, result: Result) -> list[str]:
    if result.faults or result.usage is None:
        sys.exit(f"With {LABELS[name]}: {'; '.join(result.faults)}")
    usage = result.usage
    # Not the loopback counter, which has every other program's traffic too.
    # The stock system moves nothing that does not cross the coordinator.
    moved = max([usage.coordinator_bytes, *find_all(result.plan, "Network Bytes")])
    sizes = [megabytes(moved), megabytes(usage.coordinator_bytes)]
    return [LABELS[name], figure(usage.seconds), *sizes]


def _show(workload: Workload, stock: System, ours: System) -> None:
    print(f"\n# {STORIES[workload.name]}\n\n    {workload.query};")
    for system in (stock, ours):
        _show_plan(system, workload)
    off, on = (measure(system, workload, time_limit=0) for system in (stock, ours))
    rows = [_summary(STOCK, off), _summary(JOIN_OPT, on)]
    if difference := first_difference(on.rows or [], off.rows or []):
        sys.exit(f"The answers differ: {difference}")
    header = ["", "Seconds", "MB moved", "MB through the coordinator"]
    print_table("The same answer, both ways", header, rows)


def _psql(system: System) -> None:
    print("\nThe tables are orders, payments, clicks, dim and local_dim.")
    print("Compare with SET join_opt.enabled = off.  \\q removes the cluster.\n")
    # Ctrl-C is for psql, to cancel a query.
    signal.signal(signal.SIGINT, lambda *_: None)
    database = system.database
    subprocess.run(database.coordinator_server.psql_command(database.name))


def main() -> None:
    parser = argparse.ArgumentParser(prog="test/run demo", description=__doc__)
    parser.add_argument("--psql", action="store_true", help="then stay in psql")
    parser.add_argument(
        "--scale", type=float, default=SCALE, help="of the data (default: %(default)s)"
    )
    arguments = parser.parse_args()
    if not arguments.scale >= SMALLEST_SCALE:
        parser.error(f"--scale must be at least {SMALLEST_SCALE}")

    suite = star_suite(arguments.scale)
    print("Building join_opt")
    with ExitStack() as cleanup:
        installation = cleanup.enter_context(private_installation(assertions=False))
        data = cleanup.enter_context(scratch_directory())
        print(
            f"Starting a coordinator and {WORKERS} workers,"
            f" for {order_count(arguments.scale):,} orders in {SHARDS} shards"
        )
        modest = ["shared_buffers = 512MB"]
        testbed = Testbed(suite, installation, data, cleanup, extra_conf=modest)
        stock, ours = testbed.system(STOCK), testbed.system(JOIN_OPT)
        for workload in suite.workloads:
            if workload.name in STORIES:
                # Less data needs the benchmark's lower threshold to be shuffled.
                settings = workload.settings if arguments.scale < SCALE else {}
                _show(replace(workload, settings=settings), stock, ours)
        if arguments.psql:
            _psql(ours)


if __name__ == "__main__":
    main()
