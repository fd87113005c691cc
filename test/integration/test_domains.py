"""A managed table holds no value outside its domain, since none could be read."""

import pytest
from mirror import Mirror
from pairs import fails

SCHEMA = """CREATE FUNCTION fits(n int) RETURNS boolean IMMUTABLE RETURN n < 1000;
    CREATE FUNCTION passes(n int) RETURNS boolean IMMUTABLE RETURN fits(n);
    CREATE DOMAIN small AS int CHECK (passes(VALUE));
    CREATE DOMAIN smaller AS small; CREATE DOMAIN given AS int NOT NULL;
    CREATE TYPE pair AS (a small, b int);
    CREATE TABLE t (id int PRIMARY KEY, "it's" {0});
    INSERT INTO t SELECT id, {1} FROM generate_series(1, 90) id;
    CREATE TABLE u AS SELECT id, id::given AS g FROM t"""
COLUMNS = {"smaller": "id", "small[]": "ARRAY[id]", "pair": "(id, 0)::pair"}
MANAGING = ["distribute_table('t', 'id')", "replicate_table('t')"]
TIGHTENINGS = [
    "ALTER DOMAIN small ADD CHECK (VALUE < 90) NOT VALID",
    "CREATE OR REPLACE FUNCTION fits(n int) RETURNS boolean IMMUTABLE RETURN n < 90",
]
JOIN = 'SELECT t."it\'s"::text, g FROM t JOIN u ON u.id = t.id + 1'


def managed(make_database, column, call):
    pair = Mirror.of(make_database, SCHEMA.format(column, COLUMNS[column]))
    pair.call(call)
    pair.call("distribute_table('u', 'id')")
    pair.session.execute("SET join_opt.strategy = shuffle")
    return pair


@pytest.mark.parametrize(
    "column, call", [*((c, MANAGING[0]) for c in COLUMNS), ("smaller", MANAGING[1])]
)
def test_a_domain_is_tightened_only_once_the_values_fit(make_database, column, call):
    pair = managed(make_database, column, call)
    for tightening in TIGHTENINGS:
        # The workers' sessions must not go by the checks that they have seen.
        pair.run(f'UPDATE t SET "it\'s" = {COLUMNS[column]}')
        with fails("0A000", "table public.t has values that their domain"):
            pair.session.execute(tightening)
        pair.assert_alike("t")
    pair.run("DELETE FROM t WHERE id = 90", *TIGHTENINGS)
    pair.fail("23514", f"INSERT INTO t SELECT id, {COLUMNS[column]} FROM abs(90) id")
    assert pair.strategies(JOIN)
    pair.assert_alike("t")


def test_a_new_attribute_is_null_in_the_old_values(make_database):
    pair = managed(make_database, "pair", MANAGING[0])
    with fails("0A000", "does not allow null values"):
        pair.session.execute("ALTER TYPE pair ADD ATTRIBUTE c given")
    pair.run("ALTER TYPE pair ADD ATTRIBUTE c small")
    assert pair.strategies(JOIN)
    pair.assert_alike("t")


def test_a_null_that_postgresql_would_let_past_a_domain(make_database):
    pair = managed(make_database, "smaller", MANAGING[0])
    for write in (
        "INSERT INTO u SELECT t.id, g FROM t LEFT JOIN u ON u.id = t.id + 1",
        "UPDATE u SET g = (SELECT g FROM u b WHERE b.id = u.id AND b.g < 9)",
        "INSERT INTO u SELECT id, g FROM u GROUP BY id, ROLLUP (g)",
        "UPDATE u SET g = (ARRAY[g])[2]",
    ):
        with fails("23502"):
            pair.session.execute(write)
    pair.assert_alike("u")


def test_old_values_outside_a_domain_stay_on_the_coordinator(make_database):
    pair = managed(make_database, "smaller", MANAGING[0])
    pair.run("CREATE TABLE old AS TABLE t", "ALTER TABLE old ADD PRIMARY KEY (id)")
    pair.run("DELETE FROM t WHERE id = 90", TIGHTENINGS[0])
    for statement in (
        "SELECT join_opt.distribute_table('old', 'id')",
        "SELECT join_opt.replicate_table('old')",
        "INSERT INTO t SELECT * FROM old WHERE id = 90",
    ):
        with fails("23514"):
            pair.session.execute(statement)
    assert pair.strategies("SELECT old.* FROM old JOIN u ON g = old.id")
    pair.assert_alike("t", "old")
