"""No setting changes a value between servers, and a value keeps to its domain.

Worker w1 has the extension and w2 has not.  Both can use a locale whose money has no
cents and whose collation has a version.
"""

import subprocess
from collections import Counter

import pytest
from pairs import fails
from twins import Twins

from harness import (
    ServerOptions,
    by_hash,
    explain,
    find_all,
    running_cluster,
    scratch_directory,
)

LOCALE = "es_CL.UTF-8"
HABITS = {
    "array_nulls": "off",
    "bytea_output": "escape",
    "lc_monetary": LOCALE,
    "standard_conforming_strings": "off",
    "escape_string_warning": "off",
    "xmloption": "document",
}
TYPES = """CREATE TYPE colour AS ENUM ('red', 'NULL');
    CREATE TYPE parcel AS (price money, note xml, tags text[])"""
COLUMNS = """id int, k int, t text, a text[], m money, ms money[], b bytea, p parcel,
    c colour"""
ROWS = r"""SELECT n, n % 5, (ARRAY['a\b', 'NULL', NULL])[n % 3 + 1], '{x,NULL}',
    '12.34', '{1.5,NULL}', '\x005c', ROW('12.34', 'a<b/>', '{y,NULL}')::public.parcel,
    (ARRAY['red', 'NULL', NULL]::public.colour[])[n % 3 + 1]
    FROM generate_series(1, 12) n"""


@pytest.fixture(scope="module")
def cluster(installation):
    with scratch_directory() as locales:
        compile_it = ["localedef", "-i", "es_CL", "-f", "UTF-8", locales / LOCALE]
        subprocess.run(compile_it, check=True)
        (locales / "es_CL.utf8").symlink_to(LOCALE)
        wrapper = ["env", f"LOCPATH={locales}", *ServerOptions().wrapper]
        with running_cluster(installation, 2, ServerOptions(wrapper=wrapper)) as own:
            yield own


def take_in_mixed(db):
    for session in db.coordinator, db.workers[0]:
        session.execute("CREATE EXTENSION join_opt")
    db.take_in()
    db.coordinator.set({"join_opt.strategy": "broadcast"})
    return db


@pytest.fixture(scope="module")
def twins(make_module_database):
    db = take_in_mixed(make_module_database(extension=False))
    db.everywhere(TYPES)
    twins = Twins(db)
    twins.oracle.set({"search_path": "plain, public"})
    twins.create("there", COLUMNS, by_hash("id", 2), ROWS)
    twins.create("here", COLUMNS, None, ROWS)
    return twins


def set_on_workers(db, settings):
    """For the sessions that postgres_fdw opens from now on."""
    for worker in db.workers:
        worker.execute(f"ALTER DATABASE {db.name} RESET ALL")
        for name, value in settings.items():
            worker.execute(f"ALTER DATABASE {db.name} SET {name} = %s", [value])
    db.coordinator.execute("SELECT postgres_fdw_disconnect_all()")


@pytest.mark.parametrize("where", ["coordinator", "workers", "both"])
def test_settings_change_no_value(twins, where):
    set_on_workers(twins.db, {} if where == "coordinator" else HABITS)
    own = {} if where == "workers" else HABITS
    queries = [
        "SELECT l.*, r.* FROM there l LEFT JOIN here r USING (k)",
        "SELECT l, r.p FROM there l LEFT JOIN there r USING (k)",
        r"""SELECT l.id, r.id FROM there l JOIN here r
            ON l.k = r.k AND l.t = E'a\\b' AND l.a = ARRAY['x', NULL]
                AND l.m = (SELECT min(m) FROM here)
                AND l.ms = (SELECT min(ms) FROM here)""",
        """SELECT l.id, r.id FROM there l LEFT JOIN here r ON l.k = r.k
            AND l.c = ANY (ARRAY['red', NULL]::colour[]) AND l.ms = r.ms""",
    ]
    with twins.session.settings(own), twins.oracle.settings(own):
        for query in queries:
            run = twins.check(query)
            assert run.rows and run.strategies == ["Broadcast"]
            assert not [why for why in run.all("Relay Reason") if "ran the" in why]


@pytest.mark.parametrize("where", ["coordinator", "workers", "both"])
def test_settings_change_no_value_that_postgres_fdw_fetches(twins, where):
    set_on_workers(twins.db, {} if where == "coordinator" else HABITS)
    own = {} if where == "workers" else HABITS
    queries = [
        "SELECT *, there FROM there",
        "SELECT id FROM there WHERE a = ARRAY['x', NULL]",
        "SELECT id FROM there WHERE m = (SELECT min(m) FROM here) AND m > '7'::money",
    ]
    with twins.session.settings(own), twins.oracle.settings(own):
        for query in queries:
            run = twins.check(query)
            assert run.rows and "Foreign Scan" in run.all("Node Type")


UNPARSED = "CASE WHEN {0}.k = ANY ('{{1,NULL}}'::int[]) THEN {0}.id ELSE {0}.k END"


@pytest.mark.parametrize("table", ["there", "there_0"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT t.id, h.id FROM {table} t JOIN here h ON h.id = {t}",
        "SELECT t.id, h.id FROM {table} t JOIN here h ON t.id = {h}",
        "SELECT t.id, h.id FROM {table} t JOIN here h ON t.k = h.k AND h.id > {t}",
        "SELECT t.id, h.id FROM {table} t JOIN here h ON t.id > h.k AND h.id = {t}",
        "SELECT t.id, h.id FROM {table} t FULL JOIN here h ON h.id = {t}",
        "SELECT id FROM {table} t ORDER BY {t}, id",
        "SELECT u.id FROM {table} t JOIN {table} u USING (id) ORDER BY {t}, 1",
        """SELECT u.id, h.id FROM {table} t JOIN {table} u USING (id)
            JOIN here h ON h.id = {t} + u.k""",
        """SELECT h.id, s.* FROM here h LEFT JOIN LATERAL
            (SELECT t.id, h.k AS own FROM {table} t WHERE h.id > {t}) s ON true""",
    ],
)
def test_a_worker_is_asked_to_price_only_what_it_can_parse(twins, table, query):
    set_on_workers(twins.db, {"array_nulls": "off"})
    sides = {alias: UNPARSED.format(alias) for alias in "th"}
    ids = [row[0] for row in twins.session.execute(f"SELECT id FROM {table}")]
    same_rows = f"(SELECT * FROM there WHERE id = ANY (ARRAY{ids}))"
    expected = twins.oracle.execute(query.format(table=same_rows, **sides))
    twins.session.execute("BEGIN; SET LOCAL join_opt.strategy = auto")
    try:
        for server in "w1", "w2":
            twins.session.execute(
                f"ALTER SERVER {server} OPTIONS (use_remote_estimate 'on')"
            )
        found = twins.session.execute(query.format(table=table, **sides))
    finally:
        twins.session.execute("ROLLBACK")
    assert expected and Counter(found) == Counter(expected)


@pytest.mark.parametrize(
    "write",
    [
        "INSERT INTO sent VALUES (1, $1, $2), (2, $1, $2), (3, $1, $2)",
        "INSERT INTO sent_0 VALUES (1, $1, $2)",
        "UPDATE sent SET a = $1",
        "UPDATE sent SET a = $1, x = $2",
    ],
)
def test_settings_change_no_value_that_postgres_fdw_sends(db, write):
    rows = "SELECT n, '{}'::text[], '<a/>'::xml FROM generate_series(1, 3) n"
    db.create_sharded("sent", "id int, a text[], x xml", by_hash("id", 2), rows)
    set_on_workers(db, {"array_nulls": "off", "xmloption": "document"})
    session = db.coordinator
    session.set({"plan_cache_mode": "force_generic_plan"})
    session.execute(f"PREPARE w (text[], xml) AS {write}")
    session.execute("EXECUTE w ('{x,NULL}', 'a<b/>')")
    written = session.execute("SELECT a FROM sent WHERE cardinality(a) = 2")
    assert written and all(a == ["x", None] for a, in written)

    session.execute("PREPARE r (text[]) AS SELECT a FROM sent WHERE a = $1")
    assert session.execute("EXECUTE r ('{x,NULL}')") == written
    plan = explain(session, "EXECUTE r ('{}')", options="VERBOSE")
    assert all("WHERE" in sql for sql in find_all(plan, "Remote SQL"))


def test_money_that_a_worker_would_misread_is_refused(twins):
    set_on_workers(twins.db, {"lc_monetary": LOCALE})
    with fails("0A000", "lc_monetary"):
        twins.session.execute("INSERT INTO there (id, m) VALUES (99, '12.34')")
    twins.session.execute("BEGIN; DELETE FROM there; ROLLBACK")


@pytest.mark.parametrize(
    "setting, write",
    [
        ("lc_monetary", "INSERT INTO there (id, m) VALUES (99, '5')"),
        ("lc_monetary", "WITH w AS (UPDATE there SET m = '5') SELECT"),
        ("lc_monetary", "COPY there (id, m) FROM '/dev/null'"),
        ("array_nulls", "DELETE FROM there RETURNING a"),
    ],
)
def test_write_that_a_setting_would_change_is_refused(twins, setting, write):
    set_on_workers(twins.db, {})
    with twins.session.settings({setting: HABITS[setting]}):
        with fails("0A000", setting):
            twins.session.execute(write)
        twins.session.execute(f"BEGIN; {write.replace('there', 'here')}; ROLLBACK")


def test_settings_change_no_statistics(twins):
    set_on_workers(twins.db, HABITS)
    session = twins.session
    twins.db.workers[0].execute(
        """CREATE TABLE prices AS
        SELECT '12.34'::money AS m, ARRAY['x', NULL] AS a FROM generate_series(1, 9)"""
    )
    session.execute("CREATE FOREIGN TABLE prices (m money, a text[]) SERVER w1")
    with session.settings(HABITS):
        session.execute("SELECT join_opt.analyze('prices')")
    assert (
        session.execute(
            """SELECT most_common_vals::text FROM pg_stats WHERE tablename = 'prices'
        ORDER BY attname"""
        )
        == [('{"{x,NULL}"}',), ("{$12.34}",)]
    )


@pytest.mark.parametrize("server", [0, 1])
def test_views_see_the_settings_that_postgres_fdw_gives_them(twins, server):
    names = [*HABITS, "search_path", "TimeZone", "DateStyle", "enable_mergejoin", "jit"]
    seen = " || ' ' || ".join(f"current_setting('{name}')" for name in names)
    view = f"seen_{server}"
    twins.db.workers[server].execute(
        f"CREATE VIEW {view} AS SELECT 1 AS k, {seen} AS t"
    )
    session = twins.session
    session.execute(f"CREATE FOREIGN TABLE {view} (k int, t text) SERVER w{server + 1}")
    set_on_workers(twins.db, HABITS)
    stock = session.value(f"SELECT t FROM {view}")
    query = f"SELECT DISTINCT v.t FROM {view} v JOIN here USING (k)"
    assert twins.explain(query).strategies and session.value(query) == stock

    # What had to be changed for a plain worker's stage is changed back after it.
    session.execute("BEGIN; SELECT * FROM there JOIN here USING (k)")
    assert session.value(f"SELECT t FROM {view}") == stock
    session.execute("ROLLBACK")


def test_timeout_of_a_worker_does_not_cover_a_whole_stage(twins):
    session = twins.session
    for number, worker in enumerate(twins.db.workers, 1):
        worker.execute(
            """CREATE VIEW slow AS
            SELECT k FROM generate_series(1, 4) k
            WHERE pg_sleep(0.4 + k * 0) IS NOT NULL"""
        )
        session.execute(
            f"""CREATE FOREIGN TABLE slow_{number} (k int) SERVER w{number}
            OPTIONS (table_name 'slow', fetch_size '1')"""
        )
    set_on_workers(twins.db, {"statement_timeout": "1500ms"})
    query = """SELECT count(*) FROM (TABLE slow_1 UNION ALL TABLE slow_2) s
        JOIN here USING (k)"""
    plan = explain(session, query)
    assert find_all(plan, "Join Strategy") and plan["Plan"]["Actual Rows"] == 1


@pytest.fixture(scope="module")
def lax(twins):
    """The shards have none of the constraints that the coordinator declares."""
    set_on_workers(twins.db, {})
    columns = "id int, k int, d positive, n needed, a positive[], c holder"
    for worker in twins.db.workers:
        worker.execute("CREATE DOMAIN positive int; CREATE DOMAIN needed int")
    twins.session.execute(
        """CREATE DOMAIN positive int CHECK (VALUE > 0);
        CREATE DOMAIN needed int NOT NULL"""
    )
    twins.db.everywhere("CREATE TYPE holder AS (p positive)")
    rows = "SELECT n, 1, 1, 1, '{1}', '(1)' FROM generate_series(1, 8) n"
    twins.db.create_sharded("lax", columns, by_hash("id", 2), rows)
    twins.session.execute(f"CREATE TABLE target ({columns})")
    return twins


@pytest.mark.parametrize("server", [0, 1])
@pytest.mark.parametrize(
    "column, bad, sqlstate",
    [
        ("d", "0", "23514"),
        ("n", None, "23502"),
        ("a", "{0}", "23514"),
        ("c", "(0)", "23514"),
    ],
)
def test_domains_hold_for_values_that_come_back(lax, server, column, bad, sqlstate):
    session, worker = lax.session, lax.db.workers[server]
    columns = "n" if column == "n" else f"n, {column}"
    selects = [
        f"SELECT {columns.replace('a', 'lax.a').replace('c', 'lax.c')}"
        " FROM lax JOIN here USING (k)"
    ]
    if column in "dn":
        selects.append(f"{selects[0]} GROUP BY {columns}")
    assert all(lax.explain(select).strategies for select in selects)
    good = worker.value(f"SELECT {column}::text FROM lax_{server} LIMIT 1")
    worker.execute(f"UPDATE lax_{server} SET {column} = %s", [bad])
    try:
        for select in [f"SELECT {columns} FROM lax", *selects]:
            with fails(sqlstate):
                session.execute(f"INSERT INTO target ({columns}) {select}")
    finally:
        worker.execute(f"UPDATE lax_{server} SET {column} = %s", [good])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT r.n FROM lax l LEFT JOIN (SELECT k + 1 AS k, n FROM lax_0) r USING (k)",
        "SELECT r.n FROM lax l LEFT JOIN lax_0 r ON l.k = r.k + 1",
        "SELECT r.n FROM lax l JOIN lax_0 r USING (k) GROUP BY ROLLUP (r.n)",
    ],
)
def test_null_that_a_query_makes_breaks_no_domain(lax, query):
    assert (None,) in lax.session.execute(query)
    assert lax.explain(query).strategies


def test_collations_are_compared_by_the_version_in_use(cluster):
    """A system upgrade leaves the version in pg_database behind."""
    for server, locale in zip(cluster.servers, [LOCALE, "es_CL.utf8", "es_CL.utf8"]):
        with server.connect() as session:
            session.execute(
                f"CREATE DATABASE chile TEMPLATE template0 LOCALE '{locale}'"
                f" COLLATION_VERSION 'on {server.name}'"
            )
    db = take_in_mixed(cluster.open_database("chile"))
    twins = Twins(db)
    words = (
        "SELECT n, n % 2, (ARRAY['a', 'B', 'ñ', 'o'])[n] FROM generate_series(1, 4) n"
    )
    twins.create("words", "id int, k int, t text", by_hash("id", 2), words)
    query = "SELECT l.t, r.t FROM words l LEFT JOIN words r ON l.k = r.k AND l.t < r.t"
    assert twins.check(query).strategies
    db.close()
