"""What postgres_fdw is left to do on a worker's table, with that table as the oracle.

The queries of test/cases check the answers; these check what stays on which side.
"""

import pytest

from harness import assert_same_answer, by_hash, explain, find_all
from twins import Twins

# It is marked immutable, and yet depends on the time zone.
DAYS = "abs(interval_hash(age(at, timestamptz '2023-01-31 20:00+00')) % 9)"


@pytest.fixture(scope="module")
def tables(make_module_database):
    twins = Twins(make_module_database(connect_workers=True))
    columns = "id int, k int, at timestamptz, name text, days float8"
    rows = """SELECT n, n % 9,
        timestamptz '2024-01-01 00:00+00' + (n || ' mon -2 h')::interval,
        'n' || n, NULL FROM generate_series(1, 200) n"""
    twins.create("t", columns, by_hash("id", 3), rows)
    twins.db.create_foreign("lone", columns, "TABLE plain.t")
    twins.oracle.execute("CREATE TABLE lone AS TABLE t")
    twins.both("SET timezone = 'Asia/Tokyo'")
    return twins


@pytest.fixture
def twins(tables):
    tables.both("BEGIN")
    yield tables
    tables.both("ROLLBACK")


def remote_sql(session, query):
    return " ".join(find_all(explain(session, query, options="VERBOSE"), "Remote SQL"))


@pytest.mark.parametrize(
    "query, sent",
    [
        ("SELECT name FROM t WHERE id = 5", "(id = 5)"),
        ("SELECT id FROM t WHERE name < 'n2'", "(name < 'n2')"),
        ("SELECT id FROM lone WHERE id = (SELECT id FROM lone WHERE id = 3)", "= $1"),
        ("SELECT id FROM lone WHERE k = 1 OR id = (SELECT max(id) FROM lone)", "= $1"),
        ("SELECT id FROM lone WHERE at < now() AND k + 1 = 3", "((k + 1) = 3)"),
        ("SELECT id FROM lone ORDER BY name LIMIT 3", "ORDER BY name ASC"),
        ("SELECT k, sum(id) FROM lone GROUP BY k ORDER BY k LIMIT 3", "ORDER BY k ASC"),
        ("SELECT to_char(sum(k), '999') FROM lone", "sum(k)"),
        ("SELECT id FROM t WHERE k = 2 AND quote_ident(name) = 'n'", "WHERE ((k = 2))"),
        ("UPDATE t SET k = k + 1 WHERE id = 5", "SET k = (k + 1)"),
        ("UPDATE t SET name = 'x' WHERE id = 5", "SET name = 'x'"),
        ("DELETE FROM t WHERE k = 5", "WHERE ((k = 5))"),
    ],
)
def test_what_is_safe_is_still_sent(twins, query, sent):
    assert sent in remote_sql(twins.session, query)


@pytest.mark.parametrize("table", ["t", "lone"])
@pytest.mark.parametrize(
    "statement",
    [
        f"UPDATE {{}} SET days = {DAYS}",
        f"UPDATE {{}} SET k = -1 WHERE {DAYS} = 3",
        f"DELETE FROM {{}} WHERE {DAYS} = 3",
        f"DELETE FROM {{}} USING (TABLE lone) o(other, ok, oat) WHERE other = {DAYS}",
    ],
)
def test_writes_follow_the_settings_of_the_session(twins, table, statement):
    twins.both(statement.format(table))
    assert_same_answer(twins.session, f"TABLE {table}", oracle=twins.oracle)


@pytest.mark.parametrize(
    "query",
    [
        f"""SELECT o.id, l.id FROM (SELECT id, k AS day FROM plain.t WHERE id < 4) o
            JOIN lone l ON o.day = {DAYS}""",
        f"""SELECT o.id, l.id FROM (SELECT id, k AS day FROM plain.t WHERE id < 4) o
            LEFT JOIN LATERAL (SELECT id, day AS own FROM lone) l(id, own) ON true
            LEFT JOIN lone m ON m.id = l.id AND own = {DAYS} WHERE m.id > 0""",
    ],
)
def test_lookups_follow_the_settings_of_the_session(twins, query):
    twins.session.execute("ALTER FOREIGN TABLE lone OPTIONS (use_remote_estimate 'on')")
    twins.session.execute(
        "SET LOCAL enable_hashjoin = off; SET LOCAL enable_material = off"
    )
    sent = remote_sql(twins.session, query)
    assert "age(" not in sent.replace("in_session(age(", "")
    assert assert_same_answer(twins.session, query, oracle=twins.oracle).rows


@pytest.mark.parametrize(
    "query",
    [
        "SELECT k::float8, count(*) FROM named GROUP BY k ORDER BY named.k LIMIT 3",
        "SELECT max(id), max FROM named GROUP BY max ORDER BY 2 LIMIT 3",
    ],
)
def test_groups_are_not_sorted_by_an_ambiguous_name(twins, query):
    twins.oracle.execute("CREATE VIEW named AS SELECT id, k, k AS max FROM lone")
    twins.db.workers[0].execute(
        "CREATE OR REPLACE VIEW named AS SELECT id, k, k AS max FROM lone"
    )
    twins.session.execute(
        """CREATE FOREIGN TABLE named (id int, k int, max int) SERVER w1
        OPTIONS (use_remote_estimate 'on')"""
    )
    assert "GROUP BY" in remote_sql(twins.session, query)
    assert_same_answer(twins.session, query, oracle=twins.oracle, ordered=True)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT NOT (name LIKE 'n1%'), count(*) FROM lone GROUP BY name LIKE 'n1%'",
        "SELECT rank() OVER (ORDER BY NOT (k = 3)), sum(id) FROM lone GROUP BY k = 3",
        "SELECT sum(id) FROM lone GROUP BY k = 3 HAVING NOT (k = 3) OR sum(id) < 0",
        "SELECT NOT (k > 1 AND id > 9), count(*) FROM lone GROUP BY k > 1 AND id > 9",
    ],
)
def test_a_key_that_the_planner_has_simplified_away(twins, query):
    twins.session.execute("ALTER FOREIGN TABLE lone OPTIONS (use_remote_estimate 'on')")
    assert assert_same_answer(twins.session, query, oracle=twins.oracle).rows


@pytest.mark.parametrize("estimates", ["on", "off"])
def test_a_groupings_constants_ignore_the_styles_of_the_session(twins, estimates):
    twins.both(
        """SET LOCAL DateStyle = German; SET LOCAL IntervalStyle = sql_standard;
        SET LOCAL extra_float_digits = -9"""
    )
    twins.session.execute(
        f"ALTER FOREIGN TABLE lone OPTIONS (use_remote_estimate '{estimates}')"
    )
    query = """SELECT max(date '2024-03-09' + k), min(date '2024-03-19' + k),
        max(interval '-1 day -2 hours' * k), min(k + 0.123456789012::float8)
        FROM lone"""
    assert "max(" in remote_sql(twins.session, query)
    exact = f"SELECT *, d * 1e9 - floor(d * 1e9) FROM ({query}) q(a, b, c, d)"
    assert_same_answer(twins.session, exact, oracle=twins.oracle)


def test_a_byte_that_is_no_character_is_not_moved(twins):
    query = """SELECT count(*), octet_length((k - 1)::"char"::bpchar) FROM t
        GROUP BY (k - 1)::"char"::bpchar"""
    assert_same_answer(twins.session, query, oracle=twins.oracle)


@pytest.mark.parametrize(
    "source", ["SELECT * FROM ({} OFFSET 0) s", "WITH s AS MATERIALIZED ({}) TABLE s"]
)
def test_nor_is_such_a_byte_that_a_subquery_makes(twins, source):
    bytes_ = source.format(
        """SELECT g, bpchar((-g)::"char") AS c FROM generate_series(1, 3) g"""
    )
    query = f"""SELECT octet_length(b.c), t.id FROM ({bytes_}) b
        JOIN t ON t.k = b.g AND b.c <> t.name"""
    with twins.session.settings({"join_opt.strategy": "broadcast"}):
        assert assert_same_answer(twins.session, query, oracle=twins.oracle).rows


def test_a_guard_within_a_compared_value_is_obeyed(twins):
    query = """SELECT (SELECT count(*) FROM lone WHERE id = (g = 0
        OR (SELECT max(n) FROM generate_series(1, 9) n WHERE n = 7 % g) > 2)::int)
        FROM generate_series(0, 4) g"""
    assert_same_answer(twins.session, query, oracle=twins.oracle)


def test_switched_off_it_is_the_stock_plan_with_its_fault(twins):
    query = f"SELECT id FROM t WHERE {DAYS} = 3"
    assert_same_answer(twins.session, query, oracle=twins.oracle)
    with twins.settings(enabled="off"), pytest.raises(AssertionError):
        assert_same_answer(twins.session, query, oracle=twins.oracle)


def test_a_negative_zero_keeps_its_sign(db):
    db.create_foreign("z", "id int, v float4", "VALUES (1, 1)")
    db.coordinator.execute("UPDATE z SET v = '-0'::float4")
    assert db.coordinator.value("SELECT v::text FROM z") == "-0"


def test_a_string_that_is_no_utf8_is_compared_here(db):
    db.create_foreign("z", "id int, v text", "VALUES (1, 'a')")
    query = r"""SELECT count(*) FROM z WHERE v <> bpchar('\200'::"char")"""
    assert db.coordinator.value(query) == 1


def test_a_delete_from_a_parent_does_not_see_its_own_work(db):
    db.create_foreign("child", "id int", "SELECT generate_series(1, 9)")
    db.coordinator.execute(
        """CREATE TABLE parent (id int); ALTER TABLE child INHERIT parent;
        DELETE FROM parent p USING generate_series(1, 5) g,
            LATERAL (SELECT id FROM parent WHERE id > -g ORDER BY 1 LIMIT 1) least_one
        WHERE p.id = least_one.id"""
    )
    assert db.coordinator.value("SELECT count(*) FROM parent") == 8


INHERITED = "CREATE TABLE parent (id int, v int); ALTER TABLE child INHERIT parent"
BENEATH_LOCAL = """CREATE TABLE parent (id int, v int) PARTITION BY LIST (id);
    CREATE TABLE here PARTITION OF parent FOR VALUES IN (0);
    CREATE TABLE rest PARTITION OF parent DEFAULT PARTITION BY LIST (id);
    ALTER TABLE rest ATTACH PARTITION child DEFAULT"""


@pytest.mark.parametrize("strategy", ["auto", "shuffle"])
@pytest.mark.parametrize(
    "family, written, read",
    [
        (INHERITED, "parent", "parent"),
        (INHERITED, "parent", "child"),
        (INHERITED, "child", "parent"),
        (BENEATH_LOCAL, "parent", "parent"),
    ],
    ids=["parent", "child is read", "child is written", "partitions"],
)
def test_a_statement_does_not_read_its_write_through_a_relative(
    db, family, written, read, strategy
):
    db.create_foreign("child", "id int, v int", "SELECT generate_series(1, 90), 1")
    db.coordinator.execute(f"{family}; SET join_opt.strategy = {strategy}")
    before = f"""WITH w AS (UPDATE {written} SET v = v + 1 RETURNING id)
        SELECT count(*), sum(v) FROM w LEFT JOIN {read} USING (id)"""
    assert db.coordinator.execute(before) == [(90, 90)]
    returning = f"""UPDATE {written} w SET v = v + 1
        RETURNING (SELECT sum(v) FROM {read} r WHERE r.id <= w.id) / id"""
    assert set(db.coordinator.execute(returning)) == {(2,)}


def test_unused_aggregates_still_make_one_row(db):
    db.create_foreign("z", "id int", "SELECT generate_series(1, 9)")
    query = "SELECT count(*) FROM (SELECT max(id) + 1 FROM z LIMIT 99) s"
    assert db.coordinator.value(query) == 1


def test_a_key_of_null_fields_is_null_in_any_shard(db):
    db.everywhere("CREATE TYPE duo AS (a int, b int)")
    rows = "VALUES (NULL::duo), ((NULL, NULL)::duo), ((1, 2)::duo)"
    db.create_sharded("z", "key duo", by_hash("key", 7), rows)
    assert db.coordinator.value("SELECT count(*) FROM z WHERE key IS NULL") == 2


def test_a_forced_strategy_begins_with_no_cross_product(twins):
    """That order too would leave a join on the coordinator, but of fewer tables."""
    rows = "SELECT n, n FROM generate_series(1, 9000) n"
    twins.db.create_sharded("big", "id int, k int", by_hash("id", 3), rows)
    twins.session.execute(
        """CREATE FUNCTION same(int, int) RETURNS bool STRICT STABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN $1 = $2; END'; SET LOCAL join_opt.strategy = shuffle"""
    )
    query = """SELECT t.id, c.id FROM t JOIN t u USING (id) JOIN big a ON a.id = t.id
        JOIN big b ON b.k = u.k LEFT JOIN big c ON c.id = a.id AND same(c.k, b.k)"""
    plan = explain(twins.session, query, options="COSTS")
    assert find_all(plan, "Join Strategy") and max(find_all(plan, "Plan Rows")) <= 9000
    assert_same_answer(twins.session, query)


@pytest.mark.parametrize("strategy", ["broadcast", "shuffle"])
def test_a_forced_strategy_runs_no_subquery_for_each_pair(twins, strategy):
    """The stock join hashes the subquery's value, so it asks about each row only."""
    query = """SELECT a.id, b.id FROM (SELECT * FROM t WHERE id <= 50) a
        JOIN t u USING (id) JOIN (SELECT * FROM t WHERE id <= 50) b ON b.k <> u.k
        AND b.id = (SELECT c.k FROM t c WHERE c.id > a.id ORDER BY c.id LIMIT 1)"""
    twins.session.execute(f"SET LOCAL join_opt.strategy = {strategy}")
    plan = explain(twins.session, query, options="ANALYZE")
    assert 50 <= max(find_all(plan, "Actual Loops")) <= 100
    assert find_all(plan, "Join Strategy")
    assert_same_answer(twins.session, query)
