"""Workers and tables survive pg_upgrade, and a dump and its restore."""

import shutil

from harness import Database, ServerOptions
from harness.lifetime import as_server_account, run_quietly
from harness.server import SUPERUSER, environment_without_libpq
from pairs import COLUMNS, SOURCE, TOTAL, assert_direct, check, shuffling

WORKERS = "SELECT name FROM join_opt._servers() WHERE is_worker ORDER BY 1"
MANAGED = "SELECT relation::text FROM join_opt.managed_tables ORDER BY 1"
LINKS = "SELECT srvname FROM pg_foreign_server WHERE srvname ~ '^join_opt_'"
FAULTS = "SELECT * FROM join_opt.check_cluster(true) WHERE NOT ok"


def distribute_pairs(db):
    """Returns the answer of the tables from before they were sharded."""
    for table in "ab":
        db.create_local(table, COLUMNS, SOURCE)
    answer = db.coordinator.execute(TOTAL)
    for table in "ab":
        db.coordinator.execute("SELECT join_opt.distribute_table(%s, 'id')", [table])
    return answer


def pg_upgrade(server):
    """To the same version, which takes the same way as any other."""
    server.stop()
    programs, old = server.installation.bindir, server.data_directory
    new, last_start = old.with_name("new"), (old / "postmaster.opts").read_text()
    for command in (
        [programs / "initdb", *server.options.initdb, new],
        [programs / "pg_upgrade", "-b", programs, "-B", programs, "-d", old, "-D", new],
    ):
        run_quietly(
            as_server_account([*command, "--no-sync", "-U", SUPERUSER]),
            cwd=server.directory,
            env=environment_without_libpq(),
        )
    shutil.rmtree(old)
    new.rename(old)
    (old / "postmaster.opts").write_text(last_start)  # so that it keeps its port
    server.start()


def test_pg_upgrade(make_cluster):
    cluster = make_cluster(2, ServerOptions(hba=["local all all trust"]))
    databases = [cluster.create_database(connect_workers=True) for _ in range(2)]
    answer = distribute_pairs(databases[0])
    for db in databases:
        db.close()
    for server in cluster.coordinator, cluster.workers[0]:
        pg_upgrade(server)
    db, dropped = (
        Database(db.name, cluster.coordinator, cluster.workers) for db in databases
    )

    session = shuffling(db.coordinator)
    assert session.execute(WORKERS) == [("w1",), ("w2",)]
    assert session.execute(MANAGED) == [("a",), ("b",)]
    assert session.execute(TOTAL) == answer
    assert_direct(session)
    assert session.execute("SELECT * FROM join_opt.connect_workers()") == [
        ("w1", "connected"),
        ("w2", "connected"),
    ]
    assert_direct(session)
    session.execute("SELECT * FROM join_opt.claim_shards()")
    assert session.execute(FAULTS) == []

    # These links are as pg_upgrade left them.
    for session in dropped.coordinator, dropped.workers[0]:
        assert session.execute(LINKS)
        session.execute("DROP EXTENSION join_opt")
        assert session.execute(LINKS) == []


def test_dump_and_restore(db):
    db.coordinator.execute(
        """SELECT join_opt.disconnect_workers('{w3}');
        ALTER SERVER w2 RENAME TO "W 2" """
    )
    answer = distribute_pairs(db)
    server = db.coordinator_server
    dump = run_quietly(server.client_command("pg_dump", db.name))
    assert "join_opt_mover" not in dump and "_secret" not in dump

    db.coordinator.execute("CREATE DATABASE restored")
    try:
        restore = server.client_command("psql", "-Xq", "-vON_ERROR_STOP=1", "restored")
        run_quietly(restore, input=dump)
        with server.connect("restored") as session:
            session.execute("LOAD 'join_opt'")
            assert sorted(session.execute(WORKERS)) == [("W 2",), ("w1",)]
            assert session.execute(MANAGED) == [("a",), ("b",)]
            assert shuffling(session).execute(TOTAL) == answer
            check(session)
            session.execute("SELECT join_opt.connect_workers(ARRAY['w1', 'W 2'])")
        with server.connect("restored") as session:
            assert shuffling(session).execute(TOTAL) == answer
            assert_direct(session)
    finally:
        db.coordinator.execute("DROP DATABASE restored (FORCE)")
