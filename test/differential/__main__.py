"""Compares join_opt with plain PostgreSQL on generated tables, queries and writes."""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from harness import Installation, private_installation

from .campaign import Options, run_seeds
from .effects import campaign as effects
from .migrations import campaign as migrations
from .tally import Tally
from .writes.write import KINDS

_COUNT = 4000


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/run differential", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, help="the first seed (default: a random one)")
    add("--queries", type=int, default=_COUNT, help="in all (default: %(default)s)")
    add("--writes", type=int, nargs="?", const=_COUNT, help="run so many, and no query")
    add(
        "--kinds",
        type=lambda text: frozenset(text.split(",")),
        default=Options.kinds,
        help=f"the writes to run, comma-separated, from: {', '.join(KINDS)}",
    )
    add("--ddl", type=int, metavar="N", help="so many, between writes and queries")
    add("--effects", type=int, metavar="N", help="so many statements with triggers")
    add("--timed", action="store_true", help="on large tables, against stock's time")
    add("--per-seed", type=int, default=Options.per_seed, help="for each schema")
    add("--only", type=int, metavar="N", help="just this query or transaction")
    add("--jobs", type=int, default=1, help="clusters to run side by side")
    add(
        "--max-failures",
        type=int,
        default=Options.max_failures,
        help="a job stops after so many; 0 goes on to the end (default: %(default)s)",
    )
    add("--shrink-seconds", type=float, default=Options.shrink_seconds)
    add("--ignore", metavar="REGEX", help="only count failures that match")
    add("--verbose", action="store_true", help="show the queries that are skipped")
    add("--output", type=Path, help="where the scripts of failures go")
    arguments = parser.parse_args()
    if unknown := arguments.kinds.difference(KINDS):
        parser.error(f"no such kind of write: {', '.join(sorted(unknown))}")
    if arguments.kinds == {"cte"}:
        parser.error("--kinds needs the kind of a CTE's write too")
    if arguments.kinds != Options.kinds and arguments.writes is None:
        parser.error("--kinds needs --writes")
    if arguments.timed and arguments.writes is not None:
        parser.error("--timed is for queries, not for --writes")
    if arguments.writes is not None and arguments.writes < 1:
        parser.error("--writes must be at least 1")
    return arguments


def _seeds(first: int, count: int, per_seed: int) -> range:
    return range(first, first - (-count // per_seed))


def _count_verdicts(
    run: Callable[[Installation, Iterable[int]], Counter[str]], seeds: range, jobs: int
) -> Counter[str]:
    print(f"seeds {seeds[0]} to {seeds[-1]}", flush=True)
    shares = [seeds[job::jobs] for job in range(jobs)]
    with private_installation() as installation, multiprocessing.Pool(jobs) as pool:
        total = sum(pool.map(partial(run, installation), shares), Counter[str]())
    for verdict, number in sorted(total.items()):
        print(f"{number:8}  {verdict}")
    return total


def main() -> int:
    arguments = _parse_arguments()
    first = random.randrange(10**9) if arguments.seed is None else arguments.seed
    if arguments.ddl:
        seeds = _seeds(first, arguments.ddl, migrations.PER_SEED)
        verdicts = _count_verdicts(migrations.run_migrations, seeds, arguments.jobs)
        return 0 if migrations.has_passed(verdicts) else 1
    if arguments.effects:
        seeds = _seeds(first, arguments.effects, effects.PER_SEED)
        verdicts = _count_verdicts(effects.run_scenes, seeds, arguments.jobs)
        return 0 if effects.has_passed(verdicts) else 1
    count = -(-(arguments.writes or arguments.queries) // arguments.per_seed)
    seeds = range(first, first + (count if arguments.only is None else 1))
    options = Options(
        arguments.output or Path(tempfile.gettempdir(), f"join_opt-failures-{first}"),
        arguments.per_seed,
        arguments.only,
        arguments.max_failures,
        arguments.shrink_seconds,
        arguments.ignore,
        arguments.verbose,
        arguments.writes is not None,
        arguments.timed,
        arguments.kinds,
    )
    jobs = min(arguments.jobs, len(seeds))
    print(f"seeds {seeds[0]} to {seeds[-1]}", flush=True)

    total = Tally()
    with private_installation() as installation, multiprocessing.Pool(jobs) as pool:
        start = time.monotonic()
        shares = [seeds[job::jobs] for job in range(jobs)]
        for tally in pool.imap_unordered(
            partial(run_seeds, installation, options), shares
        ):
            total.add(tally)
        seconds = time.monotonic() - start
    what = "transactions" if arguments.writes else "queries"
    print(f"{total.queries:8}  {what} in {seconds:.0f} s\n{total.summary()}")
    return 0 if total.passed else 1


if __name__ == "__main__":
    sys.exit(main())
