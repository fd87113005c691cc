"""How many rounds a query takes, as the workers' logs count them."""

from contextlib import contextmanager

import pytest
from pairs import COLUMNS, SOURCE, fails, spool_files
from twins import Twins

from harness import by_hash

SUMMARY = "SELECT count(*), sum(hashtext(a.t || b.t))"
ONE_JOIN = f"{SUMMARY} FROM a JOIN b USING (k)"
THREE_JOINS = """SELECT count(*), sum(hashtext(a.t || b.t || c.t || d.t))
    FROM a LEFT JOIN b ON b.k = a.k LEFT JOIN c ON c.k = a.k + 1
    LEFT JOIN d ON d.k = a.k + 2"""

# Its result is too large for a reply, so the workers hold spools until it ends.
SPOOLED = "SELECT a.t, b.t FROM wide a JOIN wide b ON a.k = b.k + 1"


def rows(count):
    return f"SELECT i, i * 7 % {count}, i::text FROM generate_series(1, {count}) i"


@pytest.fixture(scope="module")
def twins(make_module_database):
    db = make_module_database(connect_workers=True)
    for worker in db.workers:
        worker.execute(f"ALTER DATABASE {db.name} SET log_statement = 'all'")
        worker.execute(f"ALTER DATABASE {db.name} SET log_parameter_max_length = 0")
    db.coordinator.execute("SELECT postgres_fdw_disconnect_all()")
    twins = Twins(db)
    by_id = by_hash("id", 3)
    for table in "abcd":
        twins.create(table, COLUMNS, by_id, rows(1000))
    twins.create("large", COLUMNS, by_id, rows(20000))
    twins.create("larger", COLUMNS, by_id, rows(25000))
    twins.create("wide", COLUMNS, by_id, SOURCE)
    return twins


@pytest.fixture(autouse=True)
def roll_back(twins):
    yield
    twins.session.execute("ROLLBACK")


def rounds(twins, statement):
    """A round is one statement on a worker, however many requests it holds."""
    servers = twins.db.worker_servers
    starts = [len(server.log()) for server in servers]
    twins.session.execute(statement)
    return max(
        server.log()[start:].count("SELECT join_opt.answer(")
        for server, start in zip(servers, starts)
    )


@contextmanager
def forced(twins, strategy):
    with twins.settings(strategy=strategy):
        with twins.session.settings({"join_collapse_limit": 1}):
            yield


@pytest.mark.parametrize(
    "query, strategy, expected",
    [
        (f"{SUMMARY} FROM a JOIN b USING (id)", "auto", 1),
        (ONE_JOIN, "broadcast", 2),
        (ONE_JOIN, "shuffle", 2),
        (THREE_JOINS, "broadcast", 2),
        (THREE_JOINS, "shuffle", 4),
    ],
    ids=["colocated", "broadcast", "shuffle", "three broadcasts", "three shuffles"],
)
def test_small_query_takes_a_round_for_each_level(twins, query, strategy, expected):
    with forced(twins, strategy):
        twins.check(query).assert_on_workers()
        assert rounds(twins, query) == expected
        twins.session.execute("BEGIN")
        assert rounds(twins, query) == expected
        assert spool_files(twins.db.worker_servers) == []


def test_equal_broadcasts_run_once(twins):
    query = """SELECT count(*), sum(hashtext(a.t || x.t || y.t || c.t)) FROM a
        LEFT JOIN b x ON x.k = a.k LEFT JOIN b y ON y.k = a.k + 1
        LEFT JOIN c ON c.k = a.k + 2"""
    with forced(twins, "broadcast"):
        assert twins.check(query).all("Transport").count("Reused") == 1
        assert rounds(twins, query) == 2


def test_independent_large_stages_share_a_round(twins):
    query = f"{SUMMARY} FROM large a FULL JOIN larger b USING (k)"
    with forced(twins, "shuffle"):
        twins.check(query).assert_on_workers()
        assert rounds(twins, query) == 2


def test_large_stage_whose_turn_never_comes_is_released(twins):
    query = f"""{SUMMARY} FROM (SELECT * FROM large WHERE t LIKE '%x%') a
        JOIN wide b USING (k)"""
    twins.session.execute("BEGIN")
    with twins.settings(
        strategy="shuffle", runtime_filters="off", dynamic_pruning="off"
    ):
        twins.check(query).assert_on_workers()
        assert rounds(twins, query) == 3  # both sides, the sum, and the release
        assert spool_files(twins.db.worker_servers) == []


def test_large_side_waits_for_its_filter(twins):
    query = f"{SUMMARY} FROM large a JOIN b USING (k)"
    run = twins.check(query, strategy="shuffle")
    assert run.exchange_of("large")["Exchange Rows"] < 2000


def test_small_side_waits_for_keys_that_it_passes_on(twins):
    """Without c's keys, those of b would let through twenty times as many rows."""
    query = f"""{SUMMARY} FROM large a JOIN b ON b.k = a.k
        JOIN c ON c.k = b.id WHERE c.id <= 50"""
    with forced(twins, "shuffle"):
        run = twins.check(query)
    assert run.exchange_of("large")["Exchange Rows"] < 300


@pytest.mark.parametrize(
    "condition",
    ["1 / (a.id - 5) < 9", "a.id > (SELECT 1 / count(*) FROM pg_class WHERE false)"],
    ids=["expression", "parameter"],
)
def test_side_that_can_fail_waits_for_its_turn(twins, condition):
    query = f"""SELECT count(a.t) FROM b LEFT JOIN a ON a.k = b.k AND {condition}
        WHERE b.t = '{{}}'"""
    with forced(twins, "shuffle"):
        assert twins.session.value(query.format("none")) == 0
        with fails("22012"):
            twins.session.execute(query.format("5"))


def test_stage_that_outgrows_its_reply_runs_again(twins):
    twins.create("grown", COLUMNS, by_hash("id", 3), rows(900))
    more = (
        "SELECT i, i % 1000, repeat(md5(i::text), 99) FROM generate_series(901, 9000) i"
    )
    query = f"{SUMMARY} FROM grown a RIGHT JOIN b USING (k) WHERE b.id < 500"
    with forced(twins, "shuffle"):
        twins.session.execute(f"PREPARE p AS {query}; BEGIN")
        assert rounds(twins, "EXECUTE p") == 2
        twins.session.execute(f"INSERT INTO grown {more}")
        twins.oracle.execute(f"INSERT INTO grown {more}")
        assert twins.session.execute("EXECUTE p") == twins.oracle.execute(query)
        assert spool_files(twins.db.worker_servers) == []


def test_early_broadcast_is_under_the_timeout(twins):
    """It goes with the shuffle of b, which is the first side of the full join."""
    query = f"""{SUMMARY}, count(c.t) FROM a LEFT JOIN c USING (k)
        FULL JOIN (SELECT * FROM b WHERE id < 9) b ON b.k = a.k"""
    query = f"/*+ BROADCAST(c) */ {query}"
    assert twins.check(query).strategies == ["Shuffle", "Broadcast"]
    assert rounds(twins, query) == 3
    twins.session.execute(f"PREPARE timed AS {query}; EXECUTE timed")
    limits = {"join_opt.broadcast_timeout": "100ms", "statement_timeout": "20s"}
    with twins.db.connect(twins.db.worker_servers[0]) as holder:
        holder.execute("BEGIN; LOCK TABLE c_0")
        with twins.session.settings(limits), fails("57014", "broadcast_timeout"):
            twins.session.execute("EXECUTE timed")


def test_commit_stands_in_for_the_release(twins):
    with forced(twins, "shuffle"):
        twins.check(SPOOLED).assert_on_workers()
        alone = rounds(twins, SPOOLED)
        assert spool_files(twins.db.worker_servers) == []

        # A transaction block may stay open, so there the query cleans up at once.
        twins.session.execute("BEGIN")
        assert rounds(twins, SPOOLED) == alone + 1
        assert spool_files(twins.db.worker_servers) == []


def test_queries_in_a_loop_release_one_another(twins):
    """The loop counts the files through the coordinator, which shares their machine."""
    directory = twins.db.worker_servers[0].data_directory / "base/pgsql_tmp"
    twins.session.execute(
        f"""CREATE FUNCTION files_after_each() RETURNS SETOF bigint
        LANGUAGE plpgsql AS $$
        BEGIN
            FOR n IN 1..6 LOOP
                PERFORM {SPOOLED.removeprefix('SELECT')};
                BEGIN
                    PERFORM sum(1 / (a.k - b.k + n % 2)) FROM a JOIN b USING (k)
                    WHERE n > 3;
                EXCEPTION WHEN division_by_zero THEN
                END;
                RETURN NEXT (SELECT count(*) FROM pg_ls_dir('{directory}') file
                    WHERE file <> 'pgsql_tmp_columns');
            END LOOP;
        END $$"""
    )
    with forced(twins, "shuffle"):
        files = [n for (n,) in twins.session.execute("SELECT files_after_each()")]
    assert files[0] > 0 and max(files) == files[0] and files[4] == 0
    assert spool_files(twins.db.worker_servers) == []
