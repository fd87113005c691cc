"""Keeps a cluster running for debugging by hand, until it is interrupted."""

import argparse
import os
import shlex
import signal
from contextlib import suppress

from . import ServerOptions, private_installation, running_cluster


def main() -> None:
    parser = argparse.ArgumentParser(prog="test/run cluster", description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument(
        "--conf", action="append", default=[], help="a postgresql.conf line"
    )
    parser.add_argument(
        "--relay", action="store_true", help="do not run connect_workers()"
    )
    arguments = parser.parse_args()

    options = ServerOptions(conf=arguments.conf)
    with (
        private_installation() as installation,
        running_cluster(installation, arguments.workers, options) as cluster,
    ):
        cluster.create_database("debug", connect_workers=not arguments.relay).close()
        for server in cluster.servers:
            print(f"{server.name}: {shlex.join(server.psql_command('debug'))}")
            print(f"    log: {server.log_file}")
        print(f"Stop it with Ctrl-C or: kill {os.getpid()}", flush=True)
        with suppress(KeyboardInterrupt):
            signal.pause()


if __name__ == "__main__":
    main()
