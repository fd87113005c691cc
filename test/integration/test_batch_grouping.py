"""Batch groupings against PostgreSQL's own, on generated queries."""

import random
import re

import pytest
from pairs import fails
from test_parallel_stages import configure
from twins import Twins

from harness import assert_same_answer, by_hash
from harness.answer import fetch_answer

ROWS = 9000

# Each column is a function of the row's number i and of a scrambled number r.
COLUMNS = {
    "id int": "i",
    "shard int": "r % 40",
    "few smallint": "nullif(r % 7 - 3, 2)",
    "dense int": "nullif(r % 2500, 77) - 900",
    "rising bigint": "i / 3 * 5",
    "falling bigint": "CASE WHEN i % 1500 > 0 THEN -i / 2 ELSE i * 1e9 END",
    "lowest bigint": "-9223372036854775808 + (9000 - i) / 9",
    "highest bigint": "9223372036854775807 - (9000 - i) / 9",
    "late int": "CASE WHEN i > 7000 THEN r % 5 END",
    "flag bool": "nullif(r % 3, 2) = 1",
    "day date": "date '2020-01-01' + r % 50",
    "hour timestamp": "timestamp '2020-01-01' + r % 300 * interval '1 hour'",
    "code char(2)": "nullif(chr(65 + r % 4), 'D')",
    "word text": "nullif(repeat('w', r % 8), 'ww')",
    "phrase text": "repeat('p', i / 900) || r % 600",
    "price numeric(12,2)": "nullif(r % 3000, 5) / 100.0 - 7",
    "mixed numeric": "CASE WHEN i = 4000 THEN 'NaN' ELSE round(r / 7.0, r % 4) END",
    "huge numeric(38,0)": "r * 10::numeric ^ (r % 30)",
    "quarter float8": "nullif(r % 90, 1) / 4.0",
    "rough float8": "nullif(r % 1000, 1) / 7.0::float8",
}
NAMES = [column.split()[0] for column in COLUMNS]
INTEGERS = "few dense rising falling lowest highest late".split()
EXACT = [*INTEGERS, "price", "mixed", "huge", "price * price", "(price - few)"]
KEYS = [name for name in NAMES if name not in ("mixed", "rough")]
SPREADS = "var_pop var_samp stddev_pop stddev_samp".split()

# The results of these do not depend on the order of the rows.
ARGUMENTS = {
    "count": NAMES,
    "sum": [*EXACT, "quarter"],
    "avg": EXACT,
    **dict.fromkeys(["min", "max"], [key for key in KEYS if key != "flag"]),
    **dict.fromkeys(SPREADS, EXACT),
    **dict.fromkeys(["bit_and", "bit_or", "bit_xor"], INTEGERS),
    **dict.fromkeys(["bool_and", "bool_or"], ["flag"]),
}
FILTERS = ["", "", "", " FILTER (WHERE flag)", " FILTER (WHERE id > 8990)"]

LOGGING = {
    "session_preload_libraries": "auto_explain",
    "auto_explain.log_min_duration": "0",
    "auto_explain.log_nested_statements": "on",
    "auto_explain.log_analyze": "on",
    "auto_explain.log_timing": "off",
    "hash_mem_multiplier": "1",
    "parallel_setup_cost": "0",
    "min_parallel_table_scan_size": "0",
}
MODES = {
    "ample": {"work_mem": "16MB", "max_parallel_workers_per_gather": 0},
    "tight": {"work_mem": "64kB", "max_parallel_workers_per_gather": 0},
    "parallel": {"work_mem": "256kB", "max_parallel_workers_per_gather": 2},
}


@pytest.fixture(scope="module")
def tables(make_module_database):
    twins = Twins(make_module_database(connect_workers=True))
    rows = f"""SELECT {", ".join(COLUMNS.values())}
        FROM generate_series(1, {ROWS}) i, abs(hashint4(i) % 1048576) r"""
    twins.create("t", ", ".join(COLUMNS), by_hash("shard", 2), rows)
    twins.oracle.set({"work_mem": "64MB", "jit": "off"})
    configure(twins.db, **LOGGING)
    return twins


@pytest.fixture(params=MODES)
def twins(tables, request):
    configure(tables.db, **MODES[request.param])
    tables.mode = request.param
    return tables


def check(twins, query, *nodes, ordered=False):
    """Compare the rows, see that the workers ran these nodes, return their plans."""
    servers = twins.db.worker_servers
    starts = [len(server.log()) for server in servers]
    assert_same_answer(twins.session, query, oracle=twins.oracle, ordered=ordered)
    plans = "".join(server.log()[start:] for server, start in zip(servers, starts))
    ran = set(re.findall(r"Custom Scan \((\w+)\)", plans))
    assert ran >= {"BatchAggregate", *nodes}, query
    return plans


def aggregate(rng, distinct=False):
    function = rng.choice(list(ARGUMENTS))
    # Which of two equal numerics is the distinct one is left open.
    refused = ("mixed", "quarter") if distinct and function != "count" else ()
    argument = rng.choice([a for a in ARGUMENTS[function] if a not in refused])
    return f"{function}({'DISTINCT ' * distinct}{argument}){rng.choice(FILTERS)}"


def aggregates(rng, count, distinct=False):
    return [aggregate(rng, distinct) for _ in range(count)]


def select(keys, columns, grouping=None):
    clause = f"GROUP BY {grouping or ', '.join(keys)}" if keys else ""
    return f"SELECT {', '.join([*keys, *columns])} FROM t {clause}"


def test_keys_and_aggregates(twins):
    rng = random.Random(twins.mode)
    lists = [[], *([key] for key in KEYS), *(rng.sample(KEYS, 3) for _ in range(4))]
    for keys in lists:
        check(twins, select(keys, ["count(*)", *aggregates(rng, rng.randint(0, 4))]))


def test_distinct_aggregates(twins):
    rng = random.Random(twins.mode)
    for _ in range(12):
        columns = aggregates(rng, rng.randint(1, 3), distinct=True)
        columns += aggregates(rng, rng.randint(0, 2))
        keys = ["shard", *rng.sample(KEYS[2:], rng.randint(0, 1))]
        check(twins, select(keys, columns), "BatchDistinct")


def test_distinct_integers(twins):
    for argument in INTEGERS:
        check(twins, select(["few"], [f"count(DISTINCT {argument})"]), "BatchDistinct")
    check(twins, "SELECT count(DISTINCT dense), sum(id) FROM t", "BatchDistinct")


def test_repeats_are_not_shuffled(tables):
    run = tables.check(select(["few"], ["count(DISTINCT day)", "max(DISTINCT day)"]))
    assert 0 < run.steps("Shuffle")[-1]["Exchange Rows"] <= 2 * 7 * 50

    both = ["count(DISTINCT day)", "array_agg(DISTINCT flag ORDER BY flag)"]
    run = tables.check(select(["few"], both))
    assert 0 < run.steps("Shuffle")[-1]["Exchange Rows"] <= 2 * 7 * 50 * 3


def test_variances_are_computed_in_parts(tables):
    columns = [f"{name}({x})" for name in SPREADS for x in ("price", "lowest", "late")]
    run = tables.check(select(["few"], columns))
    assert run.labels == ["Gather", "Partial Aggregate", "Shard Scan"]


def test_grouping_sets(twins):
    rng = random.Random(twins.mode)
    for form in (
        "ROLLUP ({}, {}, {})",
        "CUBE ({}, {}), {}",
        "GROUPING SETS ({0}, ({1}, {2}), {0}, (), ())",
    ):
        for distinct in False, True:
            keys = rng.sample(KEYS[2:], 3)
            columns = [
                f"GROUPING({keys[2]}, {keys[0]}), GROUPING({keys[1]})",
                f"count(*), count({keys[0]})",
                *aggregates(rng, 2, distinct),
            ]
            grouping = f"shard, {form.format(*keys)}"
            plans = check(twins, select(keys, columns, grouping))
            # With little memory, PostgreSQL may roll up a first phase's sorted groups.
            may_stay = not distinct and twins.mode != "ample"
            assert "(BatchExpand)" in plans or may_stay and "GroupAggregate" in plans


def test_sets_of_keys_with_type_modifiers(tables):
    configure(tables.db, **MODES["ample"])
    grouping = "shard, ROLLUP (code, price)"
    for columns in ["count(*)"], ["count(DISTINCT few)"]:
        check(tables, select(["code", "price"], columns, grouping), "BatchExpand")


@pytest.mark.parametrize("condition", ["id + 0 < 0", "id > 4000"])
def test_sets_without_keys(twins, condition):
    query = f"""SELECT few, code, GROUPING(few), count(*), count(DISTINCT day),
            sum(price)
        FROM t WHERE {condition} GROUP BY GROUPING SETS ((), (few, code), few, ())
        HAVING GROUPING(code) = 1 OR count(*) > 9"""
    check(twins, query, "BatchExpand")


def test_order_of_sorted_groupings(twins):
    for query in (
        """SELECT shard, word, count(DISTINCT day) FROM t GROUP BY 1, 2
            ORDER BY 1 DESC, 2 NULLS FIRST""",
        """SELECT shard, day, count(DISTINCT few),
                sum(count(*)) OVER (PARTITION BY shard ORDER BY day)
            FROM t GROUP BY 1, 2 ORDER BY 1, 2""",
        "SELECT DISTINCT shard, phrase FROM t ORDER BY 1, 2 DESC",
    ):
        check(twins, query, ordered=True)


def test_distinct_on_keeps_the_first_row(twins):
    query = "SELECT DISTINCT ON (shard, few) id FROM t ORDER BY shard, few, id DESC"
    assert_same_answer(twins.session, query, oracle=twins.oracle, ordered=True)


def test_statistics_of_floats(twins):
    pairs = """corr covar_pop covar_samp regr_avgx regr_avgy regr_count regr_intercept
        regr_r2 regr_slope regr_sxx regr_sxy regr_syy""".split()
    columns = [
        *(f"{name}(rough, quarter)" for name in pairs),
        *(f"{name}({x})" for name in SPREADS for x in ("rough", "rough::real")),
        "corr(rough, id) FILTER (WHERE flag)",
        "regr_count(rough, id) FILTER (WHERE id < 0)",
    ]
    rounded = [f"round(({column})::numeric, 3)" for column in columns]
    check(twins, select(["shard"], rounded))

    # All digits agree where both nodes meet the rows of a group in the same order.
    if twins.mode == "ample":
        query = select(["shard"], columns)
        with twins.settings(batch_execution="off"):
            expected = fetch_answer(twins.session, query)
        assert fetch_answer(twins.session, query).difference(expected) is None


def test_errors(twins):
    for column in "sum(rough * 1e306)", "stddev(rough * 1e200)":
        for session in twins.oracle, twins.session:
            with fails("22003", "overflow"):
                session.execute(select(["shard"], [column]))


def test_rescans(twins):
    """A shard that is a view has the worker group once for each outer row."""
    twins.db.create_sharded(twins.mode, "id int, n bigint", by_hash("id", 1))
    twins.db.workers[0].execute(
        f"""DROP TABLE {twins.mode}_0;
        CREATE VIEW {twins.mode}_0 AS
        SELECT g AS id, n FROM generate_series(1, 3) g, LATERAL (
            SELECT count(DISTINCT rising / g) + sum(g * id) FROM t_0
            GROUP BY ROLLUP (few)
            UNION ALL SELECT sum(g * id) FROM t_0 WHERE id < 9 GROUP BY word) s (n)"""
    )
    query = f"SELECT id, n, day FROM {twins.mode} v FULL JOIN t USING (id)"
    with twins.settings(enabled="off"):
        expected = fetch_answer(twins.session, query)
    server = twins.db.worker_servers[0]
    start = len(server.log())
    with twins.settings(strategy="shuffle"):
        assert fetch_answer(twins.session, query).difference(expected) is None
    assert re.search(r"\(BatchDistinct\).* loops=3\)", server.log()[start:])


def test_memory_is_bounded(tables):
    configure(tables.db, **MODES["tight"])
    query = select(["shard"], ["count(DISTINCT id || phrase)", "count(DISTINCT rough)"])
    check(tables, query, "BatchDistinct")
    run = tables.explain(query)
    assert run.total("Spilled Bytes") > 0
    assert 0 < max(run.all("Peak Memory Bytes")) <= 3 * 65536


@pytest.fixture(scope="module")
def many(tables):
    rows = (
        "SELECT i, hashint4(i) % 400000, i % 9 / 4.0 FROM generate_series(1, 40000) i"
    )
    tables.create("many", "id int, k int, v numeric(4,2)", by_hash("id", 2), rows)
    # The planners are to take k for a column with few values.
    for number, worker in enumerate(tables.db.workers[:2]):
        worker.execute(f"ALTER TABLE many_{number} ALTER k SET (n_distinct = 5)")
        worker.execute(f"ANALYZE many_{number}")
    for table in "many", "many_0", "many_1":
        tables.session.execute(f"ALTER TABLE {table} ALTER k SET (n_distinct = 5)")
    tables.session.execute("ALTER TABLE many ALTER k SET (n_distinct_inherited = 5)")
    tables.session.execute("ANALYZE many")
    return tables


def test_partial_aggregate_that_saves_little_does_not_spill(many):
    configure(many.db, work_mem="512kB", max_parallel_workers_per_gather=0)
    query = "SELECT k, count(*), sum(v) FROM many GROUP BY 1"
    check(many, query)
    run = many.explain(query)
    assert "Partial Aggregate" in run.labels and run.total("Spilled Bytes") == 0


@pytest.mark.parametrize("work_mem", ["64kB", "16MB"])
def test_all_processes_finish_groups(many, work_mem):
    configure(many.db, work_mem=work_mem, max_parallel_workers_per_gather=2)
    for columns in "sum(v), max(k)", "count(DISTINCT k), avg(v)":
        query = f"""SELECT sum(hashtext(s::text))
            FROM (SELECT id, {columns} FROM many GROUP BY 1) s"""
        plans = check(many, query, "BatchRegroup")
        assert "Finalize HashAggregate" not in plans
