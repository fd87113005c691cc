"""Tables go in with all that depends on them, and come out again."""

import pytest
from mirror import Mirror
from pairs import fails
from remedies import faults
from test_managed_tables import log_in, make_role

SHOP = """
    CREATE EXTENSION citext; CREATE SCHEMA kinds;
    CREATE TYPE kinds.mood AS ENUM ('sad', 'glad');
    CREATE FUNCTION is_small(int) RETURNS boolean IMMUTABLE RETURN $1 < 1000;
    CREATE DOMAIN small AS int NOT NULL CHECK (is_small(VALUE));
    CREATE TYPE span AS RANGE (subtype = time);
    CREATE TYPE parcel AS (moods kinds.mood[], open span);
    CREATE TABLE t (gone int, id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        mood kinds.mood, n small DEFAULT 1, p parcel, mail citext, note text);
    ALTER TABLE t DROP gone;
    INSERT INTO t (mood, n, p, mail, note)
        SELECT 'sad', i, ('{glad}', '[01:00,02:00)')::parcel, 'A' || i,
            CASE WHEN i = 7 THEN (SELECT string_agg(md5(j::text), '')
                FROM generate_series(1, 900) j) END
        FROM generate_series(1, 90) i;
    ALTER TABLE t ADD later int DEFAULT 5, ADD CHECK (n < 50) NOT VALID;
    CREATE INDEX ON t (lower(note)) WHERE n > 80; CLUSTER t USING t_pkey;
    CREATE VIEW grouped AS SELECT id, mood, count(*) FROM t GROUP BY id;
    CREATE VIEW above AS SELECT * FROM grouped WHERE id < 5;
    CREATE MATERIALIZED VIEW kept AS SELECT sum(n) FROM t;
    CREATE FUNCTION firsts() RETURNS SETOF t
        BEGIN ATOMIC TABLE t ORDER BY id LIMIT 2; END;
    CREATE FUNCTION twice(t) RETURNS int RETURN $1.n * 2;
    CREATE TABLE log (event text, id int);
    CREATE FUNCTION logs() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO log VALUES (TG_WHEN || TG_OP, NEW.id); NEW.later = 6; RETURN NEW;
    END $$;
    CREATE TRIGGER b BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION logs();
    CREATE TRIGGER a AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION logs();
    CREATE RULE r AS ON DELETE TO t DO ALSO INSERT INTO log VALUES ('rule', OLD.id)"""
READERS = ("t", "above", "kept", "firsts()", "(SELECT twice(t) FROM t)", "log")

MONTHS = """
    CREATE TABLE e (id int, day date, v int, PRIMARY KEY (id, day))
        PARTITION BY RANGE (day);
    CREATE TABLE jan PARTITION OF e FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
    CREATE TABLE feb (v int, day date NOT NULL, id int NOT NULL);
    ALTER TABLE e ATTACH PARTITION feb FOR VALUES FROM ('2024-02-01') TO ('2024-03-01');
    CREATE TABLE rest PARTITION OF e DEFAULT;
    INSERT INTO e
        SELECT i, date '2024-01-01' + i % 59, i FROM generate_series(1, 300) i;
    INSERT INTO e VALUES (1, '2024-06-06', 0);
    CREATE VIEW totals AS SELECT id % 7, sum(v) FROM e GROUP BY 1"""


def month(name, number):
    return f"""CREATE TABLE {name} PARTITION OF e
        FOR VALUES FROM ('2024-{number}-01') TO ('2024-{number + 1}-01')"""


def use_shop(shop):
    shop.run(
        "INSERT INTO t (mood) VALUES ('glad')",
        "UPDATE t SET mail = 'x' WHERE mail = 'a3'",
        "DELETE FROM t WHERE id = (SELECT max(id) - 3 FROM t)",
        "REFRESH MATERIALIZED VIEW kept",
        "SELECT count(*) FROM t WHERE n > 60",
    )
    shop.fail("23514", "UPDATE t SET n = 60", "INSERT INTO t (n) VALUES (1000)")
    shop.fail("23505", "INSERT INTO t (id) OVERRIDING SYSTEM VALUE VALUES (1)")
    shop.assert_alike(*READERS)


def test_all_that_depends_on_a_table_stays(make_database):
    shop = Mirror.of(make_database, SHOP)
    assert shop.call("check_table('t', 'id')") == []
    assert shop.db.workers[0].value("SELECT to_regtype('small')") is None
    assert shop.call("distribute_table('t', 'id')") == [(90,)]
    use_shop(shop)
    assert shop.strategies("SELECT a.n FROM t a JOIN t b USING (id)") == ["Colocated"]

    shop.call("redistribute_table('t', 'id', 4)")
    use_shop(shop)
    assert shop.call("undistribute_table('t')") == [(90,)]
    assert len(shop.call("drop_leftovers()")) == 6
    shop.run("VACUUM t", "SET enable_seqscan = off", "SELECT n FROM t WHERE id = 7")
    use_shop(shop)
    shop.run(
        "SELECT relkind, relfrozenxid <> '0' FROM pg_class WHERE relname ~ '^t(_|$)'",
        "SELECT indexdef FROM pg_indexes WHERE tablename = 't'",
        "CREATE TABLE child (id int REFERENCES t)",
    )


def test_policies_stay(make_database):
    db = make_database(connect_workers=True)
    clerk = make_role(db, "clerk")
    db.coordinator.execute(
        f"""CREATE TABLE t AS SELECT generate_series(1, 90) id;
        GRANT ALL ON t TO {clerk};
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id < 4);
        SELECT join_opt.distribute_table('t', 'id')"""
    )
    assert log_in(db, clerk).value("SELECT count(*) FROM t") == 3


def test_check_table_lists_every_obstacle_with_its_statement(make_database):
    db = make_database(connect_workers=True)
    session = db.coordinator
    session.execute(
        """CREATE TABLE c (id int PRIMARY KEY); CREATE TABLE d (id int UNIQUE);
        CREATE TABLE t (id int PRIMARY KEY, k int NOT NULL, c int REFERENCES c ON DELETE
            SET NULL, d int REFERENCES d (id), "a)" text, CHECK (k > 0) NO INHERIT);
        CREATE UNIQUE INDEX ON t (lower("a)" || ')') DESC) WHERE k > 1;
        CREATE TABLE below (t int REFERENCES t); CREATE PUBLICATION p FOR TABLE t;
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
        CREATE CONSTRAINT TRIGGER late AFTER INSERT ON t
            FOR EACH ROW EXECUTE FUNCTION f();
        CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION f()"""
    )
    obstacles = session.execute("SELECT * FROM join_opt.check_table('t', 'k')")
    assert len(obstacles) == 9
    with fails("0A000", "and 8 more") as caught:
        session.execute("SELECT join_opt.distribute_table('t', 'k')")
    assert caught.value.diag.context is None
    for obstacle, remedy in obstacles:
        assert obstacle in caught.value.diag.message_detail
        session.execute(remedy)
    assert session.execute("SELECT * FROM join_opt.check_table('t', 'k')") == []
    session.execute("SELECT join_opt.distribute_table('t', 'k')")
    assert faults(db) == []


def test_check_table_takes_in_the_tables_that_keys_tie_to_it(make_database):
    shop = Mirror.of(
        make_database,
        """CREATE TABLE item (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY);
        CREATE TABLE line (t int REFERENCES t, item int REFERENCES item);
        CREATE TABLE note (t int UNIQUE REFERENCES t);
        CREATE TABLE reply (t int REFERENCES note (t));
        CREATE TABLE paid (id int PRIMARY KEY, t int REFERENCES t)""",
    )
    remedies = [remedy for _, remedy in shop.call("check_table('t', 'id')")]
    group = "public.t,public.line,public.note,public.reply"
    assert remedies == [
        "SELECT join_opt.replicate_table('public.item');",
        "ALTER TABLE public.paid DROP CONSTRAINT paid_t_fkey; -- or shard both: SELECT"
        f" join_opt.distribute_tables('{{{group},public.paid}}', '{{id,t,t,t,t}}');",
        f"SELECT join_opt.distribute_tables('{{{group}}}', '{{id,t,t,t}}');"
        " -- this shards them together",
    ]

    # The other way keeps the foreign key, at the price of a wider primary key.
    shop.session.execute(remedies[0])
    together = remedies[1].partition("both: ")[2]
    with fails("0A000", "paid_pkey does not include") as caught:
        shop.session.execute(together)
    shop.session.execute(caught.value.diag.message_hint.removeprefix("Run: "))
    shop.session.execute(together)
    shop.fail("23503", "INSERT INTO paid VALUES (1, 1)", "INSERT INTO reply VALUES (1)")
    shop.assert_alike("t")


@pytest.fixture
def months(make_database):
    months = Mirror.of(make_database, MONTHS)
    assert months.call("distribute_table('e', 'id', 3)") == [(301,)]
    return months


def test_months_come_and_go(months):
    months.fail("23514", month("jun", 6), "UPDATE jan SET day = '2024-02-02'")
    months.fail(
        "23514", "INSERT INTO jan SELECT i, '2025-01-01' FROM generate_series(1, 20) i"
    )
    months.run(
        f"BEGIN; {month('mar', 3)}; INSERT INTO e VALUES (1, '2024-03-03'); ROLLBACK",
        month("mar", 3),
        "INSERT INTO e SELECT id, day + 60, v FROM e WHERE day < '2024-02-01'",
        "UPDATE e SET day = day + 30 WHERE id = 100",
        "ALTER TABLE e DETACH PARTITION jan",
        "UPDATE jan SET day = '2023-01-01' WHERE id = 1",
        "DROP TABLE feb",
        "INSERT INTO e VALUES (2, '2024-02-02', 2)",
    )
    assert months.session.value("SELECT count(*) FROM join_opt._routes('mar')") == 3
    attach = (
        "ALTER TABLE e ATTACH PARTITION jan FOR VALUES FROM ('{}') TO ('2024-02-01')"
    )
    months.fail("23514", attach.format("2024-01-01"))
    months.run(attach.format("2023-01-01"), "DROP TABLE rest")
    months.run("ALTER TABLE e DETACH PARTITION mar CONCURRENTLY")
    months.assert_alike("e", "jan", "mar", "totals")
    assert months.strategies("SELECT a.v FROM e a JOIN mar b USING (id)") == [
        "Colocated"
    ]


def test_changes_reach_every_month(months):
    months.run(
        "ALTER TABLE e ADD note text DEFAULT 'x', ADD UNIQUE (id, day, v)",
        "ALTER TABLE e RENAME id TO key",
        "ALTER TABLE e ALTER note DROP DEFAULT,"
        " ALTER note TYPE int USING length(note) + v",
        "CREATE UNIQUE INDEX ON e (day, key, note)",
        "ALTER TABLE jan ALTER v SET NOT NULL",
        month("mar", 3) + " PARTITION BY LIST (day)",
        "CREATE TABLE ides PARTITION OF mar FOR VALUES IN ('2024-03-15')",
        "INSERT INTO e VALUES (1, '2024-03-15', 1, 1)",
    )
    months.session.execute("CREATE INDEX CONCURRENTLY ON e (note)")
    months.assert_alike("e", "totals")
    months.call("redistribute_table('e', 'key', 2)")
    months.call("drop_leftovers()")
    months.assert_alike("e", "ides")
    months.call("undistribute_table('e')")
    months.call("drop_leftovers()")
    months.run(
        month("apr", 4),
        "INSERT INTO e VALUES (1, '2024-03-15') ON CONFLICT (key, day) DO NOTHING",
    )
    months.assert_alike("e", "totals")
    assert months.session.value("SELECT count(*) FROM pg_foreign_table") == 0


def test_a_filled_table_is_distributed_before_it_is_attached(months):
    attach = """ALTER TABLE e ATTACH PARTITION may
        FOR VALUES FROM ('2024-05-01') TO ('2024-06-01')"""
    months.run("CREATE TABLE may (LIKE e); INSERT INTO may VALUES (1, '2024-05-05', 1)")
    with fails("0A000", "has rows") as caught:
        months.session.execute(attach)
    months.session.execute(caught.value.diag.message_hint.removeprefix("Run: "))
    months.run(attach)
    months.fail("23505", "INSERT INTO e VALUES (1, '2024-05-05', 2)")
    months.assert_alike("e")


def test_the_owner_adds_a_month(months):
    owner, clerk = (make_role(months.db, name) for name in ("owner", "clerk"))
    months.session.execute(f"GRANT CREATE ON SCHEMA public TO {owner}")
    for table in "e", "jan", "feb", "rest":
        months.session.execute(f"ALTER TABLE {table} OWNER TO {owner}")
    log_in(months.db, owner).execute(
        f"GRANT SELECT, INSERT ON e TO {clerk}; {month('mar', 3)}"
    )
    session = log_in(months.db, clerk)
    session.execute("INSERT INTO e VALUES (1, '2024-03-03')")
    assert session.value("SELECT count(*) FROM e") == 302
    assert faults(months.db) == []


REPLICATE = "SELECT join_opt.replicate_table('s.kind')"
DISTRIBUTE = "SELECT join_opt.distribute_table('s.item', 'id')"


@pytest.mark.parametrize(
    "calls",
    [
        (REPLICATE, DISTRIBUTE),
        (DISTRIBUTE, REPLICATE),
        ("TABLE old", DISTRIBUTE, REPLICATE),
    ],
    ids=["replica first", "shards first", "after a read"],
)
def test_a_migration_in_one_transaction(make_database, calls):
    """Both tables need a schema and a type that the workers lack."""
    pair = Mirror.of(
        make_database,
        """CREATE SCHEMA s; CREATE TYPE s.mood AS ENUM ('sad', 'glad');
        CREATE TABLE s.kind (id int PRIMARY KEY, mood s.mood);
        CREATE TABLE s.item (twice int GENERATED ALWAYS AS (id * 2) STORED,
            id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, kind int, mood s.mood);
        INSERT INTO s.kind VALUES (0, 'sad'), (1, 'glad');
        INSERT INTO s.item (kind, mood) SELECT i % 2, 'sad'
            FROM generate_series(1, 99) i""",
    )
    pair.session.set({"statement_timeout": "60s"})
    pair.session.execute("CREATE TABLE old (id int)")
    pair.call("distribute_table('old', 'id')")
    pair.session.execute(f"BEGIN; {'; '.join(calls)}; ROLLBACK")
    pair.call("drop_leftovers()")
    assert faults(pair.db) == []

    pair.run("BEGIN")
    pair.session.execute("; ".join(calls))
    pair.run(
        "ALTER TABLE s.item ADD n int DEFAULT 3",
        "ALTER TABLE s.item ADD FOREIGN KEY (kind) REFERENCES s.kind",
        "INSERT INTO s.item (kind) VALUES (1)",
        "SELECT count(*) FROM s.item",
        "COMMIT",
    )
    pair.assert_alike("s.item", "s.kind")
