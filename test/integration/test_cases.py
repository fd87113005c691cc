"""The known faults of distributed joins: each file of test/cases, against plain tables.

A file has one statement a line: the set-up, `-- queries`, then queries and SETs.
Under a forced strategy every join of a query must run on the workers, unless its line
ends in `-- partly: why` (at least one must) or `-- stock: why` (none has to).
With all tables on one server, postgres_fdw may run the query instead.  There, and with
workers that sort text differently, only the answers are checked.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import psycopg2
import pytest

from differential.reach import Reach, reach_of
from harness import by_hash, explain, fetch_answer

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.sql"))
LAYOUTS = ["sharded", "smallest_local", "one_server"]
STRATEGIES = ["auto", "broadcast", "shuffle"]

COLUMNS = """
    SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', '
                      ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0
"""


@dataclass
class Case:
    name: str
    setup: list[str]
    queries: list[tuple[str, Reach]]

    @classmethod
    def read(cls, path):
        setup, queries = path.read_text().split("-- queries\n")
        lines = [line for line in setup.splitlines() if not line.startswith("--")]
        return cls(path.stem, lines, [pinned(line) for line in queries.splitlines()])

    def use(self, session, layout):
        session.execute(f"SET search_path = {self.name}_{layout}, {self.name}_plain")


def pinned(line):
    query, mark = re.fullmatch(r"(.*);(?: -- (partly|stock): .+)?", line).groups()
    return query, Reach[(mark or "wholly").upper()]


def is_ordered(query):
    inner = 1
    while inner:
        query, inner = re.subn(r"\([^()]*\)", "", query)
    return "ORDER BY" in query


def load(db, case):
    coordinator, sessions = db.coordinator, [db.coordinator, *db.workers]
    for layout in ["plain", *LAYOUTS]:
        db.everywhere(f"CREATE SCHEMA {case.name}_{layout}")
    for number, session in enumerate(sessions):
        case.use(session, "plain")
        # Each server uses up another number of OIDs before it makes the types.
        session.execute("SELECT lo_create(0) FROM generate_series(0, %s)", [number * 7])
        for statement in case.setup:
            if session is coordinator or re.match("CREATE (TYPE|DOMAIN)", statement):
                session.execute(statement)

    tables = re.findall(r"CREATE TABLE (\w+)", "\n".join(case.setup))
    tables.sort(key=lambda table: coordinator.value(f"SELECT count(*) FROM {table}"))
    for layout in LAYOUTS:
        for session in sessions:
            case.use(session, layout)
        for table in tables:
            plain = f"{case.name}_plain.{table}"
            columns, rows = coordinator.value(COLUMNS, [plain]), f"TABLE {plain}"
            if layout == "smallest_local" and table == tables[0]:
                db.create_local(table, columns, rows)
            elif layout == "one_server":
                db.create_foreign(table, columns, rows, worker=1)
            else:
                db.create_sharded(table, columns, by_hash("id", 4), rows)


@pytest.fixture(scope="module")
def database(make_module_database):
    return make_module_database(connect_workers=True)


@pytest.fixture(scope="module", params=CASES, ids=lambda path: path.stem)
def case(request, database):
    loaded = Case.read(request.param)
    load(database, loaded)
    return loaded


@pytest.fixture(scope="module")
def odd_database(make_module_database):
    """The default collation of its second worker puts 'a' before 'B'."""
    db = make_module_database(extension=False)
    db.workers[1].close()
    with db.worker_servers[1].connect() as session:
        session.execute(f"DROP DATABASE {db.name} (FORCE)")
        session.execute(
            f"""CREATE DATABASE {db.name} TEMPLATE template0
            LOCALE_PROVIDER icu ICU_LOCALE 'sv'"""
        )
    db.workers[1] = db.connect(db.worker_servers[1])
    db.everywhere("CREATE EXTENSION join_opt")
    db.connect_workers()
    return db


def problems_of(case, database, layout, strategy, check_reach):
    with database.connect() as session, database.connect() as oracle:
        case.use(session, layout)
        case.use(oracle, "plain")
        session.set({"join_opt.strategy": strategy})
        for query, least in case.queries:
            if query.startswith(("SET ", "RESET ", "PREPARE ", "DEALLOCATE ")):
                session.execute(query)
                oracle.execute(query)
                continue
            expected = fetch_answer(oracle, query)
            try:
                actual = fetch_answer(session, query)
            except psycopg2.Error as error:
                yield f"{query}\n{error}"
                continue
            if difference := actual.difference(expected, is_ordered(query)):
                yield f"{query}\n{difference}"
            if check_reach:
                reach = reach_of(explain(session, query, options=""))
                if reach < least:
                    yield f"{query}\nran {reach.name}, expected {least.name}"


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_case(case, database, layout, strategy):
    check_reach = strategy != "auto" and layout != "one_server"
    problems = list(problems_of(case, database, layout, strategy, check_reach))
    assert not problems, "\n\n".join(problems)


@pytest.mark.icu
def test_case_with_another_collation(case, odd_database):
    load(odd_database, case)
    problems = [
        f"{layout}, {strategy}: {problem}"
        for layout in LAYOUTS
        for strategy in STRATEGIES
        for problem in problems_of(case, odd_database, layout, strategy, False)
    ]
    assert not problems, "\n\n".join(problems)
