"""add_worker(), distribute_table() and redistribute_table(): what they build."""

import pytest
from pairs import assert_direct, check, fails, shuffling

from harness import by_hash, explain, find_all
from harness.server import HOST, free_port

ORDERS = """CREATE TABLE orders (id bigint PRIMARY KEY, k int, t text);
    INSERT INTO orders SELECT i, i * 7 % 9000, md5(i::text) || md5((-i)::text)
    FROM generate_series(1, 9000) i"""
SELF_JOIN = "SELECT count(*), max(a.t || b.t) FROM orders a JOIN orders b USING (k)"
TABLES = """SELECT relname FROM pg_class WHERE relkind IN ('r', 'p', 'f')
    AND relnamespace = 'public'::regnamespace ORDER BY 1"""


def distribute(db, arguments="'orders', 'id'", function="distribute_table"):
    return db.coordinator.value(f"SELECT join_opt.{function}({arguments})")


def rows_of(db, table="orders"):
    return db.coordinator.execute(f"SELECT (t.*)::text FROM {table} t ORDER BY 1")


def tables(session):
    return [name for name, in session.execute(TABLES)]


def on_workers(db, query):
    return sorted(row for session in db.workers for row in session.execute(query))


def strategies(db, query):
    return find_all(check(db.coordinator, query), "Join Strategy")


@pytest.fixture
def orders(db):
    db.coordinator.execute(ORDERS)
    return db


@pytest.fixture
def bare(make_database):
    """Only the coordinator has the extension, and it has no server."""
    db = make_database(extension=False)
    db.coordinator.execute("DROP EXTENSION postgres_fdw CASCADE")
    db.coordinator.execute("CREATE EXTENSION join_opt")
    return db


def add(db, name, string):
    return db.coordinator.value("SELECT join_opt.add_worker(%s, %s)", [name, string])


def test_add_worker(bare):
    first, second, _ = bare.worker_servers
    uri = f" postgresql://postgres:s3cret@{HOST}:{second.port}/{bare.name} "
    for _ in range(2):
        assert add(bare, "w1", f"host = {HOST}  port='{first.port}'") == "connected"
        assert add(bare, 'W "2"; --', uri) == "connected"
    options = bare.coordinator.execute(
        """SELECT srvoptions, umoptions FROM pg_foreign_server
        JOIN pg_user_mappings USING (srvname) WHERE srvname LIKE 'W%'"""
    )
    [(of_server, of_mapping)] = options
    assert {"async_capable=true", f"dbname={bare.name}"} < set(of_server)
    assert of_mapping == ["user=postgres", "password=s3cret"]

    bare.coordinator.execute(ORDERS)
    assert distribute(bare) == 9000
    assert_direct(shuffling(bare.connect()), SELF_JOIN)


def test_add_worker_refuses(bare):
    good = f"host={HOST} port={bare.worker_servers[0].port}"
    add(bare, "w1", good)
    for name, string, state in (
        ("w1", good + " sslmode=disable", "42710"),
        ("w2", f"host={HOST} port={free_port()}", "08001"),
        ("w2", good + " dbname=nowhere", "08001"),
        ("w2", "password=open sesame", "22023"),
        ("w2", " ", "22023"),
        (" ", good, "42602"),
        ("w" * 64, good, "42602"),
        (None, good, "22004"),
    ):
        with fails(state) as caught:
            add(bare, name, string)
        assert "sesame" not in caught.value.pgerror
    assert bare.coordinator.execute("SELECT name FROM join_opt._servers()") == [("w1",)]


def test_managed_worker(bare):
    """Its user is no superuser, so it stays without the extension."""
    role = f"{bare.name}_admin"
    for n in range(2):
        bare.workers[n].execute(
            f"""CREATE ROLE {role} LOGIN PASSWORD 'p';
            ALTER DATABASE {bare.name} OWNER TO {role}"""
        )
        string = (
            f"host={HOST} port={bare.worker_servers[n].port} user={role} password=p"
        )
        assert "plain worker" in add(bare, f"w{n}", string)
    bare.coordinator.execute(ORDERS)
    distribute(bare)
    query = "SELECT count(*) FROM orders a JOIN orders b USING (id)"
    assert find_all(check(bare.connect(), query), "Join Strategy") == ["Colocated"]
    state = "SELECT rows, statistics FROM join_opt.table_statistics"
    assert bare.coordinator.execute(state) == [(9000, "fresh")]

    bare.coordinator.execute(
        "SELECT join_opt.disconnect_workers(); CREATE TABLE t (i int)"
    )
    with fails("55000", "there is no worker"):
        distribute(bare, "'t', 'i'")


def test_rows_and_statistics(orders):
    before = rows_of(orders)
    orders.coordinator.take_notices()
    assert distribute(orders, "'ORDERS', ' ID '") == 9000
    said = "".join(orders.coordinator.take_notices())
    assert "copied 9000 rows" in said and "WARNING" not in said
    assert rows_of(orders) == before
    assert tables(orders.workers[1]) == [
        f"orders_shard{n}" for n in ("_1", "_4", "_7", "s")
    ]
    assert (
        orders.coordinator.execute(
            """SELECT reltuples, n_distinct FROM pg_class, pg_stats
        WHERE (relname, tablename, attname) = ('orders', 'orders', 'id')"""
        )
        == [(9000, -1)]
    )
    assert "from statistics" in str(
        find_all(check(orders.coordinator, SELF_JOIN), "Reason")
    )

    assert distribute(orders) == 0
    with fails("42809", "already sharded"):
        distribute(orders, "'orders', 'id', 5")
    orders.everywhere("DROP EXTENSION join_opt")
    assert rows_of(orders) == before


@pytest.mark.parametrize("extra", ["int", "mood", "regclass"])
@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_values_survive(db, extra, encoding):
    """In binary and as text, streamed and through files, in any session's styles."""
    db.everywhere("CREATE TYPE mood AS ENUM ('1', 'pg_class')")
    db.coordinator.execute(
        rf"""CREATE TABLE t (gone int, k text, f float8, d date, i interval, j jsonb,
            a text[], b bytea, x {extra});
        ALTER TABLE t DROP gone;
        INSERT INTO t SELECT nullif(n, 5) || E'é\t\\.\n\r\\N', n / 7.0,
            date '2020-01-02' + n,
            '-1 day -2 hours', '{{"é": 1}}', '{{NULL,"NULL",é}}', '\x00ff5c',
            '{"1" if extra == "int" else "pg_class"}' FROM generate_series(1, 5000) n;
        INSERT INTO t (k, b) VALUES ('\.', repeat('wide', 100000)::bytea), ('', NULL)"""
    )
    before = rows_of(db, "t")
    session = db.connect(client_encoding=encoding)
    session.set(
        {
            "datestyle": "SQL, DMY",
            "intervalstyle": "sql_standard",
            "extra_float_digits": -9,
        }
    )
    session.execute("SELECT join_opt.distribute_table('t', 'k', shard_count => 8)")
    assert rows_of(db, "t") == before


def test_empty_vectors(db):
    db.coordinator.execute(
        """CREATE TABLE t AS SELECT 1 AS id, ''::int2vector AS v;
        CREATE TABLE u AS SELECT 1 AS id, ARRAY[''::oidvector] AS v"""
    )
    for table in "tu":
        before = rows_of(db, table)
        distribute(db, f"'{table}', 'id'")
        assert rows_of(db, table) == before


def test_odd_names(db):
    table = '"A.b%s"."x\'; DROP TABLE y; -- USING %I ' + "é" * 14 + '"'
    db.coordinator.execute(
        f"""CREATE SCHEMA "A.b%s";
        CREATE TABLE {table} ("K%"" y" serial PRIMARY KEY,
            "select" int CHECK ("select" > 0));
        CREATE INDEX ON {table} ("select");
        GRANT SELECT ("K%"" y") ON {table} TO CURRENT_USER;
        INSERT INTO {table} ("select") VALUES (1), (2), (3)"""
    )
    before = rows_of(db, table)
    for typed in 'K%" y', '"K%"" y"':
        db.coordinator.execute(
            "SELECT join_opt.distribute_table(%s, %s)", [table, typed]
        )
    assert rows_of(db, table) == before
    assert db.coordinator.value("SELECT every(ok) FROM join_opt.check_cluster(true)")


def test_definition_is_carried_over(db):
    session = db.coordinator
    session.execute(
        """CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY (START 100) PRIMARY KEY,
            n serial, v int NOT NULL DEFAULT 7 CONSTRAINT positive CHECK (v > 0),
            twice int GENERATED ALWAYS AS (v * 2) STORED, s text COLLATE "C",
            UNIQUE (v, id) DEFERRABLE) WITH (fillfactor = 70);
        CREATE INDEX ON t (lower(s) DESC) INCLUDE (v) WHERE v > 1;
        CREATE STATISTICS both_of ON v, n FROM t;
        COMMENT ON TABLE t IS 'of t'; COMMENT ON COLUMN t.v IS 'of v';
        INSERT INTO t (v) SELECT generate_series(1, 50);
        ALTER TABLE t ADD CONSTRAINT small CHECK (v < 20) NOT VALID"""
    )
    distribute(db, "'t', 'id'")
    added = session.execute("INSERT INTO t DEFAULT VALUES RETURNING id, n, v, twice")
    assert added == [(150, 51, 7, 14)]
    assert session.value("SELECT count(*) FROM t WHERE v >= 20") == 31
    for values, state in (
        ("1, 0", "23514"),
        ("1, 30", "23514"),
        ("100, 1", "23505"),
        ("1, NULL", "23502"),
    ):
        with fails(state):
            session.execute(
                f"INSERT INTO t (id, v) OVERRIDING SYSTEM VALUE VALUES ({values})"
            )

    indexes = (
        "SELECT split_part(indexdef, 'USING ', 2) FROM pg_indexes WHERE tablename ="
        " 't_shard_2'"
    )
    assert on_workers(db, indexes) == [
        ("btree (id)",),
        ("btree (lower(s) DESC) INCLUDE (v) WHERE (v > 1)",),
        ("btree (v, id)",),
    ]
    options = "SELECT reloptions FROM pg_class WHERE relname = 't_shard_0'"
    assert on_workers(db, options) == [(["fillfactor=70"],)]
    assert (
        session.execute(
            """SELECT obj_description('t'::regclass), col_description('t'::regclass, 3),
            pg_get_serial_sequence('t', 'id'), pg_get_serial_sequence('t', 'n'), stxname
        FROM pg_statistic_ext WHERE stxrelid = 't'::regclass"""
        )
        == [("of t", "of v", "public.t_id_seq", "public.t_n_seq", "both_of")]
    )


def test_shards_enforce_their_bounds(orders):
    distribute(orders)
    before = rows_of(orders)
    orders.coordinator.set({"join_opt.enabled": "off"})
    with fails("23514", "partition constraint"):
        orders.coordinator.execute("UPDATE orders SET id = id + 100000")
    assert rows_of(orders) == before


def test_grants(orders):
    owner, reader, stranger = (
        f"{orders.name}_{n}" for n in ("owner", "reader", "stranger")
    )
    for role in owner, reader, stranger:
        orders.everywhere(f"CREATE ROLE {role} LOGIN PASSWORD 'p'")
    orders.coordinator.execute(
        f"""ALTER TABLE orders OWNER TO {owner};
        GRANT SELECT (id, k), INSERT ON orders TO {reader};
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {stranger}"""
    )
    for role in owner, reader:
        with fails("42704", "no user mapping"):
            distribute(orders)
        for server in "w1", "w2", "w3":
            orders.coordinator.execute(
                f"CREATE USER MAPPING FOR {role} SERVER {server} OPTIONS (user"
                f" '{role}', password 'p')"
            )
    as_owner, as_reader, as_stranger = (
        orders.connect(user=role, password="p") for role in (owner, reader, stranger)
    )
    with fails("42501", "must be superuser"):
        as_owner.execute("SELECT join_opt.distribute_table('orders', 'id')")
    distribute(orders)

    as_reader.execute("INSERT INTO orders VALUES (0, 0, '')")
    assert as_reader.value("SELECT count(k) FROM orders") == 9001
    for session, table in (
        (as_reader, "orders"),
        (as_stranger, "orders"),
        (as_stranger, "orders_shard_0"),
    ):
        with fails("42501"):
            session.execute(f"SELECT t FROM {table}")
    as_owner.execute("SELECT join_opt.analyze('orders'); TRUNCATE orders")


@pytest.mark.parametrize(
    "call",
    [
        "add_worker('w9', 'port=1')",
        "check_cluster()",
        "claim_shards()",
        "drop_leftovers()",
        "_instance_id()",
        "_commit_prefix()",
        "_connect_as('w1', 10, 0)",
        "recover_transactions()",
        "redistribute_table('pg_class', 'oid')",
        "stat_joins_reset()",
        "_connect('w1')",
        "_on_server('w1', 'SELECT 1')",
        "_link_problem('w1')",
        "_copy_to_shards('pg_authid', 'pg_class')",
        "_import_statistics('pg_class')",
    ],
)
def test_needs_a_superuser(db, call):
    db.coordinator.execute("SET ROLE pg_read_all_stats")
    with fails("42501"):
        db.coordinator.execute(f"SELECT join_opt.{call}")


OBSTACLES = {
    "CREATE UNIQUE INDEX u ON orders (t) INCLUDE (id)": (
        'unique key public.u does not include column "id"'
    ),
    "CREATE UNIQUE INDEX ON orders ((id + 0))": "unique key",
    "ALTER TABLE orders ADD EXCLUDE (t WITH =)": "exclusion constraint",
    "CREATE TABLE o (id bigint REFERENCES orders)": "foreign key .* from public.o to",
    """CREATE TABLE o (k int UNIQUE);
        ALTER TABLE orders ADD FOREIGN KEY (k) REFERENCES o (k) NOT VALID""": (
        "foreign key"
    ),
    "CREATE PUBLICATION p FOR TABLE orders": "publication",
    "CREATE PUBLICATION p FOR ALL TABLES": "publication",
    "CREATE PUBLICATION p FOR TABLES IN SCHEMA public": "publication",
    "CREATE TABLE o () INHERITS (orders)": "not an ordinary table",
    "GRANT SELECT ON orders TO PUBLIC": (
        "PUBLIC has privileges on public.orders, but no user mapping"
    ),
    """CREATE FUNCTION f(int) RETURNS int IMMUTABLE SECURITY DEFINER RETURN $1;
        CREATE INDEX ON orders (f(k))""": (
        'server "w1" lacks function public.f'
    ),
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ": "snapshot is older",
}


def test_obstacles(orders):
    session = orders.coordinator
    for obstacle, cause in OBSTACLES.items():
        session.execute(f"BEGIN; {obstacle}")
        session.take_notices()
        with pytest.raises(Exception, match=cause):
            distribute(orders)
        assert session.take_notices() == [], "it had begun to copy"
        session.execute("ROLLBACK")
        assert on_workers(orders, TABLES) == []
    assert distribute(orders) == 9000


def test_bad_arguments(orders):
    orders.everywhere("CREATE TYPE e AS ENUM ()")
    orders.coordinator.execute(
        f"""CREATE VIEW v AS SELECT 1 AS k;
        CREATE TABLE odd (e e[], p point, t text, g int GENERATED ALWAYS AS (1) STORED);
        CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS
            (host '{HOST}', port '{orders.coordinator_server.port}',
            dbname '{orders.name}');
        CREATE USER MAPPING FOR CURRENT_USER SERVER here OPTIONS (user 'postgres');
        CREATE TABLE small (id int); SELECT join_opt.distribute_table('small', 'id')"""
    )
    with fails("22023", 'server "here" is not a worker'):
        distribute(orders, "'orders', 'id', servers => '{w1, here}'")
    orders.take_in("here")
    for arguments, state in {
        "NULL, 'id'": "22004",
        "'orders', NULL": "22004",
        "'orders', 'no such'": "42703",
        "'orders', 'ctid'": "42703",
        "'v', 'k'": "42809",
        "'pg_class', 'oid'": "42809",
        "'orders', 'id', 0": "22023",
        "'orders', 'id', 1025": "22023",
        "'orders', 'id', 2, 'small'": "22023",
        "'orders', 'id', colocate_with => 'odd'": "42809",
        "'orders', 'id', servers => '{w9}'": "42704",
        "'orders', 'id', servers => '{}'": "55000",
        "'orders', 'id', servers => '{w1, here}'": "22023",
        "'odd', 'e', servers => '{w1}'": "0A000",
        "'odd', 'g', servers => '{w1}'": "0A000",
        "'odd', 'p', servers => '{w1}'": "42704",
        "'odd', 't', colocate_with => 'small'": "42804",
    }.items():
        with fails(state):
            distribute(orders, arguments)


def test_colocation(orders):
    orders.coordinator.execute("CREATE TABLE lines AS SELECT k, t FROM orders")
    # In one transaction, whose remote snapshots are older than the second table.
    orders.coordinator.execute("BEGIN")
    distribute(orders, "'orders', 'id', 11, servers => '{W3, w1}'")
    distribute(orders, "'lines', 'k', colocate_with => 'orders'")
    query = "SELECT count(*) FROM orders JOIN lines ON id = lines.k"
    assert orders.coordinator.value(query) == 8999
    orders.coordinator.execute("COMMIT")
    assert strategies(orders, query) == ["Colocated"]
    assert tables(orders.workers[1]) == []
    states = "SELECT DISTINCT shards, statistics FROM join_opt.table_statistics"
    assert orders.coordinator.execute(states) == [(11, "fresh")]


def test_tables_of_others_are_left_alone(orders):
    orders.workers[0].execute("CREATE TABLE orders_shard_0 AS SELECT 42")
    distribute(orders)
    orders.coordinator.execute(f"BEGIN; DROP TABLE orders; {ORDERS}; TRUNCATE orders")
    distribute(orders)
    orders.coordinator.execute("ROLLBACK")
    assert len(rows_of(orders)) == 9000
    assert orders.workers[0].value("TABLE orders_shard_0") == 42


def test_redistribute(orders):
    session, again = orders.coordinator, "redistribute_table"
    session.execute(
        "ALTER TABLE orders DROP CONSTRAINT orders_pkey; CREATE INDEX ON orders (t)"
    )
    before = rows_of(orders)
    with fails("42809", "not all of its partitions"):
        distribute(orders, "'orders', 'k'", again)
    distribute(orders)

    orders.workers[2].execute("CREATE UNIQUE INDEX u ON orders_shard_2 (id)")
    with fails("0A000", 'on server "w3", a unique key'):
        distribute(orders, "'orders', 'k'", again)
    orders.workers[2].execute("DROP INDEX u")
    session.execute("BEGIN; SELECT count(*) FROM orders")
    with fails("25001", "already used"):
        distribute(orders, "'orders', 'k'", again)
    session.execute("ROLLBACK")

    assert "Colocated" not in find_all(explain(session, SELF_JOIN), "Join Strategy")
    assert distribute(orders, "'orders', 'k', 4", again) == 9000
    assert rows_of(orders) == before
    assert strategies(orders, SELF_JOIN) == ["Colocated"]
    indexed = "SELECT count(*) FROM pg_indexes WHERE tablename LIKE 'orders_2_shard%'"
    assert on_workers(orders, indexed) == [(1,), (1,), (2,)]


# What a hand-made shard may have that new shards would not, and how it is taken away.
UNDECLARED = [
    ("ADD note text", "DROP note", 'column "note" .* not declared'),
    ("ADD CONSTRAINT c CHECK (v > 0)", "DROP CONSTRAINT c", r"CHECK \(v > "),
    ("ALTER v SET NOT NULL", "ALTER v DROP NOT NULL", 'NOT NULL on column "v"'),
    ("ALTER v TYPE numeric(9,4)", "ALTER v TYPE numeric(4,1)", r"numeric\(9,4\)"),
    ('ALTER s TYPE text COLLATE "C"', "ALTER s TYPE text", "COLLATE"),
    ("ADD CONSTRAINT u UNIQUE (id, v)", "DROP CONSTRAINT u", "only some of its shards"),
    ("RENAME TO away", "RENAME TO h_1", "is missing"),
]


def test_redistribute_loses_nothing_of_hand_made_shards(db):
    session, worker = db.coordinator, db.workers[1]
    columns = "id int, v numeric(4,1), s text"
    source = "SELECT i, i, i FROM generate_series(1, 60) i"
    db.create_sharded("h", columns, by_hash("id", 3), source)
    before = rows_of(db, "h")
    for change, undo, cause in UNDECLARED:
        worker.execute(f"ALTER TABLE h_1 {change}")
        with fails("0A000", cause):
            distribute(db, "'h', 'v'", "redistribute_table")
        worker.execute(f"ALTER TABLE {'away' if 'away' in change else 'h_1'} {undo}")

    # Its workers let this role read, but not delete.
    role = f"{db.name}_reader"
    db.everywhere(f"CREATE ROLE {role}")
    session.execute(f"GRANT SELECT, DELETE ON h TO {role}")
    for n, worker in enumerate(db.workers):
        worker.execute(f"GRANT SELECT ON h_{n} TO {role}")
        session.execute(
            f"CREATE USER MAPPING FOR {role} SERVER w{n + 1} OPTIONS (user '{role}')"
        )
    with fails("0A000", "lacks DELETE"):
        distribute(db, "'h', 'v'", "redistribute_table")
    session.execute(f"REVOKE DELETE ON h FROM {role}")

    db.workers[2].execute("CREATE INDEX ON h_2 (s)")
    session.take_notices()
    assert distribute(db, "'h', 'v'", "redistribute_table") == 60
    assert "leaves them as they are" in session.take_notices()[-1]
    assert rows_of(db, "h") == before
    indexed = "SELECT count(*) FROM pg_indexes WHERE tablename LIKE 'h_shard%'"
    assert on_workers(db, indexed) == [(3,), (3,), (3,)]
    assert session.execute("SELECT * FROM join_opt.drop_leftovers()") == []
