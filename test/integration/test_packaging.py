"""Installed elsewhere, from each kind of package, it runs a distributed join."""

import json
import os
import zipfile

import pytest
from pairs import assert_direct, create_pairs

from harness import Installation, running_cluster, scratch_directory
from harness.installation import REPOSITORY, configured
from harness.lifetime import run_quietly

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (REPOSITORY / ".git").exists(), reason="they package a commit"
    ),
    pytest.mark.skipif(
        not configured("--bindir").startswith("/usr/lib/postgresql/"),
        reason="the packages are tried on Debian's PostgreSQL",
    ),
]
# These flags are the quickest to compile.
ENVIRONMENT = {**os.environ, "MAKEFLAGS": "", "COPT": "-O0 -g0"}


def make(directory, *arguments):
    run_quietly(
        ["make", f"-j{os.cpu_count()}", *arguments], cwd=directory, env=ENVIRONMENT
    )


def build_and_install(source, root):
    make(source)
    make(source, "install", f"DESTDIR={root}")


def from_deb(scratch, root):
    make(scratch, "-f", REPOSITORY / "Makefile", "deb")
    for package in scratch.glob("postgresql-*-join-opt_*.deb"):
        run_quietly(["dpkg-deb", "--extract", package, root])


def from_archive(scratch, root):
    make(scratch, "-f", REPOSITORY / "Makefile", "dist")
    [archive] = scratch.glob("*.zip")
    zipfile.ZipFile(archive).extractall(scratch)
    source = scratch / archive.stem
    version = json.loads((source / "META.json").read_text())["version"]
    assert archive.stem == f"join_opt-{version}"
    assert f"'{version}'" in (source / "join_opt.control").read_text()
    assert f"({version})" in (source / "debian/changelog").read_text()
    build_and_install(source, root)


def from_git(scratch, root):
    run_quietly(["git", "clone", "--depth=1", REPOSITORY.as_uri(), scratch / "clone"])
    build_and_install(scratch / "clone", root)


@pytest.mark.parametrize("install", [from_deb, from_archive, from_git])
def test_installed(install):
    with scratch_directory() as scratch:
        root = scratch / "root"
        bare = Installation.of(f"{configured('--bindir')}/pg_config").copy_under(root)
        install(scratch, root)
        with running_cluster(bare, 2) as cluster:
            db = create_pairs(cluster.create_database(connect_workers=True))
            assert_direct(db.coordinator)
