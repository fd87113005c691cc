"""What is decided while a query runs: strategy, buckets, filters, shards and copies."""

import psycopg2
import pytest
from twins import Twins

from harness import by_hash, by_list, by_range

COLUMNS = "id int, k int, t text"
JOIN_TYPES = ["inner", "left", "right", "full", "semi", "anti"]

# The planner expects a third of the rows for "id + 0 < n", 0.5% for "id + 0 = id".
FEW = "(SELECT * FROM b WHERE id + 0 < 30)"
NONE = "(SELECT * FROM b WHERE id + 0 < 0)"
MANY = "(SELECT * FROM b WHERE id + 0 = id)"

PRUNABLE = {
    "by_hash": by_hash("k", 6),
    "by_range": by_range("k", [500, 1000, 1500, 2000], default=True),
    "by_list": by_list("k", ["7, 8", "14", "21, NULL", "28", "35"], default=True),
}


def rows(count, key):
    return f"SELECT id, {key}, md5(id::text) FROM generate_series(1, {count}) id"


def join(kind, left, right, on="x.k = y.k"):
    """Summed up, so that the join is all that takes time."""
    if kind in ("semi", "anti"):
        exists = "EXISTS" if kind == "semi" else "NOT EXISTS"
        return f"""SELECT count(*), sum(hashtext(x.t)) FROM {left} x
            WHERE {exists} (SELECT FROM {right} y WHERE {on} AND x.t <> y.t)"""
    return f"""SELECT count(*), sum(hashtext(coalesce(x.t, '') || coalesce(y.t, '')))
        FROM {left} x {kind} JOIN {right} y ON {on}"""


@pytest.fixture(scope="module")
def twins(make_module_database):
    twins = Twins(make_module_database(connect_workers=True))
    by_id = by_hash("id", 3)
    twins.create("a", COLUMNS, by_id, rows(9000, "nullif(id % 3000, 0)"))
    twins.create("b", COLUMNS, by_id, rows(6000, "nullif(id * 7 % 4000, 70)"))
    twins.create("c", COLUMNS, by_id, rows(7000, "id % 3500"))
    for name, key in [("hot", "7"), ("nulls", "NULL")]:
        source = rows(9000, f"CASE WHEN id % 5 > 0 THEN {key} ELSE id END")
        twins.create(name, COLUMNS, by_id, source)
    for name, layout in PRUNABLE.items():
        twins.create(name, COLUMNS, layout, rows(6000, "nullif(id % 3000, 0)"))
    twins.session.set({"join_opt.broadcast_threshold": "16kB"})
    return twins


# Another strategy


@pytest.mark.parametrize("kind", ["inner", "left", "semi", "anti"])
def test_shuffle_becomes_broadcast(twins, kind):
    run = twins.check(join(kind, "a", FEW))
    assert (run.all("Planned Strategy"), run.strategies) == (["Shuffle"], ["Broadcast"])
    assert "Shuffle" not in run.labels

    run = twins.check(join(kind, "a", FEW), adaptive="off")
    assert (run.all("Planned Strategy"), run.strategies) == ([], ["Shuffle"])


@pytest.mark.parametrize("kind", ["left", "full", "anti"])
def test_small_preserved_side_is_not_broadcast(twins, kind):
    run = twins.check(join(kind, FEW, "a"), runtime_filters="off")
    assert run.strategies == ["Shuffle"]


@pytest.mark.parametrize("kind", ["inner", "left", "semi", "anti"])
def test_broadcast_becomes_shuffle(twins, kind):
    run = twins.check(join(kind, "a", MANY))
    assert (run.all("Planned Strategy"), run.strategies) == (["Broadcast"], ["Shuffle"])

    run = twins.check(join(kind, "a", MANY), adaptive="off")
    assert (run.all("Planned Strategy"), run.strategies) == ([], ["Broadcast"])


def test_adaptive_threshold_judges_actual_sizes(twins):
    run = twins.check(join("left", "a", FEW), adaptive_broadcast_threshold=0)
    assert run.strategies == ["Shuffle"]
    run = twins.check(join("left", "a", MANY), adaptive_broadcast_threshold="1MB")
    assert run.strategies == ["Broadcast"]


@pytest.mark.parametrize("forced, side", [("shuffle", FEW), ("broadcast", MANY)])
def test_forced_strategy_is_kept(twins, forced, side):
    run = twins.check(join("left", "a", side), strategy=forced)
    assert run.strategies == [forced.title()]


def test_broadcast_past_its_limit_becomes_shuffle(twins):
    query = join("left", "a", MANY)
    with twins.settings(broadcast_threshold="10MB", max_broadcast_size="64kB"):
        run = twins.check(query)
        assert run.all("Planned Strategy") == ["Broadcast"]
        assert run.strategies == ["Shuffle"]
        with pytest.raises(psycopg2.Error, match="max_broadcast_size"):
            twins.check(query, adaptive="off")


LATER_STEPS = {
    "group": "SELECT x.{key}, count(DISTINCT y.t) FROM {join} GROUP BY 1",
    "window": "SELECT x.id, y.id, count(*) OVER (PARTITION BY x.{key}) FROM {join}",
    "join": """SELECT count(*), sum(hashtext(x.t || y.t || z.t))
        FROM {join} FULL JOIN c z ON z.{key} = x.{key}""",
}


@pytest.mark.parametrize("later", LATER_STEPS)
def test_later_step_keeps_the_placement_of_a_shuffle(twins, later):
    both = f"a x LEFT JOIN {FEW} y ON x.k = y.k"
    run = twins.check(LATER_STEPS[later].format(join=both, key="k"))
    run.assert_on_workers()
    assert "Shuffle" in run.strategies


@pytest.mark.parametrize("later", LATER_STEPS)
def test_later_step_regains_the_placement_of_a_broadcast(twins, later):
    both = f"a x LEFT JOIN {MANY} y ON x.k = y.k"
    run = twins.check(LATER_STEPS[later].format(join=both, key="id"))
    run.assert_on_workers()
    assert run.all("Planned Strategy") == ["Broadcast"]


@pytest.mark.parametrize(
    "kind, left, right, ends",
    [
        ("inner", "a", NONE, True),
        ("semi", "a", NONE, True),
        ("left", NONE, "a", True),
        ("anti", NONE, "a", True),
        ("left", "a", NONE, False),
        ("anti", "a", NONE, False),
        ("full", "a", NONE, False),
    ],
)
def test_empty_side(twins, kind, left, right, ends):
    query = join(kind, left, right)
    run = twins.check(query, strategy="shuffle")
    assert ("ended early" in run.all("Reason")[0]) == ends
    assert sum("Exchange Rows" in s for s in run.steps("Shuffle")) == (1 if ends else 2)

    run = twins.check(query, strategy="shuffle", adaptive="off")
    assert "ended early" not in run.all("Reason")[0]


# Buckets


def imbalance(exchange):
    """The busiest worker's rows, over the mean."""
    return exchange["Most Worker Rows"] / (exchange["Exchange Rows"] / 3)


def test_small_buckets_are_merged(twins):
    query = join("full", "a", "b")
    with twins.settings(strategy="shuffle", shuffle_partitions=96):
        [merged] = twins.check(query).all("Merged Partitions")
        run = twins.check(query, advisory_partition_size="1kB")
        assert 3 <= merged < run.total("Merged Partitions") <= 96
        assert twins.check(query, adaptive="off").all("Merged Partitions") == []


def test_buckets_are_dealt_by_size(twins):
    # A third of the rows have one key, so its worker should get little else.
    warm = "(SELECT * FROM hot WHERE k <> 7 OR id < 1100)"
    query = join("full", warm, FEW)
    dealt = twins.check(query, strategy="shuffle").exchange_of("hot")
    fixed = twins.check(query, strategy="shuffle", adaptive="off").exchange_of("hot")
    assert imbalance(dealt) < 1.2 < imbalance(fixed)
    assert dealt["Least Worker Rows"] > fixed["Least Worker Rows"]


SKEW = {"strategy": "shuffle", "skew_threshold": 0, "runtime_filters": "off"}


@pytest.mark.parametrize("other", ["b", "by_hash"], ids=["both move", "one moves"])
@pytest.mark.parametrize("kind", ["inner", "left", "semi", "anti"])
def test_hot_key_is_split(twins, kind, other):
    run = twins.check(join(kind, "hot", other), **SKEW)
    assert run.all("Skewed Partitions") == [1]
    assert imbalance(run.exchange_of("hot")) < 1.3

    run = twins.check(join(kind, "hot", other), **SKEW, skew_join="off")
    assert run.all("Skewed Partitions") == [0]
    assert imbalance(run.exchange_of("hot")) > 2


@pytest.mark.parametrize("other", ["b", "by_hash"], ids=["both move", "one moves"])
@pytest.mark.parametrize("kind", ["left", "full", "anti"])
def test_preserved_rows_are_not_copied_for_a_hot_key(twins, kind, other):
    run = twins.check(join(kind, other, "hot"), **SKEW)
    assert run.all("Skewed Partitions") == [0]


@pytest.mark.parametrize("setting", [{"skew_threshold": "1MB"}, {"skew_factor": 1000}])
def test_hot_means_above_both_limits(twins, setting):
    run = twins.check(join("inner", "hot", "b"), **SKEW | setting)
    assert run.all("Skewed Partitions") == [0]


def test_hot_key_is_split_without_adaptive(twins):
    run = twins.check(join("inner", "hot", "b"), **SKEW, adaptive="off")
    assert run.all("Skewed Partitions") == [1]


@pytest.mark.parametrize("later", LATER_STEPS)
def test_hot_key_under_a_later_step(twins, later):
    both = "hot x LEFT JOIN b y ON x.k = y.k"
    query = LATER_STEPS[later].format(join=both, key="k")
    twins.check(query, **SKEW).assert_on_workers()


@pytest.mark.parametrize("kind", JOIN_TYPES)
def test_null_keys_do_not_pile_up(twins, kind):
    query = join(kind, "nulls", "b")
    run = twins.check(query, strategy="shuffle", runtime_filters="off")
    exchange = run.exchange_of("nulls")
    kept = "true" if kind in ("left", "full", "anti") else "k IS NOT NULL"
    count = twins.oracle.value(f"SELECT count(*) FROM nulls WHERE {kept}")
    assert exchange["Exchange Rows"] == count
    assert imbalance(exchange) < 1.5


# Runtime filters

REMOVED = "Rows Removed by Runtime Filter"

# Too many keys expected for a lookup, which would leave the filter nothing to remove.
SOME = "(SELECT * FROM b WHERE id + 0 < 100)"


@pytest.mark.parametrize(
    "kind, left, right",
    [
        ("inner", "a", SOME),
        ("semi", "a", SOME),
        ("left", SOME, "a"),
        ("anti", SOME, "a"),
    ],
)
def test_filter_removes_rows_before_they_move(twins, kind, left, right):
    query = join(kind, left, right)
    on = twins.check(query, strategy="shuffle").exchange_of("a")
    off = twins.check(query, strategy="shuffle", runtime_filters="off").exchange_of("a")
    assert on["Exchange Bytes"] * 10 < off["Exchange Bytes"]
    assert on[REMOVED] >= off["Exchange Rows"] - on["Exchange Rows"]
    assert REMOVED not in off


@pytest.mark.parametrize("kind", ["left", "full", "anti"])
def test_filter_spares_a_preserved_side(twins, kind):
    run = twins.check(join(kind, "a", SOME), strategy="shuffle")
    assert REMOVED not in run.exchange_of("a")


@pytest.mark.parametrize("key", ["k", "id"], ids=["same key", "another key"])
def test_filter_is_passed_across_joins(twins, key):
    query = f"""SELECT count(*), sum(hashtext(a.t || c.t || y.t))
        FROM a JOIN c USING (k) JOIN {SOME} y ON y.k = c.{key}"""
    with twins.session.settings({"join_collapse_limit": 1}):
        on = twins.check(query, strategy="shuffle")
        off = twins.check(query, strategy="shuffle", runtime_filters="off")
    assert on.strategies == ["Shuffle", "Shuffle"]
    moved = [run.exchange_of("a")["Exchange Rows"] for run in (on, off)]
    assert moved[0] * 5 < moved[1]


def test_filter_keeps_nulls_that_match(twins):
    query = join("inner", "(SELECT * FROM a WHERE id > 2000)", SOME, on="{}")
    run = twins.check(query.format("x.k IS NOT DISTINCT FROM y.k"), strategy="shuffle")
    run.assert_on_workers()
    assert run.rows != twins.check(query.format("x.k = y.k")).rows


@pytest.mark.parametrize(
    "side",
    [
        "(SELECT * FROM a ORDER BY t LIMIT 4000)",
        "(SELECT k, t || rank() OVER (PARTITION BY id % 9 ORDER BY t) t FROM a)",
        "(SELECT DISTINCT ON (id % 4001) k, t FROM a ORDER BY id % 4001, t)",
    ],
    ids=["limit", "window", "distinct on"],
)
def test_filter_stops_where_rows_depend_on_others(twins, side):
    run = twins.check(join("inner", side, SOME), strategy="shuffle")
    assert run.strategies == ["Shuffle"]
    assert REMOVED not in run.exchange_of("a")


def test_filter_that_removes_little_switches_itself_off(twins):
    # Each worker tries the filter on its first rows, which all match; the last do not.
    key = "CASE WHEN id <= 60000 THEN id % 100 + 1 ELSE -id END"
    source = f"SELECT id, {key}, id % 10 FROM generate_series(1, 75000) id"
    twins.create("late", COLUMNS, by_hash("id", 3), source)
    keys = "(SELECT * FROM c WHERE id + 0 <= 100)"
    query = join("inner", "late", keys)
    assert twins.check(query, strategy="shuffle").exchange_of("late")[REMOVED] == 0

    query = join("inner", "(SELECT * FROM late WHERE id > 50000)", keys)
    assert twins.check(query, strategy="shuffle").exchange_of("late")[REMOVED] > 0


# Dynamic pruning


@pytest.mark.parametrize("strategy", ["broadcast", "shuffle"])
@pytest.mark.parametrize("table", PRUNABLE)
def test_shards_without_a_key_are_skipped(twins, table, strategy):
    keys = "(SELECT * FROM b WHERE id IN (1, 10, 300))"
    query = join("inner", table, keys)
    with twins.settings(enabled="off"):
        needed = twins.session.value(
            f"SELECT count(DISTINCT x.tableoid) FROM {table} x JOIN {keys} y USING (k)"
        )
    run = twins.check(query, strategy=strategy)
    assert run.all("Shards Pruned") == [len(PRUNABLE[table].bounds) - needed]

    run = twins.check(query, strategy=strategy, dynamic_pruning="off")
    assert (run.strategies, run.all("Shards Pruned")) == ([strategy.title()], [])


@pytest.mark.parametrize("kind", ["left", "full", "anti"])
def test_preserved_shards_are_not_skipped(twins, kind):
    run = twins.check(join(kind, "by_range", FEW))
    assert run.strategies and run.total("Shards Pruned") == 0


# Broadcasts from the coordinator


def test_broadcast_leaves_the_coordinator_once_and_is_never_stale(twins):
    noise = "sha512(int4send(id)) || sha512(int4send(-id))"
    source = f"SELECT id, {noise} FROM generate_series(1, 8000) id"
    twins.create("wide", "k int, noise bytea", None, source)
    size = twins.oracle.value("SELECT sum(length(noise)) FROM wide")
    query = """SELECT count(*), sum(hashtext(md5(noise || int4send(id))))
        FROM a LEFT JOIN wide USING (k)"""

    with twins.settings(strategy="broadcast"):
        first = twins.explain(query)
        assert first.strategies == ["Broadcast"]
        assert size < first.total("Coordinator Bytes") < 1.2 * size
        assert first.total("Network Bytes") > 3 * size

        repeat = twins.check(query)
        assert repeat.total("Coordinator Bytes") < 0.05 * size

        # Of the same length, so that only the content tells the blocks apart.
        twins.both("UPDATE wide SET noise = sha512(noise) || sha512('') WHERE k = 5")
        assert twins.check(query).rows != repeat.rows
