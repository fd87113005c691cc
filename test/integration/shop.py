"""Customers and their orders, sharded and plain, for the tests of everyday SQL."""

from twins import Twins

from harness import by_hash

CUSTOMERS = 2000
ORDERS = 30000


def create_shop(db):
    """Customer 1 has no orders, and every hundredth order has no customer."""
    shop = Twins(db)
    shop.create(
        "customers",
        "id int, tenant int, name text",
        by_hash("id", 3),
        f"SELECT i, i % 4, 'c' || i FROM generate_series(1, {CUSTOMERS}) i",
    )
    shop.create(
        "orders",
        "id int, tenant int, customer int, day int, total numeric, tags text[]",
        by_hash("id", 3),
        f"""SELECT i, i % 4, CASE WHEN i % 100 > 0 THEN 2 + i * 7 % {CUSTOMERS - 1} END,
            i / 40, i * 13 % 500 / 10.0, (ARRAY['a', 'b', NULL])[1:i % 4]
        FROM generate_series(1, {ORDERS}) i""",
    )
    shop.oracle.execute("CREATE INDEX ON orders (customer)")  # for its subplans
    return shop
