"""System columns, samples and row locks of a sharded table are an ordinary table's."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from mirror import Mirror
from pairs import fails

from harness import by_hash

ROWS = 3000
TABLES = f"""CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t SELECT i, i % 7 FROM generate_series(1, {ROWS}) i;
    CREATE TABLE "u FROM x" AS SELECT id, v AS "a FROM b" FROM t;
    CREATE TABLE kind AS SELECT DISTINCT v FROM t; ALTER TABLE kind ADD PRIMARY KEY (v);
    CREATE TABLE days (LIKE t) PARTITION BY RANGE (v);
    CREATE TABLE early PARTITION OF days FOR VALUES FROM (0) TO (3);
    CREATE TABLE late PARTITION OF days DEFAULT;
    INSERT INTO days TABLE t; CREATE VIEW shown AS SELECT ctid AS place, * FROM t"""
NEXT_JOB = "SELECT id FROM t ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED"


@pytest.fixture(scope="module")
def tables(make_module_database):
    pair = Mirror.of(make_module_database, TABLES)
    pair.call("distribute_table('t', 'id')")
    pair.call("""distribute_table('"u FROM x"', 'id', 130)""")
    pair.call("distribute_table('days', 'id', 3)")
    pair.call("replicate_table('kind')")
    pair.db.create_sharded("own", "id int, v int", by_hash("id", 3), "TABLE t")
    pair.db.create_foreign("lone", "id int, v int", "TABLE t")
    pair.db.create_foreign("child", "id int, v int", "SELECT 1, 1")
    pair.session.execute(
        """CREATE TABLE both_ AS SELECT -1 AS id, 1 AS v;
        ALTER TABLE child INHERIT both_"""
    )
    pair.plain.execute("CREATE TABLE own AS TABLE t; CREATE TABLE lone AS TABLE t")
    return pair


@pytest.fixture
def pair(tables):
    tables.run("BEGIN")
    yield tables
    tables.run("ROLLBACK")


@pytest.fixture
def rival(tables):
    with tables.db.connect() as session:
        session.execute("SET statement_timeout = '20s'")
        yield session


@pytest.mark.parametrize("enabled", ["on", "off"])
@pytest.mark.parametrize(
    "statement",
    [
        "SELECT count(DISTINCT ctid) FROM t",
        'SELECT count(DISTINCT ctid) FROM "u FROM x"',
        "SELECT count(DISTINCT ctid) FROM days GROUP BY v < 3",
        "SELECT count(*), count(b.ctid) FROM t a LEFT JOIN t b ON b.id = a.id + 9",
        "SELECT count(*) FROM t JOIN shown ON t.ctid = place",
        "SELECT count(*) FROM t WHERE EXISTS (SELECT WHERE t.ctid > '(0,0)')",
        "DELETE FROM t WHERE ctid IN (SELECT ctid FROM t WHERE v = 1 LIMIT 10)",
        "DELETE FROM t WHERE ctid = ANY (ARRAY(SELECT place FROM shown LIMIT 10))",
        "DELETE FROM t a USING t b WHERE a.id / 9 = b.id / 9 AND a.ctid > b.ctid",
        "DELETE FROM t WHERE ctid NOT IN (SELECT min(ctid) FROM t GROUP BY v)",
        "DELETE FROM late WHERE ctid IN (SELECT ctid FROM days WHERE v = 5 LIMIT 10)",
        "UPDATE t SET v = NULL WHERE ctid IN (SELECT ctid FROM t LIMIT 10 FOR UPDATE)",
    ],
)
def test_a_ctid_names_one_row(pair, statement, enabled):
    pair.session.execute(f"SET LOCAL join_opt.enabled = {enabled}")
    pair.run(statement, "SELECT count(v) FROM t", "SELECT count(*) FROM days")


@pytest.mark.parametrize(
    "write",
    [
        "INSERT INTO t VALUES (9001, 1)",
        "INSERT INTO t VALUES (9001, 1), (9002, 1), (9003, 1)",
        "INSERT INTO t SELECT id + 9000, 1 FROM t WHERE id < 30",
        "INSERT INTO t VALUES (5, 1), (9001, 1) ON CONFLICT (id) DO UPDATE SET v = 9",
        "UPDATE t SET v = 9 WHERE id = 5",
        "UPDATE t SET v = random() WHERE id = 5",
        "UPDATE t SET id = id + 9000 WHERE id < 30",
    ],
)
@pytest.mark.parametrize("table", ["t", "own"])
def test_returned_system_columns_find_the_row(pair, write, table):
    write = write.replace(" t ", f" {table} ")
    if table == "own":
        write = write.replace("(id) DO UPDATE SET v = 9", "DO NOTHING")
    returned = pair.session.execute(f"{write} RETURNING id, ctid, xmin")
    assert returned
    for key, *header in returned:
        found = f"SELECT id FROM {table} WHERE ctid = %s AND xmin = %s"
        rows = pair.session.execute(found, header)
        assert (key,) in rows and (len(rows) == 1 or table == "own")


@pytest.mark.parametrize("body", ["AS '{}'", "BEGIN ATOMIC {}; END"])
@pytest.mark.parametrize(
    "query", ["SELECT CTID::text FROM t", "SELECT id::text FROM Only t"]
)
def test_a_function_that_could_be_inlined(pair, body, query):
    create = (
        f"CREATE OR REPLACE FUNCTION f() RETURNS SETOF text STABLE LANGUAGE sql {body}"
    )
    pair.run(create.format(query), "SELECT count(DISTINCT f) FROM f()")
    pair.run(create.format("SELECT id::text FROM t FETCH FIRST 2 ROWS ONLY"))
    assert "Function Scan" not in str(pair.session.execute("EXPLAIN SELECT FROM f()"))


def test_nobody_reads_a_header_as_a_role_of_their_choice(pair):
    assert "_row_header" in str(
        pair.session.execute("EXPLAIN VERBOSE SELECT xmin FROM t")
    )
    with fails("42501"):
        pair.session.execute(
            "SELECT join_opt._row_header(10, '-2', 't_shard_0'::regclass, '(0,1)')"
        )


@pytest.mark.parametrize(
    "table, key",
    [("t", 3000), ("own", 3000), ("lone", 3000), ("both_", 1), ("both_", -1)],
)
def test_xmin_shows_a_concurrent_change(tables, rival, table, key):
    session = tables.session
    read = f"SELECT xmin, cmin, xmax FROM {table} WHERE id = {key}"
    guarded = f"UPDATE {table} SET v = v WHERE id = {key} AND xmin = %s RETURNING xmin"
    [(first, *_)] = session.execute(read)
    second = rival.value(guarded, [first])
    assert session.execute(guarded, [first]) == []
    assert session.execute(read)[0][0] == second != first
    assert session.value(guarded, [second]) not in (first, second)


def test_a_header_that_cannot_be_told_is_an_error(tables):
    tables.db.workers[0].execute(
        """CREATE TABLE split (id int) PARTITION BY LIST (id);
        CREATE TABLE split_rest PARTITION OF split DEFAULT;
        INSERT INTO split VALUES (1)"""
    )
    with fails("0A000", "cannot read xmin"):
        tables.session.execute(
            "CREATE FOREIGN TABLE split (id int) SERVER w1; SELECT xmin FROM split"
        )
    with fails("0A000", "cannot read xmin"):
        tables.session.execute(
            """DECLARE c CURSOR FOR SELECT xmin FROM t WHERE id < 99; FETCH c;
            UPDATE t SET v = v WHERE id < 99; FETCH ALL c"""
        )


@pytest.mark.parametrize("table", ["t", "days", "own", "kind", '"u FROM x"'])
def test_a_sample_has_its_size(pair, table):
    for method in "BERNOULLI", "SYSTEM":
        for percent in "0", "100", "(SELECT 100 - min(v) FROM t)":
            sample = f"{table} s TABLESAMPLE {method} ({percent})"
            pair.run(f"SELECT count(*) FROM {sample}")
    for state, clause in {"2202H": "(101)", "2202G": "(1) REPEATABLE (NULL)"}.items():
        pair.run("SAVEPOINT s")
        pair.fail(state, f"SELECT FROM {table} TABLESAMPLE SYSTEM {clause}")
        pair.run("ROLLBACK TO s")


def test_samples_within_statements(pair):
    session = pair.session
    tenth = "SELECT id FROM t TABLESAMPLE BERNOULLI (10) {} ORDER BY id"
    same = session.execute(tenth.format("REPEATABLE (7)"))
    assert ROWS / 20 < len(same) < ROWS / 5
    assert session.execute(tenth.format("REPEATABLE (7)")) == same
    assert session.execute(tenth.format("REPEATABLE (8)")) != same
    session.execute(f"PREPARE fresh AS {tenth.format('')}")
    assert session.execute("EXECUTE fresh") != session.execute("EXECUTE fresh")

    none = "t s TABLESAMPLE BERNOULLI (0)"
    pair.run(
        """SELECT count(DISTINCT (SELECT sum(id) FROM t TABLESAMPLE BERNOULLI (10)
            WHERE id > -n)) FROM generate_series(1, 5) n""",
        """SELECT p, count(id) FROM (VALUES (0), (100)) v (p)
            LEFT JOIN LATERAL (SELECT id FROM t TABLESAMPLE SYSTEM (p)) s ON true
            GROUP BY p""",
        "SET LOCAL enable_partitionwise_join = on",
        "SET LOCAL enable_partitionwise_aggregate = on",
        f"SELECT count(*), count(s.id) FROM t LEFT JOIN {none} USING (id)",
        f"SELECT id, count(*) FROM {none} GROUP BY id",
        f"DELETE FROM t USING {none} WHERE t.id = s.id",
        f"DELETE FROM t WHERE id IN (SELECT id FROM {none})",
        f"INSERT INTO t SELECT -id, v FROM {none}",
        "SELECT count(*) FROM t",
    )
    session.execute("CREATE EXTENSION tsm_system_rows")
    with fails("0A000", "cannot sample"):
        session.execute("SELECT FROM t TABLESAMPLE system_rows (5)")


def test_skip_locked_takes_the_next_row(pair, rival):
    assert pair.session.value(NEXT_JOB) == 1
    assert rival.value(NEXT_JOB) == 2
    free = "SELECT count(*) FROM (SELECT FROM {} FOR SHARE SKIP LOCKED) s"
    assert rival.value(free.format("t WHERE id < 99")) == 97
    assert rival.value(free.format("shown WHERE id < 99")) == 97
    assert rival.value(free.format("t a JOIN t b USING (id) WHERE id < 99")) == 97


@pytest.mark.parametrize("table", ["t", "days", "own", "lone"])
def test_a_lock_is_the_one_that_was_asked_for(pair, rival, table):
    row = f"SELECT id FROM {table} WHERE id = 1 ORDER BY v LIMIT 1 FOR "
    pair.run(row + "NO KEY UPDATE")
    assert rival.execute(row + "KEY SHARE") == [(1,)]
    assert rival.execute(row + "SHARE SKIP LOCKED") == []
    with fails("55P03"):
        rival.execute(row + "UPDATE NOWAIT")


def test_lock_timeout_holds_on_the_workers(pair, rival):
    pair.run("UPDATE t SET v = 0 WHERE id = 1")
    rival.execute("BEGIN; SET LOCAL lock_timeout = '50ms'; SAVEPOINT s")
    for statement in (
        "UPDATE t SET v = 1 WHERE id = 1",
        "SELECT FROM t WHERE id = 1 FOR UPDATE",
        "DELETE FROM t USING kind WHERE id = kind.v",
        "INSERT INTO t VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET v = 1",
    ):
        with fails("55P03"):
            rival.execute(statement)
        rival.execute("ROLLBACK TO s")


def test_each_job_of_a_queue_is_done_once(make_database):
    db = make_database(connect_workers=True)
    db.coordinator.execute(
        """CREATE TABLE t (id int PRIMARY KEY, runs int);
        INSERT INTO t SELECT generate_series(1, 200), 0;
        SELECT join_opt.distribute_table('t', 'id')"""
    )
    take = """UPDATE t SET runs = runs + 1 WHERE id = (SELECT id FROM t WHERE runs = 0
        ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id"""

    def consume(_):
        with db.connect() as session:
            return list(iter(lambda: session.execute(take), []))

    with ThreadPoolExecutor(4) as pool:
        done = [rows[0][0] for jobs in pool.map(consume, range(4)) for rows in jobs]
    assert sorted(done) == list(range(1, 201))
