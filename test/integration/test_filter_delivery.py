"""How keys and broadcasts reach the workers: filters passed on, ranges, twins."""

import pytest
from twins import Twins

from harness import by_hash

COLUMNS = "id int, k int, t text"
SUMMARY = "SELECT count(*), sum(hashtext(x.t || y.t))"


def rows(count, key):
    return f"SELECT id, {key}, md5(id::text) FROM generate_series(1, {count}) id"


@pytest.fixture(scope="module")
def twins(make_module_database):
    twins = Twins(make_module_database(connect_workers=True))
    by_id = by_hash("id", 3)
    twins.create("a", COLUMNS, by_id, rows(9000, "id % 3000"))
    twins.create("b", COLUMNS, by_id, rows(6000, "id * 7 % 4000"))
    twins.create("c", COLUMNS, by_id, rows(7000, "id % 3500"))
    twins.create("indexed", COLUMNS, by_id, rows(60000, "60000 - id"))
    for n, worker in enumerate(twins.db.workers):
        worker.execute(f"CREATE INDEX ON indexed_{n} (k); ANALYZE indexed_{n}")
    return twins


def test_filter_passes_through_a_side_that_stays(twins):
    query = """SELECT count(*), sum(hashtext(a.t || c.t || y.t))
        FROM a JOIN c ON c.k = a.id JOIN b y ON y.k = a.k WHERE y.id < 100"""
    with twins.session.settings({"join_collapse_limit": 1}):
        plain = twins.check(query, strategy="shuffle", runtime_filters="off")
        run = twins.check(query, strategy="shuffle")
    assert run.strategies == ["Shuffle", "Shuffle"]
    assert plain.exchange_of("c")["Exchange Rows"] == 7000
    assert run.exchange_of("c")["Exchange Rows"] < 700


@pytest.mark.parametrize(
    "condition, rows_read",
    [("id % 100 < 1", 60), ("true", 4000)],
    ids=["list", "range"],
)
def test_index_uses_the_keys(twins, condition, rows_read):
    """Rows that the scan never read are neither moved nor removed by the filter."""
    keys = f"(SELECT * FROM b WHERE {condition})"
    query = f"{SUMMARY} FROM indexed x JOIN {keys} y USING (k)"
    run = twins.check(query, strategy="shuffle")
    assert run.strategies == ["Shuffle"]
    moved = run.exchange_of("indexed")
    removed = moved.get("Rows Removed by Runtime Filter", 0)
    assert 0 < moved["Exchange Rows"] + removed <= rows_read


def test_side_used_twice_is_sent_once(twins):
    join = "SELECT count(*), sum(hashtext(x.t || y.t || z.t)) FROM indexed x"
    join += " LEFT JOIN b y ON y.k = x.k LEFT JOIN {} z ON z.k = x.k + 1"
    twice = twins.check(join.format("b"), strategy="broadcast")
    assert twice.strategies == ["Broadcast", "Broadcast"]
    assert twice.all("Transport").count("Reused") == 1

    filtered = join.format("(SELECT * FROM b WHERE id > 1)")
    different = twins.check(filtered, strategy="broadcast")
    assert "Reused" not in different.all("Transport")
    assert twice.total("Network Bytes") < 0.6 * different.total("Network Bytes")


def test_large_filter_spares_the_coordinator(db):
    """Its 200,000 keys need over 256 kB, and the wide rows make that worth it."""
    twins = Twins(db)
    by_id = by_hash("id", 3)
    few = "SELECT g, g * 2 FROM generate_series(1, 200000) g"
    twins.create("few", "id int, k int", by_id, few)
    wide = "SELECT g, g, repeat('x', 300) FROM generate_series(1, 400000) g"
    twins.create("wide", COLUMNS, by_id, wide)
    query = "SELECT count(*), sum(length(x.t) + y.id) FROM wide x JOIN few y USING (k)"
    run = twins.check(query, strategy="shuffle")
    assert run.strategies == ["Shuffle"]
    assert 190000 < run.total("Rows Removed by Runtime Filter") <= 200000
    assert run.total("Coordinator Bytes") < 100000

    db.coordinator.execute("SELECT join_opt.disconnect_workers()")
    db.take_in()
    relayed = twins.check(query, strategy="shuffle")
    assert relayed.all("Relay Reason")
    assert 190000 < relayed.total("Rows Removed by Runtime Filter") <= 200000
