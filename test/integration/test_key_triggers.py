"""A referenced table's triggers find the referring rows as they would on one server."""

import pytest
from mirror import Mirror
from pairs import fails

SCHEMA = """CREATE TABLE kind (kind int PRIMARY KEY, v int);
    INSERT INTO kind SELECT generate_series(0, 4);
    CREATE TABLE head (id int PRIMARY KEY, code int, v int, UNIQUE (id, code));
    INSERT INTO head SELECT i, i % 7 FROM generate_series(1, 900) i;
    CREATE TABLE line (id int, n int, code int,
        kind int REFERENCES kind ON DELETE CASCADE, PRIMARY KEY (id, n),
        FOREIGN KEY (id, code) REFERENCES head (id, code)
            ON DELETE CASCADE ON UPDATE CASCADE);
    INSERT INTO line SELECT id, n, code, id % 5 FROM head, generate_series(1, 2) n;
    CREATE TABLE note (id int, n int,
        FOREIGN KEY (id, n) REFERENCES line ON DELETE SET NULL (n));
    INSERT INTO note SELECT id, n FROM line;
    CREATE TABLE here (seen text); CREATE TABLE there (seen text); ANALYZE"""
TABLES = "kind", "head", "line", "note", "here", "there"
WRITES = [
    "DELETE FROM head WHERE id = 5",
    "DELETE FROM head WHERE id < 20",
    "UPDATE head SET code = 9 WHERE id < 20",
]
OWN_LINES = "INSERT INTO here SELECT line FROM line WHERE id = OLD.id"
NOTES = "INSERT INTO there SELECT count(n) FROM note"
JOIN = """SELECT count(*) FROM line a JOIN line b ON a.id = b.code
    JOIN note ON note.id = a.code AND note.n = a.n"""
REFUSAL = "while a statement changes"


@pytest.fixture(scope="module")
def tables(make_module_database):
    pair = Mirror.of(make_module_database, SCHEMA)
    pair.call("replicate_table('kind')")
    pair.call("distribute_tables('{head, line, note}', '{id, id, id}')")
    pair.call("distribute_table('there', 'seen')")
    return pair


@pytest.fixture
def pair(tables):
    tables.run("BEGIN")
    yield tables
    tables.run("ROLLBACK")


def add_trigger(pair, name, when, body, table="head", each="ROW"):
    pair.run(
        f"""CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {body}; RETURN coalesce(NEW, OLD); END $$;
        CREATE TRIGGER {name} {when} UPDATE OR DELETE ON {table}
            FOR EACH {each} EXECUTE FUNCTION {name}()"""
    )


def assert_alike(pair, *statements):
    for statement in statements:
        pair.run("SAVEPOINT before", statement, *(f"TABLE {name}" for name in TABLES))
        pair.run("ROLLBACK TO before")


def assert_refused(pair, statement):
    pair.run("SAVEPOINT before")
    with fails("0A000", REFUSAL):
        pair.session.execute(statement)
    pair.run("ROLLBACK TO before")


@pytest.mark.parametrize(
    "look",
    [
        OWN_LINES,
        NOTES,
        "INSERT INTO there SELECT line FROM line WHERE code = 3 AND id < 30",
        "INSERT INTO here SELECT count(*) FROM line LEFT JOIN head USING (id, code)"
        " WHERE head.id IS NULL",
        f"INSERT INTO here {JOIN}",
    ],
)
def test_a_before_trigger_finds_that_no_key_has_acted(pair, look):
    assert pair.strategies(JOIN)
    add_trigger(pair, "early", "BEFORE", look)
    assert_alike(pair, *WRITES)


def test_after_triggers_take_their_turns_by_name(pair):
    for name in '"Audit"', "late":
        add_trigger(pair, name, "AFTER", f"{OWN_LINES}; {NOTES}")
    assert_alike(pair, *WRITES)


def test_a_key_that_a_trigger_changes_counts_too(pair):
    add_trigger(pair, "early", "BEFORE", "NEW.code = 9")
    assert_alike(
        pair,
        """UPDATE head SET v = 1 WHERE id < 20
        RETURNING id, (SELECT sum(code) FROM line WHERE line.id = head.id)""",
    )
    add_trigger(pair, '"Audit"', "AFTER", OWN_LINES)
    assert_alike(pair, "UPDATE head SET v = 1 WHERE id < 20")


def test_a_write_to_rows_that_are_out_of_step_is_refused(pair):
    add_trigger(pair, "early", "BEFORE", "DELETE FROM line WHERE id = OLD.id - 1")
    assert_alike(pair, WRITES[0], "UPDATE head SET code = code WHERE id < 20")
    assert_refused(pair, WRITES[1])


def test_so_is_a_read_that_would_miss_the_triggers_own_rows(pair):
    add_trigger(pair, "early", "BEFORE", "INSERT INTO note VALUES (OLD.id, 1)")
    assert_alike(pair, *WRITES)
    add_trigger(pair, "late", "AFTER", NOTES)
    assert_refused(pair, WRITES[1])


def test_a_statement_trigger_comes_between_the_first_action_and_the_next(pair):
    lines = "INSERT INTO here SELECT count(*) FROM line"
    add_trigger(pair, "lines", "AFTER", lines, each="STATEMENT")
    assert_alike(pair, *WRITES)
    add_trigger(pair, "notes", "AFTER", NOTES, each="STATEMENT")
    assert_alike(pair, "UPDATE head SET v = 1")
    assert_refused(pair, WRITES[1])


@pytest.mark.parametrize(
    "name, when, each, is_refused",
    [
        ("early", "BEFORE", "ROW", False),
        ('"Audit"', "AFTER", "ROW", False),
        ("late", "AFTER", "ROW", True),
        ("audit", "AFTER", "STATEMENT", True),
        ("late", "AFTER", "STATEMENT", False),
    ],
)
def test_triggers_of_a_replicated_table(pair, name, when, each, is_refused):
    look = "INSERT INTO here SELECT count(*) FROM line"
    add_trigger(pair, name, when, look, "kind", each)
    assert_alike(pair, "UPDATE kind SET v = 1")
    (assert_refused if is_refused else assert_alike)(
        pair, "DELETE FROM kind WHERE kind = 1"
    )


def test_one_that_waits_for_the_commit_finds_everything_done(make_database):
    pair = Mirror.of(make_database, SCHEMA)
    pair.call("replicate_table('kind')")
    pair.call("distribute_tables('{head, line, note}', '{id, id, id}')")
    pair.run(
        """CREATE FUNCTION counts() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO here SELECT count(*) FROM line; RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER counts AFTER DELETE ON kind INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION counts()""",
        "DELETE FROM kind WHERE kind < 2",
    )
    assert pair.attempt("TABLE here") == [("1080",)] * 2


def test_a_triggers_delete_does_not_overtake_the_update_that_fired_it(make_database):
    pair = Mirror.of(
        make_database,
        """CREATE TABLE kind (id int PRIMARY KEY, code int UNIQUE);
        INSERT INTO kind VALUES (1, 1), (2, 2);
        CREATE TABLE t (id int,
            code int REFERENCES kind (code) ON UPDATE SET NULL ON DELETE CASCADE);
        INSERT INTO t SELECT i, i % 2 + 1 FROM generate_series(1, 20) i""",
    )
    pair.call("replicate_table('kind')")
    pair.call("distribute_table('t', 'id')")
    removal = "DELETE FROM kind WHERE id = NEW.id"
    add_trigger(pair, "late", "AFTER", removal, "kind")
    pair.run("UPDATE kind SET code = 9 WHERE id = 1")
    assert pair.attempt("SELECT count(*), count(code) FROM t") == [(20, 10)]
    pair.assert_alike("kind", "t")
