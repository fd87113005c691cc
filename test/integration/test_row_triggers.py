"""A row trigger works on a sharded table as it did on the ordinary one."""

import pytest
from mirror import Mirror
from pairs import fails
from test_late_load import unloaded

AUDIT = """CREATE TABLE log (line text);
    CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO log VALUES (concat_ws(' ', TG_WHEN, TG_OP, TG_TABLE_SCHEMA,
            TG_TABLE_NAME, TG_RELID::regclass, pg_typeof(NEW), OLD, to_json(NEW)));
        IF TG_OP = 'DELETE' THEN RETURN CASE WHEN OLD.id <> 12 THEN OLD END; END IF;
        IF TG_TABLE_NAME NOT LIKE '%shard%' THEN NEW.note = NEW.note || '!'; END IF;
        RETURN CASE WHEN NEW.id <> 33 THEN NEW END;
    END $$"""
COLUMNS = "id int, v int, note text DEFAULT 'n'"
SHAPES = {
    "plain": f"CREATE TABLE t ({COLUMNS})",
    "dropped column": f"""CREATE TABLE t (gone text, {COLUMNS});
        ALTER TABLE t DROP gone""",
    "partitions": f"""CREATE TABLE t ({COLUMNS}) PARTITION BY LIST (v);
        CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE rest (note text, v int, id int);
        ALTER TABLE t ATTACH PARTITION rest DEFAULT""",
}
ROWS = """INSERT INTO t SELECT i, i % 3 FROM generate_series(1, 30) i;
    CREATE TRIGGER early BEFORE INSERT OR UPDATE OR DELETE ON t
        FOR EACH ROW EXECUTE FUNCTION audit();
    CREATE TRIGGER late AFTER INSERT OR UPDATE OR DELETE ON t
        FOR EACH ROW EXECUTE FUNCTION audit()"""
NEW_ROWS = "INSERT INTO t SELECT i, i % 3 FROM generate_series(31, 50) i RETURNING *"


def sharded(make_database, shape):
    pair = Mirror.of(make_database, f"{AUDIT}; {SHAPES[shape]}; {ROWS}")
    pair.call("distribute_table('t', 'id')")
    return pair


@pytest.mark.parametrize("shape", SHAPES)
def test_it_sees_the_tables_name_and_row_type(make_database, shape):
    pair = sharded(make_database, shape)
    pair.run(
        NEW_ROWS,
        "COPY t (id, v) FROM PROGRAM 'seq -f %g,1 51 60' (FORMAT csv)",
        "UPDATE t SET note = 'u' WHERE id % 2 = 0 RETURNING *",
        "ALTER FUNCTION audit SECURITY DEFINER SET work_mem = '1MB'",
        "DELETE FROM t WHERE id % 4 = 0 RETURNING *",
    )
    assert len(pair.attempt("TABLE log")) > 100
    pair.assert_alike("t")


def test_so_it_does_in_the_statement_that_loads_the_library(make_database):
    pair = sharded(make_database, "dropped column")
    pair.plain.execute(NEW_ROWS)
    with unloaded(pair.db) as session:
        session.execute(NEW_ROWS)
    pair.assert_alike("t", "log")


def test_a_trigger_in_c_is_told_the_updated_columns(make_database):
    pair = Mirror.of(
        make_database,
        """CREATE TABLE t (gone int, id int, body text, words tsvector);
        ALTER TABLE t DROP gone;
        INSERT INTO t SELECT i, 'old', 'stale' FROM generate_series(1, 9) i;
        CREATE FUNCTION indexes() RETURNS trigger LANGUAGE internal
            AS 'tsvector_update_trigger_byid';
        CREATE TRIGGER indexes BEFORE UPDATE ON t
            FOR EACH ROW EXECUTE FUNCTION indexes(words, 'pg_catalog.simple', body)""",
    )
    pair.call("distribute_table('t', 'id')")
    pair.run("UPDATE t SET body = 'new' WHERE id < 5")
    pair.run("UPDATE t SET words = 'kept' WHERE id > 6")
    pair.assert_alike("t")


def test_a_row_that_a_trigger_changed_first_is_an_error_and_not_passed_over(
    make_database,
):
    pair = Mirror.of(
        make_database,
        """CREATE TABLE t AS SELECT id, 0 AS v FROM generate_series(1, 3000) id;
        CREATE TABLE twice AS SELECT id FROM t, generate_series(1, 2) WHERE id < 9;
        CREATE FUNCTION touch(int) RETURNS int LANGUAGE plpgsql
            AS 'BEGIN UPDATE t SET v = v + 1 WHERE id = $1; RETURN 1; END';
        CREATE FUNCTION next() RETURNS int LANGUAGE plpgsql
            AS 'BEGIN RETURN (SELECT max(v) + 1 FROM t); END';
        CREATE FUNCTION meddles() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF pg_trigger_depth() = 1 THEN PERFORM touch(TG_ARGV[0]::int); END IF;
            RETURN coalesce(NEW, OLD);
        END $$""",
    )
    pair.call("distribute_table('t', 'id')")
    pair.fail(
        "27000",
        "UPDATE t SET v = touch(id) WHERE id < 9",
        "DELETE FROM t WHERE id < 9 AND touch(id) = 1",
    )
    pair.run(
        """CREATE TRIGGER meddles BEFORE UPDATE OR DELETE ON t
        FOR EACH ROW EXECUTE FUNCTION meddles(2999)"""
    )
    pair.fail(
        "27000",
        "UPDATE t SET v = 5 WHERE id = 2999",
        "UPDATE t SET v = 5 WHERE id % 9 = 2",
        "DELETE FROM t WHERE id > 2990",
        "DELETE FROM t USING twice WHERE t.id = twice.id + 2992",
    )
    pair.run("UPDATE t SET v = 5 FROM twice WHERE t.id = twice.id")
    pair.assert_alike("t")
    pair.run(
        "WITH w AS (UPDATE t SET v = 6 WHERE id = 9) UPDATE t SET v = 6 WHERE id = 9",
        "SELECT v FROM t WHERE id = 9",
    )
    pair.run("UPDATE t SET v = next() WHERE id BETWEEN 11 AND 20")
    assert pair.attempt("SELECT count(DISTINCT v) FROM t WHERE id < 21") == [(13,)]


MEDDLING = """CREATE TABLE t AS SELECT id, 0 AS v FROM generate_series(1, 900) id;
    ALTER TABLE t ADD PRIMARY KEY (id); CREATE TABLE log (id int);
    CREATE TABLE twice AS SELECT id FROM t, generate_series(1, 2) WHERE id < 9;
    CREATE FUNCTION touch(int) RETURNS int LANGUAGE plpgsql
        AS 'BEGIN UPDATE t SET v = v + 1 WHERE id = $1; RETURN 1; END';
    CREATE FUNCTION removed(int) RETURNS int LANGUAGE plpgsql
        AS 'BEGIN DELETE FROM t WHERE id = $1; RETURN 1; END';
    CREATE FUNCTION meddles() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF pg_trigger_depth() = 1 THEN PERFORM touch(899); END IF;
        RETURN coalesce(NEW, OLD);
    END $$"""


@pytest.fixture(scope="module")
def meddled(make_module_database):
    pair = Mirror.of(make_module_database, MEDDLING)
    pair.call("distribute_table('t', 'id')")
    return pair


@pytest.mark.parametrize("function", ["touch", "removed"])
@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE t SET v = {}(899)",
        "DELETE FROM t WHERE {}(899) = 1",
        "UPDATE t SET v = (SELECT {}(899)) WHERE id > 890",
        "UPDATE t SET v = {}(899) FROM twice WHERE t.id = twice.id + 892",
        "WITH w AS (UPDATE t SET v = {}(899) RETURNING id) INSERT INTO log TABLE w",
        "WITH w AS (INSERT INTO log VALUES (1)) UPDATE t SET v = {}(899)",
        "WITH w AS (UPDATE t SET v = 1 WHERE id < 9) UPDATE t SET v = {}(899)",
    ],
)
def test_so_is_a_row_that_a_function_changed_first(meddled, statement, function):
    meddled.fail("27000", statement.format(function))


def test_the_statements_own_changes_are_passed_over_beside_those(meddled):
    meddled.run(
        "BEGIN",
        "UPDATE t SET v = touch(899) FROM twice WHERE t.id = twice.id",
        """WITH w AS (UPDATE t SET v = touch(899) WHERE id < 9)
        UPDATE t SET v = touch(898) WHERE id < 9""",
        "SELECT * FROM t WHERE id <> 899",
        "ROLLBACK",
    )


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO t SELECT id + 900, following() FROM t WHERE id < 60",
        """INSERT INTO t SELECT a.id + 900, following() FROM t a JOIN t b
        ON b.id = a.id + 1 WHERE a.id NOT BETWEEN 30 AND 890""",
        "DELETE FROM t WHERE id < 30 RETURNING (SELECT rows_now() WHERE id > 0)",
        "DELETE FROM t WHERE id < 30 RETURNING rows_now()",
        "UPDATE t SET v = following() FROM t s WHERE s.id = t.id + 1 AND s.id < 60",
        """CREATE TRIGGER kept BEFORE UPDATE ON t
            FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
        UPDATE t SET v = following() FROM twice WHERE t.id = twice.id""",
    ],
)
def test_a_function_sees_the_rows_so_far_and_the_source_does_not(meddled, statement):
    meddled.run(
        "BEGIN",
        """CREATE FUNCTION following() RETURNS int LANGUAGE plpgsql
        AS 'BEGIN RETURN (SELECT max(v) + 1 FROM t); END';
        CREATE FUNCTION rows_now() RETURNS int LANGUAGE plpgsql
        AS 'BEGIN RETURN (SELECT count(*) FROM t); END'""",
        statement,
        "SELECT v FROM t",
        "ROLLBACK",
    )


@pytest.mark.parametrize(
    "statement",
    [
        """CREATE TRIGGER meddles BEFORE UPDATE ON t EXECUTE FUNCTION meddles();
        UPDATE t SET v = 5 WHERE id > 890""",
        """CREATE TRIGGER meddles BEFORE INSERT ON log
            FOR EACH ROW EXECUTE FUNCTION meddles();
        WITH w AS (INSERT INTO log SELECT generate_series(800, 900) RETURNING id)
        UPDATE t SET v = 5 FROM w WHERE t.id = w.id""",
        """MERGE INTO t USING (SELECT 899 AS id, touch(899) AS v) s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET v = s.v + 5""",
    ],
)
def test_a_write_that_cannot_look_past_such_changes_is_refused(meddled, statement):
    with fails("0A000", "before the statement came to it"):
        meddled.session.execute(statement)


@pytest.mark.parametrize(
    "statement",
    [
        """INSERT INTO t SELECT next_id() + n, 1 FROM generate_series(1, {}) n
        ON CONFLICT (id) DO NOTHING""",
        """MERGE INTO t USING generate_series(1, {}) n ON id = -n
        WHEN NOT MATCHED THEN INSERT VALUES (next_id() + n, 1)""",
    ],
)
def test_rows_that_are_computed_at_once_cannot_depend_on_each_other(meddled, statement):
    meddled.run(
        "BEGIN",
        """CREATE FUNCTION next_id() RETURNS int LANGUAGE plpgsql
        AS 'BEGIN RETURN (SELECT max(id) + 1 FROM t); END'""",
        statement.format(1),
        "TABLE t",
        "SAVEPOINT s",
    )
    with fails("0A000", "missed the rows"):
        meddled.session.execute(statement.format(3))
    meddled.run(
        "ROLLBACK TO s; ALTER FUNCTION next_id STABLE",
        statement.format(3),
        "TABLE t",
        "ROLLBACK",
    )
