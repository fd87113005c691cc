"""No worker's version, locale or settings change a managed table's answers."""

import os

import pytest
from pairs import check, fails
from remedies import faults, mend

from harness import Installation, ServerOptions, scratch_directory
from harness.cluster import Cluster
from harness.lifetime import run_quietly
from harness.server import Server

DISTRIBUTE = "SELECT join_opt.distribute_table(%s, 'id')"
REDISTRIBUTE = "SELECT join_opt.redistribute_table(%s, 'id', 4)"
ROWS = "SELECT (t.*)::text FROM t ORDER BY id"
OTHERS = list(filter(None, os.environ.get("JOIN_OPT_OTHER_PG_CONFIGS", "").split(":")))

ODD_SETTINGS = {
    "quote_all_identifiers": "on",
    "datestyle": "SQL, DMY",
    "intervalstyle": "sql_standard",
    "timezone": "Asia/Kolkata",
    "array_nulls": "off",
    "standard_conforming_strings": "off",
    "bytea_output": "escape",
    "search_path": "lure, pg_catalog, public",
}


@pytest.mark.parametrize("side", ["coordinator", "workers"])
def test_settings_on_one_side(db, side):
    db.everywhere(
        """CREATE TYPE mood AS ENUM ('sad'); CREATE SCHEMA lure;
        CREATE FUNCTION lure.format(text, text, name) RETURNS text
            RETURN 1 / 0::int8 || '';
        CREATE VIEW lure.pg_class AS SELECT"""
    )
    db.coordinator.execute(
        r"""CREATE TABLE t (id int PRIMARY KEY, m mood, a text[],
            b bytea CHECK (b > '\x00'),
            at timestamptz CHECK (at > '2001-02-03 04:05+00'), i interval);
        CREATE INDEX ON t (at) WHERE i > '-1 day +2 hours';
        INSERT INTO t SELECT generate_series(1, 30), 'sad', '{x,NULL}', '\x5c',
            '2020-01-02', '-1 day +2 hours'"""
    )
    reader = db.connect()
    before = reader.execute(ROWS)
    if side == "coordinator":
        db.coordinator.set(ODD_SETTINGS)
    for worker in db.workers if side == "workers" else []:
        for name, value in ODD_SETTINGS.items():
            worker.execute(f"SET {name} = '{value}'")
            worker.execute(f"ALTER DATABASE {db.name} SET {name} FROM CURRENT")

    for call in DISTRIBUTE, REDISTRIBUTE:
        db.coordinator.execute(call, ["t"])
        dropped = db.coordinator.execute(
            "SELECT dropped FROM join_opt.drop_leftovers()"
        )
        assert dropped == ([] if call == DISTRIBUTE else [(True,)] * 3)
        assert faults(db, True) == []
        assert reader.execute(ROWS) == before
    db.coordinator.execute("ALTER TABLE t RENAME b TO c")
    assert mend(db) == [] and reader.execute(ROWS) == before


def test_other_default_collation(db, cluster):
    """In locale C, ILIKE does not know that É is the capital of é."""
    session, name = db.coordinator, f"{db.name}_c"
    db.workers[0].execute(f"CREATE DATABASE {name} TEMPLATE template0 LOCALE 'C'")
    try:
        session.execute(f"ALTER SERVER w1 OPTIONS (SET dbname '{name}')")
        for column in "text", "varchar(9)[]", "jsonb":
            session.execute(f"BEGIN; CREATE TABLE t (id int, x {column})")
            with fails("55000", 'server "w1" would give other answers, as collation'):
                session.execute(DISTRIBUTE, ["t"])
            session.execute("ROLLBACK")

        session.execute(
            """CREATE TABLE t AS
            SELECT generate_series(1, 30) AS id, 'Émile' COLLATE "C" AS name"""
        )
        session.execute(DISTRIBUTE, ["t"])
        assert session.value("SELECT count(*) FROM t WHERE name < 'a'") == 0
        with fails("55000", 'server "w1" would give other answers, as collation'):
            session.execute("ALTER TABLE t ADD alias text DEFAULT 'Émile'")
        [remedy] = [
            remedy for _, check, _, remedy in faults(db) if check == "collation"
        ]
        assert "filters text there" in remedy
    finally:
        db.workers[0].execute(f"DROP DATABASE {name} (FORCE)")


def test_namesakes_of_other_meaning(db):
    for here, there, column in [
        ("DOMAIN x AS numeric(9,2)", "DOMAIN x AS numeric(9,0)", "x"),
        ("TYPE x AS ENUM ('a', 'b')", "TYPE x AS ENUM ('b', 'a')", "x[]"),
        ("TYPE x AS (a int, b int)", "TYPE x AS (b int, a int)", "x"),
        (
            "COLLATION x (locale = 'C.UTF-8')",
            "COLLATION x (locale = 'C')",
            "text COLLATE x",
        ),
    ]:
        db.coordinator.execute(f"CREATE {here}; CREATE TABLE t (id int, v {column})")
        for worker in db.workers:
            worker.execute(f"CREATE {there}")
        with fails("55000", "would give other answers, as .* public.x"):
            db.coordinator.execute(DISTRIBUTE, ["t"])
        db.everywhere(f"DROP TABLE IF EXISTS t; DROP {here.split()[0]} x")


@pytest.fixture
def chilean(monkeypatch):
    """A locale that swaps the point and the comma, for the servers that start next."""
    with scratch_directory() as directory:
        directory.chmod(0o755)
        run_quietly(["localedef", "-ies_CL", "-fUTF-8", directory / "es_CL.UTF-8"])
        monkeypatch.setenv("LOCPATH", str(directory))
        yield "es_CL.UTF-8"


@pytest.mark.parametrize("abroad", ["workers", "coordinator"])
def test_money(chilean, make_cluster, abroad):
    options = [ServerOptions(), ServerOptions([f"lc_monetary = '{chilean}'"])]
    here, there = options if abroad == "workers" else reversed(options)
    cluster = make_cluster(2, here, worker_options=there)
    db = cluster.create_database(connect_workers=True)
    session = db.coordinator
    db.everywhere("CREATE TYPE mood AS ENUM ('sad')")
    session.execute(
        """CREATE TABLE t AS
        SELECT generate_series(1, 30) AS id, 'sad'::mood AS m, 12.34::money AS price;
        ALTER TABLE t ADD CHECK (price < '13')"""
    )
    before = session.execute("SELECT DISTINCT price::text FROM t")
    prices = "SELECT DISTINCT a.price::text FROM t a JOIN t b USING (id, price)"

    # What this one session prints does not decide what the others get.
    odd = db.connect()
    other = chilean if abroad == "workers" else "C"
    odd.set({"lc_monetary": other})
    for call in DISTRIBUTE, REDISTRIBUTE:
        odd.execute(call, ["t"])
        session.execute("INSERT INTO t VALUES (0, 'sad', 12.34)")
        check(session, prices)
        assert session.execute(prices) == before
        assert odd.value("SHOW lc_monetary") == other

    session.execute("ALTER SERVER w2 OPTIONS (DROP options)")
    assert ("w2", "columns") in [row[:2] for row in faults(db)]
    assert mend(db) == []
    assert session.execute("SELECT DISTINCT price::text FROM t") == before


@pytest.mark.skipif(not OTHERS, reason="JOIN_OPT_OTHER_PG_CONFIGS is not set")
def test_same_locale_on_the_oldest_version(cluster):
    def version(pg_config):
        return run_quietly([pg_config, "--version"]).split()[1]

    oldest = Installation.of(min(OTHERS, key=version))
    with scratch_directory() as scratch, Server(oldest, scratch / "w1") as worker:
        mixed = Cluster(cluster.coordinator, [worker])
        db = mixed.create_database("oldest", extension=False)
        try:
            db.coordinator.execute(
                """CREATE EXTENSION join_opt; SELECT join_opt.connect_workers('{w1}');
                CREATE TABLE t (id int PRIMARY KEY, name text, code text COLLATE "C");
                INSERT INTO t SELECT generate_series(1, 30), 'Émile'"""
            )
            for call in DISTRIBUTE, REDISTRIBUTE:
                db.coordinator.execute(call, ["t"])
            db.coordinator.execute("ALTER TABLE t ADD active boolean DEFAULT true")
            assert [row[:2] for row in mend(db)] == [("w1", "version")]
            matches = "SELECT count(*) FROM t WHERE active AND name ILIKE 'émile'"
            assert db.coordinator.value(matches) == 30
        finally:
            db.close()
            mixed.drop_database("oldest")
