"""Each kernel against PostgreSQL's own function, on edge values and seeded ones.

A table of operand pairs has one shard.  PostgreSQL first sorts the pairs into those
that have a result and those that fail, and the worker must then agree on both.
"""

import datetime
import itertools
import json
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


def instant(rng):
    start = datetime.datetime(rng.choice([100, 1899, 1999, 2023, 3900]), 1, 1)
    return str(start + datetime.timedelta(days=rng.uniform(0, 800)))


def phrase(rng):
    letters = rng.choice(["ab", "abAB I%_", "abAé İ"])
    return "".join(rng.choices(letters, k=rng.choice([0, 1, 3, 9, 17, 40, 300])))


def document(rng):
    values = [None, True, 1.50, "", phrase(rng), [1], {"a": "b"}]
    return json.dumps({key: rng.choice(values) for key in rng.sample("abé", 2)})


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
    "jsonb": (['"a"', '["a"]', "{}", json.dumps({"a": "x" * 9000})], document),
    # One odd value sends a whole batch the slow way, so these have none.
    "int4 /* small */": ([0, -(2**15), 2**14], lambda rng: rng.randint(-99, 99)),
    "int8 /* wide */": (
        [2**31 - 1, -(2**31)],
        lambda rng: rng.randint(-9, 9) << 27,
    ),
    "numeric(5,3)": (["0", "0.005", "-0.5", "99.995"], decimals(4, 3)),
    "date /* recent */": (["2000-02-29", "2024-12-31"], instant),
    "timestamp /* recent */": (["1999-12-31 23:59:59.999999", "2000-01-01"], instant),
    "text /* phrases */": (["", "  a  ", "ab" * 9000], phrase),
    "char(300)": (["", " a"], phrase),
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

UNITS = "year quarter month week day hour minute second dow isodow doy epoch m".split()
FIELDS = [f"extract('{unit}' FROM a)" for unit in UNITS]
PARTS = [f"date_{f}('{unit}', a)" for unit in UNITS for f in ("part", "trunc")]
CHOICES = [
    "nullif(a, b)",
    "greatest(a, b)",
    "least(b, NULL, a)",
    "a IS DISTINCT FROM b",
]
CASTS = [f"a::{name}" for name in "int2 int4 int8 float4 float8 numeric text".split()]
CONVERSIONS = [*CASTS, "-a", "abs(a)"]
ROUNDINGS = ["round(a)", "floor(a)", "ceil(a)"]
SEARCHES = [
    f"a {operator} '{pattern}'"
    for pattern in ("%aab%bba%", "a%b%a", r"%\%%", "%i%", "%é%", "%a\\")
    for operator in ("LIKE", "NOT ILIKE")
]
CUTS = [
    *(f"{name}(a, b)" for name in ("substr", "left", "right")),
    *(f"substring(a FROM b FOR {length})" for length in (-1, 0, 5, 2**31 - 1, "b")),
]
STRINGS = [
    *(f"{name}(a)" for name in "length lower upper ltrim rtrim btrim".split()),
    *("a || b", "strpos(a, b)", "position('bba' IN a)", "starts_with(a, left(b, 2))"),
]


def lists(*values):
    """IN and NOT IN for these values, and what a NULL among them changes."""
    listed = ", ".join(map(str, values))
    return [
        f"a {no} IN ({listed}{more})" for no in ("", "NOT") for more in ("", ", NULL")
    ]


FUNCTIONS = [
    *((name, "bool", CONVERSIONS) for name in ("int2", "int4", "int8", "float4")),
    ("float8", "float8", CONVERSIONS + ROUNDINGS + CHOICES),
    (
        "int4 /* small */",
        "int4 /* small */",
        ARITHMETIC + CHOICES + lists(*range(-9, 30)),
    ),
    (
        "int8 /* wide */",
        "int8 /* wide */",
        [*ARITHMETIC, "a * b * 2", "a::numeric * b"],
    ),
    (
        "int8",
        "int4",
        [
            *lists(-(2**63), 2**63 - 1, 0, 181),
            "b = ANY (ARRAY[7, 4294967297])",
            "a = ANY ('{}')",
            "a <> ALL ('{{1, 2}, {7, 0}}')",
            "a < ANY ('{1, 7}')",
            "CASE b WHEN 0 THEN a WHEN 1 THEN 1 / a ELSE a / b END",
            "CASE WHEN b > 0 THEN 100 / b END",
            "repeat(b::text, 1000 + b % 1000)",
        ],
    ),
    (
        "numeric",
        "numeric",
        ["-a", "round(a, 2)", *CHOICES, *lists(1, "-1.500", "1e18")],
    ),
    (
        "numeric(5,3)",
        "numeric(9,2)",
        [
            *CONVERSIONS,
            *ROUNDINGS,
            *CHOICES,
            *lists(0, "0.0050", "-0.5", "0.0004", "922337203685477"),
            "a IN (0, 'NaN')",
            *(f"{f}(a, {n})" for f in ("round", "trunc") for n in (-1, 2, 5, 18)),
            *("a::numeric(4,2)", "a::numeric(7,5)", "b::int2", "b::float8", "a / b"),
            "CASE WHEN a > 0 THEN a + 1 WHEN b > 0 THEN -a END",
            "CASE WHEN a > 0 THEN a * b WHEN b > 0 THEN -b ELSE 0 END",
            "coalesce(nullif(a + 0, 0), b * 2) * 3",
        ],
    ),
    ("date", "interval", ["a + b", "a - b", "a::timestamp", "extract(year FROM a)"]),
    ("date /* recent */", "date /* recent */", FIELDS + CHOICES),
    ("date", "bool", ["date_trunc('month', a)", *lists("'2000-01-01'", "'infinity'")]),
    ("timestamp", "date", [*COMPARISONS, "a::date", FIELDS[0], *PARTS[:2]]),
    ("timestamp /* recent */", "bool", FIELDS + PARTS),
    ("timestamptz", "interval", ["a::date", "a + b", FIELDS[2], PARTS[5]]),
    ("text /* phrases */", "int4 /* small */", CUTS),
    ("text", "int4", CUTS + lists("''", "'a '", "'é'")),
    ("text /* phrases */", "text /* phrases */", STRINGS + SEARCHES + CHOICES),
    (
        "char(300)",
        "text",
        ["length(a)", "a || b", "a ILIKE 'A%'", *lists("' a '", "''")],
    ),
    ("jsonb", "text", ["a ->> 'a'", "a ->> 'é'", "a ->> b", "concat(b, a ->> 'b')"]),
    (
        "bool",
        "bool",
        [f"a IS {no} {v}" for no in ("", "NOT") for v in ("TRUE", "FALSE", "UNKNOWN")],
    ),
]

# Constants to bound a column by, among them some that its type cannot hold.
BOUNDS = {
    "int2": ["-32768", "-1", "7", "32767", "40000", "-3000000000"],
    "int8": ["(-9223372036854775807 - 1)", "0", "9223372036854775807"],
    "date": [
        *("date 'infinity'", "date '2000-01-01'", "timestamp 'infinity'"),
        *("timestamp '2000-01-01'", "timestamp '1999-12-31 00:00:01'"),
    ],
    "numeric(5,3)": ["0", "0.005", "0.0049", "-0.5", "-0.5001", "1e17", "'NaN'"],
}

OUTCOME = """
CREATE FUNCTION failure(pair anyelement, expression text) RETURNS text AS $$
BEGIN
    EXECUTE format('SELECT %s FROM (SELECT ($1).* OFFSET 0) pair', expression)
        USING pair;
    RETURN NULL;
EXCEPTION WHEN data_exception OR feature_not_supported THEN
    RETURN SQLSTATE;
END $$ LANGUAGE plpgsql"""


def prepare(db, avx2):
    db.workers[0].execute(f"ALTER DATABASE {db.name} SET join_opt.avx2 = {avx2}")
    db.coordinator.execute(OUTCOME)
    db.coordinator.set({"join_opt.strategy": "shuffle"})
    return db


@pytest.fixture(scope="module")
def db(make_module_database):
    return prepare(make_module_database(), "on")


@pytest.fixture(scope="module", params=["on", "off"], ids=["avx2", "portable"])
def either_db(request, db, make_module_database):
    return db if request.param == "on" else prepare(make_module_database(), "off")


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


def check_expressions(db, left, right, expressions):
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
        is_summed |= left == "numeric(5,3)" and expression.startswith(("CASE", "coal"))
        sums = f", sum({expression})" * is_summed
        target = expression.replace("{", "{{").replace("}", "}}")
        query = f"SELECT id, {target}{sums} FROM {{}} WHERE id {{}} GROUP BY 1, 2"
        others = f"<> ALL ('{{{','.join(map(str, failing))}}}')"
        expected = fetch_answer(session, query.format("here", others))
        actual = fetch_answer(session, query.format("operands", others))
        assert actual.difference(expected) is None, expression
        plan = explain(session, query.format("operands", others), options="")
        assert {"Aggregate", "Partial Aggregate"} & set(find_all(plan, "Step"))

        for id_ in random.Random(0).sample(sorted(failing), min(len(failing), 10)):
            with fails(failing[id_]):
                session.execute(query.format("operands", f"= {id_}"))


@pytest.mark.parametrize("left, right, expressions", CASES, ids=lambda v: str(v)[:16])
def test_operator(either_db, left, right, expressions):
    check_expressions(either_db, left, right, expressions)


@pytest.mark.parametrize(
    "left, right, expressions", FUNCTIONS, ids=lambda v: str(v)[:16]
)
def test_function(db, left, right, expressions):
    check_expressions(db, left, right, expressions)


def assert_as_here(session, template, step, table="operands"):
    """The query has {} for the table, and its plan must have that step."""
    expected = fetch_answer(session, template.replace("{}", "here"))
    query = template.replace("{}", table)
    assert fetch_answer(session, query).difference(expected) is None, template
    assert step in find_all(explain(session, query, options=""), "Step")


@pytest.mark.parametrize("name", BOUNDS)
def test_filter_by_bounds(db, name):
    create_operands(db, name, "bool")
    rng = random.Random(name)
    query = "SELECT id FROM {} JOIN (SELECT id FROM {}) whole USING (id) WHERE "
    operators = ["=", "<>", "<", "<=", ">", ">="]
    for bound, operator in itertools.product(BOUNDS[name], operators):
        other = f"AND {rng.choice(BOUNDS[name])} {rng.choice(operators[1:])} a"
        condition = f"a {operator} {bound} {rng.choice(['', other])}"
        with db.coordinator.settings({"constraint_exclusion": "off"}):
            assert_as_here(db.coordinator, query + condition, "Inner Join")


def test_memo(db):
    """Few values, more than a memo holds, large results, and values that would fail."""
    columns = "id int, few int, many int, day date, name text"
    db.coordinator.execute("DROP TABLE IF EXISTS here, operands")
    db.workers[0].execute("DROP TABLE IF EXISTS operands_0")
    db.coordinator.execute(f"CREATE TABLE here ({columns})")
    db.coordinator.execute(
        """INSERT INTO here
        SELECT i, nullif(i % 50, 7), i / 3, date '2020-01-01' + nullif(i * 7 % 3000, 0),
               'Name ' || nullif((i / 20000 + i % 11), 3)
        FROM generate_series(1, 110000) i"""
    )
    db.create_sharded("operands", columns, by_hash("id", 1), "TABLE here")
    db.workers[0].execute("VACUUM operands_0")
    for key, condition in [
        ("(100 / few)::text", "few <> 0"),
        ("repeat(few::text, 50000)", "id < 200"),
        ("length(many::text || many % 7)", "true"),
        ("right(id::text, 1)", "true"),
        ("date_trunc('month', day)", "extract(dow FROM day) IN (0, 6)"),
        ("upper(name)", "name NOT LIKE '%1%' OR name IS NULL"),
    ]:
        query = (
            f"SELECT {key}, count(*), sum(id) FROM {{}} WHERE {condition} GROUP BY 1"
        )
        assert_as_here(db.coordinator, query, "Aggregate")


@pytest.mark.parametrize(
    "name", ["int2", "int4", "int8", "date", "timestamp", "timestamptz"]
)
def test_rows_are_routed_to_their_shards(either_db, name):
    """The vectorized hash must be that of PostgreSQL's partitioning."""
    db = either_db
    create_operands(db, name, name)
    columns = f"id int, a {name}, b {name}"
    db.create_sharded(f"keyed_{name}", columns, by_hash("a, b", 7), "TABLE here")
    query = f"SELECT k.id, o.id FROM keyed_{name} k FULL JOIN operands o USING (a, b)"
    assert_same_answer(db.coordinator, query)
    assert find_all(explain(db.coordinator, query), "Step").count("Shuffle") == 1


@pytest.mark.parametrize("compression", ["auto", "off"])
@pytest.mark.parametrize("name", ["numeric(9,2)", "numeric(18,0)", "numeric"])
def test_scaled_numerics_are_moved(db, name, compression):
    """Computed keys come to the exchange scaled, each branch in its own scale."""
    create_operands(db, name, "numeric(5,3)")
    query = """WITH keys AS (SELECT -a k FROM {} UNION ALL SELECT b + 1 FROM {})
        SELECT k::text, count(*), sum(o.a) FROM keys FULL JOIN {} o ON k = o.b + 1
        GROUP BY 1"""
    session = db.coordinator
    db.create_sharded(
        table := f"spread_{len(name)}_{compression}",
        f"id int, a {name}, b numeric(5,3)",
        by_hash("id", 3),
        "TABLE here",
    )
    with session.settings({"join_opt.compression": compression}):
        assert_as_here(session, query, "Shuffle", table)
