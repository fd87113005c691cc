"""check_cluster() names each fault that is planted here, and its remedies work."""

import pytest

from harness import ServerOptions, by_hash
from harness.server import free_port


def faults(db, check_rows=False):
    return db.coordinator.execute(
        """SELECT server, check_name, detail, remedy
        FROM join_opt.check_cluster(%s) WHERE NOT ok""",
        [check_rows],
    )


def names(db):
    return sorted({(server, check) for server, check, *_ in faults(db, True)})


@pytest.fixture
def sharded(db):
    db.coordinator.execute(
        """CREATE TABLE t AS
            SELECT generate_series(1, 90) AS id, 1.5::numeric(4,1) AS v;
        SELECT join_opt.distribute_table('t', 'id')"""
    )
    return db


def test_healthy_cluster(sharded):
    rows = sharded.coordinator.execute(
        """SELECT server, count(*), every(ok), count(remedy)
        FROM join_opt.check_cluster(true) GROUP BY 1 ORDER BY 1"""
    )
    assert rows == [
        ("(coordinator)", 1, True, 0),
        *((f"w{n}", 10, True, 0) for n in (1, 2, 3)),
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
    db.coordinator.execute(faults(db)[0][3])
    assert names(db) == []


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


@pytest.mark.parametrize(
    "change, found", [("ALTER v TYPE text", "text"), ("DROP v", "missing")]
)
def test_columns(sharded, change, found):
    sharded.workers[2].execute(f"ALTER TABLE t_shards {change}")
    [(server, check, detail, remedy)] = faults(sharded)
    assert (server, check) == ("w3", "columns")
    assert detail == f"public.t_shard_2.v is numeric(4,1), but {found} there"
    sharded.workers[2].execute(remedy)
    assert faults(sharded) == []


def test_rows_outside_their_bounds(db):
    db.create_sharded(
        "t", "id int, v int", by_hash("id", 3), "SELECT generate_series(1, 90), 0"
    )
    db.workers[0].execute("INSERT INTO t_0 SELECT generate_series(91, 120), 1")
    db.coordinator.set({"constraint_exclusion": "on"})
    assert faults(db) == []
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
