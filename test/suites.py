"""Runs the pg_regress suite, the isolation specs and pytest on private servers."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from harness import (
    Installation,
    Server,
    ServerOptions,
    running_cluster,
    scratch_directory,
)
from harness.installation import REPOSITORY, configured, private_installation
from harness.server import HOST, SUPERUSER, environment_without_libpq

# pg_regress writes TAP from version 16 on, and its own format before.
_PASSED = re.compile(r"^ok \d+ |\.\.\. ok ")
_FAILED = re.compile(r"^not ok \d+ |\.\.\. FAILED ")

ISOLATION = REPOSITORY / "test" / "isolation"


def _account_for_status(tally: Counter[str], status: int) -> Counter[str]:
    """A runner that broke down has failed, even if no test of its did."""
    if status != 0 and not tally["failed"]:
        tally["failed"] = 1
    return tally


def _run_driver(
    command: list[str], server: Server, output: Path, accept_into: Path | None
) -> Counter[str]:
    """Run pg_regress or its isolation twin, showing its output and its diffs."""
    environment = environment_without_libpq()
    environment.update(PGHOST=HOST, PGPORT=str(server.port), PGUSER=SUPERUSER)
    environment.update(MAKEFLAGS="")
    output.mkdir()

    tally: Counter[str] = Counter()
    with subprocess.Popen(
        command, cwd=output, env=environment, stdout=subprocess.PIPE, text=True
    ) as driver:
        for line in driver.stdout or ():
            print(line, end="")
            tally["passed"] += bool(_PASSED.search(line))
            tally["failed"] += bool(_FAILED.search(line))

    if accept_into:
        shutil.copytree(output / "results", accept_into, dirs_exist_ok=True)
    elif driver.returncode != 0:
        for diffs in output.glob("regression.diffs"):
            print(diffs.read_text(errors="replace"))
        print(f"The server's log ends:\n{server.log()[-2000:]}")
    return _account_for_status(tally, driver.returncode)


def run_regress(
    installation: Installation, output: Path, tests: list[str], accept: bool
) -> Counter[str]:
    """`make installcheck` itself, so that what users run is what is tested."""
    command = ["make", "-s", "-f", str(REPOSITORY / "Makefile"), "installcheck"]
    if tests:
        command.append(f"TESTS={' '.join(tests)}")
    defaults = ServerOptions(conf=["max_prepared_transactions = 0"])
    with running_cluster(installation, 0, defaults) as cluster:
        expected = REPOSITORY / "expected" if accept else None
        return _run_driver(command, cluster.coordinator, output, expected)


def run_isolation(
    installation: Installation, output: Path, specs: list[str], accept: bool
) -> Counter[str]:
    specs = specs or sorted(spec.stem for spec in ISOLATION.glob("specs/*.spec"))
    if not specs:
        return Counter()
    driver = Path(configured("--pgxs")).parents[1] / "test/isolation"
    command = [str(driver / "pg_isolation_regress"), f"--inputdir={ISOLATION}"]
    command += ["--outputdir=.", "--use-existing", "--dbname=isolation"]
    command += [f"--bindir={installation.bindir}", *specs]
    with running_cluster(installation, workers=2) as cluster:
        cluster.create_database("isolation", connect_workers=True).close()
        expected = ISOLATION / "expected" if accept else None
        return _run_driver(command, cluster.coordinator, output, expected)


def run_pytest(report: Path, arguments: list[str]) -> Counter[str]:
    command = [sys.executable, "-m", "pytest", f"--junitxml={report}"]
    # Tests mostly wait for a server, so there is room for one more than the cores.
    command += [f"-n{min(os.cpu_count() or 1, 7) + 1}", "--dist=loadfile", *arguments]
    status = subprocess.run(command, cwd=REPOSITORY).returncode
    tally: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        marks = {child.tag for child in case}
        if marks & {"failure", "error"}:
            tally["failed"] += 1
        else:
            tally["skipped" if "skipped" in marks else "passed"] += 1
    return _account_for_status(tally, status)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/run test", description=__doc__)
    parser.add_argument(
        "--accept", action="store_true", help="overwrite the expected files"
    )
    parser.add_argument(
        "suite", nargs="?", choices=["regress", "isolation", "pytest"], help="only this"
    )
    parser.add_argument(
        "tests", nargs=argparse.REMAINDER, help="test names, or pytest's arguments"
    )
    return parser.parse_args()


def main() -> int:
    arguments = _parse_arguments()
    tally: Counter[str] = Counter()
    with scratch_directory() as scratch:
        # pytest makes an installation of its own, from the same objects.
        os.environ.setdefault("JOIN_OPT_BUILD_DIR", str(scratch / "build"))
        with private_installation() as installation:
            for name, run in (("regress", run_regress), ("isolation", run_isolation)):
                if arguments.suite in (None, name):
                    output = scratch / name
                    tally += run(
                        installation, output, arguments.tests, arguments.accept
                    )
        if arguments.suite in (None, "pytest"):
            tally += run_pytest(scratch / "pytest.xml", arguments.tests)

    skipped = f", {tally['skipped']} skipped" if tally["skipped"] else ""
    print(f"{tally['passed']} passed, {tally['failed']} failed{skipped}")
    return 1 if tally["failed"] or not tally["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
