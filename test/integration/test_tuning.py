"""Following advise() removes each finding; calibrate() measures and recommends."""

import pytest
from pairs import TOTAL, check, create_pairs, fails

from harness import by_hash, explain, find_all

JOIN = "SELECT count(*), max(l.t), max(r.t) FROM l JOIN r USING (k)"


def create(db, table, rows, key="i", **options):
    source = f"SELECT i, {key}, md5(i::text) FROM generate_series(1, {rows}) i"
    db.create_sharded(
        table, "id int, k int, t text", by_hash("id", 3), source, **options
    )


def advice(session, query, kind):
    sql = "SELECT finding, remedy FROM join_opt.advise(%s) WHERE kind = %s"
    return session.execute(sql, [query, kind])


def follow(db, query, kind, words):
    """Returns the plan that the remedies lead to."""
    session = db.coordinator
    findings = advice(session, query, kind)
    assert findings and words in findings[0][0]
    for _, remedy in findings:
        session.execute(remedy)
    assert advice(session, query, kind) == []
    return check(session, query)


@pytest.mark.parametrize("plain", [False, True])
def test_statistics(make_database, plain):
    db = make_database(connect_workers=not plain)
    create(db, "l", 9000, analyze=False)
    db.create_local("r", "k int, t text", "SELECT 1, 'x'", analyze=False)
    if plain:
        db.workers[0].execute("DROP EXTENSION join_opt")
    follow(db, JOIN, "statistics", "public.l are missing")
    db.workers[0].execute(
        "ANALYZE l_0; INSERT INTO l_0 SELECT l_0.* FROM l_0, generate_series(1, 3)"
    )
    follow(db, JOIN, "statistics", "public.l are stale")


def test_threshold(db):
    create(db, "l", 60000, "i % 2000")
    create(db, "r", 2000)
    db.coordinator.set({"join_opt.broadcast_threshold": "10kB"})
    assert find_all(explain(db.coordinator, JOIN), "Join Strategy") == ["Shuffle"]
    plan = follow(db, JOIN, "threshold", "Broadcasting r")
    assert find_all(plan, "Join Strategy") == ["Broadcast"]


@pytest.mark.parametrize("skew_join", ["on", "off"])
def test_hot_key(db, skew_join):
    create(db, "l", 30000, "CASE WHEN i % 5 > 0 THEN 7 ELSE i END")
    create(db, "r", 30000)
    db.coordinator.set(
        {"join_opt.strategy": "shuffle", "join_opt.skew_join": skew_join}
    )
    assert find_all(explain(db.coordinator, JOIN), "Skewed Partitions") == [0]
    plan = follow(db, JOIN, "hot key", "80% of the rows of public.l have k = 7")
    assert find_all(plan, "Skewed Partitions") == [1]


def test_hot_key_that_a_later_step_needs_in_place(db):
    create(db, "l", 30000, "CASE WHEN i % 5 > 0 THEN 7 ELSE i END")
    create(db, "r", 30000)
    session = db.coordinator
    session.set({"join_opt.strategy": "shuffle"})
    query = "SELECT l.t, r.t, rank() OVER (PARTITION BY k) FROM l JOIN r USING (k)"
    for threshold in "16MB", "1kB":
        session.set({"join_opt.skew_threshold": threshold})
        assert not any(find_all(explain(session, query), "Skewed Partitions"))
        [(_, remedy)] = advice(session, query, "hot key")
        assert remedy.startswith("-- This join cannot split it")
    assert find_all(explain(session, JOIN), "Skewed Partitions") == [1]


@pytest.mark.parametrize("on, steps", [("l.id = r.k", 1), ("l.k = r.k", 2)])
def test_colocation(db, on, steps):
    create(db, "l", 9000)
    create(db, "r", 6000)
    db.coordinator.set({"join_opt.broadcast_threshold": -1})
    query = JOIN.replace("USING (k)", f"ON {on}")
    assert len(advice(db.coordinator, query, "colocation")) == steps
    plan = follow(db, query, "colocation", "not sharded alike")
    assert find_all(plan, "Join Strategy") == ["Colocated"]


@pytest.mark.parametrize("is_managed", [True, False])
def test_no_colocation_that_would_be_refused(db, is_managed):
    session = db.coordinator
    create(db, "r", 6000)
    columns = "id int, k int, t text"
    source = "SELECT i, i, md5(i::text) FROM generate_series(1, 9000) i"
    if is_managed:
        db.create_local("l", columns + ", PRIMARY KEY (id)", source)
        session.execute("SELECT join_opt.distribute_table('l', 'id')")
    else:
        create(db, "l", 9000)
        db.workers[1].execute("ALTER TABLE l_1 ADD PRIMARY KEY (id)")
    session.set({"join_opt.broadcast_threshold": -1})
    for query in JOIN, JOIN.replace("USING (k)", "ON l.k = r.id"):
        [(_, remedy)] = advice(session, query, "colocation")
        assert remedy.startswith("--") and 'does not include column "k"' in remedy
    query = JOIN.replace("USING (k)", "ON l.id = r.k")
    plan = follow(db, query, "colocation", "not sharded alike")
    assert find_all(plan, "Join Strategy") == ["Colocated"]


def test_function_of_an_extension(db):
    db.coordinator.execute("CREATE EXTENSION fuzzystrmatch")
    create(db, "l", 9000)
    create(db, "r", 90)
    query = (
        "SELECT count(*) FROM l LEFT JOIN r ON l.k = r.k AND levenshtein(l.t, r.t) = 0"
    )
    [(_, remedy)] = advice(db.coordinator, query, "function")
    assert remedy.startswith('-- Create extension "fuzzystrmatch" on each worker')
    db.everywhere("CREATE EXTENSION IF NOT EXISTS fuzzystrmatch")
    assert advice(db.coordinator, query, "function") == []

    # A plain worker cannot be asked, so there the server's option must vouch for it.
    db.workers[0].execute("DROP EXTENSION join_opt CASCADE")
    follow(db, query, "function", '"fuzzystrmatch"')


def test_function_of_ones_own(db):
    create(db, "l", 9000)
    create(db, "r", 90)
    define = "CREATE OR REPLACE FUNCTION f(i int) RETURNS int IMMUTABLE LANGUAGE "
    db.coordinator.execute(define + "plpgsql AS 'BEGIN RETURN i + 1; END'")
    query = "SELECT count(*) FROM l LEFT JOIN r ON f(l.k) = r.k"
    [(finding, remedy)] = advice(db.coordinator, query, "function")
    assert "function f(integer) is not built in" in finding and "LANGUAGE sql" in remedy
    db.coordinator.execute(define + "sql AS 'SELECT i + 1'")
    assert advice(db.coordinator, query, "function") == []
    check(db.coordinator, query)


def test_remedies_that_are_no_statement(db):
    create(db, "l", 9000, "CASE WHEN i % 5 > 0 THEN 7 ELSE i END")
    create(db, "r", 9000)
    session = db.coordinator
    session.set({"join_opt.strategy": "shuffle"})
    stable = "SELECT count(*) FROM l LEFT JOIN r ON current_setting(l.t, true) = r.t"
    for query, kind, words in [
        (stable, "function", "an immutable form"),
        (JOIN.replace("JOIN", "FULL JOIN"), "hot key", "cannot split it"),
        ("SELECT FROM l JOIN r USING (k) FOR SHARE", "fallback", "No setting changes"),
    ]:
        [(_, remedy)] = advice(session, query, kind)
        assert remedy.startswith("--") and words in remedy


def test_names_do_not_mislead(db):
    """A reason quotes the query's names, which may read like another reason."""
    create(db, "l", 90)
    create(db, "r", 90)
    for alias in "a function call", "the stock plan is estimated":
        query = f'SELECT FROM l "{alias}" JOIN r USING (k) FOR SHARE'
        [(finding, remedy)] = advice(db.coordinator, query, "fallback")
        assert f"{alias} is read the stock way" in finding and "No setting" in remedy


def test_kinds_of_reason(db):
    create(db, "l", 9000)
    create(db, "r", 9000)
    session = db.coordinator
    session.execute(
        """CREATE OPERATOR === (FUNCTION = int4eq, LEFTARG = int, RIGHTARG = int);
        SET join_opt.broadcast_threshold = -1"""
    )
    kinds = "SELECT kind, remedy FROM join_opt.advise(%s) WHERE finding ~ 'stays off'"
    for on, expected in {
        "l.k === r.k": [("fallback", "-- Write it")],
        "quote_ident(l.t) = r.t": [("function", "-- No setti")],
        "l.ctid = r.ctid": [("fallback", "-- No setti")],
        "l.k < r.k": [],
    }.items():
        found = session.execute(kinds, [f"SELECT FROM l LEFT JOIN r ON {on}"])
        assert [(kind, remedy[:11]) for kind, remedy in found] == expected


def test_fallback_and_setup(make_database):
    db = create_pairs(make_database())
    db.workers[0].execute("DROP EXTENSION join_opt")
    query = TOTAL.replace("JOIN", "FULL JOIN")
    [(finding, remedy)] = advice(db.coordinator, query, "fallback")
    assert 'server "w1" does not have' in finding and "CREATE EXTENSION" in remedy
    db.workers[0].execute("CREATE EXTENSION join_opt")
    assert advice(db.coordinator, query, "fallback") == []

    assert find_all(follow(db, query, "setup", "no link"), "Relay Reason") == []
    db.coordinator.set({"join_opt.enabled": "off"})
    follow(db, query, "setup", "is off")


def test_server_that_is_no_worker(make_database):
    db = create_pairs(make_database(take_in=False))
    db.take_in("w1")
    plan = follow(db, TOTAL, "fallback", "is not a worker")
    assert find_all(plan, "Join Strategy") == ["Shuffle"]


def test_advise_runs_nothing(db):
    session = create_pairs(db).coordinator
    session.execute(
        "RESET ALL; CREATE SCHEMA s; CREATE VIEW s.v AS TABLE a; SET search_path = s"
    )
    good = " select 1 / 0.0 ^ v.k FROM V join public.b USING (id) ;"
    assert session.execute("SELECT * FROM join_opt.advise(%s)", [good]) == []
    session.execute("SELECT join_opt.advise('DELETE FROM public.a')")
    assert session.value("SELECT count(*) FROM v") > 0
    for query, state in {
        None: "22004",
        "": "22023",
        "SELECT 1; SELECT 2": "22023",
        "DROP VIEW v": "22023",
        "SELEC 1": "42601",
        "TABLE nowhere": "42P01",
    }.items():
        for call in "advise(%s)", "calibrate(ARRAY[%s])":
            with fails(state):
                session.execute(f"SELECT join_opt.{call}", [query])
    session.execute("SET ROLE pg_signal_backend")
    with fails("42501"):
        session.execute("SELECT join_opt.advise('TABLE public.a')")


def test_calibrate(db):
    session = create_pairs(db).coordinator
    queries = [
        TOTAL,
        f"{TOTAL} WHERE b.id < 300",
        TOTAL.replace("JOIN", "FULL JOIN"),
        "SELECT 1",
    ]
    session.execute(
        "CREATE TABLE kept AS SELECT * FROM join_opt.calibrate(%s, 1)", [queries]
    )
    small, large, full, none = session.value("SELECT json_agg(kept) FROM kept")
    assert [row["query"] for row in (large, small, full, none)] == queries
    assert 0 < small["size_bytes"] < large["size_bytes"] / 5
    for strategy in "broadcast", "shuffle":
        assert all(
            large[f"{strategy}_{what}"] > 0 for what in ("ms", "bytes", "memory")
        )
    assert (full["broadcast_ms"], none["shuffle_ms"]) == (None, None) and full[
        "shuffle_ms"
    ]
    assert large["recommendation"] and large["regressed"] is None
    assert session.value("SHOW join_opt.strategy") == "shuffle"

    session.execute(
        "UPDATE kept SET broadcast_ms = 1e9, shuffle_ms = -1e9 WHERE query = %s",
        [TOTAL],
    )
    session.execute(
        "UPDATE kept SET broadcast_ms = 1e9, shuffle_ms = 1e9 WHERE query <> %s",
        [TOTAL],
    )
    again = "SELECT regressed FROM join_opt.calibrate(%s, 1, baseline => %s)"
    assert session.execute(again, [queries[:2], "kept"]) == [(False,), (True,)]
    with fails("42703", "does not hold the results"):
        session.execute(again, [queries[3:], "a"])


def test_calibrate_within_limits(db):
    session = create_pairs(db).coordinator
    session.set({"join_opt.max_broadcast_size": "1kB"})
    times = "SELECT broadcast_ms, shuffle_ms > 0 FROM join_opt.calibrate(ARRAY[%s], %s)"
    assert session.execute(times, [TOTAL, 1]) == [(None, True)]
    with fails("22023"):
        session.execute(times, [TOTAL, 0])
    with fails("25006"):
        session.execute(times, ["DELETE FROM a", 1])
    session.execute(f"BEGIN; {times}; DELETE FROM a; ROLLBACK", ["SELECT 1", 1])


@pytest.mark.parametrize(
    "leads, crossover, words",
    [
        ([-9, -3, 1, 9], 2_750_000, "SET join_opt.broadcast_threshold = '1879kB';"),
        ([-9, 1, -5, 5], 3_500_000, "'2392kB'"),
        ([-4, -3, -2, -1], None, "do not span the crossover: broadcast wins"),
        ([4, 3, 2, 1], None, "do not span the crossover: shuffle wins"),
        ([None] * 4, None, "none ran both"),
    ],
)
def test_crossover(db, leads, crossover, words):
    sizes = [1_000_000, 2_000_000, 3_000_000, 4_000_000]
    [(found, recommendation)] = db.coordinator.execute(
        "SELECT * FROM join_opt._crossover(%s, %s::numeric[])", [sizes, leads]
    )
    assert found == crossover and words in recommendation
    db.coordinator.execute(f"{recommendation}\nSELECT")
