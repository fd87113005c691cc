"""Which servers are workers: taking them in, following them, and letting them go."""

import pytest

from harness import by_hash, explain, find_all
from harness.server import HOST, free_port
from pairs import TOTAL, check, create_pairs, fails, relay_reason, shuffling

LINKS = "SELECT srvoptions FROM pg_foreign_server WHERE srvname ~ '^join_opt_'"


def workers(session):
    names = "SELECT name FROM join_opt._servers() WHERE is_worker ORDER BY 1"
    return [name for name, in session.execute(names)]


def connect(session, *names):
    call = "SELECT * FROM join_opt.connect_workers(%s)"
    return dict(session.execute(call, [list(names) or None]))


def add(session, name, string):
    return session.value("SELECT join_opt.add_worker(%s, %s)", [name, string])


def test_a_worker_is_followed_by_sessions_without_the_library(make_database):
    db = make_database()
    assert workers(db.coordinator) == ["w1", "w2", "w3"]
    db.connect().execute(
        """SET session_replication_role = replica;
        ALTER SERVER w1 RENAME TO "W 1"; ALTER SERVER w2 RENAME TO w1"""
    )
    assert workers(db.coordinator) == ["W 1", "w1", "w3"]

    db.connect().execute("BEGIN; ALTER SERVER w3 RENAME TO w9; ROLLBACK")
    db.connect().execute(
        "CREATE SERVER IF NOT EXISTS w3 FOREIGN DATA WRAPPER postgres_fdw"
    )
    assert workers(db.coordinator) == ["W 1", "w1", "w3"]


@pytest.mark.parametrize(
    "drop", ["DROP SERVER w1 CASCADE", "DROP EXTENSION postgres_fdw CASCADE"]
)
@pytest.mark.parametrize("first_name", ["w1", "other"])
def test_a_namesake_of_a_dropped_worker_is_none(db, drop, first_name):
    session = db.connect()
    options = f"host '{HOST}', port '{db.worker_servers[0].port}', dbname '{db.name}'"
    session.execute(
        f"""{drop}; CREATE EXTENSION IF NOT EXISTS postgres_fdw;
        CREATE SERVER {first_name} FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS ({options});
        CREATE USER MAPPING FOR PUBLIC SERVER {first_name} OPTIONS (user 'postgres')"""
    )
    if first_name != "w1":
        session.execute("ALTER SERVER other RENAME TO w1")
    assert "w1" not in workers(db.coordinator)

    # The link to its address is still there, and must not bring it back.
    assert "w1" not in dict(
        session.execute("SELECT * FROM join_opt.connect_workers('{}')")
    )
    assert "w1" not in workers(db.coordinator)


def test_plans_follow_the_workers(make_database):
    db = create_pairs(make_database(take_in=False))
    session = shuffling(db.connect())
    session.execute(f"LOAD 'join_opt'; PREPARE total AS {TOTAL}")
    answer = session.execute("EXECUTE total")

    def strategies():
        assert session.execute("EXECUTE total") == answer
        return find_all(explain(session, "EXECUTE total"), "Join Strategy")

    assert strategies() == []
    connect(db.coordinator)
    assert strategies() == ["Shuffle"]
    db.coordinator.execute("SELECT join_opt.disconnect_workers()")
    assert strategies() == []


def test_a_plain_worker_must_be_named(make_database):
    db = make_database(extension=False)
    session = db.coordinator
    for with_extension in session, db.workers[0]:
        with_extension.execute("CREATE EXTENSION join_opt")
    lacks = "it does not have the join_opt extension"
    assert connect(session) == {
        "w1": "connected",
        "w2": f"skipped: {lacks}",
        "w3": f"skipped: {lacks}",
    }
    assert workers(session) == ["w1"]
    assert connect(session, " W2 ") == {
        "w1": "connected",
        "w2": f"plain worker: {lacks}",
    }
    assert connect(session)["w2"] == f"plain worker: {lacks}"
    assert workers(session) == ["w1", "w2"]

    rows = "SELECT generate_series(1, 3000)"
    db.create_sharded("t", "id int", by_hash("id", 2), rows, workers=[0, 1])
    plan = check(db.connect(), "SELECT count(*) FROM t a JOIN t b USING (id)")
    assert find_all(plan, "Join Strategy") == ["Colocated"]

    # The library stays preloaded for the plain one.
    session.execute("SELECT join_opt.disconnect_workers('{w1}')")
    assert workers(session) == ["w2"]
    assert db.connect().value("SHOW session_preload_libraries") == "join_opt"
    session.execute("SELECT join_opt.disconnect_workers('{w2}')")
    assert workers(session) == []
    assert db.connect().value("SHOW session_preload_libraries") == ""


def test_set_up_leaves_other_servers_alone(make_database):
    db = make_database(take_in=False)
    session, third = db.coordinator, db.worker_servers[2]
    db.workers[2].execute(f"ALTER DATABASE {db.name} SET log_statement = 'all'")
    start = len(third.log())

    connect(session, "w1")
    add(session, "new", f"host={HOST} port={db.worker_servers[1].port}")
    session.execute("SELECT join_opt.disconnect_workers()")

    # Whoever owns a server decides where it leads.
    session.execute("ALTER SERVER w3 OWNER TO pg_monitor")
    assert connect(session)["w3"].startswith("skipped: it belongs to a role")
    assert "statement:" not in third.log()[start:]
    assert connect(session, "w3")["w3"] == "connected"
    assert "statement:" in third.log()[start:]


def test_nothing_is_taken_in_if_a_named_server_is_down(make_database):
    session = make_database(take_in=False).coordinator
    session.execute(f"ALTER SERVER w2 OPTIONS (SET port '{free_port()}')")
    with fails("55000", 'cannot connect server "w2"'):
        connect(session, "w1", "w2")
    assert workers(session) == []


def test_a_worker_whose_user_may_not_link_it_is_relayed(make_database):
    db = create_pairs(make_database(take_in=False))
    role = f"{db.name}_reader"
    db.workers[1].execute(
        f"CREATE ROLE {role} LOGIN PASSWORD 'p' IN ROLE pg_read_all_data"
    )
    db.coordinator.execute(
        f"""ALTER USER MAPPING FOR CURRENT_USER SERVER w2
        OPTIONS (SET user '{role}', password 'p')"""
    )
    assert connect(db.coordinator)["w2"].startswith("rows are relayed")
    assert '"w2"' in relay_reason(db.coordinator)


def test_only_a_superuser_changes_the_catalog(make_database):
    session = make_database().coordinator
    session.execute("SET ROLE pg_write_all_data")
    with fails("42501"):
        session.execute("DELETE FROM join_opt.workers")
    assert workers(session) == ["w1", "w2", "w3"]


def test_add_worker_refuses_a_database_that_is_in_the_cluster(make_database):
    db = make_database()
    session = db.coordinator
    session.set({"statement_timeout": "60s"})
    with fails("22023", "the coordinator's own database"):
        add(session, "me", f"host={HOST} port={db.coordinator_server.port}")

    # Neither another spelling of the address nor a worker that is down hides it.
    session.execute(f"ALTER SERVER w1 OPTIONS (SET port '{free_port()}')")
    second = f"hostaddr={HOST} port={db.worker_servers[1].port}"
    with fails("42710", 'the same database as worker "w2"'):
        add(session, "again", second)
    assert workers(session) == ["w1", "w2", "w3"]

    other = make_database(extension=False)
    assert add(session, "other", f"{second} dbname={other.name}") == "connected"


def test_a_server_that_leads_back_gets_no_link(make_database):
    db = make_database(take_in=False)
    session, own = db.coordinator, "it is the coordinator's own database"
    session.execute(
        f"ALTER SERVER w1 OPTIONS (SET port '{db.coordinator_server.port}')"
    )
    session.set({"statement_timeout": "60s"})
    assert connect(session)["w1"] == f"skipped: {own}"
    assert connect(session, "w1")["w1"] == f"rows are relayed: {own}"
    session.execute("SELECT join_opt.disconnect_workers()")
    assert session.execute(LINKS) == workers(session) == []


def test_set_up_passes_scram_through(make_database):
    db = make_database()
    if db.coordinator.connection.server_version < 180000:
        pytest.skip("use_scram_passthrough came with PostgreSQL 18")
    role = f"{db.name}_admin"
    db.coordinator.execute(f"CREATE ROLE {role} SUPERUSER LOGIN PASSWORD 'p'")
    verifier = db.coordinator.value(
        "SELECT rolpassword FROM pg_authid WHERE rolname = %s", [role]
    )
    for server, worker in zip(db.worker_servers, db.workers):
        worker.execute(f"CREATE ROLE {role} SUPERUSER LOGIN PASSWORD %s", [verifier])
        db.coordinator.execute(
            f"""ALTER SERVER {server.name} OPTIONS (use_scram_passthrough 'On');
            CREATE USER MAPPING FOR {role} SERVER {server.name}
                OPTIONS (user '{role}')"""
        )
    session = db.connect(user=role, password="p")
    assert set(connect(session).values()) == {"connected"}
    session.execute("CREATE TABLE t AS SELECT generate_series(1, 100) id")
    assert session.value("SELECT join_opt.distribute_table('t', 'id')") == 100
    assert session.execute("SELECT * FROM join_opt.check_cluster() WHERE NOT ok") == []


def test_links_keep_what_the_server_must_prove(make_database):
    db = create_pairs(make_database())
    kept = {"target_session_attrs": "primary", "requirepeer": "nobody"}
    kept |= {"ssl_max_protocol_version": "TLSv1.3", "keepalives_idle": "7"}
    kept |= {"tcp_user_timeout": "9000"}
    if db.coordinator.connection.server_version >= 160000:
        kept["require_auth"] = "!password"
    private = {"sslcert": "mine", "options": "-c work_mem=5MB"}
    options = ", ".join(f"{name} '{value}'" for name, value in (kept | private).items())
    db.coordinator.execute(f"ALTER SERVER w2 OPTIONS ({options})")
    db.connect_workers()

    assert "Direct" in find_all(check(db.coordinator), "Transport")
    for session in db.coordinator, db.workers[0]:
        links = str(session.execute(LINKS))
        assert all(f"{name}='{value}'" in links for name, value in kept.items())
        assert not any(name in links for name in private)

    # A link that asks for less than its server now does is not used.
    db.coordinator.execute(
        "ALTER SERVER w2 OPTIONS (SET target_session_attrs 'read-write')"
    )
    assert '"w2"' in relay_reason(db.coordinator)
