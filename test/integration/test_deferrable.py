"""A deferrable key is checked when the statement ends, however its rows are sent."""

import pytest
from mirror import Mirror

COLUMNS = "list int, pos int, day int DEFAULT 1, note text"
SCHEMA = f"""CREATE EXTENSION btree_gist;
    CREATE TABLE t ({COLUMNS}, CONSTRAINT place UNIQUE (list, pos) DEFERRABLE);
    CREATE TABLE fired ({COLUMNS}, PRIMARY KEY (list, pos) DEFERRABLE);
    CREATE TABLE late ({COLUMNS}, UNIQUE (list, pos) INITIALLY DEFERRED);
    CREATE TABLE apart ({COLUMNS},
        EXCLUDE USING gist (list WITH =, pos WITH =) DEFERRABLE);
    CREATE TABLE ranged ({COLUMNS}, UNIQUE (list, pos, day) DEFERRABLE)
        PARTITION BY RANGE (day);
    CREATE TABLE ranged_1 PARTITION OF ranged FOR VALUES FROM (0) TO (1);
    CREATE TABLE ranged_2 PARTITION OF ranged FOR VALUES FROM (1) TO (2);
    CREATE TABLE copied ({COLUMNS},
        UNIQUE (list, pos) DEFERRABLE, id serial PRIMARY KEY);
    CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN
        UPDATE fired SET note = random() < 2 WHERE list = NEW.list AND pos = 900;
        RETURN NEW; END'"""
TABLES = ["t", "fired", "late", "apart", "ranged", "copied"]
SWAP = """UPDATE {0} SET pos = b FROM (VALUES (1, 2), (2, 1)) v(a, b)
    WHERE list = 3 AND pos = a"""
CLASH = "UPDATE {0} SET pos = 2 FROM (VALUES (1), (3)) v(a) WHERE list = 3 AND pos = a"
WRITES = [
    SWAP,
    "UPDATE {0} SET pos = pos + 1",
    "UPDATE {0} SET pos = 19 - pos, note = now() IS NULL WHERE list = 4",
    """WITH gone AS (DELETE FROM {0} WHERE pos = 5)
        INSERT INTO {0} SELECT list, pos, day, 'new'
        FROM {0} WHERE pos = 5 ORDER BY 1""",
]
MOVES = [
    "UPDATE {0} SET list = list + 1",
    """MERGE INTO {0} USING generate_series(0, 19) n ON pos = n
        WHEN MATCHED AND n % 2 = 0 THEN UPDATE SET pos = n + 1
        WHEN MATCHED THEN UPDATE SET pos = n - 1""",
]


@pytest.fixture(scope="module")
def tables(make_module_database):
    pair = Mirror.of(make_module_database, SCHEMA)
    for table in TABLES:
        pair.run(
            f"""INSERT INTO {table} SELECT i / 20, i % 20, i / 200, i
            FROM generate_series(0, 399) i; ANALYZE {table}"""
        )
        if table != "copied":
            pair.call(f"distribute_table('{table}', 'list')")
    pair.call("replicate_table('copied')")
    pair.run(
        """CREATE TRIGGER touch BEFORE UPDATE OF day, pos ON fired FOR EACH ROW
        WHEN (NEW.list = 3) EXECUTE FUNCTION touch()"""
    )
    return pair


@pytest.fixture
def pair(tables):
    tables.run("BEGIN")
    yield tables
    tables.run("ROLLBACK")


def clash_of(table):
    return "23P01" if table == "apart" else "23505"


@pytest.mark.parametrize("table", TABLES)
def test_rows_take_one_anothers_keys(pair, table):
    pair.run("SET CONSTRAINTS ALL IMMEDIATE" if table == "late" else "SELECT")
    for write in WRITES + MOVES * (table != "fired"):
        pair.run(write.format(table), f"TABLE {table}")
    pair.fail(
        clash_of(table), f"UPDATE {table} SET pos = 2, note = now() WHERE list = 3"
    )


@pytest.mark.parametrize("table", ["t", "apart"])
def test_the_key_holds_again_for_the_next_statement(pair, table):
    pair.run(SWAP.format(table))
    pair.fail(clash_of(table), f"INSERT INTO {table} VALUES (3, 1)")


@pytest.mark.parametrize(
    "table, setting, is_deferred",
    [
        ("late", "SELECT", True),
        ("t", "SET CONSTRAINTS ALL DEFERRED", True),
        ("t", "SET CONSTRAINTS place DEFERRED", True),
        ("t", "SET CONSTRAINTS place DEFERRED; SET CONSTRAINTS ALL IMMEDIATE", False),
        ("t", "SET CONSTRAINTS ALL DEFERRED; SET CONSTRAINTS place IMMEDIATE", False),
        ("t", "SAVEPOINT s; SET CONSTRAINTS ALL DEFERRED; ROLLBACK TO s", False),
    ],
)
def test_the_users_mode_stands(pair, table, setting, is_deferred):
    pair.run(setting, SWAP.format(table))
    if is_deferred:
        pair.run(CLASH.format(table))
        pair.fail("23505", "COMMIT")
    else:
        pair.fail("23505", CLASH.format(table))


def test_a_trigger_reuses_a_replicated_key(pair):
    pair.run(
        """CREATE FUNCTION again() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO copied VALUES (OLD.list, OLD.pos); RETURN NULL; END';
        CREATE TRIGGER again AFTER DELETE ON copied
            FOR EACH ROW EXECUTE FUNCTION again()""",
        "DELETE FROM copied WHERE pos = 7",
        "SELECT list, pos, note FROM copied JOIN (SELECT list FROM t) l USING (list)",
    )


def test_such_a_key_keeps_no_write_off_the_workers(pair):
    for write in "INSERT INTO t SELECT list + 100, pos FROM late", *MOVES:
        plan = pair.session.execute(f"EXPLAIN {write.format('t')}")
        assert "Custom Scan (JoinOpt)" in plan[0][0]
    writes = "SELECT writes FROM join_opt.stat_joins"
    before = pair.session.value(writes)
    pair.run("COPY t (list, pos) FROM PROGRAM 'seq -f %g,1 901 960' (FORMAT csv)")
    assert pair.session.value(writes) == before + 1
