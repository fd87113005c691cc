"""From release 0.1.0, which is built from its commit, to this tree."""

import os
import subprocess

import pytest

from harness import Database, Installation, by_hash, explain, find_all, running_cluster
from harness.installation import REPOSITORY, configured
from harness.lifetime import run_quietly, scratch_directory
from harness.server import HOST, SUPERUSER

from conftest import watching_logs
from manual import follow, statements
from mirror import Mirror
from pairs import fails, shuffling

RELEASE = "e3e110a"
GIT = ["git", "-C", REPOSITORY]

COUNTS = "SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM payments)"
SHUFFLED = """SELECT count(*), sum(a.amount * b.id) FROM orders a
    JOIN orders b ON a.id = b.customer_id WHERE a.id < 30000 AND b.id < 30000"""
LARGE = "SELECT sum(a.id * b.id) FROM orders a JOIN orders b ON a.customer_id = b.id"
SHARD = "SELECT count(*) FROM orders_shard_0"
ANALYST = {"user": "analyst", "password": "p"}
FAULTS = "SELECT server, check_name FROM join_opt.check_cluster() WHERE NOT ok"


@pytest.fixture(scope="module")
def released():
    """A copy of PostgreSQL with the release installed."""
    has_commit = [*GIT, "cat-file", "-e", f"{RELEASE}^{{commit}}"]
    if not (REPOSITORY / ".git").exists() or subprocess.run(has_commit).returncode:
        pytest.skip(f"this tree is not a clone that has commit {RELEASE}")

    bindir = configured("--bindir")
    with scratch_directory() as scratch:
        run_quietly([*GIT, "archive", f"--output={scratch}/source.tar", RELEASE])
        run_quietly(["tar", "xf", "source.tar"], cwd=scratch)
        copy = Installation.of(f"{bindir}/pg_config").copy_under(scratch / "root")
        command = ["make", "-s", f"-j{os.cpu_count()}", "install", "COPT=-O0 -g0 -w"]
        command += [f"PG_CONFIG={bindir}/pg_config", f"DESTDIR={scratch}/root"]
        path = os.pathsep.join([os.environ["PATH"], bindir])
        environment = {**os.environ, "PATH": path, "MAKEFLAGS": ""}
        run_quietly(command, cwd=scratch, env=environment)
        yield copy


def follow_old_tutorial(db):
    """With a role that may read orders from before it is distributed."""
    db.everywhere("CREATE ROLE analyst LOGIN PASSWORD 'p'")
    page = run_quietly([*GIT, "show", f"{RELEASE}:docs/tutorial.md"])
    for sql, shown in statements(page):
        if "distribute_table('orders'" in sql:
            db.coordinator.execute(
                """GRANT SELECT ON orders TO analyst;
                CREATE USER MAPPING FOR analyst SERVER w1
                    OPTIONS (user 'analyst', password 'p');
                CREATE USER MAPPING FOR analyst SERVER w2
                    OPTIONS (user 'analyst', password 'p')"""
            )
        follow(db, sql, shown)


def add_other_servers(db):
    """A plain worker, a server that was never connected, and hand-made tables."""
    w1, w2 = db.worker_servers
    db.create_sharded("own_shard", "id int", by_hash("id", 2), [(1,), (2,), (3,)])
    db.coordinator.execute("GRANT SELECT ON own_shard_0 TO analyst")
    with w1.connect() as elsewhere:
        elsewhere.execute("CREATE TABLE hand_made AS SELECT generate_series(1, 900) id")
    db.coordinator.execute(
        rf"""SELECT join_opt.add_worker('plain',
            'host={HOST} port={w2.port} dbname=postgres user=analyst password=p');
        CREATE SERVER own FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{HOST}', port '{w1.port}', dbname 'postgres');
        CREATE USER MAPPING FOR CURRENT_USER SERVER own OPTIONS (user '{SUPERUSER}');
        CREATE FOREIGN TABLE hand_made (id int) SERVER own;

        -- A worker that only its link marks, with options that change the link's name.
        CREATE SERVER linked FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{HOST}',
            port '{w2.port}', dbname 'bare', target_session_attrs 'any',
            sslcrl 'a''b\c');
        CREATE USER MAPPING FOR CURRENT_USER SERVER linked OPTIONS (user '{SUPERUSER}');
        SELECT join_opt.connect_workers('{{linked}}')"""
    )


class Shop:
    """The tutorial's database, to which each check of its rows adds an order."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.orders = 200001
        with self.connect() as session:
            session.set({"join_opt.enabled": "off"})
            self.joined = session.execute(SHUFFLED)

    def connect(self, **login):
        return self.cluster.coordinator.connect("shop", **login)

    def assert_whole(self):
        with self.connect() as session:
            session.execute("INSERT INTO orders (customer_id) VALUES (1)")
            self.orders += 1
            assert session.execute(COUNTS) == [(self.orders, 100000)]
            session.set({"join_opt.strategy": "shuffle"})
            assert session.execute(SHUFFLED) == self.joined
            assert session.value("SELECT sum(id) FROM hand_made") == 900 * 901 // 2


def update(server):
    """Returns the coordinator's warnings."""
    for name in "bare", "shop":
        with server.connect(name) as session:
            session.execute("ALTER EXTENSION join_opt UPDATE")
            warnings = session.take_notices()
    return warnings


def assert_adopted(shop, warnings):
    assert "connect_workers('{own}')" in warnings[-1]
    with shop.connect() as session:
        workers = session.execute("TABLE join_opt.workers ORDER BY 1")
        assert workers == [("linked",), ("plain",), ("w1",), ("w2",)]
        comments = "SELECT FROM pg_description WHERE description = 'join_opt worker'"
        assert session.execute(comments) == []

        managed = "SELECT relation::text FROM join_opt.managed_tables ORDER BY 1"
        assert session.execute(managed) == [("orders",), ("payments",)]
        with fails("2BP01"):
            session.execute("DROP SERVER w1 CASCADE")
        kept = "SELECT has_table_privilege('analyst', 'own_shard_0', 'SELECT')"
        assert session.value(kept)

    with shop.connect(**ANALYST) as session:
        assert session.value("SELECT count(*) FROM orders") == shop.orders
        with fails("42501"):
            session.execute(SHARD)


def definitions(server, database):
    """As pg_dump writes them, once they no longer count as the extension's."""
    with server.connect(database) as session:
        session.execute("BEGIN")
        extension = session.execute(
            """SELECT extversion, array(SELECT c::regclass::text || condition
                FROM unnest(extconfig, extcondition) u(c, condition) ORDER BY 1)
            FROM pg_extension WHERE extname = 'join_opt'"""
        )
        members = session.execute(
            """DELETE FROM pg_depend USING pg_extension e
            WHERE (refobjid, deptype, extname) = (e.oid, 'e', 'join_opt')
            RETURNING pg_describe_object(classid, objid, objsubid)"""
        )
        session.execute("DELETE FROM pg_init_privs WHERE privtype = 'e'; COMMIT")
    dump = run_quietly(server.client_command("pg_dump", "--schema-only", database))
    assert "CREATE FUNCTION join_opt.distribute_table" in dump

    # The lines for psql hold a random key.
    lines = [line for line in dump.splitlines() if not line.startswith("\\")]
    return extension, sorted(members), lines


@pytest.mark.parametrize("first", ["coordinator", "workers"])
def test_server_by_server(released, installation, first):
    with running_cluster(released, workers=2) as cluster, watching_logs(cluster):
        for server in cluster.servers:
            with server.connect() as session:
                session.execute("CREATE DATABASE shop")
                session.execute("CREATE DATABASE bare")
            with server.connect("bare") as session:
                session.execute("CREATE EXTENSION join_opt")
        db = Database("shop", cluster.coordinator, cluster.workers)
        follow_old_tutorial(db)
        add_other_servers(db)
        db.close()
        shop = Shop(cluster)
        with shop.connect(**ANALYST) as session:
            assert session.value(SHARD) > 0

        for server in cluster.servers[:: 1 if first == "coordinator" else -1]:
            server.installation = installation
            server.restart()
            shop.assert_whole()
            if server is cluster.coordinator:
                with shop.connect() as session, fails(
                    "55000", "older than its library"
                ):
                    session.execute("SELECT join_opt.connect_workers()")
                if first == "coordinator":
                    cluster.workers[0].stop()  # the update needs no worker
                warnings = update(server)
                if first == "coordinator":
                    cluster.workers[0].start()
                assert_adopted(shop, warnings)
            else:
                update(server)
            shop.assert_whole()

        # The old links serve until the last step of the changelog renews them.
        with shop.connect() as session:
            for _ in range(2):
                plan = explain(shuffling(session), LARGE)
                assert find_all(plan, "Join Strategy") == ["Shuffle"]
                assert find_all(plan, "Relay Reason") == []
                assert "Direct" in find_all(plan, "Transport")
                for sql, _ in statements((REPOSITORY / "CHANGELOG.md").read_text()):
                    session.execute(sql)
            assert session.execute(FAULTS) == [("plain", "version")]
        shop.assert_whole()

        # The shards are now this coordinator's to drop.
        with shop.connect() as session:
            session.execute("DROP TABLE payments")
            dropped = session.execute("SELECT dropped FROM join_opt.drop_leftovers()")
            assert dropped == [(True,), (True,)]


OLD_TABLES = """
    CREATE TABLE head (id serial PRIMARY KEY, kind int, v int NOT NULL DEFAULT 7
        CHECK (v > 0), code varchar(9) CHECK (code IN ('a', 'b')), UNIQUE (code, id),
        twice int GENERATED ALWAYS AS (v * 2) STORED);
    CREATE TABLE visit (id int, at timestamptz CHECK (extract(hour FROM at) <> 3));
    CREATE INDEX by_v ON head (v) WHERE v > 3;
    CREATE TABLE line (id int, n int GENERATED ALWAYS AS IDENTITY);
    INSERT INTO head (kind, v) SELECT i % 3, i FROM generate_series(1, 90) i;
    INSERT INTO line SELECT id FROM head;
    ALTER TABLE head OWNER TO keeper; ALTER TABLE line OWNER TO keeper;
    GRANT CREATE ON SCHEMA public TO keeper"""


def assert_check_is_judged_here(old):
    """No worker has this time zone, so each would accept the rows."""
    at = "'2020-01-01 03:00'::timestamptz"
    old.run(
        "SET timezone = 'Asia/Kathmandu'",
        f"INSERT INTO visit SELECT generate_series(1, 50), {at} + '1h'",
    )
    for enabled in "off", "on":
        old.session.execute(f"SET join_opt.enabled = {enabled}")
        old.fail(
            "23514",
            f"INSERT INTO visit VALUES (1, {at})",
            f"INSERT INTO visit VALUES (1, {at}) RETURNING id",
            f"INSERT INTO visit SELECT id, {at} FROM head",
            "COPY visit FROM PROGRAM 'echo 1,2020-01-01 03:00' (FORMAT csv)",
            f"UPDATE visit SET at = {at}",
            f"UPDATE visit SET at = {at} FROM head WHERE v = visit.id",
        )
    old.run("UPDATE visit SET at = at + '1h'", "DELETE FROM visit WHERE id < 9")
    old.run("ALTER TABLE visit DROP CONSTRAINT visit_at_check")
    old.assert_alike("visit")
    old.run("DROP TABLE visit")
    old.call("drop_leftovers()")


def test_released_tables_get_every_ability(released, installation):
    with running_cluster(released, workers=3) as cluster, watching_logs(cluster):
        db = cluster.create_database("old", take_in=False)
        db.everywhere("CREATE ROLE keeper LOGIN PASSWORD 'p'")
        for n in 1, 2, 3:
            db.coordinator.execute(
                f"""CREATE USER MAPPING FOR keeper SERVER w{n}
                OPTIONS (user 'keeper', password 'p')"""
            )
        db.coordinator.execute("SELECT join_opt.connect_workers('{w1, w2}')")
        db.coordinator.execute(OLD_TABLES)
        for table in "head", "line", "visit":
            db.coordinator.execute(
                "SELECT join_opt.distribute_table(%s, 'id', 6, servers => '{w1, w2}')",
                [table],
            )
        db.close()

        for server in cluster.servers:
            server.installation = installation
            server.restart()
            with server.connect("old") as session:
                session.execute("ALTER EXTENSION join_opt UPDATE")
        db = Database("old", cluster.coordinator, cluster.workers)
        for sql, _ in statements((REPOSITORY / "CHANGELOG.md").read_text()):
            db.coordinator.execute(sql)

        plain = cluster.create_database(extension=False).coordinator
        plain.execute(OLD_TABLES)
        old = Mirror(db, plain)
        assert_check_is_judged_here(old)
        old.assert_alike("head", "line")
        old.run(
            "SET ROLE keeper",
            "SELECT * FROM head GROUP BY id",
            "ALTER TABLE head ADD note text DEFAULT 'x', DROP CONSTRAINT head_v_check",
            "ALTER TABLE head ALTER kind TYPE bigint USING kind + 1",
            "ALTER TABLE head DROP CONSTRAINT head_code_id_key",
            "ALTER TABLE head RENAME code TO letter",
            "CREATE INDEX CONCURRENTLY ON line (n)",
            "VACUUM ANALYZE head",
            "ALTER TABLE line ADD FOREIGN KEY (id) REFERENCES head ON DELETE CASCADE",
            "INSERT INTO head (v) VALUES (-1); INSERT INTO line VALUES (91)",
            "RESET ROLE; CREATE TABLE kind (id bigint PRIMARY KEY)",
            "INSERT INTO kind VALUES (1), (2), (3)",
        )
        old.call("replicate_table('kind')")
        old.run("ALTER TABLE head ADD FOREIGN KEY (kind) REFERENCES kind")
        old.call("connect_workers('{w3}')")
        assert len(old.call("rebalance()")) == 5
        old.call("remove_worker('w1')")
        old.fail("23503", "INSERT INTO line VALUES (99)", "DELETE FROM kind")
        old.fail("23514", "UPDATE head SET letter = 'c'")
        old.run("DELETE FROM head WHERE id < 9")
        old.assert_alike("head", "line")

        old.call("undistribute_table('head')")
        assert [row[2] for row in old.call("drop_leftovers()")] == [True] * 4
        old.assert_alike("head", "line")
        old.run(
            """SELECT regexp_replace(indexdef, 'INDEX .* ON', '') FROM pg_indexes
            WHERE schemaname = 'public' """
        )


def test_updated_and_fresh_have_the_same_objects(released, installation):
    with running_cluster(released, workers=0) as cluster:
        server = cluster.coordinator
        cluster.create_database("updated", take_in=False).close()
        server.installation = installation
        server.restart()
        cluster.create_database("fresh", take_in=False).close()
        with server.connect("updated") as session:
            session.execute("ALTER EXTENSION join_opt UPDATE")
        assert definitions(server, "updated") == definitions(server, "fresh")
