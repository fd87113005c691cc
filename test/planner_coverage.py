"""Shows which lines of the planner and the deparser the generated statements reach.

Any other option goes to the differential tester: see test/run differential --help.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.installation import REPOSITORY
from harness.lifetime import make_server_directory, run_quietly, scratch_directory

MEASURED = ("src/planner", "src/deparse")

# The generated queries carry few hints, which have tests of their own.
LEFT_OUT = "src/planner/hints"


@dataclass(frozen=True)
class FileCoverage:
    name: str  # relative to the repository
    lines: int  # those that have code
    missed: list[int]


def _run_tester(arguments: list[str], scratch: Path) -> int:
    """Run it on an instrumented build, whose counters go under scratch/counters."""
    environment = dict(os.environ)
    environment.setdefault("JOIN_OPT_BUILD_DIR", str(scratch / "build"))
    cflags = environment.get("JOIN_OPT_CFLAGS", "")
    environment["JOIN_OPT_CFLAGS"] = f"{cflags} -O0 --coverage"
    # By default the counters go beside the objects, where a server may not write.
    make_server_directory(scratch / "counters")
    environment["GCOV_PREFIX"] = str(scratch / "counters")
    command = [sys.executable, "-m", "differential", *arguments]
    return subprocess.run(command, env=environment).returncode


def _is_measured(path: Path) -> bool:
    return any(map(path.is_relative_to, MEASURED)) and not path.is_relative_to(LEFT_OUT)


def _read_counters(counters: Path) -> list[FileCoverage]:
    directories = [path for name in MEASURED for path in counters.glob(f"**/{name}")]
    if not directories:
        return []
    # gcov wants the compiler's notes, which are beside the objects, with the counters.
    for directory in directories:
        for data in list(directory.rglob("*.gcda")):
            notes = data.with_suffix(".gcno")
            notes.symlink_to("/" / notes.relative_to(counters))

    report = counters / "report.json"
    command: list[str | Path] = ["gcovr", "--root", REPOSITORY, "--json", report]
    run_quietly([*command, *directories], cwd=counters)

    files = []
    for entry in json.loads(report.read_text())["files"]:
        path = Path(entry["file"])
        code = [line for line in entry["lines"] if not line["gcovr/noncode"]]
        if code and _is_measured(path):
            missed = [line["line_number"] for line in code if not line["count"]]
            files.append(FileCoverage(str(path), len(code), missed))
    return sorted(files, key=lambda file: file.name)


def _print_missed(files: list[FileCoverage]) -> None:
    for file in files:
        source = (REPOSITORY / file.name).read_text().splitlines()
        for number in file.missed:
            print(f"{file.name}:{number}: {source[number - 1].strip()}")


def _print_shares(files: list[FileCoverage]) -> None:
    rows = [(file.name, file.lines, len(file.missed)) for file in files]
    rows.append(("total", sum(row[1] for row in rows), sum(row[2] for row in rows)))
    print(f"\n{'':44}{'Lines':>7}{'Missed':>8}{'Reached':>9}")
    for name, lines, missed in rows:
        print(f"{name:44}{lines:7}{missed:8}{1 - missed / lines:9.1%}")


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="test/run coverage", description=__doc__, allow_abbrev=False
    )
    parser.add_argument(
        "--missed", action="store_true", help="list the lines that were not reached"
    )
    parser.add_argument(
        "--writes", type=int, default=2000, help="after the queries; 0 for none"
    )
    arguments, tester_arguments = parser.parse_known_args()

    with scratch_directory() as scratch:
        status = _run_tester(tester_arguments, scratch)
        if arguments.writes:
            writes = [*tester_arguments, "--writes", str(arguments.writes)]
            status = _run_tester(writes, scratch) or status
        files = _read_counters(scratch / "counters")
    if not files:
        print("No server ran the extension, so there is no coverage.", file=sys.stderr)
        return status or 1
    if arguments.missed:
        _print_missed(files)
    _print_shares(files)
    return status


if __name__ == "__main__":
    sys.exit(main())
