"""Fixtures: fresh databases on a shared cluster, and private clusters."""

import re
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from harness import private_installation, running_cluster
from harness.installation import configured

CRASH = re.compile(r"terminated by signal (4|6|7|8|11)\b|TRAP:|runtime error:")


def pytest_runtest_setup(item):
    if item.get_closest_marker("icu"):
        header = Path(configured("--includedir-server"), "pg_config.h")
        if "#define USE_ICU 1" not in header.read_text():
            pytest.skip("this PostgreSQL was built without ICU")


@contextmanager
def watching_logs(cluster):
    """Fail if a backend crashes meanwhile: the test may have expected an error."""
    starts = [len(server.log()) for server in cluster.servers]
    yield cluster
    for server, start in zip(cluster.servers, starts):
        log = server.log()[start:]
        print(f"--- {server.name}\n{log[-4000:]}")  # pytest shows it on failure
        assert not CRASH.search(log), f"{server.name} crashed"


@pytest.fixture(scope="session")
def installation():
    with private_installation() as built:
        yield built


@pytest.fixture(scope="session")
def cluster(installation):
    """Three workers, shared by all tests: leave its servers and settings alone."""
    with running_cluster(installation, workers=3) as shared:
        shared.keep_template()
        yield shared


@contextmanager
def database_factory(cluster):
    with watching_logs(cluster), ExitStack() as cleanup:

        def create(*args, **options):
            database = cluster.create_database(*args, **options)
            cleanup.callback(cluster.drop_database, database.name)
            cleanup.callback(database.close)
            return database

        yield create


@pytest.fixture
def make_database(cluster):
    """Cluster.create_database on the shared cluster, dropped after the test."""
    with database_factory(cluster) as create:
        yield create


@pytest.fixture(scope="module")
def make_module_database(cluster):
    """The same for a module-scoped fixture, whose tests share their tables."""
    with database_factory(cluster) as create:
        yield create


@pytest.fixture
def db(make_database):
    """A fresh database in which connect_workers() has run."""
    return make_database(connect_workers=True)


@pytest.fixture
def make_cluster(installation):
    """running_cluster, for tests that configure, stop or break their servers."""
    with ExitStack() as cleanup:

        def start(workers=2, *args, **options):
            private = running_cluster(installation, workers, *args, **options)
            return cleanup.enter_context(watching_logs(cleanup.enter_context(private)))

        yield start
