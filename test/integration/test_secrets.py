"""The data channel: who may use it, what it shows, and TLS on both channels."""

import base64
import hmac
import re
import shutil
import struct

import pytest

from harness import ServerOptions, explain
from harness.lifetime import run_quietly
from harness.server import HOST, free_port
from pairs import (
    TOTAL,
    assert_direct,
    create_pairs,
    fails,
    proxied,
    shuffling,
    spool_files,
)

MAPPINGS = """SELECT DISTINCT umoptions FROM pg_user_mappings
    JOIN pg_foreign_server USING (srvname)
    WHERE srvname ~ '^join_opt_' AND srvoptions::text ~ %s"""
CHATTY = ["log_statement = all", "log_temp_files = 0", "log_connections = on"]


def mover_login(db, port):
    [(options,)] = db.coordinator.execute(MAPPINGS, [f"'{port}'"])
    return dict(option.split("=", 1) for option in options)


@pytest.fixture(scope="module")
def pairs(make_module_database):
    return create_pairs(make_module_database(connect_workers=True))


@pytest.mark.parametrize(
    "statement",
    [
        "TABLE a_0",
        "TABLE pg_user_mappings",
        "SELECT join_opt.serve('w1', '')",
        "SELECT join_opt.answer('')",
        "COPY a_0 TO STDOUT",
        "CREATE TEMP TABLE t ()",
        "DO $$ BEGIN END $$",
        "ALTER ROLE CURRENT_USER RESET ALL",
    ],
)
def test_mover_can_only_move_blocks(pairs, statement):
    pairs.workers[0].execute("GRANT SELECT ON a_0 TO PUBLIC")
    server = pairs.worker_servers[0]
    with pairs.connect(server, **mover_login(pairs, server.port)) as mover:
        with fails("42501", "may only move blocks"):
            mover.execute(statement)


def test_users_cannot_read_the_movers_password(pairs):
    with pairs.connect() as session:
        session.execute("SET ROLE pg_monitor")
        assert session.execute(MAPPINGS, [""]) == [(None,)]


def test_blocks_of_another_query_need_its_token(pairs):
    session, w1 = shuffling(pairs.connect()), pairs.workers[0]
    session.execute(
        """BEGIN; DECLARE c CURSOR FOR
        WITH c AS MATERIALIZED (SELECT a.id, a.t FROM a JOIN b USING (k))
        SELECT max(c.t) FROM c JOIN b USING (id) UNION ALL SELECT min(t) FROM c;
        FETCH c"""
    )
    [path, *_] = spool_files(pairs.worker_servers[:1])
    name = bytes.fromhex(re.search(r"join_opt_(\w{32})", path)[1])
    tablespace = (1663).to_bytes(4, "little")
    first_byte = struct.pack(">i16xiiiqq", 6, 1, 0, 0, 0, 1)  # UTF8, no seat, an extent
    for guess in name, bytes(16):
        with fails("42704", "no blocks"):
            w1.execute(
                "SELECT join_opt.fetch_blocks(%s, %s)", [guess + tablespace, first_byte]
            )
    session.execute("ROLLBACK")


def spellings(secret):
    """In base64 it can start at any of three offsets."""
    encoded = (base64.b64encode(secret[skip:])[:16].decode() for skip in range(3))
    return [secret.hex()[:24], *encoded]


def test_no_secret_is_shown(make_cluster):
    cluster = make_cluster(2, ServerOptions(CHATTY))
    db = create_pairs(cluster.create_database())
    with proxied(db) as proxy:
        assert_direct(db.coordinator)
        plan = explain(db.coordinator, TOTAL, options="ANALYZE, VERBOSE")
        activity = [s.execute("SELECT query FROM pg_stat_activity") for s in db.workers]
    # A ticket is a parameter of 20 bytes, which ends with the default tablespace.
    tokens = re.findall(b"\0\0\0\x14(.{16})\x7f\x06\0\0", b"".join(proxy.sent), re.S)
    logins = [mover_login(db, port) for port in (cluster.workers[0].port, proxy.port)]
    assert tokens

    shown = repr((plan, activity)) + "".join(server.log() for server in cluster.servers)
    assert "fetch_blocks" in shown
    for secret in *tokens, *(bytes.fromhex(login["password"]) for login in logins):
        assert not any(spelling in shown for spelling in spellings(secret))


def test_movers_password_needs_more_than_pg_controldata(pairs):
    server, w1 = pairs.worker_servers[0], pairs.workers[0]
    control = run_quietly(
        [server.installation.bindir / "pg_controldata", server.data_directory],
        env={"LC_ALL": "C"},
    )
    nonce = bytes.fromhex(re.search(r"nonce: +(\w+)", control)[1])
    before = mover_login(pairs, server.port)
    role = w1.value("SELECT %s::regrole::oid", [before["user"]])
    derived = hmac.digest(nonce, f"join_opt mover {role}".encode(), "sha256")
    assert before["password"] != derived.hex()

    # It stays until the database's own secret changes.
    pairs.connect_workers()
    assert mover_login(pairs, server.port) == before
    w1.execute("REFRESH MATERIALIZED VIEW join_opt._secret")
    pairs.connect_workers()
    assert mover_login(pairs, server.port)["password"] != before["password"]
    assert_direct(shuffling(pairs.connect()))


def test_a_password_in_a_failed_call_is_not_logged(make_database):
    db = make_database()
    session, server = db.coordinator, db.coordinator_server
    down = f"host={HOST} port={free_port()}"
    start = len(server.log())
    add = "SELECT join_opt.add_worker('w9', '{}')".format
    good = add(f"{down} password=sesame")
    failures = [
        (good, "08001"),
        (f"DO $$ BEGIN PERFORM {good[7:]}; END $$", "08001"),
        (f"SET LOCAL ROLE pg_monitor; {good}", "42501"),
        (f"SET TRANSACTION READ ONLY; {good}", "25006"),
        (f"SELECT join_opt.add_worker('{down} password=sesame', 'w9')", "22023"),
        (add(f"{down} password=open sesame"), "22023"),
        (add(f"{down};Password=sesame"), "22023"),
        (add(f"postgresql://me:open@sesame@{HOST}:1/shop"), "22023"),
        (add(f"postgresql://me:sesame/open@{HOST}:1/shop"), "22023"),
        *(
            (
                f"""SELECT join_opt.connect_workers(addresses => '{{"w1": "{a}"}}')""",
                "22023",
            )
            for a in ("password=sesame", "password=open sesame")
        ),
    ]
    for statement, sqlstate in failures:
        with fails(sqlstate):
            session.execute(statement)
    log = server.log()[start:]
    assert log.count("ERROR:") == len(failures) and "sesame" not in log

    # The statements that follow are logged as ever.
    with fails("22012"):
        session.execute("SELECT 1 / 0")
    assert "STATEMENT:  SELECT 1 / 0" in server.log()[start:]


def test_a_password_in_a_successful_call_is_not_shown(make_database):
    db = make_database(take_in=False)
    session, server = db.connect(), db.coordinator_server
    session.set({"log_min_duration_statement": 0, "log_min_messages": "notice"})
    start = len(server.log())
    address = f"host={HOST} port={db.worker_servers[0].port} password=sesame"
    session.execute("SELECT join_opt.add_worker('new', %s)", [address])
    activity = db.coordinator.execute("SELECT query FROM pg_stat_activity")
    assert "NOTICE" in server.log()[start:]
    assert "sesame" not in repr(activity) + server.log()[start:]


def test_ordinary_role_with_scram_and_tls(make_cluster):
    cluster = make_cluster(2)
    directory = cluster.coordinator.directory
    key, certificate = directory / "key", directory / "certificate"
    command = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=127.0.0.1".split()
    run_quietly([*command, "-keyout", key, "-out", certificate])
    shutil.chown(key, directory.owner())
    conf = ["ssl = on", f"ssl_key_file = '{key}'", f"ssl_cert_file = '{certificate}'"]
    for worker in cluster.workers:
        worker.options = ServerOptions(conf, hba=["hostnossl all all all reject"])
        worker.restart()

    db = create_pairs(cluster.create_database())
    db.everywhere(
        "CREATE ROLE analyst LOGIN PASSWORD 'secret' IN ROLE pg_read_all_data"
    )
    for server in "w1", "w2":
        db.coordinator.execute(
            f"""ALTER SERVER {server}
                OPTIONS (sslmode 'verify-full', sslrootcert '{certificate}');
            CREATE USER MAPPING FOR analyst SERVER {server}
                OPTIONS (user 'analyst', password 'secret')"""
        )
    db.connect_workers()
    assert_direct(shuffling(db.connect(user="analyst", password="secret")))
    assert (
        db.workers[0].execute(
            """SELECT DISTINCT application_name, ssl
        FROM pg_stat_activity JOIN pg_stat_ssl USING (pid)
        WHERE application_name IN ('join_opt', 'postgres_fdw') ORDER BY 1"""
        )
        == [("join_opt", True), ("postgres_fdw", True)]
    )
