"""A star schema, and one workload for each way of joining it."""

from . import reports
from .suite import Movement, Suite, Table, Workload

_DEFAULT_BROADCAST_THRESHOLD_KB = 10 * 1024
_TINY_ROWS = 1000

FORCED_SHUFFLE = {"join_opt.strategy": "shuffle"}

_TOTAL = "SELECT count(*), sum(amount) FROM orders"
SELECTIVE = f"{_TOTAL} JOIN dim USING (user_id) WHERE user_level = 1"


def order_count(scale: float) -> int:
    return round(10_000_000 * scale)


def user_count(scale: float) -> int:
    return order_count(scale) // 20


def draw(seed: int, limit: int) -> str:
    """SQL for a value in 1..limit that looks random, yet is the same everywhere."""
    return f"(abs(hashint8extended(i, {seed}) % {limit}) + 1)"


def generated(count: int, *values: str) -> str:
    return f"SELECT i, {', '.join(values)} FROM generate_series(1::int8, {count}) i"


def _tables(scale: float) -> list[Table]:
    orders, users = order_count(scale), user_count(scale)
    dim_columns = "user_id bigint, user_name text, user_level int"
    dim_rows = generated(users, "'user ' || i", draw(1, 100))
    return [
        Table(
            "orders",
            "order_id bigint, user_id bigint, amount numeric(12,2), dt date",
            generated(
                orders,
                draw(2, users * 11 // 10),  # so dim matches 91% of the orders
                f"{draw(3, 100_000)} / 100.0",
                f"date '2024-01-01' + {draw(4, 365)}::int",
            ),
        ),
        Table("dim", dim_columns, dim_rows, dimension=True),
        Table("local_dim", dim_columns, dim_rows, local=True, dimension=True),
        Table(
            "payments",
            "payment_id bigint, order_id bigint, paid numeric(12,2)",
            generated(orders // 2, draw(5, orders), f"{draw(6, 100_000)} / 100.0"),
        ),
        Table(
            "clicks",
            "click_id bigint, user_id bigint",
            generated(orders // 10, draw(7, orders)),
        ),
        *(
            Table(
                name, "id bigint, k bigint", generated(_TINY_ROWS, draw(n, _TINY_ROWS))
            )
            for n, name in enumerate(["tiny_a", "tiny_b"], start=8)
        ),
    ]


def _workloads(scale: float) -> list[Workload]:
    # Scaled with the data, the threshold leads to the plans of the full size.
    threshold = round(_DEFAULT_BROADCAST_THRESHOLD_KB * scale)
    auto = {} if scale == 1 else {"join_opt.broadcast_threshold": f"{threshold}kB"}

    broadcast = Movement(("Broadcast",))
    one_side, both_sides = Movement(("Shuffle",), 1), Movement(("Shuffle",), 2)

    by_level = (
        "SELECT user_level, count(*), sum(amount)"
        " FROM orders LEFT JOIN {} USING (user_id) GROUP BY 1 ORDER BY 1"
    )
    paid = (
        "SELECT count(*), sum(amount), sum(paid)"
        " FROM orders {} payments USING (order_id)"
    )
    many_rows = (
        "SELECT order_id, amount, user_name FROM orders JOIN dim USING (user_id)"
        " WHERE user_level <= 25"
    )
    tiny = "SELECT count(*), sum(a.id + b.id) FROM tiny_a a JOIN tiny_b b USING (k)"
    return [
        Workload("scan", _TOTAL, Movement(()), auto),
        Workload("broadcast", by_level.format("local_dim"), broadcast, auto),
        Workload("broadcast-sharded", by_level.format("dim"), broadcast, auto),
        Workload("selective", SELECTIVE, broadcast, auto),
        Workload("one-sided", paid.format("JOIN"), one_side, auto),
        Workload("full", paid.format("FULL JOIN"), one_side, auto),
        # The keys of clicks alone would fit a broadcast.
        Workload(
            "two-sided",
            f"{_TOTAL} JOIN clicks USING (user_id)",
            both_sides,
            FORCED_SHUFFLE,
        ),
        Workload("many-rows", many_rows, settings=auto, ordered=False),
        Workload("tiny", tiny, repetitions=50),
        Workload("tiny-shuffle", tiny, both_sides, FORCED_SHUFFLE, repetitions=50),
    ]


def star_suite(scale: float) -> Suite:
    return Suite("star", scale, _tables(scale), _workloads(scale))


def report_suite(scale: float) -> Suite:
    """Other queries of the same tables."""
    return Suite("reports", scale, _tables(scale), reports.WORKLOADS)
