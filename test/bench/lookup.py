"""Does a lookup of a few keys take as long in ten times the rows?"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from harness import Database, by_hash

from .race import Variant, race, stock_answer
from .report import figure
from .star import order_count
from .suite import SHARDS, WORKERS, Workload
from .systems import System
from .verdict import Verdict, judge

_KEYS = 10
_TIME_LIMIT = 2
_REPETITIONS = 20
_SCHEMA = "lookup"

# Unique, and unrelated to the shard key and to the order of the rows.
_CODE = "{} * 7919 % 100000007"
_QUERY = (
    f"SELECT code, amount FROM {_SCHEMA}.wanted {{}} {{}} t USING (code) ORDER BY code"
)


def _copy_orders(database: Database, rows: int) -> str:
    """Each worker copies its own shards, which is far quicker than loading."""
    table = f"{_SCHEMA}.rows_{rows}"

    def fill(worker: int) -> None:
        for shard in range(worker, SHARDS, WORKERS):
            database.workers[worker].execute(
                f"CREATE UNLOGGED TABLE {table}_{shard} AS"
                f" SELECT order_id, {_CODE.format('order_id')} AS code, amount"
                f" FROM orders_{shard} WHERE order_id <= {rows};"
                f" CREATE INDEX ON {table}_{shard} (code)"
            )

    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(fill, range(WORKERS)))

    layout, execute = by_hash("order_id", SHARDS), database.coordinator.execute
    columns = "order_id bigint, code bigint, amount numeric(12,2)"
    execute(f"CREATE TABLE {table} ({columns}) PARTITION BY {layout.partition_by}")
    for shard, bound in enumerate(layout.bounds):
        execute(
            f"CREATE FOREIGN TABLE {table}_{shard} PARTITION OF {table} {bound}"
            f" SERVER {database.worker_servers[shard % WORKERS].name}"
        )
    execute("SELECT join_opt.analyze(%s)", [table])
    return table


def _create_keys(database: Database, rows: int) -> str:
    """The first of them matches nothing.  Returns them as a list in SQL."""
    execute = database.coordinator.execute
    execute(
        f"CREATE TABLE {_SCHEMA}.wanted AS SELECT {_CODE.format('i')} AS code"
        f" FROM generate_series(0::int8, {rows - 1}, {-(-rows // _KEYS)}) i;"
        f" ANALYZE {_SCHEMA}.wanted"
    )
    return ", ".join(str(code) for code, in execute(f"TABLE {_SCHEMA}.wanted"))


def verdicts(system: System, scale: float, runs: int) -> Iterator[Verdict]:
    database, many = system.database, order_count(scale)
    sizes = (many // 10, many)
    drop = f"DROP SCHEMA IF EXISTS {_SCHEMA} CASCADE"

    with ExitStack() as cleanup:
        print("Indexing two copies of orders")
        database.everywhere(f"{drop}; CREATE SCHEMA {_SCHEMA}")
        cleanup.callback(database.everywhere, drop)
        tables = [_copy_orders(database, rows) for rows in sizes]
        keys = _create_keys(database, min(sizes))

        def variant(join: str, rows: int, table: str) -> Variant:
            # Spelling out the keys spares the oracle from fetching every row.
            matches = f"(SELECT * FROM {table} WHERE code IN ({keys}))"
            workload = Workload(
                f"lookup, {join}, {rows:,} rows",
                _QUERY.format(join, table),
                answer=stock_answer(database, _QUERY.format(join, matches)),
                repetitions=_REPETITIONS,
            )
            return Variant(workload)

        for join in ("JOIN", "LEFT JOIN"):
            variants = [variant(join, *pair) for pair in zip(sizes, tables)]
            small, large = race(system, variants, runs).values()
            growth = large.used.seconds / small.used.seconds
            yield judge(
                f"lookup, {join}: at most {_TIME_LIMIT}x the time in 10x the rows",
                f"{figure(growth)}x ({figure(large.used.seconds * 1000)} ms)",
                growth <= _TIME_LIMIT,
                [small, large],
            )
