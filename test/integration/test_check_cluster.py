"""check_cluster() names each fault that is planted here, and its remedies work."""

import pytest
from pairs import fails
from remedies import faults, mend

from harness import ServerOptions, by_hash
from harness.proxy import Proxy
from harness.server import free_port


def names(db):
    return sorted({(server, check) for server, check, *_ in faults(db, True)})


@pytest.fixture
def sharded(db):
    db.coordinator.execute(
        """CREATE TABLE t AS
            SELECT generate_series(1, 90) AS id, 1.5::numeric(4,1) AS v;
        SELECT join_opt.distribute_table('t', 'id', 3)"""
    )
    return db


def test_healthy_cluster(sharded):
    rows = sharded.coordinator.execute(
        """SELECT server, count(*), every(ok), count(remedy)
        FROM join_opt.check_cluster(true) GROUP BY 1 ORDER BY 1"""
    )
    assert rows == [
        ("(coordinator)", 3, True, 0),
        *((f"w{n}", 18, True, 0) for n in (1, 2, 3)),
    ]


@pytest.mark.parametrize(
    "fault, words",
    [
        (f"ALTER SERVER w2 OPTIONS (SET port '{free_port()}')", "refused"),
        ("DROP USER MAPPING FOR CURRENT_USER SERVER w2", "user mapping"),
    ],
    ids=["address", "mapping"],
)
def test_unreachable(sharded, fault, words):
    sharded.coordinator.execute(fault)
    [(server, check, detail, _)] = faults(sharded, True)
    assert (server, check) == ("w2", "reachable") and words in detail


@pytest.mark.parametrize(
    "fault, words",
    [
        ("DROP EXTENSION join_opt", "lacks join_opt"),
        (
            "UPDATE pg_extension SET extversion = '0.0.9' WHERE extname = 'join_opt'",
            "0.0.9",
        ),
    ],
)
def test_version(sharded, fault, words):
    sharded.workers[0].execute(fault)
    [detail] = [row[2] for row in faults(sharded) if row[:2] == ("w1", "version")]
    assert words in detail


def test_not_connected(make_database):
    db = make_database()
    assert names(db) == [
        ("(coordinator)", "preload"),
        *((f"w{n}", "peers") for n in (1, 2, 3)),
    ]
    assert mend(db) == []


def test_wrong_peer_address(db):
    address = f'{{"w3": "port={free_port()}"}}'
    db.coordinator.execute(
        "SELECT join_opt.connect_workers(addresses => %s)", [address]
    )
    assert names(db) == [("w1", "peers"), ("w2", "peers")]
    assert "w1 cannot reach w3" in faults(db)[0][2]


def test_encoding_collation_and_connections(make_cluster):
    odd = ServerOptions(
        ["max_connections = 12"], initdb=["--encoding=LATIN1", "--locale=C"]
    )
    db = make_cluster(1, worker_options=odd).create_database(connect_workers=True)
    assert names(db) == [("w1", "collation"), ("w1", "encoding")]
    for _ in range(5):
        db.connect(db.worker_servers[0])
    assert ("w1", "connections") in names(db)


def test_missing_shard(sharded):
    sharded.workers[1].execute("ALTER TABLE t_shard_1 RENAME TO elsewhere")
    [detail] = [row[2] for row in faults(sharded) if row[:2] == ("w2", "shards")]
    assert detail == "public.t_shard_1, the shard behind public.t_shard_1, is missing"
    assert ("w2", "bounds") in names(sharded)


def test_columns_changed_on_a_worker(sharded):
    before = sharded.coordinator.execute("TABLE t ORDER BY id")
    sharded.workers[2].execute("ALTER TABLE t_shards ALTER v TYPE text")
    [(server, check, detail, _)] = faults(sharded)
    assert (server, check) == ("w3", "columns")
    assert detail == "public.t_shard_2.v is numeric(4,1), but text there"
    assert mend(sharded) == []
    assert sharded.coordinator.execute("TABLE t ORDER BY id") == before

    # Adding it again would fill it with NULL.
    sharded.workers[2].execute("ALTER TABLE t_shards DROP v")
    [(_, _, detail, remedy)] = mend(sharded)
    assert "missing there" in detail and "from a backup" in remedy


def test_no_command_where_none_is_sure(sharded):
    session = sharded.coordinator
    sharded.create_sharded("h", "id int, v int", by_hash("id", 3), [(1, 2)])
    for change in (
        "ALTER TABLE h RENAME v TO w",
        "ALTER TABLE h ADD active boolean DEFAULT true",
        "ALTER TABLE h ALTER v TYPE smallint",
    ):
        session.execute(f"BEGIN; {change}")
        assert [remedy[:2] for *_, remedy in faults(sharded)] == ["--"] * 3, change
        session.execute("ROLLBACK")


def test_missing_key(db):
    db.coordinator.execute(
        """CREATE TABLE t (id int PRIMARY KEY, v int, UNIQUE (id, v));
        INSERT INTO t SELECT generate_series(1, 9);
        SELECT join_opt.distribute_table('t', 'id');
        ALTER TABLE t RENAME id TO "Id"; ALTER TABLE t DROP v"""
    )
    assert mend(db) == []
    db.workers[0].execute("ALTER TABLE t_shard_0 DROP CONSTRAINT t_shard_0_pkey")
    [(_, _, detail, _)] = faults(db)
    assert detail == 'public.t_shard_0 lacks the key "t_pkey"' and mend(db) == []
    for key in range(1, 10):
        with fails("23505"):
            db.coordinator.execute("INSERT INTO t VALUES (%s)", [key])


def test_missing_hash_range(db):
    db.create_sharded("h", "id int", by_hash("id", 6))
    db.coordinator.execute("DROP SERVER w3 CASCADE")
    assert [row[:3] for row in faults(db, True)] == [
        (
            "(coordinator)",
            "shards",
            "public.h has no shard for modulus 6, remainder 2, 5",
        )
    ]
    with fails("55000", "has no shard for"):
        db.coordinator.execute(
            """CREATE TABLE t (id int);
            SELECT join_opt.distribute_table('t', 'id', colocate_with => 'h')"""
        )


def test_other_servers_are_not_asked(make_database):
    db = make_database(take_in=False)
    db.take_in("w1", "w2")
    db.create_foreign("theirs", "id int", worker=2)
    with Proxy(db.worker_servers[2]) as proxy:
        db.coordinator.execute(f"ALTER SERVER w3 OPTIONS (SET port '{proxy.port}')")
        assert mend(db) == []
        db.coordinator.execute("SELECT join_opt.drop_leftovers()")
        db.coordinator.execute("SELECT join_opt.claim_shards()")
        assert proxy.sent == []
    checked = "SELECT DISTINCT server FROM join_opt.check_cluster() ORDER BY 1"
    assert db.coordinator.execute(checked) == [("(coordinator)",), ("w1",), ("w2",)]


def test_rows_outside_their_bounds(db):
    db.create_sharded(
        "t", "id int, v int", by_hash("id", 3), "SELECT generate_series(1, 90), 0"
    )
    db.workers[0].execute("INSERT INTO t_0 SELECT generate_series(91, 120), 1")
    db.coordinator.set({"constraint_exclusion": "on"})
    assert faults(db) == []

    # Moving them from here would lose this column's values.
    db.workers[0].execute("ALTER TABLE t_0 ADD undeclared int DEFAULT 1")
    assert [remedy[:2] for *_, remedy in faults(db, True)] == ["--"]
    db.workers[0].execute("ALTER TABLE t_0 DROP undeclared")
    [(server, check, _, remedy)] = faults(db, True)
    assert (server, check) == ("w1", "bounds")
    db.coordinator.execute(remedy)
    assert faults(db, True) == []
    assert db.coordinator.execute("SELECT count(*), sum(v) FROM t") == [(120, 30)]


def test_leftovers(sharded):
    sharded.coordinator.execute("DROP TABLE t")
    assert names(sharded) == [(f"w{n}", "leftovers") for n in (1, 2, 3)]
    for worker, (*_, remedy) in zip(sharded.workers, faults(sharded)):
        worker.execute(remedy)
    assert faults(sharded) == []
