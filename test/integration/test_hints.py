"""Which text a statement's hints come from, the hint parser, and wide join searches.

sql/hints.sql has what each hint does to a join.
"""

import random

import pytest

from harness import (
    assert_same_answer,
    by_hash,
    explain,
    fetch_answer,
    find_all,
    join_strategies,
)

# Colocated unless it is hinted.
JOIN = "count(*), sum(a.k * b.k) FROM a JOIN b USING (id)"
HINT = "/*+ BROADCAST(b) */"


@pytest.fixture(scope="module")
def database(make_module_database):
    db = make_module_database(connect_workers=True)
    for name, rows in (("a", 3000), ("b", 2000)):
        source = f"SELECT g, g % 7 FROM generate_series(1, {rows}) g"
        db.create_sharded(name, "id int, k int", by_hash("id", 3), source)
    return db


@pytest.fixture
def session(database):
    with database.connect() as session:
        yield session


@pytest.fixture
def expected():
    return [(2000, sum((g % 7) ** 2 for g in range(1, 2001)))]


def warnings(session):
    return [line.strip() for line in session.take_notices() if "WARNING" in line]


def run_and_watch(session, sql):
    """The last statement's rows, and whether any plan has a broadcast.

    A broadcast of any size fails under this limit, wherever its statement is nested.
    """
    rows = session.execute(f"BEGIN; {sql}")
    session.execute("ROLLBACK; DEALLOCATE ALL")
    session.execute("BEGIN; SET LOCAL join_opt.max_broadcast_size = 0")
    try:
        session.execute(sql)
    except session.connection.Error as error:
        assert "max_broadcast_size" in str(error)
        return rows, True
    finally:
        session.execute("ROLLBACK; DEALLOCATE ALL")
    return rows, False


FUNCTION = "CREATE FUNCTION f(OUT n bigint, OUT s bigint) LANGUAGE"
PLACES = {
    "after select": f"SELECT @ {JOIN}",
    "before": f"@ SELECT {JOIN}",
    "second statement": f"SELECT ';'; -- ;\n @ SELECT {JOIN};",
    "prepare": f"SELECT 1; PREPARE p AS SELECT @ {JOIN}; EXECUTE p",
    "before prepare": f"SELECT 1; @ PREPARE p AS SELECT {JOIN}; EXECUTE p",
    "generic plan": "SET LOCAL plan_cache_mode = force_generic_plan;"
    f" PREPARE p(int) AS SELECT @ {JOIN} WHERE a.k < $1; EXECUTE p(9); EXECUTE p(8)",
    "cursor": f"SELECT 1; DECLARE c CURSOR FOR SELECT @ {JOIN}; FETCH ALL c",
    "create table": f"SELECT 1; CREATE TABLE t AS SELECT @ {JOIN}; TABLE t",
    "insert": f"CREATE TABLE t (n int, s int); INSERT INTO t SELECT @ {JOIN}; TABLE t",
    "sql function": f"{FUNCTION} sql AS $$ SELECT 1; SELECT @ {JOIN} $$;"
    " SELECT * FROM f()",
    "inlinable function": "CREATE FUNCTION f() RETURNS TABLE (n bigint, s bigint)"
    f" LANGUAGE sql STABLE AS $$ SELECT @ {JOIN} $$; SELECT * FROM f()",
    "plpgsql": f"{FUNCTION} plpgsql AS $$ BEGIN SELECT @ {JOIN} INTO n, s; END $$;"
    " SELECT * FROM f()",
    "dynamic sql": f"{FUNCTION} plpgsql AS"
    f" $$ BEGIN EXECUTE '@ SELECT {JOIN}' INTO n, s; END $$; SELECT * FROM f()",
}


@pytest.mark.parametrize("place", PLACES)
def test_hint_holds(session, expected, place):
    assert run_and_watch(session, PLACES[place].replace("@", HINT)) == (expected, True)
    assert run_and_watch(session, PLACES[place].replace("@", "")) == (expected, False)
    assert warnings(session) == []


ELSEWHERE = {
    "previous statement": f"SELECT @ 1; SELECT {JOIN}",
    "previous to a cursor": f"SELECT @ 1; DECLARE c CURSOR FOR SELECT {JOIN}; FETCH c",
    "next statement": f"CREATE TABLE t AS SELECT {JOIN}; @ TABLE t",
    "after the last": f"SELECT {JOIN}; @",
    "execute": f"PREPARE p AS SELECT {JOIN}; @ EXECUTE p",
    "caller": f"{FUNCTION} sql AS $$ SELECT {JOIN} $$; SELECT @ * FROM f()",
    "caller being planned": f"{FUNCTION} plpgsql IMMUTABLE AS"
    f" $$ BEGIN SELECT {JOIN} INTO n, s; END $$; SELECT @ (f()).*",
    "callee": "CREATE FUNCTION g() RETURNS int LANGUAGE plpgsql IMMUTABLE AS"
    f" $$ BEGIN RETURN (SELECT @ 9); END $$; SELECT {JOIN} WHERE a.k < g()",
    "literal": f"SELECT {JOIN} WHERE 'it''s @' <> ''",
    "continued literal": f"SELECT {JOIN} WHERE E'a'\n'\\' @' <> ''",
    "escaped backslash": f"SELECT {JOIN} WHERE E'\\\\' <> '@'",
    "dollar quote": f"SELECT {JOIN} WHERE $é1$ $$ @ $é1$ <> ''",
}


@pytest.mark.parametrize("place", ELSEWHERE)
def test_hint_does_not_leak(session, expected, place):
    sql = ELSEWHERE[place].replace("@", HINT)
    assert run_and_watch(session, sql) == (expected, False)


def test_backslashes_follow_the_setting(session):
    session.set({"standard_conforming_strings": "off", "escape_string_warning": "off"})
    query = f"SELECT '\\' {HINT}', {JOIN}"
    assert_same_answer(session, query)
    assert join_strategies(session, query) == ["Colocated"]


def test_explain_among_other_statements(session):
    explained = f"EXPLAIN (ANALYZE, FORMAT JSON) SELECT {HINT} {JOIN}"
    plan = session.value(f"SELECT /*+ MERGE(a) */ 1; {explained}")
    assert find_all(plan, "Join Strategy") == ["Broadcast"]
    assert find_all(plan, "Reason")[0].startswith("hint BROADCAST(b); b is ")
    assert len(warnings(session)) == 1


@pytest.mark.parametrize(
    "hint, strategy, method",
    [
        ("SHUFFLE_HASH", "Shuffle", "Hash"),
        ("SHUFFLE_MERGE", "Shuffle", "Merge"),
        ("SHUFFLE_REPLICATE_NL", "Broadcast", "Nested Loop"),
    ],
)
def test_method_beats_the_setting(session, expected, hint, strategy, method):
    """Both sides are small, so an unhinted shuffle would turn into a broadcast."""
    session.set({"join_opt.join_method": "merge" if method == "Hash" else "hash"})
    query = f"SELECT /*+ {hint}(b) */ {JOIN}"
    assert session.execute(query) == expected
    plan = explain(session, query)
    assert find_all(plan, "Join Strategy") == [strategy]
    assert find_all(plan, "Join Method") == [method]


def test_one_warning_though_planned_twice(session):
    query = "SELECT /*+ MERGE(c) */ id, (SELECT max(k) FROM b WHERE b.id = a.id) FROM a"
    assert_same_answer(session, query)
    assert len(warnings(session)) == 1
    assert join_strategies(session, query) == ["Colocated"]


def test_hinted_join_may_feed_a_stock_join(database, session):
    """The later join multiplies its rows, so it is cheaper after the gather."""
    database.create_local("many", "k int", "SELECT g % 7 FROM generate_series(1, 70) g")
    query = "SELECT {} a.id FROM a JOIN b USING (id) LEFT JOIN many ON many.k = b.k"
    hinted = query.format("/*+ SHUFFLE_HASH(a) */")
    session.set({"join_opt.broadcast_threshold": -1})
    assert_same_answer(session, hinted)
    assert join_strategies(session, query.format("")) == ["Colocated"]
    assert join_strategies(session, hinted) == ["Shuffle"]


def test_silent_without_the_extension(session, database):
    with database.coordinator_server.connect(dbname="postgres") as bare:
        bare.execute("LOAD 'join_opt'")
        assert bare.value("SELECT /*+ nonsense */ 1") == 1
        assert warnings(bare) == []
    session.execute("SELECT /*+ nonsense */ 1")
    assert len(warnings(session)) == 1


PIECES = [
    *("BROADCAST", "mapjoin", "MergeJoin", "SHUFFLE_HASH", "SHUFFLE_REPLICATE_NL"),
    *("BROADCAST(a)", "MERGE(b)", "Leading", "a", "b", "public", "é" * 40, "x" * 200),
    *"((()))",
    *",,..  \n\t\"\"''``;$\\+-#%",
    *("--", "$$", "%s", "%n", "/* a */", "/*+ b */", " */ /*+ "),
]


@pytest.mark.parametrize("seed", range(4))
def test_fuzzed_hints(session, expected, seed):
    """No text fails a query or changes its rows, and only a hint changes its plan."""
    generator = random.Random(seed)
    session.set({"client_min_messages": "warning"})
    seen = set()
    for n in range(500):
        text = "".join(generator.choices(PIECES, k=generator.randint(1, 12)))
        query = f"SELECT /*+ {text} */ {JOIN}"
        plan = explain(session, query, options="ANALYZE" if n % 10 == 0 else "")
        [strategy], [reason] = find_all(plan, "Join Strategy"), find_all(plan, "Reason")
        assert reason.startswith("hint ") == (strategy != "Colocated"), query
        assert all(" is ignored: " in line for line in warnings(session)), query
        if n % 10 == 0:
            assert session.execute(query) == expected, query
        seen.add(strategy)
    assert seen == {"Colocated", "Broadcast", "Shuffle"}


def test_join_order_past_the_collapse_limit(database, session):
    """Written order joins eleven large tables before the one that leaves ten rows."""
    source = "SELECT g, g * 7 % 20000 + 1 FROM generate_series(1, 20000) g"
    database.create_sharded("wide", "id int, k int", by_hash("id", 3), source)
    chain = " ".join(f"JOIN wide t{n} ON t{n}.id = t{n - 1}.k" for n in range(2, 12))
    query = (
        f"SELECT t1.id FROM wide t1 {chain} JOIN b ON b.id = t11.k WHERE b.id % 200 = 0"
    )

    def cost_and_rows_moved():
        plan = explain(session, query)
        assert len(find_all(plan, "Join Strategy")) == 11
        return plan["Plan"]["Total Cost"], sum(find_all(plan, "Exchange Rows"))

    session.set({"join_opt.runtime_filters": "off"})
    # A cheap plan is not worth a second search.
    _, moved_if_cheap = cost_and_rows_moved()
    session.set({"seq_page_cost": 1000})
    answer = assert_same_answer(session, query)
    assert len(answer.rows) == 10
    cost, moved = cost_and_rows_moved()
    assert session.value("SHOW join_collapse_limit") == "8"

    # A limit that the user chose is kept.
    session.set({"join_collapse_limit": 7})
    assert fetch_answer(session, query).difference(answer) is None
    limited_cost, limited_moved = cost_and_rows_moved()
    assert cost < limited_cost
    assert moved * 10 < min(limited_moved, moved_if_cheap)
