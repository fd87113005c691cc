"""Runs SQLsmith's queries on sharded tables, and reports errors and crashes."""

import argparse
import random
import signal
import subprocess
import sys
from contextlib import closing

from harness import private_installation

from .campaign import run_queries, running_lab
from .generator import generate


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/run sqlsmith", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=random.randrange(10**9), help="default: random")
    add(
        "--queries",
        type=int,
        default=20000,
        help="that read a worker's table (default: %(default)s)",
    )
    add("--timeout", default="1s", help="for each query (default: %(default)s)")
    add("--max-faults", type=int, default=20, help="stop after this many")
    add("--verbose", action="store_true", help="also show errors that are no fault")
    add("--psql", action="store_true", help="run no queries, but psql on the tables")
    return parser.parse_args()


def main() -> int:
    arguments = _parse_arguments()
    with (
        private_installation() as installation,
        running_lab(installation, arguments.timeout) as lab,
    ):
        if arguments.psql:
            print(f"The unsharded tables are in database {lab.plain.name}.")
            signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for psql
            psql = lab.sharded.coordinator_server.psql_command(lab.sharded.name)
            return subprocess.run(psql).returncode

        print(f"seed {arguments.seed}")
        with closing(generate(lab.plain, arguments.seed)) as queries:
            tally = run_queries(
                lab.judge,
                queries,
                arguments.queries,
                arguments.max_faults,
                arguments.verbose,
            )
    print(f"\n{tally.summary()}")
    return 1 if tally.faults else 0


if __name__ == "__main__":
    sys.exit(main())
