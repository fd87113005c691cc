"""A shop's database, and the queries of its dashboards and its ORM."""

import statistics
from collections.abc import Iterator
from datetime import date

from harness import explain

from . import plans
from .report import Results, figure, usage_of
from .suite import Suite, Table, Workload
from .systems import JOIN_OPT, ONE_NODE, System
from .verdict import Verdict, judge

_PRELUDE = """
CREATE TYPE order_status AS ENUM ('new', 'paid', 'shipped', 'returned', 'cancelled');
CREATE FUNCTION size_of(total numeric) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$ BEGIN
    RETURN CASE WHEN total < 50 THEN 'S' WHEN total < 200 THEN 'M' ELSE 'L' END;
END $$"""

_BOTH = "FROM orders o JOIN customers c ON c.id = o.customer_id"
_BY_COUNTRY = "SELECT c.country, {} " + _BOTH + " WHERE {} GROUP BY 1 ORDER BY 1"
_PAGE = f"SELECT o.id, c.email, o.total {_BOTH}"
_ITEMS = "JOIN items i ON i.order_id = o.id"
_OWN_ORDERS = "FROM orders o WHERE o.customer_id = c.id"

QUERIES = {
    "by-month": "SELECT date_trunc('month', o.ordered_at), c.country, sum(o.total)"
    f" {_BOTH} GROUP BY 1, 2 ORDER BY 1, 2",
    "by-day": "SELECT ordered_at::date, count(*) FROM orders GROUP BY 1 ORDER BY 1",
    "to-char": "SELECT to_char(o.ordered_at, 'YYYY-MM'), sum(i.qty * i.price)"
    f" FROM orders o {_ITEMS} GROUP BY 1 ORDER BY 1",
    "last-week": _BY_COUNTRY.format("sum(o.total)", "o.ordered_at >= current_date - 7"),
    "one-day": _BY_COUNTRY.format(
        "sum(o.total)", "o.ordered_at::date = current_date - 30"
    ),
    "first-month": _BY_COUNTRY.format(
        "count(*)",
        "o.ordered_at BETWEEN c.created_at AND c.created_at + interval '30 days'",
    ),
    "date-spine": "SELECT d::date, count(o.id)"
    " FROM generate_series(current_date - 30, current_date, interval '1 day') d"
    " LEFT JOIN orders o ON o.ordered_at::date = d::date GROUP BY 1 ORDER BY 1",
    "concat": "SELECT concat(c.first_name, ' ', c.last_name), sum(o.total)"
    f" {_BOTH} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    "jsonb": "SELECT o.meta ->> 'channel', c.attrs ->> 'plan', sum(o.total)"
    f" {_BOTH} GROUP BY 1, 2 ORDER BY 1, 2",
    "enum-order": _BY_COUNTRY.format("count(*)", "o.status >= 'shipped'"),
    "own-function": _BY_COUNTRY.format(
        "count(*)", "size_of(o.total) = 'L' AND c.tenant = 3"
    ),
    "latest-three": "SELECT c.id, x.id FROM customers c,"
    f" LATERAL (SELECT id {_OWN_ORDERS} ORDER BY ordered_at DESC LIMIT 3) x"
    " WHERE c.id <= 1000 ORDER BY 1, 2",
    "nested-json": "SELECT c.id,"
    f" (SELECT jsonb_agg(o.total ORDER BY o.id) {_OWN_ORDERS})"
    " FROM customers c WHERE c.id <= 500 ORDER BY 1",
    "tags": "SELECT tag, sum(i.qty) FROM items i JOIN products p"
    " ON p.id = i.product_id, unnest(p.tags) tag GROUP BY 1 ORDER BY 1",
    "first-page": f"{_PAGE} ORDER BY o.ordered_at DESC LIMIT 50",
    "next-page": f"{_PAGE} WHERE o.id > 250000 ORDER BY o.id LIMIT 50",
    "one-order": f"SELECT o.id, i.line, c.email {_BOTH} {_ITEMS}"
    " WHERE o.id = 4242 ORDER BY 2",
    "one-customer": f"SELECT o.id, sum(i.qty) FROM orders o {_ITEMS}"
    " WHERE o.customer_id = 777 GROUP BY 1 ORDER BY 1",
}

_MEAN_LIMIT, _PADDING = 0.5, 0.005
_EACH_LIMIT, _ALLOWANCE = 1.5, 0.02


def _rows(count: int, columns: str) -> str:
    return f"SELECT i, {columns} FROM generate_series(1, {count}) i"


def _one_of(*words: str) -> str:
    return f"(ARRAY{list(words)})[1 + mod(i, {len(words)})]"


def _tables(scale: float) -> list[Table]:
    customers, orders = round(200_000 * scale), round(1_000_000 * scale)
    customer = f"1 + abs(mod(hashint4(i), {customers}))"
    countries = _one_of("US", "DE", "JP", "FR", "BR")
    domains = _one_of("mail.example", "Corp.example", "web.example")
    return [
        Table(
            "products",
            "id int, name text, category varchar(30), price numeric(10,2), tags text[]",
            _rows(
                2000,
                "'Product ' || md5(i::text), 'cat' || mod(i, 20), 1 + mod(i, 97),"
                " ARRAY['t' || mod(i, 7), 't' || mod(i, 11)]",
            ),
            local=True,
            primary_key="id",
        ),
        Table(
            "customers",
            "id bigint, tenant int NOT NULL, first_name text, last_name text,"
            " email varchar(200), country text, created_at timestamptz, attrs jsonb",
            _rows(
                customers,
                "mod(i, 20), 'Fn' || mod(i, 997), 'Ln' || mod(i, 4999),"
                f" 'User' || i || '@' || {domains}, {countries},"
                " current_date - 900 + mod(i, 900), jsonb_build_object("
                f"'plan', {_one_of('free', 'pro', 'team')}, 'age', 18 + mod(i, 60))",
            ),
            primary_key="id",
            indexes=("email",),
        ),
        Table(
            "orders",
            "id bigint, tenant int NOT NULL, customer_id bigint, store_id int,"
            " ordered_at timestamptz NOT NULL, status order_status,"
            " total numeric(12,2), meta jsonb",
            _rows(
                orders,
                f"mod({customer}, 20), {customer}, 1 + mod(i, 50),"
                f" current_date::timestamptz - ({orders} - i) * interval '1 minute',"
                " (enum_range(NULL::order_status))[1 + abs(mod(hashint4(-i), 5))],"
                " abs(mod(hashint4(i + 7), 30000)) / 100.0,"
                f" jsonb_build_object('channel', {_one_of('web', 'app', 'pos')})",
            ),
            primary_key="id",
            indexes=("customer_id, ordered_at", "ordered_at"),
        ),
        Table(
            "items",
            "order_id bigint, line int, product_id int, qty int, price numeric(10,2)",
            "SELECT 1 + i / 2, mod(i, 2), 1 + abs(mod(hashint4(i), 2000)),"
            " 1 + mod(i, 5), abs(mod(hashint4(-i), 9000)) / 100.0"
            f" FROM generate_series(0, {2 * orders - 1}) i",
            primary_key="order_id, line",
        ),
    ]


def everyday_suite(scale: float) -> Suite:
    return Suite(
        "everyday",
        scale,
        _tables(scale),
        [Workload(name, query) for name, query in QUERIES.items()],
        managed=True,
        prelude=_PRELUDE,
        conf=("TimeZone = 'Europe/Berlin'",),
        edition=f"on {date.today()}",
    )


def verdicts(results: Results) -> Iterator[Verdict]:
    times = {
        name: (ours.seconds, theirs.seconds)
        for name, by_system in results.items()
        if (ours := usage_of(by_system, JOIN_OPT))
        and (theirs := usage_of(by_system, ONE_NODE))
    }
    mean = f"everyday: a geometric mean of at most {_MEAN_LIMIT}x {ONE_NODE}'s time"
    each = f"everyday: no query above {_EACH_LIMIT}x plus {_ALLOWANCE * 1000:g} ms"
    if len(times) < len(QUERIES):
        yield from (Verdict(mean), Verdict(each))
        return
    basis = [by_system[JOIN_OPT] for by_system in results.values()]
    ratio = statistics.geometric_mean(
        (ours + _PADDING) / (theirs + _PADDING) for ours, theirs in times.values()
    )
    yield judge(mean, f"{figure(ratio)}x", ratio <= _MEAN_LIMIT, basis)
    slow = [n for n, (a, b) in times.items() if a > _EACH_LIMIT * b + _ALLOWANCE]
    yield judge(each, ", ".join(slow) or "none is", not slow, basis)


def policy_verdict(system: System) -> Verdict:
    """Plans the queries again for a tenant, in a transaction that is rolled back."""
    mappings = "".join(
        f"CREATE USER MAPPING FOR tenant SERVER {server.name}"
        " OPTIONS (user 'postgres', password_required 'false');"
        for server in system.database.worker_servers
    )
    policies = "".join(
        f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON {table}"
        " USING (tenant = current_setting('app.tenant')::int);"
        for table in ("customers", "orders")
    )
    with system.connect() as session:

        def joins_here() -> dict[str, int]:
            return {
                name: plans.coordinator_joins(explain(session, query, options=""))
                for name, query in QUERIES.items()
            }

        before = joins_here()
        session.execute(
            f"""BEGIN; CREATE ROLE tenant IN ROLE pg_read_all_data; {mappings}
            {policies} SET app.tenant = 3; SET ROLE tenant"""
        )
        lost = [name for name, count in joins_here().items() if count > before[name]]
        session.execute("ROLLBACK")
    target = "everyday: a tenant's policy takes no join off the workers"
    return Verdict(target, ", ".join(lost) or "none", not lost)
