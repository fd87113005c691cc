"""Expressions on the forms that only the cache gives: scaled, and from a dictionary."""

import itertools

from harness import running_cluster
from test_column_cache import COLUMNS, ROWS, SPARSE, cached_rows, create_table, warm

BOUNDS = ["0.25", "0.2501", "-0.001", "1e17"]
CONDITIONS = [
    *(
        f"price {operator} {bound} AND 80.005 > price"
        for operator, bound in itertools.product(["<", "<=", "=", ">", ">="], BOUNDS)
    ),
    "price NOT IN (0.250, 0.13, 0.131, 1e17)",
    "label IN ('L1', 'L10', 'x') OR label IS NULL",
    "label <> 'L0' AND 100 / substr(label, 2)::int > 20",
    "label ILIKE 'l1%' OR price > 80",
]
VALUES = [
    "lower(label) || coalesce(label, '?')",
    "CASE WHEN label <> 'L0' AND t.k > 3 THEN 100 / substr(label, 2)::int END",
    "CASE WHEN t.k < 2 THEN repeat(label, 3000) END",
    "price / 7",
    "price::text",
    "round(price * t.k, 1)",
    "greatest(price, 40)",
    "CASE WHEN t.k > 9 THEN price ELSE 0 END",
    "extract(year FROM day)",
]


def test_cached_columns_give_what_the_heap_gives(installation):
    # Any other snapshot on a shared server would keep pages from being all-visible.
    with running_cluster(installation, 1) as cluster:
        db = cluster.create_database(connect_workers=True)
        create_table(db, COLUMNS, ROWS, SPARSE)
        assert warm(db, "SELECT t.* FROM t JOIN d USING (k)") == ROWS

        # An outer join's conditions stay with it, where no scan takes them as bounds.
        joined = "FROM t LEFT JOIN d ON t.k = d.k"
        for query in [
            *(f"SELECT count(name) {joined} AND ({test})" for test in CONDITIONS),
            *(f"SELECT {value}, count(name) {joined} GROUP BY 1" for value in VALUES),
        ]:
            assert cached_rows(db.coordinator, query) == ROWS, query
        db.close()
