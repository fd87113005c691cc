"""Batch sorts, windows, ordered aggregates and range joins against PostgreSQL's nodes.

The queries are drawn at random; JOIN_OPT_ORDER_ROUNDS makes for a longer campaign.
"""

import os
import random
import re

import psycopg2
import pytest
from twins import Twins

from harness import assert_same_answer, by_hash, find_all

ROUNDS = int(os.environ.get("JOIN_OPT_ORDER_ROUNDS", "1"))
ROWS = 3000


def pick(*values):
    """SQL that gives each row one of the values, or else one that depends on r."""
    cases = " ".join(f"WHEN {i} THEN {value}" for i, value in enumerate(values[:-1]))
    return f"CASE r % 41 {cases} WHEN 40 THEN NULL ELSE {values[-1]} END"


# Values that tie are spelt alike in these columns, so any of them may be returned.
EXACT = {
    "b bool": pick("r % 2 = 0"),
    "i2 smallint": pick("-32768", "32767", "r % 50 - 25"),
    "h smallint": pick("r % 3"),
    "i4 int": pick("r % 700 - 100"),
    "i8 bigint": pick("-9223372036854775808", "9223372036854775807", "r % 900 * 7"),
    "d date": pick("'infinity'", "'-infinity'", "date '2000-01-01' + r % 90 - 45"),
    "ts timestamp": pick("timestamp '2000-01-01' + r % 999 * interval '1 hour'"),
    "f4 real": pick("'NaN'", "'-Infinity'", "(r % 300 - 150) / 4::real"),
    "m numeric(12,2)": pick("(r % 2000 - 500) / 100.0"),
    "u uuid": pick("md5((r % 500)::text)::uuid"),
    "y bytea": pick("''", r"'\x00'", r"'\x0000'", r"'\xff'", "int4send(r % 99)"),
    't text COLLATE "C"': pick("''", "'é'", "repeat('ab', r % 60) || r % 7"),
    'big text COLLATE "C"': pick("repeat('z', 5000) || r % 3", "'z' || r % 100"),
    "x text": pick("'É'", "'x' || r % 300"),
    "o interval": pick("(r % 200 - 50) * interval '1 minute'"),
}
LOOSE = {
    "f8 float8": pick(
        "'NaN'", "'-0'", "0", "'Infinity'", "(r % 600 - 300) / 8::float8"
    ),
    "n numeric": pick("round(r % 400 / 7.0 - 20, r % 4)"),
    "span interval": pick("'1 day'", "'24 hours'", "r % 70 * interval '1 hour'"),
    "wild numeric": pick("'NaN'", "1e30", "1e-25", "9e17", "round(r % 99, r % 3)"),
    'c bpchar COLLATE "C"': pick("E'1\\t'", "r % 80 || repeat(' ', r % 3)"),
}
EXACT_NAMES = [column.split()[0] for column in EXACT]
NAMES = EXACT_NAMES + [column.split()[0] for column in LOOSE]

# An aggregate that mixes collations is not sent to the workers.
UNCOLLATED = [name for name in NAMES if name not in ("t", "big", "c")]


def rows(count):
    """Column g has a large group, and many small ones."""
    values = (
        f"(SELECT {value} FROM (SELECT abs(hashint4(id * 50 + {i}) % 999983) r) _)"
        for i, value in enumerate((EXACT | LOOSE).values())
    )
    return f"""SELECT id, CASE WHEN id % 5 < 3 THEN 40 ELSE nullif(id % 97, 0) END,
        {", ".join(values)} FROM generate_series(1, {count}) id"""


class Lab(Twins):
    """All rows are on one worker, which logs the plans of its stages."""

    def __init__(self, db):
        super().__init__(db)
        self.worker = db.workers[0]
        columns = ", ".join(["id int", "g int", *EXACT, *LOOSE])
        for table, count in ("a", ROWS), ("s", 30):
            self.oracle.execute(f"CREATE TABLE {table} ({columns})")
            self.oracle.execute(f"INSERT INTO {table} {rows(count)}; ANALYZE {table}")
            layout = by_hash("id", 2)
            db.create_sharded(
                table, columns, layout, f"TABLE plain.{table}", workers=[0]
            )
        self.session.set({"join_opt.strategy": "broadcast", "join_opt.adaptive": "off"})
        # A sort that is small by this measure would stay on the coordinator.
        self.session.set({"work_mem": "64kB"})

    def configure(self, helpers=0, **settings):
        settings |= {
            "max_parallel_workers_per_gather": helpers,
            "session_preload_libraries": "auto_explain",
            "auto_explain.log_min_duration": 0,
            "auto_explain.log_nested_statements": "on",
            "auto_explain.log_analyze": "on",
            "auto_explain.log_timing": "off",
            "auto_explain.log_verbose": "on",
        }
        alter = f"ALTER DATABASE {self.db.name}"
        self.worker.execute(f"{alter} RESET ALL")
        for name, value in settings.items():
            self.worker.execute(f"{alter} SET {name} = '{value}'")
        self.session.execute("SELECT postgres_fdw_disconnect_all()")

    def nodes(self, query, ordered=False):
        """Compare the answer, and return the custom nodes that ran on the worker."""
        server = self.db.worker_servers[0]
        start = len(server.log())
        assert_same_answer(self.session, query, oracle=self.oracle, ordered=ordered)
        lines = server.log()[start:].splitlines()
        self.log = "\n".join(n for n in lines if "(cost=" in n or "Run Cond" in n)
        return set(re.findall(r"Custom Scan \((\w+)\).*\(actual", self.log))

    def expect(self, node, query, ordered=False):
        nodes = self.nodes(query, ordered)
        assert node in nodes, f"{query}\n{self.log}"
        return nodes

    def spilled(self, query):
        return sum(find_all(self.explain(query).plan, "Spilled Bytes"))


@pytest.fixture(scope="module")
def tables(make_module_database):
    return Lab(make_module_database())


@pytest.fixture(params=["64kB", "16MB"])
def lab(tables, request):
    tables.configure(work_mem=request.param)
    tables.is_tight = request.param == "64kB"
    return tables


@pytest.fixture
def rng(request):
    return random.Random(f"{request.node.name} {ROUNDS}")


def ordering(rng, names):
    return ", ".join(
        f"{name} {rng.choice(['ASC', 'DESC'])} NULLS {rng.choice(['FIRST', 'LAST'])}"
        for name in names
    )


def some_order(rng, first=None):
    first = first or rng.choice(NAMES)
    return ordering(rng, [first, *rng.sample(NAMES, rng.randrange(4))])


# Sorts

# The sort of a bare table is left to postgres_fdw.
FENCED = "(TABLE a OFFSET 0) a"


def test_sorts(lab, rng):
    for first in NAMES * ROUNDS:
        order = some_order(rng, first)
        query = (
            f"SELECT id, {rng.choice(NAMES)} FROM {FENCED} ORDER BY {order}, a.id DESC"
        )
        lab.expect("BatchSort", query, ordered=True)
    assert (lab.spilled(query) > 0) == lab.is_tight


@pytest.mark.icu
@pytest.mark.parametrize("key", ["x", "big", "md5(id::text)", "c", "upper(x) || t"])
def test_sorts_under_a_locale(lab, rng, key):
    key = f'({key}) COLLATE "und-x-icu"'
    for keys in [key], ["b", key], [key, "o"]:
        query = f"SELECT id FROM {FENCED} ORDER BY {ordering(rng, keys)}, a.id"
        lab.expect("BatchSort", query, ordered=True)


def test_top_rows(lab, rng):
    for first in NAMES * ROUNDS:
        limit, offset = rng.choice([1, 7, 300, 1200]), rng.choice([0, 0, 5, 400])
        query = f"""SELECT id, m FROM a ORDER BY {some_order(rng, first)}, a.id
            LIMIT {limit} OFFSET {offset}"""
        lab.expect("BatchSort", query, ordered=True)
    query = "SELECT id FROM a ORDER BY i2 FETCH FIRST 100 ROWS WITH TIES"
    lab.expect("BatchSort", query)


def test_runs_are_merged_in_several_passes(tables):
    tables.configure(work_mem="64kB")
    query = """SELECT sum(r * id * k) FROM (SELECT a.id, s.id k,
        rank() OVER (PARTITION BY a.b ORDER BY s.m, a.id, s.id) r FROM a, s) _"""
    tables.expect("BatchSort", query)
    once = ROWS * 30 * 4 * 8
    assert tables.spilled(query) > 1.5 * once


def test_processes_share_the_work(tables):
    cheap = {"parallel_setup_cost": 0, "min_parallel_table_scan_size": 0}
    tables.configure(helpers=2, **cheap)
    tables.expect("BatchRangeJoin", joined(JOINS[0], "a", "s", "l.m < r.m"))
    assert "Parallel Custom Scan (BatchRangeJoin)" in tables.log, tables.log
    tables.configure(helpers=2, parallel_tuple_cost=0, **cheap)
    for limit in "ALL", 20:
        query = f"""SELECT a.id FROM a JOIN s USING (b)
            ORDER BY a.m, a.id, s.id LIMIT {limit}"""
        tables.expect("BatchSort", query, ordered=True)
        assert re.search(
            r"Gather Merge.*Parallel Custom Scan \(BatchSort", tables.log, re.S
        ), tables.log


def test_a_merge_join_keeps_the_sort_that_it_rewinds(tables):
    tables.configure()
    query = "SELECT l.id, r.id FROM a l JOIN s r USING (i2)"
    with tables.settings(join_method="merge"):
        tables.expect("BatchSort", query)
    assert "Merge Join" in tables.log


# Windows

RANKS = ["row_number()", "rank()", "dense_rank()"]
BY_PEERS = [*RANKS[1:], "percent_rank()", "cume_dist()"]
BY_ROW = [
    "row_number()",
    *(f"ntile({n})" for n in (1, 7, 5000)),
    *(
        f"{f}({a})"
        for f in ("lag", "lead")
        for a in ("t", "m, 3", "i4, -2, id", "n, 0")
    ),
    "lag(i2, 2147483647, 5::smallint)",
    "first_value(wild)",
    "last_value(big)",
    "nth_value(d, 3)",
]
TOTALS = [
    "count(*)",
    "count(t)",
    *(
        f"{f}({c})"
        for f in ("sum", "avg")
        for c in ("i2", "i4", "i8", "m", "n", "wild")
    ),
]
FOLDS = ["min(d)", "max(m)", "sum(f4::float8 * 0 + i2)", "bit_xor(i4)"]


def some_frame(rng, mode, offsets):
    near, far = (rng.choice(offsets) for _ in range(2))
    bounds = [
        "UNBOUNDED PRECEDING",
        *([f"{near} PRECEDING"] if near else []),
        "CURRENT ROW",
        *([f"{far} FOLLOWING"] if far else []),
        "UNBOUNDED FOLLOWING",
    ]
    start = rng.randrange(len(bounds) - 1)
    end = bounds[rng.randrange(max(start, 1), len(bounds))]
    if "UNBOUNDED" not in end and end != "CURRENT ROW":
        end = f"{rng.choice(offsets)} {end.split()[-1]}"
    return f"{mode} BETWEEN {bounds[start]} AND {end}"


def windowed(calls, window, table="a"):
    columns = ", ".join(f"{call} OVER w" for call in calls)
    return f"SELECT id, {columns} FROM {table} WINDOW w AS ({window})"


def some_partition(rng):
    return f"PARTITION BY {rng.choice(['g', 'i2', 'n', 'c, b', 'f8', 'i2, o'])}"


def test_windows_by_rows(lab, rng):
    for _ in range(12 * ROUNDS):
        frame = some_frame(rng, "ROWS", ["0", "1", "4", "1000000"])
        calls = [*rng.sample(BY_ROW, 4), *rng.sample(TOTALS[:10], 2)]
        if "1000000" not in frame and "UNBOUNDED FOLLOWING" not in frame:
            calls += [rng.choice(FOLDS[:2]), rng.choice(TOTALS)]
        window = f"{some_partition(rng)} ORDER BY {some_order(rng)}, id {frame}"
        lab.expect("BatchWindow", windowed(calls, window))


def test_windows_by_peers(lab, rng):
    offsets = {
        "i4": ["0", "3", "500"],
        "i8": ["7", "9223372036854775807"],
        "m": ["0.25", "3"],
        "f8": ["0.5", "'Infinity'"],
        "ts": ["'1 hour'", "'9 days'"],
        "t": [None],
        "wild": [None],
    }
    for key in [*offsets] * 2 * ROUNDS:
        mode = "RANGE" if offsets[key][0] else rng.choice(["RANGE", "GROUPS"])
        frame = some_frame(rng, mode, offsets[key])
        calls = [*rng.sample(BY_PEERS, 2), *rng.sample(TOTALS[:10], 3)]
        partition = f"PARTITION BY {rng.choice(['i2', 'n', 'c, b'])}"
        window = f"{partition} ORDER BY {ordering(rng, [key])} {frame}"
        lab.expect("BatchWindow", windowed([*calls, "max(id)"], window))


@pytest.mark.parametrize(
    "calls, window",
    [
        (TOTALS + FOLDS, "PARTITION BY g ORDER BY i2"),
        (
            ["sum(99 / i2) FILTER (WHERE i2 <> 0)", "max(t)", "var_pop(m)"],
            "PARTITION BY g",
        ),
        (
            ["count(*) FILTER (WHERE b)", "avg(m * 2)"],
            "PARTITION BY g ORDER BY id ROWS 2 PRECEDING",
        ),
    ],
)
def test_a_large_partition_goes_to_postgresql(lab, calls, window):
    nodes = lab.expect("BatchWindow", windowed(calls, window))
    assert ("BatchFeed" in nodes) == lab.is_tight


def test_ranks_need_no_memory(lab):
    window = "PARTITION BY b ORDER BY"
    for query in windowed(RANKS, f"{window} id"), windowed(RANKS[1:], f"{window} n"):
        assert "BatchFeed" not in lab.expect("BatchWindow", query)


@pytest.mark.parametrize("condition", ["r <= 2", "r = 3", "4 > r AND q < 20", "q < 3"])
def test_run_conditions(lab, condition):
    query = f"""SELECT * FROM (
        SELECT id, rank() OVER (PARTITION BY g ORDER BY i2) r,
            count(*) OVER (PARTITION BY g, b ORDER BY m) q FROM a) _
        WHERE {condition}"""
    lab.expect("BatchWindow", query)
    assert "Run Condition" not in lab.log


@pytest.mark.parametrize(
    "call, frame",
    [
        ("first_value(1 / (id - 3000))", ""),
        ("sum(1 / (id - 3000))", "ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING"),
        ("lag(id, i2)", ""),
        ("sum(id)", "ROWS 2 PRECEDING EXCLUDE CURRENT ROW"),
        ("sum(id)", "GROUPS 2 PRECEDING"),
        ("var_pop(m)", "ROWS 2 PRECEDING"),
    ],
)
def test_windows_that_stay(tables, call, frame):
    tables.configure()
    query = windowed([call], f"PARTITION BY g ORDER BY id {frame}")
    assert "BatchWindow" not in tables.expect("BatchSort", query)


# Aggregates with an order


def some_ordered_call(rng):
    fraction = rng.choice([0, 0.1, 0.5, 0.999, 1])
    key = ordering(rng, [rng.choice([n for n in EXACT_NAMES if n in UNCOLLATED])])
    number = ordering(rng, [rng.choice(["m", "i8", "f4", "n"])])
    order = ordering(rng, rng.sample(UNCOLLATED, 2))
    call = rng.choice(
        [
            f"percentile_cont({fraction}) WITHIN GROUP (ORDER BY {number})",
            f"percentile_disc({fraction}) WITHIN GROUP (ORDER BY {key})",
            f"mode() WITHIN GROUP (ORDER BY {key})",
            f"array_agg({rng.choice(UNCOLLATED)} ORDER BY {order}, id)",
            f"string_agg(x, id::text ORDER BY {order}, id)",
            f"array_agg(DISTINCT {key.split()[0]} ORDER BY {key})",
            f"sum(i4 / 7::float8 ORDER BY {order}, id)",
        ]
    )
    return call + rng.choice(["", "", " FILTER (WHERE b)", " FILTER (WHERE id < 9)"])


def test_ordered_aggregates(lab, rng):
    handed_over = set()
    for keys in ["g", "i2", "id / 2", "t, b", "b"] * 3 * ROUNDS:
        calls = [some_ordered_call(rng) for _ in range(3)]
        calls += rng.sample(TOTALS + FOLDS, 2)
        query = f"""SELECT {keys}, {", ".join(calls)} FROM a GROUP BY {keys}
            HAVING min(id) <> 5"""
        handed_over.add("BatchFeed" in lab.expect("BatchOrderedAggregate", query))
    assert handed_over == {False, lab.is_tight}


def test_arguments_are_computed_before_the_sort(lab):
    query = """SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY m), i2
        FROM a GROUP BY b, i2"""
    lab.expect("BatchOrderedAggregate", query)
    assert re.search(r"\(BatchSort\).*\n.*\(BatchProject\)", lab.log)


@pytest.mark.parametrize("condition", ["true", "i4 > 9999"])
def test_ordered_aggregates_without_groups(lab, condition):
    query = f"""SELECT count(*),
            mode() WITHIN GROUP (ORDER BY 100 / i2) FILTER (WHERE i2 <> 0)
        FROM a WHERE {condition}"""
    lab.expect("BatchOrderedAggregate", query)


@pytest.mark.parametrize(
    "query, error",
    [
        (
            "SELECT percentile_cont(2) WITHIN GROUP (ORDER BY m) FROM a GROUP BY g",
            "22003",
        ),
        (windowed(["ntile(0)"], "PARTITION BY g"), "22014"),
        (windowed(["nth_value(id, 0)"], "PARTITION BY g"), "22016"),
        (windowed(["sum(id)"], "PARTITION BY g ROWS -1 PRECEDING"), "22013"),
        (
            windowed(["sum(id)"], "PARTITION BY g ORDER BY id RANGE -1 PRECEDING"),
            "22013",
        ),
        (windowed(["sum(1e308::float8)"], "PARTITION BY g"), "22003"),
    ],
)
def test_errors(tables, query, error):
    tables.configure(work_mem="64kB")
    for session in tables.oracle, tables.session:
        with pytest.raises(psycopg2.Error) as raised:
            session.execute(query)
        assert raised.value.pgcode == error
    assert tables.worker.execute("SELECT name FROM pg_ls_tmpdir()") == []


# Range joins

JOINS = [
    *(f"{{}} l {kind} JOIN {{}} r ON {{}}" for kind in ("INNER", "LEFT")),
    *(
        f"{{}} l WHERE {kind} (SELECT FROM {{}} r WHERE {{}})"
        for kind in ("EXISTS", "NOT EXISTS")
    ),
]


def joined(join, left, right, condition):
    pair = "coalesce(r.id + length(r.t), 0)" if "JOIN" in join else "0"
    source = join.format(left, right, condition)
    return f"SELECT count(*), sum(hashint4(l.id * 9999 + {pair})) FROM {source}"


def some_bound(rng):
    name = rng.choice(NAMES)
    pair = rng.choice(
        [(name, name), (name, name), ("i2", "i8"), ("d", "ts"), ("m", "i4")]
    )
    sides = [f"{table}.{column}" for table, column in zip(rng.sample("lr", 2), pair)]
    return f" {rng.choice(['<', '<=', '>', '>='])} ".join(sides)


@pytest.mark.parametrize("join", JOINS)
def test_range_joins(lab, rng, join):
    for left, right in [("a", "s"), ("s", "a")] * 2 * ROUNDS:
        conditions = [some_bound(rng) for _ in range(rng.choice([1, 2, 2, 3]))]
        conditions += rng.sample(
            ["l.b <> r.b", "(l.id + r.id) % 9 = 0"], rng.randrange(3)
        )
        query = joined(join, left, right, " AND ".join(conditions))
        lab.expect("BatchRangeJoin", query)
    query = joined(join, "s", "a", "r.m BETWEEN l.n AND l.n + 0.5")
    lab.expect("BatchRangeJoin", query)
    assert "INNER" in join or (lab.spilled(query) > 0) == lab.is_tight


@pytest.mark.parametrize("join", JOINS[:2])
def test_range_joins_with_few_keys(tables, rng, join):
    tables.configure(work_mem="16MB", enable_mergejoin="off")
    for keys in [["b"], ["g"], ["b", "h"]] * 2 * ROUNDS:
        name = rng.choice(["i4", "d", "x", "f8"])
        conditions = [f"l.{key} = r.{key}" for key in keys]
        conditions += [f"l.{name} >= r.{name}", "l.id < r.i4", "l.m <> r.m"]
        query = joined(join, "a", "a", " AND ".join(conditions[: rng.randint(4, 5)]))
        tables.expect("BatchRangeJoin", query)
    for condition in "l.id = r.id AND l.i4 < r.i2", "l.b = r.b AND l.id < 9 / r.id":
        query = joined(join, "a", "a", condition)
        assert "BatchRangeJoin" not in tables.expect("BatchJoin", query)


@pytest.mark.parametrize("join", JOINS[1::2])
def test_a_bound_is_computed_only_where_postgresql_does(tables, join):
    tables.configure()
    few = "(SELECT * FROM s WHERE id > 10)"
    for left, right, condition in [
        (few, "a", "l.id < r.id AND l.i4 > 500 / (r.id - 5)"),
        ("a", few, "l.id > r.id AND r.i4 > 500 / (l.id - 5)"),
        ("a", "(SELECT * FROM s WHERE i4 > 9999)", "r.i4 > 500 / (l.id - 5)"),
    ]:
        tables.expect("BatchRangeJoin", joined(join, left, right, condition))


# Rescans


@pytest.mark.parametrize("outer_id", ["s.id", "2"])
@pytest.mark.parametrize(
    "node, inner",
    [
        ("BatchSort", "SELECT id v FROM a WHERE i2 > {} ORDER BY m, id"),
        (
            "BatchWindow",
            "SELECT sum(id + {}) OVER (PARTITION BY g ORDER BY m) v FROM a",
        ),
        (
            "BatchOrderedAggregate",
            "SELECT mode() WITHIN GROUP (ORDER BY i4 + {}) v FROM a GROUP BY g",
        ),
        (
            "BatchRangeJoin",
            "SELECT a.id v FROM s r LEFT JOIN a ON a.id + {} < r.id AND a.m > r.m",
        ),
    ],
)
def test_rescans(tables, node, inner, outer_id):
    """The shard is a view, so that the worker gets to plan a lateral subquery."""
    tables.configure(work_mem="64kB", enable_material="off", enable_memoize="off")
    view = f"""SELECT s.id, v::bigint FROM s
        LEFT JOIN LATERAL ({inner.format(outer_id)} OFFSET 0) _
        ON s.id + v <> 9 WHERE s.id < 5"""
    tables.oracle.execute(f"CREATE OR REPLACE VIEW again AS {view}")
    tables.worker.execute(
        f"""CREATE OR REPLACE VIEW a AS TABLE a_0 UNION ALL TABLE a_1;
        CREATE OR REPLACE VIEW s AS TABLE s_0 UNION ALL TABLE s_1;
        CREATE OR REPLACE VIEW again AS {view}"""
    )
    tables.session.execute(
        "CREATE FOREIGN TABLE IF NOT EXISTS again (id int, v bigint) SERVER w1"
    )
    nodes = tables.nodes(
        "SELECT id, count(*), sum(v) FROM again JOIN s USING (id) GROUP BY 1"
    )
    assert re.search(rf"\({node}\).*loops=4", tables.log), (nodes, tables.log)
