"""A role sees what its transaction has written as a role with another user mapping."""

import pytest
from mirror import Mirror
from pairs import fails

from harness import by_hash

TABLES = """CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t SELECT i, i % 7 FROM generate_series(1, 300) i;
    CREATE TABLE u AS TABLE t;
    CREATE TABLE kind AS SELECT DISTINCT v, 0 AS n FROM t;
    ALTER TABLE kind ADD PRIMARY KEY (v);
    CREATE VIEW shown AS TABLE t;
    CREATE TABLE region AS SELECT generate_series(0, 6) AS r;
    ALTER TABLE region ADD PRIMARY KEY (r);
    CREATE TABLE head (id int PRIMARY KEY, code int, UNIQUE (id, code),
        r int REFERENCES region ON DELETE CASCADE ON UPDATE SET NULL);
    CREATE TABLE line (id int, code int, FOREIGN KEY (id, code)
        REFERENCES head (id, code) ON DELETE CASCADE ON UPDATE CASCADE);
    INSERT INTO head SELECT id, v, v FROM t; INSERT INTO line TABLE t;
    CREATE VIEW heads AS TABLE head; CREATE VIEW lines AS TABLE line;
    CREATE VIEW report AS SELECT count(*), sum(t.v + n) FROM t
        JOIN u ON u.id = t.v JOIN kind ON kind.v = u.v;
    CREATE FUNCTION as_owner(statement text) RETURNS void SECURITY DEFINER
        LANGUAGE plpgsql AS 'BEGIN EXECUTE statement; END'"""
NEW_ROWS = "INSERT INTO t SELECT generate_series(901, 960), 1"
WRITES = [
    "INSERT INTO t VALUES (901, 1)",
    NEW_ROWS,
    "UPDATE t SET v = 2 WHERE id < 99",
    "DELETE FROM t USING u WHERE t.id = u.v",
    "UPDATE kind SET n = 1",
]
READS = [
    "TABLE shown",
    "TABLE t",
    "EXECUTE report",
    "SELECT id, xmin IS NULL FROM shown_with_xmin WHERE v = 1 FOR UPDATE SKIP LOCKED",
    "SELECT count(*), sum(n) FROM u JOIN kind USING (v) JOIN t USING (id)",
]


@pytest.fixture(scope="module")
def tables(make_module_database):
    pair = Mirror.of(make_module_database, TABLES)
    role = f"{pair.db.name}_clerk"
    pair.session.execute(f"CREATE ROLE {role}")
    for server in "w1", "w2", "w3":
        pair.session.execute(
            f"""CREATE USER MAPPING FOR {role} SERVER {server}
            OPTIONS (user 'postgres', password_required 'false')"""
        )
    pair.call("distribute_table('t', 'id')")
    pair.call("distribute_table('u', 'id')")
    pair.call("replicate_table('kind')")
    pair.call("replicate_table('region')")
    pair.call("distribute_tables('{head, line}', '{id, id}')")
    pair.db.create_sharded("own", "id int, v int", by_hash("id", 3), "TABLE t")
    pair.plain.execute("CREATE TABLE own AS TABLE t")
    pair.run(
        "CREATE VIEW owned AS TABLE own",
        f"GRANT ALL ON own, owned TO {role}",
        "CREATE VIEW shown_with_xmin AS SELECT *, xmin FROM t",
        f"GRANT ALL ON t, u, kind, shown, shown_with_xmin, report TO {role}",
        f"GRANT ALL ON region, head, line, heads, lines TO {role}",
        f"SET ROLE {role}; SET plan_cache_mode = force_generic_plan",
    )
    pair.session.execute("SET join_opt.strategy = shuffle")
    pair.run("PREPARE report AS TABLE report")
    yield pair
    pair.run(f"RESET ROLE; DROP OWNED BY {role}")


@pytest.fixture
def pair(tables):
    assert tables.strategies("EXECUTE report")
    tables.run("BEGIN")
    yield tables
    tables.run("ROLLBACK; DEALLOCATE ALL; PREPARE report AS TABLE report")


@pytest.mark.parametrize("form", ["{}", "SELECT as_owner('{}')"])
@pytest.mark.parametrize("write", WRITES)
def test_either_role_reads_the_others_rows(pair, write, form):
    pair.run(form.format(write), *READS)


@pytest.mark.parametrize("form", ["{}", "SELECT as_owner('{}')"])
@pytest.mark.parametrize(
    "write",
    [
        "DELETE FROM head WHERE id < 99",
        "DELETE FROM head WHERE id + 0 * random() < 99",
        "DELETE FROM head USING u WHERE head.code = u.id",
        "UPDATE head SET code = 9 WHERE id < 99",
        "INSERT INTO head VALUES (5) ON CONFLICT (id) DO UPDATE SET code = 9",
        "MERGE INTO head USING u ON head.code = u.id WHEN MATCHED THEN DELETE",
        "DELETE FROM region WHERE r = 1",
        "UPDATE region SET r = 9 WHERE r = 1",
    ],
)
def test_either_role_reads_what_the_others_foreign_keys_did(pair, write, form):
    pair.run(form.format(write))
    pair.run("TABLE line", "TABLE lines", "TABLE head", "TABLE heads")
    pair.run("SELECT count(*), count(r) FROM lines JOIN heads USING (code)")


@pytest.mark.parametrize("form", ["{}", "SELECT as_owner('{}')"])
def test_so_it_does_in_shards_that_were_made_by_hand(pair, form):
    join = "SELECT count(*), sum(u.id) FROM owned JOIN u USING (v)"
    assert pair.strategies(join)
    pair.run(form.format("UPDATE own SET v = 2 WHERE id < 99"))
    pair.run("TABLE own", "TABLE owned", join)


def test_unless_the_roles_are_different_users_there(make_database):
    db = make_database(connect_workers=True)
    role = f"{db.name}_guest"
    db.create_foreign("lone", "id int", "SELECT 1")
    db.everywhere(f"CREATE ROLE {role} LOGIN PASSWORD 'p' IN ROLE pg_read_all_data")
    for server in "w1", "w2", "w3":
        db.coordinator.execute(
            f"""CREATE USER MAPPING FOR {role} SERVER {server}
            OPTIONS (user '{role}', password 'p')"""
        )
    read = f"SET LOCAL ROLE {role}; TABLE lone"
    assert db.coordinator.execute(read) == [(1,)]
    with fails("0A000", "has written to it as another"):
        db.coordinator.execute(f"INSERT INTO lone VALUES (2); {read}")


def test_an_insert_sets_off_no_action(pair):
    pair.run("INSERT INTO head VALUES (901, 1, 1)")
    pair.run("SELECT as_owner('INSERT INTO line TABLE u')", "TABLE line")


def test_a_write_by_postgres_fdw_finds_them_too(pair):
    pair.run(
        NEW_ROWS,
        "SELECT as_owner('UPDATE t SET v = 5 WHERE id > 950')",
        "UPDATE shown SET v = 4 + 0 * random() WHERE id = 901",
        "DELETE FROM shown WHERE id = 903 RETURNING v",
        *READS,
    )


def test_a_generic_plan_that_is_made_again_raises_no_new_error(pair):
    pair.run(
        """PREPARE guarded (int) AS SELECT count(*) FROM t JOIN u USING (v)
        WHERE CASE WHEN t.id > 0 THEN true ELSE 1 / $1 > u.id END
            AND (u.id > 0 OR EXISTS (SELECT FROM t WHERE id = 1 / $1))"""
    )
    assert pair.strategies("EXECUTE guarded (0)")
    pair.run("SELECT as_owner('UPDATE u SET v = 1')", "EXECUTE guarded (0)")


def test_another_table_is_joined_on_the_workers_still(pair):
    pair.run("SELECT as_owner('UPDATE u SET v = 1')")
    assert pair.strategies("SELECT count(*) FROM t a JOIN t b ON a.id = b.v")


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE shown SET v = 3 FROM u WHERE shown.v = u.id",
        "INSERT INTO shown VALUES (901, 1) ON CONFLICT (id) DO UPDATE SET v = 2",
        "INSERT INTO shown VALUES (999, 1); TABLE t",
    ],
)
def test_what_no_connection_sees_whole_is_refused(pair, statement):
    pair.run(NEW_ROWS)
    with fails("0A000", "has written to it as another"):
        pair.session.execute(statement)


@pytest.mark.parametrize("command", ["TRUNCATE t", "ALTER TABLE t ADD more int"])
def test_waiting_for_the_other_roles_connection_is_a_deadlock(pair, command):
    pair.run("SET LOCAL statement_timeout = '60s'", "TABLE t")
    with fails("40P01"):
        pair.session.execute(f"SELECT as_owner('{command}')")
