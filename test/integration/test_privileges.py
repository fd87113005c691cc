"""Nobody reads a row, or reaches a server, that they could not without join_opt."""

import pytest

from harness import assert_same_answer, by_hash, explain, find_all
from pairs import (
    JOIN,
    ROWS,
    SOURCE,
    TOTAL,
    assert_direct,
    check,
    create_pairs,
    fails,
    is_distributed,
    shuffling,
)

DENIED = "42501"
COUNT = f"SELECT count(*) FROM {JOIN}"
ROLES = "keeper, clerk, stranger"

# On the workers, keeper sees every row and clerk those with an even id.
SEEN_BY = {"keeper": ROWS, "clerk": ROWS // 2}


def map_user(session, role, remote):
    for server in ("w1", "w2", "w3"):
        session.execute(
            f"""DROP USER MAPPING IF EXISTS FOR {role} SERVER {server};
            CREATE USER MAPPING FOR {role} SERVER {server}
            OPTIONS (user '{remote}', password '{remote}')"""
        )


@pytest.fixture(scope="module")
def roles(cluster):
    """Ordinary ones, on every server; the password is the name."""
    sessions = [server.connect() for server in cluster.servers]
    for session in sessions:
        for role in ROLES.split(", "):
            session.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{role}'")
    yield
    for session in sessions:
        session.execute(f"DROP ROLE {ROLES}")
        session.close()


@pytest.fixture(scope="module")
def pairs(roles, make_module_database):
    db = create_pairs(make_module_database(connect_workers=True))
    db.coordinator.execute(
        f"GRANT SELECT ON a, b TO keeper; GRANT CREATE ON SCHEMA public TO {ROLES}"
    )
    for role in SEEN_BY:
        map_user(db.coordinator, role, role)
    for i, worker in enumerate(db.workers):
        worker.execute(
            f"""GRANT SELECT, INSERT ON a_{i}, b_{i} TO keeper, clerk;
            ALTER TABLE a_{i} ENABLE ROW LEVEL SECURITY;
            CREATE POLICY everything ON a_{i} TO keeper USING (true);
            CREATE POLICY even ON a_{i} TO clerk USING (id % 2 = 0)"""
        )
    return db


@pytest.fixture
def session(pairs):
    """A superuser's, in a transaction that is rolled back."""
    with shuffling(pairs.connect()) as session:
        session.execute("BEGIN")
        yield session
        session.execute("ROLLBACK")


def assert_refused(session, query, sqlstate=DENIED):
    for enabled in ("off", "on"):
        session.execute(f"SAVEPOINT s; SET LOCAL join_opt.enabled = {enabled}")
        with fails(sqlstate):
            session.execute(query)
        session.execute("ROLLBACK TO s")


def test_ordinary_role_logs_in_and_joins(pairs):
    assert_direct(shuffling(pairs.connect(user="keeper", password="keeper")))


# Each reads b.t, somewhere that the distributed plan absorbs.
READERS = {
    "join": f"SELECT max(b.t) FROM {JOIN}",
    "condition": f"{COUNT} WHERE b.t <> ''",
    "subquery": """SELECT count(*) FROM a
        JOIN (SELECT k, max(t) AS t FROM b GROUP BY k) s USING (k) WHERE s.t <> ''""",
    "unused column": """SELECT count(*) FROM a
        JOIN (SELECT k, max(t) FROM b GROUP BY k) s USING (k)""",
    "cte": """WITH c AS MATERIALIZED (SELECT k, t FROM b)
        SELECT count(c.t) FROM a JOIN c USING (k)""",
    "union": """SELECT count(*) FROM a
        JOIN (SELECT k FROM a UNION SELECT length(t) FROM b) s USING (k)""",
    "scalar": """SELECT count(*) FROM a
        WHERE id <= 3 AND 0 < (SELECT count(t) FROM b WHERE b.k = a.k)""",
    "exists": """SELECT count(*) FROM a
        WHERE id < 0 OR EXISTS (SELECT FROM b WHERE b.k = a.k AND t <> '')""",
    "not in": "SELECT count(*) FROM a WHERE k NOT IN (SELECT length(t) FROM b)",
}


@pytest.mark.parametrize("reader", READERS)
def test_table_and_column_grants(session, reader):
    query = READERS[reader]
    session.execute("GRANT SELECT (id, k) ON a TO clerk; SET ROLE clerk")
    assert_refused(session, query)
    session.execute("RESET ROLE; GRANT SELECT (k) ON b TO clerk; SET ROLE clerk")
    assert_refused(session, query)
    session.execute("RESET ROLE; GRANT SELECT (t) ON b TO clerk; SET ROLE clerk")
    check(session, query)

    # A cached plan is checked again each time.
    session.execute(f"PREPARE p AS {query}; EXECUTE p")
    session.execute("RESET ROLE; GRANT keeper TO clerk; REVOKE ALL ON b FROM clerk")
    session.execute("SET ROLE clerk; EXECUTE p")
    session.execute("RESET ROLE; REVOKE keeper FROM clerk; SET ROLE clerk")
    with fails(DENIED):
        session.execute("EXECUTE p")


def test_refused_query_reaches_no_server(session):
    session.execute("SET ROLE clerk")
    assert_refused(session, TOTAL)
    assert session.execute("SELECT * FROM postgres_fdw_get_connections()") == []


def test_role_without_a_mapping(session):
    session.execute("GRANT SELECT ON a, b TO stranger; SET ROLE stranger")
    assert_refused(session, TOTAL, "42704")


def test_mapping_without_a_password(session):
    session.execute("GRANT SELECT ON a, b TO stranger")
    for server in ("w1", "w2", "w3"):
        session.execute(
            f"CREATE USER MAPPING FOR stranger SERVER {server}"
            " OPTIONS (user 'postgres')"
        )
    session.execute("SET ROLE stranger")
    assert_refused(session, TOTAL, "2F003")


def test_grants_on_a_worker(pairs, session):
    worker = pairs.workers[1]
    worker.execute("REVOKE ALL ON b_1 FROM keeper; GRANT SELECT (k) ON b_1 TO keeper")
    try:
        session.execute("SET ROLE keeper")
        check(session, COUNT)
        assert_refused(session, TOTAL)
    finally:
        worker.execute("GRANT SELECT, INSERT ON b_1 TO keeper")


@pytest.mark.parametrize("batch_execution", ["on", "off"])
def test_row_security_on_the_workers(session, batch_execution):
    session.set({"join_opt.batch_execution": batch_execution})
    session.execute("GRANT SELECT ON a, b TO clerk; SET ROLE clerk")
    assert session.value(COUNT) == SEEN_BY["clerk"]

    # A hidden row would divide by zero.
    check(session, f"{COUNT} WHERE 1 / (a.id - 1) >= 0")
    check(session, f"{COUNT} WHERE b.id / (a.id - 1) >= 0")


# Not as a filter of x alone, which postgres_fdw itself ships ahead of a policy.
HIDDEN_ROW_FAILS = (
    "SELECT count(*) FROM {} x JOIN b USING (k) WHERE b.k / (x.id - 1) >= 0"
)


@pytest.mark.parametrize("table", ["a", "here"])
def test_row_security_on_the_coordinator(session, table):
    session.execute(
        f"""CREATE TABLE here (id, k, t) AS {SOURCE}; GRANT SELECT ON here TO keeper;
        ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
        CREATE POLICY some_rows ON {table} USING (id IN (SELECT id + 1 FROM b));
        SET ROLE keeper"""
    )
    query = HIDDEN_ROW_FAILS.format(table)
    assert_same_answer(session, query)
    assert session.value(query) == ROWS - 1
    for subquery in ("scalar", "exists", "not in", "union"):
        query = READERS[subquery].replace(" a\n", f" {table} a\n")
        assert_same_answer(session, query)
    session.execute("SET row_security = off")
    assert_refused(session, HIDDEN_ROW_FAILS.format(table))


def test_new_policy_reaches_a_cached_plan(session):
    session.execute(f"SET ROLE keeper; PREPARE p AS {COUNT}")
    assert session.value("EXECUTE p") == ROWS
    session.execute(
        """RESET ROLE; ALTER TABLE b ENABLE ROW LEVEL SECURITY;
        CREATE POLICY few ON b USING (id <= 5); SET ROLE keeper"""
    )
    assert session.value("EXECUTE p") == 5


def test_security_barrier(session):
    session.execute(
        f"""CREATE VIEW fenced WITH (security_barrier) AS
            SELECT a.id, k FROM {JOIN} WHERE a.id + b.k - a.k > 1;
        GRANT SELECT ON fenced TO keeper; SET ROLE keeper"""
    )
    query = HIDDEN_ROW_FAILS.format("fenced")
    assert check(session, query) and session.value(query) == ROWS - 1


def test_view_is_read_through_its_owners_mapping(session):
    session.execute(
        f"""GRANT SELECT ON a, b TO clerk; SET ROLE keeper;
        CREATE VIEW owned AS TABLE a; CREATE VIEW joined AS {COUNT};
        CREATE VIEW invoked WITH (security_invoker) AS {COUNT};
        GRANT SELECT ON owned, joined, invoked TO clerk, stranger; SET ROLE clerk"""
    )
    for view, reader in [("joined", "keeper"), ("invoked", "clerk")]:
        assert is_distributed(session, f"TABLE {view}")
        assert session.value(f"TABLE {view}") == SEEN_BY[reader]

    # Both mappings in one join, which is on the shard key.
    both = "SELECT count(o.t), count(a.t) FROM owned o LEFT JOIN a USING (id)"
    for strategy in ("shuffle", "broadcast"):
        session.set({"join_opt.strategy": strategy})
        check(session, both)
        assert session.execute(both) == [(SEEN_BY["keeper"], SEEN_BY["clerk"])]

    session.execute("SET ROLE stranger")
    assert session.value("TABLE joined") == ROWS
    assert_refused(session, "TABLE invoked")


@pytest.mark.parametrize("strategy", ["shuffle", "broadcast"])
def test_two_users_of_the_public_mapping(session, strategy):
    """They are two workers to the planner, and one connection to postgres_fdw."""
    map_user(session, "PUBLIC", "keeper")
    for server in ("w1", "w2", "w3"):
        session.execute(f"DROP USER MAPPING FOR keeper SERVER {server}")
    session.execute(
        """GRANT SELECT, INSERT ON a, b TO stranger;
        SET ROLE keeper; CREATE VIEW owned AS TABLE a;
        GRANT SELECT ON owned TO stranger;
        SET ROLE stranger; INSERT INTO a VALUES (0, 1, 'new')"""
    )
    session.set({"join_opt.strategy": strategy})
    query = "SELECT count(*), max(o.t || b.t) FROM owned o JOIN b USING (k)"
    assert_direct(session, query)
    assert session.execute(query)[0][0] == ROWS + 1


def test_cached_plan_follows_the_role_and_its_mapping(session):
    session.execute(f"GRANT SELECT ON a, b TO clerk; PREPARE p AS {COUNT}")
    for role in ("keeper", "clerk", "keeper"):
        session.execute(f"SET ROLE {role}")
        assert session.value("EXECUTE p") == SEEN_BY[role]
    session.execute("RESET ROLE")
    map_user(session, "keeper", "clerk")
    session.execute("SET ROLE keeper")
    assert session.value("EXECUTE p") == SEEN_BY["clerk"]
    assert is_distributed(session, "EXECUTE p")


def test_mapped_role_that_may_not_call_join_opt(pairs, session):
    worker = pairs.workers[0]
    worker.execute(
        """REVOKE USAGE ON SCHEMA join_opt FROM PUBLIC;
        GRANT USAGE ON SCHEMA join_opt TO keeper"""
    )
    try:
        session.execute(f"SET ROLE keeper; PREPARE p AS {COUNT}")
        assert is_distributed(session, "EXECUTE p")
        session.execute("RESET ROLE")
        map_user(session, "keeper", "clerk")
        session.execute("SET ROLE keeper")
        assert session.value("EXECUTE p") == SEEN_BY["clerk"]
        assert "Text" in find_all(explain(session, "EXECUTE p"), "Transport")
    finally:
        worker.execute("GRANT USAGE ON SCHEMA join_opt TO PUBLIC")


def test_security_definer(session):
    session.execute(
        f"""GRANT SELECT ON a, b TO clerk; SET ROLE keeper;
        CREATE FUNCTION everything() RETURNS bigint SECURITY DEFINER LANGUAGE plpgsql
        AS $$ BEGIN RETURN ({COUNT}); END $$; SET ROLE clerk"""
    )
    query = f"SELECT count(*), everything() FROM {JOIN}"
    assert is_distributed(session, query)
    assert session.execute(query) == [(SEEN_BY["clerk"], SEEN_BY["keeper"])]
    session.execute("SET ROLE stranger")
    assert session.value("SELECT everything()") == ROWS


CURSOR_QUERIES = {
    "join": f"SELECT count(a.t || b.t) FROM {JOIN}",
    "cte": """WITH c AS MATERIALIZED (SELECT k, t FROM a)
        SELECT count(c.t || b.t) FROM c JOIN b USING (k)""",
}


@pytest.mark.parametrize("query", CURSOR_QUERIES)
@pytest.mark.parametrize(
    "opener, reader", [("keeper", "stranger"), ("clerk", "keeper")]
)
def test_cursor_reads_as_the_role_that_opened_it(session, opener, reader, query):
    session.execute(
        f"""GRANT SELECT ON a, b TO clerk; SET ROLE {opener};
        CREATE FUNCTION opened(c refcursor) RETURNS refcursor SECURITY DEFINER
        LANGUAGE plpgsql
        AS $$ BEGIN OPEN c FOR {CURSOR_QUERIES[query]}; RETURN c; END $$"""
    )
    assert is_distributed(session, CURSOR_QUERIES[query])
    session.execute(f"SET ROLE {reader}")
    for enabled in ("off", "on"):
        session.set({"join_opt.enabled": enabled})
        assert session.value("SELECT opened('c'); FETCH c") == SEEN_BY[opener]
        session.execute("CLOSE c")


def test_search_path_plants_nothing(pairs, session):
    """An operator of the user's is neither shipped nor taken for a built-in one."""
    session.execute(
        """SET ROLE keeper;
        CREATE FUNCTION never(int, int) RETURNS bool IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN false; END';
        CREATE OPERATOR < (FUNCTION = never, LEFTARG = int, RIGHTARG = int);
        SET search_path = public, pg_catalog"""
    )
    for operator, count in [("<", 0), ("OPERATOR(pg_catalog.<)", ROWS)]:
        query = f"{COUNT} WHERE -a.id {operator} b.id"
        assert is_distributed(session, query)
        assert session.value(query) == count


ODD = ["Mixed Case", 'quo"te', "it's; --", "back\\slash $1", "größe 名", "select"]


@pytest.mark.parametrize("name", ODD)
def test_odd_names_stay_names(pairs, name):
    with shuffling(pairs.connect()) as session:
        quoted = session.quote(name)
        rows = [(i, i % 3) for i in range(9)]
        columns = f"id int, {quoted} int"
        pairs.create_sharded(name, columns, by_hash("id", 3), rows, analyze=False)
        for i, worker in enumerate(pairs.workers):
            shard = session.quote(f"{name}_{i}")
            worker.execute(
                f"CREATE SCHEMA {quoted}; ALTER TABLE {shard} SET SCHEMA {quoted}"
            )
            session.execute(f"ALTER TABLE {shard} OPTIONS (schema_name %s)", [name])
        session.execute(f"BEGIN; ALTER SERVER w1 RENAME TO {quoted}")
        query = f"""SELECT {quoted}, count(*) AS {quoted}
            FROM {quoted} JOIN {quoted} other USING ({quoted}) GROUP BY 1"""
        check(session, query)
        assert sorted(session.execute(query)) == [(0, 9), (1, 9), (2, 9)]
        assert name in find_all(explain(session, query), "Servers")[0]
