"""A change to a managed table reaches its shards in its transaction, or is refused."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pairs import fails, wait_until
from remedies import faults, mend
from test_managed_tables import log_in, make_role

from harness import join_strategies

ROWS = "SELECT (x.*)::text FROM {} x ORDER BY id"
INDEXES = """SELECT regexp_replace(indexdef, ' INDEX .* USING', '') FROM pg_indexes
    WHERE tablename = %s ORDER BY 1"""


@pytest.fixture
def db(make_database):
    """Table `t` is managed, and `plain` is what it was."""
    db = make_database(connect_workers=True)
    for table in "t", "plain":
        db.coordinator.execute(
            f"""CREATE TABLE {table} (id int, v numeric(6,1), name text);
            INSERT INTO {table}
                SELECT i, i * 1.5, 'n' || i FROM generate_series(1, 90) i;
            CREATE INDEX {table}_old ON {table} (name)"""
        )
    db.coordinator.execute("SELECT join_opt.distribute_table('t', 'id', 3)")
    return db


def assert_alike(db):
    session = db.coordinator
    assert session.execute(ROWS.format("t")) == session.execute(ROWS.format("plain"))
    for number, worker in enumerate(db.workers):
        indexes = worker.execute(INDEXES, [f"t_shard_{number}"])
        assert indexes == session.execute(INDEXES, ["plain"])


def change_both(db, *commands):
    for command in commands:
        db.coordinator.execute(f"{command.format('t')}; {command.format('plain')}")
        assert_alike(db)
    assert faults(db) == []


def alter_both(db, *actions):
    change_both(db, *(f"ALTER TABLE {{0}} {action}" for action in actions))


def test_columns(db):
    db.coordinator.set({"intervalstyle": "sql_standard", "datestyle": "SQL, DMY"})
    for worker in db.workers:
        worker.execute(f"ALTER DATABASE {db.name} SET array_nulls = off")
    alter_both(
        db,
        "ADD active boolean NOT NULL DEFAULT true",
        "RENAME v TO w",
        "ADD n int DEFAULT 5",
        "ALTER n DROP DEFAULT, ADD m int",
        "RENAME n TO swap",
        "RENAME m TO n",
        "ADD at timestamptz DEFAULT now(), ADD who text DEFAULT current_user",
        "ADD span interval DEFAULT '-1 day +2 hours', ADD a text[] DEFAULT ARRAY[NULL]",
        "ADD day date DEFAULT '2001-02-03'",
        "ALTER w TYPE int",
        "ADD twice int GENERATED ALWAYS AS (w * 2) STORED",
        "ADD thrice int GENERATED ALWAYS AS (w * 3) STORED",
        "ALTER thrice DROP EXPRESSION",
        "DROP w CASCADE",
        "DROP swap, ADD swap text DEFAULT 'new'",
        "DROP name",
        'RENAME thrice TO "it\'s\n--"',
        'ADD "$$ %s" text DEFAULT $a$\'\\$$ $a$',
    )


def test_a_column_that_takes_another_ones_name(db):
    change_both(
        db,
        "ALTER TABLE {0} ADD cents bigint; UPDATE {0} SET cents = v * 100",
        "ALTER TABLE {0} DROP v; ALTER TABLE {0} RENAME cents TO v",
    )
    db.coordinator.set({"join_opt.strategy": "shuffle"})
    query = "SELECT sum(a.v) FROM t a JOIN t b ON b.id = a.v / 150"
    assert db.coordinator.value(query) == 150 * 90 * 91 // 2
    assert join_strategies(db.coordinator, query) == ["Shuffle"]


def test_constraints_are_checked_and_enforced(db):
    session = db.coordinator
    session.execute("UPDATE t SET name = NULL WHERE id = 7")
    with fails("23502"):
        session.execute("ALTER TABLE t ALTER name SET NOT NULL")
    with fails("23514"):
        session.execute("ALTER TABLE t ADD CHECK (v < 100)")
    session.execute("UPDATE t SET name = 'n7' WHERE id = 7")
    alter_both(
        db,
        "ALTER name SET NOT NULL, ADD CONSTRAINT small CHECK (v < 100) NOT VALID",
        "RENAME CONSTRAINT small TO tiny",
        "RENAME v TO w",
    )
    for state, statement in [
        ("23502", "INSERT INTO t VALUES (100, 1, NULL)"),
        ("23514", "INSERT INTO t VALUES (100, 100, '')"),
        ("23514", "ALTER TABLE t VALIDATE CONSTRAINT tiny"),
    ]:
        with fails(state):
            session.execute(statement)
    alter_both(db, "DROP CONSTRAINT tiny, ALTER name DROP NOT NULL")
    change_both(db, "INSERT INTO {0} VALUES (100, 100, NULL)")


@pytest.mark.parametrize("table", ["t", "replicated"])
def test_a_not_null_that_is_not_valid(db, table):
    session = db.coordinator
    if session.connection.server_version < 180000:
        pytest.skip("NOT NULL cannot be NOT VALID before PostgreSQL 18")
    session.execute(
        """CREATE TYPE pair AS (a int, b int); CREATE TABLE replicated AS TABLE plain;
        ALTER TABLE replicated ADD PRIMARY KEY (id)"""
    )
    session.execute("SELECT join_opt.replicate_table('replicated')")
    session.execute(f'ALTER TABLE {table} ADD "it\'s 5%" pair')
    adding = f'ALTER TABLE {table} ADD CONSTRAINT set NOT NULL "it\'s 5%" NOT VALID'
    with fails("0A000", 'column "it\'s 5%" contains null values'):
        session.execute(adding)
    session.execute(f'UPDATE {table} SET "it\'s 5%" = (NULL, NULL)')
    session.execute(adding)
    with fails("23502"):
        session.execute(f"INSERT INTO {table} (id) VALUES (100)")
    session.execute(f"ALTER TABLE {table} VALIDATE CONSTRAINT set")
    assert faults(db) == []
    session.execute(f"ALTER TABLE {table} DROP CONSTRAINT set")
    session.execute(f"INSERT INTO {table} (id) VALUES (100)")
    assert session.value(f"SELECT count(*) FROM {table}") == 91


def test_indexes_and_keys(db):
    change_both(
        db,
        "CREATE INDEX {0}_new ON {0} (lower(name)) WHERE v > 1",
        "CREATE INDEX {0}_same ON {0} (name)",
        "ALTER INDEX {0}_new RENAME TO {0}_newer",
        "ALTER TABLE {0} RENAME name TO label",
        "DROP INDEX {0}_old, {0}_newer",
        "CREATE UNIQUE INDEX {0}_pair ON {0} (v, id)",
        "ALTER TABLE {0} ADD PRIMARY KEY (id)",
        "INSERT INTO {0} VALUES (1, 0) ON CONFLICT (id) DO UPDATE SET v = 0",
    )
    with fails("23505"):
        db.coordinator.execute("INSERT INTO t VALUES (1, 5)")
    assert len(db.coordinator.execute("SELECT * FROM t GROUP BY id")) == 90
    change_both(
        db,
        "ALTER TABLE {0} DROP CONSTRAINT {0}_pkey",
        "DROP INDEX {0}_pair",
        "INSERT INTO {0} SELECT * FROM {0} WHERE id = 1",
    )
    with fails("23505"):
        db.coordinator.execute("ALTER TABLE t ADD UNIQUE (id)")
    assert_alike(db)


def test_it_rolls_back_and_needs_every_worker(db):
    session = db.coordinator
    session.execute(
        """BEGIN; SAVEPOINT s; ALTER TABLE t DROP v; DROP INDEX t_old; ROLLBACK TO s;
        ALTER TABLE t ALTER v TYPE int; UPDATE t SET v = 0; ROLLBACK"""
    )
    assert_alike(db)
    session.execute("BEGIN; ALTER SERVER w3 OPTIONS (SET dbname 'no such database')")
    session.execute("ALTER TABLE t ALTER v SET DEFAULT 1")
    with fails("08001"):
        session.execute("ALTER TABLE t DROP v")
    session.execute("ROLLBACK")
    assert_alike(db)


def test_values_that_the_workers_compute(db):
    db.coordinator.set({"timezone": "Asia/Kolkata", "datestyle": "SQL, DMY"})
    db.coordinator.execute(
        "CREATE FUNCTION halved(numeric) RETURNS int IMMUTABLE RETURN $1 / 2"
    )
    alter_both(
        db,
        "ADD PRIMARY KEY (id, v), ADD at timestamp DEFAULT '2001-02-03 04:05'",
        "ALTER at DROP DEFAULT, ALTER at TYPE timestamptz",
        "ALTER v TYPE int USING halved(v) + length(name), DROP name",
        "ALTER v TYPE int USING -v",
        "ADD who text, ALTER at TYPE text USING at::text || current_user",
        "ADD day text DEFAULT '03/02/2001'",
        "ALTER day DROP DEFAULT, ALTER day TYPE date USING day::date + id",
    )
    db.coordinator.execute(
        """CREATE SEQUENCE s START 7; ALTER TABLE t ADD n serial,
            ADD m bigint DEFAULT nextval('s'),
            ADD u uuid NOT NULL DEFAULT gen_random_uuid();
        INSERT INTO t VALUES (0, 0)"""
    )
    assert (
        db.coordinator.execute(
            """SELECT count(DISTINCT n), max(n), count(DISTINCT m), min(m), max(m),
            count(DISTINCT u) FROM t"""
        )
        == [(91, 91, 91, 7, 97, 91)]
    )
    assert faults(db) == []


def test_an_index_is_built_while_the_table_is_written_to(db):
    writer = db.connect(db.worker_servers[0])
    writer.execute("BEGIN; DELETE FROM t_shard_0 WHERE false")
    with ThreadPoolExecutor() as pool:
        build = pool.submit(
            db.connect().execute, "CREATE UNIQUE INDEX CONCURRENTLY t_u ON t (v, id)"
        )
        wait_until(lambda: db.workers[0].execute("TABLE pg_stat_progress_create_index"))
        db.coordinator.execute(
            "INSERT INTO t VALUES (91); INSERT INTO plain VALUES (91)"
        )
        writer.execute("COMMIT")
        build.result()
    db.coordinator.execute("CREATE UNIQUE INDEX plain_u ON plain (v, id)")
    change_both(db, "INSERT INTO {0} VALUES (91)")

    with fails("23505"):
        db.coordinator.execute("CREATE UNIQUE INDEX CONCURRENTLY ON t (id)")
    with fails("25001"):
        db.coordinator.execute("SELECT 1; CREATE INDEX CONCURRENTLY ON t (id)")
    for table in "t", "plain":
        db.coordinator.execute(f"DROP INDEX CONCURRENTLY {table}_u")
    change_both(db, "SELECT FROM {0}")


def test_types_and_functions_that_the_table_uses(db):
    session = db.coordinator
    session.execute(
        """CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN small AS int;
        CREATE TYPE pair AS (a int, b int); CREATE SCHEMA s;
        CREATE FUNCTION fits(int) RETURNS boolean IMMUTABLE RETURN $1 < 100"""
    )
    alter_both(
        db,
        "ADD m mood DEFAULT 'sad', ADD n small DEFAULT 5, ADD p pair DEFAULT '(1,2)'",
    )
    for command in (
        "ALTER TYPE mood ADD VALUE 'ok' AFTER 'sad'",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
        "ALTER TYPE mood SET SCHEMA s; ALTER SCHEMA s RENAME TO kinds",
        "ALTER TYPE pair DROP ATTRIBUTE a, ADD ATTRIBUTE c text",
        "ALTER DOMAIN small ADD CHECK (fits(VALUE))",
        "CREATE OR REPLACE FUNCTION fits(int) RETURNS boolean IMMUTABLE RETURN $1 < 10",
        "ALTER FUNCTION fits RENAME TO suits",
    ):
        session.execute(command)
    change_both(db, "UPDATE {0} SET m = 'ok' WHERE id < 9")
    session.execute("DROP TABLE plain")
    for statement in (
        "ALTER DOMAIN small ADD CHECK (VALUE < 5)",
        "UPDATE t SET n = n + id",
    ):
        with fails("23514"):
            session.execute(statement)

    # An ORM removes a label this way.
    for labels in "'ok', 'blue', 'red'", "'ok', 'blue'":
        session.execute(
            f"""ALTER TYPE kinds.mood RENAME TO old;
            CREATE TYPE kinds.mood AS ENUM ({labels});
            ALTER TABLE t ALTER m DROP DEFAULT,
                ALTER m TYPE kinds.mood USING m::text::kinds.mood;
            DROP TYPE kinds.old"""
        )
    assert session.value("SELECT count(*) FROM t WHERE m < 'blue'") == 8
    assert faults(db) == []


def test_vacuum_and_analyze(db):
    counts = """SELECT vacuum_count, analyze_count FROM pg_stat_user_tables
        WHERE relname = 't_shard_1'"""
    [(vacuums, analyses)] = db.workers[1].execute(counts)
    db.coordinator.take_notices()
    for command in "VACUUM t", "VACUUM (ANALYZE, FREEZE) t", "ANALYZE t", "VACUUM":
        db.coordinator.execute(command)
    assert db.coordinator.take_notices() == []
    assert db.workers[1].execute(counts) == [(vacuums + 3, analyses + 2)]


def test_what_cannot_be_carried_out_is_refused(db):
    session = db.coordinator
    session.execute(
        """CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE level AS ENUM ('low', 'high');
        CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1;
        CREATE FUNCTION looks(int) RETURNS int
            RETURN (SELECT max(id) + $1 FROM plain)"""
    )
    for worker in db.workers:
        worker.execute("CREATE TYPE level AS ENUM ('high', 'low')")
    alter_both(db, "ADD m mood")
    session.execute("CREATE INDEX with_f ON t (f(id))")
    for state, statement in [
        ("0A000", "ALTER TABLE t ADD n int, ALTER n SET DEFAULT 5"),
        ("0A000", "ALTER TABLE t ADD r int DEFAULT looks(random()::int)"),
        ("0A000", "ALTER TABLE t ALTER v TYPE int USING looks(id)"),
        ("0A000", "ALTER TABLE t ALTER v TYPE text USING id::regclass"),
        ("0A000", "ALTER FOREIGN TABLE t_shard_0 ADD CHECK (v < 0)"),
        ("0A000", "ALTER FUNCTION f SECURITY DEFINER"),
        ("42P16", "ALTER TABLE t ALTER id TYPE bigint"),
        ("55000", "ALTER TABLE t ADD l level"),
        ("2BP01", "DROP TYPE mood CASCADE"),
        ("2BP01", "DROP FUNCTION f CASCADE"),
    ]:
        with fails(state):
            session.execute(statement)
    session.execute("DROP INDEX with_f")
    assert_alike(db)


def test_drift_is_found_and_mended(db):
    change_both(
        db, "ALTER TABLE {0} ADD CONSTRAINT c CHECK (v > 0), ALTER v SET NOT NULL"
    )
    db.workers[0].execute(
        """ALTER TABLE t_shards DROP CONSTRAINT c, ALTER v DROP NOT NULL,
            ALTER name SET DEFAULT 'x';
        ALTER TABLE t_shard_0 ADD CHECK (id > 0), ADD UNIQUE (id);
        DROP INDEX t_shard_0_name_idx"""
    )
    db.workers[1].execute("ALTER TABLE t_shards DETACH PARTITION t_shard_1")
    assert [fault[:2] for fault in faults(db)] == [
        ("w1", "defaults"),
        *[("w1", "constraints")] * 3,
        ("w1", "keys"),
        ("w1", "indexes"),
        ("w2", "ranges"),
    ]
    assert mend(db) == []
    assert_alike(db)


def test_the_owner_needs_no_superuser(db):
    owner, other = make_role(db, "owner"), make_role(db, "other")
    db.coordinator.execute(
        f"""CREATE SCHEMA s AUTHORIZATION {owner}; CREATE TABLE s.o AS TABLE plain;
        ALTER TABLE s.o OWNER TO {owner}; GRANT USAGE ON SCHEMA s TO {other};
        SELECT join_opt.distribute_table('s.o', 'id')"""
    )
    session = log_in(db, owner)
    session.execute("ALTER TABLE s.o ADD n int DEFAULT 2; CREATE INDEX ON s.o (n)")
    assert session.value("SELECT sum(n) FROM s.o") == 180
    session.execute(
        f"""CREATE TYPE s.mood AS ENUM ('sad');
        ALTER TABLE s.o ADD m s.mood, ADD i serial;
        ALTER TYPE s.mood ADD VALUE 'ok'; GRANT SELECT ON s.o TO {other}"""
    )
    for command in "VACUUM ANALYZE s.o", "CREATE INDEX CONCURRENTLY ON s.o (m)":
        session.execute(command)
    assert log_in(db, other).value("SELECT count(i) FROM s.o") == 90
    session.execute(f"REVOKE ALL ON s.o FROM {other}")
    with fails("42501"):
        log_in(db, other, db.worker_servers[0]).execute("TABLE s.o_shard_0")
    with fails("42501"):
        log_in(db, other).execute("ALTER TABLE s.o DROP n")
    with fails("42501"):
        session.execute("SELECT join_opt._unguarded('ALTER TABLE s.o DROP n')")


@pytest.mark.parametrize("has_read_it", [False, True])
def test_an_older_snapshot_does_not_find_rewritten_shards_empty(db, has_read_it):
    db.coordinator.execute(
        """CREATE TABLE other AS TABLE plain;
        SELECT join_opt.distribute_table('other', 'id')"""
    )
    reader = db.connect()
    if has_read_it:
        reader.execute("TABLE t")
    reader.execute("BEGIN; TABLE other")
    db.coordinator.execute("ALTER TABLE t ALTER v TYPE int")
    with fails("40001", "concurrent rewrite"):
        reader.execute("SELECT count(*) FROM t")
    reader.execute("ROLLBACK")
    assert reader.value("BEGIN; TABLE other; SELECT count(*) FROM t") == 90
