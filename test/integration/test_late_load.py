"""A session without the library loads it when it comes to a sharded table."""

import pytest
from bank import Bank
from mirror import Mirror
from pairs import check, fails
from test_shard_ownership import dump_of, restore

IS_LOADED = "SELECT EXISTS (SELECT FROM pg_settings WHERE name = 'join_opt.enabled')"
LOADERS = """SELECT (SELECT count(*) FROM pg_statistic_ext),
    ARRAY(SELECT tgrelid::regclass::text FROM pg_trigger
        WHERE (tgname, tgisinternal, tgenabled) = ('join_opt_loader', true, 'A')
        ORDER BY 1)"""
NEW_ROWS = "SELECT id, 1 FROM generate_series(31, 60) id"
TOTAL = "SELECT count(*), sum(balance) FROM accounts"


def unloaded(db, role=None):
    session = db.connect(options="-c session_preload_libraries=")
    assert not session.value(IS_LOADED)
    if role:
        session.execute(f"SET ROLE {role}")
    return session


def make_role(db):
    role = f"{db.name}_clerk"
    db.coordinator.execute(f"CREATE ROLE {role}")
    for server in "w1", "w2", "w3":
        db.coordinator.execute(
            f"""CREATE USER MAPPING FOR {role} SERVER {server}
            OPTIONS (user 'postgres', password_required 'false')"""
        )
    return role


def test_the_first_write_is_all_or_nothing(db):
    bank = Bank(db)
    bank.at_commit(1, "RAISE check_violation")
    bank.session.execute("CREATE VIEW shown AS TABLE accounts")
    for write in [
        bank.credit(0, 1, 2),
        "UPDATE accounts SET balance = 1",
        "UPDATE shown SET balance = 1 + (random() * 0)::int",
        f"INSERT INTO accounts {NEW_ROWS}",
        f"WITH w AS (INSERT INTO accounts {NEW_ROWS}) SELECT",
        "COPY accounts FROM PROGRAM 'seq -f %g,1 31 60' (FORMAT csv)",
        "DELETE FROM accounts",
        f"TRUNCATE accounts; INSERT INTO accounts VALUES ({bank.keys[1]}, 1)",
        f"SET session_replication_role = replica; INSERT INTO accounts {NEW_ROWS}",
    ]:
        with unloaded(db) as session, fails("23514", 'server "w2"'):
            session.execute(write)
        assert bank.session.execute(TOTAL) == [(30, 0)], write
        assert bank.prepared() == [0, 0, 0], write

    db.workers[1].execute("DROP TRIGGER late ON accounts_shards")
    for write in f"INSERT INTO accounts {NEW_ROWS}", "UPDATE accounts SET balance = 2":
        with unloaded(db) as session:
            session.execute(write)
    assert bank.session.execute(TOTAL) == [(60, 120)]


def test_a_read_loads_it_for_the_next(db):
    Bank(db)
    join = "SELECT count(*) FROM accounts a JOIN accounts b ON a.id = b.balance + 1"
    for prepared in False, True:
        with unloaded(db) as session:
            session.execute(f"SET join_opt.strategy = shuffle; PREPARE q AS {join}")
            assert session.value("EXECUTE q" if prepared else join) == 30
            check(session, "EXECUTE q")


def test_a_write_that_could_read_its_own_rows_is_refused_once(db):
    Bank(db)
    doubling = "INSERT INTO accounts SELECT id + 30, 1 FROM accounts"
    with unloaded(db) as session:
        with fails("40001", "loaded too late"):
            session.execute(doubling)
        session.execute(doubling)
        assert session.execute(TOTAL) == [(60, 30)]


def test_policies_hold_in_the_first_statement(db):
    Bank(db)
    role = make_role(db)
    db.coordinator.execute(
        f"""GRANT ALL ON accounts TO {role};
        ALTER TABLE accounts ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON accounts
            USING (id + balance < length(current_user) * 0 + 9)"""
    )
    with unloaded(db, role) as session:
        assert (
            session.value("SELECT count(*) FROM accounts WHERE 99 / (20 - id) > 0") == 8
        )
    for write in f"INSERT INTO accounts {NEW_ROWS}", "UPDATE accounts SET balance = 9":
        with unloaded(db, role) as session, fails("42501", "row-level security"):
            session.execute(write)


def test_a_copy_truncates_nothing(db):
    bank = Bank(db)
    for worker in db.workers:
        worker.execute("COMMENT ON TABLE accounts_shards IS NULL")
    with unloaded(db) as session, fails("55000"):
        session.execute("TRUNCATE accounts")
    assert bank.session.execute(TOTAL) == [(30, 0)]


def test_the_loaders_follow_the_table(make_database):
    pair = Mirror.of(
        make_database,
        """CREATE TABLE t (id int, day int) PARTITION BY RANGE (day);
        CREATE TABLE early PARTITION OF t FOR VALUES FROM (0) TO (9);
        CREATE TABLE whole (LIKE t) PARTITION BY RANGE (day)""",
    )
    session = pair.session
    pair.call("distribute_table('t', 'id', 3)")
    assert session.execute(LOADERS) == [(3, ["early", "t"])]
    for statement, loaders in {
        "CREATE TABLE late PARTITION OF t DEFAULT": (6, ["early", "late", "t"]),
        "ALTER TABLE t ADD UNIQUE (id, day)": (6, ["early", "late", "t"]),
        "ALTER TABLE t DETACH PARTITION late": (6, ["early", "late", "t"]),
        "ALTER TABLE whole ATTACH PARTITION late DEFAULT": (
            6,
            ["early", "late", "t", "whole"],
        ),
        f"ALTER TABLE whole OWNER TO {make_role(pair.db)}": None,
        f"SET LOCAL ROLE {pair.db.name}_clerk; ALTER TABLE whole DISABLE TRIGGER ALL": (
            6,
            ["early", "late", "t", "whole"],
        ),
        "DROP TABLE late": (3, ["early", "t"]),
        "SELECT join_opt.redistribute_table('t', 'id', 4)": (4, ["early", "t"]),
        "SELECT join_opt.undistribute_table('t')": (0, []),
    }.items():
        session.execute(statement)
        assert loaders is None or session.execute(LOADERS) == [loaders], statement


@pytest.mark.parametrize("claims", [False, True])
def test_they_go_with_the_extension_after_a_restore(db, claims):
    Bank(db)
    restore(db, dump_of(db, "--clean", "--if-exists"))
    with db.connect() as session:
        if claims:
            session.execute("SELECT join_opt.claim_shards()")
        assert session.execute(LOADERS) == [(9, ["accounts"] * claims)]
    with unloaded(db) as session:
        session.execute("DROP EXTENSION join_opt")
        assert session.execute(LOADERS) == [(0, [])]
        assert session.execute(TOTAL) == [(30, 0)]
