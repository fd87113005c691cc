"""The rarer commands of a table's life are carried out on its shards, or refused."""

import io

import pytest
from mirror import Mirror
from pairs import fails
from remedies import faults, mend
from test_managed_tables import log_in, make_role

SCHEMA = """
    CREATE TABLE t (id int PRIMARY KEY, v text,
        size int GENERATED ALWAYS AS (length(v)) STORED);
    ALTER TABLE t ALTER v SET STORAGE MAIN; CREATE INDEX by_v ON t (v);
    INSERT INTO t SELECT i, 'v' || i FROM generate_series(1, 30) i;
    CREATE VIEW own_rows AS SELECT * FROM ONLY t"""


@pytest.fixture
def pair(make_database):
    pair = Mirror.of(make_database, SCHEMA)
    pair.call("distribute_table('t', 'id', 3)")
    return pair


def copied(session, statement):
    text = io.StringIO()
    session.connection.cursor().copy_expert(statement, text)
    return sorted(text.getvalue().splitlines())


def test_it_does_not_seem_to_have_partitions(pair):
    for statement in "COPY t TO STDOUT", "COPY t (v) TO STDOUT CSV HEADER":
        assert copied(pair.session, statement) == copied(pair.plain, statement)
    pair.run(
        "UPDATE ONLY t SET v = 'x' WHERE id IN (SELECT id + 20 FROM ONLY t)",
        "DELETE FROM ONLY t WHERE id < 4 RETURNING *",
        "ALTER TABLE ONLY t ADD n int DEFAULT 1, ADD CONSTRAINT c CHECK (id > 0)",
        "ALTER TABLE ONLY t ALTER v SET NOT NULL, DROP CONSTRAINT c",
        "ALTER TABLE ONLY t RENAME n TO m",
        "CREATE INDEX ON ONLY t (m)",
    )
    pair.assert_alike("t", "own_rows")
    pair.run("TRUNCATE ONLY t", "TABLE t")

    pair.run("CREATE SCHEMA s; ALTER TABLE t SET SCHEMA s")
    assert pair.session.value("SELECT to_regclass('s.t_shard_0')")
    pair.run("ALTER TABLE s.t SET SCHEMA public; DROP SCHEMA s")
    pair.run("INSERT INTO t VALUES (1, '')")
    pair.assert_alike("t")


def test_storage(pair):
    query = """SELECT relpersistence, reloptions, attstorage, attcompression,
            coalesce(attstattarget, -1)
        FROM pg_class JOIN pg_attribute ON attrelid = oid
        WHERE relname = %s AND attname = 'v' """

    def assert_stored_alike(worker):
        stored = pair.db.workers[worker].execute(query, ["t_shard_0"])
        assert stored == pair.plain.execute(query, ["t"])

    assert_stored_alike(0)
    for actions in (
        "SET (fillfactor = 50, autovacuum_enabled, toast.autovacuum_enabled = off)",
        "SET UNLOGGED, ALTER v SET COMPRESSION pglz, ALTER v SET STATISTICS 7",
        "ALTER v SET STORAGE EXTENDED, RESET (fillfactor)",
        "SET LOGGED",
    ):
        pair.run(f"ALTER TABLE t {actions}")
        assert_stored_alike(0)
    pair.fail("22023", "ALTER TABLE t SET (fillfactor = 'it''s')")
    [(_, _, _, target, _)] = pair.call("remove_worker('w1')")
    assert_stored_alike(int(target[1]) - 1)
    pair.assert_alike("t")

    pair.run("ALTER TABLE t SET UNLOGGED")
    pair.call("redistribute_table('t', 'id', 1, servers => '{w2}')")
    stored = pair.plain.execute(query, ["t"])
    assert pair.db.workers[1].execute(query, ["t_2_shard_0"]) == stored
    pair.call("undistribute_table('t')")
    assert pair.session.execute(query, ["t"]) == stored


UNSTEADY = [
    "at::date > '2020-01-01'",
    "at <= now()",
    "v <> current_user",
    "concat(v, at) <> ''",
    "age(at, '2020-01-01') > '1 mon'",
    "is_listed(v)",
]


def test_a_check_reads_nothing_but_its_row(pair):
    pair.run(
        """CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN label AS text;
        CREATE FUNCTION is_listed(text) RETURNS boolean RETURN $1 IN (SELECT 'a');
        ALTER TABLE t ADD at timestamptz, ADD m mood, ADD l label""",
        """ALTER TABLE t ADD CHECK ((at AT TIME ZONE 'UTC')::date > '2020-01-01'),
            ADD CHECK (concat(id, m, v) <> m::text || id)""",
    )
    for condition in UNSTEADY:
        with fails("0A000", "might accept other rows"):
            pair.session.execute(f"ALTER TABLE t ADD CHECK ({condition})")
    with fails("0A000", "might accept other rows"):
        pair.session.execute("ALTER DOMAIN label ADD CHECK (is_listed(VALUE))")
    pair.assert_alike("t")

    checks = ", ".join(f"CHECK ({condition})" for condition in UNSTEADY)
    pair.session.execute(f"CREATE TABLE u (LIKE t, {checks})")
    obstacles = pair.call("check_table('u', 'id')")
    assert len(obstacles) == len(UNSTEADY)
    for _, remedy in obstacles:
        pair.session.execute(remedy)
    pair.call("distribute_table('u', 'id')")


def test_disabled_triggers_include_the_foreign_keys(make_database):
    pair = Mirror.of(
        make_database,
        """CREATE TABLE kind (id int PRIMARY KEY); INSERT INTO kind VALUES (1);
        CREATE TABLE t (id int, kind int REFERENCES kind ON DELETE CASCADE)""",
    )
    pair.call("replicate_table('kind')")
    pair.call("distribute_table('t', 'id', 3)")
    orphans = "INSERT INTO t SELECT i, i FROM generate_series(1, 20) i"
    pair.run(
        "ALTER TABLE t DISABLE TRIGGER ALL; ALTER TABLE kind DISABLE TRIGGER ALL",
        orphans,
        "DELETE FROM kind",
        "ALTER TABLE t ENABLE TRIGGER ALL; ALTER TABLE kind ENABLE TRIGGER ALL",
    )
    pair.fail("23503", orphans)
    pair.assert_alike("t", "kind")
    sharded = "SELECT table_name::text FROM join_opt.table_statistics"
    assert pair.session.execute(sharded) == [("t",)]

    owner = make_role(pair.db, "owner")
    pair.session.execute(f"ALTER TABLE t OWNER TO {owner}")
    with fails("42501"):
        log_in(pair.db, owner).execute("ALTER TABLE t DISABLE TRIGGER ALL")


def test_reindex(pair):
    def files():
        return pair.db.workers[1].execute(
            """SELECT pg_relation_filenode('t_shard_1_pkey'),
                pg_relation_filenode('t_shard_1_v_idx')"""
        )[0]

    for command, rebuilt in {
        "TABLE t": [True, True],
        "INDEX by_v": [False, True],
        "INDEX CONCURRENTLY t_pkey": [True, False],
        "SCHEMA public": [True, True],
    }.items():
        before = files()
        pair.run(f"REINDEX {command}")
        assert [old != new for old, new in zip(before, files())] == rebuilt, command
    pair.assert_alike("t")


def test_refusals_have_hints(pair):
    for state, statement in [
        ("42P16", "ALTER TABLE t ALTER id TYPE bigint"),
        ("42P16", "ALTER TABLE t DROP id"),
        ("0A000", "CLUSTER t USING by_v"),
        ("0A000", "ALTER TABLE t SET TABLESPACE pg_default"),
        ("0A000", "CREATE PUBLICATION p FOR TABLE t"),
        ("0A000", "ALTER TABLE t_shard_0 ALTER id OPTIONS (column_name 'size')"),
    ]:
        with fails(state) as caught:
            pair.session.execute(statement)
        assert caught.value.diag.message_hint, statement
    pair.assert_alike("t")


def test_an_index_that_a_worker_prints_differently(pair):
    pair.run(
        "CREATE DOMAIN d AS int; ALTER TABLE t ADD n d",
        "CREATE UNIQUE INDEX u ON t (id) WHERE n NOT IN ((1 + 1)::d, (1 + 2)::d)",
    )
    pair.assert_alike("t")
    pair.run("DROP INDEX u")
    pair.assert_alike("t")


@pytest.mark.icu
def test_collations_and_extensions(pair):
    pair.run(
        """CREATE EXTENSION citext; CREATE SCHEMA s;
        CREATE COLLATION plain (locale = 'C'); CREATE COLLATION caseless
            (provider = icu, locale = 'und-u-ks-level2', deterministic = false)""",
        """ALTER TABLE t ADD a text COLLATE caseless DEFAULT 'a', ADD b citext,
            ADD c text COLLATE plain""",
        "ALTER COLLATION caseless RENAME TO blind",
        "ALTER EXTENSION citext SET SCHEMA s",
        "ALTER TABLE t ADD d s.citext, ADD e text COLLATE blind",
        "SELECT count(*) FROM t WHERE a = 'A'",
    )
    pair.assert_alike("t")

    # What join_opt does not make on the workers is an obstacle.
    configuration = "CREATE TEXT SEARCH CONFIGURATION mine (COPY = simple)"
    pair.session.execute(
        f"""{configuration}; CREATE TABLE u (id int, v text);
        CREATE INDEX ON u USING gin (to_tsvector('mine', v))"""
    )
    for worker in pair.db.workers[1:]:
        worker.execute(configuration)
    [(obstacle, _)] = pair.call("check_table('u', 'id')")
    assert obstacle == 'server "w1" lacks text search configuration public.mine'


def test_the_workers_follow_changes_of_roles(pair):
    db, session = pair.db, pair.session
    team, clerk = f"{db.name}_team", f"{db.name}_clerk"
    db.everywhere(f"CREATE ROLE {team}; CREATE ROLE {clerk} LOGIN PASSWORD 'p'")
    session.execute(f"GRANT SELECT ON t TO {team}, {clerk}")
    for server in "w1", "w2", "w3":
        session.execute(
            f"""CREATE USER MAPPING FOR {clerk} SERVER {server}
            OPTIONS (user '{clerk}', password 'p')"""
        )
    assert log_in(db, clerk).value("SELECT count(*) FROM t") == 30

    owner, heir = make_role(db, "owner"), make_role(db, "heir")
    mapping = f"USER MAPPING FOR {clerk} SERVER w1"
    may_read = "SELECT has_table_privilege(%s, 't_shard_0', 'SELECT')"
    for command, role, reads in [
        (f"REVOKE ALL ON t FROM {clerk}", clerk, False),
        (f"GRANT {team} TO {clerk}", clerk, True),
        (f"REVOKE {team} FROM {clerk}", clerk, False),
        (f"GRANT SELECT ON t TO {clerk}", clerk, True),
        (f"ALTER {mapping} OPTIONS (SET user '{team}')", clerk, False),
        (f"ALTER {mapping} OPTIONS (SET user '{clerk}')", clerk, True),
        (f"DROP {mapping}", clerk, False),
        (f"CREATE {mapping} OPTIONS (user '{clerk}', password 'p')", clerk, True),
        (f"DROP OWNED BY {clerk}", clerk, False),
        (f"ALTER TABLE t OWNER TO {owner}", owner, True),
        (f"REASSIGN OWNED BY {owner} TO {heir}", owner, False),
    ]:
        session.execute(command)
        assert db.workers[0].value(may_read, [role]) == reads, command
    log_in(db, heir).execute("ALTER TABLE t ADD n int")
    assert faults(db) == []


def test_a_replica_keeps_the_order_of_its_columns(make_database):
    pair = Mirror.of(make_database, "CREATE TABLE r (id int PRIMARY KEY)")
    pair.call("replicate_table('r')")
    pair.run(
        "ALTER TABLE r ADD twice int GENERATED ALWAYS AS (id * 2) STORED, ADD n int",
        "ALTER TABLE r ADD m int",
        "INSERT INTO r (id, n, m) VALUES (1, 7, 8)",
    )
    assert pair.db.workers[0].execute("SELECT twice, n FROM r_replicas") == [(2, 7)]
    pair.assert_alike("r")

    pair.db.workers[0].execute("ALTER TABLE r_replicas DROP n, ADD n int")
    assert "another order" in str(faults(pair.db))
    assert mend(pair.db) == []


def test_a_column_is_changed_and_dropped_at_once(pair):
    pair.run("ALTER TABLE t ADD n int", "ALTER TABLE t ALTER n DROP DEFAULT, DROP n")
    pair.assert_alike("t")
