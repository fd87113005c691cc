"""A worker that is not set up as the coordinator is.

The answer is always that of ordinary tables with the declared columns, and a query
falls back only if it depends on the difference.  Tables l and r have two shards each:
_0 on w1, and _1 on the odd w2.
"""

import psycopg2
import pytest

from differential.reach import Reach, reach_of
from harness import assert_same_answer, by_hash, explain, fetch_answer, join_strategies
from odd_worker import give_odd_database

STRATEGIES = ["broadcast", "shuffle"]
WORDS = "(ARRAY['a', 'B', 'b', 'é', 'É', 'z', 'a ', NULL])[n % 8 + 1]"
BLIND = """CREATE COLLATION blind
    (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"""

JOIN_ON_K = "SELECT l.id, r.id FROM l JOIN r USING (k)"
CARRY_V = "SELECT l.id, l.v, r.v FROM l LEFT JOIN r USING (k)"
JOIN_ON_V = "SELECT l.id, r.id, l.v FROM l FULL JOIN r USING (v)"
GROUP_BY_V = "SELECT l.v, count(*) FROM l JOIN r USING (k) GROUP BY l.v"
COMPARE_V = "SELECT l.id, r.id FROM l LEFT JOIN r ON l.k = r.k AND l.v < r.v"
UPPER_V = "SELECT l.id, r.id FROM l LEFT JOIN r ON upper(l.v) = r.v"
EXTREMES = "SELECT l.k, min(r.v), max(l.v) FROM l JOIN r USING (k) GROUP BY l.k"
TOP_V = "SELECT l.v, r.id FROM l JOIN r USING (k) ORDER BY 1, 2 LIMIT 25"
RANK_V = """
    SELECT l.id, r.id, rank() OVER (PARTITION BY k ORDER BY r.v) FROM l JOIN r USING (k)
"""
EVERY_SHAPE = [JOIN_ON_K, CARRY_V, JOIN_ON_V, GROUP_BY_V, COMPARE_V, EXTREMES, TOP_V]


def create_tables(db, type_="text", value=WORDS):
    for table, count in ("l", 40), ("r", 27):
        rows = f"SELECT n, n % 7, ({value})::{type_} FROM generate_series(1, {count}) n"
        columns = f"id int, k int, v {type_}"
        db.create_sharded(table, columns, by_hash("id", 2), rows, workers=[0, 1])


def on_odd_shards(db, statement):
    for shard in "l_1", "r_1":
        db.workers[1].execute(statement.format(shard))


def run(db, query, strategy, is_readable=True):
    """Check the answer; return how much ran on the workers, and the notices."""
    session = db.coordinator
    session.set({"join_opt.strategy": strategy, "join_opt.log_decisions": "on"})
    # With the whole tables fetched first, no worker computes any part of the answer.
    fetched = "WITH l AS MATERIALIZED (TABLE l), r AS MATERIALIZED (TABLE r)"
    with session.settings({"join_opt.enabled": "off"}):
        expected = fetch_answer(session, (fetched if is_readable else "") + query)
    actual = fetch_answer(session, query)
    assert actual.rows and not actual.difference(expected, "ORDER BY 1" in query), query
    session.take_notices()
    reach = reach_of(explain(session, query, options=""))
    return reach, "".join(session.take_notices())


def assert_distributed(db, *queries, is_readable=True):
    for query in queries:
        for strategy in STRATEGIES:
            reach, notices = run(db, query, strategy, is_readable)
            assert reach is Reach.WHOLLY and "join of" not in notices, (query, notices)


def assert_falls_back(db, reason, *queries):
    for query in queries:
        for strategy in STRATEGIES:
            reach, notices = run(db, query, strategy)
            assert reach < Reach.WHOLLY and reason in notices, (query, notices)


def assert_same_error(db, query, sqlstate):
    for settings in [{"join_opt.enabled": "off"}] + [
        {"join_opt.strategy": strategy} for strategy in STRATEGIES
    ]:
        with db.coordinator.settings(settings), pytest.raises(psycopg2.Error) as error:
            db.coordinator.execute(query)
        assert error.value.pgcode == sqlstate, settings


@pytest.fixture
def with_odd_database(make_database):
    """A database that w2 creates with other options."""

    def create(options):
        db = make_database(extension=False)
        give_odd_database(db, options)
        return db

    return create


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_encoding(with_odd_database, encoding):
    db = with_odd_database(f"ENCODING {encoding} LOCALE 'C'")
    create_tables(db)
    assert_distributed(db, JOIN_ON_K, f"{JOIN_ON_K} WHERE l.v = 'é'")
    reason = 'server "w2" has another'
    assert_falls_back(db, f"{reason} encoding", CARRY_V, JOIN_ON_V, GROUP_BY_V)
    assert_falls_back(db, reason, f"{JOIN_ON_K} WHERE octet_length(l.v || r.v) = 3")


def test_an_upsert_with_serial_numbers_is_routed_by_our_collation(with_odd_database):
    db = with_odd_database("LOCALE 'C'")
    session = db.coordinator
    session.execute("CREATE TABLE t (v text, n serial) PARTITION BY RANGE (v)")
    bounds = "FOR VALUES FROM (MINVALUE) TO ('5')", "DEFAULT"
    for number, bound in enumerate(bounds):
        db.workers[number].execute("CREATE TABLE part (v text PRIMARY KEY, n int)")
        session.execute(
            f"""CREATE FOREIGN TABLE t_{number} PARTITION OF t {bound}
            SERVER w{number + 1} OPTIONS (table_name 'part')"""
        )
    rows = "SELECT i, i % 10 FROM generate_series(1, 30) i"
    db.create_sharded("source", "id int, v text", by_hash("id", 2), rows)
    session.execute("INSERT INTO t (v) SELECT v FROM source ON CONFLICT (v) DO NOTHING")
    stored = "SELECT string_agg(v, '' ORDER BY v) FROM part WHERE n > 0"
    assert [worker.value(stored) for worker in db.workers[:2]] == ["01234", "56789"]


def test_encoding_inside_other_types(with_odd_database):
    db = with_odd_database("ENCODING LATIN1 LOCALE 'C'")
    create_tables(db, "jsonb", f"to_jsonb(ARRAY[{WORDS}])")
    assert_falls_back(db, 'server "w2" has another encoding', CARRY_V, JOIN_ON_V)


@pytest.mark.parametrize(
    "options",
    [
        "LOCALE 'C'",
        pytest.param("LOCALE_PROVIDER icu ICU_LOCALE 'sv'", marks=pytest.mark.icu),
    ],
    ids=["libc", "icu"],
)
def test_default_collation(with_odd_database, options):
    db = with_odd_database(options)
    create_tables(db)
    assert_distributed(db, JOIN_ON_K, CARRY_V, JOIN_ON_V, GROUP_BY_V)
    assert_distributed(db, f'{COMPARE_V} COLLATE "C"', f"{JOIN_ON_K} WHERE l.v = 'b'")
    assert_falls_back(
        db, 'server "w2" has another default collation', COMPARE_V, UPPER_V
    )
    # The join can stay on the workers, as long as the sorting does not.
    assert_distributed(db, EXTREMES, TOP_V, RANK_V)


@pytest.mark.icu
@pytest.mark.parametrize("lone", [True, False], ids=["lone", "sharded"])
@pytest.mark.parametrize("strategy", ["auto", "broadcast"])
def test_subquery_as_a_join_compares_as_declared(db, lone, strategy):
    words = f"SELECT n, {WORDS} FROM generate_series(1, 800) n"
    if lone:
        db.create_foreign("t", "id int, v text", words)
    else:
        db.create_sharded("t", "id int, v text", by_hash("id", 2), words)
    for worker, table in zip(db.workers, ["t"] if lone else ["t_0", "t_1"]):
        worker.execute(f"{BLIND}; ALTER TABLE {table} ALTER v TYPE text COLLATE blind")
    asked = "SELECT unnest('{a,b,B}'::text[]) FROM generate_series(1, 100)"
    db.create_local("mine", "v text", asked)
    pairs = "SELECT n, n FROM generate_series(1, 50000) n"
    db.create_sharded("x", "id int, k int", by_hash("id", 2), pairs)

    db.coordinator.set({"join_opt.strategy": strategy})
    query = """SELECT DISTINCT v, (SELECT count(*) FROM t WHERE t.v = mine.v)
        FROM mine, (SELECT count(*) FROM x a JOIN x b USING (k)) pairs"""
    rows = fetch_answer(db.coordinator, query).rows
    assert sorted(rows) == [("B", "100"), ("a", "100"), ("b", "100")]
    assert join_strategies(db.coordinator, query)


@pytest.mark.icu
@pytest.mark.parametrize("collation", ['"C"', '"sv-x-icu"', "blind"])
def test_remote_column_collation(db, collation):
    create_tables(db)
    db.workers[1].execute(BLIND)
    on_odd_shards(db, f"ALTER TABLE {{}} ALTER v TYPE text COLLATE {collation}")
    assert_distributed(db, *EVERY_SHAPE, UPPER_V, RANK_V)
    assert_distributed(db, f"{CARRY_V} WHERE l.v < 'b'", f"{CARRY_V} WHERE l.v = 'z'")

    # An equality filter goes to the remote column and its indexes, in every plan.
    for strategy in STRATEGIES:
        db.coordinator.set({"join_opt.strategy": strategy})
        assert assert_same_answer(db.coordinator, f"{CARRY_V} WHERE l.v = 'b'").rows

    # Nor is postgres_fdw left to order, group or join by the remote collation.
    for query, fetched in [
        ("SELECT v FROM {l} ORDER BY 1", "l"),
        ("SELECT id FROM {l} WHERE v < 'b'", "l"),
        ("SELECT v, count(*) FROM {l} GROUP BY v", "l_1"),
        ("SELECT min(v), count(DISTINCT v) FROM {l}", "l_1"),
        ("SELECT a.id, b.id FROM {l} a JOIN {l} b USING (v)", "l_1"),
    ]:
        db.coordinator.set({"join_opt.strategy": "auto"})
        whole = f"WITH whole AS MATERIALIZED (TABLE {fetched}) "
        expected = fetch_answer(db.coordinator, whole + query.format(l="whole"))
        actual = fetch_answer(db.coordinator, query.format(l=fetched))
        assert not actual.difference(expected, "ORDER BY" in query), query


@pytest.mark.icu
def test_declared_column_collation(db):
    create_tables(db)
    for table in "lr":
        db.coordinator.execute(
            f'ALTER TABLE {table} ALTER v TYPE text COLLATE "sv-x-icu"'
        )
    assert_distributed(db, CARRY_V, JOIN_ON_V, GROUP_BY_V, EXTREMES, TOP_V, RANK_V)
    assert_distributed(db, COMPARE_V, UPPER_V)
    db.workers[1].execute('DROP COLLATION "sv-x-icu"')
    with pytest.raises(psycopg2.Error, match="no longer agrees"):
        db.coordinator.execute(COMPARE_V)
    assert_falls_back(db, "sv-x-icu", COMPARE_V, UPPER_V)


@pytest.mark.parametrize(
    "declared, value, remote",
    [
        ("int4", "n % 9", "int8"),
        ("int8", "n % 9", "int2"),
        ("int4", "n % 12", "text"),
        ("text", "n % 12", "int4"),
        ("numeric", "n % 9 + 0.25", "numeric(6, 1)"),
        ("numeric(6, 1)", "n % 9", "numeric USING v + 0.26"),
        ("float8", "n % 9 / 10.0", "float4"),
        ("float4", "n % 9 / 10.0", "float8 USING v + 1e-12"),
        ("text", WORDS, "char(4)"),
        ("char(4)", WORDS, "varchar"),
        ("varchar(2)", WORDS, "text USING v || '   '"),
        ("timestamp", "date '2024-01-01' + n % 9", "date"),
        ("date", "date '2024-01-01' + n % 9", "timestamp USING v + time '13:00'"),
        ("timestamp", "date '2024-01-01' + n % 9", "timestamptz"),
        ("timestamptz", "date '2024-01-01' + n % 9", "timestamp"),
        ("int4[]", "ARRAY[n % 9]", "int8[]"),
    ],
)
def test_column_type(db, declared, value, remote):
    create_tables(db, declared, value)
    using = "" if "USING" in remote else f" USING v::{remote}"
    on_odd_shards(db, f"ALTER TABLE {{}} ALTER v TYPE {remote}{using}")
    db.coordinator.set({"TimeZone": "Asia/Tokyo"})
    assert_distributed(db, *EVERY_SHAPE)


def test_shard_key_of_another_type(db):
    create_tables(db)
    on_odd_shards(db, "ALTER TABLE {} ALTER id TYPE numeric")
    assert_distributed(db, "SELECT l.id, r.id FROM l JOIN r ON l.id = r.k")
    assert_distributed(db, "SELECT id, l.v, r.v FROM l LEFT JOIN r USING (id)")


@pytest.mark.parametrize(
    "declared, remote, sqlstate",
    [
        ("int4", "int8 USING v + 5000000000", "22003"),
        ("int4", "numeric USING v + 0.5", "22P02"),
        ("varchar(2)", "text USING v || 'long'", "22001"),
    ],
)
def test_value_that_does_not_fit(db, declared, remote, sqlstate):
    create_tables(db, declared, "n % 9")
    on_odd_shards(db, f"ALTER TABLE {{}} ALTER v TYPE {remote}")
    assert_same_error(db, CARRY_V, sqlstate)
    assert_distributed(db, JOIN_ON_K, is_readable=False)


def test_remote_enum_declared_as_text(db):
    create_tables(db, "text", "(ARRAY['low', 'mid', 'high'])[n % 4]")
    db.workers[1].execute("CREATE TYPE level AS ENUM ('low', 'mid', 'high')")
    on_odd_shards(db, "ALTER TABLE {} ALTER v TYPE level USING v::level")
    assert_distributed(db, *EVERY_SHAPE, UPPER_V)


@pytest.mark.parametrize("remote", ["text", "backwards"])
def test_declared_enum(db, remote):
    db.everywhere("CREATE TYPE level AS ENUM ('low', 'mid', 'high')")
    create_tables(db, "level", "(enum_range(NULL::level))[n % 4]")
    db.workers[1].execute("CREATE TYPE backwards AS ENUM ('high', 'mid', 'low')")
    on_odd_shards(db, f"ALTER TABLE {{}} ALTER v TYPE {remote} USING v::text::{remote}")
    assert_distributed(db, CARRY_V, JOIN_ON_V, GROUP_BY_V, EXTREMES, TOP_V, RANK_V)
    assert_distributed(db, f"{CARRY_V} WHERE l.v = 'mid'")
    for strategy in STRATEGIES:
        run(db, COMPARE_V, strategy)


def test_remote_names(db):
    create_tables(db)
    db.workers[1].execute(
        """
        CREATE SCHEMA "Else where";
        ALTER TABLE l_1 RENAME k TO swap;
        ALTER TABLE l_1 RENAME id TO k;
        ALTER TABLE l_1 RENAME swap TO id;
        ALTER TABLE l_1 RENAME v TO "it's ""v"" é";
        ALTER TABLE l_1 SET SCHEMA "Else where";
        ALTER TABLE "Else where".l_1 RENAME TO "select";
        CREATE TABLE l_1 (id int, k int, v text)
        """
    )
    db.coordinator.execute(
        """
        ALTER FOREIGN TABLE l_1
            OPTIONS (schema_name 'Else where', table_name 'select'),
            ALTER id OPTIONS (column_name 'k'),
            ALTER k OPTIONS (column_name 'id'),
            ALTER v OPTIONS (column_name 'it''s "v" é')
        """
    )
    assert db.coordinator.value("SELECT count(*) FROM l") == 40
    assert_distributed(db, *EVERY_SHAPE, f"{CARRY_V} WHERE l.k > 2 AND l.v <> 'a'")
    assert_distributed(db, "SELECT l::text, r.id FROM l JOIN r USING (k)")


@pytest.mark.parametrize(
    "definition",
    [
        "VIEW {0} AS SELECT v, 0 AS spare, k, id FROM {0}_rows WHERE k <> 3",
        "VIEW {0} WITH (security_barrier) AS SELECT * FROM {0}_rows WHERE k <> 3",
        "VIEW {0} AS SELECT id, max(k) AS k, min(v) AS v FROM {0}_rows GROUP BY id",
        "VIEW {0} AS SELECT * FROM {0}_rows ORDER BY id LIMIT 9",
        "MATERIALIZED VIEW {0} AS TABLE {0}_rows",
    ],
    ids=["projection", "barrier", "grouped", "limited", "materialized"],
)
def test_view_as_shard(db, definition):
    create_tables(db)
    on_odd_shards(db, f"ALTER TABLE {{0}} RENAME TO {{0}}_rows; CREATE {definition}")
    assert_distributed(db, *EVERY_SHAPE)


def test_missing_remote_column(db):
    create_tables(db)
    on_odd_shards(db, "ALTER TABLE {} DROP v")
    assert_distributed(db, JOIN_ON_K, is_readable=False)
    assert_same_error(db, CARRY_V, "42703")


MISSING = 'server "w2" does not have the join_opt extension'


def test_missing_extension(make_database):
    db = make_database()
    db.workers[1].execute("DROP EXTENSION join_opt")
    create_tables(db)
    for table in "near", "far":
        rows = "SELECT n, n % 5 FROM generate_series(1, 20) n"
        db.create_sharded(
            table, "id int, k int", by_hash("id", 2), rows, workers=[0, 2]
        )
    assert_distributed(db, "SELECT near.id, far.id FROM near JOIN far USING (k)")
    assert run(db, JOIN_ON_K, "broadcast") == (Reach.WHOLLY, "")
    assert_falls_back(db, MISSING, JOIN_ON_V)

    # Pruning leaves only shards of w1.
    id_ = db.workers[0].value("SELECT min(id) FROM l_0 WHERE k < 5")
    assert_distributed(
        db, f"SELECT far.id FROM l JOIN far USING (k) WHERE l.id = {id_}"
    )


@pytest.mark.parametrize("plan", ["new", "cached"])
def test_extension_dropped_and_recreated(db, plan):
    create_tables(db)
    session = db.coordinator
    session.set({"join_opt.strategy": "shuffle"})
    session.execute(f"PREPARE joined AS {CARRY_V}")
    query = "EXECUTE joined" if plan == "cached" else CARRY_V
    expected = sorted(session.execute(query), key=repr)
    assert reach_of(explain(session, query)) is Reach.WHOLLY

    db.workers[1].execute("DROP EXTENSION join_opt CASCADE")
    assert sorted(session.execute(query), key=repr) == expected
    assert_falls_back(db, MISSING, JOIN_ON_V)

    db.workers[1].execute("CREATE EXTENSION join_opt")
    assert sorted(session.execute(query), key=repr) == expected
    assert_distributed(db, CARRY_V, JOIN_ON_V)


@pytest.fixture
def with_citext(db):
    db.everywhere("CREATE EXTENSION citext")
    create_tables(db, "citext")
    return db


def list_citext(db, *servers):
    for server in servers:
        db.coordinator.execute(f"ALTER SERVER {server} OPTIONS (extensions 'citext')")


@pytest.mark.parametrize("listed", [[], ["w1"]], ids=["nowhere", "on_one_server"])
def test_extension_type_not_listed(with_citext, listed):
    list_citext(with_citext, *listed)
    assert_distributed(with_citext, JOIN_ON_K, CARRY_V, JOIN_ON_V, COMPARE_V)
    with_citext.workers[1].execute("DROP EXTENSION join_opt CASCADE")
    reach, notices = run(with_citext, COMPARE_V, "broadcast")
    assert reach is Reach.STOCK and 'does not list "citext"' in notices


def test_extension_type_listed(with_citext):
    list_citext(with_citext, "w1", "w2")
    counts = "SELECT count(*) FROM l JOIN r USING (k) GROUP BY l.v"
    assert_distributed(with_citext, CARRY_V, JOIN_ON_V, COMPARE_V, counts)
    assert_distributed(with_citext, f"{CARRY_V} WHERE l.v = 'É'")
    # Spellings of one group must not each count the same value.
    distinct = "SELECT count(DISTINCT k % 2) FROM l JOIN r USING (k) GROUP BY l.v"
    assert_distributed(with_citext, distinct)


def test_extension_type_that_a_worker_lacks(with_citext):
    on_odd_shards(with_citext, "ALTER TABLE {} ALTER v TYPE text")
    with_citext.workers[1].execute("DROP EXTENSION citext")
    assert_distributed(with_citext, CARRY_V)
    assert_falls_back(with_citext, "on extension citext", JOIN_ON_V)


@pytest.fixture
def with_other_oids(db):
    """A table and a function, both "named", whose OIDs differ on the coordinator."""
    db.coordinator.execute("CREATE TABLE spacer ()")
    db.everywhere("CREATE TABLE named (); CREATE FUNCTION named() RETURNS int RETURN 1")
    return db


@pytest.mark.parametrize("kind", ["regclass", "regproc"])
def test_oids_are_compared_where_stock_compares_them(with_other_oids, kind):
    db = with_other_oids
    db.create_foreign(
        "t", f"k int, r {kind}", f"SELECT 1, 'named'::{kind}", analyze=False
    )
    db.workers[0].execute("ANALYZE t")
    query = f"""SELECT count(*)
        FROM t a FULL JOIN t b ON a.k = b.k AND b.r = 'named'::{kind}"""
    assert_same_answer(db.coordinator, query)
    assert db.coordinator.value(query) == 1


@pytest.mark.parametrize("kind", ["regclass", "regproc"])
@pytest.mark.parametrize("key", ["r", "r::oid", "r::int", "r::bigint"])
def test_subquery_is_not_grouped_by_a_workers_oid(with_other_oids, kind, key):
    db = with_other_oids
    create_tables(db)
    rows = f"SELECT 'named'::{kind} FROM generate_series(1, 500)"
    db.create_foreign("t", f"r {kind}", rows)
    db.create_local("mine", f"r {kind}", f"SELECT 'named'::{kind}")
    db.coordinator.set({"join_opt.strategy": "broadcast"})
    query = f"""SELECT (SELECT count(*) FROM t WHERE t.{key} = mine.{key})
        FROM mine, (SELECT count(*) FROM l JOIN r USING (k)) pairs"""
    assert assert_same_answer(db.coordinator, query).rows == [("500",)]
    assert "Broadcast" in join_strategies(db.coordinator, query)
