"""The workers' batch nodes against plain PostgreSQL: keys, spilling and kernels."""

import itertools
import random

import psycopg2
import pytest

from harness import assert_same_answer, by_hash, explain, fetch_answer, find_all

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

INTEGERS = [0, 1, -1, 181, 182, 46341, 3037000500, None]
INTEGERS += [edge for bits in (15, 31, 63) for edge in (2**bits - 1, -(2**bits))]
NUMERICS = """0 0.000 1 -1.50 10000 0.0001 9999.9999 1e18 1e-18 1e-19 1e37 -1e70 1e-70
    9223372036854775807 -9223372036854775808 922337203685477.5807 999999999999999999
    0.999999999999999999 NaN Infinity -Infinity""".split()
DATES = ["2000-01-01", "1999-12-31", "4713-01-01 BC", "infinity", "-infinity", None]
EDGES = {
    "smallint": [v for v in INTEGERS if v is None or -(2**15) <= v < 2**15],
    "int": [v for v in INTEGERS if v is None or -(2**31) <= v < 2**31],
    "bigint": INTEGERS,
    "numeric": [*NUMERICS, None],
    "date": [*DATES, "294277-01-01", "5874897-12-31"],
    "timestamp": [*DATES, "2000-01-01 00:00:00.000001", "294276-12-31 23:59:59"],
    "text": ["", " ", "a", "a ", "b", "é", "x" * 9000, "x" * 8999 + "y", None],
}
EDGES["bpchar"] = EDGES["text"]
INTEGER_PAIRS = list(itertools.product(["smallint", "int", "bigint"], repeat=2))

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
    for name, values in EDGES.items():
        rows = list(enumerate(values))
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


@pytest.mark.parametrize("name", ["int", "bigint", "numeric"])
def test_sums_of_edge_values(data, name):
    check(
        data,
        f"""SELECT r.id, sum(l.v), sum(r.v) FROM edge_{name} l
            JOIN edge_{name} r ON l.id <= r.id GROUP BY 1""",
    )


def edge_pairs(left, right, condition):
    """Conditions are sure to be evaluated on the workers, unlike a select list."""
    return f"SELECT l.id, r.id FROM edge_{left} l JOIN edge_{right} r ON {condition}"


@pytest.mark.parametrize(
    "left, right",
    [
        *INTEGER_PAIRS,
        *((name, name) for name in ("numeric", "date", "timestamp", "text", "bpchar")),
        ("date", "timestamp"),
    ],
)
def test_comparisons(data, left, right):
    for operator in ("=", "<>", "<", "<=", ">", ">="):
        # The equality is always true, and makes it a hash join.
        condition = f"l.id * 0 = r.id * 0 AND (l.v {operator} r.v)"
        check(data, edge_pairs(left, right, condition))


def outcome(session, query):
    try:
        return sorted(fetch_answer(session, query).rows, key=str)
    except psycopg2.DataError as error:
        return error.pgcode


@pytest.mark.parametrize("left, right", [*INTEGER_PAIRS, ("numeric", "numeric")])
@pytest.mark.parametrize("operator", "+-*")
def test_arithmetic(data, left, right, operator):
    """A few pairs at a time, since one overflow fails the whole query."""
    session = data.coordinator
    rng = random.Random(left + right + operator)
    join = f"""SELECT l.id, r.id, max(l.v {operator} r.v) FROM edge_{left} l
               JOIN edge_{right} r ON l.id * 0 = r.id * 0 WHERE {{}} GROUP BY 1, 2"""
    check(data, join.format("l.id < 2 AND r.id < 2"))

    filters = ["true"] + [
        f"l.id = {rng.randrange(len(EDGES[left]))} AND r.id % 5 = {rng.randrange(5)}"
        for _ in range(12)
    ]
    for query in map(join.format, filters):
        actual = outcome(session, query)
        with session.settings({"join_opt.enabled": "off"}):
            assert actual == outcome(session, query), query
