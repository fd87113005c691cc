"""A change to a managed table reaches its shards in its transaction, or is refused."""

import pytest
from pairs import fails
from remedies import faults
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
    db.coordinator.execute("SELECT join_opt.distribute_table('t', 'id')")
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


def test_what_cannot_be_carried_out_is_refused(db):
    session = db.coordinator
    db.everywhere(
        """CREATE TYPE mood AS ENUM ('sad');
        CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1"""
    )
    session.execute("CREATE TYPE level AS ENUM ('low', 'high')")
    for worker in db.workers:
        worker.execute("CREATE TYPE level AS ENUM ('high', 'low')")
    alter_both(db, "ADD m mood", "ADD at timestamp")
    session.execute("CREATE INDEX with_f ON t (f(id))")
    for state, statement in [
        ("0A000", "ALTER TABLE t ADD n int, ALTER n SET DEFAULT 5"),
        ("0A000", "ALTER TABLE t ADD r float8 DEFAULT random()"),
        ("0A000", "ALTER TABLE t ADD n serial"),
        ("0A000", "ALTER TABLE t ALTER at TYPE timestamptz"),
        ("0A000", "ALTER TABLE t ALTER v TYPE int USING v * 2"),
        ("0A000", "ALTER FOREIGN TABLE t_shard_0 ADD CHECK (v < 0)"),
        ("0A000", "CREATE INDEX CONCURRENTLY ON t (v)"),
        ("55000", "ALTER TABLE t ADD l level"),
        ("2BP01", "DROP TYPE mood CASCADE"),
        ("2BP01", "DROP FUNCTION f CASCADE"),
    ]:
        with fails(state):
            session.execute(statement)
    session.execute("DROP INDEX with_f")
    assert_alike(db)

    for worker in db.workers:
        worker.execute("ALTER TABLE t_shards ALTER at TYPE timestamptz")
    alter_both(db, "ALTER at TYPE timestamptz")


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
