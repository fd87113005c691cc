"""Each kernel against PostgreSQL's own function, on edge values and seeded ones.

A table of operand pairs has one shard.  PostgreSQL first sorts the pairs into those
that have a result and those that fail, and the worker must then agree on both.
"""

import itertools
import random

import pytest

from harness import assert_same_answer, by_hash, explain, fetch_answer, find_all

from pairs import fails

INTEGERS = [0, 1, -1, 2, 7, 181, 182, 46341, 3037000500]
INTEGERS += [edge for bits in (15, 31, 63) for edge in (2**bits - 1, -(2**bits))]
FLOATS = "0 -0 1 -1.5 0.1 1e-37 1e-45 3e38 NaN Infinity -Infinity".split()
DATES = ["2000-01-01", "1999-12-31", "4713-01-01 BC", "infinity", "-infinity"]
TEXTS = [
    "",
    " ",
    "a",
    "a ",
    "ab",
    "aab",
    "ba",
    "é",
    "aéb",
    "x" * 9000,
    "x" * 8999 + "y",
]
NUMERICS = """0 0.000 1 -1.50 10000 0.0001 9999.9999 1e18 1e-18 1e-19 1e37 -1e70 1e-70
    9223372036854775807 -9223372036854775808 922337203685477.5807 999999999999999999
    0.999999999999999999 NaN Infinity -Infinity""".split()


def integers(bits):
    edges = [v for v in INTEGERS if -(2**bits) <= v < 2**bits]
    return edges, lambda rng: rng.getrandbits(rng.randint(1, bits)) * rng.choice(
        [1, -1]
    )


def floats(exponent):
    return lambda rng: f"{rng.uniform(-9, 9)}e{rng.randint(-exponent, exponent)}"


def decimals(digits, scale):
    return lambda rng: f"{rng.randint(-(10**digits) + 1, 10**digits - 1)}e-{scale}"


def moment(rng):
    return f"{rng.randint(1, 4000):04}-0{rng.randint(1, 9)}-28 {rng.randint(0, 23)}:07"


def word(rng):
    return "".join(rng.choices("ab é", k=rng.randint(0, 6)))


# Each type's edge values, and a way to draw others.
TYPES = {
    "int2": integers(15),
    "int4": integers(31),
    "int8": integers(63),
    "float4": (FLOATS, floats(30)),
    "float8": ([*FLOATS, "1e308", "5e-324"], floats(300)),
    "numeric": (NUMERICS, lambda r: decimals(r.randint(1, 21), r.randint(0, 20))(r)),
    "numeric(9,2)": (["0", "9999999.99", "-0.01"], decimals(9, 2)),
    "numeric(18,0)": (["0", "999999999999999999"], decimals(10, 0)),
    "numeric(12,11)": (["0", "1"], decimals(12, 11)),
    "date": ([*DATES, "294277-01-01", "5874897-12-31"], moment),
    "timestamp": ([*DATES, "294276-12-31 23:59:59"], moment),
    "timestamptz": (DATES, moment),
    "interval": (
        ["0", "1 mon", "1 day -24:00", "-2000000000 days"],
        lambda rng: f"{rng.randint(-999, 999)} days 1:02",
    ),
    "text": (TEXTS, word),
    'text COLLATE "C"': (TEXTS, word),
    "bpchar": (TEXTS, word),
    "bool": ([True, False], lambda rng: rng.random() < 0.5),
}

COMPARISONS = [f"a {operator} b" for operator in ("=", "<>", "<", "<=", ">", ">=")]
ARITHMETIC = [f"a {operator} b" for operator in "+-*/"]
SCALED = ["numeric(9,2)", "numeric(18,0)", "numeric(12,11)"]
PATTERNS = ["a", "", "%", "a%", "%b", "%a%b%", "a%ab", "%é%", "a_", r"a\%", "%%a", "%y"]
LIKES = [f"a {no} LIKE '{p}'" for p in PATTERNS for no in ("", "NOT")]
CASES = [
    *(
        (*pair, COMPARISONS + ARITHMETIC)
        for kind in (["int2", "int4", "int8"], ["float4", "float8"], SCALED)
        for pair in itertools.product(kind, repeat=2)
    ),
    *((name, name, ["a % b"]) for name in ("int2", "int4", "int8")),
    ("numeric", "numeric", COMPARISONS + ARITHMETIC[:3]),
    (SCALED[0], SCALED[0], ["a * (1 - b) * (1 + a)", "a * 0.5 > b - 3", "a + NULL"]),
    ("date", "date", [*COMPARISONS, "a - b"]),
    ("date", "int4", ["a + b", "a - b"]),
    ("date", "timestamp", COMPARISONS),
    ("timestamp", "timestamp", COMPARISONS),
    ("timestamptz", "timestamptz", COMPARISONS),
    ("timestamp", "interval", ["a + b", "a - b"]),
    ("text", "text", [*COMPARISONS, *LIKES, "a IN ('a', 'é')", "coalesce(a, b, 'c')"]),
    ('text COLLATE "C"', 'text COLLATE "C"', COMPARISONS),
    ("bpchar", "bpchar", [*COMPARISONS, *LIKES]),
    ("bool", "bool", ["a AND b", "a OR b", "NOT (a AND b) IS NULL", "(NOT a) = b"]),
    (
        "int4",
        "int4",
        [
            "a IN (1, 7, NULL)",
            "a NOT IN (0, 2)",
            "b <> 0 AND a / b > 1",
            "b = 0 OR a % b = 1 OR a IS NULL",
            "a > 0 AND 1 / b > 0",
            "CASE WHEN b = 0 THEN a WHEN a > 0 THEN a / b END",
            "coalesce(a, 1 / b)",
            "CASE WHEN a > b THEN repeat('x', 3000 + abs(a % 9)) ELSE b::text END",
        ],
    ),
]

OUTCOME = """
CREATE FUNCTION failure(pair anyelement, expression text) RETURNS text AS $$
BEGIN
    EXECUTE format('SELECT %s FROM (SELECT ($1).* OFFSET 0) pair', expression)
        USING pair;
    RETURN NULL;
EXCEPTION WHEN data_exception THEN
    RETURN SQLSTATE;
END $$ LANGUAGE plpgsql"""


@pytest.fixture(scope="module", params=["on", "off"], ids=["avx2", "portable"])
def db(request, make_module_database):
    db = make_module_database()
    db.workers[0].execute(
        f"ALTER DATABASE {db.name} SET join_opt.avx2 = {request.param}"
    )
    db.coordinator.execute(OUTCOME)
    db.coordinator.set({"join_opt.strategy": "shuffle"})
    return db


def create_operands(db, left, right):
    rng = random.Random(left + right)
    (left_edges, draw_left), (right_edges, draw_right) = TYPES[left], TYPES[right]
    pairs = list(itertools.product([*left_edges, None], [*right_edges, None]))
    pairs += [(draw_left(rng), draw_right(rng)) for _ in range(200)]
    columns = f"id int, a {left}, b {right}"
    db.coordinator.execute("DROP TABLE IF EXISTS here, operands")
    db.workers[0].execute("DROP TABLE IF EXISTS operands_0")
    db.create_local("here", columns, [(i, *pair) for i, pair in enumerate(pairs)])
    db.create_sharded("operands", columns, by_hash("id", 1), "TABLE here")


@pytest.mark.parametrize("left, right, expressions", CASES, ids=lambda v: str(v)[:16])
def test_kernel(db, left, right, expressions):
    create_operands(db, left, right)
    session = db.coordinator
    for expression in expressions:
        failing = dict(
            session.execute(
                """SELECT id, state FROM here, failure(here, %s) state
                WHERE state IS NOT NULL""",
                [expression],
            )
        )
        # What is grouped by, and what is summed, is sure to be computed on the worker.
        is_summed = left in SCALED and not set(expression) & set("<=>")
        sums = f", sum({expression})" * is_summed
        query = f"SELECT id, {expression}{sums} FROM {{}} WHERE id {{}} GROUP BY 1, 2"
        others = f"<> ALL ('{{{','.join(map(str, failing))}}}')"
        expected = fetch_answer(session, query.format("here", others))
        actual = fetch_answer(session, query.format("operands", others))
        assert actual.difference(expected) is None, expression
        plan = explain(session, query.format("operands", others), options="")
        assert {"Aggregate", "Partial Aggregate"} & set(find_all(plan, "Step"))

        for id_ in random.Random(0).sample(sorted(failing), min(len(failing), 10)):
            with fails(failing[id_]):
                session.execute(query.format("operands", f"= {id_}"))


@pytest.mark.parametrize(
    "name", ["int2", "int4", "int8", "date", "timestamp", "timestamptz"]
)
def test_rows_are_routed_to_their_shards(db, name):
    """The vectorized hash must be that of PostgreSQL's partitioning."""
    create_operands(db, name, name)
    columns = f"id int, a {name}, b {name}"
    db.create_sharded(f"keyed_{name}", columns, by_hash("a, b", 7), "TABLE here")
    query = f"SELECT k.id, o.id FROM keyed_{name} k FULL JOIN operands o USING (a, b)"
    assert_same_answer(db.coordinator, query)
    assert find_all(explain(db.coordinator, query), "Step").count("Shuffle") == 1
