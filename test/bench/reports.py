"""Reports on the star schema, each with other work above its join."""

from decimal import Decimal

from .suite import Workload

_BY_USER = "FROM orders JOIN dim USING (user_id)"

_QUERIES = {
    "broadcast": "SELECT user_level, count(*), sum(amount)"
    " FROM orders LEFT JOIN local_dim USING (user_id) GROUP BY 1",
    "one-sided": "SELECT count(*), sum(paid), sum(amount)"
    " FROM orders JOIN payments USING (order_id)",
    "two-sided": "SELECT count(*), sum(amount) FROM orders JOIN clicks USING (user_id)",
    "both-sides": "SELECT count(*), sum(amount * user_level),"
    f" max(order_id + user_level) {_BY_USER}",
    "distinct": "SELECT user_level, count(DISTINCT order_id % 100000)"
    f" {_BY_USER} GROUP BY 1",
    "window": "SELECT sum(r) FROM (SELECT row_number()"
    " OVER (PARTITION BY user_id ORDER BY dt, order_id) r FROM orders) x",
    "text-groups": f"SELECT user_name, sum(amount * user_level) {_BY_USER}"
    " GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    "by-month": "SELECT date_trunc('month', dt), user_level, sum(amount)"
    f" {_BY_USER} GROUP BY 1, 2",
    "median": "SELECT user_level, percentile_cont(0.5)"
    f" WITHIN GROUP (ORDER BY amount) {_BY_USER} GROUP BY 1",
    "range-join": "SELECT lo, count(*) FROM orders JOIN"
    " (SELECT g * 10 lo, g * 10 + 10 hi FROM generate_series(0, 99) t(g)) b"
    " ON amount >= lo AND amount < hi WHERE order_id < 1000000 GROUP BY 1",
}

# DuckDB's median of decimals is a decimal, which has no room for half a cent.
_SLACK = {"median": Decimal("0.0051")}

WORKLOADS = [
    Workload(
        f"report-{name}",
        query,
        ordered="LIMIT" in query,
        duckdb_slack=_SLACK.get(name, 0),
    )
    for name, query in _QUERIES.items()
]
NAMES = [workload.name for workload in WORKLOADS]
