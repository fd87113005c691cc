"""Builds the extension and installs it into a private copy of PostgreSQL."""

import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .lifetime import run_quietly, scratch_directory

REPOSITORY = Path(__file__).resolve().parents[2]

_SOURCES = ("Makefile", "*.control", "sql/*/*.sql", "src/**/*.[ch]")

# Makes Assert() check its condition, whether or not the server was built to.
ASSERTION_CFLAGS = "-include base/assertions.h"

# An installed join_opt must not stand in for ours; the rest no server reads.
_NOT_COPIED = shutil.ignore_patterns(
    "join_opt*", "*.a", "*-conda-*", "bitcode", "doc", "gcc", "man", "terminfo"
)


def _default_pg_config() -> str:
    return os.environ.get("PG_CONFIG") or "pg_config"


def configured(option: str) -> str:
    """PG_CONFIG's answer to one option."""
    return run_quietly([_default_pg_config(), option]).strip()


@dataclass(frozen=True)
class Installation:
    """The directories of one PostgreSQL installation."""

    bindir: Path
    pkglibdir: Path
    sharedir: Path

    @classmethod
    def of(cls, pg_config: str) -> "Installation":
        output = run_quietly([pg_config, "--bindir", "--pkglibdir", "--sharedir"])
        return cls(*map(Path, output.splitlines()))

    def copy_under(self, root: Path) -> "Installation":
        """Relocate it: PostgreSQL finds its files relative to its executable."""
        originals = (self.bindir, self.pkglibdir, self.sharedir)
        copies = [root / path.relative_to("/") for path in originals]
        for original, copy in zip(originals, copies):
            shutil.copytree(
                original,
                copy,
                ignore=_NOT_COPIED,
                copy_function=_link_or_copy,
                dirs_exist_ok=True,
            )
        relocated = Installation(*copies)
        if (self.bindir.parent / "conda-meta").is_dir():
            for program in ("postgres", "initdb"):
                _rewrite_prefix(relocated.bindir / program, self.bindir.parent, root)
        return relocated


def _rewrite_prefix(program: Path, prefix: Path, root: Path) -> None:
    """Move a conda program's built-in paths under root, as conda's installer would.

    conda patches its prefix into padded strings, which defeats PostgreSQL's own
    relocation and leaves room for a longer path.
    """
    padded = rb"(%b/[^\0]*)\0{%d}(?=\0)" % (re.escape(bytes(prefix)), len(bytes(root)))
    code = re.sub(padded, lambda path: bytes(root) + path[1], program.read_bytes())
    program.unlink()  # it may be a hard link to the original
    program.write_bytes(code)
    program.chmod(0o755)


def _link_or_copy(source: str, destination: str) -> None:
    # Following symbolic links keeps the copy free of paths into the original.
    target = os.path.realpath(source)
    if not os.path.exists(target):
        return
    try:
        os.link(target, destination)
    except OSError:
        shutil.copy2(target, destination)


def _link_sources(build: Path) -> None:
    """Mirror the sources; VPATH would also pick up objects built in the tree."""
    for pattern in _SOURCES:
        for stale in list(build.glob(pattern)):
            stale.unlink()
        for source in REPOSITORY.glob(pattern):
            link = build / source.relative_to(REPOSITORY)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)


def _install_extension(pg_config: str, cflags: str, builds: Path, root: Path) -> None:
    bindir = Installation.of(pg_config).bindir
    variant = hashlib.sha256(f"{REPOSITORY} {bindir} {cflags}".encode()).hexdigest()
    build = builds / variant[:12]
    build.mkdir(parents=True, exist_ok=True)

    # conda-forge keeps the compiler that PGXS names beside pg_config.
    path = os.pathsep.join([os.environ["PATH"], str(bindir)])
    environment = {**os.environ, "PATH": path, "MAKEFLAGS": ""}
    command = ["make", "-s", f"-j{os.cpu_count()}", "-C", str(build), "install"]
    command += [f"PG_CONFIG={pg_config}", f"COPT={cflags}", f"DESTDIR={root}"]
    with (build / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # pytest's processes share the objects
        _link_sources(build)
        print(run_quietly(command, env=environment), end="")


def with_assertions() -> dict[str, str]:
    """An environment in which the benchmark or the demo shares the tests' build."""
    cflags = os.environ.get("JOIN_OPT_CFLAGS", "")
    return {**os.environ, "JOIN_OPT_CFLAGS": f"{cflags} {ASSERTION_CFLAGS}"}


@contextmanager
def private_installation(
    pg_config: str | None = None, cflags: str | None = None, assertions: bool = True
) -> Iterator[Installation]:
    """A temporary copy of PostgreSQL, with this tree's join_opt installed.

    The defaults come from PG_CONFIG and JOIN_OPT_CFLAGS.  Objects are kept
    under JOIN_OPT_BUILD_DIR, if that is set, so that the next build is quick.
    Only what measures time should go without assertions.
    """
    pg_config = pg_config or _default_pg_config()
    if os.sep in pg_config:
        pg_config = os.path.abspath(pg_config)
    if cflags is None:
        cflags = os.environ.get("JOIN_OPT_CFLAGS", "")
    if assertions and ASSERTION_CFLAGS not in cflags:
        cflags = f"{cflags} {ASSERTION_CFLAGS}"

    with scratch_directory() as scratch:
        builds = Path(os.environ.get("JOIN_OPT_BUILD_DIR") or scratch / "build")
        installation = Installation.of(pg_config).copy_under(scratch / "root")
        _install_extension(pg_config, cflags, builds, scratch / "root")
        yield installation
