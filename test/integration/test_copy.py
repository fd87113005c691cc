"""COPY FROM into a sharded table, against a plain one."""

import io
import re

import psycopg2
import pytest

from harness import by_range
from writers import Writers

COLUMNS = """id int NOT NULL, n numeric(6, 1) CHECK (n >= 0), v text DEFAULT 'none',
    no serial, twice int GENERATED ALWAYS AS (id * 2) STORED"""
MANY = 120_000  # several chunks


@pytest.fixture(scope="module")
def w(make_module_database):
    w = Writers(make_module_database(connect_workers=True))
    w.manage("managed", f"{COLUMNS}, PRIMARY KEY (id)", "id")
    plain = "id int NOT NULL, n numeric(6, 1) CHECK (n >= 0), v text"
    w.create("ranged", plain, by_range("id", [10, 5000]), "SELECT -1")
    return w


@pytest.fixture(autouse=True)
def rolled_back(w):
    w.both("BEGIN; ALTER SEQUENCE managed_no_seq RESTART")
    yield
    w.both("ROLLBACK")


def copy(session, statement, data):
    """The number of rows, or the SQLSTATE and the line that the error names."""
    with session.connection.cursor() as cursor:
        try:
            cursor.copy_expert(statement, io.BytesIO(data))
        except psycopg2.Error as error:
            return error.pgcode, re.findall(r"COPY \w+, line \d+", error.diag.context)
        return cursor.rowcount


def same_copy(w, statement, data):
    outcome = copy(w.session, statement, data)
    assert outcome == copy(w.oracle, statement, data)
    return outcome


def lines(count):
    return [f"{i},{i % 1000},value {i}\n".encode() for i in range(1, count + 1)]


@pytest.mark.parametrize("table", ["managed", "ranged"])
@pytest.mark.parametrize(
    "clauses, data",
    [
        ("(id, n, v) FROM STDIN", b"1\t2.55\ta\\tb\n20\t\\N\t\\N\n"),
        ("(v, id) FROM STDIN (FORMAT csv, HEADER match)", b'v,id\n"a\n""b",7\n,9000\n'),
        ("(id, v) FROM STDIN (FORMAT csv, FORCE_NOT_NULL (v), DELIMITER ';')", b"1;\n"),
        ("(id, v) FROM STDIN (ENCODING latin1)", b"1\t\xe9\n"),
        ("(id, n, v) FROM STDIN (FORMAT csv) WHERE id % 3 = 0", b"".join(lines(3000))),
        (
            "(id) FROM STDIN (FORMAT binary)",
            b"PGCOPY\n\xff\r\n\0" + bytes(8) + b"\0\1\0\0\0\4\0\0\0\7\xff\xff",
        ),
    ],
    ids=["text", "header", "options", "encoding", "where", "binary"],
)
def test_formats_and_options(w, table, clauses, data):
    before = w.writes()
    assert same_copy(w, f"COPY {table} {clauses}", data) > 0
    assert w.writes() == before + 1
    w.assert_same_tables()


def test_many_chunks(w):
    statement = "COPY managed (id, n, v) FROM STDIN (FORMAT csv)"
    assert same_copy(w, statement, b"".join(lines(MANY))) == MANY
    w.same("SELECT count(*), sum(hashtext(m::text)) FROM managed m")


@pytest.mark.parametrize(
    "table, bad, state",
    [
        ("managed", b"x,1,a\n", "22P02"),
        ("managed", b"0,-1,a\n", "23514"),
        ("managed", b"5,1,a\n", "23505"),
        ("ranged", b",1,a\n", "23514"),
        ("ranged", b"0,-1,a\n", "23514"),
    ],
)
def test_an_error_names_its_line(w, table, bad, state):
    data = lines(MANY // 2)
    data[50_000] = bad
    statement = f"COPY {table} (id, n, v) FROM STDIN (FORMAT csv)"
    expected = (state, [f"COPY {table}, line 50001"])
    assert copy(w.session, statement, b"".join(data)) == expected


def test_a_trigger_sees_every_row(w):
    w.both(
        """CREATE FUNCTION count_rows() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.n := (SELECT count(*) FROM ranged); RETURN NEW; END';
        CREATE TRIGGER counting BEFORE INSERT ON ranged
            FOR EACH ROW EXECUTE FUNCTION count_rows()"""
    )
    assert (
        same_copy(w, "COPY ranged FROM STDIN (FORMAT csv)", b"".join(lines(20))) == 20
    )
    w.assert_same_tables()


def test_progress_is_shown(w):
    watcher, seen = w.db.connect(), []

    class Source(io.BytesIO):
        def read(self, size):
            seen.extend(
                watcher.execute("SELECT tuples_processed FROM pg_stat_progress_copy")
            )
            return super().read(size)

    with w.session.connection.cursor() as cursor:
        data = Source(b"".join(lines(MANY)) + b"0,0," + b"x" * 9_000_000)
        cursor.copy_expert("COPY ranged FROM STDIN (FORMAT csv)", data, size=1 << 18)
    assert max(seen) >= (MANY // 2,)
