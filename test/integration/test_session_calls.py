"""Stable built-ins run on the workers, under the settings of the user's session."""

import psycopg2
import pytest
from twins import Twins

from harness import assert_same_answer, by_hash, explain, find_all

# Every 7 hours and 13 minutes over two years, and the edges of the type.
EVENTS = """
    SELECT i, i % 50, at, at::date, at::timestamp, (at::date)::text, i / 7.0::float8,
        (ARRAY['Asia/Tokyo', 'CET', 'America/Sao_Paulo'])[1 + i % 3]
    FROM generate_series(1, 2400) i,
        LATERAL (SELECT CASE i WHEN 1 THEN NULL WHEN 2 THEN 'infinity'
            WHEN 3 THEN '1890-01-01 00:00+00' ELSE timestamptz '2018-01-01 00:00+00'
            + i * interval '433 minutes' END) t (at)"""
COLUMNS = (
    "id int, k int, at timestamptz, day date, local timestamp, words text,"
    " ratio float8, zone text"
)
ZONES = ["Europe/Berlin", "America/Sao_Paulo", "Asia/Kathmandu", "<+13>-13"]


@pytest.fixture(scope="module")
def shared(make_module_database):
    twins = Twins(make_module_database(connect_workers=True))
    twins.create("events", COLUMNS, by_hash("id", 3), EVENTS)
    twins.create(
        "kinds",
        "id int, k int",
        by_hash("id", 3),
        "SELECT i, i FROM generate_series(0, 49) i",
    )
    return twins


@pytest.fixture
def t(shared):
    shared.both("RESET TimeZone; RESET DateStyle; RESET extra_float_digits")
    shared.session.set({"join_opt.strategy": "shuffle"})
    return shared


def check_grouped(t, key, where="true"):
    run = t.check(
        f"SELECT {key}, count(*) FROM events JOIN kinds USING (k)"
        f" WHERE {where} GROUP BY 1"
    )
    run.assert_on_workers()
    assert {"Aggregate", "Partial Aggregate"} & set(run.labels)
    return run


@pytest.mark.parametrize(
    "key",
    [
        "at::date",
        "date_trunc('month', at)",
        "date_trunc('Day', at)",
        "date_trunc('hour', at)",
        "extract(dow FROM at)",
        "extract(hour FROM at)",
        "date_part('minute', at)",
        "to_char(at, 'YYYY-MM-DD Dy')",
        "to_char(at, 'HH24:MI TZ')",
        "to_char(at, 'DD A.M.')",
        "to_char(ratio, '9G990D00')",
        "at + interval '1 month'",
        "at AT TIME ZONE 'Asia/Tokyo'",
        "at AT TIME ZONE zone",
        "age(at, '2020-03-29 01:00+00') FILTERED",
        "concat(day, ' ', ratio, NULL, at)",
        "format('%I is %L', zone, local)",
        "jsonb_build_object('at', at, 'ratio', ratio)",
        "at::text",
        "words::date",
        "words::timestamptz",
        "k || ' of ' || day",
    ],
)
def test_a_key_follows_the_session(t, key):
    where = "isfinite(at)" if key.endswith("FILTERED") else "true"
    for zone, style in zip(ZONES, ["ISO", "German", "SQL, DMY", "Postgres"]):
        t.both(f"SET TimeZone = '{zone}'; SET DateStyle = '{style}'")
        t.both(f"SET extra_float_digits = {len(style) - 8}")
        check_grouped(t, key.removesuffix(" FILTERED"), where)


@pytest.mark.parametrize("operator", ["<", "<=", "=", ">=", ">", "<>"])
def test_comparisons_across_types(t, operator):
    # That midnight does not exist in São Paulo, and that hour comes twice in Berlin.
    for zone in ZONES[:2]:
        t.both(f"SET TimeZone = '{zone}'")
        for where in (
            f"at {operator} date '2018-11-04'",
            f"timestamp '2018-10-28 02:30' {operator} at",
            f"day {operator} timestamptz '2018-11-04 03:00+00'",
            f"timestamptz '2018-10-28 00:30+00' {operator} local",
            f"at {operator} date '5000000-01-01'",
            f"at {operator} day",
        ):
            check_grouped(t, "k", where)


def test_an_index_serves_such_a_comparison(db):
    db.create_sharded(
        "events", COLUMNS, by_hash("id", 1), EVENTS.replace("2400", "40000")
    )
    worker = db.workers[0]
    worker.execute("CREATE INDEX ON events_0 (at); CREATE INDEX ON events_0 (day)")
    worker.execute("ANALYZE events_0")
    db.coordinator.set({"TimeZone": "Asia/Tokyo", "join_opt.strategy": "shuffle"})
    db.coordinator.execute("SELECT postgres_fdw_disconnect_all()")  # and their counts
    db.coordinator.execute("BEGIN")
    for where in "at < date '2018-01-09'", "day < timestamptz '2018-01-09'":
        assert db.coordinator.value(f"SELECT count(*) FROM events WHERE {where}") > 0
    db.coordinator.execute(
        """CREATE FOREIGN TABLE counts (relname name, seq_scan bigint, idx_scan bigint)
        SERVER w1 OPTIONS (schema_name 'pg_catalog',
            table_name 'pg_stat_xact_user_tables')"""
    )
    [(_, whole, indexed)] = db.coordinator.execute(
        "SELECT * FROM counts WHERE relname = 'events_0'"
    )
    assert whole == 0 and indexed >= 2


def test_the_word_now_reads_the_coordinators_clock(t):
    t.session.execute("BEGIN; SELECT pg_sleep(0.01)")
    query = """SELECT count(*) FROM events JOIN kinds USING (k)
        WHERE (CASE WHEN k >= 0 THEN 'now' END)::timestamptz = now()"""
    assert t.session.value(query) == 2400
    t.explain(query).assert_on_workers()
    t.session.execute("ROLLBACK")


def test_a_cached_plan_follows_the_zone(t):
    t.both(
        """SET plan_cache_mode = force_generic_plan; PREPARE days AS
        SELECT at::date, count(*) FROM events JOIN kinds USING (k) GROUP BY 1"""
    )
    for zone in ZONES:
        t.both(f"SET TimeZone = '{zone}'")
        t.check("EXECUTE days").assert_on_workers()
    t.both("RESET plan_cache_mode")


def test_a_workers_view_keeps_its_own_settings(db):
    db.create_sharded("t", "id int, at timestamptz, seen text", by_hash("id", 1), [])
    db.workers[0].execute(
        """DROP TABLE t_0; CREATE VIEW t_0 AS SELECT 1 AS id, at, at::text AS seen
        FROM (SELECT '2020-01-01 00:00+00'::timestamptz OFFSET 0) s (at)"""
    )
    db.coordinator.set({"TimeZone": "Asia/Tokyo", "join_opt.strategy": "shuffle"})
    query = "SELECT concat(seen, ' ', at), count(*) FROM t GROUP BY 1"
    assert db.coordinator.execute(query) == [
        ("2020-01-01 00:00:00+00 2020-01-01 09:00:00+09", 1)
    ]
    assert "Foreign Scan" not in find_all(explain(db.coordinator, query), "Node Type")


@pytest.mark.parametrize(
    "key",
    [
        "current_setting(CASE WHEN k >= 0 THEN 'port' END)",
        "pg_get_userbyid(k)",
        "to_tsvector(zone)",
    ],
)
def test_what_reads_the_server_stays_here(t, key):
    run = t.check(f"SELECT {key}, count(*) FROM events JOIN kinds USING (k) GROUP BY 1")
    assert not {"Aggregate", "Partial Aggregate"} & set(run.labels)


def test_other_abbreviations_on_a_worker(db):
    db.create_sharded("events", COLUMNS, by_hash("id", 3), EVENTS)
    session = db.coordinator
    session.set({"join_opt.strategy": "shuffle", "join_opt.log_decisions": "on"})
    session.execute(
        "PREPARE p AS SELECT at AT TIME ZONE 'IST', count(*) FROM events GROUP BY 1"
    )
    assert find_all(explain(session, "EXECUTE p"), "Step")
    before = assert_same_answer(session, "EXECUTE p")
    session.set({"timezone_abbreviations": "India"})
    session.take_notices()
    assert not find_all(explain(session, "EXECUTE p"), "Step")
    assert "on the time zone abbreviations" in " ".join(session.take_notices())
    assert sorted(assert_same_answer(session, "EXECUTE p").rows, key=str) != sorted(
        before.rows, key=str
    )


def test_a_worker_that_changes_fails_one_statement(db):
    db.everywhere("CREATE EXTENSION citext")
    db.create_sharded(
        "t", "id int, name citext", by_hash("id", 3), [(1, "a"), (2, "A")]
    )
    db.coordinator.set({"join_opt.strategy": "shuffle"})
    query = "SELECT count(*) FROM t a JOIN t b USING (name)"
    assert find_all(explain(db.coordinator, query), "Join Strategy") == ["Shuffle"]
    db.workers[0].execute("CREATE SCHEMA s; ALTER EXTENSION citext SET SCHEMA s")
    with pytest.raises(psycopg2.Error, match="no longer agrees .* on extension citext"):
        db.coordinator.execute(query)
    assert db.coordinator.value(query) == 4
    assert not find_all(explain(db.coordinator, query), "Join Strategy")


@pytest.mark.icu
def test_a_named_collation_that_the_workers_share(db):
    t = Twins(db)
    db.everywhere("CREATE COLLATION public.sv (provider = icu, locale = 'sv')")
    db.coordinator.execute(
        "CREATE COLLATION public.odd (provider = icu, locale = 'sv')"
    )
    for worker in db.workers:
        worker.execute("CREATE COLLATION public.odd (provider = icu, locale = 'de')")
    words = (
        "SELECT i, (ARRAY['z', 'ä', 'B', 'a'])[1 + i % 4] FROM generate_series(1, 40) i"
    )
    t.create("t", "id int, word text", by_hash("id", 3), words)
    for name, is_shipped in ("sv", True), ("odd", False):
        word = f"word COLLATE public.{name}"
        run = t.check(f"SELECT max({word}) FROM t", strategy="shuffle")
        assert run.rows == [("ä",)] and bool(run.labels) == is_shipped
        top = f"SELECT word FROM t ORDER BY {word} DESC LIMIT 11"
        run = t.check(top, ordered=True, strategy="shuffle")
        assert ("Top Rows" in run.labels) == is_shipped


def test_no_statement_brings_a_template_of_its_own(db):
    """The new type stands in for the minor releases that take NULL for an internal."""
    db.coordinator.execute(
        """UPDATE pg_proc
        SET proargtypes = '23 25 2276', proallargtypes = '{23, 25, 2276}'
        WHERE oid = 'join_opt._session_call'::regproc"""
    )
    with pytest.raises(psycopg2.errors.ProtocolViolation):
        db.coordinator.execute("SELECT join_opt._session_call(NULL, '{}', 1) IS NULL")
