"""Tables to write to, and one statement for each kind of write."""

from dataclasses import dataclass

from .star import generated
from .suite import Suite, Table

INSERT_SAME_KEY, INSERT_OTHER_KEY, COPY = "insert-same-key", "insert-other-key", "copy"

_ORDERS = "order_id bigint, user_id bigint, amount numeric(12,2), dt date"
_LABELLED = (
    "order_id bigint, user_id bigint, amount numeric(12,2), user_name text,"
    " user_level int"
)
_LABELLED_ORDERS = (
    "SELECT order_id, user_id, amount, user_name, user_level"
    " FROM orders LEFT JOIN dim USING (user_id)"
)


@dataclass(frozen=True)
class Write:
    name: str
    table: str  # the one that it changes
    statement: str
    limit: float  # the most time that join_opt may take, as a share of one node's
    input_query: str | None = None  # its rows go to a CSV file, whose path is %s


def _order_count(scale: float) -> int:
    return round(2_000_000 * scale)


def _orders(scale: float, count: int) -> str:
    users = _order_count(scale) // 20
    return generated(
        count,
        f"abs(hashint8(i)) % {users * 11 // 10}",  # so dim matches 91% of the orders
        "(i % 9999 / 100.0)::numeric(12,2)",
        "date '2024-01-01' + (i % 365)::int",
    )


def write_suite(scale: float) -> Suite:
    orders = _order_count(scale)
    tables = [
        Table("orders", _ORDERS, _orders(scale, orders), primary_key="order_id"),
        Table(
            "dim",
            "user_id bigint, user_name text, user_level int",
            generated(orders // 20, "'user_' || i", "i % 100"),
            local=True,
            reference=True,
            primary_key="user_id",
        ),
        # A tenth of them belong to no order.
        Table(
            "changes",
            "change_id bigint, order_id bigint, amount numeric(12,2)",
            generated(orders // 10, "i * 11", "1"),
        ),
        Table("wide", _LABELLED, ()),
        Table("by_user", _LABELLED, (), key="user_id"),
        Table("loaded", _ORDERS, ()),
    ]
    return Suite("writes", scale, tables, (), managed=True)


def bulk_writes(scale: float, share: float = 1) -> list[Write]:
    """Those that only add rows, with this share of their rows."""
    count = round(_order_count(scale) * share)
    rows = _LABELLED_ORDERS + f" WHERE order_id <= {count}" * (share < 1)
    return [
        Write(INSERT_SAME_KEY, "wide", f"INSERT INTO wide {rows}", 0.4),
        Write(INSERT_OTHER_KEY, "by_user", f"INSERT INTO by_user {rows}", 0.5),
        Write(
            COPY,
            "loaded",
            "COPY loaded FROM %s (FORMAT csv)",
            1.5,
            _orders(scale, count // 4),
        ),
    ]


def all_writes(scale: float) -> list[Write]:
    changes = {
        "update-from": "UPDATE orders o SET amount = c.amount"
        " FROM changes c WHERE c.order_id = o.order_id",
        "delete-using": "DELETE FROM orders o"
        " USING changes c WHERE c.order_id = o.order_id",
        "upsert": "INSERT INTO orders SELECT order_id, 0, amount, NULL FROM changes"
        " ON CONFLICT (order_id) DO UPDATE SET amount = excluded.amount",
        "merge": "MERGE INTO orders o USING changes c ON c.order_id = o.order_id"
        " WHEN MATCHED THEN UPDATE SET amount = c.amount"
        " WHEN NOT MATCHED THEN INSERT VALUES (c.order_id, 0, c.amount, NULL)",
    }
    return [
        *bulk_writes(scale),
        *(Write(name, "orders", sql, 0.8) for name, sql in changes.items()),
    ]
