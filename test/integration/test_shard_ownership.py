"""Shards are dropped only by the coordinator that owns them, and only when dead."""

import os
from contextlib import contextmanager

import pytest
from pairs import fails
from remedies import faults

from harness import Database, Server, scratch_directory
from harness.lifetime import as_server_account, make_server_directory, run_quietly
from harness.server import HOST, SUPERUSER

ORDERS = """CREATE TABLE orders (id int PRIMARY KEY, v int);
    INSERT INTO orders SELECT generate_series(1, 100)"""
DISTRIBUTE = "SELECT join_opt.distribute_table('orders', 'id')"
COUNT = "SELECT count(*) FROM orders"
DROP_LEFTOVERS = "SELECT server, remote_table, dropped FROM join_opt.drop_leftovers()"
CLAIM = "SELECT count(*) FROM join_opt.claim_shards()"
MANAGED = "SELECT relation::text FROM join_opt.managed_tables ORDER BY 1"


def tool(server, name, *arguments):
    program = server.installation.bindir / name
    return [program, "-h", HOST, "-p", str(server.port), "-U", SUPERUSER, *arguments]


def restore(db, dump, name=None):
    psql = tool(db.coordinator_server, "psql", "-Xq", "-vON_ERROR_STOP=1")
    run_quietly([*psql, name or db.name], input=dump)


def dump_of(db, *options):
    return run_quietly(tool(db.coordinator_server, "pg_dump", *options, db.name))


@contextmanager
def base_backup(db):
    """The database in a running copy of its server, with the same workers."""
    server = db.coordinator_server
    with scratch_directory() as scratch:
        directory = scratch / "copy"
        make_server_directory(directory)
        backup = tool(server, "pg_basebackup", "-N", "-cfast", "-D", directory / "data")
        run_quietly(as_server_account(backup), cwd=directory, env={"PATH": os.defpath})
        with Server(server.installation, directory) as copy:
            yield Database(db.name, copy, db.worker_servers)


def shards_of(name, dropped):
    return [(f"w{n}", f"public.{name}_shards", dropped) for n in (1, 2, 3)]


def statements(db):
    """The remedies that are more than words, apart from those that restore links."""
    remedies = [remedy for *_, remedy in faults(db)]
    return [r for r in remedies if r[:2] != "--" and "connect_workers" not in r]


@pytest.fixture
def orders(db):
    db.coordinator.execute(f"{ORDERS}; {DISTRIBUTE}")
    return db


def test_base_backup_leaves_the_original_alone(db):
    original = db.coordinator
    original.execute(
        f"""{ORDERS}; CREATE TABLE old AS TABLE orders;
        SELECT join_opt.distribute_table('old', 'id')"""
    )
    with base_backup(db) as copied:
        copy = copied.coordinator
        original.execute(DISTRIBUTE)
        original.execute("INSERT INTO orders SELECT generate_series(101, 1000)")

        # The copy spends the transaction ID of the original's call on a rollback.
        for _ in range(20):
            copy.execute("BEGIN; SELECT pg_current_xact_id(); ROLLBACK")
        assert statements(copied) == []
        assert copy.value(DISTRIBUTE) == 100
        with fails("55000", "cannot change the shards"):
            copy.execute("ALTER TABLE old DROP v")
        assert statements(copied) == []
        copy.execute("DROP TABLE old")
        assert statements(copied) == []
        assert not any(dropped for *_, dropped in copy.execute(DROP_LEFTOVERS))

        # Nor does the original harm the copy.
        assert statements(db) == []
        assert not any(dropped for *_, dropped in original.execute(DROP_LEFTOVERS))
        assert (original.value(COUNT), copy.value(COUNT)) == (1000, 100)
        assert original.value("SELECT count(*) FROM old") == 100

        # A claim covers only the tables that the copy knows of.
        assert copy.value(CLAIM) == 6
        dropped = [row for row in copy.execute(DROP_LEFTOVERS) if row[2]]
        assert dropped == shards_of("old", True)
        assert original.value(COUNT) == 1000


def test_restored_dump_is_managed_but_owns_nothing(orders):
    session = orders.coordinator
    session.execute(
        "CREATE SCHEMA s; ALTER TABLE orders RENAME TO o; ALTER TABLE o SET SCHEMA s"
    )
    name = f"{orders.name}_restored"
    session.execute(f"CREATE DATABASE {name}")
    try:
        restore(orders, dump_of(orders), name)
        with orders.coordinator_server.connect(name) as copy:
            assert copy.execute(MANAGED) == [("s.o",)]
            indexes = "SELECT name FROM join_opt.managed_indexes"
            assert copy.execute(indexes) == [("orders_pkey",)]
            with fails("2BP01"):
                copy.execute("DROP SERVER w1 CASCADE")
            copy.execute("DROP TABLE s.o")
            assert copy.execute(DROP_LEFTOVERS) == shards_of("orders", False)
        assert session.value("SELECT count(*) FROM s.o") == 100
    finally:
        session.execute(f"DROP DATABASE {name} (FORCE)")


def test_dump_that_cleans_first(orders):
    session = orders.coordinator
    restore(orders, dump_of(orders, "--clean"))
    assert session.execute(MANAGED) == [("orders",)]
    assert session.execute(DROP_LEFTOVERS) == []

    # A dump of some tables brings them back without their rows of the catalog.
    restore(orders, dump_of(orders, "--clean", "--table=orders*"))
    assert session.execute(MANAGED) == []
    assert session.execute(DROP_LEFTOVERS) == [] and statements(orders) == []
    assert session.value(CLAIM) == 3
    assert session.execute(MANAGED) == [("orders",)]
    assert session.value("SELECT count(*) FROM join_opt.managed_indexes") == 1
    assert session.execute(DROP_LEFTOVERS) == []
    assert session.value(COUNT) == 100


def test_dropped_and_replaced_tables(orders):
    session = orders.coordinator
    session.execute("BEGIN; DROP TABLE orders")
    assert statements(orders) == []
    with fails("25001"):
        session.execute(DROP_LEFTOVERS)
    session.execute("ROLLBACK")
    with fails("25006"):
        session.execute(f"BEGIN READ ONLY; {DROP_LEFTOVERS}")
    session.execute("ROLLBACK")

    session.execute("SELECT join_opt.redistribute_table('orders', 'id', 4)")
    assert session.execute(DROP_LEFTOVERS) == shards_of("orders", True)
    assert session.execute("TABLE join_opt.leftover_shards") == []
    assert session.value("SELECT name FROM join_opt.managed_indexes") == "orders_pkey"
    assert session.value(COUNT) == 100 and faults(orders) == []

    session.execute("DROP TABLE orders")
    assert session.execute(DROP_LEFTOVERS) == shards_of("orders_2", True)
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    assert [worker.execute(tables) for worker in orders.workers] == [[], [], []]


def test_rolled_back_call(db):
    session = db.coordinator
    session.execute(ORDERS)
    session.execute(f"BEGIN; {DISTRIBUTE}")
    assert db.connect().execute(DROP_LEFTOVERS) == []
    session.execute("ROLLBACK")
    assert session.execute(DROP_LEFTOVERS) == shards_of("orders", True)
    session.execute(f"BEGIN; SAVEPOINT s; {DISTRIBUTE}; ROLLBACK TO s")
    session.execute(f"{DISTRIBUTE}; COMMIT")
    assert session.value(COUNT) == 100 and faults(db) == []


def test_shards_that_the_catalog_has_forgotten(orders):
    session = orders.coordinator
    session.execute("DROP EXTENSION join_opt; DROP TABLE orders")
    session.execute("CREATE EXTENSION join_opt")
    orders.take_in()
    assert session.execute(DROP_LEFTOVERS) == shards_of("orders", False)
    assert statements(orders) == []
