"""Writes on the workers: transactions, privileges, and what keeps a write off them."""

from io import StringIO

import pytest

from harness import by_hash, explain, find_all
from pairs import fails
from writers import Writers

ROWS = "SELECT g, g % 9, 'text ' || g FROM generate_series(1, 500) g"
COLUMNS = "id int PRIMARY KEY, k int, v text"
INSERT = "INSERT INTO t SELECT id + 1000, k, v FROM s"
UPDATE = "UPDATE t SET v = s.v || '!' FROM s WHERE s.k = t.id AND s.id < 9"
UPSERT = "INSERT INTO t TABLE s ON CONFLICT (id) DO UPDATE SET k = t.k + 1"


def fill(db):
    w = Writers(db)
    w.manage("t", COLUMNS, "id", ROWS)
    w.create("s", "id int, k int, v text", by_hash("k", 3), ROWS)
    return w


@pytest.fixture
def w(db):
    return fill(db)


def reasons(w, statement):
    advice = w.session.execute("SELECT * FROM join_opt.advise(%s)", [statement])
    return " ".join(str(row) for row in advice)


def test_savepoints_and_own_writes(w):
    w.both("BEGIN")
    for statement in (INSERT, "SAVEPOINT a", UPSERT, "ROLLBACK TO a", UPDATE, INSERT):
        w.same(statement)
    for statement in ("ROLLBACK TO a", UPSERT, "COMMIT"):
        w.same(statement)
    w.assert_same_tables()


@pytest.mark.parametrize("mode", ["force_generic_plan", "force_custom_plan"])
def test_prepared_statements_and_functions(w, mode):
    w.both(
        f"""SET plan_cache_mode = {mode};
        PREPARE one AS INSERT INTO t VALUES ($1, $2) ON CONFLICT (id)
            DO UPDATE SET k = t.k + 100 / $2 RETURNING *;
        PREPARE many AS DELETE FROM t USING s WHERE s.id = t.id AND s.k = $1;
        CREATE FUNCTION bump(int) RETURNS text LANGUAGE plpgsql AS $$
        DECLARE n int; BEGIN
            UPDATE t SET id = -t.id FROM s WHERE s.id = t.id AND s.k = $1;
            GET DIAGNOSTICS n = ROW_COUNT; RETURN n || ' ' || FOUND;
        END $$;
        CREATE FUNCTION first(int) RETURNS int LANGUAGE sql
            AS 'INSERT INTO t SELECT id + $1 FROM s ORDER BY 1 RETURNING id'"""
    )
    for n in range(1, 8):
        w.same(f"EXECUTE one ({n * 100}, {n})")
        w.same(f"EXECUTE many ({n})")
        w.same(f"SELECT bump({n + 1}), first({n * 1000})")
    w.assert_same_tables()


@pytest.mark.parametrize(
    "statement",
    [UPDATE, UPSERT, "DELETE FROM t USING s WHERE s.id = t.id"],
    ids=["update", "upsert", "delete"],
)
def test_a_row_that_was_changed_meanwhile_is_not_overwritten(w, statement):
    w.session.execute("BEGIN; SELECT count(*) FROM t")
    w.db.connect().execute("UPDATE t SET k = -1 WHERE id = 3")
    with fails("40001"):
        w.session.execute(statement)


def test_a_cached_plan_follows_a_new_trigger(w):
    w.both(f"PREPARE q AS {UPDATE}; EXECUTE q")
    w.both(
        """CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.v := upper(NEW.v); RETURN NEW; END';
        CREATE TRIGGER shout BEFORE INSERT OR UPDATE ON t
            FOR EACH ROW EXECUTE FUNCTION shout()"""
    )
    w.same("EXECUTE q")
    w.write(INSERT, "stock")
    w.write("DELETE FROM t USING s WHERE s.id = t.k")
    assert "must run on the coordinator" in reasons(w, INSERT)
    with fails("42P10"):
        w.session.execute(UPSERT)


def test_check_options_and_views(w):
    w.both(
        """CREATE VIEW low AS SELECT v, id FROM t WHERE id < 1200;
        CREATE VIEW checked AS TABLE low WITH CHECK OPTION"""
    )
    w.write("INSERT INTO low SELECT v, id + 1000 FROM s RETURNING *")
    w.write("INSERT INTO checked SELECT v, -id FROM s", "stock")
    w.write("INSERT INTO checked SELECT v, id + 1000 FROM s", fails="44000")


def test_a_stock_write_in_a_cte_is_carried_out(w):
    w.create("here", "id int, k int, v text", None, ROWS)
    for strategy in "auto", "broadcast", "shuffle":
        with w.settings(strategy=strategy):
            w.write(
                """WITH i AS (INSERT INTO here SELECT a.id, b.k, a.v
                FROM s a JOIN t b USING (id)
                RETURNING k, id) SELECT * FROM i JOIN s USING (id)""",
                "stock",
            )


@pytest.mark.parametrize("work_mem", ["64kB", "4MB"])
def test_a_stock_write_is_hidden_from_its_statement(w, work_mem):
    w.both(
        f"""CREATE FUNCTION same() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN RETURN coalesce(NEW, OLD); END';
        CREATE TRIGGER same BEFORE INSERT OR UPDATE OR DELETE ON t
            FOR EACH ROW EXECUTE FUNCTION same();
        UPDATE t SET v = repeat(v, 200); SET work_mem = '{work_mem}'"""
    )
    for statement in (
        "INSERT INTO t SELECT id + 1000, k, v FROM t",
        "INSERT INTO t VALUES (-1, 1), (-2, (SELECT count(*) FROM t))",
        """UPDATE t SET k = (SELECT u.k + 1 FROM t u WHERE u.id = t.id - 1)
        WHERE id < 99""",
        "DELETE FROM t WHERE id < 99 AND (SELECT true FROM t u WHERE u.id = t.id - 1)",
        "INSERT INTO t VALUES (-1) RETURNING (SELECT count(*) FROM t WHERE id < 5)",
        """WITH i AS (INSERT INTO t VALUES (-1), (-2) RETURNING id)
        SELECT id, (SELECT count(*) FROM t WHERE t.id <> i.id) FROM i""",
        """WITH d AS (DELETE FROM t WHERE k = 1 RETURNING id)
        SELECT count(*), sum(length(v)) FROM t WHERE id IN (TABLE d)""",
        """WITH i AS (INSERT INTO t VALUES (-1, 0) RETURNING id)
        UPDATE t SET k = (TABLE i) WHERE k = 0""",
    ):
        w.write(statement, "stock")


def test_another_tables_trigger_sees_the_write(w):
    w.create("log", "id int, seen bigint", None, "VALUES (0, 0)")
    w.both(
        """CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN UPDATE log SET seen = (SELECT count(*) FROM t); RETURN NULL; END';
        CREATE TRIGGER look AFTER INSERT ON log EXECUTE FUNCTION look()"""
    )
    w.write(
        f"""WITH i AS ({INSERT} RETURNING id)
        INSERT INTO log SELECT count(*) FROM i LEFT JOIN t USING (id)""",
        "stock",
    )


def test_a_volatile_function_sees_the_rows_so_far(w):
    w.both(
        """CREATE FUNCTION next_id() RETURNS int LANGUAGE plpgsql
            AS 'BEGIN RETURN (SELECT max(id) + 1 FROM t); END';
        ALTER TABLE t ALTER id SET DEFAULT next_id()"""
    )
    for source in "VALUES (1), (1), (1)", "SELECT k FROM s WHERE k = 1":
        w.write(f"INSERT INTO t (k) {source}", "stock")
    assert "volatile function" in reasons(w, "INSERT INTO t (k) SELECT k FROM s")
    for session in w.session, w.oracle:
        session.connection.cursor().copy_expert(
            "COPY t (k) FROM STDIN", StringIO("1\n2\n")
        )
    w.assert_same_tables()


@pytest.fixture
def clerk(cluster):
    sessions = [server.connect() for server in cluster.servers]
    for session in sessions:
        session.execute("CREATE ROLE writing_clerk LOGIN PASSWORD 'p'")
    yield "writing_clerk"
    for session in sessions:
        session.execute("DROP ROLE writing_clerk")
        session.close()


def test_privileges_and_row_security(clerk, db):
    w = Writers(db)
    for server in "w1", "w2", "w3":
        w.session.execute(
            f"""CREATE USER MAPPING FOR {clerk} SERVER {server}
            OPTIONS (user '{clerk}', password 'p')"""
        )
    w.session.execute(f"GRANT USAGE ON SCHEMA plain TO {clerk}")
    grant = f"; GRANT SELECT (id, k), UPDATE (id, k) ON t TO {clerk}"
    w.manage("t", COLUMNS, "id", ROWS + grant)
    w.manage(
        "s", COLUMNS, "id", f"{ROWS}; GRANT SELECT, INSERT, UPDATE ON s TO {clerk}"
    )

    def as_clerk(statement):
        w.both(f"SET ROLE {clerk}")
        tag = w.same(statement)
        w.both("RESET ROLE")
        w.assert_same_tables()
        return tag

    assert as_clerk("UPDATE t SET id = -t.id FROM s WHERE s.id = t.id") == "UPDATE 500"
    for denied in (
        INSERT,
        UPDATE,
        "DELETE FROM t USING s WHERE s.id = t.id",
        "UPDATE t SET k = 0 FROM s WHERE s.id = t.k RETURNING t.v",
        "INSERT INTO s SELECT id, k, v FROM t",
        "MERGE INTO t USING s ON false WHEN NOT MATCHED THEN INSERT VALUES (s.id)",
        """INSERT INTO s VALUES (1) ON CONFLICT (id)
        DO UPDATE SET v = (SELECT min(v) FROM t)""",
    ):
        assert as_clerk(denied) == "42501"
    w.both(
        """ALTER TABLE s ENABLE ROW LEVEL SECURITY;
        CREATE POLICY even ON s USING (id % 2 = 0)"""
    )
    assert as_clerk("UPDATE s SET k = -1 FROM t WHERE s.id = -t.id") == "UPDATE 250"
    assert as_clerk("INSERT INTO s SELECT id FROM t") == "42501"
    assert as_clerk("UPDATE s SET k = 0, id = id WHERE k = -1") == "UPDATE 250"
    w.both("CREATE POLICY small ON s AS RESTRICTIVE FOR UPDATE WITH CHECK (k < 9)")
    assert as_clerk("UPDATE s SET k = 9") == "42501"


def test_plain_workers_take_the_stock_writes(make_database):
    db = make_database(extension=False)
    for session in db.coordinator, db.workers[0]:
        session.execute("CREATE EXTENSION join_opt")
    db.connect_workers()
    w = Writers(db)
    for table in "st":
        w.create(table, "id int, k int, v text", by_hash("id", 3), ROWS)
    w.write(INSERT, "stock")
    w.write(UPDATE, "stock")
    assert "install it there" in reasons(w, INSERT)
    w.write("UPDATE t SET id = id + 0", "stock")
    for statement in "UPDATE t SET id = id + 1", UPSERT:
        with fails("0A000"):
            w.session.execute(statement)


def test_a_table_is_made_distributed_and_filled_in_one_transaction(w):
    w.both("BEGIN")
    w.manage("model", "k int PRIMARY KEY, n bigint", "k")
    insert = (
        "INSERT INTO model SELECT s.k, count(*) FROM s JOIN t USING (id) GROUP BY 1"
    )
    w.assert_way(w.plan(insert), "workers")
    w.same(insert)
    w.both("COMMIT")
    w.assert_same_tables()


def test_a_read_only_transaction_writes_nothing(w):
    for statement in INSERT, UPSERT, f"WITH u AS ({UPDATE}) SELECT 1":
        w.both("BEGIN READ ONLY")
        assert w.same(statement) == "25006"
        w.both("ROLLBACK")


def test_explain_and_counters(w):
    def counted():
        return w.session.execute(
            "SELECT writes, rows_written FROM join_opt.stat_joins"
        )[0]

    before = counted()
    explain(w.session, INSERT, options="")
    assert counted() == before
    plan = explain(w.session, INSERT)
    assert find_all(plan, "Step")[:2] == ["Insert", "Route"]
    assert find_all(plan, "Rows Written") == [500]
    assert counted() == (before[0] + 1, before[1] + 500)
    assert w.session.value("SELECT count(*) FROM t") == 1000
