"""Foreign keys of sharded tables hold and act as those of ordinary ones."""

import pytest
from mirror import Mirror
from pairs import fails

SCHEMA = """
    CREATE TABLE shop (id int PRIMARY KEY);
    INSERT INTO shop SELECT generate_series(0, 9);
    CREATE TABLE orders (id int PRIMARY KEY, shop int DEFAULT 0
        REFERENCES shop ON UPDATE CASCADE ON DELETE SET DEFAULT);
    CREATE TABLE lines (order_id int REFERENCES orders ON DELETE CASCADE, n int,
        shop int REFERENCES shop ON DELETE SET NULL DEFERRABLE,
        PRIMARY KEY (order_id, n)) PARTITION BY LIST (n);
    CREATE TABLE firsts PARTITION OF lines FOR VALUES IN (1);
    INSERT INTO orders SELECT i, i % 10 FROM generate_series(1, 60) i;
    INSERT INTO lines SELECT i, 1, i % 3 FROM generate_series(1, 50) i"""
TABLES = ("shop", "orders", "lines")


@pytest.fixture
def shop(make_database):
    shop = Mirror.of(make_database, SCHEMA)
    shop.session.execute(
        """SELECT join_opt.replicate_table('shop');
        SELECT join_opt.distribute_tables('{orders, lines}', '{id, order_id}', 3)"""
    )
    return shop


def use_keys(shop):
    shop.fail(
        "23503",
        "INSERT INTO orders VALUES (100, 100)",
        "INSERT INTO lines SELECT i, 1 FROM generate_series(51, 70) i",
        "UPDATE lines SET shop = 77",
        "UPDATE shop SET id = 50 WHERE id = 1",
        "DELETE FROM shop WHERE id = 0",
    )
    shop.run(
        "UPDATE shop SET id = id + 100 WHERE id = (SELECT max(id) FROM shop)",
        "DELETE FROM shop WHERE id = (SELECT min(id) FROM shop WHERE id > 1)",
        "DELETE FROM orders WHERE id = (SELECT min(id) + 10 FROM orders)",
        "DELETE FROM orders WHERE id IN (SELECT max(order_id) FROM lines)",
    )
    shop.assert_alike(*TABLES)


def test_the_replica_role_turns_them_off(shop):
    shop.run(
        "BEGIN; SET LOCAL session_replication_role = replica",
        "SAVEPOINT early; DELETE FROM orders; ROLLBACK TO early",
        "DELETE FROM orders WHERE id < 9",
        "DELETE FROM orders USING lines WHERE id = order_id + 30",
        "INSERT INTO lines SELECT i, 1 FROM generate_series(101, 130) i",
        "SET LOCAL session_replication_role = origin",
        "DELETE FROM orders WHERE id BETWEEN 10 AND 20; COMMIT",
        "SET session_replication_role = replica",
        "DELETE FROM shop WHERE id = 2",
        "RESET session_replication_role",
        *(f"TABLE {table}" for table in TABLES),
    )
    assert shop.session.value("SELECT count(*) FROM lines") == 50 + 30 - 11
    shop.fail("23503", "INSERT INTO orders VALUES (100, 100)")


def test_they_hold_and_act_through_every_move(shop):
    use_keys(shop)
    shop.call("remove_worker('w2')")
    use_keys(shop)
    shop.session.execute("SELECT join_opt.connect_workers('{w2}')")
    assert len(shop.call("rebalance()")) == 3
    use_keys(shop)
    with fails("2BP01", "needs its replicas"):
        shop.call("undistribute_table('shop')")
    shop.call("undistribute_table('lines')")
    shop.run("UPDATE shop SET id = -id WHERE id > 100")
    shop.call("drop_leftovers()")
    use_keys(shop)
    shop.run(
        "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint"
        " WHERE contype = 'f'"
    )


def test_they_are_added_and_dropped(shop):
    add = "ALTER TABLE orders ADD CONSTRAINT k FOREIGN KEY (id) REFERENCES shop"
    shop.fail("23503", add)
    shop.fail("42703", "ALTER TABLE orders ADD FOREIGN KEY (nope) REFERENCES shop")
    shop.run(f"{add} NOT VALID")
    shop.fail("42710", add)
    shop.fail(
        "23503",
        "ALTER TABLE orders VALIDATE CONSTRAINT k",
        "INSERT INTO orders VALUES (99)",
    )
    shop.fail(
        "42704",
        "ALTER TABLE orders DROP CONSTRAINT k, DROP CONSTRAINT k",
        "ALTER TABLE orders VALIDATE CONSTRAINT k, DROP CONSTRAINT k",
        "ALTER TABLE orders DROP shop, DROP CONSTRAINT orders_shop_fkey",
    )
    shop.fail("2BP01", "DROP TABLE shop", "ALTER TABLE shop DROP id")
    shop.run(
        "ALTER TABLE orders DROP CONSTRAINT k",
        "ALTER TABLE orders ADD other int CONSTRAINT o REFERENCES shop"
        " DEFERRABLE INITIALLY DEFERRED NOT NULL DEFAULT 1",
        "BEGIN; UPDATE orders SET other = 33; INSERT INTO shop VALUES (33);"
        " SET CONSTRAINTS o IMMEDIATE; COMMIT",
        "BEGIN; SET CONSTRAINTS ALL DEFERRED;"
        " UPDATE lines SET shop = 34 WHERE order_id = 3;"
        " INSERT INTO shop VALUES (34); COMMIT",
        "ALTER TABLE shop RENAME id TO code; ALTER TABLE lines RENAME shop TO store",
        "ALTER TABLE shop ALTER code TYPE bigint;"
        " ALTER TABLE orders ALTER shop SET DEFAULT 1",
        "CREATE TABLE seconds PARTITION OF lines FOR VALUES IN (2)",
    )
    shop.fail(
        "23503", "UPDATE orders SET other = 35", "INSERT INTO lines VALUES (1, 2, 99)"
    )
    shop.run(
        "ALTER TABLE orders DROP CONSTRAINT o, DROP other",
        "DELETE FROM shop WHERE code IN (33, 5)",
        "ALTER TABLE lines DETACH PARTITION firsts",
        "ALTER TABLE firsts DROP CONSTRAINT lines_order_id_fkey",
        "DELETE FROM orders WHERE id < 9",
    )
    shop.assert_alike(*TABLES, "firsts")


def test_truncate_and_drop(shop):
    shop.fail("0A000", "TRUNCATE shop", "TRUNCATE shop, orders", "TRUNCATE orders")
    shop.run("BEGIN; TRUNCATE shop CASCADE", "TABLE lines", "TABLE orders", "ROLLBACK")
    shop.run(
        "DROP TABLE lines",
        "UPDATE shop SET id = 51 WHERE id = 1",
        "DELETE FROM orders WHERE id < 9",
    )
    assert shop.db.workers[0].value("SELECT count(*) FROM firsts_shards") > 9
    shop.run("DROP TABLE shop CASCADE", "INSERT INTO orders VALUES (100, 100)")
    shop.call("drop_leftovers()")
    shop.assert_alike("orders")


def test_what_a_worker_could_not_enforce_is_refused(shop):
    shop.session.execute(
        """CREATE TABLE here (id int PRIMARY KEY); CREATE TABLE apart (id int, o int);
        SELECT join_opt.distribute_table('apart', 'id', 2);
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN RETURN NEW; END'"""
    )
    for reason, statement in {
        "coordinator alone": "ALTER TABLE orders ADD FOREIGN KEY (id) REFERENCES here",
        "does not lead from": "ALTER TABLE apart ADD FOREIGN KEY (o) REFERENCES orders",
        "not colocated": "ALTER TABLE apart ADD FOREIGN KEY (id) REFERENCES orders",
        "another shard": "ALTER TABLE apart ADD FOREIGN KEY (id) REFERENCES shop"
        " ON DELETE SET NULL",
        "only a sharded": "CREATE TABLE new (id int REFERENCES orders)",
        "would not fire": "CREATE TRIGGER t AFTER DELETE ON lines"
        " FOR EACH ROW EXECUTE FUNCTION f()",
        "not a constant": "ALTER TABLE orders ALTER shop SET DEFAULT pg_backend_pid()",
        "leads from": "SELECT join_opt.redistribute_table('orders', 'id', 2)",
    }.items():
        with fails("0A000", reason):
            shop.session.execute(statement)
    shop.run("ALTER TABLE lines DROP CONSTRAINT lines_order_id_fkey")
    shop.call("redistribute_table('orders', 'id', 2)")
    shop.run("UPDATE shop SET id = 55 WHERE id = 5")
    shop.call("drop_leftovers()")
    shop.assert_alike(*TABLES)


def test_errors_that_come_before_our_own(make_database):
    tables = Mirror.of(
        make_database,
        """CREATE TABLE dim (
            id int PRIMARY KEY, up int REFERENCES dim INITIALLY DEFERRED);
        CREATE TABLE log (gone int, id int, day int,
            dim int CONSTRAINT k REFERENCES dim) PARTITION BY RANGE (day);
        ALTER TABLE log DROP gone;
        CREATE TABLE early PARTITION OF log FOR VALUES FROM (0) TO (10);
        CREATE TRIGGER same BEFORE UPDATE ON log
            FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
        INSERT INTO log VALUES (1, 1)""",
    )
    tables.call("replicate_table('dim')")
    tables.call("distribute_table('log', 'id')")
    tables.fail("23514", "UPDATE early SET day = 11")
    tables.fail(
        "55006", "INSERT INTO dim VALUES (1, 1); ALTER TABLE log DROP CONSTRAINT k"
    )
