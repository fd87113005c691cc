"""A worker computes a table's columns only with the coordinator's definitions."""

import pytest
from mirror import Mirror
from pairs import fails
from remedies import faults

TABLE = """CREATE TABLE t (id int PRIMARY KEY, body text, {});
    INSERT INTO t SELECT i, 'burning dogs' FROM generate_series(1, 30) i"""
WRITE = "INSERT INTO t SELECT i, 'Barking cats' FROM generate_series(31, 60) i"
DOUBLE = "CREATE OR REPLACE FUNCTION f(n int) RETURNS int IMMUTABLE RETURN n * {}"
LABEL = """CREATE FUNCTION label(macaddr) RETURNS text IMMUTABLE
        RETURN md5(macaddr_send($1));
    CREATE CAST (macaddr AS text) WITH FUNCTION label AS ASSIGNMENT"""
OPERATOR = "CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = {})"
MAPPING = "ALTER TEXT SEARCH CONFIGURATION {} ALTER MAPPING FOR asciiword WITH {}"
WRAPPER = """CREATE FUNCTION words(text) RETURNS tsvector IMMUTABLE LANGUAGE plpgsql
    AS $$BEGIN RETURN to_tsvector('pg_catalog.english', $1); END$$"""


def generated(kind, expression):
    return f"g {kind} GENERATED ALWAYS AS ({expression}) STORED"


def on_workers(pair, sql):
    for worker in pair.db.workers:
        worker.execute(sql)


@pytest.mark.parametrize(
    "here, there, undoing, column, named",
    [
        (DOUBLE.format(2), DOUBLE.format(3), "SELECT", ("int", "f(id)"), "function"),
        (
            LABEL,
            "SELECT",
            "SELECT",
            ("text", "left(md5(body), 12)::macaddr::text"),
            "cast from",
        ),
        (
            OPERATOR.format("int4pl"),
            OPERATOR.format("int4mi"),
            "DROP OPERATOR ### (int, int)",
            ("int", "id ### 1"),
            "operator",
        ),
        (
            MAPPING.format("simple", "english_stem"),
            "SELECT",
            "SELECT",
            ("tsvector", "to_tsvector('simple', body)"),
            "text search configuration simple",
        ),
    ],
)
def test_a_worker_that_differs_is_refused(
    make_database, here, there, undoing, column, named
):
    pair = Mirror.of(make_database, f"{here}; {TABLE.format(generated(*column))}")
    on_workers(pair, there)
    with fails("55000", f"would give other answers, as {named}"):
        pair.call("distribute_table('t', 'id')")
    on_workers(pair, f"{undoing}; {here.replace(' ', '  ')}")
    pair.call("distribute_table('t', 'id')")
    pair.run(WRITE)
    pair.assert_alike("t")


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_body_that_is_printed_in_another_way_there(make_database, is_restored):
    pair = Mirror.of(
        make_database,
        f"""CREATE FUNCTION f(text) RETURNS bool IMMUTABLE RETURN $1 IN (SELECT 'a');
        {TABLE.format(generated('bool', 'f(body)'))}""",
    )
    if is_restored:
        on_workers(pair, pair.session.value("SELECT pg_get_functiondef('f'::regproc)"))
    pair.call("distribute_table('t', 'id')")
    pair.run(WRITE)
    pair.assert_alike("t")


def test_a_new_type_by_a_cast_of_ones_own(make_database):
    pair = Mirror.of(make_database, TABLE.format("n macaddr DEFAULT '08002b010203'"))
    pair.call("distribute_table('t', 'id')")
    pair.run(LABEL)
    with fails("55000", "cast from macaddr to text does not exist there"):
        pair.session.execute("ALTER TABLE t ALTER n TYPE text")
    on_workers(pair, LABEL)
    pair.run("ALTER TABLE t ALTER n TYPE text")
    pair.assert_alike("t")


@pytest.mark.parametrize("words", ["to_tsvector('english', body)", "words(body)"])
@pytest.mark.parametrize(
    "change",
    [
        MAPPING.format("english", "simple"),
        "ALTER TEXT SEARCH DICTIONARY english_stem (language = porter)",
    ],
)
def test_a_configuration_changes_on_the_workers_first(make_database, words, change):
    pair = Mirror.of(
        make_database, f"{WRAPPER}; {TABLE.format(generated('tsvector', words))}"
    )
    pair.call("distribute_table('t', 'id')")
    pair.run(MAPPING.format("german", "simple"))
    with fails("55000", "configuration english has another definition there"):
        pair.session.execute(change)
    on_workers(pair, change)
    assert {fault[1] for fault in faults(pair.db)} == {"columns"}
    pair.run(change, WRITE)
    pair.assert_alike("t")


DAYS = {
    "quoted": "LANGUAGE sql AS 'SELECT $1::date'",
    "procedural": "LANGUAGE plpgsql AS 'BEGIN RETURN $1::date; END'",
    "standard": "RETURN $1::date",
    "atomic": "BEGIN ATOMIC SELECT (SELECT $1::date); END",
}
DAY = "CREATE FUNCTION day_of(timestamptz) RETURNS date IMMUTABLE {}"
AT = "at timestamptz DEFAULT '2024-01-01 20:00Z'"
IN_TOKYO = "SET timezone = 'Asia/Tokyo'"


@pytest.mark.parametrize("body", DAYS)
def test_a_function_that_reads_the_zone_is_given_it(make_database, body):
    table = TABLE.format(f"{AT}, {generated('date', 'day_of(at)')}")
    pair = Mirror.of(make_database, f"{IN_TOKYO}; {DAY.format(DAYS[body])}; {table}")
    for call in "distribute_table('t', 'id')", "replicate_table('t')":
        with fails("0A000", "may read the time zone"):
            pair.call(call)
    [(_, remedy)] = pair.call("check_table('t', 'id')")
    default = pair.session.value(
        "SELECT reset_val FROM pg_settings WHERE name = 'TimeZone'"
    )
    pair.session.execute(remedy.replace(f"'{default}'", "'Asia/Tokyo'"))
    pair.call("distribute_table('t', 'id')")
    pair.run(WRITE)
    pair.assert_alike("t")
    with fails("0A000", "may read the time zone"):
        pair.session.execute("ALTER FUNCTION day_of RESET timezone")


def test_a_later_change_uses_such_a_function(make_database):
    pair = Mirror.of(make_database, f"{DAY.format(DAYS['quoted'])}; {TABLE.format(AT)}")
    pair.call("distribute_table('t', 'id')")
    pair.run(IN_TOKYO)
    for change in (
        f"ALTER TABLE t ADD {generated('date', 'day_of(at)')}",
        "ALTER TABLE t ALTER at TYPE date USING day_of(at)",
        "CREATE UNIQUE INDEX ON t (id, day_of(at))",
        "CREATE UNIQUE INDEX CONCURRENTLY ON t (id, day_of(at))",
    ):
        with fails("0A000", "may read the time zone"):
            pair.session.execute(change)
    pair.run(
        """CREATE FUNCTION utc_day(timestamptz) RETURNS date IMMUTABLE
        RETURN ($1 AT TIME ZONE 'UTC')::date""",
        f"ALTER TABLE t ADD {generated('date', 'utc_day(at)')}",
    )
    pair.assert_alike("t")
