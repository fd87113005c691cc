"""A transaction that writes to several servers commits on all of them or on none."""

import pytest
from bank import Bank, in_background
from pairs import TOTAL, check, create_pairs, fails, wait_until

from harness import ServerOptions, by_hash, running_cluster
from harness.server import HOST

NOTE = "INSERT INTO journal (note) VALUES ('x');"
REFUSE = "RAISE check_violation"
WATCHERS = """SELECT FROM pg_stat_activity
    WHERE backend_type = 'join_opt watcher' AND datname = current_database()"""


@pytest.fixture
def bank(db):
    return Bank(db)


def test_a_failure_on_any_worker_leaves_nothing(bank):
    session = bank.session
    bank.at_commit(1, REFUSE)
    session.execute("CREATE VIEW shown AS TABLE accounts")
    new_rows = "SELECT id, 1 FROM generate_series(31, 60) id"
    for write in [
        bank.credit(0, 1, 2),
        bank.credit(2, 1),
        bank.credit(1) + NOTE,
        "UPDATE accounts SET balance = 1",
        "UPDATE shown SET balance = 1 + (random() * 0)::int",
        f"INSERT INTO accounts {new_rows}",
        f"WITH w AS (INSERT INTO accounts {new_rows}) SELECT",
        "COPY accounts FROM PROGRAM 'seq -f %g,1 31 60' (FORMAT csv)",
        "DELETE FROM accounts",
        f"TRUNCATE accounts; INSERT INTO accounts VALUES ({bank.keys[1]}, 1)",
        f"DO $$ BEGIN {bank.credit(0, 1)} EXCEPTION WHEN OTHERS THEN NULL; END $$",
        "SET LOCAL join_opt.enabled = off; UPDATE accounts SET balance = 1",
    ]:
        with fails("23514", 'server "w2"'):
            session.execute(write)
        assert bank.prepared() == [0, 0, 0], write
        assert session.execute("SELECT count(*), sum(balance) FROM accounts") == [
            (30, 0)
        ], write
    assert session.execute("TABLE journal") == []

    # This is what the commit would be without us.
    session.set({"join_opt.atomic_commit": "off"})
    for name in "w1", "w2", "w3":
        session.execute(f"ALTER SERVER {name} OPTIONS (ADD parallel_commit 'true')")
    with fails("23514"):
        session.execute(bank.credit(0, 1, 2))
    wait_until(lambda: bank.balances() == [1, 0, 1])


def test_hand_made_shards_and_a_late_load(db):
    db.create_sharded("t", "id int", by_hash("id", 3), [])
    db.workers[2].execute("ALTER TABLE t_2 ADD UNIQUE (id) INITIALLY DEFERRED")
    db.coordinator.execute(f"ALTER DATABASE {db.name} RESET ALL")
    with db.connect() as session:
        session.execute("INSERT INTO t SELECT generate_series(1, 20); LOAD 'join_opt'")
        with fails("23505"):
            session.execute("INSERT INTO t SELECT generate_series(1, 20)")
        assert session.value("SELECT count(*) FROM t") == 20


@pytest.mark.parametrize(
    "before_commit",
    [
        "",
        "ALTER SERVER w2 OPTIONS (ADD fetch_size '7')",
        "ALTER SERVER w2 OPTIONS (ADD keep_connections 'false')",
        "ALTER SERVER w2 RENAME TO other",
        "DROP USER MAPPING FOR CURRENT_USER SERVER w2",
        "DROP TABLE accounts",
    ],
)
def test_a_commit_shows_at_once(bank, before_commit):
    bank.session.take_notices()
    bank.session.execute(f"{bank.credit(0, 1)} {NOTE} {before_commit}")
    assert (bank.balances(), bank.prepared()) == ([1, 1, 0], [0, 0, 0])
    assert "WARNING" not in "".join(bank.session.take_notices())


def test_a_join_may_be_part_of_it(bank):
    create_pairs(bank.db)
    bank.session.execute(f"BEGIN; {bank.credit(0, 1)}")
    check(bank.session, TOTAL)
    bank.session.execute(f"{bank.credit(2)} COMMIT")
    assert (bank.balances(), bank.prepared()) == ([1, 1, 1], [0, 0, 0])
    check(bank.session, TOTAL)


def test_the_coordinator_can_fail_after_the_workers_have_prepared(bank):
    begin = "BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE journal;"
    bank.at_commit(1, "PERFORM pg_advisory_xact_lock(1)")
    bank.db.workers[1].execute("SELECT pg_advisory_lock(1)")
    with bank.db.connect() as other:
        other.execute(f"{begin} {NOTE}")
        slow = in_background(bank.session, f"{begin} {NOTE} {bank.credit(0, 1)} COMMIT")
        wait_until(lambda: bank.prepared() == [1, 0, 0])
        other.execute("COMMIT")
    bank.db.workers[1].execute("SELECT pg_advisory_unlock(1)")
    with fails("40001"):
        slow.result()
    assert (bank.balances(), bank.prepared()) == ([0, 0, 0], [0, 0, 0])


def test_cancel_while_preparing_and_no_recovery_of_a_live_commit(bank):
    bank.at_commit(1, "PERFORM pg_advisory_xact_lock(1)")
    bank.db.workers[1].execute("SELECT pg_advisory_lock(1)")
    pid = bank.session.value("SELECT pg_backend_pid()")
    slow = in_background(bank.session, bank.credit(0, 1))
    wait_until(lambda: bank.prepared() == [1, 0, 0])
    with bank.db.connect() as other:
        assert other.value("SELECT join_opt.recover_transactions()") == 0
        assert not other.execute("SELECT FROM join_opt.check_cluster() WHERE NOT ok")
        assert bank.prepared() == [1, 0, 0]
        other.execute("SELECT pg_cancel_backend(%s)", [pid])
    with fails("57014"):
        slow.result()
    assert (bank.balances(), bank.prepared()) == ([0, 0, 0], [0, 0, 0])


def test_a_remote_transaction_that_failed_unseen_is_not_committed(bank):
    bank.db.workers[0].execute(
        "CREATE VIEW late AS SELECT 1 / (500 - n) AS n FROM generate_series(1, 999) n"
    )
    bank.session.execute(
        f"""CREATE FOREIGN TABLE late (n int) SERVER w1;
        BEGIN; {bank.credit(0, 1)}
        DECLARE c CURSOR FOR TABLE late; FETCH 1 FROM c; SAVEPOINT s"""
    )
    with fails("22012"):
        bank.session.execute("FETCH ALL FROM c")
    with fails("40000", "w1"):
        bank.session.execute("ROLLBACK TO s; COMMIT")
    assert bank.balances() == [0, 0, 0]


def test_an_ordinary_role_and_nothing_stays(bank):
    db, role = bank.db, f"teller_{bank.db.name}"
    db.everywhere(f"CREATE ROLE {role} LOGIN PASSWORD 'p'")
    for worker in db.workers:
        worker.execute(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    bank.session.execute(f"GRANT ALL ON accounts TO {role}")
    for server in db.worker_servers:
        bank.session.execute(
            f"""CREATE USER MAPPING FOR {role} SERVER {server.name}
            OPTIONS (user '{role}', password 'p')"""
        )
    with db.connect(user=role, password="p") as teller:
        teller.execute(bank.credit(0, 1, 2))
        assert bank.balances() == [1, 1, 1]
        with fails("42501"):
            teller.execute("SELECT join_opt.recover_transactions()")
        with fails("42501"):
            teller.execute("DELETE FROM join_opt.commits")

    oid = bank.session.value(
        "SELECT oid FROM pg_database WHERE datname = %s", [db.name]
    )
    doubt = db.coordinator_server.data_directory / f"join_opt.{oid}.doubt"
    assert doubt.exists()
    wait_until(lambda: not doubt.exists() and not bank.session.execute(WATCHERS))
    assert bank.session.execute("TABLE join_opt.commits") == []


@pytest.fixture(scope="module")
def default_cluster(installation):
    options = ServerOptions(conf=["max_prepared_transactions = 0"])
    with running_cluster(installation, 2, options) as cluster:
        yield cluster


@pytest.fixture
def unprepared(default_cluster):
    db = default_cluster.create_database(connect_workers=True)
    yield Bank(db)
    db.close()


def test_a_second_server_is_refused_without_prepared_transactions(unprepared):
    bank, session = unprepared, unprepared.session
    for write in [
        bank.credit(0, 1),
        bank.credit(0) + NOTE,
        NOTE + bank.credit(1),
        bank.credit(0) + "CREATE TABLE other ()",
        "UPDATE accounts SET balance = 1",
        "INSERT INTO accounts SELECT id, 1 FROM generate_series(31, 60) id",
        "COPY accounts FROM PROGRAM 'seq -f %g,1 31 60' (FORMAT csv)",
        "TRUNCATE accounts",
    ]:
        with fails("55000", "max_prepared_transactions"):
            session.execute(f"BEGIN; {write}")
        session.execute("ROLLBACK")
    assert session.execute("SELECT count(*), sum(balance) FROM accounts") == [(30, 0)]

    session.set({"join_opt.atomic_commit": "off"})
    session.execute(bank.credit(0, 1) + NOTE)
    assert bank.balances() == [1, 1]


def test_one_server_needs_no_prepared_transactions(unprepared):
    bank, session = unprepared, unprepared.session
    session.execute(NOTE)
    writes = [
        bank.credit(0, 0),
        f"UPDATE accounts SET balance = balance + 2 WHERE id + 0 = {bank.keys[0]}",
        f"""SELECT nextval('journal_id_seq') FROM generate_series(1, 99);
            {bank.credit(0, 0)}""",
        f"TABLE accounts FOR UPDATE; TABLE journal FOR UPDATE; {bank.credit(0, 0)}",
        f"SAVEPOINT s; {bank.credit(1)} ROLLBACK TO s; {bank.credit(0, 0)}",
        f"SAVEPOINT s; {NOTE} ROLLBACK TO s; {bank.credit(0, 0)}",
        f"""DO $$ BEGIN {bank.credit(0, 0)}
            BEGIN {bank.credit(1)} EXCEPTION WHEN OTHERS THEN NULL; END; END $$""",
    ]
    for write in writes:
        session.execute(f"BEGIN; {write}; COMMIT")
    assert bank.balances() == [2 * len(writes), 0]

    # A savepoint that is released keeps its writes.
    with fails("55000"):
        session.execute(
            f"""BEGIN; SAVEPOINT s; {bank.credit(0)} RELEASE s;
            SAVEPOINT t; ROLLBACK TO t; {bank.credit(1)}"""
        )


def test_hand_made_shards_commit_as_before(unprepared):
    unprepared.db.create_sharded("t", "id int", by_hash("id", 2), [])
    unprepared.session.execute(f"INSERT INTO t SELECT generate_series(1, 20); {NOTE}")
    assert unprepared.session.value("SELECT count(*) FROM t") == 20


def test_set_up_gives_the_step(unprepared):
    db, session = unprepared.db, unprepared.session
    remedies = session.execute(
        "SELECT remedy FROM join_opt.check_cluster() WHERE NOT ok"
    )
    assert ["max_prepared_transactions" in remedy for remedy, in remedies] == [True] * 2

    db.workers[0].execute(f"CREATE DATABASE {db.name}_new")
    address = f"host={HOST} port={db.worker_servers[0].port} dbname={db.name}_new"
    session.execute("SELECT join_opt.add_worker('new', %s)", [address])
    assert "max_prepared_transactions" in "".join(session.take_notices())
