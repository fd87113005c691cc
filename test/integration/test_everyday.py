"""Filters that wait, LATERAL, ranked subqueries and set-returning functions."""

import psycopg2
import pytest
from shop import create_shop

from harness import by_hash

JOIN = "FROM orders o JOIN customers c ON c.id = o.customer"
OWN = "FROM orders o WHERE o.customer = c.id"


@pytest.fixture(scope="module")
def shop(make_module_database):
    shop = create_shop(make_module_database(connect_workers=True))
    shop.both(
        """CREATE FUNCTION is_large(total numeric) RETURNS bool LANGUAGE plpgsql
            IMMUTABLE AS 'BEGIN RETURN total > 25; END';
        CREATE FUNCTION is_any(id int) RETURNS bool LANGUAGE plpgsql
            VOLATILE AS 'BEGIN RETURN true; END'"""
    )
    return shop


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT c.name, o.id {JOIN} WHERE is_large(total) AND c.id < 40",
        f"""SELECT c.tenant, count(*) {JOIN} JOIN customers d ON d.id = o.day
            WHERE is_large(total) AND c.id < 100 GROUP BY 1""",
        """SELECT o.id FROM orders o WHERE is_large(total) AND EXISTS
            (SELECT FROM customers c WHERE c.id = o.customer AND c.id < 40)""",
    ],
)
def test_a_filter_that_cannot_be_shipped_comes_last(shop, query):
    run = shop.check(query)
    assert "Foreign Scan" not in run.all("Node Type")
    assert run.rows and max(run.all("Exchange Rows")) < 2000


@pytest.mark.parametrize(
    "query",
    [
        # The filter decides which rows are padded.
        """SELECT c.id, o.id FROM customers c LEFT JOIN orders o
            ON o.customer = c.id AND is_large(total) WHERE c.id < 40""",
        # It guards a division.
        f"SELECT o.id {JOIN} WHERE is_large(total) AND c.id < 100 / total",
        f"SELECT o.id {JOIN} WHERE is_any(o.id) AND c.id < 40",
    ],
)
def test_a_filter_that_must_come_first(shop, query):
    assert "Foreign Scan" in shop.check(query).all("Node Type")


def test_a_lone_scan_ships_a_stable_filter(shop):
    where = "date '2020-01-01' + day < timestamptz '2020-01-03'"
    run = shop.check(f"SELECT id FROM orders WHERE {where}")
    run.assert_on_workers()
    assert run.steps("Gather")[0]["Exchange Rows"] == 79
    assert not shop.check("SELECT id FROM orders WHERE day < 2").labels


@pytest.mark.parametrize("strategy", ["auto", "broadcast", "shuffle"])
@pytest.mark.parametrize(
    "query",
    [
        f"""SELECT c.id, x.* FROM customers c,
            LATERAL (SELECT id, total {OWN} ORDER BY day DESC, id LIMIT 3) x""",
        f"""SELECT c.id, x.id FROM customers c LEFT JOIN LATERAL
            (SELECT id {OWN} AND total > 40 ORDER BY id OFFSET 1 LIMIT 2) x ON true""",
        f"""SELECT c.id, x.id FROM customers c CROSS JOIN LATERAL
            (SELECT id {OWN} ORDER BY tenant FETCH FIRST 1 ROWS WITH TIES) x""",
        f"""SELECT c.id, x.* FROM customers c,
            LATERAL (SELECT tenant, count(*) {OWN} GROUP BY 1 HAVING count(*) > 3) x""",
        f"""SELECT c.id, x.* FROM customers c,
            LATERAL (SELECT count(*), max(total) + c.tenant AS m {OWN}) x""",
        f"""SELECT c.tenant, sum(n), count(s) FROM customers c LEFT JOIN LATERAL
            (SELECT count(*) AS n, sum(total) AS s {OWN}) x ON true GROUP BY 1""",
        f"""SELECT c.id, (SELECT tags {OWN} ORDER BY day DESC, id LIMIT 1)
            FROM customers c""",
        f"""SELECT c.id, (SELECT jsonb_agg(jsonb_build_object('id', id, 'total', total)
            ORDER BY id) {OWN}) FROM customers c""",
        f"""SELECT c.id, (SELECT array_agg(id ORDER BY id) {OWN}),
            (SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY total) {OWN})
            FROM customers c""",
        "SELECT tag, count(*) FROM orders, unnest(tags) tag GROUP BY 1",
        f"""SELECT c.name, t.* {JOIN} LEFT JOIN unnest(tags, ARRAY[o.id, c.id])
            WITH ORDINALITY t (tag, id, place) ON place > 1 WHERE day < 9""",
        """SELECT c.name, count(*) FROM orders o, generate_series(1, o.tenant) g
            JOIN customers c ON c.id = g GROUP BY 1""",
    ],
)
def test_no_query_is_sent_for_each_row(shop, query, strategy):
    run = shop.check(query, strategy=strategy)
    assert run.rows
    run.assert_on_workers()


def test_the_outer_keys_filter_the_rows_below_a_window(shop):
    run = shop.check(
        f"""SELECT c.id, x.id FROM customers c,
        LATERAL (SELECT id {OWN} ORDER BY id LIMIT 3) x WHERE c.id < 20"""
    )
    assert run.exchange_of("orders")["Exchange Rows"] < 400


def test_a_subquery_that_can_fail_runs_only_for_its_rows(shop):
    run = shop.check(
        f"""SELECT c.id, x.* FROM customers c, LATERAL
        (SELECT 1 / (o.customer - 30) {OWN} ORDER BY id LIMIT 1) x WHERE c.id < 9"""
    )
    assert len(run.rows) == 7


def test_a_subquerys_sort_key_raises_its_error(shop):
    with shop.settings(strategy="shuffle"), pytest.raises(psycopg2.Error, match="row"):
        shop.session.execute(
            """SELECT count(*) FROM customers c, (SELECT id FROM customers
            ORDER BY tenant, (SELECT day FROM orders)) x WHERE x.id = c.id"""
        )


@pytest.mark.parametrize("is_sharded", [False, True])
def test_a_large_value_is_cut_before_it_is_joined(shop, is_sharded):
    name = f"pages_{is_sharded}".lower()
    body = "SELECT string_agg(md5(g || '.' || i), '') FROM generate_series(1, 2000) i"
    shop.create(
        name,
        "level int, body text",
        by_hash("level", 3) if is_sharded else None,
        f"SELECT g, ({body}) FROM generate_series(0, 1) g",
    )
    join = f"FROM orders JOIN {name} ON level = day"
    run = shop.check(f"SELECT id, substr(body, 1, 20) {join}")
    assert run.strategies and len(run.rows) == 79 and run.total("Network Bytes") < 50000

    whole = f"SELECT id, body FROM orders JOIN {name} ON level = tenant"
    plan = shop.session.value(f"EXPLAIN (FORMAT JSON) {whole}")
    assert "Join Strategy" not in str(plan)


def test_a_worker_hashes_where_it_expects_one_row(shop):
    where = " AND ".join(f"{t}.id + {i} > 0" for i in range(9) for t in "oc")
    run = shop.check(f"SELECT count(*) {JOIN} WHERE {where}", strategy="shuffle")
    assert run.all("Join Method") == ["Hash"]


@pytest.mark.parametrize(
    "query, finding",
    [
        ("SELECT id FROM orders WHERE is_large(total)", "filter on orders"),
        (f"SELECT o.id {JOIN} WHERE is_large(total) AND c.id < 9", "filter on o"),
        (
            "SELECT is_large(total), count(*) FROM orders GROUP BY 1",
            "grouping of orders",
        ),
        (f"SELECT o.id {JOIN} ORDER BY is_large(total) LIMIT 3", "sort of o, c"),
    ],
)
def test_what_stays_here_is_explained(shop, query, finding):
    with shop.settings(log_decisions="on"):
        shop.session.take_notices()
        shop.session.execute(f"EXPLAIN {query}")
        [notice] = shop.session.take_notices()
    assert f"{finding} is not distributed: function is_large(numeric)" in notice
    advice = shop.session.execute("SELECT finding FROM join_opt.advise(%s)", [query])
    assert any(f"The {finding} stays off the workers" in text for text, in advice)


def test_advice_on_a_normalized_query(shop):
    query = f"""SELECT extract($1 FROM now() - interval $2), $7 {JOIN}
        WHERE is_large(total + $3) AND now() > current_date - $4 AND c.id IN ($5, $6)
        AND now() > timestamp with time zone $8 LIMIT $9"""
    advice = shop.session.execute("SELECT finding FROM join_opt.advise(%s)", [query])
    assert any("is_large" in text for text, in advice)
    with pytest.raises(psycopg2.errors.UndefinedFunction):
        shop.session.execute("SELECT join_opt.advise('SELECT nothing($1, $2)')")


def test_few_outer_keys_get_below_the_grouping(shop):
    run = shop.check(
        """SELECT c.id, (SELECT sum(total) FROM orders o WHERE o.customer = c.id),
            (SELECT array_agg(id ORDER BY id) FROM orders o
             WHERE o.customer = c.id)
        FROM customers c WHERE c.id <= 20"""
    )
    run.assert_on_workers()
    assert max(run.all("Exchange Rows")) < 2000


def test_excerpts_beside_a_subquery_and_a_lookup(shop):
    body = "SELECT string_agg(md5(g || '.' || i), '') FROM generate_series(1, 300) i"
    rows = f"SELECT g, g, ({body}) FROM generate_series(1, 300) g"
    shop.create("notes", "id int, day int, body text", by_hash("id", 3), rows)
    join = "FROM notes n JOIN orders o ON o.day = n.day WHERE o.id = 77"
    for value in (
        "length(body)",
        "body NOT IN (SELECT ARRAY[name]::text FROM customers)",
    ):
        for strategy in "shuffle", "broadcast":
            assert shop.check(f"SELECT {value} {join}", strategy=strategy).strategies


def test_a_parallel_worker_sorts_by_no_key_that_can_fail_ahead_of_the_join(db):
    for worker in db.workers:
        for name in "parallel_setup_cost", "parallel_tuple_cost":
            worker.execute(f"ALTER DATABASE {db.name} SET {name} = 0")
        worker.execute(f"ALTER DATABASE {db.name} SET min_parallel_table_scan_size = 0")
    rows = "SELECT i, i FROM generate_series(1, 12) i"
    db.create_sharded("a", "id int, k int", by_hash("k", 5), rows)
    db.create_local("b", "id int, k int", rows)
    db.coordinator.execute("SELECT postgres_fdw_disconnect_all()")
    db.coordinator.set(
        {"join_opt.strategy": "broadcast", "join_opt.join_method": "hash"}
    )
    query = """SELECT DISTINCT (b.k * 10000)::int2, a.k FROM a, b
        WHERE coalesce(a.id, 0) > 99"""
    assert db.coordinator.execute(query) == []
    assert "Broadcast" in str(db.coordinator.value(f"EXPLAIN (FORMAT JSON) {query}"))
