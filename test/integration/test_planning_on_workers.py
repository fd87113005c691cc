"""What planning asks of the workers leaves no trace, and needs no privilege."""

import pytest
from pairs import fails, is_distributed
from test_neighbours import pooled

from harness import by_hash, explain, find_all

ROWS = "SELECT n, n % 7 FROM generate_series(1, 300) n"
COUNT = "SELECT count(*) FROM t JOIN here USING (k)"
STOCK = "SELECT id FROM t"


def fill(db):
    """Without statistics on the coordinator, so that planning asks for them."""
    db.create_sharded("t", "id int, k int", by_hash("id", 3), ROWS, analyze=False)
    db.create_local("here", "k int", "SELECT generate_series(0, 6)")
    for worker in db.workers:
        worker.execute("ANALYZE")
    return db


@pytest.fixture(scope="module")
def mixed(make_module_database):
    db = make_module_database(extension=False)
    for session in db.coordinator, *db.workers[:2]:
        session.execute("CREATE EXTENSION join_opt")
    db.connect_workers()
    return fill(db)


def new_session(db):
    session = db.connect()
    session.set({"join_opt.strategy": "broadcast"})
    return session


def add_rows(db):
    """Commits a row on each worker, and returns how many there are then."""
    for number, worker in enumerate(db.workers):
        worker.execute(f"INSERT INTO t_{number} SELECT * FROM t_{number} LIMIT 1")
    return sum(w.value(f"SELECT count(*) FROM t_{n}") for n, w in enumerate(db.workers))


@pytest.mark.parametrize(
    "start",
    [
        ["BEGIN"],
        [STOCK, "BEGIN"],
        [COUNT, "BEGIN ISOLATION LEVEL SERIALIZABLE"],
        [COUNT, "BEGIN", f"{STOCK} LIMIT 0"],
        ["BEGIN", "SAVEPOINT a", "SAVEPOINT b"],
    ],
)
def test_planning_takes_no_snapshot(mixed, start):
    session = new_session(mixed)
    for statement in start:
        session.execute(statement)
    assert is_distributed(session, COUNT)
    session.execute(f"PREPARE p AS {COUNT}; EXPLAIN EXECUTE p")
    rows = add_rows(mixed)
    assert session.value(COUNT) == rows

    # The first query has taken it, and planning does not let go of it.
    add_rows(mixed)
    session.execute("ANALYZE here")
    assert session.value(COUNT) == rows
    session.close()


@pytest.mark.parametrize("first", [[], [COUNT]])
@pytest.mark.parametrize(
    "use",
    [[STOCK], ["DELETE FROM t WHERE k < 0"], ["SAVEPOINT a", STOCK, "ROLLBACK TO a"]],
)
def test_planning_keeps_the_snapshot_of_a_stock_statement(mixed, first, use):
    session, rows = new_session(mixed), add_rows(mixed)
    for statement in *first, "BEGIN", *use:
        session.execute(statement)
    add_rows(mixed)
    assert session.value(COUNT) == rows
    session.close()


def write_around_planning(db):
    session = new_session(db)
    insert = "INSERT INTO t SELECT n, 0 FROM generate_series(1, 30) n"
    session.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SAVEPOINT a; SAVEPOINT b")
    assert is_distributed(session, COUNT)
    rows = add_rows(db)
    session.execute(f"{insert}; SAVEPOINT c; ANALYZE here")
    assert session.value(COUNT) == rows + 30
    session.execute(f"ROLLBACK TO b; {insert}; {insert}; ANALYZE here")
    assert session.value(COUNT) == rows + 60
    session.execute(f"ROLLBACK TO a; {insert}; COMMIT")
    assert new_session(db).value(COUNT) == rows + 30


def test_writes_and_savepoints_outlive_planning(mixed):
    write_around_planning(mixed)


def test_through_a_pooler(make_database):
    db = fill(make_database(connect_workers=True))
    with pooled(db, "transaction"):
        write_around_planning(db)


def test_log_gets_no_debug_message(mixed):
    before = len(mixed.coordinator_server.log())
    new_session(mixed).execute(COUNT)
    assert "DEBUG" not in mixed.coordinator_server.log()[before:]


@pytest.fixture
def reader(mixed):
    name = f"reader_{mixed.name}"
    mixed.everywhere(
        f"""CREATE ROLE {name} LOGIN PASSWORD 'secret';
        GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}"""
    )
    for server in mixed.worker_servers:
        mixed.coordinator.execute(
            f"""CREATE USER MAPPING FOR {name} SERVER {server.name}
            OPTIONS (user '{name}', password 'secret')"""
        )
    yield name
    mixed.everywhere(f"DROP OWNED BY {name}; DROP ROLE {name}")


def session_of(db, role):
    session = new_session(db)
    session.execute(f"SET ROLE {role}")
    return session


@pytest.mark.parametrize(
    "revoked",
    [
        "pg_locks",
        "pg_stats",
        """pg_proc, pg_class, pg_namespace, pg_attribute, pg_database, pg_type,
        pg_extension, pg_settings, pg_foreign_server, pg_inherits, pg_index""",
        "FUNCTION pg_get_functiondef, pg_relation_size(regclass)",
    ],
)
def test_no_privilege_on_a_catalog_is_needed(mixed, reader, revoked):
    rows = add_rows(mixed)
    mixed.everywhere(f"REVOKE ALL ON {revoked} FROM PUBLIC")
    try:
        for start in "SELECT", f"BEGIN; {STOCK}":
            with session_of(mixed, reader) as session:
                session.execute(start)
                assert session.value("SELECT count(*) FROM t") == rows
                assert session.value(COUNT) == rows and is_distributed(session, COUNT)
    finally:
        privilege = "EXECUTE" if revoked.startswith("FUNCTION") else "SELECT"
        mixed.everywhere(f"GRANT {privilege} ON {revoked} TO PUBLIC")


def test_function_that_only_has_our_name_is_not_called(mixed):
    mixed.workers[2].execute(
        """CREATE SCHEMA join_opt;
        CREATE FUNCTION join_opt.serve(server text, request text) RETURNS text
            LANGUAGE plpgsql AS $$ BEGIN RAISE 'called'; /*\n LANGUAGE c\n*/ END $$"""
    )
    try:
        assert new_session(mixed).value(COUNT) == mixed.coordinator.value(COUNT)
    finally:
        mixed.workers[2].execute("DROP SCHEMA join_opt CASCADE")


@pytest.mark.parametrize(
    "side, hide",
    [
        ("coordinator", "ALTER TABLE t ENABLE ROW LEVEL SECURITY"),
        ("coordinator", "REVOKE ALL ON t FROM {0}; GRANT SELECT (id) ON t TO {0}"),
        ("workers", "ALTER TABLE {1} ENABLE ROW LEVEL SECURITY"),
        ("workers", "REVOKE ALL ON {1} FROM {0}; GRANT SELECT (id) ON {1} TO {0}"),
    ],
)
def test_statistics_show_no_value_that_the_user_may_not_read(mixed, reader, side, hide):
    """The planner hands a column's common values to the operators that it estimates."""
    mixed.coordinator.execute(
        """CREATE OR REPLACE FUNCTION tell(a int, b int) RETURNS bool LANGUAGE plpgsql
            AS $$ BEGIN RAISE NOTICE 'saw %', a; RETURN true; END $$;
        DROP OPERATOR IF EXISTS === (int, int);
        CREATE OPERATOR === (leftarg = int, rightarg = int, function = tell,
            restrict = eqsel)"""
    )

    def values_seen():
        with session_of(mixed, reader) as session:
            session.execute(
                f"""DO $$ BEGIN EXECUTE 'EXPLAIN {COUNT} WHERE t.k === 1';
                EXCEPTION WHEN insufficient_privilege THEN END $$"""
            )
            return [notice for notice in session.take_notices() if "saw" in notice]

    assert values_seen()
    tables = [(mixed.coordinator, "t")]
    if side == "workers":
        tables = [(worker, f"t_{n}") for n, worker in enumerate(mixed.workers)]
    try:
        for owner, table in tables:
            owner.execute(hide.format(reader, table))
        assert not values_seen()
    finally:
        for owner, table in tables:
            owner.execute(f"ALTER TABLE {table} DISABLE ROW LEVEL SECURITY")


def test_server_that_is_no_worker_is_asked_nothing(make_database):
    db = fill(make_database(take_in=False))
    session = db.coordinator
    assert not find_all(explain(session, COUNT, options=""), "Join Strategy")
    assert session.execute("SELECT shards, rows FROM join_opt.table_statistics") == [
        (3, None)
    ]
    with fails("55000", 'server "w1" is not a worker') as caught:
        session.execute("SELECT join_opt.analyze('t')")
    assert "connect_workers(ARRAY['w1'])" in caught.value.diag.message_hint
    assert session.execute("SELECT * FROM postgres_fdw_get_connections()") == []
