"""A managed table stays whole, and its privileges are the only way to its rows.

The sessions here have not loaded the library, and have join_opt turned off.
"""

import psycopg2
import pytest
from pairs import check, fails
from remedies import faults, mend

DENIED = "42501"
ROWS = 90
TABLE = f"""CREATE TABLE t (id int, v text, secret text,
        size int GENERATED ALWAYS AS (length(v)) STORED);
    INSERT INTO t SELECT generate_series(1, {ROWS}), 'v', 'secret'"""
DISTRIBUTE = "SELECT join_opt.distribute_table('t', 'id', 3)"
COUNT = "SELECT count(*) FROM t"
UNLOADED = {"options": "-c join_opt.enabled=off"}


@pytest.fixture
def db(make_database):
    """Without connect_workers(), no session preloads the library."""
    db = make_database()
    db.coordinator.execute(TABLE)
    return db


def make_role(db, name):
    """On every server, and mapped to itself."""
    role = f"{db.name}_{name}"
    db.everywhere(f"CREATE ROLE {role} LOGIN PASSWORD 'p'")
    for server in "w1", "w2", "w3":
        db.coordinator.execute(
            f"""CREATE USER MAPPING FOR {role} SERVER {server}
            OPTIONS (user '{role}', password 'p')"""
        )
    return role


def log_in(db, role, server=None):
    return db.connect(server, user=role, password="p", **UNLOADED)


def run_unloaded(db, statement):
    with db.connect(**UNLOADED) as session:
        session.execute(statement)


def assert_shards_closed(session):
    for statement in (
        "TABLE t_shard_0",
        "SELECT id FROM t_shard_1",
        "DELETE FROM t_shard_2",
    ):
        with fails(DENIED, "foreign table t_shard"):
            session.execute(statement)


def test_no_command_takes_a_shard_away(db):
    owner = f"{db.name}_owner"
    db.coordinator.execute(
        f"""{DISTRIBUTE}; CREATE ROLE {owner}; ALTER SERVER w2 OWNER TO {owner};
        CREATE SCHEMA s; ALTER FOREIGN TABLE t_shard_0 SET SCHEMA s"""
    )
    for statement, state in {
        "DROP SERVER w3 CASCADE": "2BP01",
        "SET session_replication_role = replica; DROP SERVER w3 CASCADE": "2BP01",
        "SET check_function_bodies = off; DROP FOREIGN TABLE t_shard_1": "2BP01",
        f"DROP OWNED BY {owner} CASCADE": "2BP01",
        "DROP SCHEMA s CASCADE": "2BP01",
        "DROP EXTENSION postgres_fdw CASCADE": "2BP01",
        "ALTER TABLE t DETACH PARTITION t_shard_1": "0A000",
        "ALTER TABLE t DETACH PARTITION t_shard_1 CONCURRENTLY": "0A000",
        "ALTER FOREIGN TABLE t_shard_1 OPTIONS (SET table_name 'other')": "0A000",
        "ALTER TABLE t_shard_1 OPTIONS (DROP schema_name)": "0A000",
    }.items():
        with fails(state):
            run_unloaded(db, statement)
    run_unloaded(db, "ALTER FOREIGN TABLE t_shard_1 OPTIONS (fetch_size '5')")
    assert db.coordinator.value(COUNT) == ROWS

    # The table as a whole may go, and so may the extension.
    run_unloaded(db, "BEGIN; DROP TABLE t; DROP SERVER w3 CASCADE; ROLLBACK")
    run_unloaded(db, "BEGIN; DROP SCHEMA public, s CASCADE; ROLLBACK")
    run_unloaded(db, "DROP EXTENSION join_opt")
    assert db.coordinator.value(COUNT) == ROWS


def test_shard_that_a_restore_left_out(db):
    db.coordinator.execute(DISTRIBUTE)
    run_unloaded(
        db,
        """SET check_function_bodies = off; SET row_security = off;
        SET search_path = ''; DROP FOREIGN TABLE public.t_shard_1""",
    )
    details = [detail for _, name, detail, _ in faults(db) if name == "shards"]
    assert details == ["public.t has no shard for modulus 3, remainder 1"]
    assert db.coordinator.execute("SELECT * FROM join_opt.drop_leftovers()") == []
    with fails("55000", "has no shard for"):
        db.coordinator.execute("SELECT join_opt.redistribute_table('t', 'v')")


def test_revoke_policy_and_new_owner_take_effect(db):
    owner, heir, clerk = (make_role(db, name) for name in ("owner", "heir", "clerk"))
    db.coordinator.execute(
        f"""ALTER TABLE t OWNER TO {owner}; GRANT SELECT, DELETE ON t TO {clerk};
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {clerk}; {DISTRIBUTE}"""
    )
    db.everywhere(f"GRANT {heir} TO {owner}; GRANT CREATE ON SCHEMA public TO {heir}")
    as_owner, as_clerk = log_in(db, owner), log_in(db, clerk)
    assert as_clerk.value(COUNT) == ROWS
    assert_shards_closed(as_clerk)
    with db.connect(user=clerk, password="p") as loaded:
        loaded.execute("SELECT FROM join_opt.table_statistics")
        check(loaded, "SELECT count(*) FROM t a JOIN t b USING (id)")

    for grant in (
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {clerk}",
        "GRANT SELECT (id) ON t_shard_1 TO PUBLIC",
        f"CREATE SCHEMA s GRANT SELECT ON public.t_shard_0 TO {clerk}",
        f"ALTER FOREIGN TABLE t_shard_0 OWNER TO {clerk}",
    ):
        run_unloaded(db, grant)
        assert_shards_closed(as_clerk)
    as_owner.execute(f"GRANT SELECT ON t_shard_0 TO {clerk} WITH GRANT OPTION")
    assert_shards_closed(as_clerk)

    as_owner.execute(
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id < 3)"
    )
    assert as_clerk.value(COUNT) == 2
    as_owner.execute(f"REVOKE ALL ON t FROM {clerk}; ALTER TABLE t OWNER TO {heir}")
    db.everywhere(f"REVOKE {heir} FROM {owner}")
    for session in as_owner, as_clerk:
        assert_shards_closed(session)
        with fails(DENIED):
            session.execute(COUNT)

    # The workers have followed.
    assert [fault for fault in faults(db) if fault[1] == "privileges"] == []
    for role in owner, clerk:
        with fails(DENIED):
            log_in(db, role, db.worker_servers[0]).execute("TABLE t_shard_0")
    as_heir = log_in(db, heir)
    as_heir.execute("SELECT join_opt.analyze('t'); ANALYZE t")
    assert as_heir.value(COUNT) == ROWS


def test_roles_that_write_without_reading_everything(db):
    editor, eraser, late = (make_role(db, n) for n in ("editor", "eraser", "late"))
    db.coordinator.execute(
        f"""GRANT SELECT (id), UPDATE (v) ON t TO {editor};
        GRANT SELECT (id), DELETE ON t TO {eraser}; {DISTRIBUTE};
        GRANT UPDATE ON t TO {late}"""
    )
    as_editor, as_eraser = log_in(db, editor), log_in(db, eraser)
    as_editor.execute("UPDATE t SET v = now()::text")
    as_editor.execute("UPDATE t SET v = 'abc' WHERE id <= 9")
    as_eraser.execute("DELETE FROM t WHERE id > 80 + random()::int * 0")
    sizes = "SELECT count(*), count(*) FILTER (WHERE size = 3), min(size) FROM t"
    assert db.coordinator.execute(sizes) == [(80, 9, 3)]
    for session in as_editor, as_eraser:
        with fails(DENIED):
            session.execute("SELECT secret FROM t")
    with fails(DENIED):
        log_in(db, eraser, db.worker_servers[0]).execute("SELECT secret FROM t_shard_0")

    log_in(db, late).execute("UPDATE t SET secret = 'changed'")
    db.workers[0].execute(f"REVOKE ALL ON t_shard_0 FROM {late}")
    details = {detail for _, name, detail, _ in faults(db) if name == "privileges"}
    assert details == {
        f"the shards of public.t give less than the table does to {late}"
    }
    assert mend(db) == []
    log_in(db, late).execute("UPDATE t SET secret = now()::text")


def test_default_privileges_of_a_worker_give_nothing(db):
    stranger, auditor = make_role(db, "stranger"), make_role(db, "auditor")
    db.workers[0].execute("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC")
    db.coordinator.execute(
        f"GRANT pg_read_all_data, pg_write_all_data TO {auditor}; {DISTRIBUTE}"
    )
    there = log_in(db, stranger, db.worker_servers[0])
    for table in "t_shards", "t_shard_0":
        with fails(DENIED):
            there.execute(f"TABLE {table}")
    as_auditor = log_in(db, auditor)
    assert as_auditor.value(COUNT) == ROWS
    with fails(DENIED, "must be superuser"):
        as_auditor.execute("DELETE FROM join_opt.managed_tables")


def test_the_catalog_is_enough_to_make_the_shards_again(db):
    reader = make_role(db, "reader")
    session = db.coordinator
    session.execute(
        f"""ALTER TABLE t ADD PRIMARY KEY (id), ADD day date CHECK (day > '2001-02-03');
        GRANT SELECT (v) ON t TO {reader}; {DISTRIBUTE}"""
    )
    shard = "SELECT join_opt._definition('t_shard_1')"
    before = db.workers[1].value(shard)

    session.set({"datestyle": "SQL, DMY"})
    db.workers[1].execute(
        session.value(
            """SELECT join_opt._dropping(remote_table)
                || join_opt._creating_shards(relation, relation, 'w2', remote_table,
                    '{"CREATE TABLE ", ""}')
                || join_opt._marking(remote_table,
                    join_opt._owner_mark() || 'id ' || id)
                || join_opt._finishing(relation, relation, 'w2', remote_table,
                    (SELECT jsonb_agg(i) FROM join_opt.managed_indexes i))
            FROM join_opt.managed_tables"""
        )
    )
    assert db.workers[1].value("SELECT count(*) FROM t_shard_1") == 0
    assert db.workers[1].value(shard) == before
    assert not session.execute(
        """SELECT * FROM join_opt.check_cluster()
        WHERE NOT ok AND check_name IN ('shards', 'columns', 'keys', 'privileges')"""
    )


def test_an_error_quotes_no_value_that_the_role_may_not_read(db):
    clerk = make_role(db, "clerk")
    db.coordinator.execute(
        f"""ALTER TABLE t ADD PRIMARY KEY (id), ADD CHECK (v <> 'bad');
        CREATE TABLE twins (id int, secret text, n int,
            UNIQUE (id, secret, n) INITIALLY DEFERRED);
        INSERT INTO twins SELECT 1, 'secret', generate_series(1, 2);
        CREATE VIEW shown AS SELECT id, v FROM t; GRANT ALL ON shown TO {clerk};
        GRANT SELECT (id, v), UPDATE (v), INSERT (id) ON t TO {clerk};
        GRANT UPDATE (n) ON twins TO {clerk}; {DISTRIBUTE};
        SELECT join_opt.distribute_table('twins', 'id')"""
    )

    def details(session, *statements):
        for statement in statements:
            with pytest.raises(psycopg2.IntegrityError) as caught:
                session.execute(statement)
            yield "secret" in caught.value.diag.message_detail

    writes = [
        "UPDATE t SET v = 'bad' WHERE id = 1",
        "UPDATE shown SET v = 'bad'",
        "UPDATE t SET v = 'bad' FROM generate_series(1, 50) n WHERE id = n",
        "INSERT INTO t (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET v = 'bad'",
        "SET LOCAL join_opt.enabled = off; UPDATE t SET v = 'bad'",
        "UPDATE twins SET n = 0",
    ]
    with db.connect(user=clerk, password="p") as session:
        session.execute("SELECT FROM shown")
        assert not any(details(session, *writes))
        db.coordinator.execute(f"GRANT SELECT ON t, twins TO {clerk}")
        assert all(details(session, *writes))
        db.coordinator.execute(
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (true)"
        )
        assert not any(details(session, *writes[:3]))


def test_a_role_that_needs_no_grants_does_not_get_round_a_policy(db):
    clerk = make_role(db, "clerk")
    db.everywhere(f"GRANT pg_read_all_data, pg_write_all_data TO {clerk}")
    db.coordinator.execute(DISTRIBUTE)
    assert log_in(db, clerk).value("SELECT count(*) > 0 FROM t_shard_0")
    db.coordinator.execute(
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id < 3)"
    )
    session = log_in(db, clerk)
    assert_shards_closed(session)
    assert session.value(COUNT) == 2
    with fails(DENIED, "row security"):
        session.execute("INSERT INTO t_shard_0 VALUES (99)")
