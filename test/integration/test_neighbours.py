"""Beside other libraries, behind a pooler, on standbys, and when it is removed."""

import base64
import json
import os
import re
import socket
import struct
import subprocess
from contextlib import ExitStack, contextmanager

import psycopg2
import pytest

from harness import (
    Server,
    ServerOptions,
    assert_same_answer,
    by_hash,
    explain,
    fetch_answer,
    find_all,
    objects_with,
    scratch_directory,
)
from harness.installation import REPOSITORY
from harness.lifetime import as_server_account, make_server_directory, run_quietly
from harness.server import HOST, SUPERUSER, environment_without_libpq, free_port
from pairs import (
    JOIN,
    TOTAL,
    assert_direct,
    assert_nothing_left,
    check,
    create_pairs,
    is_distributed,
    proxied,
    relay_reason,
    shuffling,
    wait_until,
)

PROTOCOL = int(
    re.search(
        r"PROTOCOL_VERSION (\d+)", next(REPOSITORY.glob("src/*/protocol.h")).read_text()
    )[1]
)
OTHERS = "pg_stat_statements, auto_explain"
PRELOADS = """SELECT setconfig FROM pg_db_role_setting, pg_database d
    WHERE setrole = 0 AND setdatabase = d.oid AND datname = current_database()"""
MOVERS = "SELECT rolname FROM pg_roles WHERE rolname ~ '^join_opt_mover'"


@pytest.mark.parametrize("libraries", [f"join_opt, {OTHERS}", f"{OTHERS}, join_opt"])
def test_beside_other_hooks(make_cluster, libraries):
    conf = [f"shared_preload_libraries = '{libraries}'"]
    conf += ["pg_stat_statements.track = all", "pg_stat_statements.track_planning = on"]
    conf += [
        f"auto_explain.log_{s} = on"
        for s in ("analyze", "verbose", "nested_statements")
    ]
    conf += ["auto_explain.log_min_duration = 0"]
    cluster = make_cluster(2, ServerOptions(conf))
    db = create_pairs(cluster.create_database(connect_workers=True))
    db.coordinator.execute("CREATE EXTENSION pg_stat_statements")
    assert_direct(db.coordinator)
    ranked = "SELECT k % 3, sum(a.id * 1.5), rank() OVER (ORDER BY k % 3)"
    check(db.coordinator, f"{ranked} FROM {JOIN} GROUP BY 1")

    calls = "SELECT sum(calls) FROM pg_stat_statements WHERE query = %s"
    assert db.coordinator.value(calls, [TOTAL]) >= 2
    assert "Join Strategy: Shuffle" in cluster.coordinator.log()
    assert "BatchJoin" in cluster.workers[0].log()
    assert db.coordinator.execute(PRELOADS) == []


def test_drop_database_on_a_worker(make_cluster):
    cluster = make_cluster(2)
    db = create_pairs(cluster.create_database(connect_workers=True))
    assert_direct(db.coordinator)

    # Only the data connection stays, which w1 has cached.
    db.coordinator.execute("SELECT postgres_fdw_disconnect('w2')")
    db.workers[1].close()
    with cluster.workers[1].connect() as w2:
        w2.execute(f"DROP DATABASE {db.name}")
        [(role,)] = w2.execute(MOVERS)
        w2.execute(f"DROP ROLE {role}")
    assert db.connect_workers()[1][1].startswith("skipped: it cannot be reached")


@pytest.mark.parametrize("drop", ["EXTENSION join_opt", "SCHEMA join_opt CASCADE"])
def test_removal_locks_nobody_out(make_cluster, drop):
    cluster = make_cluster(
        2, ServerOptions(["session_preload_libraries = auto_explain"])
    )
    db = create_pairs(cluster.create_database(connect_workers=True))
    answer = db.coordinator.execute(TOTAL)
    for server in cluster.servers:
        with server.connect(db.name) as session:
            session.execute(f"DROP {drop}")
            assert session.execute(PRELOADS) == session.execute(MOVERS) == []

    session = db.connect()
    assert session.value("SHOW session_preload_libraries") == "auto_explain"
    assert session.execute(TOTAL) == db.coordinator.execute(TOTAL) == answer
    assert not is_distributed(db.coordinator, TOTAL)


def test_another_version_on_a_worker(db):
    def greeting(protocol):
        return base64.b64encode(struct.pack("!iii", 6, 0, protocol))

    create_pairs(db)
    with proxied(db) as proxy:
        proxy.rewrite = lambda reply: reply.replace(greeting(PROTOCOL), greeting(99))
        session = shuffling(db.connect())
        session.set({"join_opt.log_decisions": "on"})
        assert find_all(check(session), "Join Strategy") == ["Broadcast"]
        assert not is_distributed(session, "SELECT a.t FROM a FULL JOIN b USING (k)")
        assert 'server "w2" has another version' in session.take_notices()[-1]


@contextmanager
def standby_of(server):
    with scratch_directory() as scratch:
        directory = scratch / server.name
        make_server_directory(directory)
        backup = server.client_command(
            "pg_basebackup", "-RN", "-cfast", "-D", directory / "data"
        )
        run_quietly(as_server_account(backup), cwd=directory, env={"PATH": os.defpath})
        with Server(server.installation, directory) as standby:
            yield standby


def test_standbys(make_cluster):
    cluster = make_cluster(2)
    db = create_pairs(cluster.create_database(connect_workers=True))
    with standby_of(cluster.coordinator) as coordinator:
        assert_direct(shuffling(db.connect(coordinator)))

    with standby_of(cluster.workers[1]) as w2:
        db.coordinator.execute(f"ALTER SERVER w2 OPTIONS (SET port '{w2.port}')")
        assert 'from "w2"' in relay_reason(db.coordinator)
        statuses = dict(db.connect_workers())
        assert statuses["w1"] == "connected" and "standby" in statuses["w2"]
        check(db.coordinator)


@contextmanager
def pgbouncer(server, mode):
    """It knows only the superuser, and so turns the block-moving role away."""
    with scratch_directory() as directory:
        port, conf = free_port(), directory / "pgbouncer.ini"
        (directory / "users").write_text(f'"{SUPERUSER}" ""\n')
        lines = ["[databases]", f"* = host={HOST} port={server.port}", "[pgbouncer]"]
        lines += [f"listen_addr = {HOST}", f"listen_port = {port}", "unix_socket_dir ="]
        lines += ["auth_type = trust", f"auth_file = {directory}/users"]
        lines += [f"pool_mode = {mode}", "server_round_robin = 1", "min_pool_size = 3"]
        conf.write_text("\n".join(lines))
        environment = environment_without_libpq()
        environment["PATH"] += ":/usr/sbin"
        command = as_server_account(["pgbouncer", "-q", conf])
        with subprocess.Popen(command, env=environment) as pooler:
            try:
                wait_until(lambda: is_listening(port))
                yield port
            finally:
                pooler.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def pooled(db, mode):
    with ExitStack() as poolers:
        for server in db.worker_servers:
            port = poolers.enter_context(pgbouncer(server, mode))
            db.coordinator.execute(
                f"ALTER SERVER {server.name} OPTIONS (SET port '{port}')"
            )
        yield


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_pgbouncer(make_database, mode):
    db = create_pairs(make_database())
    with pooled(db, mode):
        db.connect_workers()
        sessions = [shuffling(db.connect()) for _ in range(3)]
        for session in sessions * 2:
            assert relay_reason(session)

        direct = {server.name: f"port={server.port}" for server in db.worker_servers}
        connect = "SELECT join_opt.connect_workers(addresses => %s)"
        db.coordinator.execute(connect, [json.dumps(direct)])
        for session in sessions * 2:
            assert_direct(session)
        assert_nothing_left(db)


def test_pgbouncer_in_statement_mode_fails_the_stock_way_too(make_database):
    db = create_pairs(make_database())
    with pooled(db, "statement"):
        for enabled in "off", "on":
            db.coordinator.set({"join_opt.enabled": enabled})
            with pytest.raises(psycopg2.Error, match="statement pooling"):
                db.coordinator.execute(TOTAL)


@pytest.fixture
def asynchronous(db):
    """Two of the shards of t share a connection, which a subquery uses too."""
    create_pairs(db)
    db.create_sharded("t", "id int", by_hash("id", 5), "SELECT generate_series(1, 900)")
    for server in "w1", "w2", "w3":
        db.coordinator.execute(f"ALTER SERVER {server} OPTIONS (async_capable 'true')")
    return db


def asynchronous_scans(plan):
    scans = objects_with(plan, "Relation Name")
    return sum(s["Async Capable"] for s in scans if s["Relation Name"].startswith("t_"))


@pytest.mark.parametrize(
    "query, joins",
    [
        (
            """SELECT count(*) FROM t WHERE id > 2 AND id % 20 > 0
            OR NOT EXISTS (SELECT FROM a JOIN b USING (k) WHERE a.id + b.id < t.id)""",
            True,
        ),
        (
            "SELECT id FROM t WHERE id > 9 OR (id, id) NOT IN (SELECT id, k FROM a)",
            False,
        ),
        ("SELECT ARRAY(SELECT id FROM a WHERE id = t.id) FROM t WHERE id < 50", False),
        ("SELECT CASE WHEN id > 800 THEN (SELECT max(id) FROM a) END FROM t", False),
    ],
    ids=["distributed", "hashed", "select list", "init plan"],
)
def test_scan_with_a_remote_subquery_is_synchronous(asynchronous, query, joins):
    # The stock plan can fail for want of this.
    oracle = asynchronous.connect()
    oracle.set({"join_opt.enabled": "off", "enable_async_append": "off"})
    assert_same_answer(asynchronous.coordinator, query, oracle=oracle)
    plan = explain(asynchronous.coordinator, query)
    assert bool(find_all(plan, "Join Strategy")) == joins
    assert asynchronous_scans(plan) == 0


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM t WHERE id > (SELECT count(*) FROM pg_class) * random()",
        "SELECT id FROM t UNION ALL SELECT (SELECT max(id) FROM a)",
    ],
    ids=["local subquery", "subquery elsewhere"],
)
def test_other_scans_stay_asynchronous(asynchronous, query):
    assert asynchronous_scans(explain(asynchronous.coordinator, query)) == 5


def test_stock_grouping_gets_no_column_from_within_a_key(db):
    db.create_foreign("t", "n int", "SELECT n % 7 FROM generate_series(1, 900) n")
    query = """SELECT n % 7 + 1, rank() OVER (ORDER BY count(*) DESC)
        FROM t GROUP BY n % 7"""
    # The stock plan can fail in just that way.
    rows = fetch_answer(db.coordinator, query).rows
    assert sorted(rows) == [(str(n), "1" if 2 <= n <= 5 else "5") for n in range(1, 8)]

    plan = explain(db.coordinator, "SELECT n, n, count(*) FROM t GROUP BY 1")
    assert find_all(plan, "Node Type") == ["Foreign Scan"]
