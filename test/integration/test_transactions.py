"""A distributed join sees what postgres_fdw sees, in every kind of transaction."""

import psycopg2
import pytest

from harness import by_hash, explain, find_all
from pairs import (
    COLUMNS,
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
    spool_files,
)

COUNT = f"SELECT count(*) FROM {JOIN}"
ORDERED = f"SELECT a.id, b.id, a.t, b.t FROM {JOIN} ORDER BY 1"
PARTNERS = "INSERT INTO a SELECT -i, i, 'new' FROM generate_series(1, 10) i"

# The rows of the CTE stay on the workers from the first branch to the last.
SHARED_CTE = f"""
    WITH c AS MATERIALIZED (SELECT a.id, b.k, a.t FROM {JOIN})
    SELECT 1, count(*), max(c.t) FROM c JOIN b ON b.k = c.id
    UNION ALL SELECT 2, count(*), min(c.t) FROM c JOIN a ON a.k = c.id + 1
    UNION ALL SELECT 3, count(*), min(c.t) FROM c JOIN a ON a.k = c.id + 2"""

# Each row runs the join again.
RESCANNED = f"""SELECT i, (SELECT sum(hashtext(a.t || b.t)) FROM {JOIN} WHERE a.id > i)
    FROM generate_series(1, 3) i"""


@pytest.fixture(scope="module")
def pairs(make_module_database):
    return create_pairs(make_module_database(connect_workers=True))


@pytest.fixture
def session(pairs):
    with shuffling(pairs.connect()) as session:
        yield session
        session.execute("ROLLBACK")
        assert spool_files(pairs.worker_servers) == []


def transcript(session, script):
    """Each statement's rows, or its SQLSTATE."""
    results = []
    for statement in script:
        try:
            results.append(session.execute(statement))
        except psycopg2.Error as error:
            print(statement, error)
            results.append(error.pgcode)
    return results


def assert_as_stock(session, script, errors=()):
    """The script, which must undo its changes, goes the same way with join_opt off."""
    with session.settings({"join_opt.enabled": "off"}):
        expected = transcript(session, script)
    assert [result for result in expected if isinstance(result, str)] == list(errors)
    assert transcript(session, script) == expected


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_own_writes(session, level):
    session.execute(f"BEGIN ISOLATION LEVEL {level}")
    for write, count in [
        (PARTNERS, ROWS + 10),
        ("UPDATE b SET k = NULL WHERE k <= 3", ROWS + 4),
        ("DELETE FROM a WHERE k = 10", ROWS + 2),
    ]:
        session.execute(write)
        assert session.value(COUNT) == count
    assert_direct(session)
    session.execute("ROLLBACK")
    assert session.value(COUNT) == ROWS


def test_own_writes_reach_parallel_workers(pairs):
    options = "-c parallel_setup_cost=0 -c parallel_tuple_cost=0"
    options += " -c min_parallel_table_scan_size=0"
    with shuffling(pairs.connect()) as session:
        session.execute("BEGIN")
        for server in pairs.worker_servers:
            session.execute(
                f"ALTER SERVER {server.name} OPTIONS (options %s)", [options]
            )
        session.execute(f"SAVEPOINT s; {PARTNERS}")
        assert session.value(COUNT) == ROWS + 10
        check(session)


def test_savepoints(session):
    session.execute(f"BEGIN; {PARTNERS}; SAVEPOINT outer_one; {PARTNERS}")
    session.execute(f"SAVEPOINT inner_one; {PARTNERS}")
    assert session.value(COUNT) == ROWS + 30
    session.execute("ROLLBACK TO inner_one")
    assert session.value(COUNT) == ROWS + 20
    session.execute(f"{PARTNERS}; RELEASE inner_one")
    assert session.value(COUNT) == ROWS + 30
    session.execute("ROLLBACK TO outer_one")
    assert session.value(COUNT) == ROWS + 10
    assert_direct(session)


def test_failed_stage_takes_only_its_savepoint(pairs, session):
    failing = f"SELECT max(a.t || b.t), sum(1 / (a.k - b.k)) FROM {JOIN}"
    assert is_distributed(session, failing)
    session.execute(f"BEGIN; {PARTNERS}; SAVEPOINT s; {PARTNERS}")
    with fails("22012"):
        session.execute(failing)
    session.execute("ROLLBACK TO s")
    assert spool_files(pairs.worker_servers) == []
    assert session.value(COUNT) == ROWS + 10


def test_exception_blocks(pairs, session):
    session.execute(
        f"""BEGIN;
        CREATE FUNCTION attempts() RETURNS SETOF bigint LANGUAGE plpgsql AS $$
        BEGIN
            FOR n IN 1..8 LOOP
                BEGIN
                    {PARTNERS};
                    PERFORM max(a.t || b.t), sum((a.id + b.id) / (n % 2)) FROM {JOIN};
                EXCEPTION WHEN division_by_zero THEN
                    RETURN NEXT ({COUNT});
                END;
            END LOOP;
        END $$"""
    )
    assert is_distributed(session, COUNT)
    counts = session.execute("SELECT * FROM attempts()")
    assert counts == [(ROWS + 10 * i,) for i in (1, 2, 3, 4)]
    assert spool_files(pairs.worker_servers) == []


@pytest.mark.parametrize("query", [RESCANNED, SHARED_CTE], ids=["rescan", "cte"])
def test_procedure_that_commits_in_a_loop(session, query):
    session.execute("CREATE TEMP TABLE seen (line text)")
    loop = f"""DO $$ DECLARE r record; BEGIN
        FOR r IN {query} LOOP INSERT INTO seen VALUES (r::text); COMMIT; END LOOP;
        END $$"""
    assert is_distributed(session, query)
    assert_as_stock(session, [loop, "DELETE FROM seen RETURNING line"])


@pytest.mark.parametrize(
    "mode", ["READ ONLY", "ISOLATION LEVEL SERIALIZABLE, READ ONLY, DEFERRABLE"]
)
def test_read_only(session, mode):
    session.execute(f"BEGIN {mode}")
    assert_direct(session)
    assert session.value("SELECT pg_current_xact_id_if_assigned()") is None


CURSOR_SCRIPTS = {
    "scroll": """DECLARE c SCROLL CURSOR FOR @; FETCH 2 c; FETCH BACKWARD 1 c;
        FETCH LAST c; FETCH ABSOLUTE 2 c; MOVE ABSOLUTE 0 c; FETCH 2 c""",
    "hold": """DECLARE c CURSOR WITH HOLD FOR @; FETCH 1 c; COMMIT; FETCH 2 c;
        CLOSE c""",
    "hold and scroll": """DECLARE c SCROLL CURSOR WITH HOLD FOR @; FETCH 2 c; COMMIT;
        FETCH FIRST c; FETCH LAST c; CLOSE c""",
    "hold unread": "DECLARE c CURSOR WITH HOLD FOR @; COMMIT; FETCH 3 c; CLOSE c",
    "open at commit": "DECLARE c CURSOR FOR @; FETCH 1 c; COMMIT",
    "two at once": f"""DECLARE c CURSOR FOR @; DECLARE d CURSOR FOR @; FETCH 1 c;
        FETCH 2 d; {COUNT}; CLOSE d; FETCH 2 c""",
    "fetch rolled back": """DECLARE c CURSOR FOR @; SAVEPOINT s; FETCH 1 c;
        ROLLBACK TO s; FETCH 1 c; ROLLBACK TO s; FETCH 1 c; CLOSE c""",
    "fetch released": """DECLARE c CURSOR FOR @; SAVEPOINT s; SAVEPOINT t; FETCH 1 c;
        RELEASE t; FETCH 1 c; ROLLBACK TO s; FETCH 1 c""",
    "close rolled back": """DECLARE c CURSOR FOR @; FETCH 1 c; SAVEPOINT s; CLOSE c;
        ROLLBACK TO s""",
    "declare rolled back": f"""SAVEPOINT s; DECLARE c CURSOR FOR @; FETCH 1 c;
        ROLLBACK TO s; {COUNT}""",
    "settings change": """DECLARE c CURSOR FOR @; FETCH 1 c;
        SET LOCAL join_opt.enabled = off; FETCH 2 c""",
}


@pytest.mark.parametrize(
    "query", [ORDERED, RESCANNED, SHARED_CTE], ids=["rows", "rescan", "cte"]
)
@pytest.mark.parametrize("script", CURSOR_SCRIPTS)
def test_cursor(session, script, query):
    assert is_distributed(session, f"DECLARE c SCROLL CURSOR FOR {query}")
    statements = CURSOR_SCRIPTS[script].replace("@", query).split(";")
    assert_as_stock(session, ["BEGIN", *statements, "ROLLBACK"])


def test_cte_stays_on_the_workers(session):
    """The premise of the tests that use it."""
    assert "Spool" in find_all(explain(session, SHARED_CTE), "Step")


def test_cursor_keeps_its_rows_through_later_writes(session):
    session.execute(f"BEGIN; DECLARE c CURSOR FOR {ORDERED}; FETCH 1 c; DELETE FROM b")
    assert len(session.execute("FETCH ALL c")) == ROWS - 1
    assert session.value(COUNT) == 0


def test_join_between_the_fetches_of_a_stock_cursor(session):
    script = ["BEGIN", "DECLARE c CURSOR FOR SELECT id FROM a_0", "FETCH 150 c", TOTAL]
    assert_as_stock(session, [*script, "FETCH ALL c", "ROLLBACK"])


@pytest.mark.parametrize("limit", [0, 1])
def test_early_limit(pairs, session, limit):
    query = f"SELECT a.t, b.t FROM {JOIN} LIMIT {limit}"
    assert is_distributed(session, query)
    session.execute("BEGIN")
    assert len(session.execute(query)) == limit
    assert spool_files(pairs.worker_servers) == []
    assert_direct(session)


@pytest.mark.parametrize("mode", ["force_generic_plan", "force_custom_plan", "auto"])
def test_prepared(session, mode):
    session.set({"plan_cache_mode": mode})
    session.execute(
        f"""PREPARE p(int, int[], text) AS SELECT count(*), sum(b.id + $1) FROM {JOIN}
        WHERE a.id <= $1 AND b.k <> ALL ($2) AND b.t >= $3 COLLATE "C" """
    )
    arguments = ["50, '{}', ''", "NULL, '{}', ''", "9, '{8, 15}', '8'", "9, NULL, 'a'"]
    assert_as_stock(session, [f"EXECUTE p({each})" for each in arguments * 2])
    assert is_distributed(session, f"EXECUTE p({arguments[0]})")


def test_generic_plan_evaluates_stable_expressions_each_time(session):
    session.set({"plan_cache_mode": "force_generic_plan"})
    session.execute(f"PREPARE p AS {COUNT} WHERE a.id <= current_setting('my.n')::int")
    for n in (3, 5):
        session.set({"my.n": n})
        assert session.value("EXECUTE p") == n
    assert is_distributed(session, "EXECUTE p")


CHANGES = {
    "detach": "ALTER TABLE a DETACH PARTITION a_1",
    "drop shard": "DROP FOREIGN TABLE a_2",
    "local shard": """DROP FOREIGN TABLE a_0;
        CREATE TABLE a_0 PARTITION OF a FOR VALUES WITH (MODULUS 3, REMAINDER 0);
        INSERT INTO a SELECT -i, i, 'new' FROM generate_series(1, 30) i""",
    "table_name": "ALTER FOREIGN TABLE a_0 OPTIONS (table_name 'odd')",
    "column_name": "ALTER FOREIGN TABLE b_1 ALTER k OPTIONS (column_name 'id')",
    "column type": "ALTER TABLE a ALTER k TYPE text; ALTER TABLE b ALTER k TYPE text;"
    " ALTER FOREIGN TABLE b_1 ALTER k OPTIONS (column_name 't')",
}


@pytest.mark.parametrize("change", CHANGES)
def test_ddl_replans(pairs, session, change):
    pairs.workers[0].execute(
        "CREATE OR REPLACE VIEW odd AS SELECT * FROM a_0 WHERE id % 2 = 1"
    )
    session.execute(f"PREPARE p AS {TOTAL}")
    before = session.execute("EXECUTE p")
    session.execute(f"BEGIN; {CHANGES[change]}")
    after = session.execute("EXECUTE p")
    assert is_distributed(session, "EXECUTE p")
    session.execute("SET LOCAL join_opt.enabled = off")
    assert before != after == session.execute(TOTAL)
    session.execute("ROLLBACK")
    assert session.execute("EXECUTE p") == before


def test_server_that_moves_replans(pairs, session, make_database):
    """The new database has other rows, and no join_opt."""
    other = make_database(extension=False)
    for table in "ab":
        other.create_sharded(table, COLUMNS, by_hash("id", 3), f"{SOURCE} LIMIT 100")
    session.execute(f"PREPARE p AS {COUNT}")
    assert session.value("EXECUTE p") == ROWS
    pairs.coordinator.execute("ALTER SERVER w1 OPTIONS (SET dbname %s)", [other.name])
    try:
        count = session.value("EXECUTE p")
        assert "Text" in find_all(explain(session, "EXECUTE p"), "Transport")
        assert ROWS > count == session.value(COUNT)
    finally:
        pairs.coordinator.execute(
            "ALTER SERVER w1 OPTIONS (SET dbname %s)", [pairs.name]
        )
    assert session.value("EXECUTE p") == ROWS
    assert is_distributed(session, "EXECUTE p")


def test_renamed_enum_label_reaches_a_cached_plan(pairs, session):
    pairs.everywhere("CREATE TYPE mood AS ENUM ('glad', 'sad')")
    rows = [(1, "glad"), (2, "glad"), (3, "sad")]
    pairs.create_sharded("moods", "id int, m mood", by_hash("id", 3), rows)
    session.execute(
        """CREATE VIEW glad AS SELECT count(*) FROM moods JOIN b ON b.k = moods.id
        WHERE m = 'glad' AND m IN ('glad', 'sad'); PREPARE p AS TABLE glad"""
    )
    assert session.value("EXECUTE p") == 2
    pairs.everywhere("ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'")
    assert session.value("EXECUTE p") == 2
    assert is_distributed(session, "EXECUTE p")


def test_cached_plan_outlives_a_table_read_while_it_was_planned(pairs, session):
    session.execute(
        """CREATE FOREIGN TABLE passing (id int) SERVER w1 OPTIONS (table_name 'a_0');
        CREATE FUNCTION zero() RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN
            IF to_regclass('passing') IS NOT NULL THEN PERFORM count(*) FROM passing;
            END IF;
            RETURN 0;
        END $$"""
    )
    session.execute(f"PREPARE p AS {COUNT} WHERE a.id + b.id > zero() OR b.id = zero()")
    assert is_distributed(session, "EXECUTE p")
    session.execute("DROP FOREIGN TABLE passing")
    assert session.value("EXECUTE p") == ROWS


SELECTED = f"SELECT -a.id AS id, b.k, b.t FROM {JOIN} WHERE a.id BETWEEN 1 AND 300"
WRITES = {
    "into shards": (f"INSERT INTO a {SELECTED}", "a WHERE id < 0"),
    "returning": (
        f"WITH i AS (INSERT INTO a {SELECTED} RETURNING *) INSERT INTO here TABLE i",
        "here",
    ),
    "into a local table": (f"INSERT INTO here {SELECTED}", "here"),
    "create table as": (f"CREATE TABLE made AS {SELECTED}", "made"),
    "materialized view": (f"CREATE MATERIALIZED VIEW made AS {SELECTED}", "made"),
}


@pytest.mark.parametrize("write", WRITES)
def test_writing_the_result(session, write):
    statement, written = WRITES[write]
    session.execute(f"CREATE TEMP TABLE here ({COLUMNS})")
    assert is_distributed(session, statement)
    read = f"SELECT * FROM {written} ORDER BY 1"
    assert_as_stock(session, ["BEGIN", statement, read, "ROLLBACK"])


def test_rows_that_an_insert_still_buffers(session):
    """As each join starts, postgres_fdw holds a batch and has a request pending."""
    session.execute("BEGIN")
    for server in ("w1", "w2", "w3"):
        session.execute(
            f"ALTER SERVER {server} OPTIONS (batch_size '7', async_capable 'true')"
        )
    insert = f"""INSERT INTO a SELECT -id, NULL, (SELECT max(b.t) FROM {JOIN}
        WHERE a.id BETWEEN 1 AND o.id) FROM b o WHERE id <= 10"""
    assert is_distributed(session, insert)
    read = "SELECT * FROM a WHERE id < 0 ORDER BY 1"
    assert_as_stock(session, ["SAVEPOINT s", insert, read, "ROLLBACK TO s"])


@pytest.mark.parametrize(
    "statement",
    [
        f"UPDATE here h SET id = h.id FROM {JOIN} WHERE a.id = h.id RETURNING h.id",
        f"DELETE FROM here h USING {JOIN} WHERE a.id = h.id RETURNING h.id",
        f"SELECT a.id FROM {JOIN} WHERE a.id < 5 FOR UPDATE",
    ],
    ids=["update", "delete", "lock"],
)
def test_statements_that_recheck_rows_run_the_stock_way(session, statement):
    session.execute("BEGIN; CREATE TABLE here AS SELECT generate_series(1, 4) id")
    assert not is_distributed(session, statement)
    assert sorted(session.execute(statement)) == [(1,), (2,), (3,), (4,)]
