"""A row trigger cannot tell that its table has been sharded."""

import pytest
from mirror import Mirror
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
