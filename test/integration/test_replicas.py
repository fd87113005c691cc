"""A replicated table is on every worker as it is on the coordinator."""

import io
from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest
from mirror import Mirror
from pairs import fails
from remedies import faults, mend
from test_managed_tables import log_in, make_role

from harness import explain, find_all

SCHEMA = """
    CREATE TYPE size AS ENUM ('s', 'l');
    CREATE TABLE dim (id int PRIMARY KEY, name text UNIQUE, size size, at timestamptz,
        twice int GENERATED ALWAYS AS (id * 2) STORED);
    INSERT INTO dim SELECT i, 'n' || i, 's', '2024-01-01' FROM generate_series(1, 20) i;
    CREATE TABLE fact AS SELECT i id, i % 25 dim FROM generate_series(1, 3000) i;
    ANALYZE"""
JOIN = "SELECT name, size, count(*) FROM fact JOIN dim ON dim.id = dim GROUP BY 1, 2"


@pytest.fixture
def star(make_database):
    star = Mirror.of(make_database, SCHEMA)
    star.call("distribute_table('fact', 'id')")
    assert star.call("replicate_table('dim')") == [(20,)]
    return star


def reads_replica(session, query=JOIN):
    return any(
        "is replicated" in r for r in find_all(explain(session, query), "Reason")
    )


def test_joins_move_nothing(star):
    for query in (
        JOIN,
        "SELECT f.id, d FROM fact f LEFT JOIN dim d ON d.id = dim AND name > 'n3'",
        "SELECT id FROM fact WHERE dim NOT IN (SELECT id FROM dim WHERE size = 's')",
        "SELECT id FROM fact WHERE EXISTS (SELECT FROM dim WHERE twice = fact.dim)",
        "SELECT count(*) FROM fact JOIN dim ON dim.id < fact.dim",
    ):
        assert set(star.strategies(query)) == {"Colocated"}
        assert reads_replica(star.session, query)

    # Each worker would add the rows that it finds no match for.
    preserved = """SELECT name, count(f.id) FROM dim
        LEFT JOIN fact f ON f.id = dim.id + 2990 GROUP BY 1"""
    star.run(preserved)
    assert not reads_replica(star.session, preserved)

    star.run(
        "SET plan_cache_mode = force_generic_plan",
        "PREPARE q (int) AS SELECT name FROM fact JOIN dim ON dim.id = dim"
        " WHERE fact.id = $1",
        *(f"EXECUTE q ({number})" for number in range(1, 9)),
    )


def test_every_kind_of_write(star):
    star.session.set({"datestyle": "SQL, DMY", "timezone": "Asia/Kolkata"})
    star.plain.set({"datestyle": "SQL, DMY", "timezone": "Asia/Kolkata"})
    star.run(
        """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE dim SET name = name || '!' || (SELECT count(*) FROM fact
                JOIN dim ON dim.id = dim) WHERE id = NEW.id;
            DELETE FROM dim WHERE id = NEW.id + 1; RETURN NULL; END $$;
        CREATE TRIGGER a AFTER INSERT ON dim FOR EACH ROW WHEN (NEW.id = 22)
            EXECUTE FUNCTION f()"""
    )
    for statement in (
        "INSERT INTO dim VALUES (22, 'it''s \\ \"$code$\" %s', 'l', '03/02/2001'),"
        " (23, NULL, NULL, NULL)",
        "UPDATE dim SET id = id - 1",
        "INSERT INTO dim VALUES (1, 'x'), (30, 'y')"
        " ON CONFLICT (id) DO UPDATE SET size = 'l'",
        "MERGE INTO dim USING (VALUES (2), (31)) s(id) ON s.id = dim.id"
        " WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id)",
        "BEGIN; DELETE FROM dim; SAVEPOINT s; INSERT INTO dim VALUES (1);"
        " ROLLBACK TO s; ROLLBACK",
        "SET session_replication_role = replica; DELETE FROM dim WHERE id = 3;"
        " RESET session_replication_role",
        "ALTER TABLE dim DISABLE TRIGGER ALL; DELETE FROM dim WHERE id = 4",
        "INSERT INTO dim SELECT generate_series(100, 12000);"
        " UPDATE dim SET id = -id WHERE id >= 100",
        "TRUNCATE dim",
    ):
        star.run(statement, JOIN)
        assert reads_replica(star.session)
        star.run("SELECT id, name, size, at::text FROM dim")
        assert star.db.workers[2].value(
            "SELECT count(*) FROM dim_replicas"
        ) == star.plain.value("SELECT count(*) FROM dim")
    for session in star.session, star.plain:
        session.connection.cursor().copy_expert(
            "COPY dim (id) FROM STDIN", io.StringIO("5\n6\n")
        )
    star.assert_alike("dim")


def test_a_transaction_reads_what_the_table_would_show_it(star):
    star.run("BEGIN; UPDATE dim SET size = 'l' WHERE id < 9", JOIN)
    assert reads_replica(star.session)
    star.run("COMMIT", f"PREPARE q AS {JOIN}", "BEGIN", "EXECUTE q")

    rename = "UPDATE dim SET name = name || '+'"
    star.db.connect().execute(rename)
    star.plain.execute(rename)
    star.run("EXECUTE q", JOIN)
    with fails("40001"):
        star.session.execute("UPDATE dim SET size = 's'")
    star.session.execute("ROLLBACK")
    assert reads_replica(star.session, "EXECUTE q")

    star.session.execute("BEGIN; TABLE fact")
    star.db.connect().execute("INSERT INTO dim VALUES (50)")
    with fails("40001"):
        star.session.execute("DELETE FROM dim WHERE id = 50")


def test_concurrent_writers_leave_the_replicas_right(star):
    def write(number):
        session = star.db.connect()
        for i in range(25):
            try:
                session.execute(
                    f"""DELETE FROM dim WHERE id = {(i * number) % 7};
                    INSERT INTO dim VALUES ({i % 7})
                        ON CONFLICT (id) DO UPDATE SET at = now()"""
                )
            except psycopg2.Error as error:
                assert error.pgcode in ("40001", "40P01")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, [1, 2, 3]))
    assert faults(star.db, check_rows=True) == []


def test_changes_of_its_definition(star):
    star.run(
        "ALTER TABLE dim ADD n serial UNIQUE, ADD flag boolean NOT NULL DEFAULT true",
        "ALTER TABLE dim RENAME name TO label; ALTER TABLE dim RENAME label TO name",
        "ALTER TABLE dim ALTER at TYPE text USING to_char(at, 'YYYY')",
        "CREATE INDEX CONCURRENTLY ON dim (at)",
        "CREATE TABLE other (id int PRIMARY KEY);"
        " ALTER TABLE dim ADD o int REFERENCES other",
        "DROP TABLE other CASCADE",
        "ALTER TYPE size ADD VALUE 'm' BEFORE 'l'",
        "INSERT INTO dim (id, size) VALUES (24, 'm')",
        JOIN,
    )
    for state, statement in [
        ("0A000", "ALTER TABLE dim DROP CONSTRAINT dim_pkey"),
        ("0A000", "ALTER TABLE dim SET UNLOGGED"),
        ("0A000", "CREATE TABLE child () INHERITS (dim)"),
        ("0A000", "ALTER TABLE dim ALTER at TYPE float8 USING random()"),
        ("2BP01", "DROP TRIGGER join_opt_replica_update ON dim"),
        ("2BP01", "DROP FOREIGN TABLE dim_replica_1"),
        ("0A000", "SELECT join_opt.distribute_table('dim', 'id')"),
        ("42809", "SELECT join_opt.replicate_table('fact_shard_0')"),
    ]:
        with fails(state):
            star.session.execute(statement)
    star.assert_alike("dim")

    star.db.workers[1].execute("DELETE FROM dim_replicas WHERE id = 1")
    [(_, name, _, remedy)] = faults(star.db, check_rows=True)
    assert name == "replicas"
    star.session.execute(remedy)
    star.assert_alike("dim")
    star.call("undistribute_table('dim')")
    assert star.strategies(JOIN) == ["Broadcast"]
    star.call("replicate_table('dim')")
    star.run("DROP TABLE dim")
    assert len(star.call("drop_leftovers()")) == 6
    assert mend(star.db) == []


def test_privileges_and_policies(star):
    clerk = make_role(star.db, "clerk")
    star.session.execute(
        f"""GRANT SELECT ON fact TO {clerk};
        GRANT SELECT (id, name), INSERT ON dim TO {clerk};
        ALTER TABLE dim ENABLE ROW LEVEL SECURITY;
        CREATE POLICY p ON dim USING (id < 3)"""
    )
    session = star.db.connect(user=clerk, password="p")
    names = "SELECT DISTINCT name FROM fact JOIN dim ON dim.id = dim ORDER BY 1"
    log_in(star.db, clerk).execute("INSERT INTO dim VALUES (0, 'n0')")
    assert session.execute(names) == [("n0",), ("n1",), ("n2",)]
    assert reads_replica(session, names)
    for statement in JOIN, "TABLE dim_replica_0":
        with fails("42501"):
            session.execute(statement)
