"""Workers without the extension: all of them, or all but w1."""

import pytest

from harness import by_hash, by_range
from pairs import fails
from twins import Twins

FACTS = "SELECT n, n % 1000, n % 7, n / 100.0 FROM generate_series(1, 20000) n"
DIMENSION = "SELECT n, 'name ' || n, n % 50 FROM generate_series(1, 900) n"
ODD_VALUES = r"""
    SELECT n, (ARRAY['a"b', 'c\d', '{e,f}', 'NULL', '', ' é''', NULL])[n % 7 + 1],
        ARRAY[n, NULL], '\x005c', timestamptz '2020-03-04 05:06+07' + n * interval '1d',
        '-1 day 2 hours', 1 / 3.0::float8, n % 2 = 0, 'x', '(1,2),(3,4)',
        (ARRAY['red', 'green']::colour[])[n % 2 + 1], ROW(NULL, NULL)::duo
    FROM generate_series(1, 30) n"""
ODD_COLUMNS = """id int, t text, a int[], b bytea, ts timestamptz, i interval, f float8,
    o bool, c char(3), x box, e colour, r duo"""


@pytest.fixture(scope="module", params=["plain", "mixed"])
def twins(request, make_module_database):
    db = make_module_database(extension=False)
    for session in [db.coordinator, *db.workers[: request.param == "mixed"]]:
        session.execute("CREATE EXTENSION join_opt")
    db.connect_workers()
    db.everywhere("CREATE TYPE colour AS ENUM ('red', 'green')")
    db.everywhere("CREATE TYPE duo AS (a int, b int)")
    twins = Twins(db)
    twins.oracle.set({"search_path": "plain, public"})
    columns = "id int, k int, g int, amount numeric(9,2)"
    twins.create("facts", columns, by_hash("id", 6), FACTS)
    twins.create("more", columns, by_hash("id", 6), FACTS)
    twins.create("ranged", columns, by_range("id", [5000, 10000]), FACTS)
    twins.create("dim", "k int, name text, level int", by_hash("level", 3), DIMENSION)
    twins.create("here", "k int, name text, level int", None, DIMENSION)
    twins.create("odd", ODD_COLUMNS, by_hash("id", 3), ODD_VALUES)
    twins.create("odd_here", ODD_COLUMNS, None, ODD_VALUES)
    return twins


def stand_ins(run):
    return [why for why in run.all("Relay Reason") if "the coordinator ran" in why]


@pytest.mark.parametrize("side", ["dim", "here"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT level, count(*), avg(amount) FROM facts JOIN {} USING (k) GROUP BY 1",
        "SELECT count(name), sum(amount) FROM facts LEFT JOIN {} USING (k)",
        "SELECT sum(g) FROM facts f WHERE k IN (SELECT k FROM {} WHERE level < 9)",
        "SELECT sum(g) FROM facts f WHERE NOT EXISTS (SELECT FROM {} WHERE k = f.k)",
        (
            "SELECT id, name FROM facts JOIN {} USING (k) WHERE level = 3 ORDER BY 1"
            " LIMIT 9"
        ),
    ],
)
def test_broadcast(twins, query, side):
    run = twins.check(query.format(side), strategy="broadcast")
    assert run.strategies == ["Broadcast"]
    assert "Text" in run.all("Transport") and not stand_ins(run)


def test_cost_chooses_it(twins):
    run = twins.check(
        "SELECT sum(amount) FROM facts JOIN here USING (k) WHERE level = 1"
    )
    assert run.strategies == ["Broadcast"] and "Partial Aggregate" in run.labels
    assert run.total("Network Bytes") < 10_000


def test_colocated(twins):
    query = (
        "SELECT f.g, sum(m.amount) FROM facts f FULL JOIN more m USING (id) GROUP BY 1"
    )
    assert twins.check(query).strategies == ["Colocated"]


def test_lookup(twins):
    query = "SELECT name, id FROM here LEFT JOIN facts USING (k) WHERE level = 1"
    assert twins.check(query, strategy="shuffle").total("Lookup Keys") == 18


def test_pruning(twins):
    run = twins.check("SELECT count(*) FROM ranged JOIN here ON id = here.k")
    assert run.total("Shards Pruned") == 2


@pytest.mark.parametrize("side", ["odd", "odd_here"])
def test_values_stay_what_they_are(twins, side):
    query = f"SELECT l.*, r.* FROM odd l LEFT JOIN {side} r ON l.t = r.t"
    habits = {"DateStyle": "German", "IntervalStyle": "iso_8601"}
    with twins.session.settings(habits), twins.oracle.settings(habits):
        run = twins.check(query, strategy="broadcast")
    assert run.strategies == ["Broadcast"] and not stand_ins(run)


def test_parameters(twins):
    twins.both(
        """SET plan_cache_mode = force_generic_plan;
        PREPARE p (int, text) AS SELECT count(*) FROM facts JOIN here USING (k)
            WHERE g = $1 AND name || id::text <> $2"""
    )
    for arguments in "3, 'name 33'", "4, 'it''s'", "NULL, ''":
        assert twins.check(f"EXECUTE p ({arguments})", strategy="broadcast").strategies
    twins.both("RESET plan_cache_mode")


def test_own_writes(twins):
    twins.both("BEGIN; INSERT INTO facts VALUES (-1, 5, 0, 1), (-2, 5, 0, 2)")
    assert twins.check("SELECT sum(amount) FROM facts JOIN here USING (k)").strategies
    twins.both("ROLLBACK")


def test_a_shuffle_says_where_to_install(twins):
    query = "SELECT count(*) FROM facts f FULL JOIN more m ON f.k = m.id + 1"
    assert twins.check(query, strategy="shuffle", log_decisions="on").strategies == []
    notice = twins.session.take_notices()[-1]
    assert "extension, which a shuffle needs; install it" in notice


def test_error_names_the_server(twins):
    with twins.settings(strategy="broadcast"), fails("22012", 'server "w[123]"'):
        twins.session.execute(
            "SELECT count(*) FROM facts JOIN here ON id / level = here.k"
        )


def test_coordinator_stands_in_for_a_large_input(twins):
    wide = "SELECT n, repeat(n::text, n / 2) t FROM generate_series(1, 3500) n OFFSET 0"
    query = f"SELECT max(md5(t || id::text)) FROM facts LEFT JOIN ({wide}) w ON n = id"
    assert "above 8192 kB" in stand_ins(twins.check(query, strategy="broadcast"))[0]


def test_coordinator_stands_in_for_another_type(twins):
    """For a role that may read only the parent."""
    db, role = twins.db, f"reader_{twins.db.name}"
    rows = "SELECT n, 1.3 FROM generate_series(1, 40) n"
    twins.create("loose", "id int, v numeric(4,1)", by_hash("id", 3), rows)
    db.workers[1].execute("ALTER TABLE loose_1 ALTER v TYPE float8 USING 1.26")
    db.coordinator.execute(f"CREATE ROLE {role}; GRANT SELECT ON loose, here TO {role}")
    for server in db.worker_servers:
        db.coordinator.execute(
            f"""CREATE USER MAPPING FOR {role} SERVER {server.name}
                OPTIONS (user 'postgres', password_required 'false')"""
        )
    query = "SELECT sum(v) FROM loose JOIN here ON k = id"
    with twins.session.settings({"role": role}):
        [why] = stand_ins(twins.check(query, strategy="broadcast"))
    assert '"w2"' in why and "another type" in why
