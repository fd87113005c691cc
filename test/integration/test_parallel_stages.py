"""Stages in which several processes of each worker write the blocks."""

import re

import pytest
from pairs import assert_nothing_left, fails
from twins import Twins

from harness import by_hash, by_range

COLUMNS = "id int, k int, t text"
SUMMARY = "SELECT count(*), sum(hashtext(coalesce(x.t, '') || coalesce(y.t, '')))"
SINK = r"Workers Launched: 2\s+->  Parallel Custom Scan \(JoinOptParallelSink\)"

# The leader writes nothing itself, so all that it reports came from the others.
WORKER_SETTINGS = {
    "parallel_setup_cost": "0",
    "min_parallel_table_scan_size": "0",
    "parallel_leader_participation": "off",
    "session_preload_libraries": "auto_explain",
    "auto_explain.log_min_duration": "0",
    "auto_explain.log_nested_statements": "on",
    "auto_explain.log_analyze": "on",
    "auto_explain.log_verbose": "on",
}


def rows(count, key, text="md5(id::text)"):
    return f"SELECT id, {key}, {text} FROM generate_series(1, {count}) id"


def configure(db, **settings):
    for worker in db.workers:
        for name, value in settings.items():
            worker.execute(f"ALTER DATABASE {db.name} SET {name} = '{value}'")
    db.coordinator.execute("SELECT postgres_fdw_disconnect_all()")


@pytest.fixture(scope="module")
def tables(make_module_database):
    twins = Twins(make_module_database(connect_workers=True))
    by_id = by_hash("id", 3)
    twins.create("a", COLUMNS, by_id, rows(60000, "nullif(id % 30000, 0)"))
    twins.create("b", COLUMNS, by_id, rows(45000, "nullif(id * 7 % 40000, 70)"))
    by_key = by_range("k", [500, 1000, 1500, 2000], default=True)
    twins.create("ranged", COLUMNS, by_key, rows(6000, "id % 3000"))
    twins.session.set({"join_opt.strategy": "shuffle"})
    return twins


@pytest.fixture
def twins(tables):
    configure(tables.db, **WORKER_SETTINGS, max_parallel_workers=8, temp_file_limit=-1)
    return tables


def check(twins, query, **settings):
    """As Twins.check(), and two processes wrote a stage's blocks."""
    server = twins.db.worker_servers[0]
    start = len(server.log())
    run = twins.check(query, **settings)
    assert run.strategies and re.search(SINK, server.log()[start:])
    return run


@pytest.mark.parametrize("kind", ["INNER", "LEFT", "FULL"])
def test_shuffle(twins, kind):
    check(twins, f"{SUMMARY} FROM a x {kind} JOIN b y USING (k)")


def test_broadcast_and_result(twins):
    query = "SELECT x.id, 'constant', y.t FROM a x LEFT JOIN b y USING (k)"
    assert check(twins, query, strategy="broadcast").strategies == ["Broadcast"]


def test_filter_has_the_keys_of_every_process(twins):
    query = f"{SUMMARY} FROM a x JOIN b y USING (k) WHERE y.id % 50 < 1"
    assert check(twins, query).total("Rows Removed by Runtime Filter") > 50000


def test_pruning_has_the_keys_of_every_process(twins):
    query = f"""{SUMMARY} FROM ranged x JOIN a y USING (k)
        WHERE y.id + 0 IN (1, 31200, 59999)"""
    assert check(twins, query).all("Shards Pruned") == [3]


def test_broadcast_that_stops_early_is_not_used(twins):
    # The planner expects 0.5% of these rows.
    query = f"{SUMMARY} FROM a x LEFT JOIN b y ON x.k = y.k AND y.id + 0 = y.id"
    run = check(twins, query, strategy="auto", max_broadcast_size="64kB")
    assert (run.all("Planned Strategy"), run.strategies) == (["Broadcast"], ["Shuffle"])


def test_leader_writes_when_no_process_is_free(twins):
    configure(twins.db, max_parallel_workers=0)
    twins.check(f"{SUMMARY} FROM a x JOIN b y USING (k)").assert_on_workers()
    assert "Workers Launched: 0" in twins.db.worker_servers[0].log()


def test_error_in_a_process_leaves_no_files(twins):
    query = f"{SUMMARY} FROM a x JOIN b y USING (k)"
    with fails("22012", "parallel worker"):
        twins.session.execute(f"{query} WHERE 1 / (x.id - 59990) < 5")
    assert_nothing_left(twins.db)
    check(twins, query)


def test_temp_file_limit_counts_all_processes(twins):
    # A worker's share of a is about 700 kB.
    configure(twins.db, temp_file_limit="600kB")
    with fails("53400", "temp_file_limit"):
        twins.session.execute("SELECT x.t FROM a x FULL JOIN ranged y USING (k)")
    assert_nothing_left(twins.db)
