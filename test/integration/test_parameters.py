"""An expression that reads no row is evaluated only if a row reaches it."""

import pytest
from pairs import assert_nothing_left, fails
from twins import Twins

from harness import by_hash

EVENTS = "SELECT n, n % 5, md5(n::text) FROM generate_series(1, 600) n"
USERS = "SELECT n, n, md5(n::text) FROM generate_series(0, 4) n"
COLUMNS = "id int, u int, t text"
JOIN = "events e JOIN users s USING (u)"

# Each fails with its SQLSTATE when it is evaluated.
FAILING = {
    "setting": ("current_setting('app.least')::int", "22P02"),
    "function": ("(SELECT hundred_over(0))", "22012"),
    "local": ("(SELECT id FROM here)", "21000"),
    "remote": ("(SELECT max(100 / (a.u - b.u)) FROM users a, events b)", "22012"),
}

# With a guard that is true for every row, none reaches the expression.
PLACES = [
    f"SELECT count(*) FROM {JOIN} WHERE e.id + s.id {{guard}} OR e.id + s.id > {{bad}}",
    f"SELECT count(*) FROM {JOIN} WHERE e.id {{guard}} OR e.id > {{bad}}",
    f"SELECT sum(CASE WHEN e.id {{guard}} THEN s.id ELSE {{bad}} END) FROM {JOIN}",
    f"SELECT sum(e.id + {{bad}}) FILTER (WHERE NOT e.id {{guard}}) FROM {JOIN}",
    f"""SELECT coalesce(CASE WHEN e.id {{guard}} THEN s.id END, {{bad}}), count(*)
        FROM {JOIN} GROUP BY 1""",
    """SELECT count(s.id) FROM events e LEFT JOIN users s
        ON e.u = s.u AND (e.id + s.id {guard} OR e.id + s.id > {bad})""",
    f"SELECT max(e.id + {{bad}}) FROM {JOIN} WHERE NOT e.id + s.id {{guard}}",
]


@pytest.fixture(scope="module", params=["extension", "mixed"])
def twins(request, make_module_database):
    db = make_module_database(extension=False)
    for session in [db.coordinator, *db.workers][
        : 2 if request.param == "mixed" else 4
    ]:
        session.execute("CREATE EXTENSION join_opt")
    db.connect_workers()
    twins = Twins(db)
    twins.create("events", COLUMNS, by_hash("id", 3), EVENTS)
    twins.create("users", COLUMNS, by_hash("id", 3), USERS)
    twins.create("here", COLUMNS, None, USERS)
    twins.both(
        """SET app.least = '';
        CREATE SEQUENCE calls;
        CREATE FUNCTION hundred_over(n int) RETURNS int STABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN 100 / n; END'"""
    )
    twins.session.set({"join_opt.strategy": "broadcast"})
    return twins


def check(twins, query, **settings):
    run = twins.check(query, **settings)
    assert run.strategies, "not distributed"
    return run


def both_fail(twins, query, sqlstate):
    for session in twins.oracle, twins.session:
        with fails(sqlstate):
            session.execute(query)


@pytest.mark.parametrize("kind", FAILING)
def test_error_is_raised_only_if_a_row_reaches_it(twins, kind):
    bad, sqlstate = FAILING[kind]
    # PostgreSQL's planner evaluates a stable call that a column is compared with.
    bad = f"(e.u + {bad})"
    for place in PLACES:
        for batch in "on", "off":
            check(twins, place.format(guard="> 0", bad=bad), batch_execution=batch)
        both_fail(twins, place.format(guard="<> 77", bad=bad), sqlstate)
    assert_nothing_left(twins.db)


def test_subqueries_that_rows_reach(twins):
    query = f"""SELECT s.id, count(*) FROM {JOIN}
        WHERE e.id + s.id > (SELECT avg(id) FROM events)
            AND CASE WHEN e.id = 599 THEN e.t <> (SELECT max(t) FROM users)
                ELSE e.u = ANY (ARRAY(SELECT u FROM here WHERE id > 1)) END
        GROUP BY 1"""
    run = check(twins, query)
    assert run.rows and not [why for why in run.all("Relay Reason") if "ran" in why]


def test_stage_that_is_sent_again_finds_its_shuffled_inputs(db):
    twins = Twins(db)
    source = "SELECT n, n * 7 % 9000, md5(n::text) FROM generate_series(1, 9000) n"
    twins.create("t", COLUMNS, by_hash("id", 3), source)
    query = """SELECT count(*), max(a.t || b.t) FROM t a JOIN t b USING (u)
        WHERE a.id % 1000 > 0 OR a.id + b.id > (SELECT avg(id) FROM t)"""
    assert "Direct" in check(twins, query, strategy="shuffle").all("Transport")
    assert_nothing_left(db)


@pytest.mark.parametrize("guard, calls", [("> 0", 0), ("> 300", 1)])
def test_side_effect_happens_once_or_never(twins, guard, calls):
    twins.both("SELECT setval('calls', 1)")
    query = f"""SELECT count(*) FROM {JOIN}
        WHERE e.id + s.id {guard} OR e.id + s.id > (SELECT nextval('calls'))"""
    assert twins.session.execute(query) == twins.oracle.execute(query)
    for session in twins.oracle, twins.session:
        assert session.value("SELECT last_value FROM calls") == 1 + calls
    assert twins.explain(query).strategies


@pytest.mark.parametrize(
    "condition",
    [
        "$1 = 0 OR e.id + s.id > 100 / $1",
        "CASE WHEN e.id + s.id > 0 THEN true ELSE e.id > 100 / $1 END",
        "e.id + s.id > 0 OR e.id > 100 / coalesce($1, s.id)",
        "e.id + s.id > 0 OR e.id > 100 / coalesce((SELECT $1), s.id)",
    ],
)
def test_no_planner_computes_with_a_guarded_parameter(twins, condition):
    twins.both(
        f"""SET plan_cache_mode = force_generic_plan; DEALLOCATE ALL;
        PREPARE p (int) AS SELECT count(*) FROM {JOIN} WHERE {condition}"""
    )
    for argument in 0, 2, "NULL":
        check(twins, f"EXECUTE p ({argument})")


def test_own_writes_outlive_a_stage_that_was_given_up(twins):
    twins.both("BEGIN; INSERT INTO events SELECT -n, 1 FROM generate_series(1, 9) n")
    try:
        query = f"""SELECT count(*) FROM {JOIN}
            WHERE e.id + s.id < (SELECT min(id) FROM here)"""
        assert check(twins, query).rows == [("8",)]
    finally:
        twins.both("ROLLBACK")


def test_within_a_parallel_query(twins):
    """No subtransaction can begin there."""
    eager = {"parallel_setup_cost": 0, "parallel_tuple_cost": 0}
    eager |= {"min_parallel_table_scan_size": 0}
    twins.create("many", COLUMNS, None, EVENTS)
    query = f"""SELECT count(*), (SELECT max(t) FROM many) FROM {JOIN}
        WHERE e.id + s.id > length(current_setting('search_path') || 'abc') % 1 + {{}}
            OR e.id + s.id > current_setting('app.least')::int"""
    with twins.session.settings(eager):
        assert "Gather" in check(twins, query.format(0)).all("Node Type")
        both_fail(twins, query.format(77), "22P02")


def test_coordinator_that_stands_in_evaluates_under_the_users_settings(twins):
    twins.create("wide", COLUMNS, by_hash("id", 3), EVENTS)
    twins.db.workers[1].execute("ALTER TABLE wide_1 ALTER u TYPE bigint")
    query = """SELECT count(*) FROM wide e JOIN here s USING (u)
        WHERE e.id + s.id > (SELECT strpos(date '2020-01-02'::text, '2020'))"""
    german = {"DateStyle": "German"}
    with twins.session.settings(german), twins.oracle.settings(german):
        assert check(twins, query).rows == [("595",)]


def test_coordinator_that_stands_in_sends_no_pending_parameter(twins):
    twins.create("odd", COLUMNS, by_hash("id", 3), EVENTS)
    twins.db.workers[1].execute("ALTER TABLE odd_1 ALTER u TYPE bigint")
    zero = "(SELECT count(*)::int FROM here WHERE id < -9)"
    guarded = f"CASE WHEN {zero} = 0 THEN 7 ELSE e.id + 6 / {zero} END"
    for rest in f"WHERE {guarded} = 7", f"GROUP BY {guarded}":
        assert check(
            twins, f"SELECT count(*) FROM odd e JOIN here s USING (u) {rest}"
        ).rows


def test_cancel_is_not_put_off(twins):
    twins.session.execute(
        """CREATE FUNCTION cancelled() RETURNS int STABLE LANGUAGE plpgsql AS $$
        BEGIN PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(60); RETURN 0;
        END $$"""
    )
    with fails("57014"):
        twins.session.execute(
            f"SELECT sum(CASE WHEN e.id < 0 THEN cancelled() END) FROM {JOIN}"
        )


@pytest.mark.parametrize("condition", ["current_setting('app.least') = '{}'"])
def test_nothing_runs_below_a_false_one_time_condition(twins, condition):
    query = f"""SELECT count(*), count(x.n) FROM events LEFT JOIN (
            SELECT e.u, count(*) AS n FROM events e
                JOIN (SELECT u FROM here WHERE 100 / id > 0) h USING (u)
            GROUP BY e.u HAVING {condition} OR (SELECT count(*) FROM here) = 0
        ) x USING (u)"""
    assert check(twins, query.format("shut")).rows == [("600", "0")]
    both_fail(twins, query.format(""), "22012")
