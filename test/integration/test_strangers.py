"""A postgres_fdw server that was not taken in is left wholly to postgres_fdw."""

import pytest

from harness import assert_same_answer, by_hash, explain, join_strategies

CLICKS = "SELECT n, n % 50 FROM generate_series(1, 20000) n"
QUERIES = [
    "SELECT digits, count(*) FROM clicks JOIN masked USING (person) GROUP BY 1",
    "SELECT count(*) FROM clicks a JOIN clicks b ON a.id = b.person",
    "SELECT person, (SELECT max(id) FROM clicks WHERE id = m.person) FROM masked m",
    "SELECT person, count(*) FROM clicks GROUP BY 1 ORDER BY 2, 1 LIMIT 3",
]


@pytest.fixture
def db(make_database):
    """Only w1 is a worker, though all three have the extension."""
    db = make_database(take_in=False)
    db.take_in("w1")
    people = "SELECT n, 'secret-' || n || '-1234' FROM generate_series(1, 50) n"
    db.create_local("people", "person int, ssn text", people)
    db.coordinator.execute(
        "CREATE VIEW masked AS SELECT person, right(ssn, 4) AS digits FROM people"
    )
    return db


def remote_statements(db, worker, action):
    """What that server logs while a new session, which is given to the action, runs."""
    db.workers[worker].execute(f"ALTER DATABASE {db.name} SET log_statement = 'all'")
    server = db.worker_servers[worker]
    start = len(server.log())
    with db.connect() as session:
        session.execute("LOAD 'join_opt'")
        action(session)
    return server.log()[start:]


@pytest.mark.parametrize("strategy", ["auto", "broadcast", "shuffle"])
@pytest.mark.parametrize("workers", [[1], [1, 2]], ids=["one", "two"])
def test_it_gets_the_stock_plan_and_no_rows(db, strategy, workers):
    columns = "id int, person int"
    db.create_sharded(
        "clicks", columns, by_hash("id", 2), CLICKS, workers=workers, analyze=False
    )

    def run(session):
        session.set({"join_opt.strategy": strategy})
        for query in QUERIES:
            assert assert_same_answer(session, query).rows
            plan = explain(session, query, options="VERBOSE")["Plan"]
            with session.settings({"join_opt.enabled": "off"}):
                assert plan == explain(session, query, options="VERBOSE")["Plan"]

    sent = remote_statements(db, 1, run)
    assert "FROM public.clicks_0" in sent
    for ours in "secret", "join_opt", "pg_class", "pg_proc", "pg_stat":
        assert ours not in sent


def test_its_rows_can_join_those_of_a_worker(db):
    db.create_foreign("clicks", "id int, person int", CLICKS, worker=0)
    db.create_foreign("theirs", "person int", "VALUES (1), (2)", worker=1)
    query = "SELECT count(*) FROM clicks JOIN theirs USING (person)"

    def run(session):
        assert assert_same_answer(session, query).rows == [("800",)]
        assert join_strategies(session, query) == ["Broadcast"]

    assert "join_opt" not in remote_statements(db, 1, run)


def test_its_joins_keep_a_condition_that_reads_no_column(db):
    """Before version 17 postgres_fdw would lose it, if it were shown the join."""
    db.create_foreign("clicks", "id int, person int", CLICKS, worker=1)
    query = """SELECT count(*) FROM clicks a JOIN clicks b USING (id)
        WHERE now() < '2001-01-01'"""
    assert db.coordinator.value(query) == 0


@pytest.mark.parametrize("workers", [[1], [0, 1]], ids=["whole", "one shard"])
def test_the_reason_has_the_call_that_takes_it_in(db, workers):
    session, query = db.coordinator, QUERIES[0]
    db.create_sharded(
        "clicks", "id int, person int", by_hash("id", 2), CLICKS, workers=workers
    )
    session.set({"join_opt.log_decisions": "on"})
    session.take_notices()
    assert join_strategies(session, query) == []
    [notice] = session.take_notices()
    reason, call = notice.split("; take it in with ")
    assert reason.endswith('server "w2" is not a worker')

    session.execute(f"SELECT {call}")
    assert_same_answer(session, query)
    assert join_strategies(session, query) == ["Broadcast"]
