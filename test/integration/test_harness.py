"""The harness's own checks must be able to fail, and its servers must stop."""

import psycopg2
import pytest

from harness import (
    ServerOptions,
    assert_same_answer,
    by_hash,
    by_list,
    by_range,
    find_all,
    running_cluster,
)


@pytest.mark.parametrize(
    "layout",
    [
        by_hash("id", 4),
        by_range("id", [10, 20], default=True),
        by_list("id", ["1, 2", "3, NULL"], default=True),
    ],
    ids=["hash", "range", "list"],
)
def test_shards_hold_the_rows_within_their_bounds(make_database, layout):
    db = make_database(extension=False)
    db.create_sharded("t", "id int", layout, [(None,), *((i,) for i in range(30))])

    assert db.coordinator.value("SELECT count(*) FROM t") == 31
    for i in range(30):  # pruning reads only the shard that should have the row
        assert db.coordinator.value("SELECT id FROM t WHERE id = %s", [i]) == i
    for i, worker in enumerate(db.workers):
        assert worker.value(f"SELECT count(*) FROM t_{i}") > 0


@pytest.mark.parametrize(
    "actual, expected, complaint",
    [
        ("VALUES (1), (1)", "VALUES (1)", "1 rows too many"),
        ("VALUES (1.0)", "VALUES (1.00)", "1 rows missing"),
        ("VALUES (1::int8)", "VALUES (1)", "columns are"),
        ("VALUES ('a'::varchar(2))", "VALUES ('a'::varchar(3))", "columns are"),
        ("VALUES (1), (2)", "VALUES (2), (1)", "another order"),
    ],
)
def test_comparison_notices(cluster, actual, expected, complaint):
    with cluster.coordinator.connect() as ours, cluster.workers[0].connect() as oracle:
        ours.execute(f"CREATE TEMP VIEW v AS {actual}")
        oracle.execute(f"CREATE TEMP VIEW v AS {expected}")
        with pytest.raises(AssertionError, match=complaint):
            assert_same_answer(ours, "TABLE v", oracle=oracle, ordered=True)


def test_servers_load_the_private_build(cluster, installation):
    with cluster.coordinator.connect() as session:
        directories = dict(session.execute("TABLE pg_config"))
        session.execute("LOAD 'join_opt'")
    assert directories["PKGLIBDIR"] == str(installation.pkglibdir)
    assert directories["SHAREDIR"] == str(installation.sharedir)


def test_keys_are_found_at_any_depth():
    tree = {"k": 1, "Plans": [{"x": {"k": 2, "Inputs": [{"k": 3}]}}, {"k": 4}]}
    assert find_all(tree, "k") == [1, 2, 3, 4]


def test_servers_take_options_and_stop_after_an_error(installation):
    options = ServerOptions(conf=["work_mem = 77kB"])
    with pytest.raises(ZeroDivisionError):
        with running_cluster(installation, 1, options) as cluster:
            cluster.workers[0].restart()
            with cluster.workers[0].connect() as session:
                assert session.value("SHOW work_mem") == "77kB"
            raise ZeroDivisionError

    for server in cluster.servers:
        assert not server.directory.exists()
        with pytest.raises(psycopg2.OperationalError):
            server.connect()
