"""The workers' batch nodes against plain PostgreSQL: keys, spilling and sums."""


import random

import psycopg2
import pytest

from harness import assert_same_answer, by_hash, explain, find_all
from test_kernels import TYPES

# Each column is a function of the key k, in as many spellings as its type allows.
KEY_COLUMNS = {
    "i2 smallint": "k",
    "i4 int": "k",
    "i8 bigint": "k",
    "o oid": "4294950000 + k",
    "d date": "date '2000-01-01' + k",
    "ts timestamp": "timestamp '2000-01-01' + k * interval '1 hour'",
    "u uuid": "md5(k::text)::uuid",
    "f float8": "CASE WHEN k = 1 THEN 'NaN' ELSE k::float8 * (id % 2 * 2 - 1) END",
    "n numeric": "round(k, id % 3)",
    "c bpchar": "k || repeat(' ', id % 3)",
    "b bytea": "k::text::bytea",
    "t text": """CASE k % 100
        WHEN 1 THEN repeat(k::text, 3000)
        WHEN 2 THEN (SELECT string_agg(md5(k || ':' || g), '' ORDER BY g)
                     FROM generate_series(1, 300) g)
        ELSE repeat('k', k % 13) || k END""",
}

JOINS = {
    kind: f"SELECT l.id, r.id, r.n FROM {{}} l {kind} JOIN {{}} r ON {{}}"
    for kind in ("INNER", "LEFT", "RIGHT", "FULL")
} | {
    kind: f"SELECT l.id, l.n FROM {{}} l WHERE {kind} (SELECT FROM {{}} r WHERE {{}})"
    for kind in ("EXISTS", "NOT EXISTS")
}


def create_keyed(db, table, keys):
    array = ",".join("NULL" if key is None else str(key) for key in keys)
    db.create_sharded(
        table,
        ", ".join(["id int", *KEY_COLUMNS]),
        by_hash("id", 4),
        f"""SELECT id, {", ".join(KEY_COLUMNS.values())}
            FROM (SELECT k, place::int AS id
                  FROM unnest('{{{array}}}'::int[]) WITH ORDINALITY u (k, place)) s""",
    )


def random_decimal(rng):
    digits = rng.randrange(10 ** rng.randint(1, 21))
    return f"{rng.choice('+-')}{digits}e{rng.randint(-20, 4)}"


@pytest.fixture(scope="module")
def data(make_module_database):
    db = make_module_database(connect_workers=False)
    for worker in db.workers:
        worker.execute(f"ALTER DATABASE {db.name} SET work_mem = '64kB'")
        worker.execute(f"ALTER DATABASE {db.name} SET hash_mem_multiplier = 1")
    db.connect_workers()

    rng = random.Random(1)

    def keys(count):
        return [rng.randrange(9000) if i % 20 else None for i in range(count)]

    create_keyed(db, "a", [0, 0, 1, 7, 7, *keys(12000)])
    create_keyed(db, "b", [0, 0, 1, 7, 7, *keys(9000)])
    create_keyed(db, "hot", [7] * 10000 + [None] * 2000 + keys(7000))
    create_keyed(db, "empty", [])
    for name in "int4", "int8", "numeric":
        rows = list(enumerate([*TYPES[name][0], None]))
        db.create_sharded(f"edge_{name}", f"id int, v {name}", by_hash("id", 2), rows)
    decimals = [(i, random_decimal(rng), random_decimal(rng)) for i in range(6000)]
    db.create_sharded(
        "decimals", "id int, x numeric, y numeric", by_hash("id", 4), decimals
    )

    db.coordinator.set({"join_opt.strategy": "shuffle", "join_opt.join_method": "hash"})
    return db


def check(db, query):
    """Compare the answer, see that the workers joined, and return the bytes spilled."""
    assert_same_answer(db.coordinator, query)
    plan = explain(db.coordinator, query)
    assert find_all(plan, "Join Strategy")
    return sum(find_all(plan, "Spilled Bytes"))


@pytest.mark.parametrize(
    "condition",
    [
        *(f"l.{c} = r.{c}" for c in (column.split()[0] for column in KEY_COLUMNS)),
        "l.i2 = r.i8",
        "l.i8 = r.i4",
        "l.i4 = r.i4 AND l.t = r.t AND l.n = r.n",
        "l.i4 + 1 = r.i8 - 1",
    ],
)
def test_key_types(data, condition):
    assert check(data, JOINS["FULL"].format("a", "b", condition)) > 0


@pytest.mark.parametrize("kind", JOINS)
@pytest.mark.parametrize("extra", ["true", "(l.id + r.id) % 3 = 0"])
@pytest.mark.parametrize("tables", ["a b", "a hot", "hot a"])
def test_spilling_joins(data, kind, extra, tables):
    query = JOINS[kind].format(*tables.split(), f"l.i4 = r.i4 AND {extra}")
    assert check(data, query) > 0


@pytest.mark.parametrize("kind", ["EXISTS", "NOT EXISTS"])
@pytest.mark.parametrize("extra", ["true", "l.id > r.id + 1000"])
@pytest.mark.parametrize("tables", ["hot hot", "a hot", "hot a"])
def test_small_outer_side_of_a_semi_join(data, kind, extra, tables):
    outer, inner = tables.split()
    small = f"(SELECT * FROM {outer} WHERE id % 97 < 9)"
    check(data, JOINS[kind].format(small, inner, f"l.i4 = r.i8 AND {extra}"))


@pytest.mark.parametrize("kind", JOINS)
@pytest.mark.parametrize("tables", ["a empty", "empty a"])
def test_empty_side(data, kind, tables):
    check(data, JOINS[kind].format(*tables.split(), "l.i4 = r.i4"))


def test_spill_files_are_removed_after_an_error(data):
    query = JOINS["FULL"].format("a", "b", "l.i4 = r.i4 AND l.id / (r.i4 - l.i2) > 0")
    with pytest.raises(psycopg2.errors.DivisionByZero):
        data.coordinator.execute(query)
    for worker in data.workers:
        assert worker.execute("SELECT name FROM pg_ls_tmpdir()") == []


@pytest.mark.parametrize("keys", ["l.i4", "l.t", "l.u, r.id % 2", "l.id % 3"])
def test_grouping(data, keys):
    check(
        data,
        f"""SELECT {keys}, count(*), count(r.d), sum(r.i2), sum(r.i8), sum(r.n),
                min(r.t), max(r.ts), count(*) FILTER (WHERE r.id > 4000),
                sum(100 / r.i4) FILTER (WHERE r.i4 <> 0)
            FROM a l LEFT JOIN b r USING (i4) GROUP BY {keys}""",
    )


@pytest.mark.parametrize("groups", [1, 50, 3000])
def test_numeric_sums(data, groups):
    check(
        data,
        f"""SELECT l.id % {groups}, sum(l.x), sum(l.x * r.y), sum(l.x - r.y),
                max(l.x + r.y)
            FROM decimals l JOIN decimals r USING (id) GROUP BY 1""",
    )


@pytest.mark.parametrize("name", ["int4", "int8", "numeric"])
def test_sums_of_edge_values(data, name):
    check(
        data,
        f"""SELECT r.id, sum(l.v), sum(r.v) FROM edge_{name} l
            JOIN edge_{name} r ON l.id <= r.id GROUP BY 1""",
    )


@pytest.fixture(scope="module")
def risky(make_module_database):
    """Dividing by d fails where k is NULL.  `whole` has the rows of `remote`."""
    db = make_module_database()
    columns = "id int, k int, d int"
    rows = """SELECT n, nullif(n % 5, 0), n % 5 FROM generate_series(1, 3000) n"""
    db.create_sharded("remote", columns, by_hash("id", 2), rows, workers=[0])
    db.create_local("whole", columns, rows)
    db.create_foreign(
        "few", columns, "SELECT n, n, 12 / n FROM generate_series(1, 4) n"
    )
    db.coordinator.set(
        {"join_opt.strategy": "broadcast", "join_opt.join_method": "hash"}
    )
    db.coordinator.set({"enable_nestloop": "off", "enable_mergejoin": "off"})
    # Otherwise a join with an empty side would not be run at all.
    for setting in "adaptive", "runtime_filters", "dynamic_pruning":
        db.coordinator.set({f"join_opt.{setting}": "off"})
    db.create_local("few_here", columns, "TABLE few")
    return db


@pytest.mark.parametrize(
    "rest",
    [
        "ON l.k = r.k AND 12 / l.d = r.d",
        "ON 12 / l.d = r.d AND r.id + r.k < 0",
        "ON l.k = r.k AND 12 / l.d + r.d > 6",
        "ON l.d = r.k - 1 AND (l.d = 0 OR 12 / l.d > r.d)",
        "ON l.d = r.k - 1 AND NOT (l.d <> 0 AND 12 / l.d > r.d)",
        "ON l.d = r.k - 1 AND CASE WHEN l.d > 0 THEN 12 / l.d END > r.d",
        "ON l.d = r.k - 1 AND coalesce(nullif(l.k IS NULL, false), 12 / l.d > r.d)",
    ],
)
def test_rows_that_postgresql_does_not_reach(risky, rest):
    query = f"""SELECT count(*), sum(12 / l.d) FILTER (WHERE l.d <> 0)
        FROM {{}} l JOIN {{}} r {rest}"""
    expected = risky.coordinator.execute(query.format("whole", "few_here"))
    assert risky.coordinator.execute(query.format("remote", "few")) == expected
    plan = explain(risky.coordinator, query.format("remote", "few"))
    assert find_all(plan, "Join Method") == ["Hash"]


def test_memory_stays_within_its_bound(data):
    """The grouping has a join, a table of groups and their sort, with 64 kB each."""
    for query, bound in (
        (JOINS["FULL"].format("hot", "a", "l.i4 = r.i4"), 2),
        ("SELECT l.id, sum(l.n * 2.5) FROM a l JOIN b r USING (i4) GROUP BY 1", 3),
    ):
        assert check(data, query) > 0
        peaks = find_all(explain(data.coordinator, query), "Peak Memory Bytes")
        assert len(peaks) == 3 and all(30_000 < peak <= bound * 65536 for peak in peaks)


@pytest.fixture(scope="module")
def parallel(make_module_database):
    db = make_module_database()
    rows = "SELECT n, n % 30011, 'row ' || n % 30011 FROM generate_series(1, {}) n"
    for table, count in ("many", 150_000), ("few", 20_000):
        db.create_sharded(
            table, "id int, k int, t text", by_hash("id", 1), rows.format(count)
        )
    db.coordinator.set({"join_opt.strategy": "broadcast"})
    return db


def usage_with(db, query, **settings):
    settings |= {"parallel_setup_cost": 0, "min_parallel_table_scan_size": "1500kB"}
    for name, value in settings.items():
        db.workers[0].execute(f"ALTER DATABASE {db.name} SET {name} = '{value}'")
    db.coordinator.execute("SELECT postgres_fdw_disconnect_all()")
    assert_same_answer(db.coordinator, query)
    plan = explain(db.coordinator, query)
    assert find_all(plan, "Join Method") == ["Hash"]
    return [sum(find_all(plan, key)) for key in ("Peak Memory Bytes", "Spilled Bytes")]


@pytest.mark.parametrize("key", ["k", "t"])
def test_parallel_processes_share_one_table(parallel, key):
    query = f"""SELECT count(*), sum(hashtext(few.t))
        FROM many LEFT JOIN few USING ({key})"""
    alone = usage_with(
        parallel, query, max_parallel_workers_per_gather=0, work_mem="8MB"
    )
    together = usage_with(parallel, query, max_parallel_workers_per_gather=2)
    assert alone[0] <= together[0] < alone[0] * 1.1 and together[1] == 0

    def spilled(helpers):
        return usage_with(
            parallel, query, work_mem="128kB", max_parallel_workers_per_gather=helpers
        )[1]

    # Each process spills the small side by itself, which shows that there are several.
    # On a busy machine the leader may take every row before another has started.
    # From the cache, the whole of so small a table goes to one process.
    parallel.coordinator.set({"join_opt.column_cache": "off"})
    by_one = spilled(0)
    assert by_one > 0
    assert any(spilled(2) > by_one + 100_000 for _ in range(20))


@pytest.mark.parametrize("name", ["smallint", "int", "bigint", "numeric(12,2)", "date"])
def test_packed_columns(db, name):
    value = (
        "date '2000-01-01' + n * 7919 % 1000"
        if name == "date"
        else "n * 7919 % 1000 - 300"
    )
    rows = (
        f"SELECT n, CASE WHEN n % 50 > 0 THEN {value} END FROM generate_series(1,"
        " 9000) n"
    )
    db.create_sharded("t", f"id int, v {name}", by_hash("id", 3), rows)
    db.coordinator.set(
        {"join_opt.strategy": "shuffle", "join_opt.runtime_filters": "off"}
    )
    query, sent = "SELECT l.v, r.v FROM t l JOIN t r ON l.id = r.id + 1", {}
    for compression in "lz4", "auto":
        db.coordinator.set({"join_opt.compression": compression})
        check(db, query)
        sent[compression] = sum(
            find_all(explain(db.coordinator, query), "Network Bytes")
        )
    assert sent["auto"] < sent["lz4"]
