"""A statement cannot tell that the workers' foreign keys act before it has ended."""

import pytest
from mirror import Mirror
from pairs import fails
from test_late_load import unloaded

SCHEMA = """CREATE TABLE head (id int PRIMARY KEY, code int, v int, UNIQUE (id, code));
    INSERT INTO head SELECT i, i % 7 FROM generate_series(1, 900) i;
    CREATE TABLE line (id int, n int, code int, PRIMARY KEY (id, n),
        FOREIGN KEY (id, code) REFERENCES head (id, code)
            ON DELETE CASCADE ON UPDATE CASCADE);
    INSERT INTO line SELECT id, n, code FROM head, generate_series(1, 2) n;
    CREATE TABLE note (id int, n int,
        FOREIGN KEY (id, n) REFERENCES line ON DELETE SET NULL (n));
    INSERT INTO note SELECT id, n FROM line;
    CREATE TABLE node (tree int, id int, up int, PRIMARY KEY (tree, id),
        FOREIGN KEY (tree, up) REFERENCES node ON DELETE SET NULL (up));
    INSERT INTO node SELECT tree, id, nullif(id - 1, 0)
        FROM generate_series(1, 20) tree, generate_series(1, 5) id;
    CREATE TABLE here (LIKE line); CREATE TABLE there (LIKE line); ANALYZE;
    CREATE FUNCTION lines_of(int) RETURNS bigint LANGUAGE plpgsql
        AS 'BEGIN RETURN (SELECT count(*) FROM line WHERE id = $1); END';
    CREATE FUNCTION steady_lines_of(int) RETURNS bigint STABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN (SELECT count(*) FROM line WHERE id = $1); END';
    CREATE FUNCTION passes() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN RETURN coalesce(NEW, OLD); END'"""
TABLES = "head", "line", "note", "node", "here", "there"
WRITES = [
    "DELETE FROM head WHERE id = 5",
    "DELETE FROM head WHERE id < 99",
    "UPDATE head SET code = 9 WHERE id < 99",
]
LOOKS = [
    """WITH w AS ({} RETURNING id)
    INSERT INTO here SELECT line.* FROM line JOIN w USING (id)""",
    """WITH w AS ({} RETURNING id)
    INSERT INTO there SELECT * FROM line WHERE id IN (TABLE w)""",
    "WITH w AS ({} RETURNING id) SELECT id, n FROM w JOIN note USING (id)",
    "{} RETURNING id, (SELECT sum(code) FROM line WHERE line.id = head.id)",
    "{} RETURNING id, steady_lines_of(id)",
    "{} AND lines_of(id - 1) > 0",
]
STOCK_WAY = (
    "CREATE TRIGGER passes AFTER UPDATE OR DELETE ON head EXECUTE FUNCTION passes()"
)
EARLY = "before this statement"


def sharded(make_database):
    pair = Mirror.of(make_database, SCHEMA)
    pair.call("distribute_tables('{head, line, note, node}', '{id, id, id, tree}')")
    pair.call("distribute_table('there', 'code')")
    return pair


@pytest.fixture(scope="module")
def tables(make_module_database):
    return sharded(make_module_database)


@pytest.fixture
def pair(tables):
    tables.run("BEGIN")
    yield tables
    tables.run("ROLLBACK")


def assert_alike(pair, statement):
    pair.run("SAVEPOINT before", statement, *(f"TABLE {name}" for name in TABLES))
    pair.run("ROLLBACK TO before")


@pytest.mark.parametrize("set_up", ["SELECT", STOCK_WAY])
@pytest.mark.parametrize("write", WRITES)
def test_its_reads_find_the_referring_rows_as_they_were(pair, write, set_up):
    pair.run(set_up)
    for look in LOOKS:
        assert_alike(pair, look.format(write))


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM head RETURNING lines_of(id)",
        "WITH w AS (UPDATE head SET code = 9 RETURNING id) SELECT lines_of(id) FROM w",
        """WITH w AS (DELETE FROM head RETURNING id)
        DELETE FROM line WHERE id IN (TABLE w) RETURNING *""",
        """CREATE TRIGGER passes BEFORE INSERT ON here
        FOR EACH ROW EXECUTE FUNCTION passes();
        WITH w AS (DELETE FROM head RETURNING id)
        INSERT INTO here SELECT id, 1 FROM w""",
        """MERGE INTO node USING (VALUES (1), (2)) s (id) ON node.id = s.id
        WHEN MATCHED AND s.id = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET up = NULL""",
        "UPDATE head SET code = lines_of(id - 1)",
        "DELETE FROM node WHERE lines_of(id) > 0",
    ],
)
def test_what_would_notice_is_refused(pair, statement):
    with fails("0A000", EARLY):
        pair.session.execute(statement)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE head SET v = 1 WHERE id < 9 RETURNING lines_of(id)",
        """WITH w AS (UPDATE head SET v = 1 RETURNING id)
        DELETE FROM line WHERE id IN (TABLE w)""",
        "DELETE FROM node WHERE id < 4 RETURNING *",
        "DELETE FROM node WHERE tree = 3 AND steady_lines_of(id) > 0 RETURNING *",
        "DELETE FROM node USING line WHERE node.id = line.n RETURNING node.*",
        """DELETE FROM node USING line
        WHERE node.id = 2 AND lines_of(line.id) > 0 AND line.id = 1""",
    ],
)
def test_what_would_not_is_carried_out(pair, statement):
    assert_alike(pair, statement)


def test_a_rule_that_an_action_would_pass_over_is_refused(pair):
    pair.run("CREATE RULE other AS ON INSERT TO note DO ALSO NOTIFY note")
    with fails("0A000", 'would not apply rule "kept"'):
        pair.session.execute(
            "CREATE RULE kept AS ON UPDATE TO note DO ALSO NOTIFY note"
        )


def test_a_cached_plan_and_a_new_session_know_of_a_key(make_database):
    pair = sharded(make_database)
    pair.run(
        "ALTER TABLE line DROP CONSTRAINT line_id_code_fkey",
        "PREPARE purge AS DELETE FROM head WHERE id = 0 RETURNING lines_of(id)",
        "EXECUTE purge",
        "ALTER TABLE line ADD FOREIGN KEY (id) REFERENCES head ON DELETE CASCADE",
    )
    with fails("0A000", EARLY):
        pair.session.execute("EXECUTE purge")
    for statement in LOOKS[3], "{} RETURNING lines_of(id)":
        with unloaded(pair.db) as session, fails("40001", "loaded too late"):
            session.execute(statement.format(WRITES[1]))
