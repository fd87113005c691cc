"""A running query does not see what its transaction writes after it has begun."""

import pytest
from mirror import Mirror
from pairs import fails

TABLES = """CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t SELECT i, i % 7 FROM generate_series(1, 300) i;
    CREATE TABLE u AS TABLE t; CREATE TABLE log (id int);
    CREATE TABLE kind AS SELECT DISTINCT v FROM t; ALTER TABLE kind ADD PRIMARY KEY (v);
    CREATE FUNCTION total(n int) RETURNS bigint STABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN (SELECT sum(v) FROM t WHERE id > -abs(n)); END';
    CREATE FUNCTION listed(n int) RETURNS bigint STABLE LANGUAGE sql
        AS 'SELECT cardinality(ARRAY(SELECT v FROM t WHERE v = 1 AND id <> n + 9000))';
    CREATE FUNCTION inlined() RETURNS SETOF t STABLE LANGUAGE sql AS 'TABLE t';
    CREATE FUNCTION added(n int) RETURNS int LANGUAGE sql
        AS 'INSERT INTO t VALUES (n + 5000, 1) RETURNING id';
    CREATE FUNCTION claimed(n int) RETURNS bigint IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN total(n); END';
    CREATE FUNCTION adding() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM added(NEW.v); RETURN NEW; END';
    CREATE FUNCTION summing() RETURNS trigger STABLE LANGUAGE plpgsql
        AS 'BEGIN NEW.v = total(0); RETURN NEW; END';
    CREATE FUNCTION noted() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN
        INSERT INTO log VALUES (OLD.id);
        RETURN CASE WHEN OLD.id > 3 THEN coalesce(NEW, OLD) END; END'"""
QUERIES = {
    "scan": "SELECT id, v FROM t",
    "aggregate": "SELECT count(*), sum(v) FROM t",
    "join": "SELECT id, u.v FROM t JOIN u USING (id) JOIN kind ON kind.v = t.v",
    "rescans": """SELECT n, (SELECT sum(v) FROM t WHERE id % 5 = n)
        FROM generate_series(0, 4) n""",
}
WRITES = [
    "INSERT INTO t VALUES (901, 1), (902, 2), (903, 3)",
    "INSERT INTO t SELECT id + 1000, v FROM t",
    "COPY t FROM PROGRAM 'seq -f %g,1 901 960' (FORMAT csv)",
    "UPDATE t SET v = v + 1",
    "DELETE FROM t USING u WHERE t.id = u.v + 1",
    "DELETE FROM kind WHERE v < 3",
]
EARLIER = ["SELECT", "DELETE FROM t WHERE id % 10 = 0"]


@pytest.fixture(scope="module")
def tables(make_module_database):
    pair = Mirror.of(make_module_database, TABLES)
    pair.call("distribute_table('t', 'id')")
    pair.call("distribute_table('u', 'v')")
    pair.call("replicate_table('kind')")
    pair.session.execute("ALTER SERVER w1 OPTIONS (async_capable 'true')")
    pair.session.execute("SET join_opt.strategy = shuffle")
    return pair


@pytest.fixture
def pair(tables):
    tables.run("BEGIN")
    yield tables
    tables.run("ROLLBACK")


@pytest.mark.parametrize("earlier", EARLIER)
@pytest.mark.parametrize("query", QUERIES)
def test_a_cursor_has_the_rows_of_its_declaration(tables, query, earlier):
    assert query != "join" or tables.strategies(QUERIES[query])
    for write in WRITES:
        for first in "SELECT", "FETCH c":
            outcomes = []
            for session in tables.plain, tables.session:
                session.execute(f"BEGIN; {earlier}")
                session.execute(f"DECLARE c CURSOR FOR {QUERIES[query]}")
                rows = session.execute(first)
                session.execute(write)
                rows += session.execute("FETCH ALL c")
                outcomes.append((sorted(rows), sorted(session.execute(QUERIES[query]))))
                session.execute("ROLLBACK")
            assert outcomes[1] == outcomes[0], f"{first}; {write}"


@pytest.mark.parametrize("earlier", EARLIER)
@pytest.mark.parametrize(
    "statement",
    [
        """DO $$ DECLARE r t; BEGIN FOR r IN TABLE t LOOP
            INSERT INTO t VALUES (r.id + 300, r.v); END LOOP; END $$""",
        """DO $$ DECLARE r t; BEGIN FOR r IN TABLE t LOOP
            UPDATE t SET v = r.v + 1 WHERE id = 301 - r.id; END LOOP; END $$""",
        "SELECT count(added(id)) FROM t",
        "UPDATE t SET v = added(id) WHERE v = 1",
        "UPDATE t SET v = total(id) WHERE v = 1 AND id < 30",
        "UPDATE t SET v = listed(id) WHERE v = 1 AND id < 30",
        "INSERT INTO t VALUES (901, total(1)), (902, total(2)) RETURNING listed(id)",
        "DELETE FROM t WHERE id < 4 RETURNING total(id), listed(id)",
        "DELETE FROM t USING u WHERE t.id = u.v RETURNING total(t.id), listed(t.id)",
        "WITH w AS (DELETE FROM t WHERE id < 9 RETURNING id) SELECT total(id) FROM w",
        """WITH w AS (DELETE FROM t USING u WHERE t.id = u.v RETURNING t.id)
            SELECT id, (SELECT v FROM inlined() i WHERE i.id = w.id) FROM w""",
        "SELECT added(n), total(n), listed(n) FROM generate_series(1, 3) n",
        "SELECT added(id), total(id) FROM u WHERE id < 4",
        "INSERT INTO log SELECT added(n) + total(n) FROM generate_series(1, 3) n;"
        " TABLE log",
        """CREATE TRIGGER adding BEFORE UPDATE ON kind
            FOR EACH ROW EXECUTE FUNCTION adding();
        UPDATE kind SET v = v RETURNING total(v)""",
        """DECLARE c CURSOR FOR SELECT total(n) FROM generate_series(1, 3) n;
        UPDATE t SET v = 0; FETCH ALL c""",
        """CREATE TRIGGER summing BEFORE INSERT OR UPDATE ON t
            FOR EACH ROW EXECUTE FUNCTION summing();
        UPDATE t SET v = 0 WHERE id < 9; INSERT INTO t VALUES (901), (902), (903);
        COPY t (id) FROM PROGRAM 'seq 911 919'""",
        """CREATE TRIGGER noted AFTER INSERT ON t EXECUTE FUNCTION noted();
        ALTER TABLE t ALTER v SET DEFAULT total(0);
        COPY t (id) FROM PROGRAM 'seq 901 909'""",
    ],
)
def test_functions_see_what_they_would_on_one_server(pair, statement, earlier):
    pair.run(earlier, statement, "TABLE t", "SELECT total(1), listed(1)")


UNFORESEEN = [
    "UPDATE t SET v = claimed(id) WHERE id < 9",
    "SELECT added(n), claimed(n) FROM generate_series(1, 9) n",
    "SELECT added(n), query_to_xml('SELECT count(*) FROM t', true, true, '')::text"
    " FROM generate_series(1, 9) n",
    "DO $$ DECLARE n int = added(1) + total(0);"
    " BEGIN INSERT INTO t VALUES (0, n); END $$",
]


@pytest.mark.parametrize("statement", UNFORESEEN)
def test_an_unforeseen_read_goes_back_to_the_transactions_start(pair, statement):
    pair.run(statement, "TABLE t", "SELECT claimed(id) FROM t WHERE id = 1")


@pytest.mark.parametrize("statement", UNFORESEEN)
def test_but_not_to_its_middle(pair, statement):
    pair.run(EARLIER[1], "DELETE FROM u WHERE id < 9 RETURNING claimed(id)")
    with fails("0A000", "as it was when this query began"):
        pair.session.execute(statement)


@pytest.mark.parametrize("lock", ["UPDATE", "SHARE SKIP LOCKED"])
def test_a_locking_cursor_passes_over_a_row_that_was_changed_since(pair, lock):
    pair.run(
        f"DECLARE c CURSOR FOR SELECT * FROM t WHERE id < 9 FOR {lock}",
        "UPDATE t SET v = 0 WHERE id = 2",
        "FETCH ALL c",
    )


def test_a_held_cursor_and_a_savepoint(tables):
    tables.run(
        "BEGIN; DECLARE c CURSOR WITH HOLD FOR TABLE u",
        "SAVEPOINT s; UPDATE u SET id = 0; ROLLBACK TO s",
        "UPDATE u SET id = -id; COMMIT",
        "FETCH ALL c",
        "CLOSE c; UPDATE u SET id = -id",
    )


@pytest.mark.parametrize(
    "write",
    [
        "UPDATE t SET v = 9 FROM {} WHERE id < 20",
        "DELETE FROM t USING {} WHERE id < 20",
    ],
)
def test_a_row_that_a_join_repeats_fires_its_trigger_once(pair, write):
    pair.run(
        """CREATE TRIGGER noted BEFORE UPDATE OR DELETE ON t
        FOR EACH ROW EXECUTE FUNCTION noted()""",
        write.format("generate_series(1, 3)"),
        "TABLE log",
        "TABLE t",
    )


@pytest.fixture(scope="module")
def plain_tables(make_module_database):
    """Its workers lack the extension, and so cannot set a snapshot back."""
    db = make_module_database(extension=False)
    db.coordinator.execute("CREATE EXTENSION join_opt")
    db.connect_workers()
    pair = Mirror(db, make_module_database(extension=False).coordinator)
    pair.run(TABLES)
    pair.call("distribute_table('t', 'id')")
    pair.call("distribute_table('u', 'v')")
    pair.session.execute("ALTER SERVER w1 OPTIONS (async_capable 'true')")
    pair.session.execute("SET join_opt.strategy = broadcast")
    return pair


@pytest.fixture
def plain_pair(plain_tables):
    plain_tables.run("BEGIN")
    yield plain_tables
    plain_tables.run("ROLLBACK")


@pytest.mark.parametrize(
    "statements",
    [
        *(["DECLARE c CURSOR FOR TABLE t", write, "FETCH ALL c"] for write in WRITES),
        [
            "DECLARE c CURSOR FOR TABLE t",
            f"SAVEPOINT s; {WRITES[3]}; ROLLBACK TO s",
            f"{WRITES[0]}; RELEASE s",
            "FETCH ALL c",
        ],
        [f"DECLARE c CURSOR FOR {QUERIES['rescans']}", "DELETE FROM u", "FETCH ALL c"],
        [
            """SET LOCAL plan_cache_mode = force_generic_plan;
            DO $$ DECLARE r t; least_v int := 2; BEGIN
                FOR r IN SELECT * FROM t WHERE v > least_v LOOP BEGIN
                    INSERT INTO t VALUES (r.id + 300, r.v);
                    PERFORM 1 / (r.id % 2);
                EXCEPTION WHEN division_by_zero THEN END; END LOOP;
            END $$"""
        ],
        ["SELECT count(added(id)) FROM t"],
        ["UPDATE t SET v = added(id) WHERE v = 1"],
        ["UPDATE t SET v = total(id) WHERE v = 1 AND id < 30"],
        ["INSERT INTO t VALUES (901, total(1)), (902, total(2))"],
        ["DELETE FROM u WHERE id < 4 RETURNING total(id), listed(id)"],
    ],
)
def test_a_plain_worker_declares_its_cursors_in_time(plain_pair, statements):
    plain_pair.run(*statements, "TABLE t")


@pytest.mark.parametrize(
    "statement",
    [
        f"DECLARE c CURSOR FOR {QUERIES['rescans']}; {WRITES[3]}; FETCH ALL c",
        f"DECLARE c CURSOR FOR {QUERIES['join']}; {WRITES[3]}; FETCH ALL c",
        "DELETE FROM t WHERE id < 4 RETURNING total(id)",
        "DELETE FROM t WHERE id < 4 RETURNING listed(id)",
    ],
)
def test_or_the_query_is_refused(plain_pair, statement):
    with fails("0A000", "as it was when this query began"):
        plain_pair.session.execute(statement)
