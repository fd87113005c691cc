"""A query pays for the rows that are read, and is right however many those are."""

from collections import Counter

import pytest
from shop import ORDERS, create_shop

from harness import by_hash, explain, find_all

JOIN = "FROM orders o JOIN customers c ON c.id = o.customer"

# The planner expects a few rows of each side, and there are 56 million pairs.
EXPLODES = """FROM orders a JOIN orders b USING (tenant)
    WHERE a.id % 2 = 0 AND b.id % 2 = 0 AND a.id % 4 = 0"""


@pytest.fixture(scope="module")
def shop(make_module_database):
    return create_shop(make_module_database(connect_workers=True))


def moved_by(shop, statement):
    count = "SELECT rows_moved FROM join_opt.stat_joins"
    before = shop.session.value(count)
    shop.session.execute(statement)
    return shop.session.value(count) - before


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT o.id, c.name {JOIN} ORDER BY o.id DESC LIMIT 50",
        f"SELECT o.id, c.name {JOIN} WHERE o.id > 777 ORDER BY o.id LIMIT 20 OFFSET 30",
        f"SELECT o.id, c.name {JOIN} ORDER BY o.day, c.name, o.id LIMIT 50",
        """SELECT a.id, b.id FROM orders a JOIN orders b ON b.id = a.customer
            ORDER BY b.total, a.id LIMIT 50""",
        """SELECT o.id, c.name FROM orders o LEFT JOIN customers c ON c.id = o.customer
            ORDER BY o.customer NULLS FIRST, o.id LIMIT 50""",
        f"""SELECT o.id, d.name {JOIN} JOIN customers d ON d.id = o.day
            ORDER BY o.total DESC, o.id LIMIT 50""",
    ],
)
def test_only_a_tables_first_rows_are_joined(shop, query):
    run = shop.check(query, ordered=True)
    run.assert_on_workers()
    assert "First Rows" in run.labels and max(run.all("Exchange Rows")) <= 2000


@pytest.mark.parametrize("rest", [20000, 29990, ORDERS])
def test_the_prefix_grows_until_it_is_enough(shop, rest):
    where = f"o.id + c.tenant * 0 > {rest}"
    run = shop.check(
        f"SELECT o.id, c.name {JOIN} WHERE {where} ORDER BY o.id LIMIT 20", ordered=True
    )
    assert "First Rows" in run.labels


def test_a_padded_table_has_no_prefix(shop):
    run = shop.check(
        """SELECT c.id, o.id FROM customers c LEFT JOIN orders o ON c.id = o.customer
        ORDER BY o.id NULLS FIRST LIMIT 5""",
        ordered=True,
    )
    assert "First Rows" not in run.labels and run.rows[0] == ("1", None)


@pytest.mark.parametrize(
    "order", ["o.total DESC, o.id", "c.name, o.id + 0 DESC", "tags NULLS FIRST, o.id"]
)
def test_a_large_sort_is_merged(shop, order):
    run = shop.check(f"SELECT o.id, c.name, tags {JOIN} ORDER BY {order}", ordered=True)
    assert "Sort" in run.labels and "Sort" not in run.all("Node Type")


@pytest.mark.parametrize("strategy", ["broadcast", "shuffle"])
@pytest.mark.parametrize(
    "statement",
    [
        """SELECT a.id FROM customers c, orders a JOIN orders b USING (tenant)
            WHERE c.id = a.day + b.day AND a.id % 4 = 0 AND b.id % 4 = 0 LIMIT 10""",
        f"SELECT EXISTS (SELECT {EXPLODES})",
        f"DO 'DECLARE r int; BEGIN SELECT a.id INTO r {EXPLODES}; END'",
        f"BEGIN; DECLARE c CURSOR FOR SELECT a.id {EXPLODES}; FETCH 10 FROM c; COMMIT",
    ],
)
def test_unread_rows_are_not_made(shop, statement, strategy):
    with shop.settings(strategy=strategy):
        assert 0 < moved_by(shop, statement) < 3_000_000


def test_a_limit_gets_its_rows_from_a_larger_run(shop):
    query = """SELECT a.id FROM orders a JOIN orders b ON b.day = a.customer
        JOIN customers c ON c.id = a.day + b.day
        WHERE a.id + b.id + c.id * 0 > 59000 LIMIT 100000"""
    assert len(shop.check(query, strategy="shuffle").rows) > 0


# Its rows repeat, and are too many for the first two runs.
LONG = "SELECT a.total, b.tags, b.day FROM orders a JOIN orders b ON b.day = a.customer"


def as_multiset(rows):
    return Counter(map(str, rows))


@pytest.mark.parametrize("strategy", ["broadcast", "shuffle"])
def test_a_cursor_gets_each_row_once_and_none_of_later_writes(shop, strategy):
    expected = as_multiset(shop.oracle.execute(LONG))
    session = shop.session
    runs = "SELECT runs FROM join_opt.stat_joins"
    before = session.value(runs)
    with shop.settings(strategy=strategy):
        session.execute(f"BEGIN; DECLARE c NO SCROLL CURSOR FOR {LONG}")
        rows = session.execute("FETCH 5 FROM c")
        assert session.value(runs) == before + 1
        with shop.settings(enabled="off"):
            session.execute("UPDATE orders SET total = 0 WHERE id % 2 = 0")
        session.execute("SAVEPOINT s")
        rows += session.execute("FETCH 100000 FROM c")
        session.execute("ROLLBACK TO s")
        rows += session.execute("FETCH ALL FROM c")
        session.execute("ROLLBACK")
    assert as_multiset(rows) == expected
    assert session.value(runs) > before + 1


def test_a_cursor_over_a_workers_view_runs_once_in_full(db):
    db.create_sharded("t", "id int, r float8", by_hash("id", 1), [])
    db.workers[0].execute(
        """DROP TABLE t_0; CREATE VIEW t_0 AS
        SELECT id, random() AS r FROM generate_series(1, 100000) id"""
    )
    db.create_local("keys", "id int", "SELECT generate_series(1, 100000)")
    db.coordinator.set({"join_opt.strategy": "broadcast"})
    db.coordinator.execute(
        "BEGIN; DECLARE c CURSOR FOR SELECT * FROM t JOIN keys USING (id)"
    )
    rows = db.coordinator.execute("FETCH 1 FROM c")
    rows += db.coordinator.execute("FETCH ALL FROM c")
    assert sorted(row[0] for row in rows) == list(range(1, 100001))


@pytest.mark.parametrize("order", ["", "ORDER BY 2, 1"])
def test_a_large_result_is_not_copied_to_the_coordinator(shop, order):
    query = f"SELECT a.id, md5 FROM orders a JOIN digests USING (tenant) {order}"
    if not order:
        digests = "SELECT i % 4, md5(i::text) FROM generate_series(1, 40) i"
        shop.create("digests", "tenant int, md5 text", by_hash("tenant", 3), digests)
    tight = {"work_mem": "64kB", "temp_file_limit": "256kB"}
    with shop.session.settings(tight), shop.settings(compression="off"):
        run = shop.check(query, ordered=bool(order), strategy="broadcast")
    assert run.total("Coordinator Bytes") > 10_000_000


def test_a_streamed_result_can_be_read_again(shop):
    inner = "SELECT repeat(name, 20) AS text, o.id " + JOIN + " GROUP BY 1, 2"
    query = f"""SELECT n, (SELECT count(*) FROM ({inner} OFFSET 0) x WHERE id % n = 0)
        FROM generate_series(1, 3) n"""
    with shop.session.settings({"work_mem": "64kB"}), shop.settings(compression="off"):
        shop.check(query, strategy="shuffle")
        assert find_all(explain(shop.session, query), "Join Strategy")
