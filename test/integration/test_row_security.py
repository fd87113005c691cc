"""Policies and barrier views run on the workers, ahead of what could leak a row."""

import psycopg2
import pytest
from shop import create_shop

# Order 3 is tenant 3's, and each of these fails for it alone.
LEAKS = [
    "1 / (o.id - 3) <> 7",
    "(CASE o.id WHEN 3 THEN 'x' ELSE '1' END || o.tenant)::int > 0",
    "o.total * (CASE o.id WHEN 3 THEN 1e131071 ELSE 1 END) * 10 >= 0",
    "tell(o.id)",
]
QUERIES = [
    "SELECT count(*) FROM {} o WHERE {}",
    "SELECT o.id FROM {} o WHERE {}",
    "SELECT c.name, o.id FROM customers c JOIN {} o ON o.customer = c.id AND {}",
    "SELECT count(*) FROM customers c JOIN {} o ON o.id = c.id AND ({} OR c.id < 0)",
    "SELECT count(*) FROM (SELECT * FROM {} ORDER BY id LIMIT 9000) o, customers c"
    " WHERE c.id = o.id AND {}",
]


@pytest.fixture(scope="module")
def shop(make_module_database):
    db = make_module_database(connect_workers=True)
    shop = create_shop(db)
    role = f"tenant_{db.name}"
    shop.session.execute(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA plain TO {role}")
    for server in db.worker_servers:
        shop.session.execute(
            f"""CREATE USER MAPPING FOR {role} SERVER {server.name}
            OPTIONS (user 'postgres', password_required 'false')"""
        )
    tenant = "tenant = current_setting('app.tenant')::int"
    shop.both(
        f"""ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON orders USING ({tenant});
        CREATE VIEW visible WITH (security_barrier) AS
            SELECT * FROM orders WHERE {tenant} AND lower(tenant::text) <> '';
        CREATE FUNCTION tell(id int) RETURNS bool LANGUAGE plpgsql STABLE COST 0.0001 AS
            'BEGIN IF id % 4 <> 1 THEN RAISE ''saw %'', id; END IF; RETURN true; END';
        GRANT SELECT ON customers, orders, visible TO {role};
        SET app.tenant = 1; SET ROLE {role}"""
    )
    yield shop
    shop.both("RESET ROLE")
    shop.session.execute(f"DROP OWNED BY {role} CASCADE; DROP ROLE {role}")


@pytest.mark.parametrize("strategy", ["auto", "broadcast", "shuffle"])
@pytest.mark.parametrize("source", ["orders", "visible"])
def test_a_report_runs_on_the_workers(shop, source, strategy):
    query = f"""SELECT c.tenant, sum(o.total), count(*) FROM {source} o
        JOIN customers c ON c.id = o.customer WHERE o.total > 5 GROUP BY 1"""
    for tenant in 2, 1:
        shop.both(f"SET app.tenant = {tenant}")
        run = shop.check(query, strategy=strategy)
        run.assert_on_workers()
        assert 6000 < sum(int(row[2]) for row in run.rows) < 7500


@pytest.mark.parametrize("leak", LEAKS)
@pytest.mark.parametrize("source", ["orders", "visible"])
def test_no_condition_sees_a_hidden_row(shop, source, leak):
    for query in QUERIES:
        for strategy in "auto", "broadcast", "shuffle":
            assert shop.check(query.format(source, leak), strategy=strategy).rows


def test_the_conditions_would_leak(shop):
    shop.session.execute("SET app.tenant = 3")
    for leak in LEAKS:
        with pytest.raises(psycopg2.Error):
            shop.session.execute(QUERIES[0].format("orders", leak))
    shop.session.execute("SET app.tenant = 1")


def test_a_stock_scan_keeps_a_leaky_filter_behind_the_policy(shop):
    query = f"SELECT o.id, o.xmin IS NULL FROM orders o WHERE {LEAKS[0]}"
    run = shop.check(query)
    assert "Foreign Scan" in run.all("Node Type") and len(run.rows) == 7500


@pytest.mark.parametrize("source", ["orders", "visible"])
def test_turning_the_extension_off_shows_no_hidden_row(shop, source):
    for leak in LEAKS:
        for query in QUERIES:
            statement = query.format(source, leak)
            rows = shop.check(statement).rows
            found = shop.session.execute(
                f"SET LOCAL join_opt.enabled = off; {statement}"
            )
            assert len(found) == len(rows)


def test_only_a_leaky_condition_gets_a_barrier(shop):
    join = "SELECT count(*) FROM customers c JOIN orders o ON o.id = c.id"
    assert "Security Barrier" not in shop.check(join, strategy="shuffle").labels
    leaky = shop.check(f"{join} + o.day / 1000", strategy="shuffle")
    assert "Security Barrier" in leaky.labels
