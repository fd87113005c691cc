"""Runs every linter, and builds against PG_CONFIG with warnings as errors."""

import argparse
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lint_layers
import lint_sql
from harness import running_cluster
from harness.installation import REPOSITORY, configured, private_installation
from harness.lifetime import run_quietly, scratch_directory


def _files(*patterns: str) -> list[str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = run_quietly([*command, *patterns]).splitlines()
    return [name for name in names if os.path.isfile(name)]


def _shell_scripts() -> list[str]:
    def is_shell(name: str) -> bool:
        with open(name, "rb") as file:
            first = file.readline().strip()
        return first.startswith(b"#!") and first.endswith(b"sh")

    return [name for name in _files() if is_shell(name)]


def _passes(command: list[str]) -> bool:
    try:
        run_quietly(command)
    except RuntimeError as error:
        print(error)
        return False
    return True


def _has_none(findings: list[str]) -> bool:
    for finding in findings:
        print(finding)
    return not findings


def _python_tool(*arguments: str) -> bool:
    return _passes([sys.executable, "-m", *arguments])


def clang_tidy() -> bool:
    flags = ["-Isrc", "-D_GNU_SOURCE"]
    flags += [
        f"-isystem{configured(d)}" for d in ("--includedir-server", "--includedir")
    ]
    commands = [["clang-tidy", "--quiet", c, "--", *flags] for c in _files("*.c")]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(_passes, commands)))


def _strict_cflags() -> str:
    cflags = os.environ.get("JOIN_OPT_CFLAGS", "")
    return cflags if "-Werror" in cflags.split() else f"{cflags} -Werror"


def compiler_warnings() -> bool:
    try:
        with private_installation(cflags=_strict_cflags()):
            return True
    except RuntimeError as error:
        print(error)
        return False


def sql_functions() -> bool:
    try:
        with (
            private_installation(cflags=_strict_cflags()) as installation,
            running_cluster(installation, workers=0) as cluster,
        ):
            session = cluster.coordinator.connect()
            session.execute("CREATE EXTENSION postgres_fdw; CREATE EXTENSION join_opt")
            findings = lint_sql.findings(session, sorted(Path("sql").glob("*/*.sql")))
    except RuntimeError as error:
        findings = [str(error)]
    return _has_none(findings)


CHECKS: dict[str, Callable[[], bool]] = {
    "clang-format": lambda: _passes(
        ["clang-format", "--dry-run", "--Werror", *_files("*.c", "*.h")]
    ),
    "layers": lambda: _has_none(lint_layers.findings(Path("src"))),
    "clang-tidy": clang_tidy,
    "warnings": compiler_warnings,
    "sql": sql_functions,
    "shellcheck": lambda: _passes(["shellcheck", *_shell_scripts()]),
    "flake8": lambda: _python_tool("flake8", *_files("*.py")),
    "black": lambda: _python_tool("black", "--check", "--diff", *_files("*.py")),
    "mypy": lambda: _python_tool("mypy"),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="test/run lint", description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"some of: {', '.join(CHECKS)}")
    names = parser.parse_args().checks or list(CHECKS)
    if unknown := set(names) - set(CHECKS):
        parser.error(f"no such check: {', '.join(unknown)}")

    os.chdir(REPOSITORY)
    failed = 0
    with scratch_directory() as scratch:
        # Two checks need the extension, and one build serves both.
        os.environ.setdefault("JOIN_OPT_BUILD_DIR", str(scratch))
        for name in names:
            passed = CHECKS[name]()
            print(f"{name}: {'ok' if passed else 'FAILED'}")
            failed += not passed
    print(f"lint: {len(names) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
